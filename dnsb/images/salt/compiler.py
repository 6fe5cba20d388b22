"""Compiles a minion's states for `dnsb diff`.

As in a run, the master makes the pillar and asks the classifier, and the minion renders. But the master is
a copy, and the minion reads the state tree from a temporary folder.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dnsb.core.difference import Hidden
from dnsb.core.files import Tree
from dnsb.core.model import Service
from dnsb.core.paths import TEMPLATES
from dnsb.core.secrets import SECRETS
from dnsb.images.salt import secrets
from dnsb.images.salt.classifier import check_classifier
from dnsb.images.salt.errors import compile_error, file_server
from dnsb.images.salt.modules import check_modules
from dnsb.images.salt.options import salt_options
from dnsb.images.salt.settings import HOME, PYTHON
from dnsb.interfaces.compiler import Catalog, Compiler, Facts, Remark

if TYPE_CHECKING:
    from dnsb.runtime.revision import Revision

_SCRIPT = [
    TEMPLATES / "salt" / name for name in ("compile.py", "state_files.py", "warm/dnsb_call/decrypted.py")
]
_OF_MINION = re.compile(r"/etc/salt/(minion|minion\.d/.+|grains)")
_FOR_GRAINS = re.compile(r"^/etc/salt/|/_(grains|utils|modules)/")


class SaltCompiler(Compiler):
    def server(self, revision: Revision, node: Service) -> Service:
        return file_server(revision, node)

    def probes(self, revision: Revision, nodes: Sequence[Service]) -> Mapping[str, Tree]:
        served = _served(revision, self.server(revision, nodes[0]))
        custom = [path for path in served if "/_grains/" in path]
        # Only the top file can tell whether a minion gets the grains of another environment.
        if all(path.startswith(f"server{HOME}/states/base/") for path in custom):
            wanted = (path for path in served if _FOR_GRAINS.search(path.removeprefix("server")))
            served = {path: served[path] for path in wanted} if custom else {}
        return {node.name: served | _settings(revision, node) for node in nodes}

    def facts(self, revision: Revision, node: Service, probe: Tree) -> Facts:
        grains: Facts = self._on_minion(revision, node, {"step": "grains"}, probe)
        if node.name not in revision.live:
            host, _, domain = node.hostname.partition(".")
            grains.update(dict.fromkeys(("fqdn", "nodename", "localhost"), node.hostname))
            grains.update(host=host, domain=domain)
        return grains

    def moving(self, node: Service) -> set[str]:
        return {"pid"} - set(salt_options(node).grains)

    def compile(self, revision: Revision, facts: Mapping[str, Facts]) -> Callable[[Service], Catalog]:
        server = self.server(revision, revision.lab.services[next(iter(facts))])
        if any(path.startswith(f"{HOME}/keys/gpg") for path in revision.container_files(server.name).files):
            revision.set_up(server.name)
        check_modules(revision, server)
        request = {"step": "pillar", "role": _role(server), "grains": facts}
        settings = {
            f"{name}/{path}": file
            for name in facts
            for path, file in _settings(revision, revision.lab.services[name]).items()
        }
        answers = revision.script(server.name, [PYTHON], _SCRIPT, request, settings)
        served = _served(revision, server)

        def finish(node: Service) -> Catalog:
            check_classifier(revision, node)
            given = answer = answers[node.name]
            SECRETS.add(given["secrets"])
            SECRETS.add_named(given["pillar"])
            if "errors" not in given:
                request = {"step": "states", "grains": facts[node.name], "given": given["given"]}
                answer = self._on_minion(revision, node, request, served | _settings(revision, node))
                SECRETS.add(answer["secrets"])
            if "errors" in answer:
                raise compile_error(revision, node, answer["errors"])
            return Catalog(
                {name: _arguments(state) for name, state in answer["states"].items()},
                list(map(Remark, answer["faults"])),
            )

        return finish

    def _on_minion(self, revision: Revision, node: Service, request: Mapping[str, Any], files: Tree) -> Any:
        more = {
            "role": _role(self.server(revision, node)),
            "live": node.name in revision.live,
            "of_the_lab": [path for path in revision.placed(node.name) if _OF_MINION.fullmatch(path)],
        }
        return revision.script(node.name, [PYTHON], _SCRIPT, {**request, **more}, files, on_node=True)


def _role(server: Service) -> str:
    return "master" if "master" in server.roles else "minion"


def _served(revision: Revision, server: Service) -> Tree:
    """The server's settings and state trees. Its keys and the pillar of other minions stay with it."""
    private = (f"{HOME}/keys/", f"{HOME}/pillar/", "/etc/salt/pki/", "/etc/salt/gpgkeys/", "/srv/pillar/")
    files = revision.container_files(server.name).files
    return {f"server{path}": file for path, file in files.items() if not path.startswith(private)}


def _settings(revision: Revision, node: Service) -> Tree:
    files = revision.container_files(node.name).files
    return {f"node{path}": file for path, file in files.items() if _OF_MINION.fullmatch(path)}


def _arguments(state: dict[str, Any]) -> dict[str, Any]:
    secrets.learn(state)
    return state | {key: Hidden(state[key]) for key in secrets.marked(state)}
