"""Makes up names that a regular expression matches, for a node block or a target."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import islice, product

_TOKEN = re.compile(
    r"\((?:\?(?:[a-z-]*:|P?<\w+>|<?[=!]|[a-z]+(?=\))))?"
    r"|\\.|\[(?:\[:\w+:\]|[^\]\\]|\\.)+\]|(?:[*+?]|\{\d*,?\d*\})\??|."
)
_ANCHORS = ("^", "$", r"\A", r"\z", r"\Z", r"\b")
_LETTERS = "1abcdefghijklmnopqrstuvwxyz234567890-._ABCDEFGHIJKLMNOPQRSTUVWXYZ"
_POSIX = {"digit": "0-9", "alpha": "a-zA-Z", "alnum": "a-zA-Z0-9", "lower": "a-z", "xdigit": "0-9a-fA-F"}
_MOST = 40


def compiled(pattern: str) -> re.Pattern[str] | None:
    """Takes Ruby's spellings too. None if Python cannot read it."""
    pattern = re.sub(r"\(\?<(?=\w)", "(?P<", pattern.replace(r"\z", r"\Z"))
    try:
        return re.compile(re.sub(r"\[:(\w+):\]", lambda name: _POSIX.get(name[1], r"\w"), pattern))
    except re.error:
        return None


def examples(pattern: str) -> list[str]:
    """The plainest come first. Anchors and look-arounds are passed over, so try each on the pattern."""
    return _any_of(_TOKEN.findall(pattern)[::-1]) if compiled(pattern) else []


def _any_of(tokens: list[str]) -> list[str]:
    """Takes tokens from the end of the list, up to a closing bracket."""
    branches: list[list[list[str]]] = [[]]
    while tokens and (token := tokens.pop()) != ")":
        if token == "|":
            branches.append([])
        elif token[0] == "(":
            inner = _any_of(tokens)
            branches[-1].append([""] if token[-1] in "=!" else inner)
        elif token[0] in "*+?{" and branches[-1]:
            branches[-1][-1] = _repeated(branches[-1][-1], token)
        else:
            branches[-1].append(_letters(token))
    return _few(text for parts in branches for text in _in_turn(parts))


def _letters(atom: str) -> list[str]:
    pattern = None if atom in _ANCHORS else compiled(atom)
    fitting = [letter for letter in _LETTERS if pattern and pattern.fullmatch(letter)]
    return fitting[:10] or [atom.removeprefix("\\") if pattern else ""]


def _repeated(texts: list[str], quantifier: str) -> list[str]:
    least = int(re.sub(r"\D.*", "", quantifier[1:]) or quantifier[0] == "+")
    return _in_turn([texts] * least) if least else ["", *texts]


def _in_turn(parts: Sequence[list[str]]) -> list[str]:
    """Each part varies alone at first, so that an early one gets its turn."""
    first = [part[0] for part in parts]
    varied = (
        [*first[:at], part[choice], *first[at + 1 :]]
        for choice in range(_MOST)
        for at, part in enumerate(parts)
        if choice < len(part)
    )
    return _few(map("".join, [*varied, *islice(product(*parts), _MOST)]))


def _few(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))[:_MOST]
