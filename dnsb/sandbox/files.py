"""A script's `fs`, and the paths and temporary files that work through it. The parent does all the work."""

from __future__ import annotations

import io
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import PurePosixPath
from types import SimpleNamespace
from typing import Any

TEMPORARY = "temp:/tmp"
_SCHEMES = ("temp:", "key:", "resource:", "file:/")


def _name(path: object) -> str:
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"fs takes strings and paths, not '{type(path).__name__}'")
    return str(os.fspath(path))


class Files:
    """`fs`. It is of use once `connect` has been called."""

    _ask: Callable[..., Any]

    def exists(self, path: str) -> bool:
        return bool(self._ask("kind", _name(path)) != "missing")

    def is_file(self, path: str) -> bool:
        return bool(self._ask("kind", _name(path)) == "file")

    def is_dir(self, path: str) -> bool:
        return bool(self._ask("kind", _name(path)) == "folder")

    def stat(self, path: str) -> SimpleNamespace:
        """Without times, which a skipped build could not follow."""
        if self.is_dir(path):
            return SimpleNamespace(st_mode=stat.S_IFDIR | 0o755, st_size=0)
        mode = stat.S_IFREG | self._ask("mode", _name(path))
        return SimpleNamespace(st_mode=mode, st_size=len(self.read_bytes(path)))

    def read_text(self, path: str, encoding: str | None = None) -> str:
        if encoding in (None, "utf-8"):
            return str(self._ask("read_text", _name(path)))
        return io.TextIOWrapper(io.BytesIO(self.read_bytes(path)), encoding).read()

    def read_bytes(self, path: str) -> bytes:
        return str(self._ask("read_bytes", _name(path))).encode("latin-1")

    def write_text(self, path: str, text: str, encoding: str = "utf-8") -> None:
        self.write_bytes(path, str.encode(text, encoding))

    def write_bytes(self, path: str, data: bytes) -> None:
        self._ask("write", _name(path), str(data, "latin-1"), False)

    def append_text(self, path: str, text: str, encoding: str = "utf-8") -> None:
        self.append_bytes(path, str.encode(text, encoding))

    def append_bytes(self, path: str, data: bytes) -> None:
        self._ask("write", _name(path), str(data, "latin-1"), True)

    def open(self, path: str, mode: str = "rb", encoding: str = "utf-8") -> OpenFile:
        return OpenFile(path, mode, encoding)

    def glob(self, folder: str, pattern: str | None = None) -> list[LabPath]:
        """With one argument, that is the pattern."""
        start = "" if pattern is None or _name(folder) in ("", ".") else _name(folder).rstrip("/") + "/"
        paths = self._ask("glob", start, _name(folder if pattern is None else pattern))
        return [str.__new__(LabPath, path) for path in paths]

    def rglob(self, folder: str, pattern: str) -> list[LabPath]:
        return self.glob(folder, f"**/{pattern}")

    def listdir(self, path: str) -> list[LabPath]:
        if not self.is_dir(path):
            raise (NotADirectoryError if self.exists(path) else FileNotFoundError)(
                f"no such folder: '{path}'"
            )
        return sorted([*self.glob(path, ".*"), *self.glob(path, "*")])

    def mkdir(self, path: str, parents: bool = False, exist_ok: bool = False) -> None:
        """Missing folders above it are always made, as they are for a file."""
        self._ask("mkdir", _name(path), bool(exist_ok))

    def chmod(self, path: str, mode: int) -> None:
        self._ask("chmod", _name(path), int(mode))

    def remove(self, path: str) -> None:
        self._ask("remove", _name(path), False)

    def rmtree(self, path: str) -> None:
        self._ask("remove", _name(path), True)

    def copy(self, src: str, dst: str) -> None:
        self.write_bytes(dst, self.read_bytes(src))
        self.chmod(dst, self._ask("mode", _name(src)))

    def copytree(self, src: str, dst: str) -> None:
        # Listed first, since `dst` may lie within `src`.
        for rest, is_folder in list(self._walk(LabPath(src), LabPath())):
            if is_folder:
                self.mkdir(LabPath(dst, rest), exist_ok=True)
            else:
                self.copy(LabPath(src, rest), LabPath(dst, rest))

    def _walk(self, top: LabPath, rest: LabPath) -> Iterator[tuple[LabPath, bool]]:
        yield rest, True
        for path in self.listdir(top / rest):
            yield from self._walk(top, rest / path.name) if path.is_dir() else [(rest / path.name, False)]


FS = Files()


def connect(ask: Callable[..., Any]) -> None:
    FS._ask = ask


class OpenFile:
    """What `fs.open` gives. Each write reaches the file at once, so none is lost for want of `close`."""

    def __init__(self, path: str, mode: str, encoding: str | None) -> None:
        if mode.replace("b", "").replace("t", "") not in ("r", "w", "a", "w+"):
            raise ValueError(f"a file's mode is r, w, a or w+, with or without b; not {mode!r}")
        self.name = LabPath(path)
        self._encoding = None if "b" in mode else encoding or "utf-8"
        self._writes = "r" not in mode
        self._removes = False
        self._reader: Any = None
        if "w" in mode:
            FS.write_bytes(path, b"")
        elif "a" in mode:
            FS.append_bytes(path, b"")
        else:
            self.seek(0)

    def seek(self, offset: int) -> None:
        """For reading: a write always goes to the end."""
        data = io.BytesIO(FS.read_bytes(self.name))
        data.seek(offset)
        self._reader = io.TextIOWrapper(data, self._encoding) if self._encoding else data

    def read(self, size: int = -1) -> Any:
        return self._reader.read(size) if self._reader else "" if self._encoding else b""

    def readline(self) -> Any:
        return self._reader.readline() if self._reader else self.read()

    def readlines(self) -> list[Any]:
        return list(self)

    def __iter__(self) -> Iterator[Any]:
        while line := self.readline():
            yield line

    def write(self, data: Any) -> int:
        if not self._writes:
            raise OSError(f"'{self.name}' is open for reading")
        FS.append_bytes(self.name, str.encode(data, self._encoding) if self._encoding else data)
        return len(data)

    def writelines(self, lines: Any) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        pass

    def close(self) -> None:
        if self._removes:
            self.name.unlink(missing_ok=True)

    def __enter__(self) -> OpenFile:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class LabPath(str):
    """Text that also acts as a `pathlib.Path`. Python's own would lead to the real disk."""

    def __new__(cls, *parts: Any) -> LabPath:
        names = [_name(part) for part in parts]
        start = max((index for index, name in enumerate(names) if name.startswith(_SCHEMES)), default=0)
        text = str(PurePosixPath(*names[start:]))
        return super().__new__(cls, f"{text}/" if text in _SCHEMES else text)

    def __truediv__(self, other: Any) -> LabPath:
        return LabPath(self, other)

    def __rtruediv__(self, other: Any) -> LabPath:
        return LabPath(other, self)

    def __getattr__(self, name: str) -> Any:
        if name in _OF_FS:
            return lambda *args, **more: getattr(FS, name)(self, *args, **more)
        if name not in _PURE:
            raise AttributeError(f"a path in a script has no '{name}'")
        attribute = getattr(PurePosixPath(self), name)
        return (lambda *args: _ours(attribute(*args))) if callable(attribute) else _ours(attribute)

    @property
    def parents(self) -> list[LabPath]:
        lab_paths = [LabPath(parent) for parent in PurePosixPath(self).parents]
        return lab_paths[:-1] if self.startswith(_SCHEMES) else lab_paths

    @property
    def parent(self) -> LabPath:
        return next(iter(self.parents), self)

    def joinpath(self, *parts: Any) -> LabPath:
        return LabPath(self, *parts)

    def is_absolute(self) -> bool:
        return self.startswith(("/", *_SCHEMES))

    def iterdir(self) -> list[LabPath]:
        return FS.listdir(self)

    def open(self, mode: str = "r", encoding: str = "utf-8") -> OpenFile:
        return FS.open(self, mode, encoding)

    def mkdir(self, mode: int | None = None, parents: bool = False, exist_ok: bool = False) -> None:
        FS.mkdir(self, parents, exist_ok)
        if mode is not None:
            FS.chmod(self, mode)

    def unlink(self, missing_ok: bool = False) -> None:
        try:
            FS.remove(self)
        except FileNotFoundError:
            if not missing_ok:
                raise

    def rmdir(self) -> None:
        FS.remove(self)


_OF_FS = {
    *("exists", "is_file", "is_dir", "stat", "chmod", "glob", "rglob"),
    *("read_text", "read_bytes", "write_text", "write_bytes"),
}
_PURE = {
    *("name", "stem", "suffix", "suffixes", "parts", "as_posix", "match"),
    *("with_name", "with_stem", "with_suffix", "relative_to", "is_relative_to"),
}


def _ours(value: Any) -> Any:
    return LabPath(value) if isinstance(value, PurePosixPath) else value


def _unused(suffix: str | None, prefix: str | None, folder: str | None) -> LabPath:
    """Counted, not random, so that two builds give the same output."""
    names = (LabPath(folder or TEMPORARY, f"{prefix or 'tmp'}{n}{suffix or ''}") for n in count(1))
    return next(name for name in names if not name.exists())


def _mkdtemp(suffix: str | None = None, prefix: str | None = None, dir: str | None = None) -> LabPath:
    FS.mkdir(path := _unused(suffix, prefix, dir))
    return path


@contextmanager
def _folder(
    suffix: str | None = None, prefix: str | None = None, dir: str | None = None
) -> Iterator[LabPath]:
    path = _mkdtemp(suffix, prefix, dir)
    try:
        yield path
    finally:
        FS.rmtree(path)


def _file(
    mode: str = "w+b",
    *,
    encoding: str | None = None,
    suffix: str | None = None,
    prefix: str | None = None,
    dir: str | None = None,
    delete: bool = True,
) -> OpenFile:
    file = OpenFile(_unused(suffix, prefix, dir), mode, encoding)
    file._removes = delete
    return file


TEMPFILE = {
    "gettempdir": lambda: TEMPORARY,
    "mkdtemp": _mkdtemp,
    "TemporaryDirectory": _folder,
    "NamedTemporaryFile": _file,
    "TemporaryFile": _file,
}
