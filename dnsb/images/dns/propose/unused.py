"""Names the DNS configs and zone files of a folder that the lab does not use."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from dnsb.core.inputs import display
from dnsb.images.dns.propose.files import head, listing
from dnsb.images.dns.propose.for_octodns import is_octodns_config
from dnsb.images.dns.propose.for_zones import STOCK_ZONE, has_soa
from dnsb.interfaces.proposal import Existing

# By the end of the path, which may go on as that of a template or a backup does.
_BY_NAME = {
    "BIND": r"named\.conf",
    "Unbound": r"unbound\.conf|unbound\.conf\.d/[^/]+",
    "NSD": r"nsd\.conf|nsd\.conf\.d/[^/]+",
    "Knot": r"knot\.conf",
}
_UNREAD = {
    "PowerDNS": r"pdns\.conf|pdns\.d/[^/]+",
    "the PowerDNS Recursor": r"recursor\.(?:conf|ya?ml|lua)|recursor\.d/[^/]+",
    "dnsdist": r"dnsdist\.(?:conf|ya?ml)",
    "Knot Resolver": r"kresd\.conf|knot-resolver/config\.yaml",
    "dnsmasq": r"[^/]*dnsmasq[^/]*\.conf|dnsmasq\.d/[^/]+",
    "CoreDNS": r"Corefile",
    "DNSControl": r"dnsconfig\.js",
    "MaraDNS": r"mararc",
    "YADIFA": r"yadifad\.conf",
    "gdnsd": r"gdnsd/config",
    "tinydns": r"tinydns/(?:root/)?data",
    "AdGuard Home": r"AdGuardHome\.yaml",
    "dnscrypt-proxy": r"dnscrypt-proxy\.toml",
    "Stubby": r"stubby\.yml",
}
_BY_TEXT = {
    "BIND": r"""zone\s+"[^"\n]+"\s*(?:IN\s*)?\{|options\s*\{|view\s+\S+\s*\{""",
    "Knot": r"-\s+domain:\s",
    "NSD": r"(?:provide|request)-xfr:|zonesdir:|zone:\s+name:",
    "Unbound": r"(?:forward|stub|auth)-zone:|local-(?:zone|data):|access-control:|do-ip[46]:",
}


def sentences(existing: Existing, used: Collection[Path]) -> Iterator[str]:
    zones = []
    for file in listing(existing.folder, existing.home):
        if file in used or file.suffix in (".md", ".rst", ".html"):
            continue
        if title := _named(file, _UNREAD):
            yield f"{display(file)} is not used: it is a config of {title}, which init does not read"
        elif title := _named(file, _BY_NAME) or _written(file):
            yield f"{display(file)} is not used: it is a config of {title} that no server of the lab includes"
        elif is_octodns_config(file):
            yield f"{display(file)} is not used: it is a config of octoDNS, for a rule '. octodns PATH'"
        elif has_soa(file) and not STOCK_ZONE.fullmatch(file.name):
            zones.append(display(file))
    if zones:
        yield f"no server of the lab is told to load {', '.join(zones)}"


def _named(file: Path, patterns: dict[str, str]) -> str | None:
    ends = ((title, rf"/(?:{pattern})(?:[._-][^/]*)?$") for title, pattern in patterns.items())
    return next((title for title, end in ends if re.search(end, file.as_posix())), None)


def _written(file: Path) -> str | None:
    text = head(file) if ".conf" in file.name else ""
    return next(
        (title for title, line in _BY_TEXT.items() if re.search(rf"(?m)^[ \t]*(?:{line})", text)), None
    )
