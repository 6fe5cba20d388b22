"""dnsmasq, a forwarder."""

from __future__ import annotations

from dnsb.images.distro import BOOKWORM, TRIXIE
from dnsb.images.dns.server import DnsServer
from dnsb.images.dns.view import ETC


class Dnsmasq(DnsServer):
    name = "dnsmasq"
    releases = {"2.90": BOOKWORM, "2.91": TRIXIE}
    registry_pattern = r"(.*[/_-])?dnsmasq([_-].*)?"
    rules = frozenset({"forward"})
    config = "dnsmasq.conf"
    command = ("dnsmasq", "--keep-in-foreground", f"--conf-file={ETC}/{config}")
    flush_command = 'kill -HUP "$(cat /tmp/dnsmasq.pid)"'


SOFTWARE = Dnsmasq()
