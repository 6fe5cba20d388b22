"""Writes the checks of one view, and leads what it relies on to a server of the lab."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Protocol

from dnsb.core.words import some
from dnsb.images.dns.propose.policies import PolicyZone, Trial
from dnsb.images.dns.propose.setup import CatalogZone, Pointer, Setup, View, real_addresses
from dnsb.images.dns.propose.stand_in import StandIn
from dnsb.images.dns.propose.transfers import Transfers
from dnsb.images.dns.propose.zones import PLAIN_NAME, Question, ZoneContent, questions
from dnsb.images.dns.zones import names
from dnsb.images.dns.zones.names import ROOT, plain

_ROLES = {"forward": "forwarder", "stub": "server", "secondary": "primary"}
_MOST_MEMBERS = 20
# Among so many rules of a policy zone, each of its kinds of rule gets a check.
_MOST_TRIED = 5000


class ProposedLab(Protocol):
    """The part of `DnsProposal` that is used here."""

    setups: Sequence[Setup]
    transfers: Transfers
    stand_in: StandIn
    keeps_addresses: bool

    def add_rule(self, setup: Setup, zone: str, kind: str, target: str) -> None: ...


def members(catalog: ZoneContent | None) -> list[str]:
    sets = catalog.sets.items() if catalog else ()
    return [
        data[0].lower()
        for (name, kind), data in sets
        if catalog and kind == "PTR" and name.partition(".")[2] == f"zones.{catalog.zone}"
    ]


def known_content(view: View, zone: str, transfers: Transfers) -> ZoneContent | None:
    """A zone as its primary in the lab has it, or else as this server last received it."""
    holder = transfers.holder(zone, view.setup)
    copies = (pointer.copy for pointer in view.pointers if pointer.zone == zone)
    return view.held.get(zone) or (holder.holds(zone)[0] if holder else next(copies, None))


class ViewChecks:
    def __init__(self, view: View, lab: ProposedLab) -> None:
        self.view, self._setup, self._lab = view, view.setup, lab
        self._asked: list[Question] = []
        # What the view gets from the stand-in.
        self._stood_in: set[str] = set()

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
            if not by_action and self.view.client is not None:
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
        if zone in self._stood_in:
            return self._lab.stand_in.zones[zone]
        return known_content(self.view, zone, self._lab.transfers)

    def _prepare(self, trial: Trial) -> bool:
        """Sees to it that the answer would be another one without the policy."""
        view, name, stand_in = self.view, trial.question.name, self._lab.stand_in
        if not view.passes_on(name):
            return False
        if trial.address is None:
            return True
        known = {zone for setup in self._lab.setups for other in setup.views for zone in other.held}
        known |= {pointer.zone for pointer in view.pointers if pointer.zone not in self._stood_in}
        zone = next(
            (above for above in (name, *names.ancestors(name)) if above in known | self._stood_in), ROOT
        )
        if zone in known:
            is_blocked = trial.action.endswith(("nxdomain", "nodata")) and not trial.action.startswith(
                "address"
            )
            return is_blocked and zone in view.zones and (name, "A") in view.zones[zone].sets
        if zone not in stand_in.zones or stand_in.zones[zone].file:
            return False
        stand_in.add(zone, name, "A", trial.address)
        return stand_in.zones[zone].sets[name, "A"] == [trial.address]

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
        zone, kind, addresses, at, _ = pointer
        view, setup, lab = self.view, self._setup, self._lab
        if kind == "secondary":
            self._copy(pointer)
            return
        # A rule for it would make the server a resolver.
        if not view.recursive or view.client is None:
            return
        peer = lab.transfers.owner(addresses, setup)
        if not peer and not real_addresses(addresses):
            # It runs on the same machine.
            peer = lab.transfers.holder(zone, setup)
        if peer and lab.keeps_addresses and peer.machine.addresses[0] in addresses:
            asked = self.sample(zone, peer)
        elif not PLAIN_NAME.fullmatch(zone):
            setup.lacks(at, f"{some(addresses)} cannot be reached, and no rule can name {plain(zone)}")
            return
        elif peer:
            lab.add_rule(setup, zone, kind, peer.machine.name)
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
        holder = self._lab.transfers.holder(zone, self._setup)
        is_policy = any(policy.zone == zone for policy in self.view.policies)
        return self.sample(zone, holder) if holder and not is_policy else [Question(zone, "SOA")]

    def _copy(self, pointer: Pointer) -> None:
        zone, _, addresses, at, _ = pointer
        view, setup, transfers = self.view, self._setup, self._lab.transfers
        catalog = next((catalog for catalog in view.catalogs if catalog.zone == zone), None)
        if transfers.follow(setup, zone, addresses):
            self._ask_copy(*self._copied(zone))
        elif (holder := transfers.holder(zone, setup)) and real_addresses(addresses):
            where = f"{holder.machine.name} has {plain(zone)}, but is at {some(transfers.addresses[holder])}"
            remedy = "if it is there too, say so in its 'stands_for'"
            setup.lacks(at, f"{where} and not at {some(addresses)}, so the transfer fails; {remedy}")
            transfers.primaries.setdefault(setup, []).append(holder)
            self._ask_copy(*self._copied(zone))
        elif setup.holds(zone) or not PLAIN_NAME.fullmatch(zone) or (catalog and not catalog.takes_stand_in):
            setup.lacks(at, f"{plain(zone)} goes unchecked: nothing can stand in for {some(addresses)}")
        else:
            asked = self._stand_in_for(pointer)
            self._ask_copy(*[] if zone in view.hidden else [asked])
            self._invent(zone, catalog)

    def _invent(self, zone: str, catalog: CatalogZone | None) -> None:
        """A policy or a catalog of the stand-in's own making gets an entry, for a check to ask for."""
        stand_in = self._lab.stand_in
        if stand_in.zones[zone].file:
            return
        if catalog:
            stand_in.add(zone, f"version.{zone}", "TXT", '"2"')
            stand_in.add(zone, f"one.zones.{zone}", "PTR", f"member-of-{zone}")
        for number, policy in enumerate(self.view.policies):
            if policy.zone == zone:
                stand_in.add(zone, f"blocked-{number + 1}.example.{zone}", "CNAME", ".")

    def _stand_in_for(self, pointer: Pointer) -> Question:
        zone, kind, addresses, at, _ = pointer
        stand_in = self._lab.stand_in
        self._lab.add_rule(self._setup, zone, kind, stand_in.name)
        whose = "" if zone == ROOT else f" of {plain(zone)}"
        text = f"the {_ROLES[kind]}{whose} at {some(addresses)} is outside the lab"
        self._setup.lacks(at, f"{text}, so '{stand_in.name}' takes its place; give that the records you need")
        asked = stand_in.serve(zone, self._content(zone) if kind == "secondary" else None)
        self._stood_in.add(zone)
        return asked

    def _consume(self, catalog: CatalogZone) -> None:
        """Each member is asked of this server, which has it only if the catalog and the transfer work."""
        setup, transfers, stand_in = self._setup, self._lab.transfers, self._lab.stand_in
        content = self._content(catalog.zone)
        listed = [zone for zone in members(content) if PLAIN_NAME.fullmatch(zone)][:_MOST_MEMBERS]
        is_fed = catalog.zone in (*self.view.held, *self._stood_in) or transfers.holder(catalog.zone, setup)
        outside = real_addresses(catalog.primaries)
        why = ""
        if not (listed and content and is_fed):
            why = "the lab has no version of it with a member"
        elif _names_primaries(content.sets) and not self._lab.keeps_addresses:
            why = "it names its members' primaries itself, by addresses that the lab lacks"
        elif transfers.follow(setup, listed[0], catalog.primaries) or transfers.holder(listed[0], setup):
            self._ask_copy(*(question for zone in listed for question in self._copied(zone)))
        elif catalog.takes_stand_in and outside:
            stand_in.addresses += [address for address in outside if address not in stand_in.addresses]
            self._ask_copy(*map(stand_in.serve, listed))
            text = f"the members of {plain(catalog.zone)} come from {some(outside)}, outside the lab"
            setup.lacks(catalog.at, f"{text}, so '{stand_in.name}' takes its place")
        else:
            why = "its members' primary is outside the lab"
        if why:
            setup.lacks(catalog.at, f"the catalog zone {plain(catalog.zone)} goes unchecked: {why}")


def _names_primaries(sets: Iterable[tuple[str, str]]) -> bool:
    return any(
        kind in ("A", "AAAA") and {"primaries", "masters"} & set(name.split(".")) for name, kind in sets
    )
