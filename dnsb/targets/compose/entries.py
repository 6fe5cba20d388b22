"""A service's Compose entry: what dnsb gives it, then what its software needs, then the user's own keys."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dnsb.core.doc import Map, listed
from dnsb.core.merge import merge
from dnsb.core.model import Lab, Service
from dnsb.core.workload import Workload
from dnsb.targets.compose.health import healthcheck, is_adjusted
from dnsb.targets.compose.keys import typed
from dnsb.targets.compose.networks import way_out
from dnsb.targets.compose.own import own_keys
from dnsb.targets.compose.project import NETWORK, WAY_OUT

Entry = dict[str, Any]
_WRITABLE_CGROUPS = {"writable-cgroups=true", "writable-cgroups:true", "writable-cgroups"}


def make_entry(
    workload: Workload, native: Sequence[Map], lab: Lab, image: Entry, volumes: list[Any]
) -> Entry:
    """`native` has the user's keys with their paths mended. `image` holds where the image comes from."""
    service, container = workload.service, workload.container
    entry: Entry = {**image, "container_name": f"{lab.name}-{service.name}"}
    if service.software:
        entry.update(init=True, stop_grace_period="2s")
    if not service.config.get("network_mode"):
        entry["hostname"] = service.hostname
        entry["networks"] = {NETWORK: {"ipv4_address": service.rip} if service.rip else {}}
        if service.systemd:
            # Older engines turn it off, and many daemons listen on ::1.
            entry["sysctls"] = {"net.ipv6.conf.lo.disable_ipv6": "0"}
    if workload.resolver:
        entry["dns"] = [workload.resolver]
    elif _knows_only_the_lab(workload):
        # Older engines never answer for an outside name, and by default each lookup waits for 10 s or more.
        entry["dns_opt"] = ["timeout:1", "attempts:2"]
    if "cap_add" not in service.config:
        entry["cap_add"] = ["NET_ADMIN"]
    if service.systemd:
        entry = _booting_systemd(entry, service)
    if volumes:
        entry["volumes"] = volumes
    if container.probe:
        adjusted = is_adjusted(workload)
        entry["healthcheck"] = healthcheck(container.probe, container.start_seconds, adjusted=adjusted)
    if container.command:
        entry["command"] = list(container.command)
    if container.entrypoint:
        entry["entrypoint"] = list(container.entrypoint)
    if not native and entry.keys().isdisjoint(container.compose):
        entry.update(container.compose)
    else:
        for keys in (dict(container.compose), *native):
            entry = merge(entry, keys, ("builds", service.name))
        entry = dict(typed(entry))
        if service.rip and workload.attached:
            # An `!override` of the networks must not part a container from its address.
            entry["networks"][NETWORK] = {**(entry["networks"][NETWORK] or {}), "ipv4_address": service.rip}
    wants_out = lab.isolated and not service.isolated and not way_out(own_keys(service.config), lab)
    if container.way_out or wants_out:
        entry["networks"] = {**(entry.get("networks") or {}), WAY_OUT: {}}
    return entry


def _knows_only_the_lab(workload: Workload) -> bool:
    """Whether it runs others' code, and has no resolver but the engine's."""
    is_host = workload.container.host or workload.service.systemd
    own = any(key in keys for keys in workload.native for key in ("dns", "dns_opt"))
    return workload.service.isolated and workload.attached and is_host and not own


def _booting_systemd(entry: Entry, service: Service) -> Entry:
    """docs/hosts.md gives the reason for each of these."""
    booting = {
        **{key: value for key, value in entry.items() if key != "init"},
        "environment": {"container": "docker"},
        "tmpfs": ["/run:exec,mode=755", "/run/lock"],
        "stop_signal": "SIGRTMIN+3",
        "stop_grace_period": "10s",
    }
    if not _WRITABLE_CGROUPS.isdisjoint(listed(service.config.get("security_opt"))):
        return booting
    return booting | {
        "cap_add": [*entry.get("cap_add", ()), "SYS_ADMIN", "SYS_PTRACE"],
        "security_opt": ["apparmor=unconfined"],
    }
