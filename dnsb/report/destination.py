"""The file that a report goes to."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import TextIO

from dnsb.core.inputs import display
from dnsb.core.problems import error


def probe(path: Path) -> None:
    """Fails now if `write` would after a long run. It leaves nothing behind."""
    with _explained(path):
        if path.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if path.is_file():
            path.open("ab").close()
        elif not path.exists():
            TemporaryFile(dir=next(folder for folder in path.absolute().parents if folder.exists())).close()


def clear(path: Path) -> None:
    with _explained(path):
        if path.is_file() and not path.is_symlink() and os.access(path.parent, os.W_OK):
            path.unlink()
        elif path.is_file() and not path.absolute().is_relative_to("/dev"):
            path.write_bytes(b"")


def write(path: Path, content: bytes) -> None:
    with _explained(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def opened(path: Path) -> TextIO:
    with _explained(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("w", encoding="utf-8")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise error(f"cannot write '{display(path.absolute())}': {failure.strerror}") from None
