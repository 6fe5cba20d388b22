"""A service's Compose entry: what dnsb gives it, then what its software needs, then the user's own keys."""

from __future__ import annotations

from typing import Any

from dnsb.doc import Map, listed
from dnsb.images.base import Container
from dnsb.model import Lab, Service
from dnsb.pipeline.addresses import uses_lab_network
from dnsb.pipeline.compose_keys import COMPOSE_KEYS, typed
from dnsb.pipeline.merge import merge
from dnsb.problems import error, suggest

Entry = dict[str, Any]
NETWORK = "app_net"
# /dev/shm is empty at each start, so the mark means "has passed since it started".
_MARK = "/dev/shm/.dnsb-ready"
_REST_SECONDS = 30


def make_entry(service: Service, lab: Lab, image: Entry, container: Container, volumes: list[Any]) -> Entry:
    """`image` holds the keys that say where the image comes from."""
    entry: Entry = {**image, "container_name": f"{lab.name}-{service.name}"}
    if service.software:
        entry.update(init=True, stop_grace_period="2s")
    if uses_lab_network(service.config):
        entry["hostname"] = service.hostname
        entry["networks"] = {NETWORK: {"ipv4_address": service.rip} if service.rip else {}}
    if "resolver" in service.config:
        entry["dns"] = [lab.services[service.config["resolver"]].rip]
    if "cap_add" not in service.config:
        entry["cap_add"] = ["NET_ADMIN"]
    if volumes:
        entry["volumes"] = volumes
    if container.probe:
        entry["healthcheck"] = {
            "test": ["CMD-SHELL", healthcheck_test(container.probe)],
            "interval": "1s",
            "timeout": f"{_REST_SECONDS + 30}s",
            "retries": 5,
            "start_period": f"{container.start_seconds}s",
        }
    layers = _own_keys(service, lab)
    if not layers and entry.keys().isdisjoint(container.compose):
        return {**entry, **container.compose}
    for keys in (dict(container.compose), *layers):
        entry = merge(entry, keys, ("builds", service.name))
    return dict(typed(entry))


def healthcheck_test(probe: str, mark: str = _MARK) -> str:
    """Probes each second until that passes, then rests between probes: each is a costly `docker exec`."""
    return f"[ ! -e {mark} ] || {{ sleep {_REST_SECONDS}; rm {mark}; }}; ({probe}) && : >{mark}"


def _own_keys(service: Service, lab: Lab) -> list[Map]:
    config = service.config
    own = Map(item for item in config.items() if item[0] in COMPOSE_KEYS or item[0].startswith("x-"))
    if config.tags:
        own.tags = {key: tag for key, tag in config.tags.items() if key in COMPOSE_KEYS}
    for name in own.get("networks", ()):
        known = [NETWORK, "default", *(lab.doc.get("networks") or ())]
        if name not in known:
            raise error(f"no network named '{name}' is declared under 'networks'", name, suggest(name, known))
    layers = [keys.copy() for keys in (own, config.get("compose", Map())) if keys or keys.tags]
    for keys in layers:
        for key in ("networks", "depends_on"):
            if isinstance(keys.get(key), list):
                keys[key] = {name: {} for name in keys[key] if isinstance(name, str)}
    return layers


def add_waits(entries: dict[str, Entry], order: dict[str, list[str]], lab: Lab) -> None:
    """Makes each service wait for those before it: until they are healthy, where they can tell."""
    healthy = {name for name, entry in entries.items() if _has_healthcheck(entry)}
    for name, entry in entries.items():
        if "depends_on" not in (lab.services[name].config.tags or ()):
            for other in order[name]:
                if isinstance(waits := entry.setdefault("depends_on", {}), dict):
                    waits.setdefault(str(other), None)
        if isinstance(waits := entry.get("depends_on"), dict):
            entry["depends_on"] = {
                other: {
                    "condition": "service_healthy" if other in healthy else "service_started",
                    **(how or {}),
                }
                if isinstance(how, dict | None)
                else how
                for other, how in waits.items()
            }


def _has_healthcheck(entry: Entry) -> bool:
    check = entry.get("healthcheck")
    return (
        isinstance(check, dict)
        and not check.get("disable")
        and listed(check.get("test"))[:1] not in ([], ["NONE"])
    )
