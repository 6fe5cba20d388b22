"""Which machine each service runs on. It keeps that from one build to the next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from dnsb.core.inputs import Inputs
from dnsb.core.model import Lab, Service
from dnsb.core.problems import Problems, suggest
from dnsb.core.words import some
from dnsb.images.agents.capacity import memory_of
from dnsb.output.state import State
from dnsb.targets.generate import colocated

# Services that must be on one machine, and why.
Group = tuple[list[Service], str]


def placed(lab: Lab, state: State, inputs: Inputs, problems: Problems) -> Lab:
    machines = lab.machines
    if not machines:
        for service in lab.services.values():
            if service.pinned_to:
                at = service.key_pos("machine")
                problems.warn("'machine' does nothing, since the lab has no 'machines'", at)
        return lab
    if problems.errors:
        return lab
    kept = state.section("machines")
    chosen: dict[str, str] = {}
    waiting = []
    for group, why in _groups(lab, inputs):
        earlier = (kept[service.name] for service in group if kept.get(service.name) in machines)
        if machine := _asked(group, why, machines, problems) or next(earlier, None):
            chosen.update((service.name, machine) for service in group)
        else:
            waiting.append(group)
    _spread(waiting, chosen, lab)
    moved = [name for name, machine in chosen.items() if kept.get(name, machine) != machine]
    if unasked := [name for name in moved if not lab.services[name].pinned_to]:
        hint = "a service moves if its machine is no longer in the lab, or to stay with another service"
        problems.warn(f"these move to another machine, without their disks: {some(unasked)}", None, hint)
    kept.update(chosen)
    services = {name: service._replace(machine=chosen[name]) for name, service in lab.services.items()}
    return lab._replace(services=services)


def _groups(lab: Lab, inputs: Inputs) -> Iterable[Group]:
    groups: dict[str, Group] = {name: ([service], "") for name, service in lab.services.items()}
    for first, second, why in colocated(lab, inputs) if len(lab.machines) > 1 else ():
        larger, smaller = sorted((groups[first], groups[second]), key=lambda group: -len(group[0]))
        if larger is not smaller:
            larger[0].extend(smaller[0])
            whole = larger if larger[1] else (larger[0], why)
            groups.update((service.name, whole) for service in (smaller[0] if whole is larger else whole[0]))
    return {id(group): group for group in groups.values()}.values()


def _asked(group: Sequence[Service], why: str, machines: Mapping[str, str], problems: Problems) -> str | None:
    """The machine that the lab file gives any of them."""
    first = None
    for service in group:
        if not (machine := service.pinned_to):
            continue
        if machine not in machines:
            problems.error(f"no machine named '{machine}'", machine, suggest(machine, machines))
        elif (first := first or service).pinned_to != machine:
            message = f"'{service.name}' and '{first.name}' must be on one machine, because of {why}"
            problems.error(message, machine, f"'{first.name}' is on '{first.pinned_to}'")
    if first is None and why and len({_family(service) for service in group}) < len(group):
        names = some([service.name for service in group])
        problems.warn(f"{names} are not spread over the machines, because of {why}", group[0].pos)
    return str(first.pinned_to) if first else None


def _family(service: Service) -> str:
    """What the copies of one `count` have in common."""
    return service.name.rpartition("-")[0] + "-" if service.number is not None else service.name


def _spread(groups: Sequence[list[Service]], chosen: dict[str, str], lab: Lab) -> None:
    """The largest first, each to the emptiest machine; but one that lacks a copy of a `count` goes first."""
    load: Counter[str] = Counter()
    present = set()

    def put(service: Service, machine: str) -> None:
        chosen[service.name] = machine
        load[machine] += memory_of(service) if service.starts else 0
        present.add((_family(service), machine))

    for name, machine in list(chosen.items()):
        put(lab.services[name], machine)
    machines = list(map(str, lab.machines))
    for group in sorted(groups, key=lambda group: -sum(map(memory_of, group))):
        family = _family(group[0])
        best = min(((family, name) in present, load[name], at) for at, name in enumerate(machines))
        for service in group:
            put(service, machines[best[-1]])
