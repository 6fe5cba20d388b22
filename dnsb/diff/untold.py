"""What may change a node though no catalog shows it: images, settings, and the servers' own code."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath

from dnsb.core.difference import Contents
from dnsb.core.values import to_plain
from dnsb.diff.catalogs import Sides
from dnsb.images import compiler_of
from dnsb.images.agents.listed import block_of
from dnsb.interfaces.compiler import Catalog
from dnsb.runtime.revision import Revision

# A service, and what it has at the commit and in the working tree.
Untold = tuple[str, Contents, Contents]


def of_agents(old: Revision, new: Revision, names: Sequence[str]) -> Iterator[Untold]:
    for name in names:
        if name in old.lab.services and name in new.lab.services:
            yield name, _setup(old, name), _setup(new, name)


def of_servers(
    old: Revision, new: Revision, catalogs: Mapping[str, Sides], globs: Sequence[str]
) -> Iterator[Untold]:
    """Only all of the nodes together tell what none of them reaches."""
    compiled = [side for sides in catalogs.values() for side in sides if isinstance(side, Catalog)]
    if len(compiled) < 2 * len(catalogs):
        return
    reached = {key for catalog in compiled for key in catalog.reached}
    for name, server in new.lab.services.items():
        compiler, earlier = compiler_of(server), old.lab.services.get(name)
        if not (compiler and earlier and compiler is compiler_of(earlier)):
            continue
        is_chosen = any(fnmatchcase(name, glob) for glob in globs or "*")
        if is_chosen and compiler.holds_code(server) and compiler.holds_code(earlier):
            before, after = (
                compiler.unreached(side, side.lab.services[name], reached) | _setup(side, name)
                for side in (old, new)
            )
            yield name, before, after


def _setup(revision: Revision, name: str) -> Contents:
    service, pos = revision.lab.services[name], revision.lab.doc.pos
    file = PurePath(pos.source.name).name if pos else name
    return {
        f"Image[{file}]": {"tag": revision.specs[name].image},
        f"Settings[{file}]": to_plain(block_of(service).get("config")) or {},
    }
