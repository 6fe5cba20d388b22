"""A listed node's network interfaces, from its grains. Salt's own functions then pick and filter."""

import ipaddress
import re

import salt.utils.network

# The execution functions that need no more than the grains hold.
ANSWERED = re.compile(
    r"network\.(ip_?addrs6?|interface_ip|in_subnet|hw_?addr|ifacestartswith|get_hostname|get_fqdn)"
)
# These would give netmasks too, which no grain has.
IN_PART = re.compile(r"network\.(interfaces?|subnets6?|ip_networks6?)")

_grains = ({}, {})


def take(platform, own):
    global _grains
    _grains = platform, own


def interfaces():
    """As `salt.utils.network.interfaces` gives them."""
    platform, own = _grains
    hardware = _mapping((platform | own).get("hwaddr_interfaces"))
    found = {}
    for version, family in ((4, "inet"), (6, "inet6")):
        for name, addresses in _placed(version, platform, own).items():
            interface = found.setdefault(name, {"up": True, "hwaddr": hardware.get(name, "")})
            if addresses:
                interface[family] = [{"address": address, "label": name} for address in addresses]
    return found


def utility(name):
    """Salt's loader has a copy of its own of that module, which would still ask the container."""
    module, _, function = name.partition(".")
    return getattr(salt.utils.network, function, None) if module == "network" else None


def _placed(version, platform, own):
    """By interface. Several grains hold the same addresses, and a node may give only one of them."""
    names = (f"ip{version}_interfaces", "ip_interfaces")
    given = next((grains[name] for grains in (own, platform) for name in names if name in grains), None)
    placed = {name: _of(version, addresses) for name, addresses in _mapping(given).items()}
    has_own = any(name in own for name in names)
    every = _of(version, (own if has_own else platform | own).get(f"ipv{version}"))
    if f"ipv{version}" in own and not has_own:
        placed = {name: [a for a in old if a in every or _is_loopback(a)] for name, old in placed.items()}
    inner = [name for name, addresses in placed.items() if any(map(_is_loopback, addresses))]
    outer = [name for name in placed if name not in inner]
    for address in every:
        if not any(address in addresses for addresses in placed.values()):
            name = [*inner, "lo"][0] if _is_loopback(address) else [*outer, "eth0"][0]
            placed.setdefault(name, []).append(address)
    return placed


def _of(version, addresses):
    addresses = [addresses] if isinstance(addresses, str) else addresses or ()
    return [str(address) for address in addresses if (":" in str(address)) == (version == 6)]


def _is_loopback(address):
    return ipaddress.ip_address(address).is_loopback


def _mapping(value):
    return value if isinstance(value, dict) else {}
