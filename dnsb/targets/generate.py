"""What the stages of a build ask of the target."""

from dnsb.targets.compose.generate.changes import with_reasons
from dnsb.targets.compose.generate.colocation import colocated
from dnsb.targets.compose.generate.emit import emit
from dnsb.targets.compose.generate.forwarders import with_forwarders
from dnsb.targets.compose.generate.keys import SECTIONS, SERVICE_KEYS
from dnsb.targets.compose.generate.user_keys import placement, read_compose_keys, read_interfaces, replicas
from dnsb.targets.compose.generate.verify import verify

__all__ = [
    "SECTIONS",
    "SERVICE_KEYS",
    "colocated",
    "emit",
    "placement",
    "read_compose_keys",
    "read_interfaces",
    "replicas",
    "verify",
    "with_forwarders",
    "with_reasons",
]
