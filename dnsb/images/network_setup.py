"""What a service needs on its network before it starts: its `link`, its IPv6 address, and its subnets.

Any image can have them, from a network helper: a container that sets the network up, and then shares it.
"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from dnsb import images
from dnsb.core.container import ContainerSpec, Recipe
from dnsb.core.files import File, Tree
from dnsb.core.link import PROGRAM, Link
from dnsb.core.model import Image, Service
from dnsb.core.problems import error
from dnsb.images.base import Software
from dnsb.images.platforms.debian import BOOKWORM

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


class _LinkTool(Software):
    name = "link"


_TOOL = _LinkTool()


def check_link(service: Service) -> None:
    if mode := service.compose.network_mode:
        other = mode.removeprefix("service:")
        hint = f"give the 'link' to '{other}'" if other != mode else None
        message = f"with 'network_mode: {mode}', '{service.name}' has no link of its own"
        raise error(message, service.key_pos("link"), hint)


def with_network_setup(spec: ContainerSpec, context: Context) -> ContainerSpec:
    service = spec.service
    # The helper announces an anycast address, and leads a published port on to a subnet.
    needs_tools = service.link or service.anycast or (service.subnets and service.compose.ports)
    if service.starts and (needs_tools or not _adds_its_address(service)):
        return spec._replace(network_helper=_helper_name(service))
    return _with_address(service, spec, context)


def _helper_name(service: Service) -> str:
    # No service's name starts with an underscore.
    return f"_net-{service.name}"


def _adds_its_address(service: Service) -> bool:
    known = service.image.generated and images.SOFTWARE.is_shipped(str(service.software))
    keys = service.compose
    # With any of these, the service's own container may be unable to add an address.
    obstacles = (service.image.base, keys.entrypoint, keys.user, keys.cap_add, keys.cap_drop, keys.extends)
    # Subnets also write /etc/hosts.
    return known and not (service.subnets and keys.read_only) and all(value is None for value in obstacles)


def _with_address(service: Service, container: ContainerSpec, context: Context) -> ContainerSpec:
    if service.subnets or not (service.ip6 and context.lab.inet6):
        return container
    address = f"{service.ip6}/{context.lab.inet6.prefixlen}"
    container = container._replace(network_setup=["sh", "-c", _ADD_ADDRESS, "sh", str(service.rip), address])
    return container.with_compose("sysctls", {f"net.ipv6.conf.{key}": to for key, to in _SYSCTLS.items()})


def helper_of(service: Service, context: Context) -> ContainerSpec:
    settings = json.dumps((service.link or Link())._asdict())
    spec = tool_spec(_helper_name(service), service, context)._replace(
        files={f"{_SETTINGS}/link.json": File(settings.encode(), effect="reload")},
        folders={_SETTINGS: ""},
        command=[PROGRAM, "hold", f"{_SETTINGS}/link.json"],
        probe=f"{PROGRAM} show",
        reload=[PROGRAM, "reload"],
    )
    return _with_address(service, spec, context)


def tool_spec(name: str, service: Service, context: Context) -> ContainerSpec:
    """A container that helps `service`, and has the programs of templates/link."""
    image = Image(_TOOL.name, _TOOL.name, mirror=service.image.mirror)
    recipes = context.shared(_recipes)
    if image not in recipes:
        files = tool_files(image, context)
        network = image.mirror.network and str(image.mirror.network)
        recipes[image] = Recipe(_TOOL.name, None, files, None, network)
    tool = Service(
        name,
        service.pos,
        image,
        _TOOL.name,
        hostname=service.hostname,
        interfaces=service.interfaces,
        isolated=service.isolated,
        machine=service.machine,
    )
    return ContainerSpec(service=tool, recipe=recipes[image], helps=service.name)


def tool_files(image: Image, context: Context) -> Tree:
    """In a lab with subnets, routers and helpers share this one image."""
    return _TOOL.build_context(
        image, context, base=BOOKWORM, program=PROGRAM, routes=bool(context.lab.subnets)
    )


def _recipes(context: Context) -> dict[Image, Recipe]:
    return {}
