"""A network for each variant but the first, so that they can be up together.

A lab that names an address of `inet` anywhere keeps that network in every variant.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Collection, Iterable
from ipaddress import IPv4Network

from dnsb.core.files import Tree
from dnsb.core.routes import free_subnet, host_routes
from dnsb.core.values import Map
from dnsb.output.state import State
from dnsb.pipeline.job import Job
from dnsb.pipeline.key_readers import texts_of


def network_for(
    job: Job, doc: Map, inet: IPv4Network, subnets: Collection[IPv4Network], state: State
) -> IPv4Network:
    kept = state.section("variant")
    others = [value for key, value in doc.items() if key != "inet"]
    is_own = job.variant.is_first or "vars." in job.history["setup"].get("inet", "")
    is_free = is_own and not job.options.other_network
    if is_free or job.keeps_inet or _is_named(inet, map(str.encode, texts_of(others))):
        kept.clear()
        return inet
    if kept.get("inet") != str(inet) or any(map(IPv4Network(kept["network"]).overlaps, subnets)):
        number = job.variant.number + (len(job.variant.names) if job.options.suffix else 0)
        kept.update(inet=str(inet), network=str(_free(inet, number, subnets)))
    job.moved_from = inet
    return IPv4Network(kept["network"])


def is_named_in(files: Tree, inet: IPv4Network) -> bool:
    """Of the output of a variant that has left `inet`: what still names that is the user's."""
    return _is_named(inet, (file.data for file in files.values()))


def _is_named(inet: IPv4Network, texts: Iterable[bytes]) -> bool:
    """By its leading numbers, since the rest may be a variable or a glob; or as a reverse zone."""
    octets = str(inet.network_address).split(".")[: min(3, max(1, inet.prefixlen // 8))]
    forward, reverse = r"\\?\.".join(octets), r"\.".join(reversed(octets))
    pattern = re.compile(rf"(?<![\d.]){forward}\\?\.|(?<!\d){reverse}\.in-addr".encode(), re.I)
    return any(map(pattern.search, texts))


def _free(inet: IPv4Network, number: int, subnets: Collection[IPv4Network]) -> IPv4Network:
    """Near `inet`, which an ACL for a wider network then still covers; not beside it, as the next lab is."""
    around = inet.supernet(new_prefix=16 if inet.prefixlen >= 20 else inet.prefixlen - 2)
    slots = around.num_addresses // inet.num_addresses
    offset = 1 + (zlib.crc32(inet.network_address.packed) + number) % (slots - 1)
    start = (int(inet[0]) - int(around[0]) + offset * inet.num_addresses) % around.num_addresses
    like = IPv4Network((int(around[0]) + start, inet.prefixlen))
    return free_subnet(like, [inet, *subnets, *(route.network for route in host_routes())]) or inet
