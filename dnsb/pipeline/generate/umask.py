"""Servers seldom run as root, so they could not read the copies of files that a strict umask closed."""

from __future__ import annotations

from dnsb.core.files import File, Tree


def was_strict(lab_file: File) -> bool:
    """If even the lab file is closed to others, the modes around it are the umask's, and nobody's choice."""
    return not lab_file.mode & 0o004


def undone(files: Tree) -> Tree:
    return {path: _opened(file) for path, file in files.items()}


def _opened(file: File) -> File:
    # ssh and others refuse a key that is open.
    if b"PRIVATE KEY-----" in file.data:
        return file
    return file._replace(mode=file.mode | (0o055 if file.mode & 0o100 else 0o044))
