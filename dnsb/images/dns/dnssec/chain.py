"""The chain of trust: the DS records that each parent gets, and the anchors that resolvers get."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from dnsb.context import Context
from dnsb.core.values import Map
from dnsb.images.dns.dnssec.faults import Faults
from dnsb.images.dns.zones.names import plain
from dnsb.images.dns.zones.published import Anchor
from dnsb.images.dns.zones.rdata import as_object
from dnsb.images.dns.zones.zone import Hierarchy, Record, Zone


class Chain:
    """Of the signed `zones`. Only those of `taking_ds` have a file to which dnsb can add a DS."""

    def __init__(
        self,
        zones: Mapping[Zone, Map],
        taking_ds: Collection[Zone],
        faults: Mapping[Zone, Faults],
        hierarchy: Hierarchy,
        context: Context,
    ) -> None:
        self._taking_ds = taking_ds
        self._faults = faults
        self._zones = zones
        self._hierarchy = hierarchy
        self._problems = context.problems
        # The signed zones that delegate each zone, and the reverse.
        self._parents = {
            zone: [parent for parent in self._delegating(zone) if parent in zones] for zone in zones
        }
        self.children: dict[Zone, list[Zone]] = {zone: [] for zone in zones}
        for zone, parents in self._parents.items():
            for parent in parents:
                self.children[parent].append(zone)

    def withheld(self, parent: Zone) -> set[str]:
        return {zone.name for zone in self.children[parent] if self._faults[zone].among(["missing-ds"])}

    def anchors(self, ds: Mapping[Zone, list[Record]], by_server: Collection[Zone]) -> list[Anchor]:
        """Those of the topmost zones. It warns of each zone that the chain does not reach."""
        anchors: set[Anchor] = set()
        for zone, settings in self._zones.items():
            own_ds = [record for record in ds[zone] if record.kind == "DS" and record.name == zone.name]
            for parent in self._parents[zone]:
                if parent not in self._taking_ds or (zone in by_server and parent.get(zone.name, "DS")):
                    self._compare(parent, zone, own_ds, zone in by_server)
            if self._parents[zone]:
                continue
            name = plain(zone.name)
            for fault in self._faults[zone].among(["missing-ds"]):
                self._problems.warn(f"no signed zone delegates {name}, so it has no DS to lose", fault)
            if gap := self._gap(zone):
                message = f"{name} is signed, but resolvers cannot validate it: {plain(gap.name)} is not"
                self._problems.warn(message, settings, f"add 'dnssec: true' to '{gap.server}'")
                continue
            anchors.update(map(_anchor, own_ds))
            for record in (record for record in ds[zone] if record not in own_ds):
                self._problems.warn(f"no signed zone delegates {name}, so this record is left out", record.at)
        return sorted(anchors)

    def _compare(self, parent: Zone, zone: Zone, own_ds: list[Record], by_server: bool) -> None:
        given = parent.get(zone.name, "DS").values()
        if {_anchor(record).tag for record in own_ds}.isdisjoint(_anchor(record).tag for record in given):
            how = "is verbatim" if parent.verbatim is not None else "is served as you wrote it"
            message = f"{plain(parent.name)} {how}, and has no DS for the keys of {plain(zone.name)}"
            where = "give them to its server" if by_server else "see 'dnssec.include'"
            self._problems.warn(message, zone.at, f"sign with the keys that its DS names: {where}")

    def _delegating(self, zone: Zone) -> list[Zone]:
        """The zones whose delegation leads to this copy of the zone."""
        family = {one for member in self._hierarchy.family(zone) for one in (member.ip, *member.addresses)}
        alone = len(self._hierarchy.zones.get(zone.name, ())) <= 1
        return [
            parent
            for parent in self._hierarchy.parents.get(zone.name, ())
            if alone or not parent.cuts[zone.name] or not family.isdisjoint(parent.cuts[zone.name])
        ]

    def _gap(self, zone: Zone) -> Zone | None:
        """An unsigned zone between this one and a signed one further up."""
        parents = self._delegating(zone)
        if parents and parents[0] not in self._zones:
            above = self._delegating(parents[0])
            if any(parent in self._zones for parent in above) or self._gap(parents[0]):
                return parents[0]
        return None


def _anchor(ds: Record) -> Anchor:
    wire = as_object("DS", ds.data).to_wire() or b""
    algorithm, digest_type = wire[2:4].ljust(2, b"\0")
    return Anchor(ds.name, int.from_bytes(wire[:2]), algorithm, digest_type, wire[4:].hex().upper())
