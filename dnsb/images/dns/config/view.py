"""One DNS server's part of the hierarchy, as its templates see it.

Zone names have no final dot, but for the root's. They hold only letters, digits and `-_*/.`, so none needs
escaping within quotes. An address is IPv6 only in a lab with an IPv6 network.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from ipaddress import IPv4Network, ip_network
from typing import TYPE_CHECKING, NamedTuple

from dnsb.core.inputs import digest
from dnsb.core.model import Service
from dnsb.images.dns.config import tls, tsig
from dnsb.images.dns.config.transfer_peers import TransferPeers
from dnsb.images.dns.options import dns_options
from dnsb.images.dns.publish import dnssec_settings
from dnsb.images.dns.zones import names
from dnsb.images.dns.zones.names import ROOT, plain
from dnsb.images.dns.zones.published import Anchor, Published
from dnsb.images.dns.zones.zone import Hierarchy, NameServer, Target, Zone

if TYPE_CHECKING:
    from dnsb.context import Context

ETC = "/usr/local/etc"
# What dnsb adds to the user's config, what the server writes, and its keys.
HOME = f"{ETC}/dnsb"
WORK = "/var/lib/dnsb"
SECRETS = "/etc/dnsb"
# Recursion is offered to these alone. Through a published port, every client has one.
_PRIVATE = ("127.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16")
# With no hints at all, a resolver would turn to the real root servers. This one leads nowhere.
_NO_ROOT = [("no-root.invalid.", "127.0.0.1")]


class Primary(NamedTuple):
    name: str
    file: str
    text: str
    serial: int | None
    signed: bool
    nsec3: str
    secondaries: list[str]
    verbatim: bool = False
    # If it takes updates: the server's own copy of `file`, and whether the key `updates` asked for that.
    live: str = ""
    open: bool = False
    # `secondaries` are notified. These are the other addresses from which they may ask, such as a NAT's.
    fetchers: Sequence[str] = ()


class Secondary(NamedTuple):
    name: str
    # Where the server may write it.
    file: str
    primaries: list[str]
    secondaries: list[str]
    # Whether a primary is sure to be up first, and to have the zone.
    certain: bool
    # The TSIG key of each primary that asks for one.
    keys: Mapping[str, str] = {}
    # A primary that has the zone unless it refuses the user's file.
    likely: str = ""
    fetchers: Sequence[str] = ()
    # The addresses other than `primaries` from which those may notify it. `keys` has them too.
    notifiers: Sequence[str] = ()


class Upstream(NamedTuple):
    name: str
    addresses: list[str]


class ServerView(NamedTuple):
    service: Service
    hierarchy: Hierarchy
    recursive: bool
    clients: list[str]
    zones: list[Primary]
    copies: list[Secondary]
    # Names and addresses. Empty only where the resolver is to use the real root servers.
    hints: list[tuple[str, str]]
    forwards: list[Upstream]
    stubs: list[Upstream]
    # Empty if it does not validate. `insecure` zones are exempt.
    anchors: list[Anchor]
    insecure: list[str]
    # The user's config: files to include at the top level and in the main section, and `extra_conf`.
    includes: list[str]
    section_includes: list[str]
    extra_conf: str
    # Whether a name in the lab has very many records or types.
    crowded: bool = False
    # Whether a `hint` rule gave the hints.
    hinted: bool = False
    # The TSIG keys that it asks of others, and the names of all that it holds.
    asks: tsig.Keys = tsig.NONE
    keys: Sequence[str] = ()
    # The networks that count as the lab's own.
    private: Sequence[str] = ()
    # "dot" and "doh", if it serves them.
    protocols: frozenset[str] = frozenset()
    like_dnsb: bool = False
    # Whether any of its addresses is IPv6.
    ipv6: bool = False

    @property
    def everywhere(self) -> list[str]:
        """Where to listen, for a server that replies from the kernel's choice of address on a wildcard."""
        if len(self.service.addresses) > 1 + self.ipv6:
            return ["127.0.0.1", *["::1"] * self.ipv6, *self.service.addresses]
        return ["0.0.0.0", *["::"] * self.ipv6]


def names_of(*groups: Iterable[Primary | Secondary | Upstream]) -> list[str]:
    return [zone.name for group in groups for zone in group]


def view_of(
    service: Service, hierarchy: Hierarchy, published: Published, context: Context, *, has_base: bool
) -> ServerView:
    """`has_base` says that the main config is the user's, which may recurse whatever the role."""
    server, lab = hierarchy.servers[service.name], context.lab

    peers = TransferPeers(server, hierarchy, context)

    def sources(zone: str) -> dict[str, Zone]:
        return {
            target.reach: hierarchy.servers[target.name].zones[zone]
            for target in server.copies[zone]
            if _delivers(target, zone, hierarchy, published)
        }

    zones = [
        Primary(
            plain(name),
            f"{ETC}/zones/{_file_name(name)}",
            *published.files[zone],
            peers.notified(name),
            verbatim=zone.verbatim is not None,
            fetchers=peers.fetchers(name),
        )
        for name, zone in server.zones.items()
    ]
    copies = [
        Secondary(
            plain(name),
            f"/tmp/{_file_name(name)}",
            list(dict.fromkeys(target.reach for target in targets)),
            peers.notified(name),
            any(zone.verbatim is None for zone in sources(name).values()),
            peers.keys(name),
            next(iter(sources(name)), ""),
            peers.fetchers(name),
            peers.notifiers(name),
        )
        for name, targets in server.copies.items()
    ]
    may_recurse = server.recursive or has_base
    is_asked = dnssec_settings(service, lab) is not None
    validates = may_recurse and (is_asked or (dns_options(service).dnssec is None and not lab.like_dnsb))
    anchors = published.anchors if validates else []
    # The signed zones above would prove that such a zone does not exist.
    insecure = [plain(z) for z in (*server.forwards, *server.stubs) if anchors and z not in published.secured]
    asks = tsig.keys_of(service)
    # It asks its own anycast address from that address.
    clients = [*context.shared(_clients), *(str(ip_network(address)) for address in service.anycast)]
    return ServerView(
        service,
        hierarchy,
        server.recursive,
        clients if server.recursive else [],
        zones,
        copies,
        _hints(server, hierarchy) if may_recurse else [],
        _upstreams(server.forwards),
        _upstreams(server.stubs),
        anchors,
        insecure,
        [],
        [],
        dns_options(service).extra_conf or "",
        hierarchy.crowded,
        hinted=ROOT in server.hints,
        asks=asks,
        keys=sorted({*filter(None, asks), *(key for copy in copies for key in copy.keys.values())}),
        private=clients,
        protocols=tls.protocols(service),
        like_dnsb=lab.like_dnsb,
        ipv6=service.has_ipv6,
    )


def _file_name(zone: str) -> str:
    # The zone `root` must not take the root zone's file.
    name = (
        "root"
        if zone == ROOT
        else "root+"
        if zone == "root."
        else plain(zone).replace("/", "+").replace("*", "+star+")
    )
    return f"db.{name}" if len(name) < 200 else f"db.{name[:160]}+{digest(name.encode())}"


def _delivers(target: Target, name: str, hierarchy: Hierarchy, published: Published) -> bool:
    primary = hierarchy.servers.get(target.name)
    # A primary with upstreams of its own may be waiting for this very server.
    if primary is None or primary.recursive or primary.copies or primary.service.resolver:
        return False
    service = primary.service
    own_config = service.files or service.volumes or service.mounts or service.compose.command is not None
    return (
        not own_config and name in primary.zones and published.files[primary.zones[name]].serial is not None
    )


def _clients(context: Context) -> list[str]:
    private = list(map(IPv4Network, _PRIVATE))
    networks = context.lab.networks
    public = [
        net for net in networks if isinstance(net, IPv4Network) and not any(map(net.subnet_of, private))
    ]
    networks6 = [net for net in networks if net.version == 6]
    return [*_PRIVATE, *map(str, public), *["::1/128"] * bool(networks6), *map(str, networks6)]


def _hints(server: NameServer, hierarchy: Hierarchy) -> list[tuple[str, str]]:
    if targets := server.hints.get(ROOT):
        hints = (
            (names.host("ns-", hierarchy.label(target.address), ROOT), address)
            for target in targets
            for address in (target.address, *target.also)
        )
        return list(dict.fromkeys(hints))
    roots = [(name, address) for name, first in hierarchy.roots for address in hierarchy.both(first)]
    return roots or (_NO_ROOT if server.service.isolated or ROOT in server.forwards else [])


def _upstreams(table: dict[str, list[Target]]) -> list[Upstream]:
    def addresses(targets: list[Target]) -> list[str]:
        return list(
            dict.fromkeys(
                [*(target.reach for target in targets), *(a for target in targets for a in target.also)]
            )
        )

    return [Upstream(plain(zone), addresses(targets)) for zone, targets in table.items()]
