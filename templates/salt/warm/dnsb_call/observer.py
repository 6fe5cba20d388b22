"""Follows one salt-call from the inside, and keeps what its output leaves out."""

import contextlib
import io
import json
import logging
import os
import shutil
import time
import types
import warnings
from pathlib import Path

import salt.cli.caller
import salt.pillar
import salt.state
import salt.utils.minion
import salt.utils.versions
import salt.utils.yaml

from . import decrypted, notes, own_modules, private_cache

# The extension module writes it while a function of the mine fails.
MINE_FAILS = "dnsb-mine-fails"
_LARGEST_SECRET = 1 << 16


class Observer:
    """It patches Salt for good, so it must be made in a fork. `warm.py` on the host describes a request."""

    def __init__(self, request):
        self._request = request
        self._report = {"disabled": {}, "secrets": [], "low": []}
        self._notes = []
        self._log = io.StringIO()
        # The paths of a private cache, and the real ones.
        self._paths = {}
        self._minion = self._grains = None
        self._pillars = []
        decrypted.follow_gpg(self._report["secrets"].append)
        self._wrap(salt.state.State, "__init__", self._make_state)
        self._wrap(salt.cli.caller.BaseCaller, "__init__", self._start)
        self._wrap(salt.cli.caller.BaseCaller, "run", self._run)
        self._wrap(salt.state.State, "call_chunks", self._call_chunks)
        if hasattr(salt.state.State, "_check_disabled"):
            self._wrap(salt.state.State, "_check_disabled", self._check_disabled)

    def _wrap(self, owner, name, wrapper):
        original = getattr(owner, name)
        setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))

    def _start(self, start, caller, opts):
        if self._request["wait"]:
            # Salt's own queue would wait with grains and pillar that the other run then outdates.
            while any(job["fun"].startswith("state.") for job in salt.utils.minion.running(opts)):
                time.sleep(0.2)
        if self._request["look"]:
            self._paths = private_cache.enter(opts)
        self._extmods = opts["extension_modules"]
        self._listen()
        # Salt writes into the settings that it is given.
        start(caller, dict(opts))
        self._minion, self._grains = caller.minion, dict(caller.minion.opts["grains"])
        if self._syncs(opts):
            before = self._modules()
            caller.minion.functions["saltutil.sync_all"](refresh=False)
            if self._modules() != before:
                self._notes.clear()
                start(caller, dict(opts))
                self._minion = caller.minion

    def _syncs(self, opts):
        if self._request["sync"] != "again":
            return self._request["sync"] == "always"
        # A masterless minion has these two kinds from its start.
        kinds = {path.relative_to(self._extmods).parts[0] for path in self._modules()} - {"pillar", "tops"}
        return bool(kinds) or os.path.exists(f"{opts['cachedir']}/highstate.cache.p")

    def _modules(self):
        return {path: _text(path) for path in Path(self._extmods).rglob("*.py")}

    def _listen(self):
        root = logging.getLogger()
        root.setLevel(min(root.level, logging.WARNING))
        root.addHandler(notes.Handler(self._extmods, self._keep))
        if self._request["verbose"]:
            root.setLevel(min(root.level, logging.DEBUG))
            debug = logging.StreamHandler(self._log)
            debug.setLevel(logging.DEBUG)
            debug.setFormatter(logging.Formatter("[%(levelname)-8s] %(message)s"))
            root.addHandler(debug)
        follow_warnings(self._extmods, self._keep)

    def _keep(self, note):
        own = note.get("file", "").startswith(f"{self._extmods}/")
        self._notes.append((note, _text(note["file"]) if own else None))

    def _make_state(self, make, state, *args, **kwargs):
        """Each run has the pillar made anew, which may then hold more."""
        make(state, *args, **kwargs)
        self._pillars.append(state.opts.get("pillar"))

    def _call_chunks(self, call_chunks, state, chunks, *args, **kwargs):
        self._report["low"] += plain(chunks)
        # A state may start a run of its own.
        if "states" not in self._report:
            self._report["states"] = {notes.tag_of(low): low.get("__sls__") for low in chunks}
            self._report["test"] = bool(state.opts.get("test"))
        return call_chunks(state, chunks, *args, **kwargs)

    def _check_disabled(self, check, state, low, *args):
        """Salt 3008 drops such a state from the run with no word."""
        if disabled := check(state, low, *args):
            self._report["disabled"][notes.tag_of(low)] = low.get("__sls__")
        return disabled

    def _run(self, run, caller):
        """The answer is kept apart from stdout, where a state may print anything."""
        errors = caller.minion.opts["pillar"].get("_errors")
        if errors and self._request["look"]:
            # As a run puts it.
            value, code = ["Pillar failed to render with the following messages:", *errors], 1
        else:
            answer = caller.call()
            value, code = answer.get("return"), answer.get("retcode")
        if secret := getattr(salt.utils, "secret", None):
            value = secret.mask_output(value)
        self._report["value"] = plain(value)
        self._report["mine_fails"] = os.path.exists(f"{caller.opts['cachedir']}/{MINE_FAILS}")
        for note in own_modules.faults(self._extmods, after_a_run=not self._request["look"]):
            self._keep(note)
        for note in _broken_settings(Path(caller.opts["conf_file"]).parent):
            self._keep(note)
        if self._request["look"]:
            self._restore_masters_cache()
        raise SystemExit(1 if code else 0)

    def _restore_masters_cache(self):
        """A master keeps the grains and pillar of a minion's last request, for targets and the mine."""
        opts = self._minion.opts
        has_grains = any(Path(self._extmods, "grains").glob("*"))
        overridden = any(word.startswith("pillar=") for word in self._request["arguments"])
        if opts["file_client"] == "remote" and (has_grains or overridden):
            given = (opts, self._grains, opts["id"], opts["saltenv"])
            salt.pillar.get_pillar(*given, pillarenv=opts.get("pillarenv")).compile_pillar()

    def finish(self):
        """The report. It has no `value` if the function did not return."""
        # A fault of a module's old copy is none of the code that the run then fetched.
        current = [note for note, text in self._notes if text is None or text == _text(note["file"])]
        pillars = plain(self._pillars or [self._minion and self._minion.opts.get("pillar")])
        self._report["secrets"] += _quiet_files(self._report["low"])
        report = json.dumps(
            {**self._report, "notes": current, "pillars": pillars, "log": self._log.getvalue()}
        )
        for private, real in self._paths.items():
            report = report.replace(private, real)
            shutil.rmtree(private, ignore_errors=True)
        return json.loads(report)


def follow_warnings(extmods, keep):
    """Calls `keep` with a note for each deprecation that the user's code meets."""

    def deprecated(message, *args, **kwargs):
        stack = notes.current_stack()
        where = notes.place(stack, f"{extmods}/")
        loading = notes.find_frame((frame for frame, _ in stack), "_load_module")
        if where and not (loading and loading.f_locals["fpath"].startswith(notes.SALT)):
            keep({"level": "warning", "message": str(message), **where})

    logging.captureWarnings(True)
    # Python would show each deprecation once, and none that a template causes.
    proxy = salt.utils.versions.warnings = types.ModuleType("warnings")
    proxy.__dict__.update(vars(warnings), warn=deprecated)


def _text(path):
    return Path(path).read_bytes() if os.path.isfile(path) else b""


def _quiet_files(chunks):
    """What the run put into files whose changes are not to be shown."""
    for low in chunks:
        quiet = low.get("no_log") or low.get("show_changes") is False or low.get("show_diff") is False
        path = str(low.get("name"))
        if quiet and (low.get("state"), low.get("fun")) == ("file", "managed"):
            with contextlib.suppress(OSError, UnicodeError):
                if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_SECRET:
                    yield Path(path).read_bytes().decode()


def plain(value):
    if isinstance(value, dict):
        return {str(key): plain(inner) for key, inner in value.items()}
    if isinstance(value, (list, tuple, set)):
        return [plain(inner) for inner in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if value is None or isinstance(value, (str, bool, int, float)) else repr(value)


def _broken_settings(folder):
    """A state may write one. salt-call logs it and goes on, but the daemon will not start again."""
    for path in sorted([*folder.glob("minion"), *folder.glob("minion.d/*.conf")]):
        try:
            salt.utils.yaml.safe_load(path.read_bytes())
        except salt.utils.yaml.YAMLError as failure:
            message = f"Salt cannot read these settings: {getattr(failure, 'problem', failure)}"
            yield {"level": "error", "message": message, "file": str(path)}
