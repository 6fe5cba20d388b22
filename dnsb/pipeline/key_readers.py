"""Finds who reads a key that dnsb does not know: a variable, a script or a YAML alias."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from dnsb.core.problems import Pos, position
from dnsb.core.values import Map
from dnsb.pipeline.job import Job, VariableUse
from dnsb.pipeline.results import UnresolvedLab, builds_of
from dnsb.pipeline.variables.paths import spelled_out
from dnsb.pipeline.variables.placeholders import Variable, pieces, split_default

# A step into `config` that a script computes.
_ANY = None
Steps = tuple[str | None, ...]


class KeyReaders:
    """`service` names a service or a template, and is None for a top-level key."""

    def __init__(self, job: Job, unresolved: UnresolvedLab) -> None:
        self._job = job
        self._lab = unresolved
        self._configs: dict[str, Map] = {**unresolved.templates, **unresolved.builds}

    def reads(self, service: str | None, key: str) -> bool:
        if service is None:
            named = any(key in script.words for script in self._lab_scripts)
            return named or key in self._top_level or self._is_aliased(key)
        if any(key in script.words for script in self._lab_scripts):
            return True
        return (key, position(key)) in self._in_services

    def may_read(self, service: str | None, key: str) -> bool:
        """Whether a script gets hold of the key without naming it, so that nobody can tell."""
        if service is None:
            return any(script.reaches((key,)) for script in self._lab_scripts)
        # A setup script knows a service by the name that it has before refs and `count`.
        names = {service, *(name for name, _ in self._lab.ancestry.get(service, ()))}
        return any(script.reaches((key,)) for script in _scripts(self._configs[service])) or any(
            script.reaches(("builds", name, key)) for script in self._lab_scripts for name in names
        )

    @cached_property
    def _lab_scripts(self) -> list[_ScriptUse]:
        return _scripts(self._lab.doc)

    @cached_property
    def _uses(self) -> set[VariableUse]:
        """With those that this build had no need to fill in: in a default, a template, or a `count` of 0."""
        uses, written = set(self._job.variables), self._job.history["setup"]
        for service, config in (*builds_of(written).items(), (None, written)):
            values = [value for key, value in (config or {}).items() if key not in ("auto", "builds")]
            for text in texts_of(values):
                uses.update(_variables(text, service))
        return uses

    @cached_property
    def _top_level(self) -> set[str]:
        wide = (use for use in self._uses if not use.has_default or "compat" in self._lab.doc)
        heads = {use.path.partition(".")[0] for use in wide}
        return heads | set(map(spelled_out, heads))

    @cached_property
    def _in_services(self) -> set[tuple[str, Pos | None]]:
        """A key that one service reads counts wherever that one inherits or overrides it."""
        read: dict[str | None, set[str]] = defaultdict(set)
        for service, path, _ in self._uses:
            words = path.split(".")
            places = [(service, words[0])]
            if spelled_out(words[0]) == "services":
                places += [(".".join(words[1:end]), words[end]) for end in range(2, len(words))]
            for name, word in places:
                read[name].update((word, spelled_out(word)))
        found: set[tuple[str, Pos | None]] = set()
        for name in {*self._configs, *self._lab.ancestry}:
            layers = [(name, self._configs.get(name, Map())), *self._lab.ancestry.get(name, ())]
            named = [read[layer] for layer, _ in layers]
            named += (set(script.words) for _, keys in layers for script in _scripts(keys))
            for _, layer in layers:
                found.update((key, position(key)) for key in layer if any(key in words for words in named))
        return found

    def _is_aliased(self, key: str) -> bool:
        """An alias gives values that have their anchor's place."""
        doc = self._job.history["include"]
        places = set(map(position, texts_of(doc.get(key)))) - {None}
        others = [value for other, value in doc.items() if other != key]
        return not places.isdisjoint(map(position, texts_of(others)))


def texts_of(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from texts_of(item)


def _variables(text: str, service: str | None) -> Iterator[VariableUse]:
    texts = [text] if "$" in text else []
    while texts:
        for piece in pieces(texts.pop(), False, lambda _: True):
            if isinstance(piece, Variable) and piece.body:
                path, default = split_default(piece.body)
                yield VariableUse(service, path, default is not None)
                texts += (path, default or "")


class _ScriptUse(NamedTuple):
    # The texts in its code, but for the keys that it only writes.
    words: frozenset[str]
    # The parts of `config` that it takes out, by the steps that lead to each. It may do anything with those.
    taken: frozenset[Steps]

    def reaches(self, steps: Steps) -> bool:
        return any(
            all(ours in (_ANY, theirs) for ours, theirs in zip(part, steps, strict=False))
            for part in self.taken
        )


def _scripts(config: Map) -> list[_ScriptUse]:
    dnssec = config.get("dnssec")
    sections = (config.get("auto"), dnssec.get("hooks") if isinstance(dnssec, dict) else None)
    phases = [list(section.values()) for section in sections if isinstance(section, dict)]
    return [_read_script(str(text)) for text in texts_of(phases)]


@lru_cache(maxsize=256)
def _read_script(code: str) -> _ScriptUse:
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # Running it reports that.
        return _ScriptUse(frozenset(), frozenset({()}))
    parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}

    def is_written(node: ast.AST) -> bool:
        parent = parents[node]
        if isinstance(parent, ast.Dict):
            return node in parent.keys
        return isinstance(parent, ast.Subscript) and isinstance(parent.ctx, ast.Store)

    words = (node.value for node in nodes if isinstance(node, ast.Constant) and not is_written(node))
    uses = (node for node in nodes if isinstance(node, ast.Name) and node.id == "config")
    taken = (_taken(node, parents) for node in uses if isinstance(node.ctx, ast.Load))
    return _ScriptUse(
        frozenset(word for word in words if isinstance(word, str)),
        frozenset(steps for steps in taken if steps is not None),
    )


def _taken(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> Steps | None:
    """Follows `config["a"].get("b")` to its end. None if that only writes."""
    steps: Steps = ()
    while True:
        parent = parents[node]
        if isinstance(parent, ast.Subscript) and parent.value is node:
            if isinstance(parent.ctx, ast.Store):
                return None
            node, index = parent, parent.slice
        elif isinstance(parent, ast.Attribute) and parent.attr == "update":
            return None
        elif (
            isinstance(parent, ast.Attribute)
            and parent.attr in ("get", "setdefault", "pop")
            and isinstance(call := parents[parent], ast.Call)
            and call.args
        ):
            node, index = call, call.args[0]
        else:
            return steps
        steps += (str(index.value) if isinstance(index, ast.Constant) else _ANY,)
