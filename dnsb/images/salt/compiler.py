"""Compiles a minion's states, and applies nothing.

As in a run, the master makes the pillar and asks the classifier, and the minion renders. But the master is
a copy, and the minion reads the state tree from a temporary folder. For a listed node, the copy
does both parts.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dnsb.core.difference import Contents
from dnsb.core.files import Tree
from dnsb.core.model import Service
from dnsb.images.salt.catalogs import Catalogs
from dnsb.images.salt.code import TreeFiles
from dnsb.images.salt.errors import file_server
from dnsb.images.salt.listed import compile_nodes
from dnsb.images.salt.options import salt_options
from dnsb.images.salt.script import Answer, open_keys, role_of, run_script
from dnsb.images.salt.settings import HOME, salt_data
from dnsb.interfaces.compiler import Catalog, CodeItem, Compiler, Facts, ListedNode

if TYPE_CHECKING:
    from dnsb.interfaces.agent import Request
    from dnsb.runtime.revision import Revision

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
        answer = self._on_minion(revision, node, {"step": "grains"}, probe)
        Catalogs(revision, node).raise_errors(node, answer)
        grains: Facts = answer["grains"]
        if node.name not in revision.live:
            host, _, domain = node.hostname.partition(".")
            grains.update(dict.fromkeys(("fqdn", "nodename", "localhost"), node.hostname))
            grains.update(host=host, domain=domain)
        return grains

    def moving(self, node: Service) -> set[str]:
        return {"pid"} - set(salt_options(node).grains)

    def compile(
        self, revision: Revision, facts: Mapping[str, Facts], request: Request | None = None
    ) -> Callable[[Service], Catalog]:
        nodes = [revision.lab.services[name] for name in facts]
        server = self.server(revision, nodes[0])
        open_keys(revision, server)
        asked = {"states": list(request.states), "pillar": salt_data(dict(request.pillar))} if request else {}
        settings = {
            f"{node.name}/{path}": file for node in nodes for path, file in _settings(revision, node).items()
        }
        step = {"step": "pillar", "role": role_of(server), "grains": facts, **asked}
        of_server = dict(zip(facts, run_script(revision, server, step, settings).nodes, strict=True))
        served, catalogs = _served(revision, server), Catalogs(revision, nodes[0])

        def finish(node: Service) -> Catalog:
            given = of_server[node.name]
            catalogs.raise_errors(node, given)
            step = {"step": "states", "grains": facts[node.name], "given": given["given"], **asked}
            answer = self._on_minion(revision, node, step, served | _settings(revision, node))
            for key in ("notes", "reached"):
                answer[key] = [*given.get(key, ()), *answer.get(key, ())]
            catalogs.raise_errors(node, answer)
            return catalogs.catalog(node, answer)

        return finish

    def compile_listed(
        self, revision: Revision, server: Service, nodes: Sequence[ListedNode], in_full: bool
    ) -> Iterable[Catalog]:
        return compile_nodes(revision, server, nodes, in_full=in_full)

    def holds_code(self, service: Service) -> bool:
        return "master" in service.roles or "masterless" in service.roles

    def code(self, revision: Revision, server: Service) -> Mapping[str, CodeItem]:
        return TreeFiles(revision, server).items()

    def unreached(self, revision: Revision, server: Service, reached: Collection[str]) -> Contents:
        return TreeFiles(revision, server).unreached(reached)

    def _on_minion(self, revision: Revision, node: Service, step: Mapping[str, Any], files: Tree) -> Answer:
        placed = {*revision.placed(node.name), *revision.container_files(node.name).files}
        more = {
            "role": role_of(self.server(revision, node)),
            "live": node.name in revision.live,
            "of_the_lab": [path for path in placed if _OF_MINION.fullmatch(path)],
        }
        return run_script(revision, node, {**step, **more}, files, on_node=True).nodes[0]


def _served(revision: Revision, server: Service) -> Tree:
    """The server's settings and state trees. Its keys and the pillar of other minions stay with it."""
    private = (f"{HOME}/keys/", f"{HOME}/pillar/", "/etc/salt/pki/", "/etc/salt/gpgkeys/", "/srv/pillar/")
    files = revision.container_files(server.name).files
    return {f"server{path}": file for path, file in files.items() if not path.startswith(private)}


def _settings(revision: Revision, node: Service) -> Tree:
    files = revision.container_files(node.name).files
    return {f"node{path}": file for path, file in files.items() if _OF_MINION.fullmatch(path)}
