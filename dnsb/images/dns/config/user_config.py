"""The files that the user gave a DNS server, as text. dnsb edits its copies, and keeps their line numbers."""

from __future__ import annotations

import codecs
import posixpath
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from dnsb.core.container import ConfigChange, Origin
from dnsb.core.files import File
from dnsb.core.inputs import decode, display
from dnsb.core.merge import volume_parts, volume_target
from dnsb.core.model import Service
from dnsb.core.problems import LabError, Pos, Source
from dnsb.core.values import Text
from dnsb.images.base import Placed
from dnsb.images.dns.config.dialect import Dialect
from dnsb.images.dns.options import dns_options

if TYPE_CHECKING:
    from dnsb.context import Context

# Stands for the key's text where a path is expected.
EXTRA = "extra_conf"
BOMS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Span(Protocol):
    @property
    def path(self) -> str: ...
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


class TextSpan(NamedTuple):
    path: str
    start: int
    end: int = 0


def within(path: str, folders: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder}/") for folder in folders)


class UserConfig:
    """Paths are those in the container."""

    def __init__(self, service: Service, context: Context, placed: Placed, dialect: Dialect) -> None:
        self.service, self.context, self.dialect = service, context, dialect
        self.placed = dict(placed)
        # The main config, if the user's is the base.
        self.main: str | None = None
        # What the server reads as config.
        self.configs: list[str] = []
        self._texts = {EXTRA: str(dns_options(service).extra_conf or "")}
        # By path: the reason for each edit, by its start, end and new text.
        self._edits: dict[str, dict[tuple[int, int, str], str]] = {}
        self._notes: list[ConfigChange] = []
        self._copies: dict[str, str] = {}

    def has(self, path: str) -> bool:
        """Whether dnsb has the file's text."""
        return path in self._texts or self.placed.get(path) is not None

    def text(self, path: str) -> str:
        if path not in self._texts and (file := self.placed.get(path)):
            self._texts[path] = decode(file.data, path, "surrogateescape")
        return self._texts.get(path, "")

    def code(self, path: str) -> str:
        """Its text without the comments."""
        text = self.text(path)
        return text and self.dialect.syntax.without_comments(text)

    def on_host(self, path: str) -> Path | None:
        """The file of this host that a volume puts at `path`."""
        target = max((volume for volume in self.volumes if within(path, [volume])), key=len, default=None)
        if target is None or len(self.volumes[target]) == 1:
            return None
        written = self.volumes[target][0]
        source = None if written.startswith(("temp:", "key:")) else self.context.inputs.find(written)
        file = source and source / path[len(target) + 1 :]
        return file if file and self.context.inputs.kind(file) == "file" else None

    def peek(self, path: str) -> str:
        """As `code`, but also of an uncopied file that can be read here."""
        if not self.has(path) and (file := self.on_host(path)):
            with suppress(LabError):
                text = self.context.inputs.source(file, errors="replace").text
                return self.dialect.syntax.without_comments(text)
        return self.code(path)

    def says(self, pattern: str) -> bool:
        """Whether a line of the user's config starts with this."""
        return any(re.search(rf"(?m)^\s*(?:{pattern})(?![\w-])", self.code(path)) for path in self.configs)

    def lines(self, pattern: str) -> list[tuple[TextSpan, str]]:
        """The lines of the user's config that start with this, each with what follows on it."""
        expression = re.compile(rf"(?m)^[ \t]*(?P<line>(?:{pattern})[ \t]*(?P<rest>[^#\n]*))")
        matches = ((path, line) for path in self.configs for line in expression.finditer(self.text(path)))
        return [(TextSpan(path, *line.span("line")), line["rest"].strip(" \t\"'")) for path, line in matches]

    def add(self, path: str, text: str, like: str | None = None) -> None:
        """A file of dnsb's making. With `like`, it has the lines of that file."""
        self.placed[path] = File(b"", (self.placed.get(like or "") or File(b"")).mode)
        self._texts[path] = text
        if like:
            self._copies[path] = like

    def find(self, name: str, beside: str = "") -> list[str]:
        """The user's files that a config means by `name`, which may be relative, or a pattern."""
        folders = [""] if name.startswith("/") else [*self.directories(), posixpath.dirname(beside)]
        for folder in folders:
            path = posixpath.normpath(posixpath.join(folder, name))
            if path in self.placed:
                return [path]
            if set(path) & set("*?["):
                alike = (candidate for candidate in self.placed if candidate.count("/") == path.count("/"))
                if globbed := sorted(
                    candidate for candidate in alike if candidate[-1] != "/" and fnmatchcase(candidate, path)
                ):
                    return globbed
        return []

    def directories(self) -> list[str]:
        """The working directories that the config names."""
        texts = (text for text in map(self.text, self.configs) if "directory" in text)
        return [posixpath.normpath(path) for text in texts for path in self.dialect.syntax.directories(text)]

    def follow(self, path: str, stock: Mapping[str, str] = {}) -> set[str]:
        """Notes that the server reads `path`, and returns what that includes.

        `stock` stands in for files of the image, which dnsb could neither read nor edit.
        """
        reached: set[str] = set()
        waiting = [path]
        while waiting:
            reader = waiting.pop(0)
            self.configs += [] if reader in self.configs else [reader]
            for name in self.dialect.syntax.includes(text) if (text := self.text(reader)) else ():
                # A folder of the user's says what a pattern finds, but a file that is named must be there.
                hiding = self.passed if name in stock else self.mounted
                for stock_path in sorted(stock.keys() - self.placed.keys()):
                    if fnmatchcase(stock_path, name) and not within(stock_path, hiding):
                        self.add(stock_path, stock[stock_path])
                        why = "the config includes it, and the package's own is made for the real root"
                        self.note(f"the file {stock_path}: {' '.join(stock[stock_path].split())}", why=why)
                new = [included for included in self.find(name, reader) if included not in reached]
                reached.update(new)
                waiting += new
        return reached

    def replace(self, span: Span, text: str = "", *, why: str = "") -> None:
        """`dnsb explain` lists each edit, with its `why`."""
        lines = "\n" * self.text(span.path).count("\n", span.start, span.end)
        self._edits.setdefault(span.path, {})[span.start, span.end, text + lines] = why

    def insert(self, path: str, offset: int, text: str, *, why: str = "") -> None:
        self._edits.setdefault(path, {})[offset, offset, f" {text} "] = why

    def note(self, new: str, at: Span | None = None, *, why: str) -> None:
        """For `dnsb explain`: something that dnsb adds, other than by an edit or by a template."""
        self._notes.append(ConfigChange(self.pos(at.path, at.start) if at else None, "", new, why))

    def note_all(self, changes: Iterable[ConfigChange]) -> None:
        self._notes += changes

    def _valid_edits(self, path: str) -> Iterator[tuple[int, int, str]]:
        done = 0
        for start, end, new in sorted(self._edits.get(path, ())):
            # An edit inside what another has removed is void.
            if start >= done:
                yield start, end, new
                done = end

    def edited(self, path: str) -> str:
        text, pieces, done = self.text(path), [], 0
        for start, end, new in self._valid_edits(path):
            pieces += [text[done:start], new]
            done = end
        # Whether a byte order mark is a mistake is for the server to say.
        file = self.placed.get(self._copies.get(path, path))
        mark = "\ufeff" if file and file.data.startswith(BOMS) else ""
        return "".join([mark, *pieces, text[done:]])

    def changes(self) -> Iterator[ConfigChange]:
        for path, reasons in self._edits.items():
            for start, end, new in self._valid_edits(path):
                old = " ".join(self.text(path)[start:end].split())
                yield ConfigChange(self.pos(path, start), old, new.strip(), reasons[start, end, new])
        yield from self._notes

    @cached_property
    def volumes(self) -> dict[str, list[Text]]:
        """The parts of each volume in the short syntax, by its target."""
        given = (*self.service.volumes, *self.service.mounts)
        return {
            posixpath.normpath(volume_target(volume)): [
                Text.at(part, getattr(volume, "pos", None)) for part in volume_parts(volume)
            ]
            for volume in given
            if isinstance(volume, str)
        }

    @cached_property
    def passed(self) -> list[str]:
        """The mounts that are not copied."""
        return [path for path, file in self.placed.items() if file is None]

    @cached_property
    def mounted(self) -> list[str]:
        """The copied folders and the uncopied mounts. Each hides what the image has there."""
        return [path.rstrip("/") for path, file in self.placed.items() if file is None or path[-1] == "/"]

    def volume_of(self, path: str) -> str:
        """The target of the outermost volume that holds `path`, or else `path`."""
        return min((target for target in self.volumes if within(path, [target])), key=len, default=path)

    def _written(self, path: str) -> Text | None:
        """The text in the lab file that is this file's content."""
        files = {posixpath.normpath(key): text for key, text in self.service.files.items()}
        return dns_options(self.service).extra_conf if path == EXTRA else files.get(path)

    def first_line(self, path: str) -> tuple[Pos, bool] | None:
        """Where the user wrote the first line of a file, and whether its other lines follow it there."""
        path = self._copies.get(path, path)
        if (written := self._written(path)) is not None:
            first = written.line_pos(1)
            return (first, first != written.pos) if first else None
        file = self.on_host(path)
        return (Pos(Source(display(file), self.text(path), file), 1), True) if file else None

    def origin(self, path: str, shown: str, line: int = 1) -> Origin | None:
        """For the server's messages, which name `shown`, where this file's text starts at `line`."""
        first_line = self.first_line(path)
        if not (first_line and first_line[0].source.path):
            return None
        count = self.text(path).count("\n") + 1 if self.has(path) else sys.maxsize
        return Origin(shown, line, count, str(first_line[0].source.path), first_line[0].line, first_line[1])

    def pos(self, path: str, offset: int | None = None) -> Pos | None:
        """A place in a file, or without `offset` the place in the lab file that gives the file."""
        path, first_line = self._copies.get(path, path), self.first_line(path)
        if offset is None or not first_line:
            parts = self.volumes.get(self.volume_of(path))
            return parts[0].pos if parts else first_line[0] if first_line else self.service.pos
        first, follows = first_line
        before = self.text(path)[:offset]
        column = first.column + len(before) - before.rfind("\n") - 1
        return Pos(first.source, first.line + before.count("\n"), column) if follows else first

    def warn(self, message: str, at: Span, hint: str | None = None) -> None:
        self.context.problems.warn(message, self.pos(at.path, at.start), hint)
