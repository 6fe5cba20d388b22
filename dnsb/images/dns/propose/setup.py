"""What one server's config says, in the same terms for every kind of server."""

from __future__ import annotations

import posixpath
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from secrets import token_bytes
from typing import Literal, NamedTuple

from dnsb.core.problems import Pos
from dnsb.core.words import some
from dnsb.images.dns.config.addresses import single
from dnsb.images.dns.propose.machines import ServerFolder
from dnsb.images.dns.propose.zones import Question, ZoneContent, read_zone
from dnsb.images.dns.zones import names

Pointing = Literal["forward", "stub", "secondary"]
NO_REAL_ROOT = "no root in a lab matches this trust anchor, so the lab does not enforce DNSSEC"
PUT_YOURS = "put yours under 'volumes'"


class Pointer(NamedTuple):
    """A zone for which the config names other servers. `kind` is the rule that would do so."""

    zone: str
    kind: Pointing
    addresses: Sequence[str]
    at: Pos
    # A secondary's last copy of the zone.
    copy: ZoneContent | None = None


class ResponsePolicy(NamedTuple):
    """A response policy zone. `override` is the action that the config puts in place of the zone's own."""

    zone: str
    override: str
    at: Pos


class CatalogZone(NamedTuple):
    """A catalog zone whose members the server takes on, from `primaries`."""

    zone: str
    primaries: Sequence[str]
    at: Pos
    # Whether it stays a catalog under a `secondary` rule, and the stand-in can send its members.
    takes_stand_in: bool = False


@dataclass(eq=False)
class Setup:
    """All of a server. What it answers is in its views, of which a server without any has one."""

    machine: ServerFolder
    views: list[View] = field(default_factory=list)
    # The addresses that it listens on, and that it is told to send from.
    addresses: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    # Whom it notifies, and the entries of its lists of those who may transfer a zone.
    notified: list[str] = field(default_factory=list)
    allowed: list[str] = field(default_factory=list)
    # Lines that the lab adds to its options.
    options: list[str] = field(default_factory=list)
    # Whether BIND's lists leave out the lab's network.
    needs_lab_access: bool = False
    # The release that its config needs, if the default will not do, and the packages.
    series: str | None = None
    packages: list[str] = field(default_factory=list)
    guessed: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)

    def add_view(self, name: str = "", client: str | None = "") -> View:
        self.views.append(View(self, name, client))
        return self.views[-1]

    def holds(self, zone: str) -> list[ZoneContent]:
        """Its versions of a zone that it is the primary of."""
        return [view.held[zone] for view in self.views if zone in view.held]

    def lacks(self, at: Pos, text: str) -> None:
        self.missing.append(f"{at.source.name}:{at.line}: {text}")

    def cannot_listen(self, at: Pos, given: Sequence[str]) -> None:
        self.lacks(at, f"the lab cannot ask at {some(given)}, so its own address and port 53 stand in")

    def zone_name(self, word: str) -> str | None:
        """None for a name that the server will refuse, and say why."""
        with suppress(names.Invalid):
            return names.absolute(word)
        return None

    def primary(
        self, zone: str, name: str, at: Pos, *, is_text: bool = True, directory: str = ""
    ) -> ZoneContent:
        """Reads a zone's file. A relative $INCLUDE starts in `directory`, if not in the server's."""
        files = self.machine.files
        if not (file := files.find(name)):
            self.lacks(at, f"{name} is not here, so the test fails; {PUT_YOURS}")
        if not (file and is_text):
            return ZoneContent(zone, None, {})
        content = read_zone(
            file, zone, files.existing, lambda part: files.find(posixpath.join(directory, part))
        )
        self.missing += content.mistakes
        return content

    def copy(self, zone: str, name: str) -> ZoneContent | None:
        """What a secondary last received. It is not mounted, since the server must be able to replace it."""
        files = self.machine.files
        is_shared = files.absolute(name) in files.used
        file = files.find(name) if name else None
        if not is_shared:
            files.used.pop(files.absolute(name), None)
        content = file and read_zone(file, zone, files.existing)
        return content if content and content.sets and not content.mistakes else None


@dataclass(eq=False)
class View:
    setup: Setup
    name: str
    # The address of a client that sees it. Empty if the server itself does, and None if no client can.
    client: str | None
    recursive: bool = False
    # The zones that it is the primary of, and those of them that a check can ask for.
    held: dict[str, ZoneContent] = field(default_factory=dict)
    zones: dict[str, ZoneContent] = field(default_factory=dict)
    pointers: list[Pointer] = field(default_factory=list)
    policies: list[ResponsePolicy] = field(default_factory=list)
    catalogs: list[CatalogZone] = field(default_factory=list)
    # Records that the config itself holds.
    questions: list[Question] = field(default_factory=list)
    # Names at and below which it does not turn to other servers, and names that are exempt from that.
    closed: set[str] = field(default_factory=set)
    opened: set[str] = field(default_factory=set)
    # The zones that it does not answer this client for.
    hidden: set[str] = field(default_factory=set)

    def passes_on(self, name: str) -> bool:
        """Whether the lab's question for this name gets as far as another server."""
        for above in (name, *names.ancestors(name)):
            if above in self.opened or above in self.closed or above in self.hidden:
                return above in self.opened
        return True


def real_addresses(words: Sequence[str]) -> list[str]:
    """Those of the words, each perhaps with a port, that another machine could reach."""
    addresses = (single(word.partition("@")[0]) for word in words)
    found = (a for a in addresses if a and a not in ("::", "::1") and not a.startswith(("0.", "127.")))
    return list(dict.fromkeys(found))


@cache
def new_secret(key: str) -> str:
    """The same for each server of the lab that lacks this key, so that they can talk."""
    return b64encode(token_bytes(32)).decode()
