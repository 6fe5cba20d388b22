"""Explains the order of a run. The order itself is Salt's: nothing here sorts a state."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from dnsb.core.values import listed

Chunk = Mapping[str, Any]
_REQUISITES = (
    *("require", "watch", "onchanges", "onfail", "prereq"),
    *("require_any", "watch_any", "onchanges_any", "onfail_any", "onfail_all"),
)
_FIRST_AUTOMATIC = 10000


class StateRun(NamedTuple):
    id: str
    state: str
    fun: str
    name: str
    sls: str
    reason: str


class Requisite(NamedTuple):
    """Step number `before` must run before step number `after`. `kind` is the keyword as written."""

    before: int
    after: int
    kind: str


class RunOrder(NamedTuple):
    steps: list[StateRun]
    requisites: list[Requisite]


def explain(
    high: Mapping[str, Any], low: Sequence[Chunk], run: Mapping[str, Chunk], failhard: bool
) -> RunOrder:
    """From Salt's high data, its low data and the results of a mocked run."""
    by_tag = {
        "_|-".join(str(chunk[key]) for key in ("state", "__id__", "name", "fun")): chunk for chunk in low
    }
    # What has no chunk is a result that a state added itself, or a `listen` at the end of the run.
    tags = sorted((tag for tag in run if tag in by_tag), key=lambda tag: run[tag].get("__run_num__", 0))
    chunks = [by_tag[tag] for tag in tags]
    requisites = _requisites(chunks)
    steps = [
        StateRun(
            str(chunk["__id__"]),
            chunk["state"],
            chunk["fun"],
            str(chunk["name"]),
            chunk.get("__sls__", ""),
            reason,
        )
        for chunk, reason in zip(chunks, _reasons(high, chunks, requisites), strict=True)
    ]
    for number, chunk in enumerate(chunks):
        if chunk.get("failhard", failhard):
            steps[number] = steps[number]._replace(
                reason=f"{steps[number].reason}; failhard: a failure ends the run"
            )
    return RunOrder(steps, requisites)


def _requisites(chunks: Sequence[Chunk]) -> list[Requisite]:
    index: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, chunk in enumerate(chunks):
        for name in {str(chunk["__id__"]), str(chunk["name"])}:
            index["id"][name].append(number)
            index[chunk["state"]][name].append(number)
        for sls in {chunk.get("__sls__", ""), *chunk.get("__sls_included_from__", ())}:
            index["sls"][sls].append(number)
    kinds: dict[tuple[int, int], str] = {}
    # Salt has copied each `_in` form to the other state. The `_in` form comes second, so its name is kept.
    for kind in (*_REQUISITES, *(f"{kind}_in" for kind in _REQUISITES)):
        named_runs_first = kind.endswith("_in") == kind.startswith("prereq")
        for number, chunk in enumerate(chunks):
            for other in _named(chunk.get(kind), index):
                kinds[(other, number) if named_runs_first else (number, other)] = kind
    return [
        Requisite(before, after, kind) for (before, after), kind in sorted(kinds.items()) if before < after
    ]


def _named(references: Any, index: Mapping[str, Mapping[str, list[int]]]) -> Iterator[int]:
    """The steps that a requisite names, as `ID`, `MODULE: ID or name` or `sls: SLS`, with globs."""
    for reference in listed(references):
        for module, wanted in (reference if isinstance(reference, dict) else {"id": reference}).items():
            names = index.get(module.partition(".")[0], {})
            pattern = str(wanted)
            for name in [pattern] if pattern in names else (n for n in names if fnmatchcase(n, pattern)):
                yield from names[name]


def _reasons(high: Mapping[str, Any], chunks: Sequence[Chunk], requisites: list[Requisite]) -> Iterator[str]:
    # Where each step would stand if there were no requisites.
    place = [(chunk["order"], f"{chunk['state']}{chunk['name']}{chunk['fun']}") for chunk in chunks]
    needs: dict[int, list[Requisite]] = defaultdict(list)
    for link in requisites:
        needs[link.after].append(link)
    # A prereq tries out the state that it names, so that state's own requisites are needed as early.
    tried = [
        (inner, link.before)
        for link in requisites
        if link.kind.startswith("prereq")
        for inner in needs[link.after]
        if inner.before < link.before
    ]
    earliest = list(place)
    puller: dict[int, tuple[Requisite, int]] = {}
    for link, wanted_by in sorted([(link, link.after) for link in requisites] + tried, key=lambda p: -p[1]):
        if earliest[wanted_by] < earliest[link.before]:
            earliest[link.before] = earliest[wanted_by]
            puller[link.before] = link, wanted_by

    label = _labels(chunks)
    flags = _order_flags(high)
    sharing = Counter(chunk["order"] for chunk in chunks)
    for number, chunk in enumerate(chunks):
        if number in puller:
            link, wanted_by = puller[number]
            why = "" if wanted_by == link.after else f", which the prereq of {label[wanted_by]} tries out"
            yield f"{link.kind}: pulled forward to run before {label[link.after]}{why}"
            continue
        reason = _own_reason(chunk, flags, tied=sharing[chunk["order"]] > 1)
        late = [
            f"{label[link.before]} ({link.kind})"
            for link in needs[number]
            if place[link.before] > place[number]
        ]
        yield f"{reason}; waits for {', '.join(late)}" if late else reason


def _labels(chunks: Sequence[Chunk]) -> list[str]:
    """Each step's id, with its module where several steps share the id."""
    uses = Counter(chunk["__id__"] for chunk in chunks)
    return [f"{c['state']}:{c['__id__']}" if uses[c["__id__"]] > 1 else str(c["__id__"]) for c in chunks]


def _order_flags(high: Mapping[str, Any]) -> dict[tuple[str, str], Any]:
    """By id and module: the `order` that was written, or None for one that Salt gave."""
    declared = [
        (str(name), module, arguments)
        for states in (high, *high.get("__extend__", ()))
        for name, body in states.items()
        if isinstance(body, dict)
        for module, arguments in body.items()
        if isinstance(arguments, list) and not module.startswith("__")
    ]
    automatic = range(_FIRST_AUTOMATIC, _FIRST_AUTOMATIC + len(declared))
    flags = {}
    for name, module, arguments in declared:
        for argument in arguments:
            if isinstance(argument, dict) and "order" in argument:
                # Salt appends its own number after all else.
                given = argument is arguments[-1] and argument["order"] in automatic
                flags[name, module] = None if given else argument["order"]
    return flags


def _own_reason(chunk: Chunk, flags: Mapping[tuple[str, str], Any], tied: bool) -> str:
    key = str(chunk["__id__"]), chunk["state"]
    if key not in flags:
        return "tie: no order is set, so sorted by module, name and function"
    if tied:
        value = chunk["order"] if flags[key] is None else flags[key]
        return f"tie: shares order {value}, so sorted by module, name and function"
    if flags[key] is not None:
        return f"order: {flags[key]}"
    if includers := chunk.get("__sls_included_from__"):
        return f"include: {chunk['__sls__']} is included by {', which is included by '.join(includers)}"
    return "definition: in the order written"
