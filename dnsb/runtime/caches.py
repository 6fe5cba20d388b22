"""Empties the caches of a lab's servers, so that they give the answers that the lab now has."""

from __future__ import annotations

from collections.abc import Mapping

from dnsb.core.blueprint import Blueprint
from dnsb.core.inputs import digest
from dnsb.core.parallel import in_parallel
from dnsb.core.problems import error
from dnsb.core.words import quoted
from dnsb.runtime.base import Instance
from dnsb.runtime.deployment import Deployment

_FLUSH_SECONDS = 60
_ASKING = ("hint", "delegation", "forward", "stub", "transfer")


def sources(blueprint: Blueprint, instances: Mapping[str, Instance]) -> str:
    """A digest of all that a caching server may have learnt from."""
    asked = {edge.target for edge in blueprint.edges if edge.kind in _ASKING}
    found = [
        (instances[name].id, unit.data)
        for name, unit in blueprint.wanted.units.items()
        if name in instances and (name in asked or unit.cached or unit.flush)
    ]
    return digest(repr(sorted(found, key=str)).encode())


def flush(lab: Deployment, blueprint: Blueprint) -> list[str]:
    """Empties the cache of each running server that has one, and returns their names."""
    units = blueprint.wanted.units
    caches = [
        one for name, one in lab.instances().items() if one.ready and name in units and units[name].flush
    ]

    def flush_one(one: Instance) -> None:
        result = lab.runtime.exec(one, units[one.service].flush, timeout=_FLUSH_SECONDS)
        if result.code != 0:
            said = quoted(result.output.strip().splitlines()[-5:])
            hint = "'dnsb restart' empties it too"
            raise error(
                f"'{one.service}' could not empty its cache, and may give old answers{said}", hint=hint
            )

    # A forwarder that is emptied first could fill again from a stale recursor.
    forwarders = blueprint.forwarders()
    for later in (False, True):
        in_parallel(flush_one, [one for one in caches if (one.service in forwarders) == later])
    return [one.service for one in caches]
