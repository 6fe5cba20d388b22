"""Tells when a command or a run has failed because its node cannot leave the lab."""

from __future__ import annotations

import re
from ipaddress import ip_address
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from dnsb import shipped
from dnsb.core.isolation import looks_cut_off, way_out_hint
from dnsb.core.model import INET, Lab, Service

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# Several of these fail without a word, so the hosts that they were given tell more than their output.
_LOOKUP = r"dig|host|nslookup|getent a?hosts\w*"
_CALL = rf"(?<![\w/.-])(curl|wget|git clone|ping|nc|ssh|telnet|{_LOOKUP}) ([^\n;|&]*)"
# Older engines drop a packet to an outside address, and give no error.
_TIMED_OUT = r"(?i)timed? ?out|execution expired"
_URL = r"\b(?:https?|ftp|git|ssh)://(?:[^\s/@]*@)?([\w.-]+)"
_HOST = r"(?<![\w/.=@-])((?:[\w-]+\.)+[\w-]+)(?![\w/-])"


def outside_hint(said: str, lab: Lab, service: Service, running: RunningLab | None) -> str:
    """`said` has the failure, and the command if that is known."""
    hosts, answered = re.findall(_URL, said) if re.search(_TIMED_OUT, said) else [], False
    for program, words in re.findall(_CALL, said):
        named = re.findall(_URL, words) or re.findall(_HOST, words)
        if running and re.fullmatch(_LOOKUP, program) and (server := _server(words, lab, service)):
            dead_end = resolve_name(shipped.DEAD_END)
            if hint := next(filter(None, (dead_end(running, server, name) for name in named)), ""):
                return str(hint)
            answered = True
        else:
            hosts += [*named, *re.findall(r"(?:^| )@([0-9.]+)", words)]
    if hosts or answered:
        wants_out = any(_is_outside(host.lower(), lab, running) for host in hosts)
    else:
        wants_out = looks_cut_off(said)
    if not (wants_out and service.isolated):
        return ""
    if any(place.network != INET for place in service.subnets):
        return f"'{service.name}' is on a subnet, so it reaches no outside host"
    hint = way_out_hint(service.name)
    if sealed := [resolver.name for resolver in lab.resolvers(service) if resolver.isolated]:
        hint += f"; for outside names, its resolver '{sealed[0]}' needs that too"
    return hint


def _server(words: str, lab: Lab, service: Service) -> str | None:
    """The service that a lookup asks, by its name or an address."""
    if not (asked := re.findall(r"(?:^| )@([\w.:-]+)", words)):
        return service.resolver
    is_known = any(asked[0] in (other.name, *other.addresses) for other in lab.services.values())
    return asked[0] if is_known else None


def _is_outside(host: str, lab: Lab, running: RunningLab | None) -> bool:
    services = lab.services.values()
    places = [place for service in services for place in service.interfaces]
    try:
        address = ip_address(host)
    except ValueError:
        own = {*(service.hostname for service in services), *(a for place in places for a in place.aliases)}
        return (
            "." in host
            and host not in own
            and not (running and resolve_name(shipped.IN_A_ZONE)(running, host))
        )
    is_held = any(place.address == host for place in places) or any(host in one.anycast for one in services)
    return not (address.is_loopback or is_held or any(address in network for network in lab.networks))
