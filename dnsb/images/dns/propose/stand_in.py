"""The services that answer in place of all that a config would ask outside the lab.

One has the root, and another all other zones. So a zone that only its own servers know cannot be found
through the root.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from dnsb.images.dns.propose.zones import Question, ZoneContent, read_zone, zone_rule
from dnsb.images.dns.zones.names import ROOT, plain
from dnsb.interfaces.proposal import Existing

MARK = "stand-in"
# What it holds where it has no file of the user's. No resolver keeps this name to itself.
OUTSIDE = "outside.example."


@dataclass(eq=False)
class StandIn:
    name: str
    zones: list[str] = field(default_factory=list)
    # Those of the servers whose place it takes.
    addresses: list[str] = field(default_factory=list)
    # Whether it sends zones to secondaries, and whether it follows delegations as a forwarder does.
    transfers: bool = False
    recurses: bool = False


class StandIns:
    def __init__(self, names: Sequence[str], existing: Existing) -> None:
        self.root, self.other = self.both = [StandIn(name) for name in names]
        self._existing = existing
        self.zones: dict[str, ZoneContent] = {}
        self.rules: dict[str, list[str]] = {}

    def assign(self, zone: str, addresses: Sequence[str] = ()) -> list[StandIn]:
        """Those that are to have the zone, so that it is served at each of these addresses."""
        usual = self.root if zone == ROOT else self.other
        taken = [address for one in self.both for address in one.addresses]
        usual.addresses += [address for address in addresses if address not in taken]
        chosen = [one for one in self.both if not set(addresses).isdisjoint(one.addresses)] or [usual]
        for one in chosen:
            one.zones += [zone] * (zone not in one.zones)
        return chosen

    def serve(self, zone: str, content: ZoneContent | None = None) -> Question:
        """Gives a zone its records, and returns a question that shows it."""
        if zone not in self.zones:
            # It is read again as the rule will read it, which may not find what it includes.
            if content and content.file and not read_zone(content.file, zone, self._existing).mistakes:
                self.zones[zone] = content
                self.rules[zone] = [zone_rule(zone, "file", content.file, self._existing)]
            else:
                self.add(zone, OUTSIDE if zone == ROOT else zone, "TXT", MARK)
        held = self.zones[zone]
        mark = next((name for (name, _), data in held.sets.items() if data == [MARK]), None)
        return Question(mark, "TXT", [MARK]) if mark else held.sample()

    def add(self, zone: str, name: str, kind: str, *data: str) -> None:
        held = self.zones.get(zone, ZoneContent(zone, None, {}))
        if (name, kind) not in held.sets:
            self.zones[zone] = held._replace(sets={**held.sets, (name, kind): list(data)})
            rule = f"{plain(zone)} master {'@' if name == zone else name} {kind} {', '.join(data)}"
            self.rules.setdefault(zone, []).append(rule)
