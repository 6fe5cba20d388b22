"""The Compose keys that the user gave a service, and what they mean for the lab's model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from dnsb.core.doc import Map, Text
from dnsb.core.merge import merge
from dnsb.core.problems import Problems, position
from dnsb.core.schema import conform
from dnsb.targets.compose.keys import SERVICE_KEYS
from dnsb.targets.compose.project import NETWORK

# What dnsb reads itself, wherever it is written.
_MODELLED = ("container_name", "depends_on", "hostname", "network_mode", "networks", "ports", "scale")


class Placement(NamedTuple):
    """Whether a service is on the lab's network, and the address that its Compose keys give it there."""

    attached: bool
    address: Text | None = None


def mapping(value: object) -> Map:
    """Keys under `compose` may hold anything."""
    return value if isinstance(value, Map) else Map(value if isinstance(value, dict) else ())


def plain(value: object) -> Mapping[str, Any]:
    """As `mapping`, for data that has no places. It runs several times for each service."""
    return value if isinstance(value, dict) else {}


def native_keys(config: Map) -> list[Map]:
    """The weakest first: those beside dnsb's keys, then those under `compose`."""
    own = Map(item for item in config.items() if item[0] in SERVICE_KEYS or item[0].startswith("x-"))
    if config.tags:
        own.tags = {key: tag for key, tag in config.tags.items() if key in SERVICE_KEYS}
    layers = [keys.copy() for keys in (own, mapping(config.get("compose"))) if keys or keys.tags]
    for keys in layers:
        for key in ("networks", "depends_on"):
            if isinstance(names := keys.get(key), list):
                keys[key] = Map(((name, Map()) for name in names if isinstance(name, str)), position(names))
    return layers


def _merged(config: Map, keys: Any) -> Map:
    for layer in native_keys(config):
        keys = merge(keys, layer, ("builds", ""))
    return mapping(keys)


def own_keys(config: Map) -> Map:
    """All of them as one mapping. Its `networks` has every network that the service joins."""
    keys = _merged(config, Map({"networks": Map({NETWORK: Map()})}))
    if keys.get("network_mode"):
        keys["networks"] = Map()
    elif not mapping(keys.get("networks")):
        keys["networks"] = Map({"default": Map()})
    return keys


def placement(config: Map) -> Placement:
    if not config.tags and "networks" not in config and "compose" not in config:
        return Placement(not config.get("network_mode"))
    networks = own_keys(config)["networks"]
    address = mapping(networks.get(NETWORK)).get("ipv4_address")
    return Placement(NETWORK in networks, address if isinstance(address, Text) else None)


def hoisted(config: Map, problems: Problems) -> Map:
    """`config`, with those keys of its `compose` at the top too that the rest of dnsb reads."""
    if "compose" not in config:
        return config
    extra = mapping(config["compose"])
    for key in (key for key in _MODELLED if key in extra or key in (extra.tags or ())):
        if extra.get(key) is not None and not conform(
            extra[key], SERVICE_KEYS[key], f"compose.{key}", problems, extra.key(key)
        ):
            config = config.put("compose", config["compose"].put(key, None))
            continue
        config = config.put(key, _merged(config, Map()).get(key))
        if config[key] is None:
            del config[key]
    return config


def copies(config: Map) -> Text | None:
    """How many containers the keys ask for, if they say."""
    if "scale" not in config and "deploy" not in config and "compose" not in config:
        return None
    deploy = mapping(mapping(config.get("compose")).get("deploy"))
    found = config.get("scale") or deploy.get("replicas") or mapping(config.get("deploy")).get("replicas")
    return found if isinstance(found, Text) else None
