"""What the user's configs tell of whom a server treats apart, and of the names that it answers by itself."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network
from itertools import islice

import dns.exception
import dns.tsig

from dnsb.core.container import ContainerSpec, ServedZone
from dnsb.core.files import File, Tree
from dnsb.core.problems import LabError
from dnsb.images.dns.config import bind_parser, unbound_parser
from dnsb.images.dns.config.bind_parser import Statement, named, walk
from dnsb.images.dns.query.questions import Question, question
from dnsb.images.dns.query.zone_questions import absent_below

# A zone that is added to each of BIND's views, so that the server itself tells which one a client gets.
VIEW_MARKER = "view.dnsb.invalid."
_MARKERS = "/usr/local/share/dnsb-views"
_PREFIX = re.compile(
    r"(?<![\w.:/-])(\d{1,3}(?:\.\d{1,3}){3}(?:/\d\d?)?|\d{1,3}(?:\.\d{1,3}){0,2}/\d\d?)(?![\w.])"
)
_UNBOUND_DATA = re.compile(r"(?m)^\s*local-(?:data|zone)(?:-ptr)?:.*")
# Whoever no list names.
_STRANGERS = IPv4Network("198.18.0.0/15")


def client_addresses(specs: Iterable[ContainerSpec], taken: Iterable[str]) -> list[str]:
    """An address for each network that the configs name, outside the smaller ones if it can be."""
    texts = (_UNBOUND_DATA.sub("", text) for spec in specs for text in spec.configs.values())
    networks = {network for text in texts for network in _networks(text)}
    used = {IPv4Network(address) for address in taken}
    chosen: set[IPv4Address] = set()
    for network in (*networks, _STRANGERS):
        inner = [other for other in networks | used if other.subnet_of(network) and other != network]
        # A free address is next to the start of the network, or to the end of an inner one.
        starts = [network.network_address - 1, *(other.broadcast_address for other in inner)]
        near = (IPv4Address(int(start) + step & 0xFFFFFFFF) for start in sorted(starts) for step in (2, 1))
        free = (x for x in near if x in network and _can_send(x) and not any(x in other for other in inner))
        chosen.update(islice((address for address in free if IPv4Network(address) not in used), 1))
    return list(map(str, sorted(chosen)))


def _networks(text: str) -> Iterator[IPv4Network]:
    for word in _PREFIX.findall(text):
        address, _, length = word.partition("/")
        with suppress(ValueError):
            # BIND lets a prefix leave out its last octets, as in 10/8.
            network = IPv4Network(f"{address}{'.0' * (3 - address.count('.'))}/{length or 32}", strict=False)
            if _can_send(network.network_address):
                yield network


def _can_send(address: IPv4Address) -> bool:
    return not (address.is_loopback or address.is_multicast or address.is_reserved or int(address) < 2**24)


def _statements(spec: ContainerSpec) -> list[Statement]:
    texts = spec.configs.values() if spec.service.software == "bind" else ()
    return [statement for text in texts for statement in walk(bind_parser.statements(text))]


def views(spec: ContainerSpec) -> list[str]:
    return [view.value for view in _statements(spec) if _is_view(view)]


def _is_view(statement: Statement) -> bool:
    is_internet = [word.upper() for word in statement.words[2:]] in ([], ["IN"])
    return statement.name == "view" and statement.inside is not None and is_internet


def view_keys(spec: ContainerSpec) -> dict[str, dns.tsig.Key]:
    """The keys that may choose a view, by name."""
    statements, keys = _statements(spec), {}
    lists = [item for rule in named(statements, "match-clients", "acl") for item in walk(rule.children)]
    used = {item.words[-1] for item in lists if "".join(item.words[:-1]).lstrip("!") == "key"}
    for key in named(statements, "key"):
        if key.value in used and (secret := key.child("secret")) and (algorithm := key.child("algorithm")):
            kind = dns.tsig.HMAC_MD5 if algorithm.value.lower() == "hmac-md5" else algorithm.value
            with suppress(ValueError, dns.exception.DNSException):
                keys[key.value] = dns.tsig.Key(key.value, secret.value, kind)
    return keys


def view_markers(spec: ContainerSpec, files: Tree) -> Tree:
    """The files to replace and to add, for `VIEW_MARKER`."""
    marked: Tree = {}
    # The marker must inherit nothing that would hide it, or keep it from loading.
    plain = "allow-query { any; }; allow-update { none; }; notify no;"
    plain += " dnssec-policy none;" * any(named(_statements(spec), "dnssec-policy"))
    for path, file in files.items() if views(spec) else ():
        text = (
            file.data.decode(errors="surrogateescape") if re.search(rb"view\b.*\{", file.data, re.S) else ""
        )
        for view in reversed(list(filter(_is_view, bind_parser.statements(text)))):
            zone = f"{_MARKERS}/{len(marked)}"
            records = f'@ 1 SOA . . 1 1 1 1 1\n@ 1 NS .\n@ 1 TXT "{view.value.encode().hex()}"\n'
            marked[zone] = File(records.encode())
            added = f' zone "{VIEW_MARKER}" {{ type master; file "{zone}"; {plain} }}; '
            text = text[: view.inside] + added + text[view.inside :]
            marked[path] = file._replace(data=text.encode(errors="surrogateescape"))
    return marked


def policy_zones(spec: ContainerSpec) -> set[str]:
    policies = named(_statements(spec), "response-policy")
    names = [zone.value for policy in policies for zone in named(policy.children, "zone")]
    return {_dotted(name) for name in names} | {zone.name for zone in policy_files(spec)}


def policy_files(spec: ContainerSpec) -> list[ServedZone]:
    """Unbound's policy zones, which it does not serve."""
    return [
        ServedZone(_dotted(name.value), "primary", origin.path, posixpath.dirname(origin.path))
        for clause in _clauses(spec)
        if clause.name == "rpz"
        for name, file in zip(clause.all("name"), clause.all("zonefile"), strict=False)
        for origin in spec.origins
        if f"/{origin.path}".endswith(f"/{file.value}")
    ]


def _dotted(name: str) -> str:
    return f"{name.lower().rstrip('.')}."


def local_questions(spec: ContainerSpec, only_views: bool = False) -> set[Question]:
    """For Unbound's `local-data` and `local-zone`."""
    clauses = [clause for clause in _clauses(spec) if clause.name == "view" or not only_views]
    asked = set()
    for setting in (setting for clause in clauses for setting in clause.settings):
        name, *rest = setting.value.split() or [""]
        with suppress(LabError, StopIteration):
            if setting.name == "local-zone":
                zone = question(name)[0]
                asked |= {(zone, "A"), (absent_below(zone), "A")}
            elif setting.name == "local-data-ptr":
                asked.add(question(name))
            elif setting.name == "local-data":
                asked.add(question(name, next(x for x in rest if not x[0].isdigit() and x.upper() != "IN")))
    return asked


def _clauses(spec: ContainerSpec) -> list[unbound_parser.Clause]:
    configs = spec.configs.items() if spec.service.software == "unbound" else ()
    return [clause for path, text in configs for clause in unbound_parser.read(path, text)]
