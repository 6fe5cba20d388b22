"""What a service needs on its network before it starts: its `link`, and its IPv6 address.

Any image can have both, from a holder: a container that sets the network up, and then shares it.
"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from dnsb import images
from dnsb.core.doc import Map
from dnsb.core.files import File
from dnsb.core.link import MEASURES, Link
from dnsb.core.model import Image, Service
from dnsb.core.problems import Problems, error
from dnsb.core.workload import Container, Recipe, Workload
from dnsb.images import distro, host
from dnsb.images.base import Software
from dnsb.runtime.links import PROGRAM

if TYPE_CHECKING:
    from dnsb.context import Context

_SETTINGS = "/etc/link"
# The engine's network stays IPv4: with IPv6 it turns on the host's forwarding, and older ones do not seal it.
# So the interface has IPv6 turned off. An MTU too small for IPv6 makes it take the defaults below instead.
_ADD_ADDRESS = """\
set -e; device=$(ip -o -4 address show to "$1" | cut -d ' ' -f 2); mtu=$(cat "/sys/class/net/$device/mtu")
ip link set "$device" mtu 1279; ip link set "$device" mtu "$mtu"; ip address add "$2" dev "$device" nodad
shift 2; [ $# -gt 0 ] || set -- sleep infinity; exec "$@\""""
# With no router's advertisement heeded, there is no route out.
_SYSCTLS = {"all.disable_ipv6": "0", "default.accept_ra": "0"}
# With any of these, the service's own container may be unable to add an address.
_UNABLE = ("entrypoint", "user", "cap_add", "cap_drop", "extends")


class _LinkTool(Software):
    name = "link"


_TOOL = _LinkTool()


def declared_link(service: Service) -> Link:
    written = service.config["link"]
    if mode := service.config.get("network_mode"):
        other = mode.removeprefix("service:")
        hint = f"give the 'link' to '{other}'" if other != mode else None
        message = f"with 'network_mode: {mode}', '{service.name}' has no link of its own"
        raise error(message, service.config.key("link"), hint)
    problems = Problems()
    for key in MEASURES:
        with problems.collect():
            Link(delay=float("inf")).changed({key: written.get(key)})
    problems.check()
    return Link().changed(written)


def wired(workload: Workload, context: Context) -> Workload:
    service = workload.service
    if service.starts and ("link" in service.config or (service.ip6 and not _adds_its_address(service))):
        return workload._replace(holder=_holder(workload, context))
    return workload._replace(container=_with_address(service, workload.container, context))


def _adds_its_address(service: Service) -> bool:
    known = service.image.generated and images.SOFTWARE.is_shipped(str(service.software))
    return known and not service.image.base and all(host.written(service, key) is None for key in _UNABLE)


def _with_address(service: Service, container: Container, context: Context) -> Container:
    if not (service.ip6 and context.lab.inet6):
        return container
    address = f"{service.ip6}/{context.lab.inet6.prefixlen}"
    first = ["sh", "-c", _ADD_ADDRESS, "sh", str(service.rip), address]
    container = container._replace(entrypoint=[*first, *container.entrypoint])
    return container.with_compose("sysctls", {f"net.ipv6.conf.{key}": to for key, to in _SYSCTLS.items()})


def _holder(workload: Workload, context: Context) -> Workload:
    service = workload.service
    link = declared_link(service) if "link" in service.config else Link()
    container = Container(
        files={f"{_SETTINGS}/link.json": File(json.dumps(link._asdict()).encode(), effect="reload")},
        folders={_SETTINGS: ""},
        command=[PROGRAM, "hold", f"{_SETTINGS}/link.json"],
        probe=f"{PROGRAM} show",
        reload=[PROGRAM, "restore"],
    )
    image = Image(_TOOL.name, _TOOL.name, mirror=service.image.mirror)
    recipes = context.shared(_recipes)
    if image not in recipes:
        files = _TOOL.build_context(image, context, base=distro.BOOKWORM, program=PROGRAM)
        recipes[image] = Recipe(
            _TOOL.name, None, files, None, image.mirror.network and str(image.mirror.network)
        )
    # No service's name starts with an underscore.
    own = service._replace(
        name=f"_net-{service.name}", config=Map(), image=image, software=_TOOL.name, roles=()
    )
    container = _with_address(service, container, context)
    return Workload(own, recipes[image], container, {}, {}, workload.attached, None, (), ())


def _recipes(context: Context) -> dict[Image, Recipe]:
    return {}
