"""Stage 1: YAML text becomes values that know their place."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml
from yaml.events import AliasEvent, CollectionEndEvent, MappingStartEvent, ScalarEvent, SequenceStartEvent

from dnsb.core import limits
from dnsb.core.inputs import display
from dnsb.core.problems import Pos, Problems, Source, error, suggest
from dnsb.core.schema import shape
from dnsb.core.values import Map, Seq, Text
from dnsb.pipeline.job import Job
from dnsb.pipeline.load import typos
from dnsb.pipeline.load.list_forms import as_mappings

_NULLS = {"", "~", "null", "Null", "NULL"}
_MERGE_TAGS = ("!override", "!reset")
_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|map|seq)|!")


def load(job: Job) -> Map:
    if job.inputs.kind(job.path) == "missing":
        nearby = sorted(path.name for path in job.path.parent.glob("*.y*ml"))
        hint = suggest(job.path.name, nearby) or "'dnsb init' writes a starter lab"
        raise error(f"no such lab file: '{display(job.path)}'", hint=hint)
    patches = job.inputs.root / ".dnsbattribute"
    if job.inputs.kind(patches) == "file":
        hint = "it changes DNSB's own constants; 'vars', 'mirror' and packages with entry points adapt dnsb"
        job.problems.warn("dnsb does not read this file", Pos(Source(display(patches), "", patches), 1), hint)
    if job.inputs.env("DNSB_PLUGINS"):
        hint = "a package adds a server or tool through the entry point 'dnsb.software'"
        job.problems.warn("DNSB's plugins are not supported, so DNSB_PLUGINS does nothing", hint=hint)
    return read_lab_file(job.path, job)


def read_lab_file(path: Path, job: Job, at: object = None) -> Map:
    source = job.inputs.source(path, at)
    doc = parse(source, job.problems)
    if doc is None:
        return Map(pos=Pos(source, 1))
    if not isinstance(doc, Map):
        job.problems.error(f"a lab file is a mapping of keys like 'name' and 'builds', not {shape(doc)}", doc)
        job.problems.check()
    return as_mappings(doc, job.problems)


def parse(source: Source, problems: Problems) -> Any:
    """The file's one document. A syntax error is raised; lesser mistakes go to `problems`."""
    typos.refuse_control_characters(source)
    parser = (yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader)(source.text)
    reader = _YamlReader(parser, source, problems)
    try:
        documents = reader.documents()
    except yaml.MarkedYAMLError as failure:
        reader.misread.check()
        raise typos.syntax_error(source, failure) from None
    finally:
        parser.dispose()
    reader.misread.check()
    if len(documents) > 1:
        hint = "remove the '---' above it, or make it a file to include"
        raise error("a lab file holds one YAML document, and a second starts here", documents[1], hint)
    return documents[0] if documents else None


class _YamlReader:
    """Builds values straight from the parser's events, which is faster than PyYAML's own loading."""

    def __init__(self, parser: Any, source: Source, problems: Problems) -> None:
        self._next = parser.get_event
        self._source = source
        self._problems = problems
        # Lookalike characters. They end the build here, as all that follows from one would be noise.
        self.misread = Problems()
        self._ascii = source.text.isascii()
        # For each anchor: its value, how many values that expands to, and how deep it is.
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._size = 0
        self._deepest = 0

    def documents(self) -> list[Any]:
        loaded = []
        while (event := self._next()) is not None:
            if isinstance(event, yaml.DocumentStartEvent):
                loaded.append(self._value(self._next(), 0))
        return [document for document in loaded if document is not None]

    def _pos(self, event: Any) -> Pos:
        start, end = event.start_mark, event.end_mark
        return Pos(self._source, start.line + 1, start.column + 1, end.line + 1, end.column + 1)

    def _value(self, event: Any, depth: int) -> Any:
        if type(event) is AliasEvent:
            return self._alias(event, depth)
        if event.anchor is None:
            return self._node(event, depth)
        size, deepest, self._deepest = self._size, self._deepest, depth
        value = self._node(event, depth)
        # Long text counts too: each use of it is copied into the output.
        weight = self._size - size + (len(value) // 64 if isinstance(value, str) else 0)
        self._anchors[event.anchor] = (value, weight, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            hint = suggest(event.anchor, self._anchors) or "put quotes around text that starts with '*'"
            raise error(f"no anchor '&{event.anchor}' is complete before this alias", self._pos(event), hint)
        value, size, height = self._anchors[event.anchor]
        self._size += size
        self._enter(event, depth + height)
        return value

    def _enter(self, event: Any, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > limits.NESTING:
            raise error(f"values are nested deeper than the limit of {limits.NESTING}", self._pos(event))
        if self._size > limits.VALUES:
            message = f"this file expands to more than the limit of {limits.VALUES:,} values"
            raise error(message, self._pos(event))

    def _node(self, event: Any, depth: int) -> Any:
        self._size += 1
        tag = event.tag
        if tag and tag not in _MERGE_TAGS and not _STANDARD_TAG.fullmatch(tag):
            hint = "dnsb knows '!override' and '!reset'; put quotes around text that starts with '!'"
            self._problems.error(f"unknown tag '{tag}'", self._pos(event), hint)
        if type(event) is ScalarEvent:
            if self._size > limits.VALUES:
                self._enter(event, depth)
            text = self._text(event)
            return None if text.bare and text in _NULLS else text
        self._enter(event, depth + 1)
        if type(event) is MappingStartEvent:
            return self._mapping(event, depth + 1)
        assert type(event) is SequenceStartEvent
        items = Seq(pos=self._pos(event))
        while not isinstance(event := self._next(), CollectionEndEvent):
            items.append(self._value(event, depth + 1))
        return items

    def _text(self, event: Any) -> Text:
        text = Text(event.value)
        text.pos = self._pos(event)
        text.bare = not event.style and event.tag != "tag:yaml.org,2002:str"
        if not self._ascii and text.bare:
            typos.check_scalar(text, self.misread)
        if event.style == '"' and re.search("[\0\ud800-\udfff]", text):
            raise error("text cannot hold a NUL or half of a surrogate pair", text)
        return text

    def _mapping(self, start: Any, depth: int) -> Map:
        result = Map(pos=self._pos(start))
        inherited = []
        while not isinstance(event := self._next(), CollectionEndEvent):
            simple = type(event) is ScalarEvent and event.anchor is None
            key = self._text(event) if simple else self._value(event, depth)
            if not isinstance(key, Text):
                hint = "put quotes around text that starts with '{' or '['"
                raise error(f"a key must be text, but this is {shape(key)}", self._pos(event), hint)
            event = self._next()
            value = self._value(event, depth)
            tag = getattr(event, "tag", None)
            if key == "<<" and key.bare:
                inherited.extend(value if isinstance(value, Seq) else [value])
                if not all(isinstance(other, Map) for other in inherited):
                    raise error("'<<' takes a mapping, or a list of mappings", key)
            elif key in result:
                first = getattr(result.key(key), "pos", None)
                self._problems.error(f"duplicate key '{key}': it is also on line {first and first.line}", key)
            elif tag in _MERGE_TAGS:
                result.tags = {**(result.tags or {}), key: tag}
                if tag == "!override":
                    result[key] = value
            else:
                result[key] = value
        return _with_inherited(result, inherited) if inherited else result


def _with_inherited(config: Map, inherited: list[Map]) -> Map:
    """YAML's `<<`: a mapping's own keys win, then those of the earlier alias."""
    result = Map(pos=config.pos)
    tags: dict[str, str] = {}
    for other in inherited:
        taken = {*config, *(config.tags or ()), *result, *tags}
        result.update((key, value) for key, value in other.items() if key not in taken)
        tags.update((key, tag) for key, tag in (other.tags or {}).items() if key not in taken)
    result.update(config)
    result.tags = {**tags, **(config.tags or {})} or None
    return result
