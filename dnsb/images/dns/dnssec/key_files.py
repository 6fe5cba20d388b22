"""A key as a server that signs by itself takes it: in use since the lab first had it."""

from __future__ import annotations

import time
from typing import Any

import dns.dnssec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from dnsb.context import Context
from dnsb.images.dns.dnssec.keys import Key, private_text


def for_bind(zone: str, key: Key, job: str, context: Context) -> dict[str, str]:
    """The files of a key directory, by name. `job` is "ksk", "zsk" or "csk"."""
    algorithm = int(key.dnskey.algorithm)
    name = f"K{zone.replace('/', '%2F')}+{algorithm:03}+{dns.dnssec.key_id(key.dnskey):05}"
    # An hour earlier, for an engine whose clock is slow.
    moment = context.state.section("self_signed").setdefault(zone, context.now - 3600)
    since = time.strftime("%Y%m%d%H%M%S", time.gmtime(moment))
    records = ["DNSKEY", *["KRRSIG", "DS"] * (job != "zsk"), *["ZRRSIG"] * (job != "ksk")]
    state = {
        "Algorithm": algorithm,
        "Length": _bits(key),
        **{role.upper(): answer for role, answer in _roles(job).items()},
        **dict.fromkeys(("Generated", "Published", "Active"), since),
        **{f"{record}Change": since for record in records},
        **{f"{record}State": "omnipresent" for record in (*records, "Goal")},
    }
    times = "".join(f"{event}: {since}\n" for event in ("Created", "Publish", "Activate"))
    return {
        f"{name}.key": f"{zone} IN DNSKEY {key.dnskey.to_text(chunksize=0)}\n",
        f"{name}.private": private_text(key) + times,
        # BIND skips the first line.
        f"{name}.state": "; Made by dnsb.\n"
        + "".join(f"{field}: {value}\n" for field, value in state.items()),
    }


def as_pem(key: Key) -> str:
    return str(_secret(key).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode())


def for_keymgr(key: Key, job: str) -> list[str]:
    """The arguments of Knot's `keymgr import-pem`."""
    return [f"algorithm={key.dnskey.algorithm:d}", *map("=".join, _roles(job).items())]


def _roles(job: str) -> dict[str, str]:
    return {role: "yes" if job in (role, "csk") else "no" for role in ("ksk", "zsk")}


def _secret(key: Key) -> Any:
    return getattr(key.private, "key", None)


def _bits(key: Key) -> int:
    """An Ed25519 key has only one size, which it does not tell."""
    return getattr(_secret(key), "key_size", 256)
