"""Tells when a command or a run has failed because its node cannot leave the lab."""

from __future__ import annotations

import re
from ipaddress import ip_address
from typing import TYPE_CHECKING

from dnsb.core.isolation import looks_cut_off, way_out_hint
from dnsb.core.model import Lab, Service

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# Several of these fail without a word, so the hosts that they were given tell more than their output.
_CALL = (
    r"(?<![\w/.-])(?:curl|wget|git clone|ping|nc|ssh|telnet|dig|host|nslookup|getent a?hosts\w*) ([^\n;|&]*)"
)
_URL = r"\b(?:https?|ftp|git|ssh)://(?:[^\s/@]*@)?([\w.-]+)"
_HOST = r"(?<![\w/.=-])((?:[\w-]+\.)+[\w-]+)(?![\w/-])"
_AT_SERVER = r"\bdig\b[^\n;|&]* @([\w.-]+)"


def outside_hint(said: str, lab: Lab, service: Service, running: RunningLab | None) -> str:
    """`said` has the failure, and the command if that is known."""
    if not service.isolated:
        return ""
    calls = re.findall(_CALL, said)
    hosts = [host.lower() for call in calls for host in re.findall(_URL, call) or re.findall(_HOST, call)]
    asked = re.findall(_AT_SERVER, said)
    server = next((other.name for other in lab.services.values() if {other.name, other.rip} & {*asked}), None)
    if running and server:
        from dnsb.images.dns.query.dead_end import dead_end

        names = (host for host in hosts if host not in asked)
        return next(filter(None, (dead_end(running, server, name) for name in names)), "")
    if not (any(_is_outside(host, lab, running) for host in hosts) if hosts else looks_cut_off(said)):
        return ""
    hint = way_out_hint(service.name)
    if service.resolver and lab.services[service.resolver].isolated:
        hint += f"; for outside names, its resolver '{service.resolver}' needs that too"
    return hint


def _is_outside(host: str, lab: Lab, running: RunningLab | None) -> bool:
    services = lab.services.values()
    places = [place for service in services for place in service.interfaces]
    try:
        address = ip_address(host)
    except ValueError:
        own = {*(service.hostname for service in services), *(a for place in places for a in place.aliases)}
        return "." in host and host not in own and not (running and _in_a_zone(host, running))
    return not (address.is_loopback or address in lab.inet or any(place.address == host for place in places))


def _in_a_zone(host: str, running: RunningLab) -> bool:
    from dnsb.images.dns.servers.base import lab_hierarchy

    return running.context.shared(lab_hierarchy).holder(f"{host.removesuffix('.')}.") not in (None, ".")
