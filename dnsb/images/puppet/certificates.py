"""Which services get a certificate, and what it says: names, and extensions for trusted facts."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from dnsb.core.files import File, Tree
from dnsb.core.model import Service
from dnsb.core.problems import error, suggest
from dnsb.images import ca
from dnsb.images.puppet import nodes
from dnsb.images.puppet.nodes import puppet_options

if TYPE_CHECKING:
    from dnsb.context import Context

_AUTHORITY = ca.Authority("puppet", "Puppet CA: dnsb")


_ARC = "1.3.6.1.4.1.34380.1"
_REGISTERED = (
    *("uuid", "instance_id", "image_name", "preshared_key", "cost_center", "product", "project"),
    *("application", "service", "employee", "created_by", "environment", "role", "software_version"),
    *("department", "cluster", "provisioner", "region", "datacenter", "zone", "network", "securitypolicy"),
    *("cloudplatform", "apptier", "hostname", "owner"),
)
OIDS = {f"pp_{name}": f"{_ARC}.1.{number}" for number, name in enumerate(_REGISTERED, 1)}
OIDS |= {"pp_authorization": f"{_ARC}.3.1", "pp_auth_role": f"{_ARC}.3.13"}
_NAMES = {oid: name for name, oid in OIDS.items()}


def services(context: Context) -> dict[str, Service]:
    """The services that get a certificate, by certname."""
    by_certname: dict[str, Service] = {}
    for service in nodes.with_role(context.lab, "server", "agent", "db"):
        with context.problems.collect():
            name = nodes.certname(service)
            _subject(service, context)
            if by_certname.setdefault(name, service) is not service:
                at = puppet_options(service).certname or service.pos
                hint = "each node needs its own; with 'count', use ${index}"
                raise error(
                    f"'{by_certname[name].name}' and '{service.name}' share the certname '{name}'", at, hint
                )
    return by_certname


def _subject(service: Service, context: Context) -> ca.Subject:
    return ca.Subject(nodes.dns_names(service, context.lab), extensions(puppet_options(service).trusted))


def issued(context: Context) -> ca.Issued:
    wanted = {name: _subject(service, context) for name, service in context.shared(services).items()}
    return ca.issue(context, _AUTHORITY, {nodes.ADMIN: ca.Subject(), **wanted})


def node_files(certname: str, context: Context) -> Tree:
    given, folder = context.shared(issued), f"{nodes.HOME}/ssl"
    trust = {f"{folder}/ca.pem": File(given.ca.encode()), f"{folder}/crl.pem": File(given.crl.encode())}
    return trust | files(given.identities[certname], folder)


def files(identity: ca.Credentials, folder: str) -> Tree:
    return {
        f"{folder}/cert.pem": File(identity.certificate.encode()),
        f"{folder}/key.pem": File(identity.key.encode(), 0o600),
    }


def extensions(trusted: Mapping[str, str]) -> dict[str, str]:
    """The values of `puppet.trusted`, by OID."""
    by_oid: dict[str, str] = {}
    for key, value in trusted.items():
        oid = OIDS.get(key, str(key))
        # Puppet passes over any extension outside these arcs.
        if not re.fullmatch(rf"{re.escape(_ARC)}\.[123](\.(0|[1-9][0-9]{{0,8}})){{1,16}}", oid):
            hint = suggest(key, OIDS, listing=False) or f"use a name such as pp_role, or an OID in {_ARC}.2"
            raise error(f"Puppet knows no certificate extension '{key}'", key, hint)
        if oid in by_oid:
            raise error(f"'{key}' names an extension that is already set", key)
        by_oid[oid] = str(value)
    return by_oid


def as_facts(trusted: Mapping[str, str]) -> dict[str, str]:
    """As manifests see them, in `$trusted['extensions']`."""
    return {_NAMES.get(oid, oid): value for oid, value in extensions(trusted).items()}
