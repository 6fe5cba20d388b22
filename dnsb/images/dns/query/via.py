"""Which services a `via` stands for, and how they can be asked."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase

from dnsb import images
from dnsb.core.model import Lab, Service
from dnsb.core.problems import error, position, suggest
from dnsb.core.values import flag, listed
from dnsb.images import agent_of
from dnsb.images.dns.config import tls
from dnsb.images.dns.options import dns_options
from dnsb.images.dns.servers.base import dns_software
from dnsb.interfaces.check import require_container

# Each with its word in a service's `tls`.
ENCRYPTED = {"tls": "dot", "https": "doh"}
TRANSPORTS = ("udp", "tcp", *ENCRYPTED)


def servers(lab: Lab, globs: Iterable[str]) -> list[Service]:
    """In the lab's order. Of a glob's matches, those count that are DNS servers, or else may be."""
    chosen: set[str] = set()
    for glob in globs:
        matches = lab.select([glob]) if set("*?[") & set(glob) else [lab.service(glob)]
        able = [match for match in matches if match.starts and _may_answer(lab, match)]
        if not able and matches[0].name != glob:
            raise error(f"no DNS server matches '{glob}'", glob)
        if not able:
            require_container(matches[0], glob)
            resolver = matches[0].resolver
            hint = f"ask its resolver: 'via: {resolver}'" if resolver else "'via' names the server to ask"
            raise error(f"'{glob}' runs no DNS server", glob, hint)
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
    ):
        return True
    guests = any(other.compose.network_mode == f"service:{name}" for other in lab.services.values())
    commands = (check for check in lab.checks if "run" in check)
    used = any(fnmatchcase(name, str(glob)) for check in commands for glob in listed(check.get("node")))
    return guests or used or not images.SOFTWARE.is_shipped(str(service.software))
