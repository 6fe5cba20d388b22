"""What the stages of a build ask of the target."""

from dnsb.targets.compose.changes import with_reasons
from dnsb.targets.compose.emit import emit
from dnsb.targets.compose.keys import SECTIONS, SERVICE_KEYS
from dnsb.targets.compose.machines.ties import ties
from dnsb.targets.compose.own import placement, read_compose_keys, read_interfaces, replicas
from dnsb.targets.compose.verify import verify

__all__ = [
    "SECTIONS",
    "SERVICE_KEYS",
    "emit",
    "placement",
    "read_compose_keys",
    "read_interfaces",
    "replicas",
    "ties",
    "verify",
    "with_reasons",
]
