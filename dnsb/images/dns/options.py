"""The service keys of a DNS server."""

from __future__ import annotations

from typing import NamedTuple

from dnsb.core import schema
from dnsb.core.model import Service
from dnsb.core.values import Map, Seq, Text

ALGORITHMS = {
    **{"ecdsa": 13, "ed25519": 15, "rsa": 8},
    **{"rsasha256": 8, "rsasha512": 10, "ecdsap256sha256": 13, "ecdsap384sha384": 14},
    **{str(code): code for code in (8, 10, 13, 14, 15)},
}
# Spelled out for both cases, since an editor's regular expressions have no flags.
_ANY_CASE = "|".join(
    form for name in ALGORITHMS for form in dict.fromkeys((name, name.upper(), name.title()))
)

_DNSSEC = {
    "enable": schema.boolean("Whether to sign. The default is true, but false under compat: DNSB."),
    "algorithm": schema.text(
        "ecdsa (the default), ed25519 or rsa; or a mnemonic or number, such as RSASHA512 or 14.",
        pattern=_ANY_CASE,
        means="ecdsa, ed25519, rsa, RSASHA256, RSASHA512, ECDSAP256SHA256 or ECDSAP384SHA384",
    ),
    "nsec3": schema.boolean("Deny names with NSEC3, not NSEC."),
    "include": schema.one_or_list(schema.text(), "Folders of keys in BIND's format, to sign with."),
    "fault": schema.choice(
        ("expired", "wrong-ds", "missing-ds", "missing-rrsig"), "Breaks the zones, so that validation fails."
    ),
    "hooks": schema.record(
        {
            "pre": schema.one_or_list(schema.text(), "Python that edits `zone_text` before it is signed."),
            "mid": schema.one_or_list(schema.text(), "Python that edits DS records under key:/."),
            "post": schema.one_or_list(schema.text(), "Python that edits `zone_text` after it is signed."),
        },
        "Scripts that run for each zone.",
    ),
    **{
        key: schema.anything("Where DNSB runs its signing tools. dnsb signs by itself, and needs none.")
        for key in ("util_mode", "util_image", "util_auto_install")
    },
}

OPTIONS = {
    "behavior": schema.text("What the server does, one rule a line, such as '. hint root'."),
    "extra_conf": schema.text("Text in the server's own syntax, added to the end of its main config."),
    "dnssec": schema.either(
        schema.boolean(),
        schema.record(_DNSSEC),
        description="Signs this server's zones. On a resolver, false turns validation off.",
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


def dns_options(service: Service) -> DnsOptions:
    return DnsOptions(*map(service.config.get, DnsOptions._fields))


def has_user_config(service: Service) -> bool:
    """Whether the server may do what no rule says."""
    return bool(service.volumes or service.mounts or service.files or dns_options(service).extra_conf)
