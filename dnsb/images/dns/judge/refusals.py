"""Asks a server's checker which of the user's zones it refuses, and traces its reasons to their lines."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from dnsb.context import Context
from dnsb.core.container import ContainerSpec, JudgedZone, Refusal
from dnsb.core.inputs import display
from dnsb.core.problems import LabError, Pos, Problems, error, position
from dnsb.core.words import quoted
from dnsb.runtime import config_errors
from dnsb.runtime.running import RunningLab

_SECONDS = 600
_NO_CHECKER = 127
_MOST_LINES = 5
_SEARCHED_LINES = 20_000
# After what it says of a zone, the script prints one of these. The forms are those of named-checkconf.
_REFUSED = re.compile(r"(?!zone )(?P<view>[^/]+)/(?P<zone>\S+)/(?:IN|CH|HS): ")
_LOADED = re.compile(r"zone \S+: loaded")
_PREFIX = re.compile(
    r"(?:\[[^\]]*\] (?:nsd-checkzone|unbound-checkconf)\[[\d:]+\]:? )?(?:error: |\[Error\] )?(?:dns_\w+: )?"
    r"(?:.* from file '[^']+': |zone \S+/IN: |\[\S+\.\] (?:zone loader, |check, )?)?"
)
# Remarks, and lines that only sum up.
_NO_REASON = re.compile(
    r"(?:^|\] )(?:warning|notice|info|fatal error):|ignoring out-of-zone|TTL set to|no TTL specified"
    r"|SOA lookup failed|has \d+ errors$"
    r"|not loaded due to errors|failed to (?:load zone|check zone file \(failed)|error parsing zonefile"
)


def of_running_server(running: RunningLab, service: str) -> list[Refusal]:
    """Those of the checker, and those that only the server's log shows."""
    found = refusals(running, service)
    return [*found, *_logged(running, service, {refusal.zone for refusal in found})]


def refusals(running: RunningLab, service: str) -> list[Refusal]:
    """One for each zone and view. The server need not run."""
    spec = running.specs[service]
    if not spec.judge:
        return []
    result = running.exec(service, spec.judge, timeout=_SECONDS)
    if result.code == _NO_CHECKER:
        running.warn(service, f"the zone files of '{service}' are not judged: {result.output.strip()}")
        return []
    if result.code:
        said = quoted(result.output.strip().splitlines()[-10:])
        raise error(f"the checker of '{service}' failed{said}", spec.service.pos)
    judged: dict[tuple[str, str], JudgedZone] = {}
    for zone in spec.judged:
        judged.setdefault((zone.name, zone.view), zone)
    known = {zone.name for zone in spec.zones}
    found: dict[tuple[str, str], Refusal] = {}
    for name, view, lines in _verdicts(result.stdout):
        # What only the lab's rules wrote may be broken on purpose, and the build has warned of it.
        if (name, view) not in found and ((name, view) in judged or name not in known):
            zone = judged.get((name, view)) or JudgedZone(name, "", spec.service.pos, view)
            found[name, view] = _refusal(running, spec, zone, lines)
    return list(found.values())


def _verdicts(output: str) -> Iterator[tuple[str, str, list[str]]]:
    """Each refused zone and its view, with all that was said of it."""
    lines: list[str] = []
    for line in output.splitlines():
        if verdict := _REFUSED.match(line):
            view = "" if verdict["view"] == "_default" else verdict["view"]
            yield f"{verdict['zone'].lower().rstrip('.')}.", view, lines or [line[verdict.end() :]]
        lines = [] if verdict or _LOADED.match(line) else [*lines[:100], line]


def _logged(running: RunningLab, service: str, refused: Collection[str]) -> Iterator[Refusal]:
    """named has limits that its checker lacks, such as the number of records at a name."""
    spec = running.specs[service]
    zones = [zone for zone in spec.judged if not zone.alone and _plain(zone) not in refused]
    if spec.service.software != "bind" or not zones:
        return
    log = running.logs(service, _SEARCHED_LINES)
    for zone in zones if "not loaded due to errors" in log else ():
        name = re.escape(f"{_plain(zone)}/IN/{zone.view}".rstrip("/"))
        lines = re.findall(rf"(?i)zone {name}(?: \(\w+\))?: (.*)", log)
        # The log goes back to before the last reload.
        verdicts = [line for line in lines if line.startswith(("loaded serial", "not loaded"))]
        if verdicts and verdicts[-1].startswith("not loaded"):
            yield _refusal(running, spec, zone, list(dict.fromkeys(lines)))


def _plain(zone: JudgedZone) -> str:
    return zone.name[:-1] or "."


def _refusal(running: RunningLab, spec: ContainerSpec, zone: JudgedZone, said: Sequence[str]) -> Refusal:
    # A relative name fits the files of several views, so this zone's comes first.
    origins = sorted(spec.origins, key=lambda origin: origin.path != zone.file)
    own = next((origin for origin in origins if origin.path == zone.file), None)
    lines = [line for line in said if not _NO_REASON.search(line)] or said
    located = list(config_errors.complaints("\n".join(lines), origins))
    if located:
        pos: Pos | None = located[0][1]
        reasons = [
            text if str(at) == str(pos) else f"{at.source.name}:{at.line}: {text}" for text, at in located
        ]
    else:
        reasons = [_PREFIX.sub("", line, count=1) for line in lines]
        pos = config_errors.place_of(own, 0) if own else zone.pos
    reason = "\n".join(list(dict.fromkeys(reasons))[:_MOST_LINES])
    for origin in sorted(origins, key=lambda origin: -len(origin.path)):
        reason = reason.replace(origin.path, display(Path(origin.source)))
    # NSD names the line after the last for what it finds in the zone as a whole.
    if own and pos and not (located and pos.source.line(pos.line).strip()):
        pos = _record_named(reason, zone, config_errors.place_of(own, 0), running.context) or pos
    if pos and (hint := config_errors.encoding_hint(pos)):
        reason += f"\n{hint}"
    return Refusal(spec.service.name, _plain(zone), zone.view, reason, pos)


def _record_named(reason: str, zone: JudgedZone, top: Pos, context: Context) -> Pos | None:
    """For a reason without a line: the last record of the name in it, or else one that leads to that name."""
    from dnsb.images.dns.zones import zonefile

    # Neither a file's name nor "zone NAME" means a record.
    text = re.sub(r"(?i)\bzone[ =](?:for |configured as )?'\S+|\S*/\S*", "", reason)
    words = (f"{word.lower().rstrip('.')}." for word in re.findall(r"[\w*\\.-]+", text))
    if name := next((word for word in words if f".{word}".endswith(f".{zone.name}")), None):
        lenient = Context(context.lab, Problems(), context.inputs, context.state, context.now)
        with suppress(LabError):
            records = list(zonefile.read(top.source, zone.name, lenient))
            named = [r for r in records if r.name == name] or [r for r in records if r.data.endswith(name)]
            return position(named[-1].at) if named else None
    return None
