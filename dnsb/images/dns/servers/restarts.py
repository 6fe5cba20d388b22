"""Changes that neither a reload nor a transfer would bring. They go into a file that recreates the server."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from dnsb.context import Context
from dnsb.images.dns.config import updates
from dnsb.images.dns.config.merge import dotted
from dnsb.images.dns.config.view import Primary
from dnsb.images.dns.options import dns_options
from dnsb.images.dns.zones.names import plain
from dnsb.images.dns.zones.serials import History, warn_if_behind
from dnsb.images.dns.zones.zone import Hierarchy, Zone


def reasons(
    name: str,
    served: Sequence[Primary],
    hierarchy: Hierarchy,
    histories: Mapping[Zone, History],
    context: Context,
) -> Iterator[str]:
    server = hierarchy.servers[name]
    # An edit of a zone that takes updates is sent as one, which raises the serial.
    for zone in (server.zones[dotted(primary.name)] for primary in served if not primary.live):
        if history := histories.get(zone):
            warn_if_behind(zone, history, context, is_copied=zone.name in server.secondaries)
            if history.restarts:
                yield f"{plain(zone.name)} has had {history.restarts} changes without a higher serial"
    for zone in _originals(name, hierarchy):
        primary = hierarchy.servers[zone.server].service
        if updates.names(dns_options(primary).updates, plain(zone.name)):
            # A serial is the copy's. So it may fall when that is given up, and a secondary must start anew.
            yield f"{plain(zone.name)} takes updates on {primary.name} {primary.machine}".strip()
        elif (history := histories.get(zone)) and history.copy_restarts:
            yield f"dnsb has changed {plain(zone.name)} on {primary.name} {history.copy_restarts} times"


def _originals(name: str, hierarchy: Hierarchy) -> Iterator[Zone]:
    """The zones that this server copies, be it through others."""
    seen = set()
    waiting = [(name, zone) for zone in hierarchy.servers[name].copies]
    while waiting:
        holder, zone = pair = waiting.pop()
        if pair not in seen and (server := hierarchy.servers.get(holder)):
            seen.add(pair)
            waiting += ((target.name, zone) for target in server.copies.get(zone, ()))
            if zone in server.zones:
                yield server.zones[zone]
