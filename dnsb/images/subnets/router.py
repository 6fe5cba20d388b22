"""A router between subnets: Debian's BIRD finds the routes, and nftables does NAT."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from dnsb.core.container import ConfigChange, ContainerSpec
from dnsb.core.files import File, Tree
from dnsb.core.model import INET, ROUTER, Edge, Image, Service
from dnsb.core.problems import error, suggest
from dnsb.core.routing import BGP_PORT, VXLAN_PORT
from dnsb.core.schema import one_or_list, text
from dnsb.images.base import Placed, Software
from dnsb.images.network_setup import tool_files
from dnsb.images.platforms.debian import BOOKWORM
from dnsb.images.subnets import bgp
from dnsb.images.subnets.router_files import RouterFile

if TYPE_CHECKING:
    from dnsb.context import Context

_FOLDER = "/etc/bird"
# By key: where the router has the user's text.
_OWN = {"bird": f"{_FOLDER}/own.conf", "nftables": f"{_FOLDER}/own.nft"}


class Router(Software):
    name = ROUTER
    releases = {"2": BOOKWORM}
    memory = {"*": 5}
    families = {"*": ("routers", "#fde68a", "#b45309")}
    options = {
        "nat": one_or_list(text(), "The router's subnets that it hides behind its other addresses."),
        "bird": text("More config for the router's BIRD 2: a file, or the text itself."),
        "nftables": text("Rules for the router's firewall: a file, or the text itself."),
    }

    def recipe(self, image: Image, roles: Sequence[str], context: Context) -> Tree:
        if image.version not in self.releases or image.source:
            raise error("a router has one version, Debian's BIRD 2", image.source or image.version)
        return tool_files(image, context)

    def edges(self, service: Service, context: Context) -> Iterable[Edge]:
        names = [place.network for place in service.subnets]
        if names == [INET]:
            example = ", ".join(list(context.lab.subnets)[-2:])
            raise error(f"the router '{service.name}' joins nothing", service, f"add 'subnets: [{example}]'")
        for name in service.nat if names else ():
            if name not in names:
                raise error(
                    f"'{service.name}' is not on '{name}', so cannot hide it", name, suggest(name, names)
                )
        if names and set(service.nat) == set(names):
            message = f"'{service.name}' hides all of its subnets, so has no address to hide them behind"
            raise error(message, service.key_pos("nat"), "leave the outer one out of 'nat'")
        return ()

    def facts(self, service: Service, context: Context) -> Mapping[str, Sequence[str]]:
        return {"NAT for": service.nat} if service.nat else {}

    def render(self, service: Service, context: Context, placed: Placed) -> ContainerSpec:
        own = {key: RouterFile.read(service.config[key], context) for key in _OWN if key in service.config}
        changes: list[ConfigChange] = []
        if "nftables" in own:
            own["nftables"], changes = own["nftables"].without_flush()
        for file in own.values():
            file.check_interfaces([place.network for place in service.subnets], context.problems)
        paths = {key: _OWN[key] for key in own}
        replaced = own["bird"].own_protocols() if "bird" in own else ()
        start = self.template(
            "start.sh.j2",
            service=service,
            own=paths,
            folder=_FOLDER,
            bgp_port=BGP_PORT,
            vxlan_port=VXLAN_PORT,
        )
        return ContainerSpec(
            {
                bgp.CONFIG: File(bgp.config(service, context, own=paths, replaced=replaced), effect="reload"),
                f"{_FOLDER}/probe": File(self._probe(service, context).encode(), effect="live"),
                f"{_FOLDER}/start": File(start.encode()),
                **{paths[key]: File(file.text.encode()) for key, file in own.items()},
            },
            {_FOLDER: "bird"},
            command=["sh", f"{_FOLDER}/start"],
            probe=f"sh {_FOLDER}/probe",
            reload=["sh", f"{_FOLDER}/probe", "reload"],
            origins=[origin for key, file in own.items() for origin in file.origins(paths[key])],
            changes=changes,
        )

    def _probe(self, service: Service, context: Context) -> str:
        routing = context.shared(bgp.routing_of)
        far = routing.reachable(service) - {place.network for place in service.subnets}
        networks = (
            net for name, subnet in context.lab.subnets.items() if name in far for net in subnet.networks
        )
        # An IPv6 route needs IPv6 on every subnet of its path.
        has_ipv6 = all(subnet.network6 for subnet in context.lab.subnets.values())
        return self.template(
            "probe.sh.j2",
            networks=[network for network in networks if has_ipv6 or network.version == 4],
            anycast=[peering for peering in bgp.peerings(service, routing) if peering.peer.anycast],
        )


SOFTWARE = Router()
