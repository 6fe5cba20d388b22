"""Which services a `via` stands for, and how they can be asked."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from ipaddress import ip_address

from dnsb import images
from dnsb.core.model import Lab, Service
from dnsb.core.problems import error, position, suggest
from dnsb.core.values import Map, flag, listed
from dnsb.core.words import some
from dnsb.images import agent_of
from dnsb.images.dns.config import tls
from dnsb.images.dns.options import dns_options, may_forward_ports
from dnsb.images.dns.servers.base import dns_software
from dnsb.interfaces.check import require_container

# Each with its word in a service's `tls`.
ENCRYPTED = {"tls": "dot", "https": "doh"}
TRANSPORTS = ("udp", "tcp", *ENCRYPTED)


def address_in(lab: Lab, word: str) -> str | None:
    """In its usual spelling, if the word is an address and no service's name."""
    try:
        return None if word in lab.services else str(ip_address(word))
    except ValueError:
        return None


def holders(lab: Lab, word: str) -> list[Service]:
    """The service of that name, or all that have that address."""
    if (address := address_in(lab, word)) is None:
        return [lab.service(word)]
    if found := [service for service in lab.services.values() if address in service.addresses]:
        return [service for service in found if service.starts] or found
    raise error(f"no service has the address {word}", word, "dnsb asks only the lab's own servers")


def address_for(lab: Lab, word: str, ipv6: bool, at: object = None) -> str | None:
    """Where to ask. None if the engine chooses the address. An error points at `at`, or else at the word."""
    if address := address_in(lab, word):
        if ipv6 and ":" not in address:
            raise error(f"{address} is not an IPv6 address", at or word)
        return address
    service = lab.service(word)
    if not ipv6:
        return service.rip
    if own := [one for one in service.addresses if ":" in one and one not in service.anycast]:
        return own[0]
    hint = None if lab.inet6 else "give the lab a line like 'inet6: fd00:88::/64'"
    raise error(f"'{word}' has no IPv6 address", at or word, hint)


def require_client(lab: Lab, word: str, how: str) -> None:
    """For a question that no client sends. `how` is the way to name one."""
    if len(found := holders(lab, word)) > 1:
        message = (
            f"which of {some([service.name for service in found])} answers at {word} depends on who asks"
        )
        raise error(message, word, f"name a client with {how}, or ask one of them by its name")


def asked(lab: Lab, check: Map) -> list[str]:
    """The words of `via`, or else the client's resolver."""
    if check.get("via") is not None:
        return list(listed(check["via"]))
    if check.get("from") is not None and (resolver := lab.service(check["from"]).resolver):
        return [resolver]
    raise error(
        "a 'dns' check needs 'via'",
        check,
        "name the server to ask, or with 'from' a client that has a 'resolver'",
    )


def places(lab: Lab, words: Sequence[str]) -> list[str]:
    """What to ask: the names of the servers that names and globs stand for, and the addresses."""
    named = servers(lab, (word for word in words if not address_in(lab, word)))
    addresses = [word for word in words if address_in(lab, word)]
    return [*(service.name for service in named), *dict.fromkeys(addresses)]


def servers(lab: Lab, globs: Iterable[str]) -> list[Service]:
    """In the lab's order. Of a glob's matches, those count that are DNS servers, or else may be."""
    chosen: set[str] = set()
    for glob in globs:
        matches = lab.select([glob]) if set("*?[") & set(glob) else holders(lab, glob)
        able = [match for match in matches if match.starts and _may_answer(lab, match)]
        if not able and matches[0].name != glob and not address_in(lab, glob):
            raise error(f"no DNS server matches '{glob}'", glob)
        if not able:
            require_container(matches[0], glob)
            resolver = matches[0].resolver
            hint = f"ask its resolver: 'via: {resolver}'" if resolver else "'via' names the server to ask"
            raise error(f"'{matches[0].name}' runs no DNS server", glob, hint)
        known = [service for service in able if dns_software(service) or not service.image.generated]
        chosen.update(service.name for service in known or able)
    return [service for name, service in lab.services.items() if name in chosen]


def offers(service: Service, over: str | None) -> bool:
    return over not in ENCRYPTED or ENCRYPTED[over] in tls.protocols(service)


def require_transport(service: Service, over: str, kind: str) -> None:
    """An error points at `over`, or else at the service."""
    if over not in TRANSPORTS:
        raise error(f"unknown transport '{over}'", over, suggest(over, TRANSPORTS))
    if kind == "AXFR" and over in ("udp", "https"):
        raise error(f"a zone transfer cannot go over {over.upper()}", over, "use TCP or TLS")
    if not offers(service, over):
        wanted = "true" if tls.protocols(service) else ENCRYPTED[over]
        message = f"'{service.name}' does not serve DNS over {over.upper()}"
        hint = "its software lacks that" if flag(dns_options(service).tls) else f"give it 'tls: {wanted}'"
        raise error(message, position(over) or service.pos, hint)


def _may_answer(lab: Lab, service: Service) -> bool:
    """Whether anything can come to answer there: a server, the user's code or an earlier check."""
    name = service.name
    runs_user_code = service.compose.command or service.compose.entrypoint or service.systemd
    if (
        runs_user_code
        or "compose" in service.config
        or not service.image.generated
        or dns_software(service)
        or agent_of(service)
        or may_forward_ports(service)
    ):
        return True
    guests = any(other.compose.network_mode == f"service:{name}" for other in lab.services.values())
    commands = (check for check in lab.checks if "run" in check)
    used = any(fnmatchcase(name, str(glob)) for check in commands for glob in listed(check.get("node")))
    return guests or used or not images.SOFTWARE.is_shipped(str(service.software))
