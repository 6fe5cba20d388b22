"""Gives each node a process of its own, forked from one that has loaded Salt and has run none of the tree."""

import contextlib
import gc
import json
import os
import pickle
import selectors
import signal
import time
import traceback
from collections import namedtuple

from . import memo, report
from .work import REQUEST, plain

# A fork that is over its time says where it is. After this long it is killed.
_GRACE_SECONDS = 3
_Fork = namedtuple("_Fork", "index pid deadline parts")


def answers(work, jobs):
    """Yields the number of each job with its answer in JSON, as they end."""
    cores = len(os.sched_getaffinity(0))
    waiting = enumerate(jobs)
    gc.freeze()
    with selectors.DefaultSelector() as running:
        while True:
            while len(running.get_map()) < cores and (job := next(waiting, None)):
                pipe, fork = _start(work, *job)
                running.register(pipe, selectors.EVENT_READ, fork)
            if not running.get_map():
                return
            ended = []
            for key, _ in running.select(1):
                key.data.parts.append(os.read(key.fd, 1 << 20))
                if not key.data.parts[-1]:
                    ended.append(key)
            now = time.monotonic()
            ended += [
                key for key in running.get_map().values() if key.data.deadline < now and key not in ended
            ]
            for key in ended:
                running.unregister(key.fd)
                os.close(key.fd)
                yield key.data.index, _finish(key.data)


def _start(work, index, job):
    pipe, childs_end = os.pipe()
    if pid := os.fork():
        os.close(childs_end)
        return pipe, _Fork(index, pid, time.monotonic() + REQUEST["seconds"] + _GRACE_SECONDS, [])

    def leave(answer):
        signal.alarm(0)
        data = pickle.dumps((json.dumps(plain(report.finished(answer))), memo.lessons()))
        # The pipe closes as the process ends, so whoever sees its end may kill what the code has started.
        with open(childs_end, "wb", closefd=False) as out:
            out.write(data)
        os._exit(0)

    try:
        os.setsid()
        # Little is garbage before the fork ends.
        gc.set_threshold(200_000)
        signal.signal(signal.SIGALRM, lambda *_: leave(report.stopped(_too_long())))
        signal.alarm(REQUEST["seconds"])
        try:
            leave(work(job))
        except report.Failed as failure:
            leave(failure.args[0])
        except SystemExit as failure:
            leave(report.stopped(f"the code ended Salt with exit({failure.code!r})", failure))
        except BaseException as failure:
            said = traceback.format_exception_only(type(failure), failure)[-1].strip()
            leave(report.stopped(f"Salt failed with {said}", failure))
    finally:
        os._exit(1)


def _too_long():
    return f"the compile did not end in {REQUEST['seconds']} seconds"


def _finish(fork):
    with contextlib.suppress(OSError):
        os.killpg(fork.pid, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(fork.pid, 0)[1])
    try:
        answer, lessons = pickle.loads(b"".join(fork.parts))
    except (EOFError, pickle.UnpicklingError):
        how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
        late = fork.deadline < time.monotonic()
        return json.dumps({"errors": [{"message": _too_long() if late else f"the compile {how}"}]})
    memo.learn(lessons)
    return answer
