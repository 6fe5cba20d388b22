"""Checks a record's data, and gives it in a form that every server reads.

Common types are handled here, since importing dnspython would take a third of a small build's time.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv6Address
from typing import TYPE_CHECKING

from dnsb.core.problems import closest
from dnsb.images.dns.zones import portable_text, rare_types
from dnsb.images.dns.zones.names import Invalid, cased, in_full, shown, unescape

if TYPE_CHECKING:
    import dns.rdata


DEFAULT_TTL = 3600
QUOTED = r'"(?:[^"\\]|\\.)*+"'
# A word may hold quoted parts, as in alpn="h2,h3".
WORD = rf'(?:{QUOTED}|[^ \t\r"\\;()]|\\.)++'
# A line that `str.split` cuts into the same words.
PLAIN_LINE = re.compile(r"[\t !$-'*-:<-\[\]-~]*")
_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
IPV4 = re.compile(rf"{_OCTET}(?:\.{_OCTET}){{3}}")
TTL = re.compile(r"[0-9]+|(?:[0-9]+[smhdw])+", re.I | re.A)
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SIMPLE_STRING = re.compile(r'"[ !#-\[\]-~]{0,255}"')
_UNPRINTABLE = re.compile(rb"[^ !#-\[\]-~]")
_LONGEST_DATA = 65000

# The fields of the types that have a fixed number of them.
FIELDS = {
    "A": ("ADDRESS",),
    "AAAA": ("ADDRESS",),
    "NS": ("NAME",),
    "CNAME": ("NAME",),
    "DNAME": ("NAME",),
    "PTR": ("NAME",),
    "MX": ("PREFERENCE", "NAME"),
    "SRV": ("PRIORITY", "WEIGHT", "PORT", "NAME"),
    "SOA": ("SERVER", "MAILBOX", "SERIAL", "REFRESH", "RETRY", "EXPIRE", "MINIMUM"),
}
STRINGS = ("TXT", "SPF")
# Every server knows these by name. Others are written in the generic form of RFC 3597.
_PORTABLE = {
    *FIELDS,
    *STRINGS,
    *("AFSDB", "APL", "CAA", "CDNSKEY", "CDS", "CERT", "CSYNC", "DHCID", "DNSKEY", "DS", "EUI48", "EUI64"),
    *("HINFO", "HTTPS", "IPSECKEY", "KEY", "KX", "L32", "L64", "LOC", "LP", "NAPTR", "NID", "NSEC", "NSEC3"),
    *("NSEC3PARAM", "OPENPGPKEY", "RP", "RRSIG", "SMIMEA", "SSHFP", "SVCB", "TLSA", "URI", "ZONEMD"),
}


def seconds(word: str, most: int = 2**31 - 1) -> int:
    """A TTL or a timer, such as 300 or 1h30m."""
    if len(word) < 40 and TTL.fullmatch(word):
        total = sum(int(n) * _SECONDS[unit] for n, unit in re.findall(r"([0-9]+)(\D?)", word.lower()))
        if total <= most:
            return total
    raise Invalid(f"{shown(word)} is not a time from 0 to {most} seconds", word)


def type_name(word: str) -> str:
    kind = word.upper()
    if kind in _PORTABLE or kind in rare_types.CODES:
        return kind
    import dns.exception
    import dns.rdatatype

    with suppress(dns.exception.DNSException, ValueError):
        code = dns.rdatatype.from_text(kind)
        if code and not dns.rdatatype.is_metatype(code):
            return rare_types.NAMES.get(code) or dns.rdatatype.to_text(code)
    match = closest(word, sorted(_PORTABLE))
    raise Invalid(f"unknown record type {shown(word)}", word, f"did you mean '{match}'?" if match else None)


def parse(kind: str, words: Sequence[str], origin: str) -> tuple[str, str]:
    """The type and the data to write, for a type that `type_name` gave. The data may be `Cased`."""
    if not words and kind != "APL":
        raise Invalid(f"this {kind} record has no data")
    if (kind not in FIELDS and kind not in STRINGS) or words[0] == "\\#":
        return _any_type(kind, words, origin)
    if kind in STRINGS:
        return kind, _strings(words)
    fields = FIELDS[kind]
    if len(words) != len(fields):
        extra = words[len(fields)] if len(words) > len(fields) else words[-1]
        raise Invalid(f"the data of this {kind} record must be: {' '.join(fields)}", extra)
    if kind == "A":
        if not IPV4.fullmatch(words[0]):
            raise Invalid(f"{shown(words[0])} is not an IPv4 address", words[0])
        return kind, words[0]
    if kind == "AAAA":
        return kind, _ipv6(words[0])
    if kind == "SOA":
        names = (in_full(word, origin) for word in words[:2])
        timers = (str(seconds(word, 2**32 - 1)) for word in words[3:])
        return kind, cased(" ".join((*names, _number(words[2], 2**32 - 1), *timers)))
    return kind, cased(" ".join((*(_number(word, 65535) for word in words[:-1]), in_full(words[-1], origin))))


def _number(word: str, most: int) -> str:
    if not (word.isascii() and word.isdigit() and len(word) < 20 and int(word) <= most):
        raise Invalid(f"{shown(word)} is not a number from 0 to {most}", word)
    return str(int(word))


def _ipv6(word: str) -> str:
    with suppress(ValueError):
        if "%" not in word:
            return str(IPv6Address(word))
    raise Invalid(f"{shown(word)} is not an IPv6 address", word)


def _strings(words: Sequence[str]) -> str:
    """Quoted strings. One of more than 255 bytes is split, as those who read TXT records expect."""
    if len(words) == 1 and _SIMPLE_STRING.fullmatch(words[0]):
        return words[0]
    chunks: list[bytes] = []
    for word in words:
        if re.fullmatch(f"(?:{QUOTED})+", word):
            parts = [part[1:-1] for part in re.findall(QUOTED, word)]
        elif '"' in re.sub(r"\\.", "", word):
            hint = 'put quotes around the whole text, and write \\" for each quote in it'
            raise Invalid(f"{shown(word)} is only partly quoted", word, hint)
        else:
            parts = [word]
        for data in (unescape(part, word) for part in parts):
            chunks += (data[start : start + 255] for start in range(0, len(data) or 1, 255))
    if sum(map(len, chunks)) + len(chunks) > _LONGEST_DATA:
        raise Invalid(f"this text is longer than the {_LONGEST_DATA:,} bytes that a record can hold")
    return " ".join(f'"{_UNPRINTABLE.sub(_escape, chunk).decode()}"' for chunk in chunks)


def _escape(match: re.Match[bytes]) -> bytes:
    return b'\\"' if match[0] == b'"' else b"\\%03d" % match[0][0]


def _any_type(kind: str, words: Sequence[str], origin: str) -> tuple[str, str]:
    import dns.name
    import dns.rdata
    import dns.rdatatype

    code = rare_types.CODES.get(kind) or int(dns.rdatatype.from_text(kind))
    name = kind if kind in _PORTABLE else f"TYPE{code}"
    try:
        if rare_types.is_rare(kind):
            return name, _rare(kind, words, origin)
        if (tolerated := rare_types.tolerated(kind, words, origin)) is not None:
            return name, _generic(tolerated)
        base, codec = dns.name.from_text(origin), dns.name.IDNA_2008_Practical
        written = " ".join(_for_dnspython(kind, words))
        record = dns.rdata.from_text("IN", f"TYPE{code}", written, base, relativize=False, idna_codec=codec)
        wire = record.to_wire() or b""
        text = portable_text.of(kind, record, _PORTABLE) if kind in _PORTABLE else None
    except Exception as failure:  # dnspython raises many kinds, its own and Python's
        reason = " ".join(str(failure).split())[:200].rstrip(".") or "it is malformed"
        raise Invalid(f"bad data for this {kind} record: {reason}", words[0]) from None
    if len(wire) > _LONGEST_DATA:
        raise Invalid(f"this data is longer than the {_LONGEST_DATA:,} bytes that a record can hold")
    if not wire and kind != "APL" and type(record) is not dns.rdata.GenericRdata:
        raise Invalid(f"this {kind} record has no data")
    if kind in FIELDS or kind in STRINGS:
        return parse(kind, re.findall(WORD, record.to_text()), origin)
    return name, text or _generic(wire)


def as_object(kind: str, data: str) -> dns.rdata.Rdata:
    """For what `parse` gave. Data that only BIND's rules allow stays opaque."""
    import dns.exception
    import dns.rdata
    import dns.rdataclass
    import dns.rdatatype

    try:
        return dns.rdata.from_text("IN", kind, data)
    except dns.exception.DNSException:
        wire = rare_types.from_generic(data.split())
        return dns.rdata.GenericRdata(dns.rdataclass.IN, dns.rdatatype.from_text(kind), wire)


def _generic(wire: bytes) -> str:
    return f"\\# {len(wire)} {wire.hex()}".rstrip()


def _rare(kind: str, words: Sequence[str], origin: str) -> str:
    written = _generic(rare_types.to_wire(kind, words, origin))
    if kind not in rare_types.FOLDED or words[0] == "\\#":
        return written
    return cased(
        written, _generic(rare_types.to_wire(kind, [word.lower() for word in words], origin.lower()))
    )


def _for_dnspython(kind: str, words: Sequence[str]) -> Sequence[str]:
    """It lacks the names of some types and digests."""
    if kind in ("DS", "CDS", "DLV"):
        return rare_types.with_digest_number(words)
    named = (
        range(1)
        if kind in ("RRSIG", "SIG")
        else range(portable_text.BITMAPS.get(kind, len(words)), len(words))
    )
    codes = (rare_types.CODES.get(word.upper()) if at in named else None for at, word in enumerate(words))
    return [f"TYPE{code}" if code else word for code, word in zip(codes, words, strict=True)]
