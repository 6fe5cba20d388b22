"""A lab for zone files that come with no config, so that each one's zone has to be worked out."""

from __future__ import annotations

import posixpath
import re
from contextlib import suppress
from pathlib import Path

from dnsb.core.inputs import Inputs, display
from dnsb.core.words import plural, some
from dnsb.images.dns.propose.files import head, listing
from dnsb.images.dns.propose.zones import PLAIN_NAME, ZoneContent, questions, read_zone, zone_rule
from dnsb.images.dns.zones import names
from dnsb.images.dns.zones.names import ROOT, plain
from dnsb.interfaces.proposal import Existing, Proposal

# What BIND's packages bring along.
STOCK_ZONE = re.compile(r"db\.(?:local|127|0|255|empty)|named\.(?:localhost|loopback|empty)")
_SOA = re.compile(
    r"^(?P<owner>[^\s;$#]*)(?:[ \t]+(?:IN|\d\w*))*[ \t]+SOA(?:[ \t]*\(\s*|[ \t]+)(?P<server>\S+)", re.I | re.M
)
_RECORD = re.compile(r"^[^\s;#]*(?:[ \t]+(?:IN|\d\w*))*[ \t]+(?:SOA|NS|A|AAAA|CNAME|MX|PTR|TXT)\s", re.M)
_FIRST_LINE = re.compile(r"^[ \t]*[^\s;#/].*", re.M)
_DIRECTIVE = re.compile(r"\s*\$(?:TTL|ORIGIN|INCLUDE)\b", re.I)
_ORIGIN = re.compile(r"^\$ORIGIN\s+([^\s;]+)", re.I | re.M)
_INCLUDE = re.compile(r"""^\$INCLUDE\s+(?:"([^"]+)"|([^\s;]+))""", re.I | re.M)
_AFFIXES = re.compile(r"^(?:db|zone|named|fwd|rev)[._-]|(?:\.(?:zone|db|hosts|dns|txt|fwd|rev|signed))+$")
_ZONE_FILE = re.compile(r"db\..+|.+\.(?:zone|db)")
_HINTS = re.compile(r"db\.(?:root|cache)|root\.(?:db|zone)")
_OTHER_FILE = re.compile(
    r"\.(?:bak|old|orig|sample|dist|j2|jinja2?|erb|tm?pl|template|md|rst|sh|py|rb|ya?ml)$"
)
# No rule takes this for a zone, so the lab fails until the user names it.
_UNKNOWN = "?"


def has_soa(file: Path) -> bool:
    """Whether it is a zone file with an SOA record, and no program or manual that shows one."""
    text = head(file)
    soa, first = _SOA.search(text), _FIRST_LINE.search(text)
    if not (soa and first):
        return False
    is_first = first.start() == soa.start() or _RECORD.match(f"{first[0]}\n")
    has_numbers = re.match(r"\s+\S+\s*[(;\d]", text[soa.end() :])
    return bool(_ZONE_FILE.fullmatch(file.name) or _DIRECTIVE.match(first[0]) or (is_first and has_numbers))


def _is_zone(file: Path) -> bool:
    """One that has lost its SOA record counts too, if its name or its $ORIGIN says what it is."""
    if _OTHER_FILE.search(file.name):
        return False
    text = head(file)
    is_named = _ZONE_FILE.fullmatch(file.name) and not _HINTS.fullmatch(file.name)
    is_headed = _ORIGIN.search(text) and file.suffix not in (".inc", ".include", ".part")
    has_records = _RECORD.search(text) or _INCLUDE.search(text) or file.suffix == ".zone"
    return has_soa(file) or bool((is_named or is_headed) and has_records)


def _zone_files(existing: Existing) -> tuple[list[Path], list[Path]]:
    """The zones, and the files that they include."""
    inputs, files = Inputs(existing.home), listing(existing.folder, existing.home)
    zones, parts = list(filter(_is_zone, files)), list[Path]()
    waiting = list(zones)
    while waiting:
        reader = waiting.pop()
        for groups in _INCLUDE.findall(inputs.source(reader, errors="replace").text):
            name = posixpath.basename("".join(groups))
            new = [file for file in files if file.name == name and file != reader and file not in parts]
            parts += new
            waiting += new
    return [file for file in zones if file not in parts], parts


def propose_zones(existing: Existing) -> tuple[Proposal, set[Path]]:
    """With the files that it uses."""
    proposal = Proposal(existing, "a folder of zone files", roomy=True)
    files, parts = _zone_files(existing)
    # A second file for a zone needs a second server.
    servers: list[dict[str, ZoneContent]] = [{}]
    unknown = []
    for file in files:
        if (zone := _zone_of(file, proposal)) is None:
            unknown.append(zone_rule(f"{_UNKNOWN}.", "verbatim", file, existing))
            text = f"the zone of {display(file)} is unknown; the lab fails until you replace '{_UNKNOWN}'"
            proposal.missing.append(text)
            continue
        if zone in servers[0]:
            proposal.guessed.append(
                f"{display(file)} is another version of {plain(zone)}, for another server"
            )
        if zone in servers[-1]:
            servers.append({})
        content = next(zones for zones in servers if zone not in zones)[zone] = read_zone(
            file, zone, existing
        )
        proposal.missing += content.mistakes
    for number, zones in enumerate(servers if files else (), 1):
        name = f"bind-{number}" if number > 1 else "bind"
        rules = [
            zone_rule(zone, "verbatim", held.file, existing) for zone, held in zones.items() if held.file
        ]
        behavior = "".join(f"{rule}\n" for rule in (*rules, *unknown * (number == 1)))
        proposal.add_service(name, "bind", ref="std:auth", behavior=behavior)
        for question in questions(zones):
            proposal.add_check(**question.check(name))
    if zones := servers[0]:
        proposal.found.append(f"{plural(len(zones), 'zone')}: {some([plain(zone) for zone in zones])}")
    return proposal, {*files, *parts}


def _zone_of(file: Path, proposal: Proposal) -> str | None:
    text = head(file)
    soa = _SOA.search(text)
    first = soa or _RECORD.search(text)
    zone = _stated(text[: first.start()] if first else text, soa["owner"] if soa else "")
    if zone is None and (zone := _from_name(file, soa["server"].lower() if soa else "")):
        proposal.guessed.append(f"{display(file)} is the zone {plain(zone)}, by its name")
    return zone if zone and PLAIN_NAME.fullmatch(zone) else None


def _stated(before: str, owner: str) -> str | None:
    """The zone, if the file itself says."""
    name = None
    with suppress(names.Invalid):
        for word in (*_ORIGIN.findall(before), owner or "@"):
            name = names.absolute(word, name or ROOT) if name or word.endswith(".") else None
        return name and str(name)
    return None


def _from_name(file: Path, server: str) -> str | None:
    """From db.example.com or example.com.zone. `server`, of the SOA, tells db.example and db.com.example."""
    labels = _AFFIXES.sub("", file.name.lower()).rstrip(".").split(".")
    if all(label.isdigit() and int(label) < 256 for label in labels) and len(labels) < 4:
        # Both orders are in use, and most such zones are private.
        is_reversed = labels[-1] in ("10", "172", "192") and labels[0] not in ("10", "172", "192")
        return ".".join(labels if is_reversed else labels[::-1]) + ".in-addr.arpa."
    if labels == ["root"]:
        return ROOT
    written, turned = (".".join(order) + "." for order in (labels, labels[::-1]))
    if len(labels) > 1:
        return turned if names.within(server, turned) and not names.within(server, written) else written
    if file.suffix == ".zone" and server and "." not in server:
        return written
    above = (server, *names.ancestors(server)) if server.endswith(".") else ()
    if labels[0] in ("forward", "fwd", "zone", "db") and len(above) > 2:
        return above[1]
    return next((name for name in above if name.startswith(written)), None)
