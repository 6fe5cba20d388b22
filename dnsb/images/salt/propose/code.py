"""Follows state files from a top file's names, to see what they need."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from dnsb.images.salt.propose.reading import files_below, read
from dnsb.images.salt.sources import UNKNOWN, without_jinja
from dnsb.images.salt.trees import Root, sls_files

_INCLUDES = re.compile(r"^include:[ \t]*(?:\[(.*)\]|((?:\n(?:[ \t]*(?:-.*|#.*)?$))*))", re.MULTILINE)
_IMPORT = re.compile(
    r"""\{%-?\s*(?:from|import|import_yaml|import_json)\s+['"](\w[\w.-]*)/([\w./-]+)['"]\s"""
)
# `{{ tplroot }}` and its kin are the formula's own name.
_OWN_NAME = re.compile(r"\{\{-?\s*tplroot\s*-?\}\}")


class Included(NamedTuple):
    files: list[Path]
    # The first part of each name that no root has, and who asks for it: a file, or None for the top file.
    lacking: dict[str, Path | None]


def root_at(path: Path, inside: str = "") -> Root:
    return Root(path, inside, str(path))


def find_sls(roots: Sequence[Root], sls: str) -> Path | None:
    return next(filter(None, (root.origin(name) for name in sls_files(sls) for root in roots)), None)


def all_sls(roots: Sequence[Root], first: str = "") -> dict[str, Path]:
    """By name. With `first`, only those whose name has that first part."""
    by_name: dict[str, Path] = {}
    for root in roots:
        start = root.path if root.inside else root.path / first
        for path in files_below(start, ".sls") if start.is_dir() else ():
            name = ".".join(Path(root.inside, path.relative_to(root.path)).with_suffix("").parts)
            if not first or name.partition(".")[0] == first:
                by_name.setdefault(name.removesuffix(".init"), path)
    return by_name


def follow_includes(roots: Sequence[Root], names: Iterable[str]) -> Included:
    """Errs towards too many files: where a template picks an include, the whole formula counts."""
    files: dict[Path, None] = {}
    lacking: dict[str, Path | None] = {}
    # Each with the file that names it, and whether it is certain to be included.
    queue: list[tuple[str, Path | None, bool]] = [(name.replace("/", "."), None, True) for name in names]
    seen = set()
    for sls, asker, certain in queue:
        if (sls, certain) in seen:
            continue
        seen.add((sls, certain))
        first = sls.partition(".")[0]
        if re.search(rf"[*?\[]|{UNKNOWN}", sls):
            pattern = sls.replace(UNKNOWN, "*")
            if UNKNOWN not in first:
                queue += [(name, asker, False) for name in all_sls(roots) if fnmatchcase(name, pattern)]
        elif path := find_sls(roots, sls):
            files[path] = None
            text = read(path)
            for name in _includes(_OWN_NAME.sub(first, text), sls, path.name == "init.sls"):
                queue.append((f"{first}.*" if name.startswith(UNKNOWN) else name, path, certain))
            for folder, rest in _IMPORT.findall(text) if certain else ():
                if not _has(roots, folder) and not (path.parent / folder / rest).exists():
                    lacking.setdefault(folder, path)
        elif certain and not _has(roots, first):
            lacking.setdefault(first, asker)
    return Included(list(files), lacking)


def _has(roots: Sequence[Root], first: str) -> bool:
    return bool(find_sls(roots, first)) or any(
        root.inside == first if root.inside else (root.path / first).is_dir() for root in roots
    )


def _includes(text: str, sls: str, is_init: bool) -> Iterator[str]:
    for flow, lines in _INCLUDES.findall(without_jinja(text)):
        for item in flow.split(",") if flow else re.findall(r"^\s*-\s+([^#\n]+)", lines, re.MULTILINE):
            # An item may be `environment: name`.
            name = item.rpartition(": ")[2].strip(" '\"\r").replace("/", ".")
            if dots := len(name) - len(name.lstrip(".")):
                parts = [*sls.split("."), *(["init"] if is_init else [])]
                name = ".".join([*parts[:-dots], name[dots:]]).rstrip(".")
            if re.fullmatch(r"[\w.*?-]+", name):
                yield name
