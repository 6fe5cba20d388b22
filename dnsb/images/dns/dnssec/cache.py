"""Keeps signatures between builds, so that an edit signs only what it changed.

The file has a table for each key, behind a label, a seal and its length. Only the holder of the private key
can make the seal, so a table that is damaged, or from someone else, is never unpacked.
"""

from __future__ import annotations

import hmac
import marshal
import struct

import dns.version

from dnsb.images.dns.dnssec.keys import Key, private_text
from dnsb.output.state import State
from dnsb.version import __version__

_HEAD = struct.Struct("!32s32sQ")
# JSON would take a tenth of a rebuild's time. This version gives equal bytes for equal data.
_MARSHAL = 2


class SignatureCache:
    def __init__(self, state: State) -> None:
        self._state = state
        self._tables: dict[bytes, tuple[dict[str, str], dict[str, str]]] = {}
        self._kept: dict[bytes, tuple[bytes, memoryview]] = {}
        rest = memoryview(state.kept_signatures)
        while len(rest) >= _HEAD.size:
            label, seal, length = _HEAD.unpack_from(rest)
            self._kept[label] = seal, rest[_HEAD.size :][:length]
            rest = rest[_HEAD.size :][length:]

    def tables(self, zone: str, key: Key) -> tuple[dict[str, str], dict[str, str]]:
        """The key's signatures by what they cover: those of the last build, and those to keep from this."""
        secret = f"{__version__} {dns.version.version} {zone} {key.dnskey} {private_text(key)}".encode()
        if secret not in self._tables:
            seal, table = self._kept.get(_seal(secret, b""), (b"", b""))
            self._tables[secret] = marshal.loads(table) if table and seal == _seal(secret, table) else {}, {}
        return self._tables[secret]

    def save(self) -> None:
        parts = []
        for secret, (_, new) in self._tables.items():
            table = marshal.dumps(new, _MARSHAL)
            parts += [_HEAD.pack(_seal(secret, b""), _seal(secret, table), len(table)), table]
        self._state.signatures = b"".join(parts)


def _seal(secret: bytes, data: bytes | memoryview) -> bytes:
    return hmac.digest(secret, data, "sha256")
