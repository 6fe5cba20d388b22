"""A server as one kind of client sees it, on both sides. The server itself shows which clients are alike."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from dnsb.core.parallel import in_parallel
from dnsb.images.dns.diff import configs
from dnsb.images.dns.diff.shown import comparable
from dnsb.images.dns.diff.sides import LOAD_SECONDS, DnsSide, held_zones
from dnsb.images.dns.query.bulk import Channel, channel_to
from dnsb.images.dns.query.packets import Gist, gist_of
from dnsb.images.dns.query.questions import Question

OLD, NEW = 0, 1
# At the commit, and in the working tree. None where the server is not in the lab.
Gists = tuple[Gist | None, Gist | None]
_LOCAL = "127.0.0.1"
_MARKER = configs.VIEW_MARKER, "TXT"


class DnsClient(NamedTuple):
    """Without an address, it has that of the lab's gateway. `to` is a further one of the server's."""

    address: str = ""
    key: str = ""
    to: str = ""

    def __str__(self) -> str:
        where = f"from {self.address or 'the lab'}" + f" to {self.to}" * bool(self.to)
        return f"{where} with the key {self.key}" if self.key else where


class Viewpoint:
    def __init__(self, server: str, client: DnsClient, sides: Sequence[DnsSide]) -> None:
        self.server, self.client = server, client
        self.channels = [_channel(side, server, client) for side in sides]
        self.recurses = any(side.replica.specs[server].caches for side in sides if server in side.servers)
        self.views = "", ""
        # Whether no earlier viewpoint has the same views.
        self.is_first = True
        # By whether recursion was asked for.
        self.replies: dict[bool, dict[Question, tuple[bytes, ...]]] = {False: {}, True: {}}

    @property
    def name(self) -> str:
        old, new = self.views
        if old != new and all(self.channels):
            return f"{self.server}/{old or '-'}->{new or '-'} {self.client}"
        name = f"{self.server}/{old or new}" if old or new else self.server
        return name if self.is_first else f"{name} {self.client}"

    def ask(self, questions: Iterable[Question], recurse: bool = False) -> None:
        known = self.replies[recurse]
        fresh = [question for question in dict.fromkeys(questions) if question not in known]
        replies = in_parallel(
            lambda way: way.ask(fresh, recurse) if way else [b""] * len(fresh), self.channels
        )
        known.update(zip(fresh, zip(*replies, strict=True), strict=True))

    def gists(self, question: Question, recurse: bool = False) -> Gists:
        pairs = zip(self.replies[recurse][question], self.channels, strict=True)
        old, new = (gist_of(wire) if channel else None for wire, channel in pairs)
        return old, new

    def serves(self, zone: str) -> tuple[bool, ...]:
        """On each side, whether it answers for the zone with authority."""
        return tuple(bool(gist and gist.is_apex_of(zone)) for gist in self.gists((zone, "SOA")))


def _channel(side: DnsSide, server: str, client: DnsClient) -> Channel | None:
    if server not in side.servers:
        return None
    channel = channel_to(side.replica, server)
    if client.address == _LOCAL:
        return channel._replace(address=_LOCAL)
    key = configs.view_keys(side.replica.specs[server]).get(client.key) if client.key else None
    address = client.to or channel.address
    run = partial(side.replica.as_client, server)
    return channel._replace(run=run, address=address, source=client.address, key=key)


def viewpoints(
    server: str, sides: Sequence[DnsSide], addresses: Sequence[str], zones: Sequence[str]
) -> list[Viewpoint]:
    """One for each kind of client. Each has been asked for the SOA of all `zones`."""
    specs = [side.replica.specs[server] for side in sides if server in side.servers]
    clients = [DnsClient()]
    if any(spec.configs for spec in specs):
        keys = sorted({key for spec in specs for key in configs.view_keys(spec)})
        clients += [*map(DnsClient, [*addresses, _LOCAL]), *(DnsClient(key=key) for key in keys)]
        # A config may listen on only some of the server's addresses, or choose a view by them.
        shared = set.intersection(*(set(spec.service.addresses[1:]) for spec in specs))
        further = sorted(address for address in shared if ":" not in address)
        clients += [
            client._replace(to=to) for to in further for client in clients if client.address != _LOCAL
        ]
    every = [Viewpoint(server, client, sides) for client in clients]
    apexes = [(zone, "SOA") for zone in zones]
    deadline = time.monotonic() + LOAD_SECONDS
    _probe(every, [_MARKER, *apexes], recurse=False)
    while any(_is_loading(point, sides) for point in every) and time.monotonic() < deadline:
        for point in every:
            point.replies[False].clear()
        _probe(every, [_MARKER, *apexes], recurse=False)
    if every[0].recurses:
        local = {question for spec in specs for question in configs.local_questions(spec, only_views=True)}
        _probe(every, [*apexes, *sorted(local)], recurse=True)
    kinds: dict[object, Viewpoint] = {}
    for point in every:
        old, new = map(_view_name, point.gists(_MARKER))
        point.views = old, new
        del point.replies[False][_MARKER]
        kinds.setdefault((point.views, *_all_that_it_saw(point)), point)
    # The one that is refused least stands for its view.
    chosen = sorted(kinds.values(), key=lambda point: sum(map(_is_refused, _all_that_it_saw(point))))
    for number, point in enumerate(chosen):
        point.is_first = all(earlier.views != point.views for earlier in chosen[:number])
    return chosen


def _probe(points: Sequence[Viewpoint], questions: Sequence[Question], recurse: bool) -> None:
    """A config may name hundreds of addresses, so one program asks from them all."""
    plain = [point for point in points if not point.client.key and point.client.address != _LOCAL]
    for to in dict.fromkeys(point.client.to for point in plain):
        _probe_at_once([point for point in plain if point.client.to == to], questions, recurse)
    in_parallel(lambda point: point.ask(questions, recurse), [x for x in points if x not in plain])


def _probe_at_once(plain: Sequence[Viewpoint], questions: Sequence[Question], recurse: bool) -> None:
    sources = [point.client.address for point in plain]
    count = len(questions)
    replies = in_parallel(
        lambda way: way.ask(questions, recurse, sources=sources) if way else [b""] * count * len(plain),
        plain[0].channels,
    )
    pairs = list(zip(*replies, strict=True))
    for number, point in enumerate(plain):
        point.replies[recurse].update(
            zip(questions, pairs[number * count : (number + 1) * count], strict=True)
        )


def _is_loading(point: Viewpoint, sides: Sequence[DnsSide]) -> bool:
    """At its start, a server was asked in one view only."""
    for number, (side, marker) in enumerate(zip(sides, point.gists(_MARKER), strict=True)):
        view, refused = _view_name(marker), side.refused_on(point.server)
        zones = [zone for zone in held_zones(side.replica, point.server) if zone.view]
        awaited = {zone.name for zone in zones if zone.kind == "primary" and zone.view == view} - refused
        gists = [point.gists((zone, "SOA"))[number] for zone in awaited]
        if zones and any(gist and gist.rcode == "SERVFAIL" for gist in (marker, *gists)):
            return True
    return False


def _view_name(marker: Gist | None) -> str:
    texts = (record.data[1:] for record in marker.answer if record.kind == "TXT") if marker else ()
    return "".join(bytes.fromhex(text.decode()).decode() for text in texts)


def _all_that_it_saw(point: Viewpoint) -> Iterator[Gist | None]:
    for recurse, replies in point.replies.items():
        for question in replies:
            yield from (gist and comparable(gist) for gist in point.gists(question, recurse))


def _is_refused(gist: Gist | None) -> bool:
    return bool(gist and gist.is_failure)
