"""Stage 7: `${path}` and `$<path>` are filled in."""

from __future__ import annotations

from typing import Any

from dnsb.core import limits
from dnsb.core.problems import LabError, error
from dnsb.core.values import Map, Seq, Text
from dnsb.pipeline.job import Job, VariableUse
from dnsb.pipeline.results import UnresolvedLab
from dnsb.pipeline.variables.paths import Unresolved, VariableLookup, VariableValue
from dnsb.pipeline.variables.placeholders import Variable, pieces, split_default
from dnsb.targets.generate import SECTIONS
from dnsb.targets.generate import SERVICE_KEYS as COMPOSE_KEYS

ORIGIN = "${origin}"
_COMPOSE_LIKE = {*COMPOSE_KEYS, *SECTIONS, "compose", "mounts"}


class Filled(Text):
    """Text with its variables filled in. A later pass starts from `raw`, so nothing is filled twice."""

    __slots__ = ("raw",)
    raw: Text


class _VariableError(Exception):
    """A variable's failure, on its way up to the text that the user wrote."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        self.message = message
        self.hint = hint


def fill(job: Job, unresolved: UnresolvedLab) -> UnresolvedLab:
    filler = Filler(job, unresolved.doc, unresolved)
    doc = unresolved.doc.copy()
    for key, value in unresolved.doc.items():
        if key == "builds":
            doc[key] = Map(
                ((name, filler.service(name, config)) for name, config in value.items()), value.pos
            )
        elif key == "vars" or key.startswith("x-"):
            # These may be meant for the services that use them, where ${ip} and ${name} have a value.
            doc[key] = filler.where_possible(value, key != "vars")
        elif key != "auto":
            doc[key] = filler.key(value, None, key)
    return unresolved._replace(doc=doc, broken=unresolved.broken | filler.imageless)


class Filler:
    """Fills in variables from `doc`, and from the images, templates and addresses that are `known` by now."""

    def __init__(self, job: Job, doc: Map, known: UnresolvedLab | None = None) -> None:
        self._job = job
        self._paths = VariableLookup(job, doc, known, self._image_name)
        self._like_dnsb = "compat" in doc
        # The services whose `image` could not be filled in.
        self.imageless: set[str] = set()
        # By value and service: the filled text, how deep its variables go, and the value, to hold its id.
        self._done: dict[tuple[int, str | None], tuple[str, int, Text]] = {}
        self._active: list[tuple[str, int, str | None]] = []
        self._deepest = 0
        self._characters = 0

    def service(self, name: str, config: Map) -> Map:
        result = config.copy()
        for key, value in config.items():
            if key != "auto" and (type(value) is not Text or "$" in value):
                result[key] = self.key(value, name, key)
        return result

    def key(self, value: Any, service: str | None, key: str) -> Any:
        """The value of a key of the lab or of a service; None if that fails, which is then reported."""
        before = self._job.problems.errors
        filled = self.value(value, service, key)
        if self._job.problems.errors == before:
            return filled
        if service is not None and key == "image":
            self.imageless.add(service)
        return None

    def value(self, value: Any, service: str | None = None, key: str = "") -> Any:
        if isinstance(value, Text):
            if "$" not in value and type(value) is not Filled:
                return value
            with self._job.problems.collect():
                return self.text(value, service, key)
            if self._characters > limits.FILLED_CHARS:
                raise LabError([])
        elif isinstance(value, Map):
            result = Map(pos=value.pos, tags=value.tags)
            for name, item in value.items():
                is_script = key == "dnssec" and name == "hooks"
                result[self.value(name, service)] = item if is_script else self.value(item, service, key)
            return result
        elif isinstance(value, Seq):
            return Seq([self.value(item, service, key) for item in value], value.pos)
        return value

    def where_possible(self, value: Any, in_compose: bool) -> Any:
        if isinstance(value, Map):
            return Map(
                ((key, self.where_possible(item, in_compose)) for key, item in value.items()), value.pos
            )
        if isinstance(value, Seq):
            return Seq([self.where_possible(item, in_compose) for item in value], value.pos)
        try:
            return self.text(value, None, "compose" if in_compose else "") if value else value
        except LabError:
            return value

    def text(self, text: Text, service: str | None = None, key: str = "") -> Text:
        raw = text.raw if isinstance(text, Filled) else text
        if "$" not in raw:
            return raw
        filled = Filled.at(self._expand(raw, raw, service, key, 1), raw.pos, raw.bare)
        filled.raw = raw
        return filled

    def _image_name(self, variable_value: VariableValue) -> str:
        return self._follow("image", variable_value, len(self._active) + 1)

    def _expand(self, text: str, within: Text, service: str | None, key: str, depth: int) -> str:
        """`text` is `within`, or the path or default of one of its variables."""
        parts = []
        size = 0
        for piece in pieces(text, key in _COMPOSE_LIKE, lambda head: self._paths.knows(head, service)):
            try:
                parts.append(
                    piece if isinstance(piece, str) else self._variable(piece, within, service, key, depth)
                )
                size += len(parts[-1])
                self._count(size, len(parts[-1]))
            except _VariableError as refused:
                if text is not within:
                    raise
                place = within.part(piece.start, piece.end) if isinstance(piece, Variable) else within
                raise error(refused.message, place, refused.hint) from None
        return "".join(parts)

    def _count(self, size: int, added: int) -> None:
        self._characters += added
        if size > limits.VARIABLE_CHARS:
            raise _VariableError(
                f"variables make this text longer than the limit of {limits.VARIABLE_CHARS >> 20} MiB"
            )
        if self._characters > limits.FILLED_CHARS:
            raise _VariableError(
                f"variables make the lab larger than the limit of {limits.FILLED_CHARS >> 20} MiB"
            )

    def _reach(self, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > limits.VARIABLE_DEPTH:
            raise _VariableError(f"variables are nested deeper than the limit of {limits.VARIABLE_DEPTH}")

    def _variable(self, variable: Variable, within: Text, service: str | None, key: str, depth: int) -> str:
        if variable.body is None:
            raise _VariableError(
                "this variable has no closing bracket", "for the text itself, double the '$'"
            )
        self._reach(depth)
        path, default = split_default(variable.body)
        path = self._expand(path, within, service, "", depth + 1) if "$" in path else path
        if path == "origin" and variable.start == 0 and key in ("volumes", "mounts"):
            return ORIGIN
        self._job.variables.add(VariableUse(service, path, default is not None))
        try:
            # Before dnsb knew the wider paths, one with a default gave that default, and it still does.
            find = self._paths.find_widely if default is None or self._like_dnsb else self._paths.find
            variable_value = find(path, service, within)
        except Unresolved as missing:
            if default is not None:
                return self._expand(default, within, service, key, depth + 1)
            raise _VariableError(*missing.describe(path)) from None
        except LabError as failure:
            if len(failure.problems) == 1 and failure.problems[0].pos is None:
                raise _VariableError(failure.problems[0].message, failure.problems[0].hint) from None
            raise
        return self._follow(path, variable_value, depth)

    def _follow(self, path: str, variable_value: VariableValue, depth: int) -> str:
        """The text that a path leads to, with its own variables filled in."""
        value = variable_value.value.raw if isinstance(variable_value.value, Filled) else variable_value.value
        # Only the lab's own text holds variables: what a file or the environment gave is just text.
        if not isinstance(value, Text) or "$" not in value:
            return value
        identity = (id(value), variable_value.service)
        if identity not in self._done:
            if any(step[1:] == identity for step in self._active):
                raise _VariableError(
                    f"variables form a cycle: {' -> '.join([*(step[0] for step in self._active), path])}"
                )
            deepest, self._deepest = self._deepest, depth
            self._active.append((path, *identity))
            try:
                text = self._expand(value, value, variable_value.service, variable_value.key, depth + 1)
                self._done[identity] = (text, self._deepest - depth, value)
            finally:
                self._active.pop()
                self._deepest = max(deepest, self._deepest)
        text, height, _ = self._done[identity]
        self._reach(depth + height)
        return text
