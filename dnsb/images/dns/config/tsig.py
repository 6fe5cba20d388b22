"""`tsig`: shared keys for zone transfers and updates. dnsb makes each once, and keeps it."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterable
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple

from dnsb import images
from dnsb.core import schema
from dnsb.core.model import Service
from dnsb.core.problems import error
from dnsb.core.values import BOOLEANS, Map, flag
from dnsb.images.dns.options import dns_options

if TYPE_CHECKING:
    from dnsb.context import Context

_LABEL = "[A-Za-z0-9][A-Za-z0-9_-]{0,62}"


def _name(description: str = "") -> schema.Schema:
    return schema.text(description, pattern=rf"{_LABEL}(\.{_LABEL}){{0,2}}\.?", means="a key's name, or true")


SCHEMA = schema.either(
    _name(),
    schema.record(
        {"transfers": _name("The key for zone transfers."), "updates": _name("The key for updates.")}
    ),
    description="The key that transfers from this server, and updates, must be signed with.",
)


class Keys(NamedTuple):
    """The names of the keys that a server asks for. Either may be empty."""

    transfers: str = ""
    updates: str = ""


NONE = Keys()


def takes(service: Service) -> bool:
    return service.software is not None and "tsig" in images.software(service.software).options


def keys_of(service: Service) -> Keys:
    written = dns_options(service).tsig
    if written is None:
        return NONE
    has_updates = _takes_updates(service)
    if isinstance(written, str):
        written = Map({"transfers": written, "updates": written if has_updates else None})
    keys = Keys(*(_named(written.get(use), service) for use in Keys._fields))
    if keys.updates and not has_updates:
        raise error(f"'{service.name}' takes no updates", written["updates"], "add 'updates: true'")
    return keys


def _takes_updates(service: Service) -> bool:
    written = dns_options(service).updates
    return bool(written) and flag(written, True)


def _named(word: str | None, service: Service) -> str:
    if word is None or word.lower() in BOOLEANS:
        return service.name.lower() if flag(word) else ""
    if word.lower().rstrip(".") in ("dnsb-local", "nokey", "blocked"):
        raise error(f"a key cannot be named '{word}'", word, "the servers or dnsb use that name themselves")
    return word.lower().rstrip(".")


def files(context: Context) -> dict[str, str]:
    """The lab's keys, by their path below `key:/`."""
    names = sorted({name for service in context.lab.services.values() for name in keys_of(service) if name})
    return {f"tsig/{name}.key": key_file(name, secret) for name, secret in secrets(names, context).items()}


def secrets(names: Iterable[str], context: Context) -> dict[str, str]:
    """For HMAC-SHA256, in base64. Each is the digest of a kept private key."""
    pairs = context.keys({f"tsig/{name}": "ed25519" for name in names})
    by_name = {
        name.removeprefix("tsig/"): b64encode(sha256(pair.private.encode()).digest()).decode()
        for name, pair in pairs.items()
    }
    context.secrets.update(by_name.values())
    return by_name


def key_file(name: str, secret: str) -> str:
    """As named, `dig -k` and `nsupdate -k` read it."""
    return f'key "{name}" {{\n    algorithm hmac-sha256;\n    secret "{secret}";\n}};\n'
