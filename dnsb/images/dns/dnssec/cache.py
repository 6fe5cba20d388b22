"""Keeps signatures between builds, so that an edit signs only what it changed.

The file has a line for each key: a label, a seal, and the key's signatures as JSON. Only the holder of the
private key can make the seal, so a line that is damaged, or from someone else, is not used.
"""

from __future__ import annotations

import hmac
import json

import dns.version

from dnsb.images.dns.dnssec.keys import Key, private_text
from dnsb.output.state import State


class SignatureCache:
    def __init__(self, state: State) -> None:
        lines = (line.split(b" ", 2) for line in state.kept_signatures().split(b"\n"))
        self._kept = {line[0]: line[1:] for line in lines if len(line) == 3}
        self._tables: dict[bytes, tuple[dict[str, str], dict[str, str]]] = {}
        self._state = state

    def tables(self, zone: str, key: Key) -> tuple[dict[str, str], dict[str, str]]:
        """The key's signatures by what they cover: those of the last build, and those to keep from this."""
        secret = f"{dns.version.version} {zone} {key.dnskey} {private_text(key)}".encode()
        if secret not in self._tables:
            seal, table = self._kept.get(_seal(secret, b""), (b"", b""))
            self._tables[secret] = (json.loads(table) if table and seal == _seal(secret, table) else {}), {}
        return self._tables[secret]

    def save(self) -> None:
        tables = ((secret, json.dumps(new).encode()) for secret, (_, new) in self._tables.items())
        self._state.signatures = b"\n".join(
            b" ".join((_seal(secret, b""), _seal(secret, table), table)) for secret, table in tables
        )


def _seal(secret: bytes, data: bytes) -> bytes:
    return hmac.digest(secret, data, "sha256").hex().encode()
