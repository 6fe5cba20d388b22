"""Lets nodes publish their exported resources before any of them applies a catalog."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dnsb.core.model import Service
from dnsb.core.parallel import as_ready
from dnsb.core.problems import error
from dnsb.images.puppet import nodes
from dnsb.images.puppet.node import ALONE

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# The server stores the catalog. The agent applies none of it: no resource has this tag.
_PUBLISH = ("puppet", "agent", "--test", "--noop", "--no-report", "--tags", "dnsb_nothing")
_EXPORTED = "resources[certname, resource] { exported = true order by certname, resource }"
# What a node exports may follow from what it finds in PuppetDB, so one round is not always enough.
_ROUNDS = 4
_AT_ONCE = 8
_QUEUE_SECONDS = 120


def settle(running: RunningLab, agents: Sequence[Service]) -> None:
    """Code that fails is left for the real run to report."""
    lab = running.lab
    servers, dbs = nodes.with_role(lab, "server"), nodes.with_role(lab, "db")
    db_of = {one.name: nodes.peer(nodes.server_of(one, servers, lab), "db", dbs, lab) for one in agents}
    publishers = [name for name, db in db_of.items() if db]
    stores = sorted({db.name for db in db_of.values() if db})
    before = [_exported(running, db) for db in stores]
    for _ in range(_ROUNDS if stores else 0):
        list(as_ready(lambda name: running.exec(name, [*ALONE, *_PUBLISH]), publishers, _AT_ONCE))
        after = [_exported(running, db) for db in stores]
        if after == before:
            return
        before = after


def _exported(running: RunningLab, db: str) -> Any:
    """Once PuppetDB has worked off its queue."""
    deadline = time.monotonic() + _QUEUE_SECONDS
    while _ask(running, db, "status/v1/services/puppetdb-status")["status"]["queue_depth"]:
        if time.monotonic() > deadline:
            raise error(f"'{db}' has not stored its catalogs after {_QUEUE_SECONDS} s")
        time.sleep(0.2)
    return _ask(running, db, "pdb/query/v4", "--get", "--data-urlencode", f"query={_EXPORTED}")


def _ask(running: RunningLab, db: str, path: str, *arguments: str) -> Any:
    result = running.exec(db, ["curl", "-fsS", "--noproxy", "*", *arguments, f"http://127.0.0.1:8080/{path}"])
    if result.code:
        hint = "'dnsb logs' shows what it said last"
        raise error(f"no answer from the PuppetDB '{db}': {result.stderr.strip()}", hint=hint)
    return json.loads(result.stdout)
