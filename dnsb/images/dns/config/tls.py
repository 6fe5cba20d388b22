"""`tls`: DNS over TLS and over HTTPS, with certificates from the lab's own CA."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dnsb import images
from dnsb.core import schema
from dnsb.core.model import Service
from dnsb.core.problems import error
from dnsb.core.values import BOOLEANS, flag
from dnsb.images import ca
from dnsb.images.dns.options import dns_options

if TYPE_CHECKING:
    from dnsb.context import Context

CA_FILE = "/usr/local/etc/tls/ca.pem"
CERTIFICATE_FILE = "/usr/local/etc/tls/cert.pem"
KEY_FILE = "/etc/dnsb/tls/key.pem"
TITLES = {"dot": "DNS over TLS", "doh": "DNS over HTTPS"}
SCHEMA = schema.text(
    "Serves DNS over TLS (dot), over HTTPS (doh), or with true all that this server has.",
    pattern="|".join(form for word in (*TITLES, *BOOLEANS) for form in (word, word.title(), word.upper())),
    means="true, dot or doh",
)
_AUTHORITY = ca.Authority("dns", "DNS CA: dnsb")


def protocols(service: Service) -> frozenset[str]:
    """Which of "dot" and "doh" it serves."""
    written = dns_options(service).tls
    software = images.software(service.software) if service.software and written else None
    if written is None or software is None or "tls" not in software.options or not flag(written, True):
        return frozenset()
    able: frozenset[str] = frozenset(getattr(software, "encrypts", lambda service: ())(service))
    asked = frozenset([written.lower()]) if written.lower() in TITLES else able
    if not asked or not asked <= able:
        what = TITLES.get(written.lower(), TITLES["dot"])
        title = " ".join(filter(None, (software.name, service.image.version)))
        hint = "these have both: bind from 9.18 on, the packaged unbound, knot_resolver"
        raise error(f"{title} does not have {what}", written, hint)
    return asked


def issued(context: Context) -> ca.Issued:
    """The CA, and an identity for each service that needs one. Get it with `context.shared(issued)`."""
    wanted = {}
    for service in filter(protocols, context.lab.services.values()):
        addresses = filter(None, (service.ip, *service.addresses, "127.0.0.1"))
        wanted[service.name] = ca.Subject(
            list({service.name, service.hostname, *(f"ip:{ip}" for ip in addresses)})
        )
    return ca.issue(context, _AUTHORITY, wanted)


def files(context: Context) -> dict[str, str]:
    """The CA's certificate, by its path below `key:/`."""
    return {"ca.pem": context.shared(issued).ca} if any(map(protocols, context.lab.services.values())) else {}
