"""Compiles an agent's catalog for `dnsb diff`.

Puppet's compiler runs by itself in a copy of the server. The one that serves would keep the Ruby code of
whichever side came first, and could hold the other side only under another environment's name.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dnsb.core.files import File, Tree
from dnsb.core.model import Service
from dnsb.core.paths import TEMPLATES
from dnsb.core.secrets import SECRETS
from dnsb.images.puppet import catalog as catalogs
from dnsb.images.puppet import certificates, nodes, secrets, warm
from dnsb.images.puppet.code import code_of
from dnsb.images.puppet.node import agent_node
from dnsb.images.puppet.nodes import puppet_options
from dnsb.interfaces.compiler import Catalog, Compiler, Facts, Remark

if TYPE_CHECKING:
    from dnsb.runtime.revision import Revision

_RUBY = ("ruby", "-W0")
_EXTERNAL = "/etc/facter/facts.d/"
_MOVING = {
    *("system_uptime", "uptime", "uptime_days", "uptime_hours", "uptime_seconds", "load_averages"),
    *("memory", "memoryfree", "memoryfree_mb", "swapfree", "swapfree_mb", "mountpoints", "processors"),
}


class PuppetCompiler(Compiler):
    def holds_code(self, service: Service) -> bool:
        return nodes.has_role(service, *nodes.COMPILERS)

    def server(self, revision: Revision, node: Service) -> Service:
        return nodes.server_of(node, nodes.with_role(revision.lab, "server"), revision.lab)

    def probes(self, revision: Revision, nodes: Sequence[Service]) -> Mapping[str, Tree]:
        server = self.server(revision, nodes[0])
        revision.set_up(server.name)
        answer = _on_server(revision, server, "plugins", {node.name: {} for node in nodes})
        plugins = {
            environment: {path: File(data, 0o755) for path, data in files.items()}
            for environment, files in answer["plugins"].items()
        }
        # A node that the classifier fails on gets none. Its catalog will say why.
        return {
            node.name: plugins.get(answer["environments"][node.name], {}) | _own_files(revision, node)
            for node in nodes
        }

    def facts(self, revision: Revision, node: Service, probe: Tree) -> Facts:
        request = {
            "certname": nodes.certname(node),
            "of_the_lab": [
                f"{_EXTERNAL}dnsb.json",
                *(p for p in revision.placed(node.name) if _EXTERNAL in p),
            ],
        }
        script = [TEMPLATES / "puppet" / "facts.rb"]
        facts: Facts = revision.script(node.name, _RUBY, script, request, probe, on_node=True)
        if node.name not in revision.live:
            host, _, domain = node.hostname.partition(".")
            names = {"hostname": host, "domain": domain or None, "fqdn": node.hostname}
            for holder in (facts, facts.get("networking", {})):
                holder.update(names if "hostname" in holder else {})
        return facts

    def moving(self, node: Service) -> set[str]:
        return _MOVING - set(puppet_options(node).facts)

    def compile(self, revision: Revision, facts: Mapping[str, Facts]) -> Callable[[Service], Catalog]:
        server = self.server(revision, revision.lab.services[next(iter(facts))])
        answers = _on_server(revision, server, "catalogs", facts)

        def finish(service: Service) -> Catalog:
            answer = answers[service.name]
            SECRETS.add(answer["secrets"])
            if "error" in answer:
                node = agent_node(revision, service)
                raise node.server.failure(node.certname, answer["error"])
            # The catalog cannot show that the code now asks for another of these.
            unmet = code_of(server, revision.context).modulepaths[answer["environment"]].unmet
            modules = {f"Module[{name}]": {"asked for, but not in the lab": unmet[name]} for name in unmet}
            faults = answer["faults"] + [
                f"@@{catalogs.reference(resource)}: a masterless node cannot export it"
                for resource in answer["resources"]
                if resource["exported"] and nodes.is_masterless(service)
            ]
            return Catalog(dict(_resources(answer)) | modules, list(map(Remark, faults)))

        return finish


def _on_server(revision: Revision, server: Service, step: str, facts: Mapping[str, Facts]) -> Any:
    asked = {}
    for name, values in facts.items():
        service = revision.lab.services[name]
        node = agent_node(revision, service)
        asked[name] = {
            "certname": node.certname,
            "environment": node.environment,
            "trusted": certificates.as_facts(puppet_options(service).trusted),
            "facts": values,
        }
    is_masterless = nodes.is_masterless(server)
    options = warm.classifier_options(server) if is_masterless else ["--vardir=/var/lib/puppetserver"]
    return revision.script(
        server.name,
        _RUBY,
        [TEMPLATES / "puppet" / name for name in ("compile.rb", "secrets.rb")],
        {"step": step, "nodes": asked, "masterless": is_masterless, "options": options},
    )


def _own_files(revision: Revision, node: Service) -> Tree:
    """The node's settings and external facts, as the lab gives them."""
    files = revision.container_files(node.name).files
    modules_code = {
        f"external/{path.removeprefix(_EXTERNAL)}": file
        for path, file in files.items()
        if path.startswith(_EXTERNAL)
    }
    modules_code["external/dnsb.json"] = files[f"{nodes.HOME}/facts.json"]
    modules_code["puppet.conf"] = files.get("/etc/puppet/puppet.conf") or files[f"{nodes.HOME}/puppet.conf"]
    return modules_code


def _resources(catalog: catalogs.Catalog) -> Iterator[tuple[str, dict[str, Any]]]:
    declared = catalogs.resources(catalog)
    secrets.learn(declared.values())
    for name, values in catalogs.contents(catalog).items():
        yield f"@@{name}" if declared[name]["exported"] else name, values
