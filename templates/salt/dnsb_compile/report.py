"""What one node's compile has to say. A fork has one node, so this module holds it.

A remark is a `message` with as much as is known of its place: a `file` and `line`, or the `sls`, `env`,
`id` and `function` of a state, and a `word` to look for there.
"""

import logging
import os
import re

from dnsb_call import notes
from dnsb_call.observer import follow_warnings

from .work import CACHE, REQUEST

# Those of dnsb_call/notes.py.
logged = []
secrets = []
# The paths in the trees that the compile has read.
reached = set()
faults = []
warned = []
# What the code has asked the container so far.
asked = []
# The classifier's status, stdout and stderr.
classifier = []
pillar = {}
# The folder of the user's modules.
_own = f"{CACHE}/extmods/"
_FRAME = re.compile(r'File "(.*?)", line (\d+), in (?!top-level template code|template$)', re.MULTILINE)


class Failed(Exception):
    """Carries the answer for a node that does not compile."""


def listen(extmods):
    """The master's modules and the minion's lie in different folders."""
    global _own
    _own = f"{extmods}/"
    root = logging.getLogger()
    root.handlers = [notes.Handler(extmods, logged.append)]
    root.setLevel(logging.WARNING)
    follow_warnings(extmods, logged.append)


def is_users(path):
    """Whether this is a module of the tree, or an SLS in Python."""
    return path.startswith((_own, f"{CACHE}/files/")) or path.endswith(".sls")


def here(failure=None):
    """The place in the user's code that Salt is at, or at which it failed."""
    stack = notes.current_stack()
    where = notes.place(stack, _own, failure)
    if not where.get("line"):
        trace = failure and failure.__traceback__
        while trace:
            stack.insert(0, (trace.tb_frame, trace.tb_lineno))
            trace = trace.tb_next
        for frame, line in stack:
            if is_users(path := notes.path_of(frame)) and os.path.isfile(path):
                return {"file": path, "line": line}
    return {key: where[key] for key in ("file", "line") if key in where}


def in_traceback(text):
    """Salt gives the failure of an SLS or a template in Python only as text."""
    frames = [(path, line) for path, line in _FRAME.findall(text) if is_users(path)]
    return {"file": frames[-1][0], "line": int(frames[-1][1])} if frames else {}


def at_state(chunk, word=None):
    return {
        "sls": chunk.get("__sls__"),
        "env": chunk.get("__env__"),
        "id": chunk["__id__"],
        "function": f"{chunk['state']}.{chunk['fun']}",
        "word": word,
    }


def warn(message, where):
    if (remark := {"message": message, **where}) not in warned:
        warned.append(remark)


def stopped(message, failure=None):
    return {"errors": [{"message": message, **here(failure)}]}


def finished(answer):
    parts = {"notes": logged, "secrets": secrets, "reached": reached, "faults": faults, "warnings": warned}
    # dnsb needs the pillar only to know the secrets in what it shows.
    shown = REQUEST["in_full"] or logged or faults or warned or "errors" in answer
    parts.update(classifier=classifier, asked=bool(asked), pillar=pillar if shown else None)
    return {key: value for key, value in parts.items() if value} | answer
