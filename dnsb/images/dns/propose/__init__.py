"""`dnsb init --from` for DNS: a lab for servers' folders, for octoDNS's YAML, or for loose zone files."""

from __future__ import annotations

from dnsb.images.dns.propose import unused
from dnsb.images.dns.propose.for_bind import read_bind
from dnsb.images.dns.propose.for_nsd_knot import read_knot, read_nsd
from dnsb.images.dns.propose.for_octodns import propose_octodns
from dnsb.images.dns.propose.for_unbound import read_unbound
from dnsb.images.dns.propose.for_zones import propose_zones
from dnsb.images.dns.propose.machines import find_machines
from dnsb.images.dns.propose.proposal import DnsProposal
from dnsb.interfaces.proposal import Existing, Proposal

_READERS = {"bind": read_bind, "unbound": read_unbound, "nsd": read_nsd, "knot": read_knot}


def propose(existing: Existing, software: str) -> Proposal | None:
    """Machines of all kinds share one lab, which the first one's software offers. BIND serves the rest."""
    machines = find_machines(existing)
    if software != (machines[0].software if machines else "bind"):
        return None
    proposal: Proposal
    if machines:
        proposal = DnsProposal(existing, [_READERS[machine.software](machine) for machine in machines])
        used = {file for machine in machines for file in machine.files.seen}
    else:
        proposal, used = propose_octodns(existing) or propose_zones(existing)
    proposal.omitted += unused.sentences(existing, used)
    return proposal if "builds" in proposal.lab or proposal.omitted else None
