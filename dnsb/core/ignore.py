"""The rules of a `.dockerignore` file. The Docker SDK's reader is not used: it ignores letter case."""

from __future__ import annotations

import posixpath
import re

_PIECE = re.compile(r"\*\*/?|\\.|\[\^?(?:\\.|[^]\\])+\]|.", re.S)
_WILD = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Ignored:
    """The last rule that matches a path, or a folder above it, decides. `kept` names are never left out."""

    def __init__(self, text: str, kept: tuple[str, ...]) -> None:
        self._kept = kept
        self._rules: list[tuple[bool, re.Pattern[str]]] = []
        # What each exception starts with, up to its first wildcard.
        self._exceptions: list[str] = []
        for line in text.split("\n"):
            pattern = line.strip().removeprefix("!").strip()
            if not pattern or line.startswith("#"):
                continue
            pattern, ignores = posixpath.normpath(pattern).lstrip("/"), not line.strip().startswith("!")
            self._rules.append((ignores, re.compile(f"{_translate(pattern)}(?:/.*)?", re.S)))
            if not ignores:
                self._exceptions.append(re.split(r"[*?\[\\]", pattern)[0])

    def __contains__(self, path: str) -> bool:
        verdicts = (ignores for ignores, rule in reversed(self._rules) if rule.fullmatch(path))
        return path not in self._kept and next(verdicts, False)

    def skips(self, path: str, is_folder: bool) -> bool:
        """An ignored folder is still entered if an exception may lie in it."""
        inside = f"{path}/"
        entered = is_folder and any(e.startswith(inside) or inside.startswith(e) for e in self._exceptions)
        return not entered and path in self


def _translate(pattern: str) -> str:
    def piece(text: str) -> str:
        return _WILD.get(text) or (text if len(text) > 2 else re.escape(text[-1]))

    return "".join(map(piece, _PIECE.findall(pattern)))
