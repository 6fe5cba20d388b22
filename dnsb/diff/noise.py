"""Finds what differs between two compiles of the same code, such as a time or a random password."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import Any, NamedTuple

from dnsb.core.difference import Hidden, Opaque, same

# Text is compared word by word. A password may have signs in it, so then by longer words.
_WORDS = (re.compile(r"\w+|\W"), re.compile(r"""[^\s=:,"']+|.|\n"""))
# A key or certificate has lines of any number and shape, so its body counts as one word.
_PEM_BODY = r"(?:[A-Za-z0-9+/]{64}\n)+(?:[A-Za-z0-9+/=]{1,64}\n)?"
_LINE = re.compile(rf"{_PEM_BODY}|.*\n|.+")
# How many of the old lines are tried for each new one, so that the time stays linear.
_LOOK_AHEAD = 8
_BY_CHANCE = 2


class Twice(NamedTuple):
    """A value in the first and in the second compile of one side."""

    first: Any
    second: Any

    @property
    def varies(self) -> bool:
        return not same(self.first, self.second)


def without_noise(old: Twice, new: Twice) -> Any:
    """The first new value, with the old one's parts wherever both sides vary and the rest is equal."""
    if not (old.varies and new.varies):
        return new.first

    def all_are(*kinds: type) -> bool:
        return all(isinstance(value, kinds) for value in (*old, *new))

    if all_are(Hidden):
        return Hidden(without_noise(*(Twice(side.first.value, side.second.value) for side in (old, new))))
    if all_are(dict):
        return _mapping(old, new)
    if all_are(list) and len(old.first) == len(old.second) and len(new.first) == len(new.second):
        return _items(old, new)
    if all_are(str):
        return _text(old, new)
    if all_are(Opaque):
        # A large text could hold a real change beside its noise.
        return old.first if {value.kind for value in (*old, *new)} == {"binary"} else new.first
    return old.first if all_are(int, float) else new.first


def _mapping(old: Twice, new: Twice) -> dict[Any, Any]:
    """A key may vary too, as a resource's title."""
    old_keys, new_keys = _keys(old), _keys(new)
    varying = [[Twice(*pair) for pair in keys.items() if pair[0] != pair[1]] for keys in (old_keys, new_keys)]
    renamed = {after.first: before.first for before, after in _pairs(*varying)}
    quiet = {}
    for key, value in new.first.items():
        name = renamed.get(key, key)
        if name in old_keys and key in new_keys:
            before = Twice(old.first[name], old.second[old_keys[name]])
            value = without_noise(before, Twice(value, new.second[new_keys[key]]))
        quiet[name] = value
    return quiet


def _keys(side: Twice) -> dict[Any, Any]:
    """Each key of the first mapping, with the one that the second has in its place."""
    gone, come = ([key for key in one if key not in other] for one, other in (side, side[::-1]))
    kept = {key: key for key in side.first if key in side.second}
    return kept | dict(zip(gone, come, strict=True)) if len(gone) == len(come) else kept


def _items(old: Twice, new: Twice) -> list[Any]:
    before, after = (list(map(Twice, *side)) for side in (old, new))
    if len(before) != len(after):
        return list(new.first)
    # Such as a list that is shuffled.
    if len({tuple(sorted(map(repr, items))) for items in (*old, *new)}) == 1 and not any(
        isinstance(item, Hidden | Opaque | dict | list) for item in new.first
    ):
        return list(old.first)
    return list(map(without_noise, before, after))


def _text(old: Twice, new: Twice) -> Any:
    old_lines, new_lines = (Twice(*map(_LINE.findall, side)) for side in (old, new))
    if any(len(side.first) != len(side.second) for side in (old_lines, new_lines)):
        return new.first
    before, after = (list(map(Twice, *side)) for side in (old_lines, new_lines))
    varying = ([line for line in lines if line.varies] for lines in (before, after))
    replaced = {id(line): earlier.first for earlier, line in _pairs(*varying)}

    return type(new.first)("".join(replaced.get(id(line), line.first) for line in after))


def _pairs(old: Sequence[Twice], new: Sequence[Twice]) -> Iterator[tuple[Twice, Twice]]:
    """The texts that are alike but for their noise, in order."""
    start = 0
    for text in new:
        for number in range(start, min(len(old), start + _LOOK_AHEAD)):
            if _is_alike(old[number], text):
                start = number + 1
                yield old[number], text
                break


def _is_alike(old: Twice, new: Twice) -> bool:
    if all(re.fullmatch(_PEM_BODY, str(text)) and text.count("\n") > 1 for text in (*old, *new)):
        # A key of another size is a change.
        return abs(len(old.first) - len(new.first)) < len(old.first) / 10
    for pattern in _WORDS:
        words = [pattern.findall(str(text)) for text in (*old, *new)]
        if len(set(map(len, words))) == 1 and all(map(_is_same_word, *words)):
            return True
    return False


def _is_same_word(old: str, old_again: str, new: str, new_again: str) -> bool:
    if old == new:
        return True
    both_vary = old != old_again and new != new_again
    if old.isdecimal() and new.isdecimal():
        # A clock's minute may turn between any two of the compiles.
        return both_vary or old_again == new_again
    words = [old, old_again, new, new_again]
    is_resized = len(old) == len(old_again) != len(new) == len(new_again)
    return both_vary and not is_resized and _start_alike(*words) and _start_alike(*(w[::-1] for w in words))


def _start_alike(old: str, old_again: str, new: str, new_again: str) -> bool:
    """Whether each side has the other's fixed beginning. Its last letters may be equal by chance."""
    sides = [old, old_again], [new, new_again]
    before, after = (commonprefix(side)[:-_BY_CHANCE] for side in sides)  # noqa: RUF071
    return new.startswith(before) and old.startswith(after)
