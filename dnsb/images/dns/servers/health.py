"""The shell commands that tell when a DNS server serves its zones: after its start, and after a reload."""

from __future__ import annotations

import shlex
from collections.abc import Container, Sequence

from dnsb.core.model import Service
from dnsb.images.dns.config import updates
from dnsb.images.dns.config.merge import MergedConfig
from dnsb.images.dns.config.view import Primary
from dnsb.images.dns.judge.files import SCRIPT as JUDGE
from dnsb.images.dns.options import has_user_config

_MOST_PROBED = 20
_DIG = "dig +norecurse +time=1 +tries=1"
_AWAIT_SERIALS = f"""\
while [ $# -gt 0 ]; do tries=0
  until {_DIG} +short @127.0.0.1 -q "$1" -t SOA | cut -d ' ' -f 3 | grep -qx "$2"; do
    [ $((tries += 1)) -lt 300 ] || {{ echo "$1 did not reach serial $2" >&2; exit 1; }}; sleep 0.1
    [ $tries != 10 ] || [ -z "$3" ] || sh {JUDGE} "$1" "$3"
  done; shift 3
done"""


def probe(fit: MergedConfig, replaced: Container[str], query: str) -> str:
    """`replaced` has the user's files, and `query` is dig's question for a server without zones."""
    view, service = fit.view, fit.view.service
    zones = [zone for zone in (*view.zones, *fit.declared) if zone.file not in replaced]
    known = [zone.name for zone in zones if zone.serial is not None and not zone.verbatim]
    if awaited := known or [copy.name for copy in view.copies if copy.certain]:
        first = _answers(awaited[-_MOST_PROBED:])
    elif has_user_config(service):
        first = any_reply(service)  # The user may have hidden the version, or refused this host.
    else:
        first = f"{_DIG} +recurse @127.0.0.1 {query} | grep -q 'status: NOERROR'"
    # A zone that is refused never comes, and a test is to say why.
    verbatim = [
        f"{_answers([zone.name])} || ! {shlex.join(['sh', JUDGE, zone.name, zone.file])} >/dev/null"
        for zone in zones
        if zone.verbatim
    ]
    copied = [
        f"{_answers([copy.name])} || ! {_answers([copy.name], copy.likely)}"
        for copy in view.copies
        if copy.likely and not copy.certain
    ]
    return " && ".join([first, *(f"{{ {test}; }}" for test in [*verbatim, *copied][-_MOST_PROBED:])])


def _answers(zones: Sequence[str], server: str = "127.0.0.1") -> str:
    questions = " ".join(f"-q {shlex.quote(zone)} -t SOA" for zone in zones)
    return f"{_DIG} @{server} {questions} | grep -c 'flags: qr aa.*ANSWER: 1,' | grep -qx {len(zones)}"


def any_reply(service: Service) -> str:
    # On subnets a config keeps its `listen` lines. A wrong one is for a check to find.
    servers = ["127.0.0.1", service.rip] if service.subnets else [service.rip or "127.0.0.1"]
    asks = " || ".join(f"{_DIG} @{server} version.bind CH TXT | grep -q 'status: '" for server in servers)
    return (
        f"if command -v dig >/dev/null; then {asks}; else grep -q ':0035 ' /proc/net/udp /proc/net/udp6; fi"
    )


def reloading(command: str, zones: Sequence[Primary]) -> list[str]:
    """A zone that takes updates has its edits sent as updates, and its serial is the server's."""
    if live := [word for zone in zones if zone.live for word in (zone.name, zone.file, zone.live)]:
        command += "\n" + shlex.join(["sh", updates.APPLY, *live])
    awaited = ((zone.name, str(zone.serial), zone.file * zone.verbatim) for zone in zones if not zone.live)
    return ["sh", "-ec", f"{command}\n{_AWAIT_SERIALS}", "reload", *(word for row in awaited for word in row)]
