"""Lets nodes publish their exported resources before any of them applies a catalog."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dnsb.core.model import Lab, Service
from dnsb.core.problems import error
from dnsb.core.words import quoted
from dnsb.images.agents.run import on_each
from dnsb.images.puppet import nodes
from dnsb.images.puppet.catalog import reference
from dnsb.images.puppet.warm import run_puppet

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_TITLE = "publishing exported resources"
_EXPORTED = "resources[certname, type, title, resource] { exported = true }"
# What a node exports may follow from what it finds in PuppetDB, so one round is not always enough.
_ROUNDS = 4
_QUEUE_SECONDS = 120
# A command that PuppetDB gives up on leaves the queue too. It is kept here, beside a file with the reason.
_DISCARDED = "/var/lib/puppetdb/stockpile/discard"
_MARK = "/run/dnsb-published"
_REASONS = f"""
[ -e {_MARK} ] || touch -d @0 {_MARK}
find {_DISCARDED} -name '*_err.txt' -newer {_MARK} 2>/dev/null | sort | while read -r file; do
    what=$(basename "$file" | sed -E 's/^[^_]*_([^_]*)_[0-9]+_(.*)[.]json.*/\\1 of \\2/')
    grep -e Exception -e Error "$file" | grep -v '^[[:space:]]' | sed -n "s/^/$what: /; 1p; 1!{{\\$p}}"
done
"""


def settle(running: RunningLab, agents: Sequence[Service]) -> None:
    """The server stores each node's facts and catalog, and the nodes stay as they are.

    Code that fails here may only lack a peer's data. If it still fails in the real run, that reports it.
    """
    db_of = _databases(running.lab, agents)
    publishers = [agent for agent in agents if db_of[agent.name]]
    stores = sorted({db.name for db in db_of.values() if db})
    if not stores:
        return

    def publish(service: Service) -> bool:
        return bool(run_puppet(running, service, "publish")["declared"])

    for db in stores:
        # What it discarded before was earlier code's.
        _await_queue(running, db)
        running.exec(db, ["touch", _MARK])
    exports, compiled = _exported(running, stores), {agent.name: True for agent in publishers}
    for _ in range(_ROUNDS):
        earlier, compiled_earlier = exports, compiled
        compiled = dict(on_each(running, publishers, _TITLE, publish))
        exports = _exported(running, stores)
        if (exports, compiled) == (earlier, compiled_earlier):
            return
    # The real runs tell whether that matters.
    for certname, name in sorted({export[:2] for export in exports ^ earlier}):
        node = next((agent.name for agent in agents if nodes.certname(agent) == certname), certname)
        running.warn(node, f"the exported {name} still changes after {_ROUNDS} compiles of each node")


def catch_up(running: RunningLab, agent: Service) -> None:
    """Before a check's compile, lets the node's PuppetDB store what it was sent. So no retry is needed."""
    if nodes.with_role(running.lab, "db") and (db := _databases(running.lab, [agent])[agent.name]):
        running.remembered(("puppetdb queue", db.name), lambda: _await_stored(running, db.name))


def _databases(lab: Lab, agents: Sequence[Service]) -> dict[str, Service | None]:
    servers, dbs = nodes.with_role(lab, "server"), nodes.with_role(lab, "db")
    return {
        agent.name: None
        if nodes.is_masterless(agent)
        else nodes.peer(nodes.server_of(agent, servers, lab), "db", dbs, lab)
        for agent in agents
    }


def _exported(running: RunningLab, stores: Sequence[str]) -> set[tuple[str, str, str]]:
    """Each as its node, its reference, and a digest of its parameters."""
    exports = set()
    for db in stores:
        _await_stored(running, db)
        for row in _ask(running, db, "pdb/query/v4", "--get", "--data-urlencode", f"query={_EXPORTED}"):
            exports.add((row["certname"], reference(row), row["resource"]))
    return exports


def _await_stored(running: RunningLab, db: str) -> None:
    _await_queue(running, db)
    if reasons := running.exec(db, ["sh", "-c", _REASONS]).stdout.splitlines():
        raise error(f"the PuppetDB '{db}' discarded what it was sent{quoted(reasons[-4:])}")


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
