"""Values of a lab file, as Puppet would read them in a YAML file of its own: by the rules of Ruby's Psych."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from typing import Any

from dnsb.core.doc import BOOLEANS, to_data

_INTEGER = re.compile(r"[-+]?(0b[01_,]+|0x[0-9a-fA-F_,]+|(?P<octal>0[0-7_,]+)|0|[1-9]([_,]?[0-9])*)")
_FLOAT = re.compile(r"[-+]?([0-9][0-9_,]*)?\.[0-9]*([eE][-+][0-9]+)?")
_TIME = re.compile(r"[-+]?[0-9][0-9_]*(:[0-5]?[0-9]){1,2}(?P<fraction>\.[0-9_]*)?")


def puppet_data(value: Any) -> Any:
    return to_data(value, _read)


def _read(text: str) -> Any:
    if text.lower() in BOOLEANS:
        return BOOLEANS[text.lower()]
    if text.lower() == "null":
        return None
    digits = re.sub("[_,]", "", text)
    with suppress(ValueError):
        if found := _INTEGER.fullmatch(text):
            return int(digits, 8 if found["octal"] else 0)
        if _FLOAT.fullmatch(text) and math.isfinite(float(digits)):
            return float(digits)
        if found := _TIME.fullmatch(text):
            # Two parts are hours and minutes here, and a sign belongs to the hours alone.
            parts = map(float if found["fraction"] else int, digits.split(":"))
            return sum(part * seconds for part, seconds in zip(parts, (3600, 60, 1), strict=False))
    return text
