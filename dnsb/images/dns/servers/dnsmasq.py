"""dnsmasq, a forwarder."""

from __future__ import annotations

from dnsb.images.dns.conf.dialect import Dialect
from dnsb.images.dns.conf.fit import Fit, appended
from dnsb.images.dns.conf.fragments import Fragments
from dnsb.images.dns.conf.own import Own
from dnsb.images.dns.conf.start import Start
from dnsb.images.dns.server import DnsServer
from dnsb.images.dns.view import ETC, View
from dnsb.images.platforms.debian import BOOKWORM, TRIXIE


class Dnsmasq(DnsServer):
    name = "dnsmasq"
    releases = {"2.90": BOOKWORM, "2.91": TRIXIE}
    registry_pattern = r"(.*[/_-])?dnsmasq([_-].*)?"
    rules = frozenset({"forward"})
    config = "dnsmasq.conf"
    command = ("dnsmasq", "--keep-in-foreground", f"--conf-file={ETC}/{config}")
    flush_command = 'kill -HUP "$(cat /tmp/dnsmasq.pid)"'
    dialect = Dialect(
        r"[a-z][a-z0-9-]*[ \t]*(?:=|\n|$)",
        folders=("/etc/dnsmasq.d",),
        program="dnsmasq",
        listening="listen-address=",
    )

    def fit(self, view: View, own: Own, parts: Fragments, start: Start) -> Fit:
        return appended(own, view)._replace(controlled=not own.says("pid-file"))


SOFTWARE = Dnsmasq()
