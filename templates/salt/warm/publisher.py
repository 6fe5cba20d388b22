"""A worker on a master. It publishes each request as a job, and passes on the executor's answer.

The reply has no `answer` if the minion declined the job, or has not returned within `seconds`.
"""

import json
import os
import sys
import threading
import time

import salt.client
import salt.config
import salt.utils.event
import salt.utils.jid

opts = salt.config.client_config("/etc/salt/master")
# By the tag of its return: a request's id, and until when it waits.
waiting = {}
listening, writing = threading.Event(), threading.Lock()


def reply(tag, answer=None):
    with writing:
        if tag in waiting:
            print(json.dumps({"id": waiting.pop(tag)[0], "answer": answer}), flush=True)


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
    waiting[tag] = (request["id"], time.monotonic() + request["seconds"])
    # With `sudo_user`, Salt replaces the last executor.
    job = {"module_executors": ["dnsb", "direct_call"], "executor_opts": {"ticket": request["ticket"]}}
    target = {"tgt_type": "list", "jid": jid, "listen": False, "timeout": request["seconds"]}
    if not client.pub([request["minion"]], request["function"], request["arguments"], **target, **job):
        reply(tag)
os._exit(0)
