"""The record types and data that BIND reads, and dnspython does not."""

from __future__ import annotations

import struct
from base64 import b64decode
from collections.abc import Callable, Sequence
from ipaddress import IPv6Address

from dnsb.images.dns.zones.names import unescape

# Those whose name dnspython does not know either.
CODES = {
    **{"EID": 31, "NIMLOC": 32, "ATMA": 34, "SINK": 40, "RKEY": 57, "TALINK": 58},
    **{"UINFO": 100, "UID": 101, "GID": 102, "DOA": 259},
}
NAMES = {code: name for name, code in CODES.items()}
# Written and stored as another type is.
_LIKE = {
    **dict.fromkeys(("MB", "MD", "MF", "MG", "MR"), "NS"),
    **{"MINFO": "RP", "TALINK": "RP", "TA": "DS", "RKEY": "DNSKEY"},
}
# A signature covers the names in these in lower case (RFC 4034, 6.2).
FOLDED = {"MB", "MD", "MF", "MG", "MR", "MINFO", "NXT", "A6"}


def is_rare(kind: str) -> bool:
    return kind in _LIKE or kind in _OWN


def to_wire(kind: str, words: Sequence[str], origin: str) -> bytes:
    if kind in _LIKE:
        return _as(_LIKE[kind], with_digest_number(words) if kind == "TA" else words, origin)
    wire = from_generic(words) if words[0] == "\\#" else _OWN[kind](words, origin)
    import dns.name

    # A server may trust that the names in it are whole.
    if kind == "NXT":
        bitmap = wire[dns.name.from_wire(wire, 0)[1] :]
        sound = not bitmap or (len(bitmap) <= 16 and bitmap[0] < 128 and bitmap[-1] != 0)
    elif kind == "A6":
        end = 17 - wire[0] // 8
        end += dns.name.from_wire(wire, end)[1] if 0 < wire[0] <= 128 else 0
        sound = wire[0] <= 128 and end == len(wire)
    else:
        sound = len(wire) >= {"SINK": 3, "ATMA": 2, "DOA": 10 + sum(wire[9:10])}.get(kind, 1)
    if not sound:
        raise ValueError("it is malformed")
    return wire


def tolerated(kind: str, words: Sequence[str], origin: str) -> bytes | None:
    """The data, if it is of a sort that BIND loads and dnspython refuses."""
    if words[:1] == ["\\#"]:
        wire = from_generic(words)
        undefined = {
            "LOC": wire[:1] > b"\0",
            "AMTRELAY": len(wire) > 1 and wire[1] & 127 > 3,
            "URI": len(wire) == 4,
        }
        return wire if undefined.get(kind) else None
    if kind in ("DS", "CDS", "DLV") and words[2:3] == ["0"] and "".join(words) != "00000":
        wire = _as(kind, [*words[:2], "255", *words[3:]], origin)
        return wire[:3] + b"\0" + wire[4:]
    if kind in ("SVCB", "HTTPS") and words[0] == "0" and len(words) > 2:
        return b"\0\0" + _as(kind, ["1", *words[1:]], origin)[2:]
    if kind == "URI" and words[2:] == ['""']:
        return _as(kind, [*words[:2], "x"], origin)[:4]
    return None


def from_generic(words: Sequence[str]) -> bytes:
    return _as("NULL", words, ".")


def with_digest_number(words: Sequence[str]) -> list[str]:
    """The words of a DS record, whose third may name its digest."""
    digests = {"SHA1": "1", "SHA256": "2", "GOST": "3", "SHA384": "4"}
    return [
        digests.get(word.upper().replace("-", ""), word) if at == 2 else word for at, word in enumerate(words)
    ]


def _as(kind: str, words: Sequence[str], origin: str) -> bytes:
    import dns.name
    import dns.rdata

    base = dns.name.from_text(origin)
    return dns.rdata.from_text("IN", kind, " ".join(words), base, relativize=False).to_wire() or b""


def _hex(words: Sequence[str], origin: str) -> bytes:
    return bytes.fromhex("".join(words))


def _atma(words: Sequence[str], origin: str) -> bytes:
    (digits,) = (word.replace(".", "") for word in words)
    if digits[0] == "+" and digits[1:].isdigit():
        return b"\1" + digits[1:].encode()
    return b"\0" + bytes.fromhex(digits)


def _sink(words: Sequence[str], origin: str) -> bytes:
    return struct.pack("BBB", *map(int, words[:3])) + b64decode("".join(words[3:]), validate=True)


def _doa(words: Sequence[str], origin: str) -> bytes:
    media, data = unescape(words[3].strip('"'), words[3]), "".join(words[4:])
    head = struct.pack(">LLBB", *map(int, words[:3]), len(media))
    return head + media + (b"" if data == "-" else b64decode(data, validate=True))


def _a6(words: Sequence[str], origin: str) -> bytes:
    length = int(words[0])
    suffix = b""
    if length < 128:
        bits = int(IPv6Address(words[1])) & (2 ** (128 - length) - 1)
        suffix = bits.to_bytes(16 - length // 8)
    rest = words[1 + (length < 128) :]
    return bytes([length]) + suffix + (_as("NS", rest, origin) if length or rest else b"")


def _nxt(words: Sequence[str], origin: str) -> bytes:
    import dns.rdatatype

    codes = {int(word) if word.isdigit() else int(dns.rdatatype.from_text(word)) for word in words[1:]}
    bits = sum(1 << (127 - code) for code in codes)
    return _as("NS", words[:1], origin) + bits.to_bytes(16).rstrip(b"\0")


_OWN: dict[str, Callable[[Sequence[str], str], bytes]] = {
    **{"EID": _hex, "NIMLOC": _hex, "ATMA": _atma, "SINK": _sink},
    **{"DOA": _doa, "A6": _a6, "NXT": _nxt},
}
