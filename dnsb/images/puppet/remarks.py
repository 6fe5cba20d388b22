"""What compile.rb reports of a node, as remarks: at the user's own line, and alike for every node."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from dnsb.images.puppet import legacy_facts, logs
from dnsb.images.puppet.client import Json
from dnsb.images.puppet.code import REFUSAL, Code
from dnsb.images.puppet.errors import explain, users_paths
from dnsb.interfaces.compiler import Remark

_PLACE = re.compile(r" ?\(file: ([^\n]+?)(?:, line: (\d+))?(?:, column: \d+)?\)")
_NO_PLACE = re.compile(r"\s*\((file & line not available|file: unknown[^)]*|line: \d+(, column: \d+)?)\)")
_RUBY_LINE = re.compile(r"\s*\(location: [^\n]+\)|(?<=\.rb):\d+(?=:)|(?<=\.erb):\d+(?=:)")
_IN_TEMPLATE = re.compile(r":\n +Filepath: (.*)\n +Line: (.*)\n +Detail:")
_OF_A_MODULE = re.compile(r"/usr/share/puppet/(?:r10k/\w+/)?(?:[\w.-]+/)")
_VARIABLE = re.compile(r"(?:Unknown|Undefined) variable:? '(?:::)?(\w+)'")
_NO_NODE = re.compile(r"no 'node' block in the manifests matches '.*'")
_LEGACY = "from Puppet 8 on, an agent reports no legacy facts unless 'include_legacy_facts' is set"


class Remarks:
    def __init__(self, code: Code) -> None:
        self._code = code
        # Many nodes have the same to say.
        self._users_path = cache(lambda text: users_paths(text, code))
        self._explain = cache(lambda message: explain(message, code))

    def errors(self, answer: Json, certname: str) -> list[Remark]:
        """Why the node has no catalog."""
        if "error" not in answer:
            return []
        message, place = self._located(answer["error"], certname)
        problem = self._explain(message)
        hint = problem.hint
        if (unknown := _VARIABLE.search(message)) and re.fullmatch(legacy_facts.PATTERN, unknown[1]):
            hint = _LEGACY
        text = _NO_NODE.sub("no 'node' block in the manifests matches it", problem.message)
        text = text.replace(f" for '{certname}'", "")
        return [Remark(f"{text}; {hint}" if hint else text, place)]

    def faults(self, answer: Json, certname: str) -> list[Remark]:
        """What was only logged, and what an agent would refuse. A compile logs the error that ends it too."""
        logged = [entry for entry in answer.get("log", ()) if entry["level"] in logs.ERRORS]
        entries = [{**entry, "message": f"logged error: {entry['message']}"} for entry in logged]
        return [] if "error" in answer else self.each([*entries, *answer["faults"]], certname)

    def warnings(self, answer: Json, certname: str) -> list[Remark]:
        logged = [entry for entry in answer.get("log", ()) if entry["level"] == "warning"]
        return self.each([*logged, *answer.get("warnings", ())], certname)

    def each(self, entries: Iterable[Mapping[str, Any]], certname: str) -> list[Remark]:
        located = (self._located(entry, certname) for entry in entries)
        return list(dict.fromkeys(Remark(self._users_path(message), place) for message, place in located))

    def _located(self, entry: Mapping[str, Any], certname: str) -> tuple[str, str]:
        message = _NO_PLACE.sub("", entry["message"]).strip()
        message = message.replace(f" on node {certname}", "")
        message = re.sub(
            rf"(Could not find (?:class \S+|declared class \S+)) for {re.escape(certname)}", r"\1", message
        )
        message = message.replace(f"Failed when searching for node {certname}: ", "")
        message = message.replace(f"Failed to find {certname} via exec", "the classifier failed")
        places = list(entry["places"])
        named = list(_PLACE.finditer(message))
        # Of several places, the last is where the fault is; the others are, say, an earlier declaration.
        if named and named[-1][2]:
            places.insert(0, f"{named[-1][1]}:{named[-1][2]}")
            message = _PLACE.sub(lambda other: other[0] * (other.groups() != named[-1].groups()), message)
        if template := _IN_TEMPLATE.search(message):
            places.insert(0, f"{template[1]}:{template[2]}")
            message = _IN_TEMPLATE.sub(":", message)
        message = _RUBY_LINE.sub("", _PLACE.sub(r" (\1)", message))
        places = [place for place in places if REFUSAL not in place and not place.startswith("/var/tmp/dnsb")]
        users = next((known for place in places if (known := self._users_path(place)) != place), None)
        if users and (inner := _OF_A_MODULE.match(places[0])):
            message += f" (in {places[0][inner.end() :].rpartition(':')[0]})"
        return message, users or next(iter(places), "")
