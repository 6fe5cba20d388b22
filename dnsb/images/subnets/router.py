"""A router between subnets: Debian's BIRD finds the routes, and nftables does NAT."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from dnsb.core.container import ConfigChange, ContainerSpec, Origin
from dnsb.core.files import File, Tree
from dnsb.core.model import INET, ROUTER, Edge, Image, Service
from dnsb.core.problems import Pos, error, suggest
from dnsb.core.routing import BGP_PORT, VXLAN_PORT
from dnsb.core.schema import one_or_list, text
from dnsb.core.values import Text
from dnsb.images.base import Placed, Software
from dnsb.images.network_setup import tool_files
from dnsb.images.platforms.debian import BOOKWORM
from dnsb.images.subnets import bgp

if TYPE_CHECKING:
    from dnsb.context import Context

_FOLDER = "/etc/bird"
# By key: where the router has the user's text.
_OWN = {"bird": f"{_FOLDER}/own.conf", "nftables": f"{_FOLDER}/own.nft"}
_FLUSH = re.compile(r"(?m)^[ \t]*flush[ \t]+ruleset\b[ \t]*;?")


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
        lab, routing = context.lab, context.shared(bgp.routing_of)
        own = {key: _own_text(service.config[key], context) for key in _OWN if key in service.config}
        texts = {key: text for key, (text, _) in own.items()}
        changes = list(_flushes(*own["nftables"])) if "nftables" in own else []
        if changes:
            texts["nftables"] = _FLUSH.sub("", texts["nftables"])
        values = {"service": service, "own": {key: _OWN[key] for key in own}, "folder": _FOLDER}
        far = routing.reachable(service) - {place.network for place in service.subnets}
        networks = [
            network for name, subnet in lab.subnets.items() if name in far for network in subnet.networks
        ]
        has_ipv6 = any(place.address6 for place in service.subnets)
        probe = self.template(
            "probe.sh.j2", networks=[net for net in networks if has_ipv6 or net.version == 4]
        )
        start = self.template("start.sh.j2", bgp_port=BGP_PORT, vxlan_port=VXLAN_PORT, **values)
        return ContainerSpec(
            {
                bgp.CONFIG: File(bgp.config(service, context, own=values["own"]), effect="reload"),
                f"{_FOLDER}/probe": File(probe.encode(), effect="live"),
                f"{_FOLDER}/start": File(start.encode()),
                **{_OWN[key]: File(text.encode()) for key, text in texts.items()},
            },
            {_FOLDER: "bird"},
            command=["sh", f"{_FOLDER}/start"],
            probe=f"sh {_FOLDER}/probe",
            reload=["sh", f"{_FOLDER}/probe", "reload"],
            origins=[_origin(_OWN[key], text, pos) for key, (text, pos) in own.items() if pos.source.path],
            changes=changes,
        )


def _own_text(written: Text, context: Context) -> tuple[str, Pos]:
    """The text, and where its first line is."""
    if re.search(r"[\n;{]", written) and (pos := written.line_pos(1)):
        return f"{written}\n", pos
    source = context.inputs.source(context.inputs.locate(written), written)
    return "\n".join([*source.lines, ""]), Pos(source, 1, 1)


def _origin(path: str, text: str, first: Pos) -> Origin:
    return Origin(path, 1, text.count("\n") + 1, str(first.source.path), first.line, True)


def _flushes(text: str, first: Pos) -> Iterable[ConfigChange]:
    for match in _FLUSH.finditer(text):
        pos = Pos(first.source, first.line + text.count("\n", 0, match.start()), 1)
        yield ConfigChange(pos, match[0].strip(), "", "the router starts with no rules but those of 'link'")


SOFTWARE = Router()
