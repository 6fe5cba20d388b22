"""Top files, and minions that their targets match."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from dnsb.core.values import listed
from dnsb.images.salt.propose.reading import mapping, parse_template
from dnsb.images.salt.sources import UNKNOWN

_PREFIXES = {
    "grain": "G@",
    "grain_pcre": "P@",
    "pcre": "E@",
    "list": "L@",
    "nodegroup": "N@",
    "pillar": "I@",
    "pillar_pcre": "J@",
    "ipcidr": "S@",
}
# What a lab's hosts really are. To claim another system would only make states fail.
_REAL_GRAINS = {"os": "Debian", "os_family": "Debian", "kernel": "Linux", "init": "systemd"}
_SYSTEM_GRAIN = re.compile(r"os[a-z_]*|lsb_\w+|kernel\w*|virtual\w*|cpuarch|init|saltversion|ipv[46]")
_ID = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.@:+=-]{0,254}")


class MinionIdentity(NamedTuple):
    """What a minion is, or must be. Without an `id`, any will do."""

    id: str | None = None
    grains: Mapping[str, tuple[str, ...]] = {}


def read_top(path: Path) -> dict[str, Any]:
    return {name.replace(UNKNOWN, "base"): part for name, part in mapping(parse_template(path)).items()}


def entries(targets: Any) -> Iterator[tuple[str, list[str]]]:
    """One environment of a top file: each target as a compound one, with its SLS."""
    for target, items in mapping(targets).items():
        kinds = [item["match"] for item in listed(items) if isinstance(item, dict) and "match" in item]
        prefix = _PREFIXES.get(str(kinds[0]), "") if kinds else ""
        yield prefix + target, [item for item in listed(items) if isinstance(item, str)]


class Targets:
    """Compound targets. Brackets group only as far as `a and ( b or c )` needs."""

    def __init__(self, nodegroups: Mapping[str, Any]) -> None:
        self._nodegroups = nodegroups

    def matches(self, target: str, minion: MinionIdentity) -> bool:
        return any(
            all(_term_matches(term, minion) == wanted for term, wanted in terms)
            for terms in self._alternatives(target)
        )

    def example(self, target: str, known_ids: Sequence[str] = ()) -> MinionIdentity | None:
        """A minion that `target` matches, by one of `known_ids` if that can be. None if there can be none."""
        for terms in self._alternatives(target):
            asked = [term for term, wanted in terms if wanted]
            grains: dict[str, tuple[str, ...]] = {}
            for key, value in filter(None, map(_example_grain, asked)):
                grains[key] = (*grains.get(key, ()), value)
            ids = [name for name in map(_example_id, asked) if name and _ID.fullmatch(name)]
            for name in (*known_ids, *ids) if ids else (None,):
                if self.matches(target, MinionIdentity(name, grains)):
                    return MinionIdentity(name, grains)
        return None

    def _alternatives(self, target: str) -> list[list[tuple[str, bool]]]:
        """The target as "any of these, each with all of its terms". False marks a negated term."""
        words = self._words(target, ())
        return [] if UNKNOWN in target else _any_of(words[::-1], True)

    def _words(self, target: str, within: tuple[str, ...]) -> list[str]:
        words = []
        for word in target.split():
            name = word.removeprefix("N@")
            if word != name and name in self._nodegroups and name not in within:
                group = [str(item) for item in listed(self._nodegroups[name])]
                is_list = len(group) > 1 and all(_ID.fullmatch(item) and "@" not in item for item in group)
                is_list = is_list and not {"and", "or", "not"} & set(group)
                text = f"L@{','.join(group)}" if is_list else " ".join(group)
                words += ["(", *self._words(text, (*within, name)), ")"]
            else:
                words.append(word)
        return words


def _any_of(words: list[str], wanted: bool) -> list[list[tuple[str, bool]]]:
    """Takes words from the end of the list, up to a closing bracket."""
    groups: list[list[list[list[tuple[str, bool]]]]] = [[]]
    sign = wanted
    while words and (word := words.pop()) != ")":
        if word == "or":
            groups.append([])
        elif word == "not":
            sign = not sign
        elif word != "and":
            groups[-1].append(_any_of(words, sign) if word == "(" else [[(word, sign)]])
            sign = wanted
    if wanted:
        return [terms for group in groups for terms in _all_of(group)]
    # Negation swaps "and" with "or".
    return _all_of([[terms for part in group for terms in part] for group in groups])


def _all_of(parts: list[list[list[tuple[str, bool]]]]) -> list[list[tuple[str, bool]]]:
    alternatives: list[list[tuple[str, bool]]] = [[]]
    for part in parts:
        alternatives = [[*terms, *more] for terms in alternatives for more in part][:100]
    return alternatives


def _split(term: str) -> tuple[str, str]:
    return (term[0], term[2:]) if re.match(r"[A-Z]@", term) else ("", term)


def _term_matches(term: str, minion: MinionIdentity) -> bool:
    kind, text = _split(term)
    if kind in ("G", "P"):
        key, _, text = text.rpartition(":")
        grains = {"id": minion.id or "", **_REAL_GRAINS}
        values = [grains[key]] if key in grains else minion.grains.get(key, ())
        return any(_fits(text.lower(), value.lower(), kind == "P") for value in values)
    if kind == "L":
        return minion.id in text.split(",")
    return kind in ("", "E") and _fits(text, minion.id or "", kind == "E")


def _fits(pattern: str, value: str, is_regex: bool) -> bool:
    try:
        return bool(re.match(pattern, value)) if is_regex else fnmatchcase(value, pattern)
    except re.error:
        return False


def _example_grain(term: str) -> tuple[str, str] | None:
    kind, text = _split(term)
    key, _, value = text.rpartition(":")
    if kind not in ("G", "P") or not key or key == "id" or _SYSTEM_GRAIN.fullmatch(key):
        return None
    return key, _from_regex(value) if kind == "P" else _from_glob(value)


def _example_id(term: str) -> str | None:
    kind, text = _split(re.sub(r"^G@id:", "", term))
    if kind == "L":
        return text.partition(",")[0]
    return _from_regex(text) if kind == "E" else _from_glob(text) if not kind and text != "*" else None


def _from_glob(pattern: str) -> str:
    text = re.sub(r"\[(\w)[^\]]*\]", r"\1", pattern)
    # A star that stands for a whole word gets one, and any other a digit.
    text = re.sub(r"(?<=\.)\*(?=\.|$)", "test", re.sub(r"^\*(?=[.-])", "host", text))
    return re.sub(r"[*?]", "1", text.lstrip("*"))


def _from_regex(pattern: str) -> str:
    text = re.sub(r"\((?:\?:)?([^|()]*)[^()]*\)", r"\1", pattern).partition("|")[0].strip("^$")
    text = re.sub(r"\[(\w)[^\]]*\]", r"\1", re.sub(r"(?<!\\)\.[*+]|\\[dw]", "1", text))
    text = re.sub(r"(.)\{(\d)[\d,]*\}", lambda match: match[1] * int(match[2]), text)
    return re.sub(r"[\\*+?]", "", text)
