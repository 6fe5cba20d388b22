"""Publishes the ports of an isolated service, which the engine would drop, from a container beside it.

That port forwarder is on the service's network and on the one that leads out. The service is not changed.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network

from dnsb.context import Context
from dnsb.core.container import FORWARDER, ContainerSpec
from dnsb.core.model import LAB_NETWORK, ComposeKeys, Interface, Service
from dnsb.core.problems import error
from dnsb.core.values import Map, Seq, listed
from dnsb.images.network_setup import tool_spec
from dnsb.targets.compose.generate import networks
from dnsb.targets.compose.generate.ports import read_port
from dnsb.targets.compose.generate.user_keys import mapping, merged

_PROGRAM = "/usr/local/bin/dnsb-forward"
_CLOSED = {
    "cap_drop": ["ALL"],
    # Services have NET_ADMIN. They must not route through it, nor have it answer a forged outside address.
    "sysctls": {
        "net.ipv4.ip_forward": "0",
        "net.ipv4.conf.all.rp_filter": "1",
        "net.ipv4.conf.default.rp_filter": "1",
    },
    # The engine's DNS would pass the name of a stopped service on to the host's resolver.
    "dns": ["127.0.0.1"],
    "dns_opt": ["timeout:1", "attempts:1"],
}


def with_forwarders(
    specs: Mapping[str, ContainerSpec], dynamic_range: str | None, context: Context
) -> dict[str, ContainerSpec]:
    addresses, result = _ForwarderAddresses(dynamic_range, context), {}
    for name, spec in specs.items():
        service = spec.service
        if service.compose.ports and service.isolated and service.starts and not spec.way_out:
            with context.problems.collect():
                forwarder = _forwarder(service, addresses.next_to(service), context)
                result[forwarder.service.name] = forwarder
                spec = spec._replace(forwarder=forwarder.service.name)
        result[name] = spec
    context.problems.check()
    return result


def _forwarder(service: Service, place: Interface, context: Context) -> ContainerSpec:
    name, written = FORWARDER + service.name, merged(service.compose.layers)
    keys = Map({key: written[key] for key in ("ports", "profiles", "restart") if key in written})
    keys["networks"] = Map({place.network: Map({"ipv4_address": place.address} if place.address else {})})
    keys["cap_add"] = Seq(["NET_BIND_SERVICE"])
    keys.tags = {"networks": "override"}
    ports = (f"{port.target}/{port.protocol}" for port in map(read_port, service.compose.ports))
    spec = tool_spec(name, service, context)
    return spec._replace(
        command=[_PROGRAM, service.interfaces[0].address or service.name, *dict.fromkeys(ports)],
        probe="test -e /dev/shm/listening",
        compose=_CLOSED,
        way_out=True,
        service=spec.service._replace(
            hostname=name[:64],
            interfaces=(place,),
            compose=ComposeKeys(cap_add=keys["cap_add"], layers=[keys]),
        ),
    )


class _ForwarderAddresses:
    """Left to the engine, a forwarder could take the fixed address of a service that has not started yet."""

    def __init__(self, dynamic_range: str | None, context: Context) -> None:
        self._lab = lab = context.lab
        self._dynamic = IPv4Network(dynamic_range) if dynamic_range else ()
        # Stage 6 gives a kept address to a service last, and then drops it here.
        self._kept = context.state.section("addresses")
        self._taken = {
            place.address
            for service in lab.services.values()
            for place in (*service.interfaces, *service.subnets)
        }
        self._taken.add(str(lab.gateway))

    def next_to(self, service: Service) -> Interface:
        network = service.interfaces[0].network
        address = self._in_lab(service) if network == LAB_NETWORK else self._in_other(network)
        self._taken.add(address)
        return Interface(network, address)

    def _in_lab(self, service: Service) -> str:
        name, inet = FORWARDER + service.name, self._lab.inet
        if name not in self._kept:
            kept = set(self._kept.values())
            fresh = (address for address in self._free(inet) if address not in kept)
            if not (address := next(fresh, None) or next(self._free(inet), None)):
                message = f"{inet} has no address left, and the ports of '{service.name}' need one"
                raise error(message, service.key_pos("ports"), "give the lab a larger 'inet'")
            for earlier in [holder for holder, held in self._kept.items() if held == address]:
                del self._kept[earlier]
            self._kept[name] = address
        return str(self._kept[name])

    def _in_other(self, network: str) -> str | None:
        """None where the engine chooses the subnet, and so all addresses."""
        for pool in listed(
            mapping(mapping(networks.declared(self._lab).get(network)).get("ipam")).get("config")
        ):
            with suppress(ValueError):
                free = self._free(IPv4Network(str(mapping(pool).get("subnet")), strict=False))
                return next((address for address in free if address != pool.get("gateway")), None)
        return None

    def _free(self, subnet: IPv4Network) -> Iterator[str]:
        """From the top, which services reach last."""
        for address in map(IPv4Address, range(int(subnet[-1]) - 1, int(subnet[0]) + 1, -1)):
            if str(address) not in self._taken and address not in self._dynamic:
                yield str(address)
