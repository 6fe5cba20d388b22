"""Answers for a listed node what a server would, from a copy of it, so that the lab need not run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dnsb.core.problems import LabError
from dnsb.images.puppet import compile_script
from dnsb.images.puppet.client import CatalogQuery, Json, PuppetClient
from dnsb.images.puppet.facts import document, overlay
from dnsb.interfaces.compiler import Facts, ListedNode

if TYPE_CHECKING:
    from dnsb.runtime.revision import Revision
    from dnsb.runtime.running import RunningLab


class ListedClient(PuppetClient):
    def __init__(self, running: RunningLab, revision: Revision, node: ListedNode) -> None:
        super().__init__(running, running.lab.services[node.server])
        self._revision, self._node = revision, node
        self._request = compile_script.ListedRequest(revision)
        self._more: Facts = {}
        # compile.rb's, for the last catalog.
        self.answer: Json = {}

    def set_facts(self, pairs: list[tuple[str, str]]) -> None:
        """As if the node's `facts` had them, so that the other form of each follows."""
        before = self._request.facts(self._node)
        self._more = _changed(before, overlay({"values": before}, pairs)["values"])

    def stored_facts(self, node: str) -> Json:
        return document(node, self._compile(self._asking(), show="facts")["facts"])

    def catalog(self, node: str, facts: Json | None, query: CatalogQuery) -> Json:
        self.check_own_environment(query.environment)
        asked: Json = self._asking() | {"environment": query.environment}
        asked["trusted"] |= query.trusted
        if facts:
            asked |= compile_script.reporting(facts["values"])
        self.answer = self._compile(asked, show="catalog", overrule=query.overrule, lookup=query.lookup)
        empty = {"environment": self.answer["environment"], "resources": []}
        return {**self.answer.get("catalog", empty), "dnsb_log": self.answer["log"]}

    def _asking(self) -> Json:
        return self._request.asking(self._node, self._more)

    def _compile(self, asked: Json, **request: Any) -> Json:
        platforms = self._request.platforms
        answers = compile_script.compile_all(
            self._revision, self.service, [asked], platforms=platforms, **request
        )
        answer: Json = answers["nodes"][0]
        if "error" in answer:
            raise self.failure(asked["certname"], answer["error"]["message"])
        return answer

    def failure(self, node: str, message: str) -> LabError:
        return PuppetClient(self._revision, self.service).failure(node, message)


def _changed(before: Any, after: Any) -> Any:
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return after
    return {key: _changed(before.get(key), value) for key, value in after.items() if before.get(key) != value}
