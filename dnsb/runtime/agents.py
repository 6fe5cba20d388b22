"""Salt minions and Puppet agents behind one interface, and the checks that are written against it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from dnsb.doc import Map, listed, to_plain
from dnsb.model import Lab, Service
from dnsb.problems import LabError, closest, error

if TYPE_CHECKING:
    from dnsb.runtime.checks import Outcome
    from dnsb.runtime.running import RunningLab

T = TypeVar("T")
# Software -> its roles that are agents. `dnsb.runtime.SOFTWARE` holds the `AGENT`.
_AGENT_ROLES = {"salt": ("minion", "masterless"), "puppet": ("agent",)}
# Each run takes about 100 MB and keeps a core busy.
_AT_ONCE = 8


class Run(NamedTuple):
    """`changed` and `failed` count states or resources. `detail` names them, or says what went wrong."""

    ok: bool
    changed: int = 0
    failed: int = 0
    detail: str = ""


class Agent(Protocol):
    """A method raises `LabError` where the system gives no answer, as for code that does not compile."""

    # Whether the order of a node's classes means anything.
    ordered_classes: bool

    def converge(self, running: RunningLab, service: Service, dry_run: bool) -> Run: ...

    def classes(self, running: RunningLab, service: Service) -> Mapping[str, Sequence[str]]:
        """The node's classes, by environment."""

    def order(self, running: RunningLab, service: Service) -> Sequence[Sequence[str]]:
        """The steps of a run, in order. Each is the names that it goes by, the usual one first."""


@runtime_checkable
class HasCatalog(Protocol):
    def catalog(self, running: RunningLab, service: Service) -> Mapping[str, Mapping[str, Any]]:
        """Each resource's parameters, by its reference: `File[/etc/motd]`."""


def is_agent(service: Service) -> bool:
    return any(role in _AGENT_ROLES.get(service.software or "", ()) for role in service.roles)


def agent_of(service: Service) -> Agent:
    agent: Agent = import_module(f"dnsb.runtime.{service.software}").AGENT
    return agent


def select_agents(lab: Lab, globs: Iterable[str] = ()) -> list[Service]:
    """The agents that match any glob; all of them if there is no glob. Other services are passed over."""
    agents = [service for service in lab.services.values() if is_agent(service)]
    if not agents:
        raise error("this lab has no Salt minion or Puppet agent")
    chosen: set[str] = set()
    for glob in globs:
        matches = [service.name for service in lab.select([glob]) if is_agent(service)]
        if not matches:
            raise error(f"no Salt minion or Puppet agent matches '{glob}'", glob)
        chosen.update(matches)
    return [service for service in agents if service.name in chosen or not chosen]


def converge(running: RunningLab, services: Sequence[Service], dry_run: bool) -> Iterator[tuple[str, Run]]:
    """Runs the agents in parallel, and yields each one's name and result in the order given."""
    return _each(services, partial(_run, running, dry_run=dry_run))


def _run(running: RunningLab, service: Service, dry_run: bool = False) -> Run:
    try:
        return agent_of(service).converge(running, service, dry_run)
    except LabError as failure:
        return Run(False, detail=_describe(failure))


def _each(services: Sequence[Service], work: Callable[[Service], T]) -> Iterator[tuple[str, T]]:
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        yield from zip((service.name for service in services), pool.map(work, services), strict=True)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _describe(failure: LabError) -> str:
    return "\n".join(
        (f"{p.pos}: " if p.pos else "") + p.message + (f"\nhint: {p.hint}" if p.hint else "")
        for p in failure.problems
    )


# Each of the following returns what is wrong with one node, or "".


def _converges(running: RunningLab, check: Map, service: Service) -> str:
    first = _run(running, service)
    if not first.ok:
        return f"expected a run that succeeds, got a failure\n{first.detail}"
    second = _run(running, service)
    if not second.ok:
        return f"expected a second run that succeeds, got a failure\n{second.detail}"
    if second.changed:
        return f"expected a second run with 0 changes, got {second.changed}\n{second.detail}"
    return ""


def _has_classes(running: RunningLab, check: Map, service: Service) -> str:
    agent = agent_of(service)
    by_environment = agent.classes(running, service)
    expected = [str(name) for name in listed(check["classes"])]
    environment = check.get("environment")
    # A minion can draw on several environments at once; naming one looks at that one alone.
    chosen = [names for name, names in by_environment.items() if environment in (None, name)]
    actual = [name for names in chosen for name in names]
    same = actual == expected if agent.ordered_classes else set(actual) == set(expected)
    if same and (chosen or environment is None):
        return ""
    got = ", ".join(f"{_list(names)} in {name}" for name, names in by_environment.items()) or "[]"
    return f"expected {_list(expected)}{f' in {environment}' if environment else ''}, got {got}"


def _runs_in_order(running: RunningLab, check: Map, service: Service) -> str:
    steps = agent_of(service).order(running, service)
    expected = [str(name) for name in listed(check["order"])]
    known = {name for step in steps for name in step}
    if missing := [name for name in expected if name not in known]:
        return f"expected {_list(expected)}, got a run without {_unknown(missing[0], known)}"
    # One name can stand for several steps; all of them must come before those of the next name.
    actual: list[str] = []
    for step in steps:
        name = next((name for name in reversed(step) if name in expected), None)
        if name is not None and actual[-1:] != [name]:
            actual.append(name)
    return "" if actual == expected else f"expected {_list(expected)}, got {_list(actual)}"


def _in_catalog(running: RunningLab, check: Map, service: Service) -> str:
    agent = agent_of(service)
    if not isinstance(agent, HasCatalog):
        raise error(f"only Puppet agents have a catalog, and this node runs {service.software}")
    resources = agent.catalog(running, service)
    reference = _canonical(check["catalog"])
    if reference not in resources:
        return f"expected {reference}, got a catalog without {_unknown(reference, resources)}"
    wrong = []
    for name, expected in (check.get("params") or {}).items():
        actual = resources[reference].get(name)
        if _comparable(expected) != _comparable(actual):
            got = "no such parameter" if actual is None else repr(actual)
            wrong.append(f"expected {name} = {to_plain(expected)!r}, got {got}")
    return "\n".join(wrong)


def _canonical(reference: str) -> str:
    """`file['/x']` as a catalog spells it: `File[/x]`."""
    kind, bracket, title = reference.removesuffix("]").partition("[")
    if len(title) > 1 and title[0] == title[-1] and title[0] in "'\"":
        title = title[1:-1]
    return f"{'::'.join(part.capitalize() for part in kind.split('::'))}[{title}]" if bracket else reference


def _comparable(value: Any) -> Any:
    """Scalars as text, since a lab file does not say whether `80` is a number."""
    if isinstance(value, dict):
        return {str(key): _comparable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_comparable(item) for item in value]
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)


def _list(names: Iterable[str]) -> str:
    return f"[{', '.join(names)}]"


def _unknown(name: str, known: Collection[str]) -> str:
    match = closest(name, known)
    return f"'{name}'" + (f" (did you mean '{match}'?)" if match else "")


def _check(fault: Callable[[RunningLab, Map, Service], str], running: RunningLab, check: Map) -> Outcome:
    from dnsb.runtime.checks import Outcome

    def attempt(service: Service) -> str:
        try:
            return fault(running, check, service)
        except LabError as failure:
            return _describe(failure)

    services = select_agents(running.lab, listed(check.get("converge") or check["node"]))
    faults = [f"{name}: {found}".rstrip() for name, found in _each(services, attempt) if found]
    # Another try would pass code that needs several runs, which is just what `converge` is there to find.
    final = fault is _converges
    return Outcome(not faults, "\n".join(faults) or ", ".join(s.name for s in services), final=final)


CHECKS: dict[str, Callable[[RunningLab, Map], Outcome]] = {
    "converge": partial(_check, _converges),
    "classes": partial(_check, _has_classes),
    "order": partial(_check, _runs_in_order),
    "catalog": partial(_check, _in_catalog),
}
