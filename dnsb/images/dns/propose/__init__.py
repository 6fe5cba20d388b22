"""`dnsb init --from` for DNS: a lab for a server's folder, several machines', or loose zone files."""

from __future__ import annotations

from dnsb.images.dns.propose.for_bind import read_bind
from dnsb.images.dns.propose.for_unbound import read_unbound
from dnsb.images.dns.propose.for_zones import propose_zones
from dnsb.images.dns.propose.machines import find_machines, own_network
from dnsb.images.dns.propose.proposal import DnsProposal
from dnsb.interfaces.proposal import Existing, Proposal

_READERS = {"bind": read_bind, "unbound": read_unbound}


def propose(existing: Existing, software: str) -> Proposal | None:
    """Machines of both kinds share one lab, which the first one's software offers. BIND serves zone files."""
    machines = find_machines(existing)
    if not machines:
        return propose_zones(existing) if software == "bind" else None
    if machines[0].software != software:
        return None
    inet = own_network(machines) or existing.inet
    return DnsProposal(existing, [_READERS[machine.software](machine, inet) for machine in machines], inet)
