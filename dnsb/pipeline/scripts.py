"""Stages 3 and 11, and `post`: the user's scripts, for the whole lab and then for each service."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dnsb.core.problems import Problems, error
from dnsb.core.schema import conform
from dnsb.core.values import Map, Text, from_plain, listed, to_plain
from dnsb.pipeline.check_keys import check_lab
from dnsb.pipeline.job import Job
from dnsb.pipeline.lab_schema import LAB_KEYS
from dnsb.pipeline.load.list_forms import as_mappings
from dnsb.pipeline.results import builds_of


def setup(job: Job, doc: Map) -> Map:
    return edit(job, check_lab(doc), "setup", ("include",))


def edit(job: Job, doc: Map, phase: str, forbidden: tuple[str, ...]) -> Map:
    """Runs the scripts of a phase that may change the lab, but not add the `forbidden` keys."""
    for script in scripts_of(doc, phase):
        doc = check_lab(as_mappings(_edited(job, script, phase, doc, None), job.problems))
        for config in (doc, *builds_of(doc).values()):
            _forbid(config, forbidden, phase, script)
    builds, edited = builds_of(doc), {}
    for name, config in builds.items():
        for script in scripts_of(config, phase):
            config = edited[name] = _edited(job, script, phase, config, name)
            _forbid(config, forbidden, phase, script)
    return doc.put("builds", Map({**builds, **edited}, builds.pos)) if edited else doc


def restrict(job: Job, doc: Map) -> None:
    for name, config, script in each_script(doc, "restrict"):
        result = _run(job, script, "restrict", config, name, ("result",))
        if result != "PASS" and result is not True:
            whose = f"'{name}'" if name else "the lab"
            if result is None:
                hint = 'set result = "PASS" to accept it'
                job.problems.error(f"the restrict script set no result for {whose}", script.line_pos(1), hint)
            else:
                job.problems.error(f"the restrict script refused {whose}: {result}", script.line_pos(1))


def post(job: Job, doc: Map, project: Path, written: set[Path]) -> None:
    """Adds the files that the scripts wrote to `written`, even if one fails."""
    try:
        for name, config, script in each_script(doc, "post"):
            try:
                below = name if name and "compat" in doc else ""
                _run(job, script, "post", config, name, (), project, below)
            finally:
                written.update(job.sandbox().written)
    finally:
        job.close()


def each_script(doc: Map, phase: str) -> Iterator[tuple[str | None, Map, Text]]:
    for name, config in ((None, doc), *builds_of(doc).items()):
        for script in scripts_of(config, phase):
            yield name, config, script


def scripts_of(config: Map | None, phase: str) -> list[Text]:
    auto = config.get("auto") if config else None
    if config is None or not auto:
        return []
    problems = Problems()
    conform(auto, LAB_KEYS["auto"], "auto", problems, config.key("auto"))
    problems.check()
    for script in (script for scripts in auto.values() for script in listed(scripts)):
        if isinstance(script, Map) and script.get("type") not in (None, "python"):
            hint = "write it in Python; with --trust-scripts it may use subprocess"
            raise error(f"scripts of type '{script['type']}' are not supported", script["type"], hint)
    return [script["content"] if isinstance(script, Map) else script for script in listed(auto.get(phase))]


def _run(
    job: Job,
    script: Text,
    phase: str,
    config: Map,
    name: str | None,
    want: tuple[str, ...],
    output: Path | None = None,
    below: str = "",
) -> Any:
    """Gives the first of the `want`ed variables that the script leaves set."""
    variables = {"config": to_plain(config), "service_name": name and str(name), "result": None}
    label = f"{phase} script"
    values = job.sandbox().run(script, variables, want=want, label=label, output_dir=output, below=below)
    return next((values[key] for key in want if values[key] is not None), None)


def _edited(job: Job, script: Text, phase: str, config: Map, name: str | None) -> Map:
    given = config
    if name is None:
        # So that a script can add to them without asking whether they exist.
        given = Map({**config, **{key: config.get(key) or Map() for key in ("images", "builds")}}, config.pos)
    # DNSB takes a `result` for the new config.
    wanted = ("result", "config") if "compat" in job.history["include"] else ("config",)
    result = _run(job, script, phase, given, name, wanted)
    if not isinstance(result, dict):
        hint = "as in DNSB, a 'result' takes its place" if "result" in wanted else None
        raise error(f"the {phase} script must leave 'config' a dict", script.line_pos(1), hint)
    edited: Map = from_plain(result, script.line_pos(1), config)
    return edited


def _forbid(config: Map | None, keys: tuple[str, ...], phase: str, script: Text) -> None:
    for key in keys:
        if config and config.get(key):
            done = "includes are merged" if key == "include" else "refs are resolved"
            hint = "write it in the file" if key == "include" else "add it in a setup script"
            raise error(
                f"a {phase} script cannot add '{key}': {done} before it runs", script.line_pos(1), hint
            )
