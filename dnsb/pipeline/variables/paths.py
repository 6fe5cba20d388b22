"""What the path of a variable leads to."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from dnsb.core.problems import closest, error
from dnsb.core.schema import shape
from dnsb.core.unsupported import compat_hint
from dnsb.core.values import Map, Seq, Text
from dnsb.pipeline.job import Job
from dnsb.pipeline.results import UnresolvedLab

_ALIASES = {
    **dict.fromkeys(("svc", "srv", "s"), "services"),
    **dict.fromkeys(("address", "addr"), "ip"),
    "img": "image",
    "proj": "project",
    "ver": "version",
}
# These count only where nothing else has the name, in any part of a path.
_MORE_ALIASES = {
    **_ALIASES,
    **dict.fromkeys(("r", "rsrvip"), "rip"),
    **dict.fromkeys(("caps", "cap"), "cap_add"),
    "network": "inet",
    "stack": "software",
    "reference": "ref",
    "vols": "volumes",
    "env": "environment",
}
_OF_LAB = ("project", "services", "vars", "env", "read")
_OF_SERVICE = ("name", "ip", "rip", "ip6", "index", "image")
_LITERAL = "for the shell's or Puppet's own ${...}, write $${...}"


class VariableValue(NamedTuple):
    value: str
    # The service and key that the value belongs to, which decide how its own variables are read.
    service: str | None = None
    key: str = ""


class Unresolved(Exception):
    """A path that leads nowhere. The words are put together late, since a default may make them needless."""

    def __init__(
        self, reason: str, word: str = "", choices: Iterable[str] = (), hint: str | None = None
    ) -> None:
        self._reason, self._word, self._choices, self._hint = reason, word, choices, hint

    def describe(self, path: str) -> tuple[str, str | None]:
        meant = closest(self._word, self._choices)
        return f"cannot fill in '{path}': {self._reason}", f"did you mean '{meant}'?" if meant else self._hint


class VariableLookup:
    def __init__(
        self, job: Job, doc: Map, known: UnresolvedLab | None, fill: Callable[[VariableValue], str]
    ) -> None:
        self._job = job
        self._doc = doc
        self._known = known
        self._templates = known.templates if known else Map()
        self._fill = fill
        builds = doc.get("builds")
        self._builds = builds if isinstance(builds, Map) else Map()

    def _config(self, service: str | None) -> Map:
        return (self._builds.get(service) or self._templates.get(service) or Map()) if service else Map()

    def knows(self, head: str, service: str | None) -> bool:
        return head in self._config(service)

    def find(self, path: str, service: str | None, at: Text) -> VariableValue:
        """`at` is the text that holds the path: a file is first looked for beside the one that it is in."""
        head, *rest = path.split(".")
        service_config = self._config(service)
        if head not in service_config:
            head = _ALIASES.get(head, head)
        if head == "read" and rest:
            return self._read(".".join(rest), at)
        if head == "env" and rest:
            if (value := self._job.inputs.variable(".".join(rest))) is None:
                raise Unresolved("it is not set in the environment", hint=f"give a default: ${{{path}:TEXT}}")
            if any("\ud800" <= character <= "\udfff" for character in value):
                raise error(f"the environment's {'.'.join(rest)} is not UTF-8 text")
            return VariableValue(value)
        if head == "project" and rest:
            project = {key: self._doc[key] for key in ("name", "inet", "inet6", "domain") if key in self._doc}
            return VariableValue(_walk(project, rest, "project"))
        if head == "services" and rest:
            return self._of_other(rest)
        return self._of_service(head, rest, service)

    def find_widely(self, path: str, service: str | None, at: Text) -> VariableValue:
        """As `find`, then with DNSB's further aliases, and then among the lab's top-level keys."""
        try:
            return self.find(path, service, at)
        except Unresolved as missing:
            words = path.split(".")
            if words[0] in ("read", "env"):
                raise
            # A service's name is no alias.
            start = 2 if _ALIASES.get(words[0], words[0]) == "services" else 0
            spelled = [*words[:start], *(_MORE_ALIASES.get(word, word) for word in words[start:])]
            if spelled != words:
                with suppress(Unresolved):
                    return self.find(".".join(spelled), service, at)
            head = next((word for word in (words[0], spelled[0]) if word in self._doc), "vars")
            if head == "vars" or head in _OF_SERVICE or head in self._config(service):
                raise missing from None
            return VariableValue(_walk(self._doc[head], words[1:], head), service)

    def _read(self, name: str, at: Text) -> VariableValue:
        inputs = self._job.inputs
        if name.startswith("temp:/"):
            text = self._job.sandbox().temp.text(name)
        else:
            path = inputs.find(name, at)
            text = inputs.source(path).text if path else None
            inputs.texts.update([str(path)] if path else ())
        if text is None:
            raise Unresolved("there is no such file", hint=f"give a fallback: ${{read.{name}::TEXT}}")
        if "\0" in text:
            raise error(f"'{name}' is not a text file")
        return VariableValue(text)

    def _of_other(self, words: list[str]) -> VariableValue:
        for length in range(len(words) - 1, 0, -1):
            name = ".".join(words[:length])
            if name in self._builds or name in self._templates:
                head = words[length]
                return self._of_service(
                    head if head in self._config(name) else _ALIASES.get(head, head),
                    words[length + 1 :],
                    name,
                )
        if ".".join(words) in self._builds:
            raise Unresolved("it is a whole service", hint="name a part of it, such as its 'ip'")
        hint = compat_hint(words[0], self._builds)
        raise Unresolved(
            f"there is no service named '{words[0]}'", words[0], () if hint else self._builds, hint
        )

    def _of_service(self, head: str, rest: list[str], service: str | None) -> VariableValue:
        service_config = self._config(service)
        if head == "vars":
            return VariableValue(self._variable(service_config, rest), service)
        if head == "required" and head not in service_config:
            whose = f"'{service}'" if service else "the lab"
            raise Unresolved(f"{whose} must give this key a value of its own")
        if head == "origin" and head not in service_config:
            raise Unresolved("it belongs at the very start of a volume")
        if service is None:
            reason = (
                "it has a value only within a service" if head in _OF_SERVICE else f"there is no '{head}'"
            )
            raise Unresolved(reason, "" if head in _OF_SERVICE else head, _OF_LAB, _LITERAL)
        if head == "name" and not rest:
            return VariableValue(str(service))
        if (head in ("ip", "rip", "address") or (head == "ip6" and head not in service_config)) and not rest:
            return self._address(head, service)
        if head == "image" and rest and isinstance(service_config.get("image"), Text):
            return self._of_image(service_config["image"], rest, service)
        if head == "index" and head not in service_config:
            raise Unresolved(f"'{service}' has no 'count'")
        if head == "ref" and head not in service_config and self._known and service in self._known.ancestry:
            service_config = self._known.ancestry[service][-1][1]
        if service_config.get(head) is None:
            raise Unresolved(
                f"'{service}' has no key '{head}'", head, [*_OF_LAB, *_OF_SERVICE, *service_config], _LITERAL
            )
        return VariableValue(_walk(service_config[head], rest, head), service, head)

    def _variable(self, service_config: Map, words: list[str]) -> str:
        scopes = [
            scope for scope in (service_config.get("vars"), self._doc.get("vars")) if isinstance(scope, Map)
        ]
        for scope in scopes:
            try:
                return _walk(scope, words, "vars")
            except Unresolved:
                continue
        # Again, over both scopes, for the error.
        return _walk(
            {key: value for scope in reversed(scopes) for key, value in scope.items()}, words, "vars"
        )

    def _address(self, which: str, service: str) -> VariableValue:
        planned = self._known.addresses if self._known else None
        real = planned.real.get(service) if planned else None
        if real is None:
            raise Unresolved(
                f"'{service}' has no fixed address" if planned else "addresses are not planned yet"
            )
        places = planned.places.get(service) if planned else None
        if planned and which == "ip6":
            if not (address := places[0].address6 if places else planned.real6.get(service)):
                hint = None if planned.inet6 else "give the lab a line like 'inet6: fd00:88::/64'"
                raise Unresolved(f"'{service}' has no IPv6 address", hint=hint)
            return VariableValue(address, service)
        if places:
            return VariableValue(str(places[0].address), service)
        return VariableValue(real if which == "rip" else self._config(service)["address"], service)

    def _of_image(self, written: Text, words: list[str], service: str) -> VariableValue:
        if self._known is None:
            raise Unresolved("the image is not known yet")
        image = self._known.images.named(Text.at(self._fill(VariableValue(written, service)), written.pos))
        facts = {"name": image.name, "software": image.software, "version": image.version}
        return VariableValue(str(_walk(facts, [_ALIASES.get(words[0], words[0]), *words[1:]], "image")))


def _walk(value: Any, words: list[str], name: str) -> str:
    """Follows `words` into `value`. A key may itself hold dots, as a zone or a file name does."""
    while words:
        if isinstance(value, Seq) and all(isinstance(item, str) and "=" in item for item in value):
            pairs = (item.partition("=") for item in value)
            value = {
                **dict(zip(map(str, range(len(value))), value, strict=True)),
                **{k: Text.at(v, value.pos) for k, _, v in pairs},
            }
        elif isinstance(value, Seq):
            value = {str(index): item for index, item in enumerate(value)}
        keys = value if isinstance(value, dict) else {}
        length = next((n for n in range(1, len(words) + 1) if keys.get(".".join(words[:n])) is not None), 0)
        if length == 0:
            raise Unresolved(
                f"'{name}' has no '{words[0]}'", words[0], [key for key in keys if key != words[0]]
            )
        key = ".".join(words[:length])
        value, words, name = keys[key], words[length:], f"{name}.{key}"
    if not isinstance(value, str):
        raise Unresolved(f"it is {shape(value)}, not text")
    return value


def spelled_out(word: str) -> str:
    return _MORE_ALIASES.get(word, word)
