"""Which of the lab's zones a resolver finds by following referrals, from the lab's root or the stand-in's."""

from __future__ import annotations

from collections.abc import Sequence

from dnsb.images.dns.propose.locations import Locations
from dnsb.images.dns.propose.setup import Setup, View
from dnsb.images.dns.propose.stand_in import StandIns
from dnsb.images.dns.propose.zones import PLAIN_NAME
from dnsb.images.dns.zones import names
from dnsb.images.dns.zones.names import ROOT


class Delegations:
    def __init__(self, setups: Sequence[Setup], locations: Locations, stand_ins: StandIns) -> None:
        self._locations, self._stand_ins = locations, stand_ins
        views = [view for setup in setups for view in setup.views if view.asker]
        policies = {policy.zone for view in views for policy in view.policies}
        # By zone, the view that has it. Of several, the last is mostly the one for everyone.
        self.holders: dict[str, View] = {
            zone: view
            for view in views
            for zone in view.zones
            if zone != "localhost." and zone not in policies and PLAIN_NAME.fullmatch(zone)
        }

    def _parent(self, zone: str) -> str | None:
        return next((above for above in names.ancestors(zone) if above in self.holders), None)

    def from_own_root(self, zone: str) -> bool:
        """Whether NS records lead to it. Whether their addresses are right is for its check to show."""
        if (parent := self._parent(zone)) is None:
            return zone == ROOT
        return (zone, "NS") in self.holders[parent].zones[parent].sets and self.from_own_root(parent)

    def from_stand_in(self, zone: str) -> bool:
        """Likewise. The stand-in delegates the topmost zone, as a registry would, to its own name servers."""
        servers = self._servers(zone)
        # Resolvers keep most reverse zones of a site to themselves.
        if not servers or zone == ROOT or zone.endswith(".arpa.") or zone not in self.holders[zone].public:
            return False
        parent = self._parent(zone)
        if parent and parent != ROOT:
            return (zone, "NS") in self.holders[parent].zones[parent].sets and self.from_stand_in(parent)
        self._stand_ins.add(ROOT, zone, "NS", *dict.fromkeys(name for name, _ in servers))
        for (name, kind), addresses in servers.items():
            self._stand_ins.add(ROOT, name, kind, *addresses)
        return True

    def _servers(self, zone: str) -> dict[tuple[str, str], list[str]]:
        """By name and type, the addresses of the zone's name servers that are in the lab."""
        found: dict[tuple[str, str], list[str]] = {}
        for name in map(str.lower, self.holders[zone].zones[zone].sets.get((zone, "NS"), ())):
            home = name if name in self.holders else self._parent(name)
            sets = self.holders[home].zones[home].sets if home and PLAIN_NAME.fullmatch(name) else {}
            for kind in ("A", "AAAA"):
                if here := [a for a in sets.get((name, kind), ()) if self._locations.owner([a])]:
                    found[name, kind] = here
        return found
