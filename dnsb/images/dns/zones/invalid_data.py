"""Record data that dnspython lets pass, but that is against its type's rules or beyond some servers."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from dnsb.images.dns.zones.rdata import as_object
from dnsb.images.dns.zones.zone import Record

_Rules = dict[str, Callable[[Any], object]]


def traits(record: Record) -> Iterator[tuple[str, str]]:
    """Each trait that a server may refuse, with what is wrong."""
    is_generic = record.data.startswith("\\#")
    if not (is_generic or record.kind in _FAULTY or record.kind in _EXTREME or record.kind in _RARE):
        return
    data = as_object(record.kind, record.data)
    import dns.rdata

    if type(data) is dns.rdata.GenericRdata and record.kind not in _OPAQUE:
        if record.kind == "URI":
            yield "faulty data", "it has no target"
        elif record.kind == "TYPE34" and data.data[0] > 1:
            yield "rare data", "its format is not defined"
        elif not record.kind.startswith("TYPE") or record.kind in ("TYPE260", "TYPE32769"):
            yield "undefined data", "its form is not defined"
        return
    for trait, table in (("faulty data", _FAULTY), ("extreme data", _EXTREME), ("rare data", _RARE)):
        yield from ((trait, fault) for fault, holds in table.get(record.kind, {}).items() if not holds(data))
    if is_generic and record.kind in ("RRSIG", "NSEC"):
        yield "extreme data", "the name in it has unusual bytes"


def _is_substitution(text: bytes) -> bool:
    parts = re.split(rb"(?<!\\)" + re.escape(text[:1]), text[1:]) if text else None
    if parts is None or len(parts) != 3 or text[:1] in b"0123456789\\i\0" or parts[2] not in (b"", b"i"):
        return parts is None
    with suppress(re.error, OverflowError):
        groups = re.compile(parts[0]).groups
        return bool(parts[0]) and all(0 < int(n) <= groups for n in re.findall(rb"\\([0-9])", parts[1]))
    return False


def _has_template(data: Any) -> bool:
    path = data.params.get(7)
    return 7 not in data.params or bool(path and re.match(rb"/.*\{[^}]*\bdns\b", path.value))


def _has_plain_parameters(data: Any) -> bool:
    protocols = data.params[1].ids if 1 in data.params else ()
    has_values = all(value or key == 2 for key, value in data.params.items())
    return has_values and all(re.fullmatch(rb"[\w./-]+", protocol) for protocol in protocols)


def _fits_32_bits(data: Any) -> bool:
    """Its lengths are in centimetres."""
    return bool(max(data.size, data.horizontal_precision, data.vertical_precision, data.altitude) < 2**31)


def _has_its_length(data: Any) -> bool:
    return {1: 20, 2: 32}.get(data.fp_type) in (None, len(data.fingerprint))


_PRIVATE: _Rules = {
    "a private algorithm needs a name or an OID": lambda data: data.algorithm not in (253, 254)
}
_KEY: _Rules = {"it has no key": lambda data: data.key or (data.rdtype == 25 and data.flags >= 0xC000)}
_SIGNER: _Rules = {"it has fewer labels than its signer": lambda data: data.labels >= len(data.signer) - 1}
# RKEY and TA, which dnspython cannot look into.
_OPAQUE: dict[str, _Rules] = {
    "TYPE57": {"it needs the flags 0, and a key": lambda data: data.data[:2] == b"\0\0" and data.data[4:]},
    "TYPE32768": {"it has no digest": lambda data: data.data[4:]},
}
_FAULTY: dict[str, _Rules] = {
    "NAPTR": {"its regexp is not !PATTERN!REPLACEMENT!": lambda data: _is_substitution(data.regexp)},
    "CERT": {"its type 0 is reserved": lambda data: data.certificate_type},
    "SSHFP": {"its fingerprint has the wrong length": _has_its_length},
    "TYPE19": {"it needs four digits or more": lambda data: data.address.isdigit() and len(data.address) > 3},
    **{kind: {"its dohpath is not /PATH{?dns}": _has_template} for kind in ("SVCB", "HTTPS")},
    **{kind: {"it has no digest": lambda data: data.digest} for kind in ("DS", "CDS", "TYPE32769")},
    **dict.fromkeys(("DNSKEY", "CDNSKEY", "KEY"), _KEY | _PRIVATE),
    **dict.fromkeys(("RRSIG", "TYPE24"), _SIGNER | _PRIVATE),
    **_OPAQUE,
}
# DHCID, NSAP-PTR and DLV, which NSD's newer parser gets wrong.
_RARE: dict[str, _Rules] = {
    "DHCID": {"it is shorter than four bytes": lambda data: data.data[3:]},
    **{kind: {"its type is obsolete": lambda data: False} for kind in ("TYPE23", "TYPE32769")},
}
# Sound, but lost on the way through a server that keeps all data as text.
_EXTREME: dict[str, _Rules] = {
    "CAA": {"its tag has capitals, and it has no value": lambda data: data.value or data.tag.islower()},
    "KEY": {"it has no key": lambda data: data.key},
    "LOC": {"a length in it is over 21,000 km": _fits_32_bits},
    **{
        kind: {"a parameter has no value, or an odd one": _has_plain_parameters} for kind in ("SVCB", "HTTPS")
    },
}
