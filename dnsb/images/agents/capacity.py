"""What a lab asks of the engine's machine, and so how many agents may run at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dnsb import images
from dnsb.core.model import Lab, Service

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# In MiB, for a service whose software gives no figure.
_USUAL_MEMORY = 30
# The share of the engine's memory that a lab can count on.
USABLE = 0.8
# A run that installs packages mostly waits.
_RUNS_PER_CORE = 4
# The figures are rough, and with fewer, one slow node would hold up all the others.
_FEWEST_RUNS = 2


def memory_of(service: Service) -> int:
    by_role = images.software(service.software).memory if service.software else {}
    return max((by_role.get(role, _USUAL_MEMORY) for role in service.roles), default=_USUAL_MEMORY)


def lab_memory(lab: Lab) -> int:
    """In MiB, at rest."""
    return sum(map(memory_of, lab.services.values()))


def runs_at_once(running: RunningLab, agents: Sequence[Service]) -> int:
    """A run is taken to need as much memory again as its node has at rest."""
    if len(agents) <= _FEWEST_RUNS:
        return _FEWEST_RUNS
    cores, memory, streams = running.capacity()
    fit = int(memory * USABLE - lab_memory(running.lab)) // max(1, *map(memory_of, agents))
    return max(_FEWEST_RUNS, min(cores * _RUNS_PER_CORE, fit, streams or fit))
