"""Empties the caches of a lab's servers, so that they give the answers that the lab now has."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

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
    versions = [
        (instances[name].id, spec.data_hash)
        for name, spec in blueprint.wanted.containers.items()
        if name in instances and (name in asked or spec.cached or spec.flush)
    ]
    return digest(repr(sorted(versions, key=str)).encode())


def chosen(lab: Deployment, blueprint: Blueprint, globs: Sequence[str]) -> list[str]:
    """The caching servers that `globs` name, or all. It is an error if one of them cannot be emptied."""
    specs, up, names = blueprint.wanted.containers, {container.service for container in lab.select([])}, []
    for glob in globs or ["*"]:
        matches = [service.name for service in blueprint.lab.select([glob])]
        if not (caching := [name for name in matches if specs[name].caches or specs[name].flush]):
            raise error(f"'{glob}' has no cache" if matches == [glob] else f"no resolver matches '{glob}'")
        names += [name for name in caching if name in up or name == glob]
    for name in names:
        if not specs[name].flush:
            message = f"dnsb cannot empty the cache of '{name}', which has its own image, command or config"
            raise error(message, hint="'dnsb restart' empties it; name the others to flush only those")
        if not lab.running(name).ready:
            raise error(f"'{name}' is not ready", hint="'dnsb up' waits for it")
    return names


def flush(lab: Deployment, blueprint: Blueprint, only: Collection[str] | None = None) -> list[str]:
    """Empties the cache of each running server that has one, and returns their names."""
    specs = blueprint.wanted.containers
    caches = [
        container
        for name, container in lab.instances().items()
        if container.ready and name in (specs if only is None else only) and specs[name].flush
    ]

    def flush_one(container: Instance) -> None:
        result = lab.runtime.exec(container, specs[container.service].flush, timeout=_FLUSH_SECONDS)
        if result.code != 0:
            said = quoted(result.output.strip().splitlines()[-5:])
            hint = "'dnsb restart' empties it too"
            raise error(
                f"'{container.service}' could not empty its cache, and may give old answers{said}", hint=hint
            )

    # A forwarder that is emptied first could fill again from a stale recursor.
    forwarders = blueprint.forwarders()
    for later in (False, True):
        in_parallel(
            flush_one, [container for container in caches if (container.service in forwarders) == later]
        )
    return [container.service for container in caches]
