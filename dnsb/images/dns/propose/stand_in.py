"""The service that answers in place of all that a config would ask outside the lab."""

from __future__ import annotations

from dnsb.images.dns.propose.zones import Question, ZoneContent, read_zone, zone_rule
from dnsb.images.dns.zones.names import ROOT, plain
from dnsb.interfaces.proposal import Existing

MARK = "stand-in"
# What it holds where it has no file of the user's. No resolver keeps this name to itself.
OUTSIDE = "outside.example."


class StandIn:
    def __init__(self, name: str, existing: Existing) -> None:
        self.name, self._existing = name, existing
        # The zones that it has, and the production addresses at which it is asked.
        self.zones: dict[str, ZoneContent] = {}
        self.addresses: list[str] = []
        self.rules: list[str] = []

    def serve(self, zone: str, content: ZoneContent | None = None) -> Question:
        """Gives it a zone, and returns a question that shows it."""
        if zone not in self.zones:
            # It is read again as the rule will read it, which may not find what it includes.
            if content and content.file and not read_zone(content.file, zone, self._existing).mistakes:
                self.zones[zone] = content
                self.rules.append(zone_rule(zone, "file", content.file, self._existing))
            else:
                self.add(zone, OUTSIDE if zone == ROOT else zone, "TXT", MARK)
        held = self.zones[zone]
        mark = next((name for (name, _), data in held.sets.items() if data == [MARK]), None)
        return Question(mark, "TXT", [MARK]) if mark else held.sample()

    def add(self, zone: str, name: str, kind: str, data: str) -> None:
        held = self.zones.get(zone, ZoneContent(zone, None, {}))
        if (name, kind) not in held.sets:
            self.zones[zone] = held._replace(sets={**held.sets, (name, kind): [data]})
            self.rules.append(f"{plain(zone)} master {'@' if name == zone else name} {kind} {data}")
