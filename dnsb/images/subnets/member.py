"""Puts each service on its subnets: in its own container as that starts, or else in its network helper."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from ipaddress import IPv4Address

from dnsb.context import Context
from dnsb.core.container import ContainerSpec
from dnsb.core.cuts import SAVED_RULES, vxlan_id
from dnsb.core.files import File, Tree
from dnsb.core.model import INET, PACKAGE_CACHE, Interface, Lab, Service
from dnsb.core.paths import TEMPLATES
from dnsb.core.routing import BGP_PORT, PROBE_SOURCE, VXLAN_PORT, Routing
from dnsb.images import agent_of
from dnsb.images.subnets import bgp
from dnsb.images.subnets.routes import gateways, routes

FOLDER = "/etc/dnsb-network"
_UPDATE = f"{FOLDER}/update"
_ANNOUNCE = f"{FOLDER}/announce"
# Ends each line of /etc/hosts that an update replaces.
_MARK = "# dnsb"
# A reserved address, which no subnet can have. The service gets a route that refuses it, so lookups fail.
_NO_RESOLVER = "240.0.0.0"


def with_subnets(specs: Mapping[str, ContainerSpec], context: Context) -> dict[str, ContainerSpec]:
    result, names = dict(specs), _names(context.lab)
    for name, spec in specs.items():
        if spec.service.subnets and spec.service.starts:
            forwarder = specs[spec.forwarder].service.carrier if spec.forwarder else None
            files = _files(spec, names, forwarder, context)
            holder = spec.network_helper or name
            result[holder] = _set_up(specs[holder], spec.service, files)
    return result


def _set_up(holder: ContainerSpec, service: Service, files: Tree) -> ContainerSpec:
    """`holder` is the container that has the service's network stack."""
    # Without a command of its own, a change to its data must still recreate it.
    can_reload = holder.reload or not any(file.effect == "reload" for file in holder.files.values())
    holder = holder._replace(
        files={**holder.files, **{f"{FOLDER}/{name}": file for name, file in files.items()}},
        folders={**holder.folders, FOLDER: "_network"},
        network_setup=["sh", f"{FOLDER}/setup"],
        reload=["sh", _UPDATE, *holder.reload] if can_reload else (),
        # Podman's default lacks it.
        compose={**holder.compose, "cap_add": [*holder.compose.get("cap_add", ()), "NET_RAW"]},
    )
    if service.anycast:
        holder = holder._replace(
            entrypoint=[
                _ANNOUNCE,
                "beside",
                PROBE_SOURCE,
                str(VXLAN_PORT),
                str(BGP_PORT),
                *service.anycast,
                "--",
            ],
            probe=f"{holder.probe} && test -e /dev/shm/connected",
            reload=[*holder.reload[:2], _ANNOUNCE, "reload", "--", *holder.reload[2:]],
        )
    return holder.with_compose("sysctls", _sysctls(service))


def _sysctls(service: Service) -> dict[str, str]:
    """A container starts with the host's values."""
    forwards = str(int(service.is_router))
    # Paths there and back may differ, and a redirect would outlast the path that it names.
    off = ("rp_filter", "accept_redirects", "send_redirects")
    values = {f"ipv4.conf.{scope}.{key}": "0" for key in off for scope in ("all", "default")}
    values["ipv4.ip_forward"] = forwards
    if any(place.address6 for place in service.subnets):
        off6 = ("all.disable_ipv6", "default.accept_ra", "default.accept_dad", "default.accept_redirects")
        values |= {f"ipv6.conf.{key}": "0" for key in off6} | {"ipv6.conf.all.forwarding": forwards}
    return {f"net.{key}": value for key, value in values.items()}


def _files(spec: ContainerSpec, names: str, forwarder: str | None, context: Context) -> Tree:
    service, lab, routing = spec.service, context.lab, context.shared(bgp.routing_of)
    servers = _name_servers(spec)
    # Swarm's overlay knows only the hardware addresses that it gave out.
    on_one_machine = len(lab.machines) < 2
    setup = bgp.render(
        "setup.sh.j2",
        folder=FOLDER,
        service=service,
        lab=lab,
        links=[_link(place, lab) for place in service.subnets],
        on_one_machine=on_one_machine,
        hardware=IPv4Address(service.carrier).packed.hex(":"),
        port=VXLAN_PORT,
        on_inet=next((place.address for place in service.subnets if place.network == INET), None),
        forwarder=forwarder,
        servers=servers,
        cuts=SAVED_RULES,
        refused=_NO_RESOLVER if servers == [_NO_RESOLVER] else None,
    )
    own_routes = [] if service.is_router else routes(service, lab, routing)
    update = bgp.render(
        "update.sh.j2",
        folder=FOLDER,
        service=service,
        on_one_machine=on_one_machine,
        peers={place.network: _peers(service, place.network, routing) for place in service.subnets},
        port=VXLAN_PORT,
        cache=lab.services[PACKAGE_CACHE].carrier if lab.package_cache else None,
        tables=bgp.local_tables(service, routing) if service.is_router else {},
        watched=list(_watched(service, context)),
        routes=own_routes,
        names=_hosts(spec, names, lab),
        mark=_MARK,
    )
    programs = context.shared(_programs)
    files = {
        "setup": File(setup),
        "update": File(update, effect="reload"),
        "watch": programs["watch.pl"],
    }
    if service.anycast:
        files["announce"] = programs["announce.py"]
        files["bird.conf"] = File(bgp.config(service, context), effect="reload")
    return files


def _programs(context: Context) -> Tree:
    folder = TEMPLATES / "subnets"
    return {
        name: File(context.inputs.file(folder / name).data, 0o755) for name in ("watch.pl", "announce.py")
    }


def _link(place: Interface, lab: Lab) -> tuple[str, int, list[str]]:
    """Its name, its number in VXLAN, and its addresses with their lengths."""
    addresses = list(map(lab.subnets[place.network].with_length, place.addresses))
    return place.network, vxlan_id(place.network), addresses


def _peers(service: Service, subnet: str, routing: Routing) -> list[str]:
    return [str(member.carrier) for member in routing.members[subnet] if member.name != service.name]


def _watched(service: Service, context: Context) -> Iterator[str]:
    """The lines for `watch.pl`, if the service has a choice of routers, or may get a firewall."""
    routing = context.shared(bgp.routing_of)
    choices = [] if service.is_router else gateways(service, routing)
    for place in service.subnets if len(choices) > 1 else ():
        routers = (str(choice.place.address) for choice in choices if choice.place.network == place.network)
        yield " ".join(["routers", place.network, str(place.address), *routers])
    if service.systemd or agent_of(service):
        peers = (peer for place in service.subnets for peer in _peers(service, place.network, routing))
        yield " ".join(["peers", str(VXLAN_PORT), str(service.carrier), *dict.fromkeys(peers)])


def _name_servers(spec: ContainerSpec) -> Sequence[str]:
    """In place of the engine's own, which knows only carrier addresses. Empty if the file stays as it is."""
    service = spec.service
    if spec.has_file("/etc/resolv.conf") or len(service.interfaces) > 1:
        return ()
    return [*filter(None, [spec.resolver]), *service.compose.dns] or [_NO_RESOLVER] * service.isolated


def _names(lab: Lab) -> str:
    """Lines for /etc/hosts, with the names that the engine's DNS has in a lab without subnets."""
    return "".join(_lines(service, lab) for service in lab.services.values() if service.starts)


def _lines(service: Service, lab: Lab) -> str:
    aliases = service.lab_interface.aliases if service.lab_interface else ()
    names = " ".join(dict.fromkeys((service.hostname, service.name, lab.container(service), *aliases)))
    return f"{service.rip}\t{names} {_MARK}\n" if service.rip else ""


def _hosts(spec: ContainerSpec, names: str, lab: Lab) -> str:
    if spec.has_file("/etc/hosts"):
        return ""
    # As in any lab with a `domain`, it is then for the resolver to know the others.
    return _lines(spec.service, lab) if lab.domain and spec.service.resolver else names
