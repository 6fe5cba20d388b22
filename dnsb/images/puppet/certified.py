"""Which services get a certificate, and what it says."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dnsb.core.files import File, Tree
from dnsb.core.model import Service
from dnsb.core.problems import error
from dnsb.images import ca
from dnsb.images.puppet import nodes, trusted
from dnsb.images.puppet.nodes import puppet_options

if TYPE_CHECKING:
    from dnsb.context import Context

_AUTHORITY = ca.Authority("puppet", "Puppet CA: dnsb")


def services(context: Context) -> dict[str, Service]:
    """The services that get a certificate, by certname."""
    found: dict[str, Service] = {}
    for service in nodes.with_role(context.lab, "server", "agent", "db"):
        with context.problems.collect():
            name = nodes.certname(service)
            _subject(service, context)
            if found.setdefault(name, service) is not service:
                at = puppet_options(service).certname or service.pos
                hint = "each node needs its own; with 'count', use ${index}"
                raise error(
                    f"'{found[name].name}' and '{service.name}' share the certname '{name}'", at, hint
                )
    return found


def _subject(service: Service, context: Context) -> ca.Subject:
    return ca.Subject(nodes.dns_names(service, context.lab), trusted.extensions(service))


def issued(context: Context) -> ca.Issued:
    wanted = {name: _subject(service, context) for name, service in context.shared(services).items()}
    return ca.issue(context, _AUTHORITY, {nodes.ADMIN: ca.Subject(), **wanted})


def files(identity: ca.Identity, folder: str) -> Tree:
    return {
        f"{folder}/cert.pem": File(identity.certificate.encode()),
        f"{folder}/key.pem": File(identity.key.encode(), 0o600),
    }
