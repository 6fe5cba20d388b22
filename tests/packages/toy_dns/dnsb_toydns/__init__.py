"""A software from outside dnsb: dnsmasq as a forwarder that also answers one name by itself."""

from pathlib import Path

from dnsb import schema
from dnsb.api import DnsServer


class ToyDns(DnsServer):
    name = "toydns"
    releases = {"2.90": "debian:12"}
    templates = Path(__file__).parent / "templates"
    options = {**DnsServer.options, "greeting": schema.text(pattern=r"\w+", means="one word")}
    rules = frozenset({"forward"})
    config = "toydns.conf"
    command = ("dnsmasq", "--keep-in-foreground", "--conf-file=/usr/local/etc/toydns.conf")


SOFTWARE = ToyDns()
