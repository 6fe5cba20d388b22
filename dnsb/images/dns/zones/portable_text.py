"""Writes a record's data so that every server reads it alike. Each has a parser of its own."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import dns.rdata


# From this word on, their data names types.
BITMAPS = {"NSEC": 1, "NSEC3": 5, "CSYNC": 2}
_PARAMETERS = ("mandatory", "alpn", "no-default-alpn", "port", "ipv4hint", "ech", "ipv6hint")
_PARAMETER = re.compile(r'([a-z0-9-]+)(?:="(.*)")?')
_TAME = re.compile(r"[ !-\[\]-~]+(?<! )")


def of(kind: str, record: dns.rdata.Rdata, known: Collection[str]) -> str | None:
    """None if only the generic form of RFC 3597 will do. All servers have names for the `known` types."""
    import dns.rdata

    text = record.to_text(chunksize=0)
    if not _TAME.fullmatch(text) or dns.rdata.from_text("IN", kind, text) != record:
        return None
    words = text.split(" ")
    if kind in BITMAPS or kind == "RRSIG":
        import dns.rdatatype

        for at in range(BITMAPS[kind], len(words)) if kind in BITMAPS else (0,):
            words[at] = words[at] if words[at] in known else f"TYPE{dns.rdatatype.from_text(words[at]):d}"
    elif kind in ("SVCB", "HTTPS"):
        parameters = [_parameter(word) for word in words[2:]]
        if None in parameters:
            return None
        words[2:] = filter(None, parameters)
    elif kind == "CERT":
        wire = record.to_wire() or b""
        words[0], words[2] = str(int.from_bytes(wire[:2])), str(wire[4])
    elif (
        kind == "APL"
        or (kind == "CAA" and not words[1].islower())
        or (kind == "IPSECKEY" and words[1] == "0")
    ):
        return None
    return " ".join(words)


def _parameter(word: str) -> str | None:
    """PowerDNS takes no quotes around a port, and older servers know the later keys only by number."""
    if not (match := _PARAMETER.fullmatch(word)):
        return None
    key, value = match.groups()
    if key not in _PARAMETERS:
        return _key(key) + (f'="{value}"' if value else "")
    if value is None:
        return key
    value = ",".join(map(_key, value.split(","))) if key == "mandatory" else value
    return f"{key}={value}" if re.fullmatch(r"[\w.,:/+=-]+", value) else None


def _key(name: str) -> str:
    from dns.rdtypes import svcbbase

    return name if name in _PARAMETERS else f"key{svcbbase.ParamKey.make(name.replace('-', '_')):d}"
