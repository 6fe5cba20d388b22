"""Finds the user's own file and line. Salt knows only its copies, and only what they were rendered to."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from dnsb.core.inputs import Inputs, display
from dnsb.core.model import Service
from dnsb.core.problems import Pos, Source
from dnsb.images.salt.options import salt_options
from dnsb.images.salt.settings import HOME
from dnsb.images.salt.trees import roots, sls_files

_COPY = re.compile(
    rf"(?:{HOME}/(?P<key>states|pillar)/(?P<own>[\w.-]+)/\d+"
    r"|/var/cache/salt/\w+/(?P<cache>files|pillar_files)/(?P<cached>[\w.-]+))/(?P<name>[^\s'\"():,]+)"
)
_FOLDER = re.compile(_COPY.pattern.rpartition("/")[0] + "/")
_MODULE = re.compile(r"/\S*?/extmods/([^\s'\"():,]+)")
_LINE = re.compile(r"\bline (\d+)|\((\d+)\):")
_CONFLICT = re.compile(r"found conflicting ID '(.*)'\n.*line (\d+)")
_MARKED = re.compile(r"^(.*?)\s+<={10,}$", re.MULTILINE)
_EXPRESSION = re.compile(r"\{\{.*?\}\}")
_KEY = re.compile(r"""['"]?([^\s#](?:\{\{.*?\}\}|.)*?)['"]?:(\s.*)?""")


# Stands for what only a run of the template could tell.
UNKNOWN = "__unknown__"
_STATEMENT = re.compile(r"\{#.*?#\}|\{%.*?%\}", re.DOTALL)


class Sources:
    """The files of one master or masterless minion."""

    def __init__(self, server: Service, inputs: Inputs) -> None:
        self._server = server
        self._inputs = inputs
        # Positions are equal only if they share their source.
        self._known: dict[Path, Source] = {}

    def state(self, environments: Iterable[str], sls: str, name: str, function: str) -> Pos | None:
        """Where the state with the id `name` is written. Line 0 says that only the file is known."""
        source = self._read("states", environments, sls_files(sls))
        return Pos(source, state_line(source.lines, name, function)) if source else None

    def tagged(self, environments: Iterable[str], sls: str | None, tag: str) -> Pos | None:
        """The same, for the tag of a result."""
        module, name, *_, function = tag.split("_|-")
        return self.state(environments, sls, name, f"{module}.{function}") if sls else None

    def copy(self, path: str, line: int, rendered: tuple[int, str] | None = None) -> Pos | None:
        """For a file in a container. `rendered` is a line of its output, with its number there."""
        source = None
        if folder := _FOLDER.match(path):
            source = self._read(_tree(folder), [folder["own"] or folder["cached"]], [path[folder.end() :]])
        elif module := _MODULE.fullmatch(path):
            source = self._read("states", salt_options(self._server).states, [f"_{module[1]}"])
        if source and rendered:
            line = _source_line(source.lines, *rendered)
        return Pos(source, line) if source else None

    def target(self, key: str, environments: Iterable[str], text: str) -> Pos | None:
        """Where a top file has this target."""
        sources = list(filter(None, (self._read(key, [name], ["top.sls"]) for name in environments)))
        for source in sources:
            for number, line in enumerate(source.lines, 1):
                if (written := _KEY.fullmatch(line.strip())) and _renders_to(written[1], text):
                    return Pos(source, number)
        return Pos(sources[0], 0) if sources else None

    def render_error(self, key: str, environments: Sequence[str], sls: str, message: str) -> Pos | None:
        """Where the fault is: in the SLS, or in a file that it imports."""
        source = None
        if copy := next((m for m in _COPY.finditer(message) if message[m.end() :].startswith("(")), None):
            source = self._read(key, [copy["own"] or copy["cached"]], [copy["name"]])
            message = message[copy.end() :] if source else message
        source = source or self._read(key, environments, sls_files(sls))
        return Pos(source, _error_line(source.lines, message)) if source else None

    def pillar_key(self, environment: str, sls: str, keys: Sequence[str]) -> Pos | None:
        """Where a pillar's SLS writes a key. Line 0 says that only the file is known."""
        source = self._read("pillar", [environment], sls_files(sls))
        return Pos(source, _key_line(source.lines, keys)) if source else None

    def with_own_paths(self, message: str) -> str:
        def user_path(copy: re.Match[str]) -> str:
            path = self._find(_tree(copy), [copy["own"] or copy["cached"]], [copy["name"]])
            return display(path) if path else copy[0]

        return _COPY.sub(user_path, message)

    def _find(self, key: str, environments: Iterable[str], names: Sequence[str]) -> Path | None:
        # The lab's own SLS come before any file of that name.
        if key == "pillar" and any(
            sls_files(sls)[0] in names for sls in salt_options(self._server).pillar_sls
        ):
            return None
        paths = (
            root.origin(name)
            for environment in environments
            for name in names
            for root in roots(self._server, key, environment, self._inputs)
        )
        return next(filter(None, paths), None)

    def _read(self, key: str, environments: Iterable[str], names: Sequence[str]) -> Source | None:
        path = self._find(key, environments, names)
        if path is None:
            return None
        if path not in self._known:
            text = self._inputs.file(path).data.decode(errors="replace")
            self._known[path] = Source(display(path), text, path)
        return self._known[path]


def _tree(copy: re.Match[str]) -> str:
    return copy["key"] or ("states" if copy["cache"] == "files" else "pillar")


def place(pos: Pos) -> str:
    return f"{pos.source.name}:{pos.line}" if pos.line else pos.source.name


def state_line(lines: Sequence[str], name: str, function: str) -> int:
    """The line whose id can render to `name`, with the most text in common. 0 if there is none."""
    module, _, call = function.partition(".")
    fits = []
    for number, line in enumerate(lines, 1):
        if not (key := _KEY.fullmatch(line.rstrip())) or line.startswith(("{%", "{#")):
            continue
        fixed = _EXPRESSION.split(key[1])
        if re.fullmatch(".*".join(map(re.escape, fixed)), name):
            body = "\n".join([key[2] or "", *_indented(lines[number:])])
            calls = bool(re.search(rf"\b{re.escape(module)}(\.|:[\s-]+){re.escape(call)}\b", body))
            if calls or any(fixed):
                fits.append((len(fixed) == 1, calls, len("".join(fixed)), -number))
    return -max(fits)[-1] if fits else 0


def _key_line(lines: Sequence[str], keys: Sequence[str]) -> int:
    """The one line with the most of these nested keys, or 0: of several, a template chose one."""
    nested: list[tuple[int, str]] = []
    depths: dict[int, list[int]] = {}
    for number, line in enumerate(_STATEMENT.sub(_line_ends, "\n".join(lines)).split("\n"), 1):
        if key := _KEY.fullmatch(line.strip()):
            indent = len(line) - len(line.lstrip())
            nested = [*(outer for outer in nested if outer[0] < indent), (indent, key[1])]
            pairs = zip(nested, keys, strict=False)
            fits = all(
                _renders_to(name, wanted) or _EXPRESSION.fullmatch(name) for (_, name), wanted in pairs
            )
            if fits and len(nested) <= len(keys):
                depths.setdefault(len(nested), []).append(number)
    deepest = depths[max(depths)] if depths else []
    return deepest[0] if len(deepest) == 1 else 0


def _line_ends(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")


def _indented(lines: Sequence[str]) -> Iterable[str]:
    for line in lines:
        if _KEY.fullmatch(line.rstrip()) and not line.startswith(("{%", "{#")):
            return
        yield line


def _error_line(lines: Sequence[str], message: str) -> int:
    """YAML counts the lines that Jinja made, so the line that Salt quotes is looked for first."""
    if twice := _CONFLICT.search(message):
        keys = [(number, _KEY.fullmatch(line.strip())) for number, line in enumerate(lines, 1)]
        same = [number for number, key in keys if key and _renders_to(key[1], twice[1])]
        return min(same, key=lambda number: abs(number - int(twice[2])), default=0)
    if not (match := _LINE.search(message)):
        return _yaml_error_line(lines, message)
    said = int(match[1] or match[2])
    if not (marked := _MARKED.search(message)):
        return said if said <= len(lines) else 0
    return _source_line(lines, said, marked[1])


def _source_line(lines: Sequence[str], said: int, text: str) -> int:
    """Of the lines that can render to `text`, the nearest to the number that it has once rendered."""
    same = [number for number, line in enumerate(lines, 1) if _renders_to(line.strip(), text.strip())]
    return min(same, key=lambda number: abs(number - said), default=0)


def _yaml_error_line(lines: Sequence[str], message: str) -> int:
    """Salt 3008 names no line for bad YAML. The file often has the same fault with its Jinja taken out."""
    import yaml

    try:
        yaml.compose(without_jinja("\n".join(lines)), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.YAMLError as failure:
        mark = getattr(failure, "problem_mark", None)
        if mark and str(getattr(failure, "problem", None)) in message:
            return min(int(mark.line) + 1, len(lines))
    return 0


def _renders_to(line: str, text: str) -> bool:
    fixed = _EXPRESSION.split(line)
    return line == text or (any(fixed) and bool(re.fullmatch(".*".join(map(re.escape, fixed)), text)))


def without_jinja(text: str) -> str:
    """Every branch stays, and each line keeps its number."""
    text = _STATEMENT.sub(_line_ends, text)
    return re.sub(r"\{\{.*?\}\}", UNKNOWN, text)
