"""The base of a DNS server, under the name that outside packages import."""

from dnsb.images.dns.server import AUTHORITATIVE, RESOLVING, DnsServer, inlined
from dnsb.images.dns.view import ETC, View

__all__ = ["AUTHORITATIVE", "ETC", "RESOLVING", "DnsServer", "View", "inlined"]
