"""Spares a compile the work that an earlier one did.

Only the results of work that no node has a say in are kept. A fork sends them to its parent, from which
later forks inherit them.
"""

import importlib
import pickle
import sys

from .work import REQUEST

# What a node's id is part of never comes again, and must not fill the memory.
_MOST_BYTES = 64 << 20
_MOST_SEEN = 50_000

_kept, _new = {}, {}
# The keys of what was made once, and is kept if it is made again.
_seen, _newly_seen = set(), set()
_size = 0
_imported = set()
# What a parent is to do when it learns, by name.
_tasks, _due = {}, set()


class Unrepeatable(Exception):
    """Carries a result that may not be kept."""


def remembered(key, make, codec=pickle, at_once=True):
    """Each caller gets a copy of its own."""
    try:
        if REQUEST["cold"]:
            return make()
        if (data := _kept.get(key) or _new.get(key)) is not None:
            return codec.loads(data)
        value = make()
    except Unrepeatable as result:
        return result.args[0]
    if at_once or key in _seen:
        _new[key] = codec.dumps(value)
    else:
        _newly_seen.add(key)
    return value


def in_parent(task, argument):
    """Has the parent call a function that `parents_task` has marked."""
    _due.add((task.__name__, argument))


def parents_task(function):
    _tasks[function.__name__] = function
    return function


def lessons():
    if REQUEST["cold"]:
        return {}, (), (), ()
    libraries = [
        name
        for name, module in list(sys.modules.items())
        if name not in _imported and not name.startswith("salt.loaded") and _is_library(module)
    ]
    return _new, _newly_seen, libraries, _due


def _is_library(module):
    path = getattr(module, "__dict__", {}).get("__file__")
    return isinstance(path, str) and path.startswith((sys.prefix, sys.base_prefix))


def learn(lessons):
    global _size
    values, seen, libraries, due = lessons
    for key, data in [*_new.items(), *values.items()]:
        if key not in _kept and _size < _MOST_BYTES:
            _kept[key] = data
            _size += len(data)
    if len(_seen) > _MOST_SEEN:
        _seen.clear()
    _seen.update(seen)
    for name in libraries:
        _imported.add(name)
        try:
            importlib.import_module(name)
        except Exception:
            # The forks that need it go on importing it themselves.
            continue
    for task, argument in due:
        _tasks[task](argument)
    settle()


def settle():
    """What the parent has made or imported by itself is nothing for a fork to send back."""
    _kept.update(_new)
    _new.clear()
    _due.clear()
    _imported.update(sys.modules)
