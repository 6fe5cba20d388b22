"""Writes the checks of one view, and leads what it relies on to a server of the lab."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Protocol

from dnsb.core.words import some
from dnsb.images.dns.propose.locations import Locations
from dnsb.images.dns.propose.networks import Networks
from dnsb.images.dns.propose.policies import PolicyZone, Trial
from dnsb.images.dns.propose.setup import CatalogZone, Pointer, Setup, View, real_addresses
from dnsb.images.dns.propose.stand_in import StandIns
from dnsb.images.dns.propose.zones import PLAIN_NAME, Question, ZoneContent, questions
from dnsb.images.dns.zones import names
from dnsb.images.dns.zones.names import ROOT, plain

_ROLES = {"forward": "forwarder", "stub": "server", "secondary": "primary"}
_MOST_MEMBERS = 20
_MOST_GLUE = 20
# Among so many rules of a policy zone, each of its kinds of rule gets a check.
_MOST_TRIED = 5000


class ProposedLab(Protocol):
    """The part of `DnsProposal` that is used here."""

    setups: Sequence[Setup]
    locations: Locations
    stand_ins: StandIns
    networks: Networks

    def add_rule(self, setup: Setup, zone: str, kind: str, target: str) -> None: ...
    def add_wait(self, setup: Setup, name: str) -> None: ...


def members(catalog: ZoneContent | None) -> list[str]:
    sets = catalog.sets.items() if catalog else ()
    return [
        data[0].lower()
        for (name, kind), data in sets
        if catalog and kind == "PTR" and name.partition(".")[2] == f"zones.{catalog.zone}"
    ]


def known_content(view: View, zone: str, locations: Locations) -> ZoneContent | None:
    """A zone as its primary in the lab has it, or else as this server last received it."""
    holder = locations.holder(zone, view.setup)
    copies = (pointer.copy for pointer in view.pointers if pointer.zone == zone)
    return view.held.get(zone) or (holder.holds(zone)[0] if holder else next(copies, None))


def referrals(view: View, zones: Iterable[str]) -> list[Question]:
    """The delegations of these zones, with their glue."""
    known, policies = {*view.held, *view.all_zones}, {policy.zone for policy in view.policies}
    contents = (view.held[zone] for zone in zones if zone in view.held and zone not in policies)
    return list(islice((question for held in contents for question in held.referrals(known)), _MOST_GLUE))


class ViewChecks:
    def __init__(self, view: View, lab: ProposedLab) -> None:
        self.view, self._setup, self._lab = view, view.setup, lab
        self._asked: list[Question] = []
        # What the view gets from the stand-in.
        self.stood_in: set[str] = set()

    def ask(self, *asked: Question) -> None:
        self._asked += asked

    def _ask_copy(self, *asked: Question) -> None:
        self._asked += (question._replace(from_copy=True) for question in asked)

    def follow_pointers(self) -> None:
        view = self.view
        policies = {policy.zone for policy in view.policies}
        sampled = {
            zone: held._replace(sets={}) if zone in policies else held for zone, held in view.zones.items()
        }
        self.ask(*questions(sampled), *view.questions, *self._differences(policies))
        known = {*view.held, *view.all_zones}
        self.ask(*islice((q for held in sampled.values() for q in held.name_servers(known)), _MOST_GLUE))
        # A resolver would follow the referral.
        self.ask(*referrals(view, () if view.recursive else view.zones))
        for pointer in view.pointers:
            self._follow(pointer)
        for catalog in view.catalogs:
            self._consume(catalog)

    def finish(self) -> list[Question]:
        """Once the stand-in has its zones: the questions that no policy spoils, and those that try one."""
        zones: list[PolicyZone] = []
        tried: list[Question] = []
        for policy in self.view.policies:
            content = self._content(policy.zone) or ZoneContent(policy.zone, None, {})
            zone = PolicyZone(content, policy.override)
            by_action: dict[str, Question] = {}
            for trial in islice(zone.trials(), _MOST_TRIED if self.view.recursive else 0):
                is_new = trial.action not in by_action and not any(z.applies(trial.question) for z in zones)
                if is_new and self._prepare(trial):
                    by_action[trial.action] = trial.question
            if not by_action and self.view.asker:
                why = (
                    "no rule of it can be tried in the lab"
                    if self.view.recursive
                    else "the lab gets no recursion"
                )
                self._setup.lacks(policy.at, f"the policy zone {plain(policy.zone)} goes unchecked: {why}")
            tried += by_action.values()
            zones.append(zone)
        return [*(asked for asked in self._asked if not any(zone.applies(asked) for zone in zones)), *tried]

    def _content(self, zone: str) -> ZoneContent | None:
        if zone in self.stood_in:
            return self._lab.stand_ins.zones[zone]
        return known_content(self.view, zone, self._lab.locations)

    def _prepare(self, trial: Trial) -> bool:
        """Sees to it that the answer would be another one without the policy."""
        view, name, stand_ins = self.view, trial.question.name, self._lab.stand_ins
        if not view.passes_on(name):
            return False
        if trial.address is None:
            return True
        known = {zone for setup in self._lab.setups for other in setup.views for zone in other.held}
        known |= {pointer.zone for pointer in view.pointers if pointer.zone not in self.stood_in}
        zone = next(
            (above for above in (name, *names.ancestors(name)) if above in known | self.stood_in), ROOT
        )
        if zone in known:
            is_blocked = trial.action.endswith(("nxdomain", "nodata")) and not trial.action.startswith(
                "address"
            )
            return is_blocked and zone in view.zones and (name, "A") in view.zones[zone].sets
        if zone not in stand_ins.zones or stand_ins.zones[zone].file:
            return False
        stand_ins.add(zone, name, "A", trial.address)
        return stand_ins.zones[zone].sets[name, "A"] == [trial.address]

    def _differences(self, policies: set[str]) -> Iterator[Question]:
        """What tells this view from each other one: an answer that differs, and a name that it must lack."""
        view = self.view
        mine = {*view.held, *(pointer.zone for pointer in view.pointers)}
        for other in self._setup.views:
            for zone, theirs in other.held.items():
                if other is view or zone in policies or not PLAIN_NAME.fullmatch(zone):
                    continue
                if ours := view.zones.get(zone):
                    own = (q for q in ours.answers(view.held) if q.data != theirs.sets.get((q.name, q.kind)))
                    yield from islice(own, 1)
                    foreign = (q for q in theirs.answers(mine) if (q.name, q.kind) not in ours.sets)
                    absent = (q for q in islice(foreign, _MOST_MEMBERS) if ours.sets and ours.lacks(q.name))
                    yield from (Question(q.name, q.kind, rcode="NXDOMAIN") for q in islice(absent, 1))
                elif zone in other.zones and mine.isdisjoint((zone, *names.ancestors(zone))):
                    if not view.recursive and not view.catalogs:
                        yield Question(zone, "SOA", rcode="REFUSED")
                    elif zone.count(".") > 1 and not zone.endswith(".arpa.") and view.passes_on(zone):
                        yield from self._unresolved(zone)

    def _unresolved(self, zone: str) -> Iterator[Question]:
        """Another view's zone is unknown to the stand-in, which is all that lies behind a lone server."""
        if len(self._lab.setups) == 1 and not self.view.catalogs and ROOT not in self._setup.views[0].held:
            yield Question(zone, "SOA", rcode="NXDOMAIN")

    def _follow(self, pointer: Pointer) -> None:
        zone, kind, addresses, at, *_ = pointer
        view, setup, lab = self.view, self._setup, self._lab
        if kind == "secondary":
            self._copy(pointer)
            return
        if not view.recursive:
            return
        peer = lab.locations.owner(addresses, setup)
        if not peer and not real_addresses(addresses):
            # It runs on the same machine.
            peer = lab.locations.holder(zone, setup)
        if peer and lab.locations.owner(self._in_reach(addresses), setup) and not setup.drops_tls:
            asked = self.sample(zone, peer)
        elif not PLAIN_NAME.fullmatch(zone):
            setup.lacks(at, f"{some(addresses)} cannot be reached, and no rule can name {plain(zone)}")
            return
        elif peer:
            lab.add_rule(setup, zone, kind, peer.machine.name)
            setup.lacks(
                at, f"the lab cannot ask {some(addresses)} as written, so a rule leads to {peer.machine.name}"
            )
            asked = self.sample(zone, peer)
        else:
            asked = [self._stand_in_for(pointer)]
        if asked and view.passes_on(asked[0].name):
            self.ask(*asked)
        elif asked:
            setup.guessed.append(
                f"it answers for {plain(asked[0].name)} itself, so its {kind} zone has no check"
            )

    def sample(self, zone: str, holder: Setup) -> list[Question]:
        """Which of several versions it gets is for the holder's views to say."""
        if not (versions := holder.holds(zone)):
            return []
        # The entries of a catalog that its server writes have names of that server's choosing.
        if not versions[0].file:
            return [Question(zone, "SOA")]
        shared = (q for q in versions[0].samples() if all(v.sets.get(q[:2]) == q.data for v in versions))
        return [next(shared, Question(zone, "SOA"))]

    def _copied(self, zone: str) -> list[Question]:
        if zone in self.view.hidden or not PLAIN_NAME.fullmatch(zone):
            return []
        holder = self._lab.locations.holder(zone, self._setup)
        is_policy = any(policy.zone == zone for policy in self.view.policies)
        return self.sample(zone, holder) if holder and not is_policy else [Question(zone, "SOA")]

    def _copy(self, pointer: Pointer) -> None:
        zone, _, addresses, at, *_ = pointer
        view, setup, locations = self.view, self._setup, self._lab.locations
        catalog = next((catalog for catalog in view.catalogs if catalog.zone == zone), None)
        if locations.follow(setup, zone, addresses):
            self._ask_copy(*self._copied(zone))
        elif (holder := locations.holder(zone, setup)) and real_addresses(addresses):
            where = f"{holder.machine.name} has {plain(zone)}, but is at {some(locations.addresses[holder])}"
            remedy = "if it is there too, add that to its 'address'"
            setup.lacks(at, f"{where} and not at {some(addresses)}, so the transfer fails; {remedy}")
            locations.primaries.setdefault(setup, []).append(holder)
            self._ask_copy(*self._copied(zone))
        elif (
            setup.holds(zone)
            or not PLAIN_NAME.fullmatch(zone)
            or (catalog and not self._stays_catalog(catalog, pointer))
        ):
            setup.lacks(at, f"{plain(zone)} goes unchecked: nothing can stand in for {some(addresses)}")
        else:
            asked = self._stand_in_for(pointer)
            self._ask_copy(*[] if zone in view.hidden else [asked])
            self._invent(zone, catalog)

    def _stays_catalog(self, catalog: CatalogZone, pointer: Pointer) -> bool:
        """Whether a stand-in can feed it. Only on BIND does a catalog outlast a `secondary` rule."""
        is_as_written = pointer.is_plain and bool(self._in_reach(pointer.addresses))
        return catalog.is_plain and (is_as_written or self._setup.machine.software == "bind")

    def _invent(self, zone: str, catalog: CatalogZone | None) -> None:
        """A policy or a catalog of the stand-in's own making gets an entry, for a check to ask for."""
        stand_ins = self._lab.stand_ins
        if stand_ins.zones[zone].file:
            return
        if catalog:
            stand_ins.add(zone, f"version.{zone}", "TXT", '"2"')
            stand_ins.add(zone, f"one.zones.{zone}", "PTR", f"member-of-{zone}")
        for number, policy in enumerate(self.view.policies):
            if policy.zone == zone:
                stand_ins.add(zone, f"blocked-{number + 1}.example.{zone}", "CNAME", ".")

    def _in_reach(self, words: Sequence[str]) -> list[str]:
        """The addresses of a family that this server has too."""
        families = {":" in address for address in self._lab.locations.addresses[self._setup]}
        return [address for address in real_addresses(words) if (":" in address) in families]

    def _take_over(self, words: Sequence[str]) -> list[str]:
        """Those of the addresses that a stand-in can have. They get a subnet."""
        free = (address for address in self._in_reach(words) if not self._lab.locations.owner([address]))
        return [a for a in free if self._lab.networks.has_room(a) and self._lab.networks.add(a)]

    def _assign(self, zone: str, kind: str, addresses: Sequence[str]) -> str:
        """Returns who has the zone."""
        chosen = self._lab.stand_ins.assign(zone, addresses)
        for stand_in in chosen:
            stand_in.transfers |= kind == "secondary" and bool(addresses)
            self._lab.add_wait(self._setup, stand_in.name)
        return chosen[0].name

    def _stand_in_for(self, pointer: Pointer) -> Question:
        zone, kind, addresses, at, is_plain, _ = pointer
        # A copy of the root comes from a dozen servers, each of which would need a subnet.
        taken = self._take_over(addresses) if is_plain and (zone != ROOT or kind == "forward") else []
        name = self._assign(zone, kind, taken)
        whose = "" if zone == ROOT else f" of {plain(zone)}"
        text = f"the {_ROLES[kind]}{whose} at {some(addresses)} is outside the lab"
        how = f"'{name}' answers there" if taken else f"a rule for '{name}' replaces this"
        self._setup.lacks(at, f"{text}, so {how}; give that the records you need")
        if not taken:
            self._lab.add_rule(self._setup, zone, kind, name)
        asked = self._lab.stand_ins.serve(zone, self._content(zone) if kind == "secondary" else None)
        self.stood_in.add(zone)
        return asked

    def _consume(self, catalog: CatalogZone) -> None:
        """Each member is asked of this server, which has it only if the catalog and the transfer work."""
        setup, locations, stand_ins = self._setup, self._lab.locations, self._lab.stand_ins
        content = self._content(catalog.zone)
        listed = [zone for zone in members(content) if PLAIN_NAME.fullmatch(zone)][:_MOST_MEMBERS]
        is_fed = catalog.zone in (*self.view.held, *self.stood_in) or locations.holder(catalog.zone, setup)
        why = ""
        if not (listed and content and is_fed):
            why = "the lab has no version of it with a member"
        elif not all(locations.owner([address]) for address in _own_primaries(content)):
            why = "it names its members' primaries itself, by addresses that the lab lacks"
        elif locations.follow(setup, listed[0], catalog.primaries) or locations.holder(listed[0], setup):
            self._ask_copy(*(question for zone in listed for question in self._copied(zone)))
        elif catalog.is_plain and (outside := self._take_over(catalog.primaries)):
            name, *_ = [self._assign(zone, "secondary", outside) for zone in listed]
            self._ask_copy(*map(stand_ins.serve, listed))
            text = f"the members of {plain(catalog.zone)} come from {some(outside)}, outside the lab"
            setup.lacks(catalog.at, f"{text}, so '{name}' answers there")
        else:
            why = "its members' primary is outside the lab"
        if why:
            setup.lacks(catalog.at, f"the catalog zone {plain(catalog.zone)} goes unchecked: {why}")


def _own_primaries(catalog: ZoneContent) -> Iterator[str]:
    for (name, kind), addresses in catalog.sets.items():
        if kind in ("A", "AAAA") and {"primaries", "masters"} & set(name.split(".")):
            yield from addresses
