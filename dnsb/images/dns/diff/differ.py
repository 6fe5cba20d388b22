"""The `Differ` of all DNS servers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dnsb.core.difference import Contents, FileText
from dnsb.core.parallel import in_parallel
from dnsb.core.words import some
from dnsb.images.dns.config.view import ETC
from dnsb.images.dns.diff import configs
from dnsb.images.dns.diff.answers import MOST_RESOLVED, AnswerChanges
from dnsb.images.dns.diff.faults import zone_faults
from dnsb.images.dns.diff.network import network_of
from dnsb.images.dns.diff.sides import DnsSide, dns_servers, held_zones
from dnsb.images.dns.options import REFUSED_ZONES, allows, dns_options
from dnsb.images.dns.servers.base import dns_software
from dnsb.images.dns.zones.names import plain
from dnsb.interfaces.differ import ChangeLog
from dnsb.runtime.config_errors import complaints
from dnsb.runtime.replica import Replica


def add_changes(old: Replica, new: Replica, chosen: Sequence[str], changes: ChangeLog) -> None:
    networks = network_of(old, new), network_of(new, old)
    if networks[0] != networks[1]:
        changes.add_untold("subnets", *networks)
    elif _all_inputs(old) == _all_inputs(new):
        for server in chosen:
            changes.add(server, {}, {})
        return
    sides = DnsSide(old), DnsSide(new)
    clients = _clients(sides)
    in_parallel(lambda side: side.start(clients), sides)
    _add_failures(changes, sides)
    failed = {server for side in sides for server in side.failures}
    servers = [name for name in dict.fromkeys([*sides[1].servers, *sides[0].servers]) if name not in failed]
    # The others are asked too, as they may hold the target of an alias, or a DS.
    answers = AnswerChanges(sides, servers, clients)
    shown = [point for point in answers.points if point.server in chosen]
    for point in shown:
        before, after = answers.resources(point)
        if point.is_first or before or after:
            changes.add(point.name, before, after)
    nodes = {point.name for point in shown}
    for fault in zone_faults(answers):
        if fault.node in nodes:
            changes.add_fault(*fault)
    for server in (server for server in servers if server in chosen):
        if unasked := answers.unasked(server):
            zones = some([plain(zone) + f" in the view {view}" * bool(view) for zone, view in unasked])
            changes.note(f"{server}: no client gets {zones}, at least on one side")
        if all(server in side.servers for side in sides):
            changes.add_untold(server, _untold(old, server, unasked), _untold(new, server, unasked))
    if answers.is_sampled:
        changes.note(
            f"resolvers were asked {MOST_RESOLVED:,} of the zones' questions, the changed ones first"
        )


def _all_inputs(side: Replica) -> dict[str, object]:
    specs = (side.specs[server] for server in dns_servers(side))
    return {
        spec.service.name: (spec.config_hash, spec.data_hash, side.container_files(spec.service.name))
        for spec in specs
    }


def _clients(sides: Sequence[DnsSide]) -> list[str]:
    """The addresses to ask from: those of the lab's other services, and what the configs name."""
    specs = [side.replica.specs[server] for side in sides for server in side.servers]
    taken = {address for spec in specs for address in spec.service.addresses if ":" not in address}
    services = [service for side in sides for service in side.replica.lab.services.values()]
    places = (place for service in services for place in service.subnets or [service.lab_interface] if place)
    others = [place.address for place in places if place.address and place.address not in taken]
    named = configs.client_addresses(specs, taken)
    return list(dict.fromkeys([*others, *named])) if any(spec.configs for spec in specs) else []


def _add_failures(changes: ChangeLog, sides: Sequence[DnsSide]) -> None:
    (old, new), ref = sides, changes.ref
    for server, failure in old.failures.items():
        changes.add_failure(server, f"it cannot be asked at {ref}:\n{failure}")
    for server, failure in new.failures.items():
        located = complaints(new.replica.log(server), new.replica.specs[server].origins)
        said = "\n".join(dict.fromkeys(f"{pos}: {text}" for text, pos in located)) or failure
        changes.add_failure(server, f"it cannot be asked in the working tree:\n{said}")
    for refusal in old.refused:
        changes.note(f"at {ref}, {refusal}")
    for refusal in new.refused:
        text = f"{refusal.pos}: {refusal}" if refusal.pos else str(refusal)
        if allows(new.replica.lab.services[refusal.service], REFUSED_ZONES):
            changes.note(text)
        else:
            changes.add_failure(refusal.service, text)


def _untold(side: Replica, server: str, unasked: Sequence[tuple[str, str]]) -> Contents:
    """A config decides more than answers: transfers, updates and limits."""
    spec = side.specs[server]
    texts = dict(spec.configs) | dict(_unasked_files(side, server, unasked))
    if script := dns_options(spec.service).script:
        texts["script"] = script
    files: Contents = {f"File[{path}]": {"content": FileText(_tidy(text))} for path, text in texts.items()}
    return files | {f"Image[{server}]": {"tag": spec.image}}


def _unasked_files(
    side: Replica, server: str, unasked: Sequence[tuple[str, str]]
) -> Iterator[tuple[str, str]]:
    """The zones that nobody gets; or all the data of a server without zones, such as hosts."""
    spec, zones = side.specs[server], held_zones(side, server)
    paths = [zone.file for zone in zones if (zone.name, zone.view) in unasked and zone.file]
    if not zones and (software := dns_software(spec.service)):
        compared = {*spec.configs, f"{ETC}/{software.config}"}
        paths += [origin.path for origin in spec.origins if origin.path not in compared]
    for path in dict.fromkeys(paths):
        yield path, side.exec(server, ["cat", "--", path]).stdout


def _tidy(text: str) -> str:
    """A comment leaves blanks behind."""
    return "".join(f"{line.rstrip()}\n" for line in text.splitlines() if line.strip())
