"""The rule `octodns`: the zones that octoDNS makes of its YAML, at each build.

It runs in a process of its own, with none of the user's environment, on copies of the files that were read.
"""

from __future__ import annotations

import glob
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dnsb.core.inputs import Inputs, display
from dnsb.core.problems import Pos, Problems, Source, error
from dnsb.core.scratch import temporary_folder
from dnsb.images.dns.zones import names, rdata, zonefile
from dnsb.images.dns.zones.names import Invalid, plain
from dnsb.images.dns.zones.rules import Rule
from dnsb.images.dns.zones.zone import Record

if TYPE_CHECKING:
    from dnsb.context import Context

_WORKER = "from dnsb.images.dns.zones.octodns_worker import main; main()"
_VALUE = r"""[ \t]+(?:&\S+[ \t]+)?(?:"([^"\n]*)"|'([^'\n]*)'|([^\s,\]}#]+))"""
_INCLUDE = re.compile(rf"!include{_VALUE}")
_DIRECTORY = re.compile(rf"\bdirectory:{_VALUE}")
_COMMENT = re.compile(r"(?m)^[ \t]*#.*")
_PLACE = re.compile(r"""(?:,? in "|, )(?P<path>[^\n",]+)"?, line (?P<line>\d+), column (?P<column>\d+)""")
_PROVIDERS_TYPE = re.compile(r"""\btype["']?:\s*["']?(\w+/\w+)""")
# The provider makes up the answers for these.
_NOT_DNS = re.compile(r"ALIAS|URLFWD|.*/.*")
_SECONDS = 600


class OctodnsZones(NamedTuple):
    zones: Mapping[str, Sequence[Record]]
    # A sentence each: what the lab can do without, and what it then lacks.
    unused: Sequence[str]
    lacking: Sequence[str]


def records(rule: Rule, context: Context) -> Mapping[str, Sequence[Record]]:
    """By zone: the config's zones at and below that of the rule."""
    at = rule.at(rule.words[0])
    config = context.inputs.locate(zonefile.unquoted(rule.words[0]), at)
    done = context.shared(_compiled_configs)
    if config not in done:
        done[config] = compile_config(config, context.inputs, context.problems, at)
        for sentence in done[config].lacking:
            context.problems.warn(sentence, at)
    zones = {name: zone for name, zone in done[config].zones.items() if names.within(name, rule.zone)}
    if not zones:
        raise error(f"'{display(config)}' has no zone from YAML at or below {plain(rule.zone)}", at)
    return zones


def _compiled_configs(context: Context) -> dict[Path, OctodnsZones]:
    return {}


def compile_config(config: Path, inputs: Inputs, problems: Problems, at: object = None) -> OctodnsZones:
    if not find_spec("octodns"):
        hint = "install it beside dnsb: pip install 'octodns>=1.22'"
        raise error(f"'{display(config)}' needs octoDNS, which is not installed", at, hint)
    sources: dict[Path, Source] = {}
    _gather(config, inputs, sources, at)
    folders = [folder for source in sources.values() for folder in _values(_DIRECTORY, source)]
    root = _working_folder(config, folders, inputs)
    for folder in folders:
        for path in _zone_files(root, folder, inputs):
            _gather(path, inputs, sources, at)
    types = sorted({kind for source in sources.values() for kind in _PROVIDERS_TYPE.findall(source.text)})
    with temporary_folder("octodns") as scratch:
        for path in sources:
            copy = scratch / path.relative_to("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(inputs.file(path).data)
        done = subprocess.run(
            [sys.executable, "-X", "utf8", "-c", _WORKER, os.path.relpath(config, root), *types],
            cwd=scratch / root.relative_to("/"),
            env={"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            capture_output=True,
            timeout=_SECONDS,
        )
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise error(f"octoDNS did not run: {reason}", at, "dnsb needs octoDNS 1.22 or later")
    result = json.loads(done.stdout)

    def place(text: str) -> Pos | None:
        match = _PLACE.search(text)
        source = match and sources.get(Path(os.path.normpath(root / match["path"])))
        return Pos(source, int(match["line"]), int(match["column"])) if match and source else None

    if reason := result.get("error"):
        said = " ".join(_PLACE.sub("", reason).replace("\n  - ", ": ", 1).replace("\n  - ", "; ").split())
        raise error(f"octoDNS rejects this: {said}", place(reason) or Pos(sources[config], 1))
    zones: dict[str, list[Record]] = {}
    for zone, rows in result["zones"].items():
        sets = [_RecordSet(*row) for row in rows]
        shared = {row.name for row in sets if row.kind != "CNAME"}
        records = zones[names.absolute(zone)] = []
        for row in sets:
            # octoDNS lets it pass only as `lenient`, for a provider that answers with the target's addresses.
            is_flattened = row.kind == "CNAME" and row.name in shared
            if is_flattened or _NOT_DNS.fullmatch(row.kind):
                what = f"the {row.kind} of {plain(row.name)}{' beside other data' * is_flattened}"
                problems.warn(f"only a provider can serve {what}, so the lab lacks it", place(row.place))
            else:
                records += _records(row, place(row.place), problems)
    return OctodnsZones(zones, result["unused"], result["lacking"])


class _RecordSet(NamedTuple):
    name: str
    kind: str
    ttl: int
    data: list[str]
    is_dynamic: bool
    place: str


def _records(row: _RecordSet, at: Pos | None, problems: Problems) -> Iterator[Record]:
    if row.is_dynamic:
        problems.warn(f"only a provider follows these rules, so {plain(row.name)} has its default values", at)
    for text in row.data:
        try:
            words = [names.escaped(word) for word in re.findall(rdata.WORD, text)]
            kind, data = rdata.parse(row.kind, words, names.ROOT)
            yield Record(names.absolute(row.name), kind, row.ttl, data, at)
        except Invalid as failure:
            problems.error(failure.message, at, failure.hint)


def _values(pattern: re.Pattern[str], source: Source) -> list[str]:
    values = ["".join(groups) for groups in pattern.findall(_COMMENT.sub("", source.text))]
    if absolute := next((value for value in values if value.startswith(("/", "~"))), None):
        line = source.text.count("\n", 0, source.text.index(absolute)) + 1
        hint = "with a relative path, dnsb can follow its edits and its history"
        raise error(f"'{absolute}' is not a path within the repository", Pos(source, line), hint)
    return values


def _gather(path: Path, inputs: Inputs, sources: dict[Path, Source], at: object) -> None:
    """Reads a file and what it includes. One that is missing is for octoDNS to name."""
    if path not in sources and inputs.kind(path) == "file":
        sources[path] = inputs.source(path, at, "replace")
        for name in _values(_INCLUDE, sources[path]):
            _gather(Path(os.path.normpath(path.parent / name)), inputs, sources, at)


def _zone_files(root: Path, folder: str, inputs: Inputs) -> list[Path]:
    """A zone is one file, or a folder of them that has the zone's name."""
    top = glob.escape(os.path.normpath(root / folder))
    return [Path(path) for pattern in ("*.yaml", "*.*/*.yaml") for path in inputs.glob(f"{top}/{pattern}")]


def _working_folder(config: Path, folders: Sequence[str], inputs: Inputs) -> Path:
    """Its paths start where octoDNS is run, which no file says. It is where they lead to zones."""
    for root in config.parents[:3]:
        files = (path for folder in folders for path in _zone_files(root, folder, inputs) if path != config)
        if any("." in path.stem or path.parent.name.endswith((".", ".split", ".d")) for path in files):
            return root
    return config.parent
