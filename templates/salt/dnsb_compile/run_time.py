"""The pillar and the grains that a run reads, and a compile does not."""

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
# Salt's own modules that may read any of them, or render what does.
_READERS = ("pillar", "config", "state", "slsutil", "defaults", "match", "cp", "jinja", "sdb", "mine")
_RENDERS = ("file.get_managed", "file.manage_file", "file.apply_template_on_contents")
# Through these, a module of the tree can reach them without naming them.
_WAYS = re.compile(rb"__(salt|states|utils)__")
# The minion's daemon and Salt's state system read these by themselves.
_SETTINGS = (
    *("schedule", "beacons", "mine_functions", "engines", "global_state_conditions", "state_aggregate"),
    *("x509_signing_policies", "master", "use_superseded", "features"),
)
# By these, Salt chooses the modules for packages, services and the like, and they choose their commands.
_OF_THE_SYSTEM = (
    *("os", "os_family", "osrelease", "osrelease_info", "osmajorrelease", "oscodename", "osfinger"),
    *("osfullname", "osarch", "cpuarch", "kernel", "kernelrelease", "init", "systemd", "shell", "virtual"),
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


class Reads:
    """The keys that a run may read. `unknown` says that a template was not rendered, and so may read any."""

    def __init__(self, state, chunks, pillar, unknown):
        self._state, self._pillar = state, pillar
        self._functions = {name for chunk in chunks for name in called(chunk)}
        self._modules = {chunk["state"] for chunk in chunks}
        self._called = {name.partition(".")[0] for name in self._functions}
        self._reads_all = unknown or self._called & set(_READERS) or self._functions & set(_RENDERS)
        names = self._called | self._modules | _of_daemon(pillar)
        self._code = [
            *(path for name in names for path in _own(state.functions, name)),
            *(path for name in self._modules for path in state.states.paths(name)),
        ]

    def pillar(self):
        return self._keys(self._pillar, b"pillar", ())

    def grains(self):
        grains = self._state.opts["grains"]
        if "grains" in self._called | self._modules | _of_daemon(self._pillar):
            return list(grains)
        return self._keys(grains, b"grains", _OF_THE_SYSTEM)

    def _keys(self, data, word, always):
        if self._reads_all or any(_may_read(path, word) for path in self._code):
            return list(data)
        # Such as `mysql.pass`, and `mysql: {pass: …}`, which `config.get` finds for the state mysql_user.
        used = {name.partition("_")[0] for name in self._modules | self._called}
        nested = {name for name in used if memo.remembered(("nested", name), partial(_reads_nested, name))}
        whole = {*_SETTINGS, *always, *nested}
        return [key for key in data if key in whole or ("." in str(key) and key.partition(".")[0] in used)]


def called(chunk):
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


def _may_read(path, word):
    files = Path(path).rglob("*.py") if Path(path).is_dir() else [Path(path)]
    texts = () if path.startswith(SALT) else (file.read_bytes() for file in files)
    return any(word in text or _WAYS.search(text) for text in texts)


def _reads_nested(module):
    stems = offers.by_name(f"{SALT}modules").get(module, ())
    asks = re.compile(rf"""(config|pillar)\.(get|option|merge)"\]\(\s*f?"{re.escape(module)}[:"]""".encode())
    paths = (Path(f"{SALT}modules/{stem}.py") for stem in stems)
    return any(path.is_file() and asks.search(path.read_bytes()) for path in paths)
