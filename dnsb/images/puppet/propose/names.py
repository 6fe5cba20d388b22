"""Makes up a host name for a `node /pattern/` block."""

from __future__ import annotations

import re

from dnsb.images.puppet.nodes import CERTNAME

_PIECE = re.compile(r"(\\.|\[(?:[^\]\\]|\\.)+\]|.)([*+?]|\{(\d*),?\d*\})?\??")
_GROUP = re.compile(r"(?<!\\)\((?:\?:|\?<\w+>)?([^()|]*)(?:\|[^()]*)?\)([*?]?)\+?")
_LETTERS = "1abcdefghijklmnopqrstuvwxyz234567890-."


def name_matching(pattern: str) -> str | None:
    """One of the shortest, or None if the pattern is beyond this."""
    plain, more = pattern, 1
    while more:
        plain, more = _GROUP.subn(lambda group: "" if group[2] else group[1], plain)
    try:
        name = "".join(map(_sample, _PIECE.finditer(plain.partition("|")[0])))
        # A pattern often gives only a name's start or its end.
        choices = (name, f"{name}1", f"{name}lab.test", f"node{name}", f"node{name}1", f"node{name}test")
        good = (one for one in choices if re.fullmatch(CERTNAME, one) and one[-1].isalnum())
        return next((one for one in good if re.search(pattern.replace(r"\z", r"\Z"), one)), None)
    except re.error:
        return None


def _sample(piece: re.Match[str]) -> str:
    atom, repeat, least = piece.groups()
    if atom in ("^", "$", r"\A", r"\z", r"\Z", r"\b") or repeat in ("*", "?"):
        return ""
    return next((letter for letter in _LETTERS if re.fullmatch(atom, letter)), atom) * int(least or 1)
