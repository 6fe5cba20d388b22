"""A worker on a master. It publishes each request as a job, and passes on the executor's answer.

The reply has no `answer` if the minion declined the job, or has not returned within `seconds`.
It has the `notes` of the master's log handler, which a request with no `function` asks for alone.
"""

import json
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import salt.client
import salt.config
import salt.utils.event
import salt.utils.jid

opts = salt.config.client_config("/etc/salt/master")
# By the tag of its return: a request, and until when it waits.
waiting = {}
listening, writing = threading.Event(), threading.Lock()


def reply(tag, answer=None):
    with writing:
        if tag in waiting:
            request = waiting.pop(tag)[0]
            notes = take_notes(request["minion"])
            print(json.dumps({"id": request["id"], "answer": answer, "notes": notes}), flush=True)


def take_notes(minion):
    path = Path(f"/dev/shm/.dnsb-notes-{minion}")
    with suppress(FileNotFoundError):
        taken = path.rename(f"/dev/shm/.dnsb-taken-{os.getpid()}")
        return [json.loads(line) for line in taken.read_text().split("\n")[:-1]]
    return []


def listen():
    try:
        bus = salt.utils.event.get_master_event(opts, opts["sock_dir"], listen=True)
        listening.set()
        while True:
            if event := bus.get_event(wait=0.5, tag="salt/job/", full=True):
                reply(event["tag"], (event["data"].get("metadata") or {}).get("dnsb"))
            for tag, (_, deadline) in waiting.copy().items():
                if deadline < time.monotonic():
                    reply(tag)
    finally:
        # As when the master restarts. dnsb then starts a new worker.
        os._exit(1)


threading.Thread(target=listen, daemon=True).start()
client = salt.client.LocalClient(mopts=opts)
listening.wait()
for line in sys.stdin:
    request, jid = json.loads(line), salt.utils.jid.gen_jid(opts)
    tag = f"salt/job/{jid}/ret/{request['minion']}"
    waiting[tag] = (request, time.monotonic() + request["seconds"])
    if "function" not in request:
        reply(tag)
        continue
    with writing:
        take_notes(request["minion"])
    # With `sudo_user`, Salt replaces the last executor.
    job = {"module_executors": ["dnsb", "direct_call"], "executor_opts": request}
    target = {"tgt_type": "list", "jid": jid, "listen": False, "timeout": request["seconds"]}
    if not client.pub([request["minion"]], request["function"], request["arguments"], **target, **job):
        reply(tag)
os._exit(0)
