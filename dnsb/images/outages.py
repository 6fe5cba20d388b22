"""Tells a server that is away, which waiting may cure, from broken code, which it cannot."""

from __future__ import annotations

import re

# Only the words tell: a Puppet server that misses its PuppetDB, for one, reports a failed compile.
_AWAY = (
    # dnsb's own
    r"no answer from |is not running: its state is restarting",
    # Those of sockets and HTTP
    r"Connection (refused|reset|timed out)|No route to host|Service Unavailable|(Error|status) 50[234]\b",
    # Puppet's
    r"Failed to open TCP connection|Request to https://\S+ (failed|timed out|interrupted)",
    r"No more routes to |Failed to execute '/pdb/|Run of Puppet configuration client already in progress",
    # Salt's
    r"SaltReqTimeoutError|Message timed out|Unable to sign_in to master|[Mm]aster (did not|is not) respond",
    r"Minion did not return|Pillar timed out|File client timed out|The function \S+ is running as PID",
)


def is_outage(message: str) -> bool:
    return any(re.search(pattern, message) for pattern in _AWAY)
