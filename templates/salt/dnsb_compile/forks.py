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
_Fork = namedtuple("_Fork", "index pid began seconds parts")


class _Patience:
    """Where all nodes hang, waiting in full for each would take hours."""

    _FULL_WAITS, _LEAST_SECONDS, _MARGIN = 4, 5, 5

    def __init__(self):
        self._hung, self._slowest = 0, 0
        self._end = time.monotonic() + REQUEST["all_seconds"]

    def seconds(self):
        """For the next node. 0 once the time for all is over."""
        if time.monotonic() > self._end:
            return 0
        if self._hung < self._FULL_WAITS:
            return REQUEST["seconds"]
        return min(REQUEST["seconds"], max(self._LEAST_SECONDS, int(self._slowest * self._MARGIN)))

    def note(self, fork):
        if (taken := time.monotonic() - fork.began) >= fork.seconds:
            self._hung += 1
        else:
            self._slowest = max(self._slowest, taken)


def answers(work, jobs):
    """Yields the number of each job with its answer in JSON, as they end."""
    cores = len(os.sched_getaffinity(0))
    waiting, patience = enumerate(jobs), _Patience()
    gc.freeze()
    with selectors.DefaultSelector() as running:
        while True:
            while len(running.get_map()) < cores and (job := next(waiting, None)):
                if seconds := patience.seconds():
                    pipe, fork = _start(work, *job, seconds)
                    running.register(pipe, selectors.EVENT_READ, fork)
                else:
                    yield job[0], _failed(f"not compiled: the others took {REQUEST['all_seconds']} seconds")
            if not running.get_map():
                return
            ended = []
            for key, _ in running.select(1):
                key.data.parts.append(os.read(key.fd, 1 << 20))
                if not key.data.parts[-1]:
                    ended.append(key)
            ended += [key for key in running.get_map().values() if _is_late(key.data) and key not in ended]
            for key in ended:
                running.unregister(key.fd)
                os.close(key.fd)
                patience.note(key.data)
                yield key.data.index, _finish(key.data)


def _start(work, index, job, seconds):
    pipe, childs_end = os.pipe()
    if pid := os.fork():
        os.close(childs_end)
        return pipe, _Fork(index, pid, time.monotonic(), seconds, [])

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
        signal.signal(signal.SIGALRM, lambda *_: leave(report.stopped(_too_long(seconds))))
        signal.alarm(seconds)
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


def _too_long(seconds):
    return f"the compile did not end in {seconds} seconds"


def _is_late(fork):
    return time.monotonic() > fork.began + fork.seconds + _GRACE_SECONDS


def _failed(message):
    return json.dumps({"errors": [{"message": message}]})


def _finish(fork):
    with contextlib.suppress(OSError):
        os.killpg(fork.pid, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(fork.pid, 0)[1])
    try:
        answer, lessons = pickle.loads(b"".join(fork.parts))
    except (EOFError, pickle.UnpicklingError):
        how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
        return _failed(_too_long(fork.seconds) if _is_late(fork) else f"the compile {how}")
    memo.learn(lessons)
    return answer
