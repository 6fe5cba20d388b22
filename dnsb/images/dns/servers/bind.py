"""BIND 9, in all three roles."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dnsb.core import lazy
from dnsb.core.model import Service
from dnsb.images.base import Placed
from dnsb.images.distro import BOOKWORM, TRIXIE
from dnsb.images.dns.server import AUTHORITATIVE, RESOLVING, DnsServer
from dnsb.images.dns.view import ETC, View
from dnsb.interfaces.proposal import Existing, Proposal

if TYPE_CHECKING:
    from dnsb.images.dns import propose
else:
    propose = lazy.Module("dnsb.images.dns.propose")

_COMMENT = re.compile(rb"/\*.*?\*/|(?://|#)[^\n]*", re.S)
_OPTION = re.compile(rb"(?:^|;)\s*([a-z][a-z0-9-]*)")


class Bind(DnsServer):
    name = "bind"
    releases = {"9.18": BOOKWORM, "9.20": TRIXIE}
    source_url = "https://downloads.isc.org/isc/bind9/{version}/bind-{version}.tar.xz"
    registry_pattern = r"(.*[/_-])?bind9?([_-].*)?|\bnamed(?![a-z])"
    rules = AUTHORITATIVE | RESOLVING
    title = "BIND"
    refuses = frozenset(
        {"two DNAMEs", "server below a DNAME", "CDS without a key", "NSEC3 name", "MD and MF"}
    )
    series_refuses = {"9.20": ("undefined data",)}
    config = "named.conf"
    command = ("named", "-g", "-4", "-n", "1", "-u", "bind", "-c", f"{ETC}/named.conf")
    reload_command = "rndc reload"
    flush_command = "rndc flush"
    hints_file = True
    recognises = ("a copy of /etc/bind", "a folder of zone files")

    def propose(self, existing: Existing) -> Proposal | None:
        return propose.propose(existing, self.name)

    def command_of(self, service: Service) -> Sequence[str]:
        return [word for word in self.command if word != "-4" or not service.ip6]

    def values(self, view: View, placed: Placed) -> dict[str, Any]:
        # named refuses an option that is given twice, so ours give way to the user's.
        files = (placed[path] for path in view.section_includes)
        texts = (_COMMENT.sub(b"", file.data) for file in files if file)
        given = {option.decode() for text in texts for option in _OPTION.findall(text)}
        release = tuple(map(int, re.findall(r"\d+", view.service.image.version or "")))
        # These limits, of 100 each, came with their options. An earlier release would refuse those.
        limited = len(release) < 3 or release >= (9, 20) or (9, 18, 28) <= release < (9, 19)
        return {"given": given, "unlimited": view.crowded and limited}


SOFTWARE = Bind()
