"""What one server's config says, in the same terms for every kind of server."""

from __future__ import annotations

import posixpath
from base64 import b64encode
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from ipaddress import ip_address
from secrets import token_bytes
from typing import Literal, NamedTuple

from dnsb.core.problems import Pos
from dnsb.images.dns.config.addresses import single
from dnsb.images.dns.config.listening import INTERFACE
from dnsb.images.dns.propose.machines import ServerFolder
from dnsb.images.dns.propose.networks import Network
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
    # Whether it asks at port 53, with no key and no TLS. Only then can a stand-in take those addresses.
    is_plain: bool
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
    # As a pointer's.
    is_plain: bool


class Asker(NamedTuple):
    """Asks from the address `client`, or else from the server itself, at the server's address `at`."""

    client: str
    at: str


class Treatment(NamedTuple):
    """What a client gets. Its own view comes first, and with none it is refused altogether."""

    views: Sequence[View] = ()
    recursion: bool = False
    hidden: frozenset[str] = frozenset()
    # Whether it is refused a name outside the server's zones.
    refuses: bool = False


class ServerAccess:
    """Where a server listens, and whom it lets in. Unless a subclass says otherwise, that is everyone."""

    def __init__(self, setup: Setup, places: Sequence[str] = (), form: str = "") -> None:
        """`places` are ADDRESS@PORT or INTERFACE@PORT, and `form` is the line for one more address."""
        self.setup, self.places, self._form = setup, places, form
        self.is_local = all(place.startswith(("127.", "::1@", "lo@")) for place in places)
        # The entries of the lists that say who may ask.
        self.entries: list[str] = []
        # Whether it recurses for its neighbours only because the config has no word on that.
        self.recurses_by_default = False
        # The server's addresses and subnets, once they are known.
        self.own: Sequence[str] = ()
        self.networks: Sequence[Network] = ()

    @property
    def counts_neighbours(self) -> bool:
        return self.recurses_by_default or "localnets" in self.entries

    def listens(self, address: str) -> bool:
        """Whether it would, at port 53, if it had this address."""
        hosts = [place.removesuffix("@53") for place in self.places if place.endswith("@53")]
        wildcard = "::" if ":" in address else "0.0.0.0"
        return any(single(h) in (address, wildcard) or (h != "lo" and INTERFACE.fullmatch(h)) for h in hosts)

    def listener(self, address: str) -> str:
        return self._form.format(address)

    def treat(self, asker: Asker) -> Treatment | None:
        """None if it gets no reply."""
        return Treatment(self.setup.views)

    def let_in(self, address: str) -> None:
        """Has it serve its own address as it does the loopback."""


@dataclass(eq=False)
class Setup:
    """All of a server. What it answers is in its views, of which a server without any has one."""

    machine: ServerFolder
    access: ServerAccess = field(init=False)
    views: list[View] = field(default_factory=list)
    # What it must refuse a stranger.
    refused: dict[Asker, list[Question]] = field(default_factory=dict)
    # The addresses that it listens on, and that it is told to send from.
    addresses: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    # Whom it notifies, and the entries of its lists of those who may transfer a zone.
    notified: list[str] = field(default_factory=list)
    allowed: list[str] = field(default_factory=list)
    # Lines that the lab adds to its options.
    options: list[str] = field(default_factory=list)
    # Whether BIND's lists let in only the loopback, and whether the lab turns Unbound's TLS off.
    needs_lab_access: bool = False
    drops_tls: bool = False
    # The release that its config needs, if the default will not do, and the packages.
    series: str | None = None
    packages: list[str] = field(default_factory=list)
    guessed: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)

    def add_view(self, name: str = "", at: Pos | None = None) -> View:
        self.views.append(View(self, name, at))
        return self.views[-1]

    def listens(self, address: str) -> bool:
        return self.access.listens(address) or self.access.listener(address) in self.options

    def holds(self, zone: str) -> list[ZoneContent]:
        """Its versions of a zone that it is the primary of."""
        return [view.held[zone] for view in self.views if zone in view.held]

    def lacks(self, at: Pos | None, text: str) -> None:
        self.missing.append(f"{at.source.name}:{at.line}: {text}" if at else f"{self.machine.name}: {text}")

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
    at: Pos | None
    # Who asks its checks, if any client can.
    asker: Asker | None = None
    # Further ones, each with whether it gets recursion and with the zones that it sees.
    others: dict[Asker, tuple[bool, Sequence[str]]] = field(default_factory=dict)
    # The zones that anyone may ask for.
    public: Collection[str] = ()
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

    @property
    def all_zones(self) -> list[str]:
        return [*self.zones, *(pointer.zone for pointer in self.pointers if pointer.kind == "secondary")]

    def hide(self, zones: Collection[str]) -> None:
        self.hidden.update(zones)
        self.zones = {zone: content for zone, content in self.zones.items() if zone not in zones}

    def passes_on(self, name: str) -> bool:
        """Whether the lab's question for this name gets as far as another server."""
        for above in (name, *names.ancestors(name)):
            if above in self.opened or above in self.closed or above in self.hidden:
                return above in self.opened
        return True


def real_addresses(words: Sequence[str]) -> list[str]:
    """Those of the words, each perhaps with a port, that another machine could reach."""
    addresses = map(ip_address, filter(None, (single(word.partition("@")[0]) for word in words)))
    usable = (
        a for a in addresses if not (a.is_loopback or a.is_link_local or a.is_multicast or a.is_reserved)
    )
    return list(dict.fromkeys(text for text in map(str, usable) if not text.startswith(("0.", "fec0:"))))


def has_usual_port(words: Sequence[str]) -> bool:
    return all(word.partition("#")[0].partition("@")[2] in ("", "53") for word in words)


@cache
def new_secret(key: str) -> str:
    """The same for each server of the lab that lacks this key, so that they can talk."""
    return b64encode(token_bytes(32)).decode()
