"""The Compose keys that the user gave a service, and what they mean for the lab's model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from dnsb.core.merge import merge, volume_target
from dnsb.core.model import LAB_NETWORK, ComposeKeys, Interface
from dnsb.core.problems import Problems, position
from dnsb.core.schema import conform
from dnsb.core.values import Map, Text, flag, listed
from dnsb.targets.compose.generate.keys import SERVICE_KEYS

# Under `compose`, these are checked as they are beside it.
_CHECKED = ("container_name", "depends_on", "hostname", "network_mode", "networks", "ports", "scale")
_SINGLE = ("container_name", "hostname", "network_mode", "pid", "user", "command", "entrypoint")
_FLAGS = ("init", "privileged", "read_only")
_NONE = ComposeKeys()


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


def _layers(config: Map) -> list[Map]:
    """The weakest first: those beside dnsb's keys, then those under `compose`."""
    beside = Map(item for item in config.items() if item[0] in SERVICE_KEYS or item[0].startswith("x-"))
    if config.tags:
        beside.tags = {key: tag for key, tag in config.tags.items() if key in SERVICE_KEYS}
    layers = [keys.copy() for keys in (beside, mapping(config.get("compose"))) if keys or keys.tags]
    for keys in layers:
        for key in ("networks", "depends_on"):
            if isinstance(names := keys.get(key), list):
                keys[key] = Map(((name, Map()) for name in names if isinstance(name, str)), position(names))
    return layers


def merged(layers: Iterable[Mapping[str, Any]], defaults: Mapping[str, Any] | None = None) -> Map:
    keys = Map(defaults or ())
    for layer in layers:
        keys = merge(keys, layer, ("builds", ""))
    return keys


def with_networks(layers: Iterable[Mapping[str, Any]]) -> Map:
    """The layers as one mapping. Its `networks` has every network that the service joins."""
    keys = merged(layers, {"networks": Map({LAB_NETWORK: Map()})})
    if keys.get("network_mode"):
        keys["networks"] = Map()
    elif not mapping(keys.get("networks")):
        keys["networks"] = Map({"default": Map()})
    return keys


def placement(config: Map) -> Placement:
    if not config.tags and "networks" not in config and "compose" not in config:
        return Placement(not config.get("network_mode"))
    networks = with_networks(_layers(config))["networks"]
    address = mapping(networks.get(LAB_NETWORK)).get("ipv4_address")
    return Placement(LAB_NETWORK in networks, address if isinstance(address, Text) else None)


def read_compose_keys(config: Map, problems: Problems) -> ComposeKeys:
    if "compose" in config:
        config = config.put("compose", _without_faults(mapping(config["compose"]), problems))
    if not (layers := _layers(config)):
        return _NONE
    keys = merged(layers)
    return ComposeKeys(
        **{key: keys.get(key) for key in (*_SINGLE, "cap_add", "cap_drop", "extends")},
        **{key: keys[key] for key in _FLAGS if flag(keys.get(key))},
        environment=_environment(keys.get("environment")),
        dns=listed(keys.get("dns")),
        ports=listed(keys.get("ports")),
        volumes=[volume for volume in listed(keys.get("volumes")) if _is_mount(volume)],
        security_opt=listed(keys.get("security_opt")),
        depends_on=list(mapping(keys.get("depends_on"))),
        borrows_from=[name for name, _ in borrowed(keys)],
        replaced=tuple(keys.tags or ()),
        layers=layers,
    )


def _is_mount(volume: object) -> bool:
    """Anything else is left for Compose to refuse."""
    return isinstance(volume, Text | Map) and volume_target(volume).startswith("/")


def _without_faults(keys: Map, problems: Problems) -> Map:
    for key in (key for key in _CHECKED if keys.get(key) is not None):
        if not conform(keys[key], SERVICE_KEYS[key], f"compose.{key}", problems, keys.key(key)):
            keys = keys.put(key, None)
    return keys


def _environment(written: Any) -> dict[str, str | None]:
    if isinstance(written, dict):
        return {str(name): None if value is None else str(value) for name, value in written.items()}
    pairs = (str(item).partition("=") for item in listed(written))
    return {name: value if equals else None for name, equals, value in pairs}


def borrowed(keys: Map) -> Iterator[tuple[Text, str]]:
    """Each service whose namespace, name or volumes these keys take, and the key that does."""
    for key in ("network_mode", "ipc", "pid"):
        if isinstance(text := keys.get(key), str) and text.startswith("service:"):
            yield Text.at(text.removeprefix("service:"), position(text)), key
    for key in ("links", "volumes_from"):
        for text in listed(keys.get(key)):
            if isinstance(text, str) and not text.startswith("container:"):
                yield Text.at(text.partition(":")[0], position(text)), key


def read_interfaces(keys: ComposeKeys, on_lab_network: Interface) -> tuple[Interface, ...]:
    if not keys.layers:
        return (on_lab_network,)
    interfaces: list[Interface] = []
    for network, settings in with_networks(keys.layers)["networks"].items():
        aliases = tuple(map(str, listed(mapping(settings).get("aliases"))))
        if network == LAB_NETWORK:
            interfaces.insert(0, on_lab_network._replace(aliases=aliases))
        else:
            address = mapping(settings).get("ipv4_address")
            interfaces.append(Interface(str(network), address and str(address), aliases=aliases))
    return tuple(interfaces)


def replicas(keys: ComposeKeys) -> Text | None:
    """How many containers the keys ask for, if they say."""
    if not keys.layers:
        return None
    all_keys = merged(keys.layers)
    number = all_keys.get("scale") or mapping(all_keys.get("deploy")).get("replicas")
    return number if isinstance(number, Text) else None


def taken_from(section: str, entry: Mapping[str, Any]) -> list[str]:
    """The names of the configs or secrets that a service has."""
    return [plain(item).get("source", item) for item in listed(entry.get(section))]
