"""Starts the DNS servers of one side, and lists what its zones hold."""

from __future__ import annotations

import time
from collections.abc import Collection
from functools import cache
from itertools import groupby

from dnsb.core.container import Refusal, ServedZone
from dnsb.core.parallel import in_parallel
from dnsb.core.problems import LabError, error
from dnsb.core.words import quoted, some
from dnsb.images.dns.diff import configs
from dnsb.images.dns.judge.refusals import refusals
from dnsb.images.dns.query.bulk import Channel, channel_to
from dnsb.images.dns.query.packets import gist_of
from dnsb.images.dns.query.questions import Question
from dnsb.images.dns.query.reply import NO_REPLY
from dnsb.images.dns.query.zone_questions import read_zone_file
from dnsb.images.dns.servers.base import dns_software
from dnsb.images.dns.zones import names
from dnsb.runtime.replica import Replica
from dnsb.runtime.revision import Revision

# How long a server may take to load a zone, and a secondary to fetch one.
LOAD_SECONDS = 60
_TRANSFER_SECONDS = 15


def dns_servers(revision: Revision) -> list[str]:
    services = (service for service in revision.lab.services.values() if service.starts)
    return [
        service.name
        for service in services
        if dns_software(service) and not revision.specs[service.name].profiles
    ]


def held_zones(revision: Revision, server: str) -> list[ServedZone]:
    zones = revision.specs[server].zones if server in revision.specs else ()
    return [zone for zone in zones if zone.kind in ("primary", "secondary")]


class DnsSide:
    def __init__(self, replica: Replica) -> None:
        self.replica = replica
        self.servers = dns_servers(replica)
        self.refused: list[Refusal] = []
        # By server: why it does not run, or why its zones cannot be listed.
        self.failures: dict[str, LabError] = {}
        # By zone: the names and types of each primary's version.
        self.contents: dict[str, list[set[Question]]] = {}
        # By server, view and zone: the one in the file. A server that signs a zone serves another.
        self.serials: dict[tuple[str, str, str], int | None] = {}

    def start(self, clients: Collection[str]) -> None:
        if not self.servers:
            return
        self.replica.connect(self.servers, clients)
        in_parallel(self._prepare, self.servers)
        turn = cache(self._turn)
        for _, wave in groupby(sorted(self.servers, key=turn), turn):
            in_parallel(self._start, list(wave))
        in_parallel(self._list, self.servers)

    def _turn(self, server: str, waiting: tuple[str, ...] = ()) -> tuple[int, bool, bool]:
        """A server that finds another one down does not try again for a while."""
        spec = self.replica.specs[server]
        earlier = [name for name in spec.after if name in self.servers and name not in waiting]
        depth = max((self._turn(name, (*waiting, server))[0] + 1 for name in earlier), default=0)
        return depth, any(zone.kind == "secondary" for zone in spec.zones), spec.caches

    def _prepare(self, server: str) -> None:
        self.replica.running(server)
        files = self.replica.container_files(server).files
        if markers := configs.view_markers(self.replica.specs[server], files):
            self.replica.put(server, markers)

    def _start(self, server: str) -> None:
        self.replica.start(server)
        try:
            self._await_zones(server)
        except LabError as failure:
            self.failures[server] = failure

    def _await_zones(self, server: str) -> None:
        """A secondary that gets no zone has that as its answer."""
        began = time.monotonic()
        is_ready = self.replica.await_ready(server, 1)
        self.refused += refusals(self.replica, server)
        refused = self.refused_on(server)
        zones = [zone for zone in held_zones(self.replica, server) if zone.name not in refused]
        while True:
            channel = self._channel(server)
            replies = channel.ask([(zone.name, "SOA") for zone in zones], recurse=False, timeout=2)
            pairs = zip(zones, map(gist_of, replies), strict=True)
            zones = [zone for zone, reply in pairs if reply.rcode in ("SERVFAIL", NO_REPLY)]
            primaries = [names.plain(zone.name) for zone in zones if zone.kind == "primary"]
            # The probe of a server with a refused zone may never pass.
            is_done = not zones and (is_ready or refused)
            if is_done or time.monotonic() - began > (LOAD_SECONDS if primaries else _TRANSFER_SECONDS):
                break
            is_ready = self.replica.await_ready(server, 1)
        if primaries or not channel.ask([(names.ROOT, "SOA")], recurse=False, timeout=2)[0]:
            fault = f"does not load {some(primaries)}" if primaries else "does not answer over TCP"
            raise error(f"'{server}' {fault}:{quoted(self.replica.log(server).splitlines()[-10:])}")

    def _channel(self, server: str) -> Channel:
        """On subnets a config keeps its `listen` lines, which may leave out the server's first address."""
        first, service = channel_to(self.replica, server), self.replica.lab.services[server]
        addresses = [*service.addresses, "127.0.0.1"] if service.subnets else ()
        channels = (first._replace(address=address) for address in addresses)
        return next((way for way in channels if way.ask([(names.ROOT, "SOA")], False, timeout=2)[0]), first)

    def refused_on(self, server: str) -> set[str]:
        return {names.absolute(refusal.zone) for refusal in self.refused if refusal.service == server}

    def _list(self, server: str) -> None:
        refused = self.refused_on(server)
        zones = [*held_zones(self.replica, server), *configs.policy_files(self.replica.specs[server])]
        for zone in zones if server not in self.failures else ():
            if zone.kind != "primary" or zone.name in refused:
                continue
            try:
                pairs, self.serials[server, zone.view, zone.name] = read_zone_file(self.replica, server, zone)
            except LabError as failure:
                # Such as a binary file, or a zone in a database.
                if not (pairs := set() if zone.view else self._channel(server).transfer(zone.name)):
                    self.failures[server] = failure
            self.contents.setdefault(zone.name, []).append(pairs)
