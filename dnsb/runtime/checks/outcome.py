"""What one attempt at a check gives."""

from __future__ import annotations

from typing import NamedTuple


class Outcome(NamedTuple):
    """`detail` gives expected beside actual. A `final` failure is not tried again."""

    ok: bool
    detail: str = ""
    final: bool = False
