"""Mistakes that no server refuses: a forgotten serial, a target that is gone, and a DS without its key."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from dns.serial import Serial

from dnsb.images.dns.diff.answers import AnswerChanges
from dnsb.images.dns.diff.sides import held_zones
from dnsb.images.dns.diff.viewpoints import NEW, OLD, Viewpoint
from dnsb.images.dns.options import dns_options
from dnsb.images.dns.query.packets import Gist, RawRecord, gist_of
from dnsb.images.dns.query.questions import Question
from dnsb.images.dns.zones import names

_POINTERS = ("CNAME", "MX", "SRV", "NS")
_DIGESTS = {1: "sha1", 2: "sha256", 4: "sha384"}
_FROM_SIGNING = ("DNSKEY", "DS", "NSEC3PARAM")
_Target = Literal["has an address", "has no address", "does not exist", "is unknown"]


class ZoneFault(NamedTuple):
    node: str
    # Such as "www.example.com. CNAME".
    resource: str
    message: str
    # False if the commit has it too.
    is_new: bool = True


def zone_faults(changes: AnswerChanges) -> Iterator[ZoneFault]:
    primaries = [
        (point, zone)
        for point, zones in changes.covered.items()
        for zone in zones
        if point.serves(zone)[NEW] and not _is_copy(changes, point, zone)
    ]
    for point, zone in primaries:
        yield from _serial(changes, point, zone)
        yield from _delegation_signers(changes, point, zone)
    yield from _targets(changes, primaries)


def _is_copy(changes: AnswerChanges, point: Viewpoint, zone: str) -> bool:
    held = held_zones(changes.sides[NEW].replica, point.server)
    return all(served.kind == "secondary" for served in held if served.name == zone)


def _records(gist: Gist | None, question: Question) -> list[RawRecord]:
    records = (*gist.answer, *gist.referral) if gist else ()
    return [record for record in records if (record.name, record.kind) == question]


def _serial(changes: AnswerChanges, point: Viewpoint, zone: str) -> Iterator[ZoneFault]:
    replica = changes.sides[NEW].replica
    written = any(served.own_serial for served in held_zones(replica, point.server) if served.name == zone)
    if not (written and all(point.serves(zone))) or point.views[OLD] != point.views[NEW]:
        return
    served = (_records(gist, (zone, "SOA"))[0].serial for gist in point.gists((zone, "SOA")))
    in_files = (side.serials.get((point.server, point.views[NEW], zone)) for side in changes.sides)
    old, new = (
        serial if in_file is None else in_file for serial, in_file in zip(served, in_files, strict=True)
    )
    if old != new and not Serial(new) > old:
        message = (
            f"the serial of {names.plain(zone)} falls from {old} to {new}, so secondaries will not follow"
        )
        yield ZoneFault(point.name, f"{zone} SOA", message)
    elif old == new and any(
        _is_edited(changes, point, zone, question) for question in changes.in_zones[point]
    ):
        message = (
            f"{names.plain(zone)} has changed but its serial is still {old}, so secondaries will not follow"
        )
        yield ZoneFault(point.name, f"{zone} SOA", message)


def _is_edited(changes: AnswerChanges, point: Viewpoint, zone: str, question: Question) -> bool:
    name, kind = question
    if kind in _FROM_SIGNING and dns_options(changes.sides[NEW].replica.lab.services[point.server]).dnssec:
        return False
    # A DS record is the parent's.
    owner = next(names.ancestors(name), name) if kind == "DS" else name
    if changes.zone_of(owner, changes.covered[point]) != zone:
        return False
    old, new = (
        gist and ({x for x in gist.answer if x.name == name}, gist.referral, gist.glue, gist.negative_ttl)
        for gist in changes.changed[point][question]
    )
    return old != new


def _delegation_signers(changes: AnswerChanges, point: Viewpoint, zone: str) -> Iterator[ZoneFault]:
    """Of `zone` as a child, under each of its parents in the lab."""
    question = zone, "DS"
    keys = [_records(gist, (zone, "DNSKEY")) for gist in point.gists((zone, "DNSKEY"))]
    parents = [other for other in changes.points if question in other.replies[False]]
    # A server that has both zones is their parent in each of its views.
    for parent in [point] if point in parents else parents:
        signers = [_records(gist, question) for gist in parent.gists(question)]
        was_broken, is_broken = (
            bool(ds) and not _matches(ds, own) for ds, own in zip(signers, keys, strict=True)
        )
        if is_broken:
            tags = ", ".join(sorted({record.value.split()[0] for record in signers[NEW]}))
            message = f"the DS of {names.plain(zone)} (key {tags}) matches none of its keys"
            yield ZoneFault(point.name, f"{zone} DS", message, not was_broken)


def _matches(signers: list[RawRecord], keys: list[RawRecord]) -> bool:
    """A DS record's data is a key's tag and algorithm, the kind of digest, and the digest (RFC 4034, 5.1)."""
    return any(
        signer.data[:3] == _tag_and_algorithm(key)
        and signer.data[4:] == hashlib.new(digest, key.owner + key.data).digest()
        for signer in signers
        if (digest := _DIGESTS.get(signer.data[3]))
        for key in keys
    )


def _tag_and_algorithm(key: RawRecord) -> bytes:
    total = sum(key.data[::2]) * 256 + sum(key.data[1::2])
    return (total + (total >> 16) & 0xFFFF).to_bytes(2) + key.data[3:4]


def _targets(changes: AnswerChanges, primaries: list[tuple[Viewpoint, str]]) -> Iterator[ZoneFault]:
    judge = _TargetStates(changes)
    pointers = [
        (point, zone, record, target)
        for point, zone in primaries
        for question in changes.questions[zone]
        if question[1] in _POINTERS
        for record in _records(gist_of(point.replies[False][question][NEW]), question)
        if (target := record.target) and target != names.ROOT
    ]
    judge.ask([(point, target) for point, _, _, target in pointers])
    for point, zone, record, target in pointers:
        old, new = judge.state(point, target)
        holder = judge.holder(point, target, NEW)
        # A lab's root or TLD knows few of the names below it.
        is_known = bool(holder and (holder[1] == zone or holder[1].count(".") > 1))
        is_bad = is_known and (
            new == "does not exist" or (new == "has no address" and record.kind != "CNAME")
        )
        is_lost = old == "has an address" and new != old and (new != "is unknown" or not holder)
        if is_bad or is_lost:
            question = record.name, record.kind
            had = any(other.data == record.data for other in _records(point.gists(question)[OLD], question))
            state = "is in no zone any more" if new == "is unknown" else new
            message = f"{record.name} {record.kind} leads to {target}, which {state}"
            yield ZoneFault(point.name, " ".join(question), message, is_lost or not had or old != new)


class _TargetStates:
    """Asks for the addresses of names, at a server that has their zone."""

    def __init__(self, changes: AnswerChanges) -> None:
        self._changes = changes
        self._states: dict[tuple[Viewpoint, str], list[_Target]] = {}
        # On each side: by zone, the viewpoints that have it.
        self._holders: list[dict[str, list[Viewpoint]]] = [defaultdict(list), defaultdict(list)]
        for point, zones in changes.covered.items():
            for zone in zones:
                for holders, serves in zip(self._holders, point.serves(zone), strict=True):
                    if serves:
                        holders[zone].append(point)

    def holder(self, point: Viewpoint, name: str, side: int) -> tuple[Viewpoint, str] | None:
        zone = self._changes.zone_of(name, self._holders[side])
        if zone is None:
            return None
        points = self._holders[side][zone]
        return point if point in points else points[0], zone

    def ask(self, wanted: list[tuple[Viewpoint, str]]) -> None:
        """Most have an A record, which has been asked for already."""
        wanted = list(dict.fromkeys(wanted))
        for kind in ("A", "AAAA"):
            asked = defaultdict(list)
            for point, name in wanted:
                for side in (OLD, NEW):
                    if holder := self.holder(point, name, side):
                        asked[holder[0]].append((name, kind))
            for point, questions in asked.items():
                point.ask(questions)
            for key in wanted:
                before = self._states.get(key) or ["is unknown"] * 2
                self._states[key] = [
                    "has an address" if before[side] == "has an address" else self._state(*key, kind, side)
                    for side in (OLD, NEW)
                ]
            wanted = [key for key in wanted if "has no address" in self._states[key]]

    def state(self, point: Viewpoint, name: str) -> list[_Target]:
        return self._states[point, name]

    def _state(self, point: Viewpoint, name: str, kind: str, side: int) -> _Target:
        if not (holder := self.holder(point, name, side)):
            return "is unknown"
        gist = gist_of(holder[0].replies[False][name, kind][side])
        # An alias answers for its own target.
        if gist.answer:
            return "has an address"
        if gist.referral or gist.is_failure:
            return "is unknown"
        return "does not exist" if gist.rcode == "NXDOMAIN" else "has no address"
