"""The one door to the user's files and environment.

All that passes is noted with a fingerprint. That is how an unchanged rebuild knows that it may be
skipped, and how `watch` knows what to follow.
"""

from __future__ import annotations

import codecs
import os
import stat
from collections.abc import Iterator
from glob import glob
from hashlib import sha256
from pathlib import Path

from dnsb.core import limits
from dnsb.core.files import FOLDER, File, Tree
from dnsb.core.paths import RESOURCES
from dnsb.core.problems import LabError, Pos, Source, error, position, suggest

RESOURCE = "resource:"
_NEVER_COPIED = {".git", ".hg", ".svn", "__pycache__"}
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]


def display(path: Path) -> str:
    """A path as messages show it: short, and usable from the current folder."""
    if path.is_relative_to(RESOURCES):
        return f"{RESOURCE}/{path.relative_to(RESOURCES)}"
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def decode(data: bytes, name: str) -> str:
    """Text with LF line ends, from UTF-8, or from UTF-16 or UTF-32 with a byte order mark."""
    encoding = next((encoding for bom, encoding in _BOMS if data.startswith(bom)), "utf-8-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as failure:
        start = failure.object[: failure.start].decode(encoding, "replace")
        pos = Pos(
            Source(name, data.decode(encoding, "replace")),
            start.count("\n") + 1,
            len(start) - start.rfind("\n"),
        )
        raise error("this file is not UTF-8 text", pos, "save it with the encoding UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def script_file(data: bytes, mode: int) -> File:
    """A copied file. A script gets LF line ends and loses its BOM, or the kernel could not run it."""
    body = data.removeprefix(codecs.BOM_UTF8)
    if body.startswith(b"#!") and b"\0" not in body:
        data = body.replace(b"\r\n", b"\n")
    # The owner must be able to read the copy back, to compare it.
    return File(data, mode & 0o777 | 0o400)


class Inputs:
    """`root` is the folder that the lab's relative paths start from."""

    def __init__(self, root: Path) -> None:
        self.root = root
        # (kind, subject) -> fingerprint; `unchanged` asks each question again.
        self.seen: dict[tuple[str, str], str] = {}
        self._files: dict[Path, File] = {}
        self._trees: dict[Path, Tree] = {}

    def env(self, name: str) -> str | None:
        value = os.environ.get(name)
        self.seen["env", name] = "unset" if value is None else digest(os.fsencode(value))
        return value

    def env_names(self) -> list[str]:
        names = sorted(os.environ)
        self.seen["env-names", ""] = digest(os.fsencode("\0".join(names)))
        return names

    def kind(self, path: Path) -> str:
        """'file', 'folder', 'other' or 'missing'."""
        try:
            mode = path.stat().st_mode
            found = "folder" if stat.S_ISDIR(mode) else "file" if stat.S_ISREG(mode) else "other"
        except (OSError, ValueError):
            found = "missing"
        self.seen["kind", str(path)] = found
        return found

    def glob(self, pattern: str) -> list[str]:
        """Absolute paths that match an absolute pattern, in which `**` spans folders."""

        found = sorted(path for path in glob(pattern, recursive=True) if not self._in_output(Path(path)))
        self.seen["glob", pattern] = digest(os.fsencode("\0".join(found)))
        return found

    def _in_output(self, path: Path) -> bool:
        return any(_is_output(folder) for folder in (path, *path.parents) if folder != self.root)

    def candidates(self, name: str, at: object = None) -> list[Path]:
        """Where a path may be: beside the file that `at`, or else `name`, is written in; then in `root`."""
        if name.startswith(RESOURCE):
            path = Path(os.path.normpath(RESOURCES / name.removeprefix(RESOURCE).lstrip("/")))
            return [path] if path.is_relative_to(RESOURCES) else []
        pos = position(at) or position(name)
        folders = [pos.source.path.parent] if pos and pos.source.path else []
        spelled = os.path.expanduser(name) if name.startswith("~/") else name
        paths = (Path(os.path.normpath(folder / spelled)) for folder in (*folders, self.root))
        return list(dict.fromkeys(paths))

    def find(self, name: str, at: object = None) -> Path | None:
        return next((path for path in self.candidates(name, at) if self.kind(path) != "missing"), None)

    def locate(self, name: str, at: object = None) -> Path:
        """As `find`, but a missing path is an error."""
        if path := self.find(name, at):
            return path
        hint = None
        if "\\" in name:
            hint = "write paths with '/', not '\\'"
        for tried in self.candidates(name, at):
            if hint is None and os.path.isdir(tried.parent) and os.access(tried.parent, os.R_OK):
                hint = suggest(tried.name, sorted(os.listdir(tried.parent)), listing=False)
        raise error(f"no such file or folder: '{name}'", at if position(at) else name, hint)

    def file(self, path: Path, at: object = None, limit: int = limits.COPIED_BYTES) -> File:
        if path not in self._files:
            self.seen["file", str(path)] = "unreadable"
            file = self._files[path] = _read(path, at, limit)
            self.seen["file", str(path)] = f"{file.mode:o}:{digest(file.data)}"
        return self._files[path]

    def source(self, path: Path, at: object = None) -> Source:
        """A text file, decoded."""
        name = display(path)
        return Source(name, decode(self.file(path, at, limits.FILE_BYTES).data, name), path)

    def tree(self, path: Path, at: object = None) -> Tree:
        """All below a folder, with links followed, but for version control and dnsb's own output."""
        if path not in self._trees:
            self.seen["tree", str(path)] = "unreadable"
            # Measured first, so that a folder past the limit is refused without being read.
            names = []
            size = 0
            for name, length in _walk(str(path), "", at, ()):
                names.append(name)
                size += length
                if size > limits.COPIED_BYTES or len(names) > limits.COPIED_FILES:
                    most = f"{limits.COPIED_BYTES >> 20} MiB or {limits.COPIED_FILES:,} files"
                    hint = "put it under 'mounts', which copies nothing"
                    raise error(f"'{display(path)}' holds more than the limit of {most}", at, hint)
            tree = {
                name: FOLDER if name[-1] == "/" else _read(path / name, at, limits.COPIED_BYTES)
                for name in names
            }
            summary = "".join(f"{name}\0{file.mode}{digest(file.data)}" for name, file in tree.items())
            self.seen["tree", str(path)] = digest(os.fsencode(summary))
            self._trees[path] = tree
        return self._trees[path]

    def unchanged(self, kind: str, subject: str, fingerprint: str) -> bool:
        try:
            if kind == "env":
                self.env(subject)
            elif kind == "env-names":
                self.env_names()
            elif kind == "glob":
                self.glob(subject)
            elif kind == "kind":
                self.kind(Path(subject))
            elif kind == "file":
                self.file(Path(subject))
            else:
                self.tree(Path(subject))
        except LabError:
            pass
        return self.seen[kind, subject] == fingerprint

    def paths(self) -> set[Path]:
        """The files and folders that were read or looked for."""
        return {Path(subject) for kind, subject in self.seen if kind in ("kind", "file", "tree")}


def _is_output(folder: Path) -> bool:
    """Whether this is a generated project, or the `output` folder that holds nothing but those."""
    if os.path.isdir(folder / ".dnsb"):
        return True
    return (
        folder.name == "output"
        and os.access(folder, os.R_OK)
        and folder.is_dir()
        and all(os.path.isdir(inner / ".dnsb") for inner in folder.iterdir())
    )


def _read(path: Path, at: object, limit: int) -> File:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            what = "a folder" if stat.S_ISDIR(status.st_mode) else "a device, pipe or socket"
            raise error(f"'{display(path)}' is {what}, not a file", at)
        if status.st_size > limit:
            raise error(f"'{display(path)}' is larger than the limit of {limit >> 20} MiB", at)
        return script_file(path.read_bytes(), status.st_mode)
    except OSError as failure:
        raise error(f"cannot read '{display(path)}': {failure.strerror}", at) from None


def _walk(folder: str, prefix: str, at: object, above: tuple[object, ...]) -> Iterator[tuple[str, int]]:
    """The name and size of all that is to be copied. A folder's name ends in "/"."""
    try:
        status = os.stat(folder)
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as failure:
        raise error(f"cannot read the folder '{display(Path(folder))}': {failure.strerror}", at) from None
    identity = status.st_dev, status.st_ino
    if identity in above:
        raise error(f"'{display(Path(folder))}' links to a folder that contains it", at)
    for entry in entries:
        if entry.name in _NEVER_COPIED:
            continue
        if os.path.isdir(entry):
            if not _is_output(Path(entry.path)):
                yield f"{prefix}{entry.name}/", 0
                yield from _walk(entry.path, f"{prefix}{entry.name}/", at, (*above, identity))
        # What else there is cannot be copied: a socket, or a dangling link such as an editor's lock.
        elif os.path.isfile(entry):
            yield prefix + entry.name, entry.stat().st_size
