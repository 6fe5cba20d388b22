"""Asks a systemd node about its units."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_DIED = """
sleep 0.5
systemctl cat "$1" >/dev/null 2>&1 || exit
! systemctl -q is-active "$1" || [ "$(systemctl show -P NRestarts "$1")" != 0 ]
"""


def has_died(running: RunningLab, node: str, unit: str) -> bool:
    """For a unit that was just started: starting succeeds even where the daemon then dies at once."""
    return running.exec(node, ["sh", "-c", _DIED, "sh", unit]).code == 0
