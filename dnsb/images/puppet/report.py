"""An agent's report in a few lines, with the cause first. Every scalar in a report is text."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from dnsb.core.words import plural, some
from dnsb.interfaces.agent import Change, Run

Report = Mapping[str, Any]
_FATAL = ("Could not retrieve catalog from", "Failed to apply catalog", "Could not run")
# Facter goes on after these, and the last only repeats that something went wrong.
_ASIDE = re.compile(r"Facter|Error while resolving custom fact|Could not retrieve (fact|catalog; skipping)")
_UNSUITABLE = re.compile(r"Could not find a suitable provider for (\w+)|Provider (\w+) is not functional")
_CHANGE = re.compile(r"^change from .*? to .*? failed: ", re.DOTALL)
# The time, the host and the process id, before each of the journal's lines.
_STAMP = re.compile(r"(?m)^\w{3} +\d+ [\d:]{8} \S+ ([^\s\[:]+)(?:\[\d+\])?:")
_CHATTER = re.compile(
    r"journalctl log for |-- |(Reading|Building) .*\.\.\.|\(Reading database|Get:\d|Selecting previously"
    r"|Preparing to unpack|Unpacking |Processing triggers|systemd: Starting "
)
_SKIPPING = "Skipping because of failed dependencies"
_MOST_LINES = 16


def errors(report: Report) -> list[str]:
    return [log["message"] for log in report.get("logs") or () if log["level"] in ("err", "crit")]


def stopper(report: Report) -> str | None:
    """The error that ended a run before its resources."""
    logged = errors(report)
    fatal = [message for message in logged if message.startswith(_FATAL)]
    return next(iter(fatal or [message for message in logged if not _ASIDE.match(message)] or logged), None)


def failed(report: Report) -> list[Report]:
    statuses = report["resource_statuses"].values()
    return [status for status in statuses if "true" in (status["failed"], status.get("failed_to_restart"))]


def unsuitable(report: Report) -> dict[str, tuple[str, str]]:
    """By failed resource: its type, and the provider that cannot work, or "" if none of the type's can."""
    by_provider = {}
    for status in failed(report):
        if match := _UNSUITABLE.search(_reason(status, report)):
            by_provider[status["resource"]] = (status["resource_type"].lower(), match[2] or "")
    return by_provider


def summarize(report: Report, notes: Mapping[str, str] = {}, places: Mapping[str, str] = {}) -> Run:
    """By resource, `notes` has more that is known about it, and `places` a better place than its own."""
    broken = failed(report)
    changes = []
    for reference, status in report["resource_statuses"].items():
        news = [event["message"] for event in status["events"] if event["status"] in ("success", "noop")]
        if news and status not in broken:
            detail = _block(f"{reference}: {'; '.join(news)}", notes.get(reference, ""))
            changes.append(Change(names(status), detail))
    if not broken and report["status"] != "failed":
        return Run(True, len(changes), 0, "\n".join(change.detail for change in changes), changes)
    lines = []
    for status in broken:
        reference = status["resource"]
        place = places.get(reference) or place_of(status)
        lines.append(
            _block(f"{reference} failed{place}: {_reason(status, report)}", notes.get(reference, ""))
        )
    # Without a failed resource: such as a dependency cycle.
    lines = lines or [message for message in errors(report) if not _ASIDE.match(message)] or errors(report)
    if skipped := _dependants(report):
        lines.append(f"skipped {plural(len(skipped), 'dependent resource')}: {some(skipped, 4)}")
    return Run(False, len(changes), len(broken), "\n".join(lines), changes)


def _dependants(report: Report) -> list[str]:
    """The resources that were skipped for a failure. Only the log tells them from those of a schedule."""
    sources = [log["source"] for log in report.get("logs") or () if log["message"].startswith(_SKIPPING)]
    statuses = report["resource_statuses"].items()
    skipped = [reference for reference, status in statuses if status.get("skipped") == "true"]
    return [reference for reference in skipped if any(source.endswith(reference) for source in sources)]


def place_of(resource: Report) -> str:
    return f" (file: {resource['file']}, line: {resource['line']})" if resource.get("file") else ""


def _reason(status: Report, report: Report) -> str:
    reference = status["resource"]
    about_resource = re.compile(rf"(^|/){re.escape(reference)}(/\w+)?$")
    logs = [log for log in report.get("logs") or () if about_resource.search(log.get("source") or "")]
    said = [event["message"] for event in status["events"] if event["status"] == "failure"]
    # A failed refresh or an unsuitable provider leaves its reason only in the log.
    said = [message for message in said if message] or [
        log["message"] for log in logs if log["level"] == "err"
    ][-1:]
    if not said:
        kind = status["resource_type"].lower()
        about = re.compile(rf"(?i)\bprovider (for {kind}\b|'\w+' of {kind}\b)|prefetch {kind}\b")
        said = [message for message in errors(report) if about.search(message)][:1]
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
