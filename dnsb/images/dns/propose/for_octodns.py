"""A lab for a repository of octoDNS."""

from __future__ import annotations

import re
from pathlib import Path

from dnsb.core.inputs import Inputs, display
from dnsb.core.problems import Problems
from dnsb.core.words import plural, some
from dnsb.images.dns.propose.files import head, listing
from dnsb.images.dns.propose.zones import content_of, questions, zone_rule
from dnsb.images.dns.zones import octodns
from dnsb.images.dns.zones.names import ROOT, plain
from dnsb.interfaces.proposal import Existing, Proposal


def is_octodns_config(file: Path) -> bool:
    text = head(file) if file.suffix in (".yaml", ".yml") else ""
    return all(re.search(rf"(?m)^{key}:", text) for key in ("providers", "zones")) and (
        "octodns" in text or "!include" in text
    )


def propose_octodns(existing: Existing) -> tuple[Proposal, set[Path]] | None:
    """With the files that it uses. Each config gets a server, since two may have the same zone."""
    configs = list(filter(is_octodns_config, listing(existing.folder, existing.home)))
    proposal, used = Proposal(existing, "a repository of octoDNS", roomy=True), set[Path]()
    for config in configs:
        problems = Problems()
        compiled = octodns.compile_config(config, Inputs(existing.home), problems)
        problems.check()
        if not compiled.zones:
            continue
        used.add(config)
        name = f"bind-{len(used)}" if len(used) > 1 else "bind"
        rule = zone_rule(ROOT, "octodns", config, existing)
        proposal.add_service(name, "bind", ref="std:auth", behavior=f"{rule}\n")
        zones = {zone: content_of(zone, records) for zone, records in compiled.zones.items()}
        for question in questions(zones):
            proposal.add_check(**question.check(name))
        listed = some([plain(zone) for zone in zones])
        proposal.found.append(f"{name}, from {display(config)}: {plural(len(zones), 'zone')} ({listed})")
        proposal.omitted += compiled.unused
        proposal.missing += compiled.lacking
        if count := len(list(problems)):
            proposal.missing.append(
                f"{plural(count, 'record')} that only a provider can answer; a build names each"
            )
    return (proposal, used) if used else None
