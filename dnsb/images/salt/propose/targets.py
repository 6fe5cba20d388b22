"""Top files, and minions that their targets match."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import translate
from functools import cache, reduce
from ipaddress import ip_address, ip_network
from itertools import islice, permutations
from pathlib import Path
from typing import Any, NamedTuple

from dnsb.core.values import listed
from dnsb.images.agents import example_names
from dnsb.images.salt.options import ID_PATTERN
from dnsb.images.salt.platforms import named_grains
from dnsb.images.salt.propose.reading import mapping, parse_template
from dnsb.images.salt.settings import merge_settings
from dnsb.images.salt.sources import UNKNOWN

_PREFIXES = {
    "grain": "G@",
    "grain_pcre": "P@",
    "pcre": "E@",
    "list": "L@",
    "nodegroup": "N@",
    "pillar": "I@",
    "pillar_pcre": "J@",
    "pillar_exact": "I@",
    "ipcidr": "S@",
    "range": "R@",
    # Compound targets lack this matcher.
    "data": "D@",
}
# These come with the platform. To claim another system would only make states fail.
_SYSTEM_GRAIN = re.compile(
    r"os|os_family|os(major)?release\w*|os(finger|codename|fullname)|lsb_\w+|kernel|init"
)
_platform_grains = cache(named_grains)
# What a lab's hosts really are, and the other grains that only a listed node can choose.
_REAL_GRAINS = {"os": "Debian", "os_family": "Debian", "kernel": "Linux", "init": "systemd"}
_MACHINE_GRAIN = re.compile(r"kernel\w+|virtual\w*|(cpu|os)arch|saltversion|ipv[46]")
_ID = re.compile(ID_PATTERN)
_OPERATORS = ("and", "or", "not", "(", ")")
# By environment: each target, with its SLS.
Top = dict[str, list[tuple[str, list[str]]]]


class MinionIdentity(NamedTuple):
    """What a minion is, or must be. Without an `id`, any will do. Only a listed node has a `platform`."""

    id: str | None = None
    grains: Mapping[str, tuple[str, ...]] = {}
    platform: str | None = None

    def with_grains(self, more: Mapping[str, tuple[str, ...]]) -> MinionIdentity:
        both = {key: (*more.get(key, ()), *self.grains.get(key, ())) for key in (*more, *self.grains)}
        return self._replace(grains={key: tuple(dict.fromkeys(values)) for key, values in both.items()})

    def static_grains(self) -> dict[str, Any]:
        """As a lab file has them."""
        grains: dict[str, Any] = {}
        for key, values in self.grains.items():
            # Code looks in a grain such as `roles` as in a list.
            is_list = len(values) > 1 or key.endswith("s") or key in ("ipv4", "ipv6")
            grain: Any = list(values) if is_list else values[0]
            for part in reversed(key.split(":")):
                grain = {part: grain}
            grains = merge_settings(grains, grain)
        return grains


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

    def __init__(
        self, nodegroups: Mapping[str, Any], pillar: Sequence[tuple[str, Callable[[], Any]]] = ()
    ) -> None:
        """`pillar` has each target of the pillar's top file, and what reads its data."""
        self._nodegroups, self._pillar = nodegroups, pillar

    def matches(self, target: str, minion: MinionIdentity) -> bool:
        pillar = self._pillar_of(minion) if minion.platform and self.reads_pillar(target) else {}
        return any(
            all(_term_matches(term, minion, pillar) == wanted for term, wanted in terms)
            for terms in self._alternatives(target)
        )

    def reads_pillar(self, target: str) -> bool:
        return any(_split(word)[0] in ("I", "J") for word in self._words(target, ()))

    def reads_system(self, target: str) -> bool:
        return any(_SYSTEM_GRAIN.fullmatch(_grain(word)[0]) for word in self._words(target, ()))

    def example(
        self, target: str, known: Sequence[MinionIdentity] = (), platform: str | None = None
    ) -> MinionIdentity | None:
        return next(self.examples(target, known, platform), None)

    def examples(
        self, target: str, known: Sequence[MinionIdentity] = (), platform: str | None = None
    ) -> Iterator[MinionIdentity]:
        """Minions that `target` matches. Those with an id of `known` come first."""
        for terms in self._alternatives(target):
            asked = [term for term, wanted in terms if wanted]
            grains: dict[str, tuple[str, ...]] = {}
            for key, value in filter(None, map(_example_grain, asked)):
                if platform or not _MACHINE_GRAIN.fullmatch(key):
                    grains[key] = (*grains.get(key, ()), value)
            choices = list(filter(None, map(_example_ids, asked)))
            # 'web* and *.prod' needs a name of both parts.
            joined = map("".join, islice(permutations(names[0] for names in choices), 24))
            ids = [name for names in (*choices, joined) for name in names if _ID.fullmatch(name)]
            named = [MinionIdentity(name) for name in (*(each.id for each in known if each.id), *ids)]
            minions = named if ids else [MinionIdentity()]
            for each in (*known, *minions) if self.reads_pillar(target) else minions:
                if self.matches(target, minion := each.with_grains(grains)._replace(platform=platform)):
                    yield minion

    def _pillar_of(self, minion: MinionIdentity) -> Any:
        plain = (pair for pair in self._pillar if not self.reads_pillar(pair[0]))
        return reduce(merge_settings, (data() for target, data in plain if self.matches(target, minion)), {})

    def _alternatives(self, target: str) -> list[list[tuple[str, bool]]]:
        """The target as "any of these, each with all of its terms". False marks a negated term."""
        words = self._words(target, ())
        return [] if UNKNOWN in target else _any_of(words[::-1], True)

    def _words(self, target: str, within: tuple[str, ...]) -> list[str]:
        words: list[str] = []
        for word in target.split():
            name = word.removeprefix("N@")
            if word != name and name in self._nodegroups and name not in within:
                group = [str(item) for item in listed(self._nodegroups[name])]
                is_list = len(group) > 1 and all(_ID.fullmatch(item) and "@" not in item for item in group)
                is_list = is_list and not {"and", "or", "not"} & set(group)
                text = f"L@{','.join(group)}" if is_list else " ".join(group)
                words += ["(", *self._words(text, (*within, name)), ")"]
            elif words and "@" in words[-1] and word not in _OPERATORS:
                # Outside a compound target, a value may have spaces.
                words[-1] += f" {word}"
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


def _grain(term: str) -> tuple[str, str]:
    """The key and the pattern. Both are empty for a term on anything else."""
    kind, text = _split(term)
    key = re.match(r"[^(]*(?=:)", text) if kind in ("G", "P") else None
    return (key[0], text[key.end() + 1 :]) if key else ("", "")


def _term_matches(term: str, minion: MinionIdentity, pillar: Any) -> bool:
    kind, text = _split(term)
    if kind in ("G", "P"):
        key, text = _grain(term)
        given = _platform_grains(minion.platform) if minion.platform else _REAL_GRAINS
        values = minion.grains.get(key) or map(str, listed({**given, "id": minion.id or ""}.get(key)))
        return any(_fits(text, value, kind == "P", re.IGNORECASE) for value in values)
    if kind in ("I", "J"):
        return _holds(pillar, text, kind == "J")
    if kind == "S":
        with suppress(ValueError):
            addresses = (*minion.grains.get("ipv4", ()), *minion.grains.get("ipv6", ()))
            return any(ip_address(address) in ip_network(text) for address in addresses)
    if kind == "L":
        return minion.id in text.split(",")
    return kind in ("", "E") and _fits(text, minion.id or "", kind == "E")


def _holds(data: Any, path: str, is_regex: bool) -> bool:
    """The last part of `path` is a value, or a key of a mapping."""
    if isinstance(data, list):
        return any(_holds(item, path, is_regex) for item in data)
    if not isinstance(data, dict):
        return _fits(path, str(data), is_regex, re.IGNORECASE)
    key, colon, rest = path.partition(":")
    return key in data and _holds(data[key], rest, is_regex) if colon else bool(data) and path in ("*", *data)


def _fits(pattern: str, value: str, is_regex: bool, flags: int = 0) -> bool:
    try:
        return bool(re.match(pattern if is_regex else translate(pattern), value, flags))
    except re.error:
        return False


def _example_grain(term: str) -> tuple[str, str] | None:
    kind, text = _split(term)
    if kind == "S":
        with suppress(ValueError):
            network = ip_network(text)
            return f"ipv{network.version}", str(next(iter(network.hosts())))
    key, value = _grain(term)
    if not key or key == "id" or _SYSTEM_GRAIN.fullmatch(key):
        return None
    return key, next(filter(None, _examples(value, kind == "P")), "1")


def _example_ids(term: str) -> list[str]:
    kind, text = _split(re.sub(r"^P@id:", "E@", re.sub(r"^G@id:", "", term)))
    if kind == "L":
        return text.split(",")
    return _examples(text, kind == "E") if kind in ("", "E") and text not in ("*", ".*") else []


def _examples(pattern: str, is_regex: bool) -> list[str]:
    if not is_regex:
        regex = re.sub(r"[.+]", r"\\\g<0>", pattern).replace("?", ".").replace("*", ".+").replace("[!", "[^")
        return [_from_glob(pattern), *example_names.examples(regex)]
    # A bare dot is mostly meant as one, and a name is better with something for each '.*'.
    plain = re.sub(r"(?<!\\)\.(?![*+?{])(?![^\[]*\])", r"\\.", pattern).replace(".*", ".+")
    return [*example_names.examples(plain), *example_names.examples(pattern)]


def _from_glob(pattern: str) -> str:
    text = re.sub(r"\[(\w)[^\]]*\]", r"\1", pattern)
    # A star that stands for a whole word gets one, and any other a digit.
    text = re.sub(r"(?<=\.)\*(?=\.|$)", "test", re.sub(r"^\*(?=[.-])", "host", text))
    return re.sub(r"[*?]", "1", text.lstrip("*"))
