"""Asks a systemd node about its units."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_DIED = """
sleep 0.5
for unit; do
    systemctl cat "$unit" >/dev/null 2>&1 || continue
    systemctl -q is-active "$unit" && [ "$(systemctl show -P NRestarts "$unit")" = 0 ] || echo "$unit"
done
"""


def died(running: RunningLab, node: str, units: Iterable[str]) -> list[str]:
    """Of units that were just started: starting succeeds even where the daemon then dies at once."""
    return running.exec(node, ["sh", "-c", _DIED, "sh", *units]).stdout.splitlines()
