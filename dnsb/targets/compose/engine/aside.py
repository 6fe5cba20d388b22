"""Lets a test run on new containers while the lab's own keep their disks and processes.

Compose finds a service's container by labels, which cannot change. So the new ones are a second project,
on the same networks. The lab's own give up only their names and addresses, and get them back afterwards.
"""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from secrets import token_hex
from typing import Any

from docker import APIClient
from docker.errors import APIError, NotFound

from dnsb.core.model import LAB_NETWORK
from dnsb.core.parallel import in_parallel
from dnsb.core.paths import TEMPLATES
from dnsb.output import atomic, writable
from dnsb.output.project import KEPT
from dnsb.runtime.base import Instance
from dnsb.targets.compose.engine.client import remove_container, stop_container
from dnsb.targets.compose.engine.listing import PROJECT, Listing
from dnsb.targets.compose.engine.program import read_project, scratch_of
from dnsb.targets.compose.generate.mounts import host_path
from dnsb.targets.compose.generate.networks import engine_name
from dnsb.targets.compose.project import SHARED, file_of

_ASKED_FOR = ("IPAMConfig", "Aliases", "Links", "DriverOpts")


def _record(lab: Listing) -> Path:
    """It is written before any change, so that the next command can undo what a killed one did."""
    return lab.project / KEPT / "running" / f"aside-{lab.engine.machine or 'local'}.json"


def _copies(lab: Listing) -> Path:
    """Has the test's own copies of the `:rw` volumes."""
    return scratch_of(lab.project, lab.engine.machine) / "tested"


def _remove_copies(lab: Listing) -> None:
    shutil.rmtree(folder := _copies(lab), ignore_errors=True)
    if folder.exists():
        # A container made a folder there that only root can empty.
        folder.rename(folder.with_name(f"tested-{token_hex(4)}"))


def set_aside(lab: Listing, instances: Sequence[Instance]) -> None:
    api = lab.api
    places = dict(in_parallel(lambda instance: (instance.id, _place(api, instance)), instances))
    _record(lab).parent.mkdir(exist_ok=True)
    atomic.replace(str(_record(lab)), json.dumps(places).encode())
    _remove_copies(lab)
    for archive in lab.project.glob(f"*/{writable.ORIGINALS}"):
        writable.unpack(archive, _copies(lab))

    def leave(instance: Instance) -> None:
        place = places[instance.id]
        if place["stopped"]:
            stop_container(api, instance.id)
        if place["networks"]:
            _network_script(api, instance.id, "save")
        for network in place["networks"]:
            api.disconnect_container_from_network(instance.id, network)
        # Last, since Docker 20.10 cannot rename a container that is on a swarm's network.
        api.rename(instance.id, f"{instance.name}.aside")

    in_parallel(leave, instances)


def _place(api: APIClient, instance: Instance) -> dict[str, Any]:
    """A stopped container holds no address or port. One on the host's network must stop to free them."""
    details = api.inspect_container(instance.id)
    # Podman lists the networks of a container whose stack this one shares.
    has_own = details["State"]["Running"] and not details["HostConfig"]["NetworkMode"].startswith(
        "container:"
    )
    networks = (has_own and details["NetworkSettings"]["Networks"]) or {}
    for name, endpoint in networks.items():
        # Podman does not say which address was asked for.
        if name.endswith(f"_{LAB_NETWORK}") and not endpoint.get("IPAMConfig"):
            endpoint["IPAMConfig"] = {"IPv4Address": endpoint["IPAddress"]}
    return {
        "name": instance.name,
        "stopped": "host" in networks,
        "networks": {
            name: {key: endpoint.get(key) for key in _ASKED_FOR}
            for name, endpoint in networks.items()
            if name not in ("host", "none")
        },
    }


def put_back(lab: Listing, retrying: Callable[[Callable[[], None]], None]) -> list[str]:
    """Returns the ids of those that were aside. Each step may have been done already."""
    if not _record(lab).is_file():
        return []
    api, places = lab.api, json.loads(_record(lab).read_bytes())
    remove_tested(lab)
    _remove_copies(lab)

    def come_back(key: str) -> None:
        place = places[key]
        try:
            details = api.inspect_container(key)
        except NotFound:
            return
        if details["Name"].lstrip("/") != place["name"]:
            api.rename(key, place["name"])
        if place["stopped"]:
            api.start(key)
        for network, endpoint in place["networks"].items():
            if network not in details["NetworkSettings"]["Networks"]:
                retrying(lambda network=network, endpoint=endpoint: _connect(api, key, network, endpoint))  # type: ignore[misc]
        if place["networks"]:
            _network_script(api, key, "restore")

    in_parallel(come_back, list(places))
    atomic.discard(str(_record(lab)))
    return list(places)


def _connect(api: APIClient, key: str, network: str, endpoint: dict[str, Any]) -> None:
    addresses = endpoint["IPAMConfig"] or {}
    # A network that was removed meanwhile is for the next `up` to find.
    with suppress(NotFound):
        api.connect_container_to_network(
            key,
            network,
            ipv4_address=addresses.get("IPv4Address"),
            ipv6_address=addresses.get("IPv6Address"),
            link_local_ips=addresses.get("LinkLocalIPs"),
            aliases=endpoint["Aliases"],
            links=[tuple(link.split(":")) for link in endpoint["Links"] or ()],
            driver_opt=endpoint["DriverOpts"],
        )


def _network_script(api: APIClient, key: str, verb: str) -> None:
    """A container that is paused, or has no shell, gets only what the engine gives back."""
    script = (TEMPLATES / "host" / "aside.sh").read_text()
    with suppress(APIError):
        api.exec_start(api.exec_create(key, ["sh", "-c", script, "sh", verb, key], user="0")["Id"])


def remove_tested(lab: Listing) -> None:
    """All that is the second project's, but for the volume that labs share."""
    api, label = lab.api, f"{PROJECT}={lab.test_project}"
    tested = lab.tested_containers()
    ours = [listed.instance.id for listed in tested if listed.ours]
    in_parallel(lab.remove_helper, lab.helpers_beside(ours) if ours else [])
    # Podman keeps a network helper while its service's container is there.
    helpers = {listed.instance.id for listed in tested if listed.instance.helps}
    for keys in ([key for key in ours if key not in helpers], [key for key in ours if key in helpers]):
        in_parallel(lambda key: remove_container(api, key), keys)
    if len(ours) == len(tested):
        for network in api.networks(filters={"label": label}):
            api.remove_network(network["Id"])
        for volume in api.volumes(filters={"label": [label, "dnsb.lab"]})["Volumes"] or ():
            api.remove_volume(volume["Name"])


def _is_copy(source: str, copies: Path) -> bool:
    return (
        source.startswith("./")
        and ".." not in source.split("/")
        and (copies / source.replace("$$", "$")).exists()
    )


def test_file(lab: Listing, existing: Collection[str]) -> Path:
    """The second project: it joins the networks that are among `existing`, and has volumes of its own."""
    project = read_project(lab.project / file_of(lab.engine.machine))
    for key, entry in (project.get("networks") or {}).items():
        name = engine_name(key, entry or {}, lab.name)
        project["networks"][key] = {**({"external": True} if name in existing else entry or {}), "name": name}
    for entry in (project.get("volumes") or {}).values():
        if not entry.get("external") and SHARED not in entry["labels"]:
            entry.pop("name", None)
    copies = _copies(lab)
    for service in project["services"].values():
        for number, volume in enumerate(service.get("volumes") or ()):
            mount = host_path(volume) if isinstance(volume, str) else None
            if mount and not mount.read_only and _is_copy(mount.path, copies):
                service["volumes"][number] = (
                    f"./{copies.relative_to(lab.project)}/{volume.removeprefix('./')}"
                )
    file = scratch_of(lab.project, lab.engine.machine) / "test.yml"
    atomic.replace(str(file), json.dumps(project, ensure_ascii=False).encode())
    return file
