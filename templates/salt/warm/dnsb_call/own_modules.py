"""Tries the user's modules. Salt loads one only on demand, and does not log an import that fails."""

import importlib.util
import sys
from pathlib import Path

from . import notes

# The other kinds may be meant for a master, which has other libraries. Only their syntax is checked.
_IMPORTED = ("grains", "modules", "states", "renderers", "matchers")


def faults(extmods, after_a_run):
    """Before a run, a library may be missing only because a state has yet to install it."""
    importlib.invalidate_caches()
    for path in sorted(Path(extmods).rglob("*.py")):
        kind, *inner = path.relative_to(extmods).parts
        is_module = inner[1:] in ([], ["__init__.py"]) and not "".join(inner).startswith("_")
        try:
            if kind in _IMPORTED and is_module:
                _import(path, Path(extmods, kind))
            else:
                compile(path.read_bytes(), str(path), "exec")
        except (Exception, SystemExit) as failure:
            may_come = isinstance(failure, ImportError) and not after_a_run and kind != "grains"
            where = notes.place([], f"{extmods}/", failure) or {"file": str(path)}
            note = {"message": notes.not_loaded(failure), "module": str(path), **where}
            yield {"level": "detail" if may_come else "error", **note}


def _import(path, folder):
    """With the search path and the form of name that Salt's loader gives a module."""
    name = f"salt.loaded.tried.{folder.name}.{path.relative_to(folder).parts[0].removesuffix('.py')}"
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    before = list(sys.path)
    sys.path += [str(folder.parent / "utils"), f"{notes.SALT}utils", str(folder)]
    try:
        spec.loader.exec_module(module)
    finally:
        sys.path[:] = before
