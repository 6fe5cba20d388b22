"""Finds the Compose keys that Compose or the engine would refuse, or that contradict the lab."""

from __future__ import annotations

import re
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network
from typing import Any

from dnsb.core.model import LAB_NETWORK, Lab, Service
from dnsb.core.problems import Problems, error, position, suggest
from dnsb.core.values import Map, listed
from dnsb.targets.compose.generate import networks
from dnsb.targets.compose.generate import verify_machines as machines
from dnsb.targets.compose.generate.ports import published, read_port
from dnsb.targets.compose.generate.user_keys import mapping, merged, replicas, with_networks

_CONTAINER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]+")
_PORT = re.compile(r"(?:(?:[^:]*|\[.*\]|.*:.*:.*):)?(?:([0-9-]*):)?([0-9-]+)(?:/(?i:tcp|udp|sctp))?")
# They describe a network stack, which a service that shares another's does not have.
_OWN_STACK = ("dns", "expose", "extra_hosts", "hostname", "links", "mac_address", "ports")
_MEANINGLESS = {"host": ("links",), "none": ("ports",)}


def verify(lab: Lab, problems: Problems, *, settled: bool) -> None:
    """`settled` says that the addresses were planned without an error."""
    networks.verify_own_network(lab, problems)
    machines.verify(lab, problems)
    judge = _KeyChecker(lab, problems, settled)
    for service in lab.services.values():
        judge.name(service)
        if service.compose.layers:
            keys = with_networks(service.compose.layers)
            networks.verify_isolation(service, keys, lab, problems)
            for step in (judge.count, judge.stack, judge.addresses, judge.references, judge.ports):
                with problems.collect():
                    step(service, keys)


class _KeyChecker:
    def __init__(self, lab: Lab, problems: Problems, settled: bool) -> None:
        self._lab = lab
        self._settled = settled
        self._problems = problems
        self._networks = networks.declared(lab)
        self._subnets = {name: _subnets(mapping(entry)) for name, entry in self._networks.items()}
        # What only one service can have, and which has it.
        self._holders: dict[object, str] = {}
        self._check_subnets()

    def _check_subnets(self) -> None:
        lab, written = self._lab, mapping(self._lab.doc.get("networks"))
        if list(self._subnets.get(LAB_NETWORK, {}).values()) != [lab.inet]:
            lab_network = mapping(written.get(LAB_NETWORK))
            at = (
                lab_network.key("ipam")
                if "ipam" in lab_network
                else lab_network.pos or lab.doc.key("networks")
            )
            self._problems.error(
                f"'{LAB_NETWORK}' takes its addresses from 'inet'", at, "leave its subnet out here"
            )
        seen = {lab.inet: LAB_NETWORK}
        for name, subnets in self._subnets.items():
            for (_, text), subnet in subnets.items() if name != LAB_NETWORK else ():
                if other := next((other for other in seen if other.overlaps(subnet)), None):
                    self._problems.error(f"{text} overlaps {other} of the network '{seen[other]}'", text)
                seen.setdefault(subnet, name)

    def _claim(self, what: object, service: Service, said: str, at: object) -> None:
        if (holder := self._holders.setdefault(what, service.name)) != service.name:
            hint = "with 'count', put ${index} in it" if service.number is not None else None
            self._problems.error(f"'{holder}' and '{service.name}' both have {said}", at, hint)

    def name(self, service: Service) -> None:
        name, at = self._lab.container(service), service.compose.container_name
        if at and not _CONTAINER_NAME.fullmatch(name):
            hint = "use two or more letters, digits, '_', '.' and '-', with a letter or digit first"
            self._problems.error(f"'{name}' cannot name a container", at, hint)
        self._claim(("name", name), service, f"the container name '{name}'", at or service)

    def count(self, service: Service, keys: Map) -> None:
        if (number := replicas(service.compose)) not in (None, "0", "1"):
            hint = f"write 'count: {number}', which gives each its own name, address and keys"
            raise error("a service has one container", number, hint)

    def stack(self, service: Service, keys: Map) -> None:
        if keys.get("uts") == "host" and not keys.get("network_mode"):
            raise error("'uts: host' cannot go with the host name that dnsb gives a service", keys["uts"])
        if service.resolver and isinstance(keys.get("dns"), str):
            remedy = "remove one of them, or write 'dns' as a list to add servers"
            raise error("'dns' would take the place of 'resolver'", keys["dns"], remedy)
        if not (mode := keys.get("network_mode")):
            return
        host = mode.partition(":")[2]
        shared = mode.startswith(("service:", "container:"))
        written = merged(service.compose.layers)
        for key in ("networks", *(_OWN_STACK if shared else _MEANINGLESS.get(mode, ()))):
            if value := written.get(key):
                hint = f"give it to '{host}'" if shared else None
                self._problems.error(f"'{key}' cannot go with 'network_mode: {mode}'", value, hint)

    def addresses(self, service: Service, keys: Map) -> None:
        known = dict.fromkeys([LAB_NETWORK, "default", *self._networks])
        for name, settings in keys["networks"].items():
            if name not in known:
                raise error(
                    f"no network named '{name}' is declared under 'networks'", name, suggest(name, known)
                )
            text = mapping(settings).get("ipv4_address")
            if name == LAB_NETWORK:
                if text is not None and text != service.carrier and self._settled:
                    raise error(f"'{service.name}' cannot take its address from here", text, "use 'address'")
            elif text is not None and not networks.is_external(mapping(self._networks.get(name))):
                self._address_on(name, text, service)

    def _address_on(self, network: str, text: Any, service: Service) -> None:
        subnets = self._subnets.get(network, {}).values()
        with suppress(ValueError):
            if any(IPv4Address(str(text)) in subnet for subnet in subnets):
                return self._claim((network, str(text)), service, f"the address {text}", text)
        hint = (
            f"it has {', '.join(map(str, subnets))}"
            if subnets
            else "give it 'ipam: {config: [{subnet: ...}]}'"
        )
        raise error(f"'{text}' is not an address of the network '{network}'", text, hint)

    def references(self, service: Service, keys: Map) -> None:
        for other in service.compose.borrows_from:
            if other == service.name:
                raise error(f"'{other}' names itself here", other)
            self._lab.service(other)
        for section in ("configs", "secrets"):
            known = self._lab.doc.get(section) or {}
            for item in listed(keys.get(section)):
                name = item if isinstance(item, str) else mapping(item).get("source")
                if not isinstance(name, str) or name not in known:
                    message = f"no {section[:-1]} named '{name or ''}' is declared under '{section}'"
                    raise error(message, item, suggest(str(name), known))

    def ports(self, service: Service, keys: Map) -> None:
        for port in service.compose.ports:
            if isinstance(port, str) and not _is_port(port):
                hint = "write [ADDRESS:][HOST_PORT:]PORT[/udp], with numbers up to 65535"
                raise error(f"'{port}' is not a port", port, hint)
            if isinstance(port, Map) and not _is_long_port(port):
                hint = "write {target: PORT, published: HOST_PORT, protocol: udp}, with numbers up to 65535"
                raise error("this is not a port", port, hint)
            if service.isolated and read_port(port).protocol == "sctp":
                hint = f"give '{service.name}' 'isolated: false'"
                raise error("an isolated service can publish only TCP and UDP ports", port, hint)
            ports = published(port)
            if ports and service.starts and not keys.get("profiles"):
                said = f"the host's port {ports.first}/{ports.protocol}"
                self._claim((service.machine, ports), service, said, port if position(port) else service)


def _is_port(text: str) -> bool:
    match = _PORT.fullmatch(text)
    spans = [span.split("-") for span in match.groups() if span] if match else [[""]]
    return all(len(span) < 3 and all(0 < len(n) < 6 and int(n) < 65536 for n in span) for span in spans)


def _is_long_port(written: Map) -> bool:
    port = read_port(written)
    return ":" not in port.published + port.target and _is_port(
        f"{port.published}:{port.target}/{port.protocol}"
    )


def _subnets(network: Map) -> dict[tuple[int, Any], IPv4Network]:
    """Its IPv4 subnets, by their place and text."""
    subnets = {}
    for index, pool in enumerate(listed(mapping(network.get("ipam")).get("config"))):
        with suppress(ValueError):
            text = mapping(pool).get("subnet")
            subnets[index, text] = IPv4Network(str(text), strict=False)
    return subnets
