"""The addresses from which a service's packets arrive, in a lab with subnets."""

from __future__ import annotations

from collections.abc import Iterator

from dnsb.core.model import Interface, Service
from dnsb.core.routing import Routing, onward


def masks(routing: Routing, start: str, goal: str) -> list[Interface | None]:
    """For each way from one subnet to another, the shortest first: the router's place that hides the sender.

    None stands for a way without NAT.
    """
    states: list[tuple[str, Interface | None]] = [(start, None)]
    seen = set(states)
    for here, mask in states:
        for router in routing.routers[here] if here != goal else ():
            # No way leads through a router twice.
            for place in () if mask in router.subnets else router.subnets:
                hides = here in router.nat and place.network not in router.nat
                state = place.network, place if hides else mask
                is_on = place.network in onward(router, here) and place.network not in (start, here)
                if is_on and state not in seen:
                    seen.add(state)
                    states.append(state)
    return [mask for here, mask in states if here == goal]


def sources(routing: Routing, sender: Service, receiver: Service) -> list[str]:
    """All that `receiver` may see as the address of `sender`, whichever links are cut."""

    def on_each_way() -> Iterator[str]:
        for own in sender.subnets:
            for theirs in receiver.subnets:
                for mask in masks(routing, own.network, theirs.network):
                    yield from filter(None, (mask.address, mask.address6) if mask else own.addresses)

    return list(dict.fromkeys(on_each_way())) if sender.subnets else sender.addresses
