"""The master's part of a compile: a minion's pillar, and what the classifier says of it."""

import copy
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import salt.loader
import salt.pillar
import salt.utils.dictupdate

from . import container, report
from .report import Failed
from .work import REQUEST, WORK

_RUN = subprocess.run


def pillar_of(server, minion, pillarenv=None, override=None):
    # A master gets them as lists, and its code must not change the minion's.
    grains = json.loads(json.dumps(minion["grains"]))
    opts = dict(server)
    if REQUEST["role"] == "minion":
        opts.update(id=minion["id"], grains=grains)
    compiler = salt.pillar.Pillar(
        opts,
        grains,
        minion["id"],
        minion["saltenv"],
        pillarenv=pillarenv or minion["pillarenv"],
        pillar_override=copy.deepcopy(override),
    )
    return compiler.compile_pillar()


def serve(server, minion):
    """The pillar, and the states from `master_tops`."""
    report.listen(server["extension_modules"])
    # An external pillar, as `stack` is, opens its files by itself. `cmd_yaml` is how `pillar_data` comes.
    if any("cmd_yaml" not in entry for entry in server.get("ext_pillar") or ()):
        sys.addaudithook(_note_opened)
    asked = len(report.asked)
    pillar = report.pillar = pillar_of(server, minion, override=REQUEST.get("pillar"))
    if errors := pillar.get("_errors"):
        more = container.because(asked)
        errors = [{"message": str(text), "of_pillar": True, "more": more} for text in errors]
        raise Failed({"errors": errors})
    return pillar, {} if REQUEST.get("states") else _tops(server, minion)


def _note_opened(event, arguments):
    if event == "open" and str(arguments[0]).startswith("/srv/lab/pillar/"):
        report.reached.add(os.path.realpath(arguments[0]))


def _tops(server, minion):
    tops = {}
    modules = salt.loader.tops(server) if server.get("master_tops") else {}
    for name in server.get("master_tops") or ():
        if name not in modules:
            raise Failed({"errors": [{"message": f"Salt has no master_tops module '{name}'"}]})
        subprocess.run = _run_classifier if name == "ext_nodes" else _RUN
        try:
            given = modules[name](opts=minion, grains=minion["grains"])
            tops = salt.utils.dictupdate.merge(tops, given, merge_lists=True)
        except Exception as failure:
            error = {"message": f"The master_tops module '{name}' failed: {failure}", **report.here(failure)}
            raise Failed({"errors": [error]}) from None
        finally:
            subprocess.run = _RUN
    return tops


def _run_classifier(command, **kwargs):
    """Keeps what it printed, for dnsb to judge. It is told only the id, so it runs once for each."""
    kept = Path(WORK, f"classified-{hashlib.sha256(repr(command).encode()).hexdigest()}")
    if not kept.exists():
        try:
            done = _RUN(command, capture_output=True, check=False)
            ran = [done.returncode, *(out.decode(errors="replace") for out in (done.stdout, done.stderr))]
        except OSError as failure:
            ran = [127, "", str(failure)]
        with tempfile.NamedTemporaryFile("w", dir=WORK, delete=False) as new:
            json.dump(ran, new)
        os.rename(new.name, kept)
    code, out, err = report.classifier[:] = json.loads(kept.read_text())
    done = subprocess.CompletedProcess(command, code, out.encode(), err.encode())
    done.check_returncode()
    return done
