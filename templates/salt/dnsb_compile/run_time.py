"""The pillar that a run reads, and a compile does not."""

import copy
import re
from functools import partial
from pathlib import Path

from dnsb_call.notes import SALT

from . import memo, offers
from .work import listed

_SLOT = re.compile(r"__slot__:salt:(\w+\.\w+)")
# Their slots are filled as they are compiled, since they change nothing.
_LOOK_UPS = re.compile(r"(pillar|config|grains)\.(get|fetch|item|items|option)")
# Salt's own modules that may read any of the pillar, or render what does.
_READERS = ("pillar", "config", "state", "slsutil", "defaults", "match", "cp", "jinja", "sdb", "mine")
_RENDERS = ("file.get_managed", "file.manage_file", "file.apply_template_on_contents")
# Through these, a module of the tree can reach the pillar.
_WAYS = re.compile(rb"pillar|__(salt|states|utils)__")
# The minion's daemon and Salt's state system read these by themselves.
_SETTINGS = (
    *("schedule", "beacons", "mine_functions", "engines", "global_state_conditions", "state_aggregate"),
    *("x509_signing_policies", "master", "use_superseded", "features"),
)
_CONDITIONS = ("onlyif", "unless")
_RUNS = ("module.run", "module.wait", "module.watch")


def with_slots(state, chunk):
    """The chunk, with the slots filled that only look up data."""
    filled = dict(chunk)
    for key, value in chunk.items():
        names = _SLOT.findall(repr(value)) if isinstance(value, (str, list, dict)) else ()
        if names and key not in _CONDITIONS and all(map(_LOOK_UPS.fullmatch, names)):
            call = {"args": [], "kwargs": {key: copy.deepcopy(value)}}
            try:
                state.format_slots(call)
            except Exception:
                # An earlier state may yet set the grain. As it is, the slot counts as reading any pillar.
                continue
            filled[key] = call["kwargs"][key]
    return filled


def pillar_resources(state, chunks, pillar, unknown):
    """`unknown` says that a template was not rendered, so that what it reads is not known."""
    functions = {name for chunk in chunks for name in _called(chunk)}
    modules = {chunk["state"] for chunk in chunks}
    if (
        unknown
        or any(name.partition(".")[0] in _READERS or name in _RENDERS for name in functions)
        or any(
            _may_read(path) for name in functions for path in _own(state.functions, name.partition(".")[0])
        )
        or any(_may_read(path) for name in modules for path in state.states.paths(name))
        or any(_may_read(path) for name in modules for path in _own(state.functions, name))
        or any(_may_read(path) for name in _of_daemon(pillar) for path in _own(state.functions, name))
    ):
        keys = list(pillar)
    else:
        # Such as `mysql.pass`, and `mysql: {pass: …}`, which `config.get` finds for the state mysql_user.
        used = {name.partition(".")[0].partition("_")[0] for name in (*modules, *functions)}
        nested = {name for name in used if memo.remembered(("nested", name), partial(_reads_nested, name))}
        keys = [
            key
            for key in pillar
            if key in _SETTINGS or key in nested or ("." in str(key) and key.partition(".")[0] in used)
        ]
    # Each value stays under its own name, which may tell that it is a secret.
    return {f"Pillar[{key}]": {key: pillar[key]} for key in keys}


def _called(chunk):
    """The execution functions that this state calls by name."""
    yield from _SLOT.findall(repr(chunk))
    for entry in (entry for key in _CONDITIONS for entry in listed(chunk.get(key))):
        if isinstance(entry, dict):
            yield str(entry.get("fun"))
    name = f"{chunk['state']}.{chunk['fun']}"
    if name in _RUNS:
        yield from (str(key) for key in (chunk["name"], *chunk) if "." in str(key))
        if "'template'" in repr(chunk):
            yield _RENDERS[0]
    elif chunk["state"] == "loop" or name == "schedule.present":
        yield str(chunk.get("function", chunk["name"]))
    elif name == "test.check_pillar":
        yield "pillar.get"


def _of_daemon(pillar):
    text = repr([pillar.get(key) for key in ("schedule", "mine_functions")])
    return set(re.findall(r"'(\w+)\.\w+'", text))


def _own(loader, module):
    folders = (folder for folder in loader.module_dirs if not folder.startswith(SALT))
    stems = (stem for folder in folders for stem in offers.by_name(folder).get(module, ()))
    return [loader.file_mapping[stem][0] for stem in stems if stem in loader.file_mapping]


def _may_read(path):
    files = Path(path).rglob("*.py") if Path(path).is_dir() else [Path(path)]
    return not path.startswith(SALT) and any(_WAYS.search(file.read_bytes()) for file in files)


def _reads_nested(module):
    stems = offers.by_name(f"{SALT}modules").get(module, ())
    asks = re.compile(rf"""(config|pillar)\.(get|option|merge)"\]\(\s*f?"{re.escape(module)}[:"]""".encode())
    paths = (Path(f"{SALT}modules/{stem}.py") for stem in stems)
    return any(path.is_file() and asks.search(path.read_bytes()) for path in paths)
