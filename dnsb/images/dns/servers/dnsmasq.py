"""dnsmasq, a forwarder."""

from __future__ import annotations

from dnsb.images.dns.config.dialect import Dialect
from dnsb.images.dns.config.fragments import Fragments
from dnsb.images.dns.config.merge import MergedConfig, appended
from dnsb.images.dns.config.start_script import StartScript
from dnsb.images.dns.config.user_config import UserConfig
from dnsb.images.dns.config.view import ETC, ServerView
from dnsb.images.dns.servers.base import DnsServer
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

    def fit(
        self, view: ServerView, user_config: UserConfig, parts: Fragments, start: StartScript
    ) -> MergedConfig:
        return appended(user_config, view)._replace(controlled=not user_config.says("pid-file"))


SOFTWARE = Dnsmasq()
