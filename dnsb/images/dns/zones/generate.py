"""BIND's $GENERATE, and the limit on all that a lab generates."""

from __future__ import annotations

import re

from dnsb.context import Context
from dnsb.core.limits import GENERATED_RECORDS
from dnsb.core.problems import error
from dnsb.images.dns.zones.names import Invalid, shown

_COUNTER = re.compile(r"\\.|\$\$|\$(?:\{([+-]?[0-9]{1,10})(?:,([0-9]{1,3})(?:,([doxXnN]))?)?\})?")


class RecordLimit:
    """Get the lab's one with `context.shared(Budget)`."""

    def __init__(self, context: Context) -> None:
        self.spent = 0

    @property
    def is_over(self) -> bool:
        return self.spent > GENERATED_RECORDS

    def spend(self, records: int, at: object) -> None:
        was_over = self.is_over
        self.spent += records
        if self.is_over and not was_over:
            message = f"with this, the lab generates more than the limit of {GENERATED_RECORDS:,} records"
            raise error(message, at, "a wildcard record answers for any number of names")


def values(span: str) -> range:
    match = re.fullmatch(r"([0-9]{1,10})-([0-9]{1,10})(?:/([0-9]{1,10}))?", span)
    if match and int(match[1]) <= int(match[2]) < 2**31 and int(match[3] or 1):
        return range(int(match[1]), int(match[2]) + 1, int(match[3] or 1))
    raise Invalid(f"{shown(span)} is not a range", span, "write START-STOP or START-STOP/STEP")


def fill(word: str, value: int) -> str:
    def piece(match: re.Match[str]) -> str:
        if match[0] == "$$" or match[0][0] == "\\":
            return "\\$" if match[0] == "$$" else match[0]
        if match[0] == "$" and word.startswith("{", match.end()):
            hint = "write ${OFFSET,WIDTH,BASE}, with d, o, x, X, n or N"
            raise Invalid(f"bad modifier in {shown(word)}", word, hint)
        number, width, base = value + int(match[1] or 0), int(match[2] or 0), match[3] or "d"
        if base in "nN":
            return _nibbles(number % 2**32, width, "x" if base == "n" else "X")
        return format(number if base == "d" else number % 2**32, f"0{width or 1}{base}")

    return _COUNTER.sub(piece, word) if "$" in word else word


def _nibbles(number: int, width: int, base: str) -> str:
    """Hex digits as labels, the lowest first. The dots count towards the width."""
    text = ".".join(reversed(format(number, base)))
    return (text + ".0" * width)[: max(width, len(text))]
