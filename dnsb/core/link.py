"""What a service's link does to its packets, as users write it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dnsb.core.problems import Problems, error
from dnsb.core.schema import record, text

# In a helper container, it enforces the link. `templates/link/` has its source.
PROGRAM = "/usr/local/bin/dnsb-link"


class _Measure(NamedTuple):
    units: Mapping[str, float]
    least: float
    most: float
    means: str
    about: str

    def shown(self, value: float) -> str:
        unit = max(
            (unit for unit, size in self.units.items() if size <= value),
            key=self.units.__getitem__,
            default="",
        )
        unit = unit or next(iter(self.units))
        return f"{value / self.units[unit]:g}{unit}"


_TIME = ({"ms": 1, "s": 1000}, 0, 60_000, "a time of up to 60s, such as 200ms")
_BITS = {"bit": 1, "kbit": 1e3, "mbit": 1e6, "gbit": 1e9}
MEASURES = {
    "delay": _Measure(*_TIME, "Adds this much to each round trip, such as 200ms."),
    "jitter": _Measure(*_TIME, "Varies the delay by up to this much either way."),
    "loss": _Measure(
        {"%": 1}, 0, 100, "a share of up to 100%, such as 30%", "Drops this share of what arrives."
    ),
    "rate": _Measure(
        _BITS, 1e3, 1e10, "a rate from 1kbit to 10gbit, such as 8mbit", "Limits each direction."
    ),
}
SCHEMA = record(
    {key: text(measure.about) for key, measure in MEASURES.items()},
    "Makes the service's network slow or lossy.",
)


class Link(NamedTuple):
    """In milliseconds, per cent and bits a second. 0 means none. `cut` has each peer's addresses."""

    delay: float = 0
    jitter: float = 0
    loss: float = 0
    rate: float = 0
    cut: Mapping[str, Sequence[str]] = {}

    def changed(self, written: Mapping[str, Any]) -> Link:
        """With those of `MEASURES` that are given, as text."""
        given = {key: written[key] for key in MEASURES if written.get(key) is not None}
        link = Link(**{**self._asdict(), **{key: _amount(key, value) for key, value in given.items()}})
        if link.jitter > link.delay:
            jitter, delay = (MEASURES["delay"].shown(value) for value in (link.jitter, link.delay))
            message = f"the jitter, {jitter}, is more than the delay, {delay}"
            raise error(message, given.get("jitter"), "no packet can arrive before it is sent")
        return link

    def as_data(self) -> dict[str, Any]:
        """What is in force, in the words of a lab file."""
        data = {key: MEASURES[key].shown(value) for key in MEASURES if (value := getattr(self, key))}
        return {**data, "cut": list(self.cut)} if self.cut else data

    def __str__(self) -> str:
        return ", ".join(
            f"cut from {' and '.join(value)}" if key == "cut" else f"{key} {value}"
            for key, value in self.as_data().items()
        )


def _amount(key: str, written: object) -> float:
    measure = MEASURES[key]
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) ?(\D*)", str(written).lower())
    if match and not float(match[1]) and match[2] in ("", *measure.units):
        return 0
    if match and match[2] in measure.units:
        value = float(match[1]) * measure.units[match[2]]
        if measure.least <= value <= measure.most:
            return value
    raise error(f"'{key}' must be {measure.means}, not {str(written)!r}", written)


def read(written: Mapping[str, Any], problems: Problems) -> Link:
    """A service's `link`. Each wrong measure is reported, and then it does nothing."""
    errors = problems.errors
    for key in MEASURES:
        with problems.collect():
            Link(delay=float("inf")).changed({key: written.get(key)})
    if problems.errors == errors:
        with problems.collect():
            return Link().changed(written)
    return Link()
