"""Compiles catalogs and applies none: a listed node's, and an agent's for `dnsb diff` and `--coverage`.

Puppet's compiler runs by itself in a copy of the server. The one that serves would keep the Ruby code of
whichever side came first, and could hold the other side only under another environment's name.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from dnsb.core.difference import Contents
from dnsb.core.files import File, Tree
from dnsb.core.model import Lab, Service
from dnsb.core.paths import TEMPLATES
from dnsb.core.values import listed
from dnsb.images.agents import classifier
from dnsb.images.agents.listed import matching
from dnsb.images.puppet import catalog as catalogs
from dnsb.images.puppet import compile_script, nodes, secrets
from dnsb.images.puppet.client import Json
from dnsb.images.puppet.code import code_of
from dnsb.images.puppet.inventory import Inventory
from dnsb.images.puppet.node import agent_node
from dnsb.images.puppet.nodes import puppet_options
from dnsb.images.puppet.remarks import Remarks
from dnsb.interfaces.compiler import Catalog, CodeItem, Compiler, Facts, ListedNode, Remark

if TYPE_CHECKING:
    from dnsb.interfaces.agent import Request
    from dnsb.runtime.revision import Revision

# So many nodes to a run of compile.rb, which bounds its memory and its time.
_BATCH = 1000
_EXTERNAL = "/etc/facter/facts.d/"
_MOVING = {
    *("system_uptime", "uptime", "uptime_days", "uptime_hours", "uptime_seconds", "load_averages"),
    *("memory", "memoryfree", "memoryfree_mb", "swapfree", "swapfree_mb", "mountpoints", "processors"),
}


class PuppetCompiler(Compiler):
    def server(self, revision: Revision, node: Service) -> Service:
        return nodes.server_of(node, nodes.with_role(revision.lab, "server"), revision.lab)

    def probes(self, revision: Revision, nodes: Sequence[Service]) -> Mapping[str, Tree]:
        asked = [_asking(node, {}) for node in nodes]
        answer = compile_script.ask(revision, self.server(revision, nodes[0]), "probes", nodes=asked)
        plugins = {
            environment: {path: File(data, 0o755) for path, data in files.items()}
            for environment, files in answer["plugins"].items()
        }
        # A node that the classifier fails on gets none. Its catalog will say why.
        return {
            node.name: plugins.get(environment, {}) | _own_files(revision, node)
            for node, environment in zip(nodes, answer["environments"], strict=True)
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
        facts: Facts = revision.script(node.name, compile_script.RUBY, script, request, probe, on_node=True)
        if node.name not in revision.live:
            host, _, domain = node.hostname.partition(".")
            names = {"hostname": host, "domain": domain or None, "fqdn": node.hostname}
            for holder in (facts, facts.get("networking", {})):
                holder.update(names if "hostname" in holder else {})
        return facts

    def moving(self, node: Service) -> set[str]:
        return _MOVING - set(puppet_options(node).facts)

    def compile(
        self, revision: Revision, facts: Mapping[str, Facts], request: Request | None = None
    ) -> Callable[[Service], Catalog]:
        services = [revision.lab.services[name] for name in facts]
        server, manifest = self.server(revision, services[0]), request and request.manifest
        asked = [_asking(service, facts[service.name]) for service in services]
        path = compile_script.hold(revision, server, manifest) if manifest else None
        answer = compile_script.compile_all(revision, server, asked, full=True, manifest=path)
        reader, answers = _Reader(revision, server, answer), dict(zip(facts, answer["nodes"], strict=True))

        def finish(service: Service) -> Catalog:
            answer, node = answers[service.name], agent_node(revision, service)
            if "error" in answer:
                raise node.server.failure(node.certname, answer["error"]["message"])
            if nodes.is_masterless(service):
                answer["faults"] += [
                    export | {"message": f"@@{export['message']}: a masterless node cannot export it"}
                    for export in answer["exported"]
                ]
            return reader.catalog(answer, node.certname)

        return finish

    def compile_listed(
        self, revision: Revision, server: Service, nodes: Sequence[ListedNode], in_full: bool
    ) -> Iterable[Catalog]:
        request = compile_script.ListedRequest(revision)
        for start in range(0, len(nodes), _BATCH):
            batch = nodes[start : start + _BATCH]
            asked = list(map(request.asking, batch))
            answer = compile_script.compile_all(
                revision, server, asked, platforms=request.platforms, full=in_full
            )
            reader = _Reader(revision, server, answer)
            for node, said in zip(batch, answer["nodes"], strict=True):
                yield _not_silent(reader.catalog(said, str(node.name)), said, node, revision.lab)

    def holds_code(self, service: Service) -> bool:
        return nodes.has_role(service, *nodes.COMPILERS)

    def code(self, revision: Revision, server: Service) -> Mapping[str, CodeItem]:
        return Inventory(revision, server).code()

    def unreached(self, revision: Revision, server: Service, reached: Collection[str]) -> Contents:
        return Inventory(revision, server).pins()


class _Reader:
    """Makes catalogs of compile.rb's answer."""

    def __init__(self, revision: Revision, server: Service, answer: Json) -> None:
        self._code = code_of(server, revision.context)
        self._remarks, self._inventory = Remarks(self._code), Inventory(revision, server)
        self._downloads = answer["plugins"]
        self._plugins = cache(self._plugins_of)

    def catalog(self, answer: Json, certname: str) -> Catalog:
        remarks = self._remarks
        catalog = Catalog(
            {},
            remarks.faults(answer, certname),
            remarks.errors(answer, certname),
            remarks.warnings(answer, certname),
            reached=[self._inventory.key(*item) for item in answer.get("reached", ())],
        )
        if catalog.errors:
            return catalog
        environment = answer["environment"]
        catalog = catalog._replace(size=answer["size"], classes={environment: answer["classes"]})
        if "resources" not in answer:
            return catalog
        # The catalog cannot show that the code now asks for another of these.
        modulepath = self._code.modulepaths.get(environment)
        unmet = modulepath.unmet if modulepath else {}
        modules = {f"Module[{name}]": {"asked for, but not in the lab": unmet[name]} for name in unmet}
        plugins = self._plugins(environment, answer["defers"])
        return catalog._replace(resources=dict(_resources(answer)) | modules, plugins=plugins)

    def _plugins_of(self, environment: str, with_functions: bool) -> Contents:
        files = self._downloads[environment]
        return self._inventory.plugins(files["always"] | (files["functions"] if with_functions else {}))


def _asking(agent: Service, facts: Facts) -> Json:
    asked = compile_script.asking(nodes.certname(agent), puppet_options(agent).written)
    return asked | compile_script.reporting(facts)


def _not_silent(catalog: Catalog, answer: Json, node: ListedNode, lab: Lab) -> Catalog:
    """A node that gets nothing has mostly been missed by the code that was meant for it."""
    if catalog.size or catalog.errors or _expects_nothing(node, lab):
        return catalog
    if answer["classes"] or answer["exported"] or answer["asked_puppetdb"]:
        return catalog._replace(
            warnings=[*catalog.warnings, Remark("its code gives it no resource to apply")]
        )
    message = (
        "no manifest, 'node' block or classifier gives it a resource; if so meant, give it 'classes: []'"
    )
    return catalog._replace(faults=[*catalog.faults, Remark(message)])


def _expects_nothing(node: ListedNode, lab: Lab) -> bool:
    checks = (check for check in lab.checks if check.get("classes") == [])
    return (
        node.settings.get("classes") in ([], {})
        or classifier.gives_nothing(puppet_options(lab.services[node.server]).classifier, node.name)
        or any(matching([node], listed(check.get("node"))) for check in checks)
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


def _resources(answer: Json) -> Iterator[tuple[str, dict[str, Any]]]:
    # Every catalog has these, but `Stage['main'] -> Stage['last']` is written on the first of the two.
    for resource in answer["resources"]:
        order = {key: value for key, value in resource["parameters"].items() if key in catalogs.RELATIONSHIPS}
        if order and catalogs.reference(resource) in catalogs.BUILT_IN:
            yield catalogs.reference(resource), order
    for prefix, exported in (("", False), ("@@", True)):
        part = {
            "resources": [resource for resource in answer["resources"] if resource["exported"] == exported]
        }
        secrets.learn(catalogs.resources(part).values())
        yield from ((f"{prefix}{name}", values) for name, values in catalogs.contents(part).items())
