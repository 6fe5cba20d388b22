"""Prints a `ContainerSpec` as a Compose entry: dnsb's keys, then the software's, then the user's own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dnsb.core.container import ContainerSpec
from dnsb.core.model import LAB_NETWORK, Service
from dnsb.core.values import Map, listed
from dnsb.targets.compose.generate.keys import typed
from dnsb.targets.compose.generate.labels import labelled
from dnsb.targets.compose.generate.mounts import Volume
from dnsb.targets.compose.generate.ports import with_address
from dnsb.targets.compose.generate.user_keys import merged, plain
from dnsb.targets.compose.project import ADDRESS, HELPS, WAY_OUT

Entry = dict[str, Any]
# The keys that describe a network stack, which a network helper takes over, and those that it shares.
_NETWORK_KEYS = (
    *("hostname", "domainname", "networks", "mac_address", "ports", "expose"),
    *("dns", "dns_opt", "dns_search", "extra_hosts", "links", "external_links"),
)
_SHARED_KEYS = ("profiles", "restart")
# An address for documentation, which no host has and no isolated service has a route to.
_NO_RESOLVER = "192.0.2.0"
_WRITABLE_CGROUPS = {"writable-cgroups=true", "writable-cgroups:true", "writable-cgroups"}


# /dev/shm is empty at each start, so these marks mean "since it started".
_MARKS = "/dev/shm/.dnsb"
_REST_SECONDS = 30
_PROBE_SECONDS = 30


def make_entry(
    spec: ContainerSpec, layers: Sequence[Map], builder: str | None, volumes: Iterable[Volume]
) -> Entry:
    """`layers` has the user's keys with their paths resolved. `builder` builds the image."""
    service = spec.service
    entry: Entry = {"image": spec.image}
    if builder:
        entry.update(pull_policy="never", depends_on={builder: None})
    if spec.name:
        entry["container_name"] = spec.name
    if service.software:
        entry.update(init=True, stop_grace_period="2s")
    if not service.compose.network_mode:
        entry["hostname"] = service.hostname
        entry["networks"] = {LAB_NETWORK: {"ipv4_address": service.carrier} if service.carrier else {}}
    if spec.resolver:
        entry["dns"] = [spec.resolver]
    elif _knows_only_the_lab(spec):
        # Older engines never answer for an outside name, and by default each lookup waits for 10 s or more.
        entry["dns_opt"] = ["timeout:1", "attempts:2"]
    if _asks_the_hosts_resolver(spec):
        entry["dns"] = [_NO_RESOLVER]
    if service.compose.cap_add is None:
        entry["cap_add"] = ["NET_ADMIN"]
    if service.systemd:
        entry = _booting_systemd(entry, service)
    if written := [volume.written for volume in volumes]:
        entry["volumes"] = written
    if spec.probe:
        entry["healthcheck"] = healthcheck(spec.probe, spec.start_seconds, adjusted=spec.custom_healthcheck)
    if spec.command:
        entry["command"] = list(spec.command)
    if entrypoint := [*spec.network_setup, *spec.entrypoint]:
        entry["entrypoint"] = entrypoint
    if not layers and entry.keys().isdisjoint(spec.compose):
        entry.update(spec.compose)
    else:
        entry = dict(typed(merged([dict(spec.compose), *layers], entry)))
        if service.carrier:
            # An `!override` of the networks must not part a container from its address.
            settings = entry["networks"][LAB_NETWORK] or {}
            entry["networks"][LAB_NETWORK] = {**settings, "ipv4_address": service.carrier}
    if spec.forwarder:
        del entry["ports"]
    elif entry.get("ports"):
        ports = list(map(with_address, entry["ports"]))
        entry["ports"] = [port for number, port in enumerate(ports) if port not in ports[:number]]
    if spec.helps:
        entry["labels"] = {HELPS: spec.helps}
    if service.subnets:
        entry = labelled(entry, {ADDRESS: str(service.rip)})
    if spec.way_out:
        entry["networks"] = {**(entry.get("networks") or {}), WAY_OUT: {}}
    return entry


def move_network_keys(entries: Mapping[str, Entry], specs: Mapping[str, ContainerSpec]) -> None:
    """From each service that has a network helper to that helper."""
    helpers = {name: spec.network_helper for name, spec in specs.items() if spec.network_helper}
    for name, helper in helpers.items():
        entry, helper_entry = entries[name], entries[helper]
        helper_entry.update({key: entry.pop(key) for key in _NETWORK_KEYS if key in entry})
        helper_entry.update({key: entry[key] for key in _SHARED_KEYS if key in entry})
        # The engine's DNS knows only the containers that are on a network themselves.
        names = list(filter(None, (name, specs[name].name, specs[name].service.hostname)))
        helper_entry["networks"] = {
            network: {**plain(how), "aliases": [*dict.fromkeys([*names, *listed(plain(how).get("aliases"))])]}
            for network, how in (helper_entry.get("networks") or {"default": None}).items()
        }
        entry["network_mode"] = f"service:{helper}"
    for entry in entries.values() if helpers else ():
        if "links" in entry:
            pairs = (str(link).partition(":") for link in listed(entry["links"]))
            entry["links"] = [f"{helpers.get(name, name)}:{alias or name}" for name, _, alias in pairs]


def with_waits(entry: Entry, spec: ContainerSpec) -> Entry:
    written = plain(entry.get("depends_on"))
    if not (written or spec.waits):
        return entry
    waits = {
        other: {"condition": spec.waits.get(other, "service_started"), **(written.get(other) or {})}
        for other in (*written, *spec.waits)
    }
    return {**entry, "depends_on": waits}


def _asks_the_hosts_resolver(spec: ContainerSpec) -> bool:
    """Older engines ask one on the host's loopback from outside the container, and so past the seal."""
    keys = spec.service.compose
    if not spec.service.isolated or spec.way_out or spec.resolver or keys.network_mode or keys.extends:
        return False
    return not any(layer.get("dns") for layer in (spec.compose, *keys.layers))


def _knows_only_the_lab(spec: ContainerSpec) -> bool:
    """Whether it runs others' code, and has no resolver but the engine's."""
    service = spec.service
    if not (service.isolated and service.lab_interface and (spec.host or service.systemd)):
        return False
    return not any(key in keys for keys in service.compose.layers for key in ("dns", "dns_opt"))


def _booting_systemd(entry: Entry, service: Service) -> Entry:
    """docs/guides/hosts.md gives the reason for each of these."""
    booting = {
        **{key: value for key, value in entry.items() if key != "init"},
        "environment": {"container": "docker"},
        "tmpfs": ["/run:exec,mode=755", "/run/lock"],
        "stop_signal": "SIGRTMIN+3",
        "stop_grace_period": "10s",
        "restart": "on-failure",
    }
    if not _WRITABLE_CGROUPS.isdisjoint(map(str, service.compose.security_opt)):
        return booting
    return booting | {
        "cap_add": [*entry.get("cap_add", ()), "SYS_ADMIN", "SYS_PTRACE"],
        "security_opt": ["apparmor=unconfined"],
    }


def healthcheck(probe: str, start_seconds: int, *, adjusted: bool) -> dict[str, Any]:
    """The first probe waits for the server by itself, unless the healthcheck is `adjusted`.

    Since Engine 27, a `start_period` slows the probes to one in 5 s, and Compose refuses the remedy,
    `start_interval`, on older engines.
    """
    if adjusted:
        test, timing = steady(probe), {"start_period": f"{start_seconds}s"}
    else:
        test, timing = patient(probe, start_seconds), {}
    seconds = max(_REST_SECONDS, 0 if adjusted else start_seconds) + _PROBE_SECONDS
    return {"test": ["CMD-SHELL", test], "interval": "1s", "timeout": f"{seconds}s", "retries": 5, **timing}


def steady(probe: str, marks: str = _MARKS) -> str:
    """Once the probe has passed, it rests before each: they are costly, as any `docker exec` is."""
    return f"{_rest(marks)}; ({probe}) && : >{marks}-ready"


def patient(probe: str, seconds: int, marks: str = _MARKS) -> str:
    first = f"[ -e {marks}-begun ] || {{ : >{marks}-begun; end=$(($(date +%s) + {seconds})); }}"
    tries = f"until ({probe}); do [ $(date +%s) -lt $end ] || exit 1; sleep 1; done"
    return f"end=0; {first}; {_rest(marks)}; {tries}; : >{marks}-ready"


def _rest(marks: str) -> str:
    return f"[ ! -e {marks}-ready ] || {{ sleep {_REST_SECONDS}; rm {marks}-ready; }}"
