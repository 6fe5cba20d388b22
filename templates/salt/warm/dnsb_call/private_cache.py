"""Gives a call that only looks a copy of the minion's cache, so that what it fetches is not left behind."""

import contextlib
import glob
import os
import shutil
import sys

import salt.state

_LEFT_OUT = ("proc", "minion_jobs", "state_queue", "job_queue", "__pycache__")
# Salt checks a large file's hash before each use, so such a file can be shared.
_COPIED_BYTES = 1 << 20


def enter(opts):
    """Points `opts` at the copy. Returns the real path for each path of the copy, the outermost last."""
    prefix = f"{opts['cachedir'].rstrip('/')}.look-"
    for old in glob.glob(f"{glob.escape(prefix)}*"):
        if not os.path.exists(f"/proc/{old.removeprefix(prefix)}"):
            shutil.rmtree(old, ignore_errors=True)
    cache = f"{prefix}{os.getpid()}"
    extmods, real = f"{cache}/extmods", opts["extension_modules"]
    paths = {extmods: real, cache: opts["cachedir"]}
    for copy, original in reversed(paths.items()):
        # A file may go while it is copied.
        with contextlib.suppress(FileNotFoundError, shutil.Error):
            skip = shutil.ignore_patterns(*_LEFT_OUT)
            shutil.copytree(original, copy, ignore=skip, copy_function=_copy, dirs_exist_ok=True)
    os.makedirs(extmods, exist_ok=True)
    utils = [folder.replace(real, extmods) for folder in opts["utils_dirs"]]
    sys.path[:] = [folder.replace(real, extmods) for folder in sys.path]
    opts.update(cachedir=cache, extension_modules=extmods, utils_dirs=utils)
    # An event may set off a reactor.
    salt.state.State.event = lambda *args, **kwargs: None
    return paths


def _copy(source, target):
    if os.path.getsize(source) > _COPIED_BYTES and "/extmods/" not in target:
        with contextlib.suppress(OSError):
            return os.link(source, target)
    return shutil.copy2(source, target)
