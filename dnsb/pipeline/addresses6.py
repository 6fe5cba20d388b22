"""Part of stage 6. An IPv6 address follows from the IPv4 one, so it is stable without being stored."""

from __future__ import annotations

from collections.abc import Mapping
from ipaddress import IPv4Address, IPv4Network, IPv6Network

from dnsb.core.model import PACKAGE_CACHE
from dnsb.core.problems import error

# Unique local addresses, and the two ranges for documentation.
_PRIVATE = tuple(map(IPv6Network, ("fc00::/7", "2001:db8::/32", "3fff::/20")))


def network(inet6: str, inet: IPv4Network) -> IPv6Network:
    try:
        found = IPv6Network(inet6, strict=False)
    except ValueError:
        found = None
    if found is None or "/" not in inet6 or "%" in inet6:
        raise error(f"'{inet6}' is not an IPv6 network", inet6, "write one like fd00:88::/64")
    if found.network_address != IPv6Network(inet6.partition("/")[0]).network_address:
        raise error(f"'{inet6}' does not start its network", inet6, f"did you mean '{found}'?")
    if not any(found.subnet_of(private) for private in _PRIVATE):
        raise error(f"'{inet6}' is not a private network", inet6, "use a part of fd00::/8 or 2001:db8::/32")
    if found.num_addresses < inet.num_addresses:
        hint = f"use a /{96 + inet.prefixlen} or more; /64 is usual"
        raise error(f"{found} has fewer addresses than {inet}", inet6, hint)
    return found


def assign(inet6: IPv6Network, real: Mapping[str, str], has_cache: bool) -> dict[str, str]:
    """Where there is room, it reads like the IPv4 one: fd00::10:88:0:3 goes with 10.88.0.3."""

    def ending(address: str) -> int:
        if inet6.prefixlen <= 64:
            return int("".join(octet.zfill(4) for octet in address.split(".")), 16)
        return int(IPv4Address(address)) % inet6.num_addresses

    return {
        name: str(inet6[ending(address)])
        for name, address in real.items()
        if not (has_cache and name == PACKAGE_CACHE)
    }
