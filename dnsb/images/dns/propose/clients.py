"""Chooses who asks each server: a client for each view, and for each network that its lists let in."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice

from dnsb.core.words import some
from dnsb.images.dns.config.addresses import address_range, covers
from dnsb.images.dns.propose.networks import Networks
from dnsb.images.dns.propose.setup import Asker, Setup, Treatment, View, real_addresses
from dnsb.images.dns.propose.stand_in import OUTSIDE
from dnsb.images.dns.propose.zones import PLAIN_NAME, Question
from dnsb.images.dns.zones.names import plain

# For what is meant for everyone.
STRANGERS = ("203.0.113.77", "198.51.100.77", "192.0.2.77", "198.19.255.77", "2001:db8:77::77")
_MOST_OTHERS = 5


def addresses_in(
    words: Iterable[str], is_free: Callable[[str], bool] = bool, offset: int = 77
) -> Iterator[str]:
    """An address in each of the networks that these words name, far enough in to be none of its servers."""
    for span in filter(None, map(address_range, words)):
        size = int(span.last) - int(span.first) + 1
        start = min(offset, size // 2)
        tried = (str(span.first + step) for step in range(start, min(size, start + 8)))
        if real_addresses([str(span.first)]):
            yield from [address for address in tried if is_free(address)][:1]


class Clients:
    def __init__(self, networks: Networks, taken: Collection[str], senders: Collection[str]) -> None:
        """`taken` are the addresses of servers, in the lab or not. Those of the lab send from `senders`."""
        self._networks, self._taken, self._senders = networks, taken, senders
        self.strangers = [a for a in STRANGERS if a not in taken and not networks.holding(a)]

    def _is_free(self, address: str) -> bool:
        return address in self._senders or (address not in self._taken and self._networks.has_room(address))

    def _place(self, asker: Asker) -> bool:
        return not asker.client or (self._is_free(asker.client) and self._networks.add(asker.client))

    def choose(self, setup: Setup, own: Sequence[str], is_authority: bool) -> None:
        """`own` are the server's addresses. One that `is_authority` is not asked as a resolver."""
        access = setup.access
        access.own, access.networks = own, list(filter(None, map(self._networks.holding, own)))
        # A server that listens nowhere is asked all the same, and fails.
        places = [address for address in own if setup.listens(address)] or own[:1]
        words = list(access.entries)
        named = [word for word in words if any(addresses_in([word]))]
        unlisted = [a for a in self.strangers if not any(covers(word, a) for word in named)]
        strangers = list({":" in address: address for address in reversed(unlisted)}.values())
        words += map(str, access.networks) if access.counts_neighbours and not is_authority else ()
        listed = addresses_in(words, lambda address: address not in own and self._is_free(address))
        askers = [
            Asker(client, at)
            for client in dict.fromkeys([*strangers, *listed, *[""] * (not is_authority or not strangers)])
            for at in places
            if not client or (":" in client) == (":" in at)
        ]
        treated = {asker: treatment for asker in askers if (treatment := access.treat(asker))}
        if _is_for_loopback(setup, places[0], treated.values()):
            access.let_in(places[0])
            asker = Asker("", places[0])
            treated = {asker: access.treat(asker) or Treatment()}
        for view in setup.views:
            self._choose_for(view, treated, strangers)
        # Where the lab has let itself in, a stranger may be let in too.
        outside = (asker for asker in askers if asker.client in strangers and not setup.needs_lab_access)
        for asker in sorted(outside, key=lambda asker: ":" in asker.at)[:1]:
            if (refused := _refused(setup, access.treat(asker))) and self._place(asker):
                setup.refused[asker] = refused

    def _choose_for(self, view: View, treated: dict[Asker, Treatment], strangers: Sequence[str]) -> None:
        def rank(asker: Asker) -> tuple[object, ...]:
            """The one that gets most comes first. The server itself would show few mistakes in a list."""
            its = treated[asker]
            return (
                its.views[0] is not view,
                not its.recursion,
                len(its.hidden),
                not asker.client,
                ":" in asker.at,
            )

        able = sorted((asker for asker, treatment in treated.items() if view in treatment.views), key=rank)
        if not (first := next(filter(self._place, able), None)):
            what = f"the view {view.name} goes unchecked" if view.name else "it goes unchecked"
            view.setup.lacks(view.at, f"{what}: no address that the lab can ask from is let in by it")
            return
        its = treated[first]
        view.asker, view.recursive = first, its.recursion
        if its.views[0] is not view:
            view.questions.clear()
        chosen, left = [first], []
        for asker in (asker for asker in able if treated[asker].views[0] is view):
            # Where everyone gets the same, no list singles this client out.
            is_special = asker.client in strangers or all(
                treated.get(Asker(stranger, asker.at)) != treated[asker] for stranger in strangers
            )
            is_new = asker.client and is_special and all(asker.client != other.client for other in chosen)
            # At an anycast address, another server could answer a client in this one's place.
            is_shared = not asker.client and asker.at in self._networks.anycast and asker != first
            if is_new or is_shared or all(asker.at != other.at for other in chosen):
                if len(chosen) <= _MOST_OTHERS and self._place(asker):
                    chosen.append(asker)
                else:
                    left.append(asker.client if is_new else asker.at)
        for asker in chosen[1:]:
            zones = [zone for zone in view.all_zones if zone not in treated[asker].hidden | view.hidden]
            view.others[asker] = treated[asker].recursion, zones
        if left:
            view.setup.lacks(view.at, f"no check asks from or at {some(list(dict.fromkeys(left)))}")
        seen = [treated[asker].hidden for asker in able if asker.client in strangers]
        view.public = [zone for zone in view.zones if any(zone not in hidden for hidden in seen)]
        view.hide(its.hidden)
        for zone in sorted(its.hidden - {p.zone for p in view.policies} - {c.zone for c in view.catalogs}):
            view.setup.guessed.append(f"{plain(zone)} has no checks, as its allow-query refuses the client")


def _refused(setup: Setup, treatment: Treatment | None) -> list[Question]:
    """The questions that show if a stranger is let in further."""
    if treatment is None:
        return [Question(OUTSIDE, "TXT", rcode="NO REPLY")]
    zones = (zone for view in setup.views for zone in view.zones if PLAIN_NAME.fullmatch(zone))
    hidden = [Question(zone, "SOA", rcode="REFUSED") for zone in islice(zones, 0 if treatment.views else 1)]
    return [*hidden, Question(OUTSIDE, "TXT", rcode="REFUSED")] if treatment.refuses else []


def _is_for_loopback(setup: Setup, at: str, others: Collection[Treatment]) -> bool:
    """Whether it serves its own machine alone. The lab cannot ask from the loopback."""
    local = setup.access.treat(Asker("127.0.0.1", at))
    if not (local and local.views) or any(other.recursion for other in others):
        return False
    has_zones = any(view.all_zones for view in setup.views)
    return not any(other.views for other in others) or (local.recursion and not has_zones)
