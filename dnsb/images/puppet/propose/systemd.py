"""Follows a node's classes, through the modules at hand, to a line that needs systemd."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dnsb.core.inputs import Inputs
from dnsb.images.agents.needs_systemd import MOUNTED, first_need
from dnsb.images.puppet import manifests, module, packaged

_SIGNS = {
    "asks for systemd": r"""\b(provider\s*=>|include|contain)\s*['"]?systemd\b|\bsystemd::[a-z]""",
    "tests a service": r"\b(describe|expect)[ (]+service\b",
    "sets a sysctl": r"(?<![\w:$])sysctl(::\w+)?\s*\{\s*['\"$\[]",
    "mounts a file system": r"(?<![\w:$])mount\s*\{\s*['\"$\[]",
    "replaces a file that Docker mounts": rf"""(?<![\w:])(file|concat)\s*\{{\s*['"]{MOUNTED}['"]""",
}
_SERVICE = re.compile(
    r"""(?<![\w:$])service\s*\{\s*(?=['"$\[]|[\w-]+\s*:)|\b(?:ensure|create)_resources?\s*\(\s*['"]service['"]"""
)
# A name in which a variable stands for the end, or for a part.
_NAME = re.compile(rf"(?<![\w$/:-])(?:::)?({manifests.NAME})(::\$|::['\"])?(?![\w/-])")
# Of the modules that Debian packages, those that manage no service. The others cannot be read before a build.
_LIBRARIES = (
    *(
        "alternatives",
        "apt",
        "archive",
        "augeas",
        "concat",
        "datacat",
        "extlib",
        "filemapper",
        "inifile",
        "kmod",
    ),
    *(
        "logrotate",
        "openssl",
        "posix_acl",
        "ssh_keygen",
        "staging",
        "stdlib",
        "translate",
        "vcsrepo",
        "wait_for",
    ),
    *packaged.CORE,
)


class Piece(NamedTuple):
    """A part of a manifest, without comments. Empty lines before it keep the numbers of its own."""

    path: Path
    text: str


def pieces(path: Path, text: str) -> Iterator[tuple[str, Piece]]:
    """By name, each class and defined type; and under "" all that stands outside of them."""
    text, outside, end = manifests.bare(text), "", 0
    for start in manifests.DEFINITION.finditer(text):
        if start.start() >= end:
            first = start.start(1)
            outside += text[end:first]
            end = manifests.end_of_definition(text, start.end())
            outside += "\n" * text.count("\n", first, end)
            yield start[2], Piece(path, "\n" * text.count("\n", 0, first) + text[first:end])
    yield "", Piece(path, outside + text[end:])


class ClassGraph:
    def __init__(
        self,
        modules: Mapping[str, Path],
        inputs: Inputs,
        show: Callable[[Path], str],
        revisions: Mapping[str, str] = {},
    ) -> None:
        """A module is a folder, a tarball, or a repository if it has one of `revisions`."""
        self._modules, self._inputs, self._show, self._revisions = modules, inputs, show, revisions
        self._read: dict[str, dict[str, Piece]] = {}

    def need(
        self, site: list[tuple[str, Piece]], series: str, but: Collection[str] = (), *, scripts: bool = True
    ) -> str | None:
        """`site` is what the node gets. It does not get the classes `but`, though `site` may name them.

        `scripts` says whether an init script will do for a service.
        """
        for (path, text), unread in self._reach(site, but):
            if need := first_need(text, _SIGNS, _services(text), scripts=scripts):
                return f"{self._show(path)}:{need[0]} {need[1]}"
            for name, line in unread.items():
                first = name.partition("::")[0]
                if first not in _LIBRARIES and packaged.packages_of(first, series):
                    return f"{self._show(path)}:{line} uses {name}, whose module manages services"
        return None

    def first_match(self, site: list[tuple[str, Piece]], pattern: re.Pattern[str]) -> str | None:
        """Its place, in the code that `site` leads to."""
        for (path, text), _ in self._reach(site, ()):
            if match := pattern.search(text):
                line = text.count("\n", 0, match.start()) + 1
                return f"{self._show(path)}:{line}"
        return None

    def _reach(
        self, site: list[tuple[str, Piece]], but: Collection[str]
    ) -> Iterator[tuple[Piece, dict[str, int]]]:
        """Each piece, with the lines at which it declares what is in no module at hand."""
        own = {name: piece for name, piece in site if name}
        queue, seen = [("", piece) for name, piece in site if not name], set(but)
        for owner, piece in queue:
            text, unread = piece.text, dict[str, int]()
            text = re.sub(r"\$\{module_name\}", owner.partition("::")[0], text)
            text = re.sub(r"\$\{(name|title)\}(?=::)", owner, text)
            declared = {*manifests.included(text), *re.findall(r"([a-z]\w*::[\w:]+)\s*\{", text)}
            for match in _NAME.finditer(text):
                name, first = match[1], match[1].partition("::")[0]
                # One word alone may be anything.
                if (
                    name not in declared
                    and "::" not in match[0]
                    and not text[match.end() :].lstrip().startswith("{")
                ):
                    continue
                known = self._definitions(first) | own
                for other in (
                    (other for other in known if other.startswith(f"{name}::")) if match[2] else [name]
                ):
                    if other in known and other not in seen:
                        seen.add(other)
                        queue.append((other, known[other]))
                if name in declared and first not in self._modules and name not in own:
                    unread.setdefault(name, text.count("\n", 0, match.start()) + 1)
            yield piece, unread

    def _definitions(self, name: str) -> dict[str, Piece]:
        if name in self._modules and name not in self._read:
            self._read[name] = {
                defined: piece
                for path, text in self._manifests(name).items()
                for defined, piece in pieces(self._modules[name] / path, text)
                if defined
            }
        return self._read.get(name, {})

    def _manifests(self, name: str) -> dict[str, str]:
        place, inputs = self._modules[name], self._inputs
        if inputs.kind(place) == "file":
            return _in_tarball(place)
        if revision := self._revisions.get(name):
            paths = inputs.git(place, "ls-tree", "-rz", "--name-only", "--end-of-options", revision).split(
                "\0"
            )
            return {
                path: inputs.git(place, "cat-file", "blob", f"{revision}:{path}")
                for path in filter(_is_manifest, paths)
            }
        files = module.files(place, inputs)
        return {path: files[path].data.decode("utf-8", "replace") for path in filter(_is_manifest, files)}


def _is_manifest(path: str) -> bool:
    return path.startswith("manifests/") and path.endswith(".pp")


def _in_tarball(path: Path) -> dict[str, str]:
    """r10k says what is wrong with one that cannot be read."""
    import tarfile

    texts = {}
    with suppress(tarfile.TarError, OSError, EOFError), tarfile.open(path) as archive:
        for entry in archive:
            inside = entry.name[entry.name.find("manifests/") :]
            if entry.isfile() and _is_manifest(inside) and (file := archive.extractfile(entry)):
                texts[inside] = file.read().decode("utf-8", "replace")
    return texts


def _services(text: str) -> Iterator[tuple[int, str | None]]:
    for resource in _SERVICE.finditer(text):
        body = text[resource.end() : manifests.closing(text, resource.end()) - 1]
        plain = re.match(r"""['"]?([\w.@-]+)['"]?\s*:(?!:)""", body)
        is_only_name = plain and not re.search(r"\bname\s*=>|;\s*\S", body)
        yield resource.start(), plain[1] if plain and is_only_name else None
