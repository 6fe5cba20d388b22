"""A worker in a minion. It loads Salt once, and runs each request's `words` as salt-call, in a fork."""

import importlib
import json
import os
import sys
import time

BEGAN = time.time()

import forked  # noqa: E402
import salt.scripts  # noqa: E402

PRELOADED = ("salt.cli.call", "salt.state", "salt.utils.templates")


def serve():
    for name in PRELOADED:
        importlib.import_module(name)
    # Salt's modules must not find this folder's.
    del sys.path[0]
    for line in sys.stdin:
        request = json.loads(line)
        if forked.packages_changed(BEGAN):
            print(json.dumps({"id": request["id"], "stale": True}), flush=True)
        elif child := os.fork():
            if status := os.waitpid(child, 0)[1]:
                sys.exit(f"salt-call ended with the wait status {status}")
        else:
            with open(os.dup(1), "w") as replies:
                sys.argv = ["salt-call", *request["words"]]
                answer = forked.answer(salt.scripts.salt_call, request)
                print(json.dumps({"id": request["id"], **answer}), file=replies)
            os._exit(0)


serve()
