"""Lets nodes publish their exported resources before any of them applies a catalog."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dnsb.core.model import Lab, Service
from dnsb.core.problems import error
from dnsb.images.agents.run import on_each
from dnsb.images.puppet import nodes
from dnsb.images.puppet.warm import puppet_agent

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# The server stores the catalog. The agent applies none of it: no resource has this tag.
_PUBLISH = ("--noop", "--no-report", "--tags", "dnsb_nothing")
_TITLE = "publishing exported resources"
_EXPORTED = "resources[certname, resource] { exported = true order by certname, resource }"
# What a node exports may follow from what it finds in PuppetDB, so one round is not always enough.
_ROUNDS = 4
_QUEUE_SECONDS = 120


def settle(running: RunningLab, agents: Sequence[Service]) -> None:
    """Code that fails is left for the real run to report."""
    db_of = _databases(running.lab, agents)
    publishers = [agent for agent in agents if db_of[agent.name]]
    stores = sorted({db.name for db in db_of.values() if db})
    before = [_exported(running, db) for db in stores]
    for _ in range(_ROUNDS if stores else 0):
        list(on_each(running, publishers, _TITLE, lambda service: puppet_agent(running, service, _PUBLISH)))
        after = [_exported(running, db) for db in stores]
        if after == before:
            return
        before = after


def catch_up(running: RunningLab, agent: Service) -> None:
    """Before a check's compile, lets the node's PuppetDB store what it was sent. So no retry is needed."""
    if nodes.with_role(running.lab, "db") and (db := _databases(running.lab, [agent])[agent.name]):
        running.remembered(("puppetdb queue", db.name), lambda: _await_queue(running, db.name))


def _databases(lab: Lab, agents: Sequence[Service]) -> dict[str, Service | None]:
    servers, dbs = nodes.with_role(lab, "server"), nodes.with_role(lab, "db")
    return {agent.name: nodes.peer(nodes.server_of(agent, servers, lab), "db", dbs, lab) for agent in agents}


def _exported(running: RunningLab, db: str) -> Any:
    _await_queue(running, db)
    return _ask(running, db, "pdb/query/v4", "--get", "--data-urlencode", f"query={_EXPORTED}")


def _await_queue(running: RunningLab, db: str) -> None:
    deadline = time.monotonic() + _QUEUE_SECONDS
    while _ask(running, db, "status/v1/services/puppetdb-status")["status"]["queue_depth"]:
        if time.monotonic() > deadline:
            raise error(f"'{db}' has not stored its catalogs after {_QUEUE_SECONDS} s")
        time.sleep(0.2)


def _ask(running: RunningLab, db: str, path: str, *arguments: str) -> Any:
    result = running.exec(db, ["curl", "-fsS", "--noproxy", "*", *arguments, f"http://127.0.0.1:8080/{path}"])
    if result.code:
        hint = "'dnsb logs' shows what it said last"
        raise error(f"no answer from the PuppetDB '{db}': {result.stderr.strip()}", hint=hint)
    return json.loads(result.stdout)
