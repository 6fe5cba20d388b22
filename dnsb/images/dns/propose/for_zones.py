"""A lab for zone files that come with no config, so that each one's zone has to be worked out."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from dnsb.core.inputs import decode, display
from dnsb.core.words import plural, some
from dnsb.images.dns.propose.files import listing
from dnsb.images.dns.propose.zones import PLAIN_NAME, ZoneContent, file_rule, questions, read_zone
from dnsb.images.dns.zones import names
from dnsb.images.dns.zones.names import ROOT, plain
from dnsb.interfaces.proposal import Existing, Proposal

_SERVER = "bind"
_HEAD_BYTES = 1 << 16
_DEEPEST = 3
# Only comments and directives stand before a zone's SOA.
_START = re.compile(
    r"(?P<before>(?:[ \t]*(?:[;$].*)?\n)*)"
    r"(?P<owner>[^\s;$]*)(?:[ \t]+(?:IN|\d\w*))*[ \t]+SOA[\s(]+(?P<server>\S+)",
    re.I,
)
_ORIGIN = re.compile(r"^\$ORIGIN\s+([^\s;]+)", re.I | re.M)
_AFFIXES = re.compile(r"^(?:db|zone|named|fwd|rev)[._-]|(?:\.(?:zone|db|hosts|dns|txt|fwd|rev|signed))+$")


def propose_zones(existing: Existing) -> Proposal | None:
    zones: dict[str, ZoneContent] = {}
    proposal = Proposal(existing, "a folder of zone files", roomy=True)
    guessed, missing = proposal.guessed, proposal.missing
    for file in listing(existing.folder, existing.home):
        if not (start := _start(file, existing.folder)):
            continue
        zone = _stated(start)
        if zone is None and (zone := _from_name(file, start["server"].lower())):
            guessed.append(f"{display(file)} is the zone {plain(zone)}, by its name")
        if zone is None or not PLAIN_NAME.fullmatch(zone):
            missing.append(
                f"the zone of {display(file)} is unknown; add the rule 'ZONE file {existing.spell(file)}'"
            )
        elif zone in zones:
            guessed.append(f"{display(file)} is left out, as a second file for {plain(zone)}")
        elif (content := read_zone(file, zone, existing)).mistakes:
            missing += [
                f"{text}, then add the rule '{file_rule(zone, file, existing)}'" for text in content.mistakes
            ]
        else:
            zones[zone] = content
    if not zones and not missing:
        return None
    rules = "".join(
        f"{file_rule(zone, content.file, existing)}\n" for zone, content in zones.items() if content.file
    )
    proposal.add_service(_SERVER, "bind", ref="std:auth", behavior=rules)
    for question in questions(zones):
        proposal.add_check(**question.check(_SERVER))
    if zones:
        proposal.found.append(f"{plural(len(zones), 'zone')}: {some([plain(zone) for zone in zones])}")
    return proposal


def _start(file: Path, top: Path) -> re.Match[str] | None:
    if len(file.relative_to(top).parts) > _DEEPEST or not os.access(file, os.R_OK):
        return None
    with file.open("rb") as stream:
        return _START.match(decode(stream.read(_HEAD_BYTES), file.name, "replace"))


def _stated(start: re.Match[str]) -> str | None:
    """The zone, if the file itself says."""
    name = None
    with suppress(names.Invalid):
        for word in (*_ORIGIN.findall(start["before"]), start["owner"] or "@"):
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
    above = (server, *names.ancestors(server)) if server.endswith(".") else ()
    if labels[0] in ("forward", "fwd", "zone", "db") and len(above) > 2:
        return above[1]
    return next((name for name in above if name.startswith(written)), None)
