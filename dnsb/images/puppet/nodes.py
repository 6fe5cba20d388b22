"""Who is who among a lab's Puppet services: certnames, servers, and the names that reach them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from ipaddress import ip_address
from typing import NamedTuple

from dnsb.core.model import Lab, Service
from dnsb.core.problems import error, suggest
from dnsb.core.values import Map, Text, flag, listed

# The name on the certificate of dnsb's own calls.
ADMIN = "dnsb-admin"
# Where a container finds what dnsb made for it.
HOME = "/etc/dnsb/puppet"
SERVER_PORT = 8140
DB_PORT = 8081
CERTNAME = r"[a-z0-9_][a-z0-9._-]*"
CERTNAME_MEANS = "lower-case letters, digits, '.', '_' and '-'"
_LONGEST_CERTNAME = 64
# The roles that hold code, and those that apply it.
COMPILERS = ("server", "masterless")
AGENTS = ("agent", "masterless")
_TITLES = {"server": "Puppet server", "db": "PuppetDB"}


class PuppetOptions(NamedTuple):
    """A service's `puppet` block, as `options.SCHEMA` describes it. None means absent."""

    code: Text | Map | None
    modules: Sequence[Text]
    manifest: Text | None
    puppetfile: Map
    dependencies: Map
    stand_ins: Sequence[Text]
    eyaml: Text | None
    classifier: Text | Map | None
    static_catalogs: bool
    db: Text | None
    server: Text | None
    certname: Text | None
    facts: Map
    trusted: Map
    environment: Text | None
    config: Map
    # The block itself, for messages to point into.
    written: Map


def puppet_options(service: Service) -> PuppetOptions:
    written = service.config.get("puppet") or Map()
    return PuppetOptions(
        code=written.get("code"),
        modules=listed(written.get("modules")),
        manifest=written.get("manifest"),
        puppetfile=written.get("puppetfile") or Map(),
        dependencies=written.get("dependencies") or Map(),
        stand_ins=listed(written.get("stand_ins")),
        eyaml=written.get("eyaml"),
        classifier=written.get("classifier"),
        static_catalogs=flag(written.get("static_catalogs")),
        db=written.get("db"),
        server=written.get("server"),
        certname=written.get("certname"),
        facts=written.get("facts") or Map(),
        trusted=written.get("trusted") or Map(),
        environment=written.get("environment"),
        config=written.get("config") or Map(),
        written=written,
    )


def with_role(lab: Lab, *roles: str) -> list[Service]:
    puppets = (service for service in lab.services.values() if service.software == "puppet")
    return [service for service in puppets if has_role(service, *roles)]


def has_role(service: Service, *roles: str) -> bool:
    return any(role in service.roles for role in roles)


def is_masterless(service: Service) -> bool:
    return "masterless" in service.roles


def certname(service: Service) -> str:
    written = puppet_options(service).certname
    name = str(written or service.hostname.lower())
    at = written or service.pos
    hint = "choose another with 'puppet.certname'"
    if not re.fullmatch(CERTNAME, name):
        raise error(f"a certname must be {CERTNAME_MEANS}, not '{name}'", at, hint)
    if len(name) > _LONGEST_CERTNAME:
        raise error(
            f"the certname '{name}' is longer than a certificate's {_LONGEST_CERTNAME} characters", at, hint
        )
    if name == ADMIN:
        raise error(f"the certname '{ADMIN}' is dnsb's own", at, hint)
    return name


def dns_names(service: Service, lab: Lab) -> list[str]:
    """The names on a service's certificate. No other service has a say in them."""
    names = set(_alt_names(service))
    if not {"server", "db"} & set(service.roles):
        return sorted({*names, certname(service)}) if names else []
    names |= {service.name, service.hostname, lab.container(service), certname(service)}
    names.update(alias for interface in service.interfaces for alias in interface.aliases)
    if "server" in service.roles:
        names.add("puppet")
    return sorted({name.lower() for name in names if name.isascii()})


def _alt_names(service: Service) -> Iterator[str]:
    """From `dns_alt_names`, in any section of the service's settings. An address keeps its 'ip:'."""
    config = puppet_options(service).config
    for section in (config, *(value for value in config.values() if isinstance(value, dict))):
        for written in listed(section.get("dns_alt_names")):
            for name in filter(None, (part.strip().lower() for part in str(written).split(","))):
                name = name.removeprefix("dns:")
                if not _is_alt_name(name):
                    hint = "write host names, or IP:ADDRESS, with commas between them"
                    raise error(f"'{name}' cannot be a name on a certificate", written, hint)
                yield name


def _is_alt_name(name: str) -> bool:
    try:
        return bool(
            ip_address(name[3:]) if name.startswith("ip:") else re.fullmatch(rf"(\*\.)?{CERTNAME}", name)
        )
    except ValueError:
        return False


def name_for(client: Service, target: Service, lab: Lab) -> str:
    """The name by which `client` finds `target`: through its resolver if that can know it, else Docker's."""
    return (target.hostname if _asks_resolver(client, lab) else target.name).lower()


def address_for(client: Service, target: Service, lab: Lab) -> str | None:
    """In place of Docker's DNS, from which code cuts a node off when it manages /etc/resolv.conf."""
    return target.rip if client.lab_interface and not _asks_resolver(client, lab) else None


def _asks_resolver(client: Service, lab: Lab) -> bool:
    return bool(lab.domain and client.resolver)


def peer(service: Service, role: str, candidates: list[Service], lab: Lab) -> Service | None:
    """The service that `puppet.ROLE` names; without that key, the lab's only one with the role."""
    options = puppet_options(service)
    written = options.db if role == "db" else options.server
    names = [candidate.name for candidate in candidates]
    if written:
        if written not in names:
            lab.service(written)
            hint = suggest(written, names) or f"give it 'image: puppet' and 'ref: std:{role}'"
            raise error(f"'{written}' is not a {_TITLES[role]}", written, hint)
        return lab.services[written]
    if role in service.roles:
        return service
    if len(candidates) > 1:
        hint = f"set 'puppet.{role}' to one of: {', '.join(names)}"
        raise error(f"the lab has more than one {_TITLES[role]} for '{service.name}'", service.pos, hint)
    return candidates[0] if candidates else None


def server_of(agent: Service, servers: list[Service], lab: Lab) -> Service:
    """The service that holds the agent's code, which for a masterless node is itself."""
    if is_masterless(agent):
        return agent
    if server := peer(agent, "server", servers, lab):
        return server
    hint = "add a service with 'image: puppet' and 'ref: std:server', or use 'ref: std:masterless'"
    raise error(f"the Puppet agent '{agent.name}' has no server", agent.pos, hint)
