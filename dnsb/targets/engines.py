"""What commands ask of the engine."""

from dnsb.targets.compose.choose import connect
from dnsb.targets.compose.clean import clean, drop_volume
from dnsb.targets.compose.doctor import examine_lab, examine_machine, require
from dnsb.targets.compose.machines.doctor import examine_machines

__all__ = ["clean", "connect", "drop_volume", "examine_lab", "examine_machine", "examine_machines", "require"]
