"""What one server's config says, in the same terms for BIND and Unbound."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from dnsb.core.problems import Pos
from dnsb.core.words import some
from dnsb.images.dns.propose.machines import ServerFolder
from dnsb.images.dns.propose.zones import Question, ZoneContent, read_zone
from dnsb.images.dns.zones import names

Pointing = Literal["forward", "stub", "secondary"]
NO_REAL_ROOT = "no root in a lab matches this trust anchor, so the lab does not enforce DNSSEC"
_EMPTY_ZONE = "$TTL 60\n@ SOA localhost. nobody.invalid. 1 3600 600 86400 60\n@ NS localhost.\n"


class Pointer(NamedTuple):
    """A zone for which the config names other servers. `kind` is the rule that would do so."""

    zone: str
    kind: Pointing
    addresses: Sequence[str]
    at: Pos
    # A secondary's last copy of the zone.
    copy: ZoneContent | None = None


@dataclass(eq=False)
class Setup:
    machine: ServerFolder
    recursive: bool = False
    # The zones that it is the primary of, and that a check can ask for.
    zones: dict[str, ZoneContent] = field(default_factory=dict)
    pointers: list[Pointer] = field(default_factory=list)
    # Records that the config itself holds.
    questions: list[Question] = field(default_factory=list)
    # Names at and below which it does not turn to other servers, or does not answer the lab.
    closed: set[str] = field(default_factory=set)
    # Names that are exempt from that.
    opened: set[str] = field(default_factory=set)
    # The addresses that it listens on.
    addresses: list[str] = field(default_factory=list)
    # Lines that the lab adds to its options.
    options: list[str] = field(default_factory=list)
    guessed: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)

    def lacks(self, at: Pos, text: str) -> None:
        self.missing.append(f"{at.source.name}:{at.line}: {text}")

    def cannot_listen(self, at: Pos, given: Sequence[str]) -> None:
        self.lacks(at, f"the lab cannot ask at {some(given)}, so its own address and port 53 stand in")

    def zone_name(self, word: str) -> str | None:
        """None for a name that the server will refuse, and say why."""
        with suppress(names.Invalid):
            return names.absolute(word)
        return None

    def primary(self, zone: str, name: str, at: Pos, *, is_text: bool = True) -> ZoneContent | None:
        """Reads a zone's file, or puts an empty zone in its place."""
        files = self.machine.files
        if not (file := files.find(name)):
            files.made[files.absolute(name)] = _EMPTY_ZONE
            self.lacks(at, f"{name} is not here, so an empty zone stands in; put yours under 'volumes'")
            return None
        if not is_text:
            return ZoneContent(zone, None, {})
        content = read_zone(file, zone, files.existing, files.find)
        self.missing += content.mistakes
        return content

    def copy(self, zone: str, name: str) -> ZoneContent | None:
        """What a secondary last received. It is not mounted, since the server must be able to replace it."""
        files = self.machine.files
        file = files.find(name) if name else None
        files.used.pop(files.absolute(name), None)
        content = file and read_zone(file, zone, files.existing)
        return content if content and content.sets and not content.mistakes else None

    def passes_on(self, name: str) -> bool:
        """Whether the lab's question for this name gets as far as another server."""
        for above in (name, *names.ancestors(name)):
            if above in self.opened or above in self.closed:
                return above in self.opened
        return True
