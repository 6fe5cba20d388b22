"""All that the commands which run a lab report, as plain data. docs/reference/events.md lists it.

The terminal, the JSON result, JUnit, the HTML report, `--events` and `dnsb ui` are readers of this stream.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from dnsb.core.problems import Pos, Problem, Source

T = TypeVar("T")


class Location(NamedTuple):
    """A place in a file, with the text of its line. `end_column` is 0 if it runs to the line's end."""

    file: str
    line: int
    column: int
    end_column: int
    text: str

    @classmethod
    def of(cls, pos: Pos | None) -> Location | None:
        if pos is None:
            return None
        end = pos.end_column if pos.end_line == pos.line else 0
        return cls(pos.source.name, pos.line, pos.column, end, pos.source.line(pos.line))

    def as_pos(self) -> Pos:
        source = Source(self.file, "")
        source.known_lines[self.line] = self.text
        return Pos(source, self.line, self.column, self.line if self.end_column else 0, self.end_column)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class Diagnostic(NamedTuple):
    """A `Problem` without the rest of its file."""

    severity: Literal["error", "warning"]
    message: str
    hint: str | None
    location: Location | None

    @classmethod
    def of(cls, problem: Problem) -> Diagnostic:
        return cls(problem.severity, problem.message, problem.hint, Location.of(problem.pos))

    def as_problem(self) -> Problem:
        return Problem(self.severity, self.message, self.location and self.location.as_pos(), self.hint)


class Card(NamedTuple):
    """A service in a picture of the lab. `fill` and `tone` are colours."""

    name: str
    family: str
    fill: str
    tone: str
    role: str = ""
    software: str = ""
    address: str = ""
    facts: Mapping[str, Sequence[str]] = {}
    machine: str = ""
    # The service whose `count` has made it.
    copy_of: str = ""


class Relation(NamedTuple):
    """All edges of one kind between two cards. `subjects` are the zones that they are for."""

    kind: str
    source: str
    target: str
    subjects: Sequence[str]


class ServiceState(NamedTuple):
    """`state` is "ready", "starting", "unhealthy", "absent", or else the engine's word, such as "exited"."""

    name: str
    state: str
    exit_code: int | None = None
    # Whether its queries are heard. If that was tried in vain, `tap_error` says why.
    tapped: bool = False
    tap_error: str = ""


# The events. Each one's `type` is its class name, as in `check_result`.


class Built(NamedTuple):
    lab: str
    warnings: Sequence[Diagnostic]
    # What the lab runs in place of what the code asks for.
    stand_ins: Sequence[str] = ()


class Topology(NamedTuple):
    name: str
    network: str
    cards: Sequence[Card]
    relations: Sequence[Relation]


class Steps(NamedTuple):
    names: Sequence[str]


class Progress(NamedTuple):
    text: str


class Status(NamedTuple):
    """What is going on now, in one line or more. It replaces the last status; empty text clears that."""

    text: str


class Ready(NamedTuple):
    """`seconds` counts from before the build. The lists say what was done, and `reasons` why."""

    lab: str
    project: str
    seconds: float
    started: Sequence[str]
    recreated: Sequence[str]
    reloaded: Sequence[str]
    removed: Sequence[str]
    flushed: Sequence[str]
    reasons: Mapping[str, str]


class CheckStarted(NamedTuple):
    """Comes again for each further try. Both numbers count from 1."""

    number: int
    name: str
    attempt: int


class AgentsStarted(NamedTuple):
    nodes: Sequence[str]
    dry_run: bool


class AgentRun(NamedTuple):
    """`run` is "first" or "second" in a `converge` check, and else empty."""

    node: str
    run: str
    ok: bool
    changed: int
    failed: int
    detail: str
    changes: Sequence[str]
    seconds: float
    total: int | None = None
    skipped: Sequence[str] = ()
    # The agent's debug output, under `--verbose`.
    log: str = ""
    reboots: int = 0


class CodeWarning(NamedTuple):
    """What an agent or its compiler warned of. `place` is the user's `FILE:LINE`, if that is known."""

    node: str
    message: str
    place: str

    def __str__(self) -> str:
        return f"{self.place}{self.place and ': '}warning: {self.message}"


class NodeResult(NamedTuple):
    """What the check under way found on one node."""

    node: str
    ok: bool
    detail: str
    seconds: float


class Case(NamedTuple):
    """A control, an example or a step within the check under way. `place` is the user's `FILE:LINE`.

    "skipped" is the test's own choice. "not run" is dnsb's lack, and fails the check.
    """

    node: str
    name: str
    status: Literal["passed", "failed", "skipped", "not run"]
    detail: str = ""
    place: str = ""
    seconds: float = 0

    @property
    def ok(self) -> bool:
        return self.status in ("passed", "skipped")

    def __str__(self) -> str:
        head = f"{self.status} on {self.node}: {self.name}" + (f" ({self.place})" if self.place else "")
        return "\n  ".join([head, *self.detail.splitlines()])


class CompileResult(NamedTuple):
    """A listed node on one platform. `place` is the user's `FILE:LINE` of its first error."""

    node: str
    platform: str
    ok: bool
    resources: int
    warnings: Sequence[str]
    errors: Sequence[str]
    place: str = ""

    @property
    def label(self) -> str:
        return f"{self.node}@{self.platform}"

    @property
    def detail(self) -> str:
        return "\n".join(self.errors)


class CheckResult(NamedTuple):
    number: int
    name: str
    kind: str
    ok: bool
    detail: str
    seconds: float
    location: Location | None = None
    # Whether `detail` is worth printing even though the check passed.
    shows_result: bool = False
    tries: int = 1
    # The nodes that it judged, and those of them that earlier work may have changed.
    nodes: Sequence[str] = ()
    used: Sequence[str] = ()
    # How many states or resources its first runs had, and by node those that they left out.
    applied: int = 0
    skipped: Mapping[str, Sequence[str]] = {}
    warnings: Sequence[CodeWarning] = ()
    cases: Sequence[Case] = ()
    # The nodes that the code rebooted.
    rebooted: Sequence[str] = ()
    compiles: Sequence[CompileResult] = ()

    @property
    def account(self) -> str:
        """`detail`, and the cases that fail the check."""
        return "\n".join(filter(None, [self.detail, *(str(case) for case in self.cases if not case.ok)]))


class Summary(NamedTuple):
    """A round of checks is over. Fewer than `total` have run if a save cut it short."""

    lab: str
    total: int
    passed: int
    failed: int
    # The sums of what the checks covered. `used` has servers too.
    nodes: Sequence[str] = ()
    used: Sequence[str] = ()
    applied: int = 0


class Coverage(NamedTuple):
    """The user's code, by what its nodes have reached. Each item is its kind, its name and its place."""

    reached: Sequence[Sequence[str]]
    unreached: Sequence[Sequence[str]]


class Variants(NamedTuple):
    """These variants of a matrix are about to be tested."""

    names: Sequence[str]


class InVariant(NamedTuple):
    """An event of one variant's test. As JSON it is that event, with the field `variant`."""

    variant: str
    event: Any


class VariantResult(NamedTuple):
    """`passed` and `total` count checks; `cases` counts by status. `detail` names the first fault."""

    variant: str
    status: Literal["passed", "failed", "not run"]
    passed: int
    total: int
    cases: Mapping[str, int]
    seconds: float
    detail: str


class Renamed(NamedTuple):
    old: str
    new: str


class Error(NamedTuple):
    """`lab_unchanged` is set when a build fails under `watch`, which leaves the lab as it is."""

    problems: Sequence[Diagnostic]
    lab_unchanged: bool = False


class Waiting(NamedTuple):
    """`watch` waits for the next save."""


class Services(NamedTuple):
    """`links` has those in force, by service or subnet. With an `error`, nothing is known."""

    states: Sequence[ServiceState]
    links: Mapping[str, Mapping[str, Any]]
    error: str = ""


class Query(NamedTuple):
    """`source` and `target` are services, or else addresses. `at` is Unix time by the engine's clock."""

    number: int
    at: float
    source: str
    target: str
    name: str
    record_type: str
    transport: str


class Response(NamedTuple):
    """The reply to the query of this `number`. At an anycast address, `server` is the one that got it."""

    number: int
    server: str
    rcode: str
    summary: str
    records: Sequence[str]
    milliseconds: float


class Traffic(NamedTuple):
    """The queries that each service got in a second, and the services of which only a sample is shown."""

    rates: Mapping[str, int]
    sampled: Sequence[str]


class Finished(NamedTuple):
    """The last event."""

    result: Literal["ok", "failed", "interrupted"]
    seconds: float


Event = (
    Built | Topology | Steps | Progress | Status | Ready | CheckStarted | AgentsStarted | AgentRun
    | CodeWarning | NodeResult | Case | CompileResult | CheckResult | Summary | Coverage | Variants
    | InVariant | VariantResult | Renamed | Error | Waiting | Services | Query | Response | Traffic | Finished
)  # fmt: skip
Reader = Callable[[Event], None]


def with_texts(value: T, change: Callable[[str], str]) -> T:
    """An event, or a part of one, with `change` applied to each text."""

    def changed(part: Any) -> Any:
        if isinstance(part, tuple) and hasattr(part, "_asdict"):
            return type(part)(*map(changed, part))
        if isinstance(part, dict):
            return {key: changed(item) for key, item in part.items()}
        if isinstance(part, list | tuple):
            return list(map(changed, part))
        return change(part) if isinstance(part, str) else part

    result: T = changed(value)
    return result
