"""What observer.rb saw of a run, in a few lines, with the cause first."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from dnsb.core.words import plural, some
from dnsb.images.puppet.logs import ERRORS, Entry
from dnsb.interfaces.agent import Change, Run

Report = Mapping[str, Any]
_FATAL = ("Could not retrieve catalog from", "Failed to apply catalog", "Could not run")
# The notices of an agent that is disabled, or busy.
_REFUSED = re.compile(r"Skipping run of|Run of .* already in progress|Exiting now because")
# Each only repeats that something went wrong.
_REPEATS = re.compile(
    r"Could not retrieve catalog; skipping|Failed to apply catalog: One or more resource dep"
)
_UNSUITABLE = re.compile(r"Could not find a suitable provider for (\w+)|Provider (\w+) is not functional")
_CHANGE = re.compile(r"^change from .*? to .*? failed: ", re.DOTALL)
# The time, the host and the process id, before each of the journal's lines.
_STAMP = re.compile(r"(?m)^\w{3} +\d+ [\d:]{8} \S+ ([^\s\[:]+)(?:\[\d+\])?:")
_CHATTER = re.compile(
    r"journalctl log for |-- |(Reading|Building) .*\.\.\.|\(Reading database|Get:\d|Selecting previously"
    r"|Preparing to unpack|Unpacking |Processing triggers|systemd: Starting "
)
_JOURNAL = re.compile(r"\njournalctl log for (\S+):.*", re.DOTALL)
_MOST_LINES = 16
# No run applies these.
_NOT_COUNTED = ("Class", "Filebucket", "Schedule", "Stage")
_WHY_SKIPPED = {
    "skip_tags": "the agent's 'skip_tags' leave it out",
    "tags": "the agent's 'tags' leave it out",
    "schedule": "it is outside its schedule",
    "period": "its schedule allows no other run yet",
    "device": "it is for a network device",
    "noop": "it would change, but is set to 'noop'",
}


def errors(report: Report) -> list[Entry]:
    return [log for log in report["logs"] if log["level"] in ERRORS and not _REPEATS.match(log["message"])]


def stopper(report: Report) -> str:
    """What ended a run before its resources."""
    if "failure" in report:
        return str(report["failure"])
    logged = [log["message"] for log in errors(report)]
    fatal = [message for message in logged if message.startswith(_FATAL)]
    if fatal and "No more routes" in fatal[0]:
        # Only the first error says why.
        fatal = [message for message in logged if message.startswith("Connection to")] or fatal
    refused = [log["message"] for log in report["logs"] if _REFUSED.match(log["message"])]
    unexplained = f"the agent exited with status {report['exit_status']}\n{report['said']}".strip()
    return next(iter(fatal or refused or logged[-1:]), unexplained)


def failed(report: Report) -> list[Report]:
    statuses = report["resource_statuses"].values()
    return [status for status in statuses if status["failed"] or status["failed_to_restart"]]


def other_errors(report: Report) -> list[Entry]:
    """Those of the agent that no failed resource accounts for."""
    broken = failed(report)
    sources = [_source_of(status) for status in broken]
    reasons = "\n".join(_reason(status, report) for status in broken)
    return [
        log
        for log in errors(report)
        if log["message"].partition("\nWrapped exception:")[0] not in reasons
        and not any(source.search(log["source"]) for source in sources)
    ]


def failed_units(report: Report) -> dict[str, str]:
    """By failed resource: the unit whose journal Puppet quotes."""
    matches = {status["resource"]: _JOURNAL.search(_reason(status, report)) for status in failed(report)}
    return {reference: match[1] for reference, match in matches.items() if match}


def unsuitable(report: Report) -> dict[str, tuple[str, str]]:
    """By failed resource: its type, and the provider that cannot work, or "" if none of the type's can."""
    by_provider = {}
    for status in failed(report):
        if match := _UNSUITABLE.search(_reason(status, report)):
            by_provider[status["resource"]] = (status["resource_type"].lower(), match[2] or "")
    return by_provider


def summarize(
    report: Report,
    notes: Mapping[str, str] = {},
    places: Mapping[str, str] = {},
    faults: Sequence[str] = (),
    by_tags: bool = False,
) -> Run:
    """By resource, `notes` has more that is known about it, and `places` a better place than its own.

    `faults` fail the run, though they are no resource's. `by_tags` is for a run of chosen tags.
    """
    broken, statuses = failed(report), report["resource_statuses"]
    why_skipped = dict(report["skipped"])
    # In a dry run every change is held back. In another, one that is held back is no change.
    news_states = ("success", "noop") if report["noop"] else ("success",)
    changes = []
    for reference, status in statuses.items():
        if status in broken:
            continue
        if news := [event["message"] for event in status["events"] if event["status"] in news_states]:
            changes.append(Change(names(status), _block(f"{reference}: {'; '.join(news)}", "")))
        elif any(event["status"] == "noop" for event in status["events"]):
            why_skipped[reference] = "noop"
    # The others are Puppet's own, or were generated, as the files below a recursive one are.
    users = [
        reference
        for reference, status in statuses.items()
        if status["resource_type"] not in _NOT_COUNTED and (reference in report["declared"] or status["file"])
    ]
    total = sum(why_skipped.get(reference) not in ("skip_tags", "tags", "schedule") for reference in users)
    skipped = [
        f"{reference}{place_of(statuses[reference])}: {_WHY_SKIPPED[why_skipped[reference]]}"
        for reference in users
        if why_skipped.get(reference) in _WHY_SKIPPED and not (by_tags and why_skipped[reference] == "tags")
    ]
    lines = []
    for status in broken:
        reference = status["resource"]
        place, reason = places.get(reference) or place_of(status), _reason(status, report)
        note = notes.get(reference, "")
        lines.append(
            _block(f"{reference} failed{place}: {_JOURNAL.sub('', reason) if note else reason}", note)
        )
    lines += [_block(fault, "") for fault in faults]
    if not lines and (report["status"] == "failed" or report["exit_status"] not in (0, 2)):
        lines.append(stopper(report))
    if not lines:
        detail = "\n".join(change.detail for change in changes)
        return Run(True, len(changes), 0, detail, changes, total, skipped)
    if dependants := [reference for reference in users if why_skipped.get(reference) == "dependency"]:
        lines.append(f"skipped {plural(len(dependants), 'dependent resource')}: {some(dependants, 4)}")
    # Of a run that ended early, the report has only some resources.
    counted = total if report["transaction_completed"] else None
    return Run(False, len(changes), len(broken), "\n".join(lines), changes, counted, skipped)


def place_of(resource: Report) -> str:
    return f" (file: {resource['file']}, line: {resource['line']})" if resource.get("file") else ""


def _source_of(status: Report) -> re.Pattern[str]:
    return re.compile(rf"(^|/){re.escape(status['resource'])}(/\w+)?$")


def _reason(status: Report, report: Report) -> str:
    about_resource = _source_of(status)
    logs = [log for log in report["logs"] if about_resource.search(log["source"])]
    said = [event["message"] for event in status["events"] if event["status"] == "failure"]
    # A failed refresh or an unsuitable provider leaves its reason only in the log.
    said = [message for message in said if message] or [
        log["message"] for log in logs if log["level"] == "err"
    ][-1:]
    if not said:
        kind = status["resource_type"].lower()
        about = re.compile(rf"(?i)\bprovider (for {kind}\b|'\w+' of {kind}\b)|prefetch {kind}\b")
        said = [log["message"] for log in errors(report) if about.search(log["message"])][:1]
    # What a failed command printed.
    output = [
        log["message"] for log in logs if log["level"] == "notice" and log["source"].endswith("/returns")
    ]
    return "\n".join(
        ["; ".join(_CHANGE.sub("", message) for message in said) or "Puppet gave no reason", *output]
    )


def _block(text: str, note: str) -> str:
    """The first line, and below it what a program said, without its chatter."""
    first, *rest = _STAMP.sub(r"\1:", f"{text}\n{note}").splitlines()
    kept = [line.rstrip() for line in rest if line.strip() and not _CHATTER.match(line)]
    if len(kept) > _MOST_LINES:
        half = _MOST_LINES // 2
        kept = [*kept[:half], f"... {plural(len(kept) - _MOST_LINES, 'more line')}", *kept[-half:]]
    return "\n  ".join([first, *kept])


def names(status: Report) -> Sequence[str]:
    """A resource as reports spell it, as manifests do, and then the classes and defined types around it."""
    spellings = [status["resource"], f"{status['resource_type']}['{status['title']}']"]
    for outer in status["containment_path"][:-1]:
        spellings += [outer] if "[" in outer else [f"Class[{outer}]", f"Class[{outer.lower()}]"]
    return spellings
