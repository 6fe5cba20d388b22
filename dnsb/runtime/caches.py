"""Empties the caches of a lab's DNS servers, so that they give the answers that the lab now has."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from dnsb.inputs import digest
from dnsb.problems import error
from dnsb.runtime import compose
from dnsb.runtime.deployment import Instance, in_parallel
from dnsb.runtime.execute import execute

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_FLUSH_SECONDS = 60
_DNS_EDGES = ("hint", "delegation", "forward", "stub", "transfer")


def dns_data(running: RunningLab, instances: Mapping[str, Instance]) -> str:
    """A digest of all that a caching server may have learnt from."""
    asked = {edge.target for edge in running.compiled.edges if edge.kind in _DNS_EDGES}
    containers = running.compiled.output.containers
    sources = [
        (instances[name].id, running.entries[name]["labels"].get("dnsb.data"))
        for name, service in running.lab.services.items()
        if name in instances and (name in asked or service.config.get("behavior") or containers[name].flush)
    ]
    return digest(repr(sorted(sources, key=str)).encode())


def flush(running: RunningLab) -> list[str]:
    """Empties the cache of each running DNS server that has one, and returns their names."""
    containers = running.compiled.output.containers
    caches = [
        one
        for name, one in running.instances().items()
        if one.ready and name in containers and containers[name].flush
    ]
    # A forwarder that is emptied first could fill again from a stale recursor.
    forwarders = {edge.source for edge in running.compiled.edges if edge.kind == "forward"}

    def flush_one(one: Instance) -> None:
        result = execute(running.api, one.id, containers[one.service].flush, timeout=_FLUSH_SECONDS)
        if result.code != 0:
            said = compose.quoted(result.output.strip().splitlines()[-5:])
            hint = "'dnsb restart' empties it too"
            raise error(
                f"'{one.service}' could not empty its cache, and may give old answers{said}", hint=hint
            )

    for later in (False, True):
        in_parallel(flush_one, [one for one in caches if (one.service in forwarders) == later])
    return [one.service for one in caches]
