"""A Salt executor. It runs a published job with the settings, grains and pillar that salt-call would read.

A job has a ticket: a file that is locked during the run, and then holds the answer. Whoever writes in it
first does the work, so dnsb can take back a job that no daemon began, and none runs twice.
"""

# Salt's loader provides __context__.
# ruff: noqa: F821

import asyncio
import contextlib
import fcntl
import importlib
import json
import logging
import os
import signal
import sys
import time
from pathlib import Path

import salt.cli.caller
import salt.config

KEPT_SECONDS = 60


def execute(opts, data, func, args, kwargs):
    if not opts.get("multiprocessing", True):
        return "dnsb will run this outside the daemon"
    forked, request = _import_forked(), data["executor_opts"]
    if forked.packages_changed(os.stat(opts["pidfile"]).st_mtime):
        return "dnsb will run this outside the daemon"
    path = Path(request["ticket"])
    _remove_old_answers(path)
    with open(path, "a") as ticket:
        fcntl.flock(ticket, fcntl.LOCK_EX)
        if path.stat().st_size:
            return "dnsb has run this outside the daemon"
        print("begun", file=ticket, flush=True)
        # The caller writes a mark of its own, and would queue behind this one.
        os.remove(os.path.join(opts["cachedir"], "proc", data["jid"]))
        if (child := os.fork()) == 0:
            try:
                _detach()
                print(json.dumps(forked.answer(lambda: _call(opts, data), request)), file=ticket, flush=True)
                fcntl.flock(ticket, fcntl.LOCK_UN)
            finally:
                os._exit(0)
    os.waitpid(child, 0)
    with open(path) as ticket:
        fcntl.flock(ticket, fcntl.LOCK_EX)
        answer = json.loads(ticket.read().partition("\n")[2])
    # Salt sends this back beside the result.
    data["metadata"] = {"dnsb": answer}
    __context__["retcode"] = answer["code"]
    return answer.get("value", answer["stderr"]) or {}


def _import_forked():
    sys.path.insert(0, str(Path(__file__).parents[2]))
    try:
        return importlib.import_module("forked")
    finally:
        del sys.path[0]


def _remove_old_answers(ticket):
    """A ticket that dnsb took back stays, since its job may still arrive."""
    for other in ticket.parent.glob(f"{ticket.name.rpartition('-')[0]}-*"):
        with contextlib.suppress(OSError):
            status = other.stat()
            if status.st_size > len("begun\n") and status.st_mtime < time.time() - KEPT_SECONDS:
                other.unlink()


def _detach():
    """A state may have systemd restart the daemon, which ends its jobs and their children."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    if os.path.isdir("/run/systemd/system"):
        if os.fork():
            os._exit(0)
        # A unit has systemd's variables, and a command in the container has the container's.
        given = Path("/proc/1/environ").read_bytes().split(b"\0")
        os.environ.clear()
        os.environb.update(entry.split(b"=", 1) for entry in given if b"=" in entry)


def _call(daemons, data):
    root = logging.getLogger()
    root.handlers = [one for one in root.handlers if isinstance(one, logging.FileHandler)]
    errors = logging.StreamHandler(sys.stderr)
    errors.setLevel(logging.ERROR)
    errors.setFormatter(logging.Formatter("[%(levelname)-8s] %(message)s"))
    root.addHandler(errors)
    # The daemon's loop counts as running. Salt 3006 has it from a Tornado of its own.
    asyncio.set_event_loop(asyncio.new_event_loop())
    if tornado := sys.modules.get("salt.ext.tornado.ioloop"):
        tornado.IOLoop.clear_instance()
        tornado.IOLoop().make_current()
    sys.argv = ["salt-call"]
    opts = salt.config.minion_config(daemons["conf_file"])
    opts.update(fun=data["fun"], arg=data["arg"], output="json", output_indent=-1)
    # The job's own return tells the master.
    opts.update(local=False, print_metadata=False, no_return_event=True)
    salt.cli.caller.Caller.factory(opts).run()
