"""The service keys of a DNS server."""

from __future__ import annotations

from typing import NamedTuple

from dnsb.core import schema
from dnsb.core.model import Service
from dnsb.core.values import Map, Seq, Text, listed
from dnsb.images.dns.dnssec_options import DNSSEC_KEYS

RETIRED_OPTIONS, REFUSED_ZONES = "retired-options", "refused-zones"

OPTIONS = {
    "behavior": schema.text("What the server does, one rule a line, such as '. hint root'."),
    "extra_conf": schema.text("Text in the server's own syntax, added to the end of its main config."),
    "dnssec": schema.either(
        schema.boolean(),
        schema.record(DNSSEC_KEYS),
        description="Signs this server's zones. On a resolver, false turns validation off.",
    ),
    "allow": schema.one_or_list(
        schema.choice((REFUSED_ZONES, RETIRED_OPTIONS)),
        "Mistakes that are meant: zone files that the server refuses, and options that it no longer has.",
    ),
}


class DnsOptions(NamedTuple):
    """The keys of a DNS server. None means absent, as it is for a server that does not take the key."""

    behavior: Text | None
    extra_conf: Text | None
    dnssec: Text | Map | None
    tsig: Text | Map | None
    updates: Text | Seq | None
    tls: Text | None
    script: Text | None
    allow: Text | Seq | None
    lab_access: Text | None


def dns_options(service: Service) -> DnsOptions:
    return DnsOptions(*map(service.config.get, DnsOptions._fields))


def allows(service: Service, mistake: str) -> bool:
    return mistake in listed(dns_options(service).allow)


def has_user_config(service: Service) -> bool:
    """Whether the server may do what no rule says."""
    return bool(service.volumes or service.mounts or service.files or dns_options(service).extra_conf)


def may_forward_ports(service: Service) -> bool:
    """Whether it is a router with rules of the user's, which may pass port 53 on to a server."""
    return service.is_router and "nftables" in service.config
