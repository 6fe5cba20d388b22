"""Stages 3 and 11, and `post`: the user's scripts, for the whole lab and then for each service."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dnsb.doc import Map, Text, from_plain, listed, to_plain
from dnsb.pipeline.keys_check import check_lab
from dnsb.pipeline.lab_schema import LAB_KEYS
from dnsb.pipeline.list_forms import as_mappings
from dnsb.pipeline.run import Compiled
from dnsb.problems import Problems, error
from dnsb.schema import conform


def setup(run: Compiled) -> None:
    check_lab(run)
    edit(run, "setup", ("include",))


def edit(run: Compiled, phase: str, forbidden: tuple[str, ...]) -> None:
    """Runs the scripts of a phase that may change the lab, but not add the `forbidden` keys."""
    for script in scripts_of(run.doc, phase):
        run.doc = as_mappings(_edited(run, script, phase, run.doc, None), run.problems)
        check_lab(run)
        for config in (run.doc, *run.builds.values()):
            _forbid(config, forbidden, phase, script)
    edited = {}
    for name, config in run.builds.items():
        for script in scripts_of(config, phase):
            config = edited[name] = _edited(run, script, phase, config, name)
            _forbid(config, forbidden, phase, script)
    if edited:
        run.put("builds", Map({**run.builds, **edited}, run.builds.pos))


def restrict(run: Compiled) -> None:
    for name, config, script in each_script(run, "restrict"):
        result = _run(run, script, "restrict", config, name, "result")
        if result != "PASS" and result is not True:
            whose = f"'{name}'" if name else "the lab"
            if result is None:
                hint = 'set result = "PASS" to accept it'
                run.problems.error(f"the restrict script set no result for {whose}", script.line_pos(1), hint)
            else:
                run.problems.error(f"the restrict script refused {whose}: {result}", script.line_pos(1))


def post(run: Compiled, written: set[Path]) -> None:
    """Adds the files that the scripts wrote to `written`, even if one fails."""
    try:
        for name, config, script in each_script(run, "post"):
            try:
                _run(run, script, "post", config, name, "result", run.project)
            finally:
                written.update(run.sandbox().written)
    finally:
        run.close()


def each_script(run: Compiled, phase: str) -> Iterator[tuple[str | None, Map, Text]]:
    for name, config in ((None, run.doc), *run.builds.items()):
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
    run: Compiled,
    script: Text,
    phase: str,
    config: Map,
    name: str | None,
    want: str,
    output: Path | None = None,
) -> Any:
    variables = {"config": to_plain(config), "service_name": name and str(name), "result": None}
    return (
        run.sandbox()
        .run(script, variables, want=[want], label=f"{phase} script", output_dir=output)
        .get(want)
    )


def _edited(run: Compiled, script: Text, phase: str, config: Map, name: str | None) -> Map:
    given = config
    if name is None:
        # So that a script can add to them without asking whether they exist.
        given = Map({**config, **{key: config.get(key) or Map() for key in ("images", "builds")}}, config.pos)
    result = _run(run, script, phase, given, name, "config")
    if not isinstance(result, dict):
        raise error(f"the {phase} script must leave 'config' a dict", script.line_pos(1))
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
