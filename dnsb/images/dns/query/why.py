"""`dig --why`: has DNSViz follow the chain of trust, by asking a resolver of the lab and no one else."""

from __future__ import annotations

import json
import re
from base64 import b64decode
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from dnsb.core.paths import TEMPLATES
from dnsb.core.problems import error
from dnsb.core.words import quoted
from dnsb.images.dns.dnssec.keys import Key, public_keys
from dnsb.images.dns.dnssec.keys import anchors as ds_records
from dnsb.images.dns.query.dig import query
from dnsb.images.dns.query.reply import Reply
from dnsb.images.dns.query.why_sentence import ChainReport, Explanation
from dnsb.images.dns.zones import names
from dnsb.runtime.base import Instance
from dnsb.runtime.running import RunningLab

_SECONDS = 120
_ICON = re.compile(rb'(?<=href=")/usr/share/dnsviz/icons/\w+\.png')
_TIME = "%Y-%m-%d %H:%M:%S UTC"
# Without a file of keys, even an empty one, DNSViz would trust the real root's.
_WITH_KEYS = 'printf %s "$1" >/tmp/keys; shift; "$@" -P -t /tmp/keys -o /tmp/out && base64 /tmp/out'


def explain(
    running: RunningLab, via: str, name: str, kind: str, reply: Reply, picture: str | None = None
) -> tuple[Explanation, bytes]:
    """Why `via` gave this reply, and the chain drawn in the format `picture`, if that is given."""
    found, drawn = _analysis(running, via, name, kind, reply, picture)
    if found.status != "unknown":
        return found, drawn
    # The PowerDNS Recursor withholds some bogus answers even when it is asked not to validate.
    resolvers = (other for other, spec in running.specs.items() if spec.anchors and spec.service.starts)
    for other in resolvers if running.lab.services[via].software == "pdns_recursor" else ():
        if running.lab.services[other].software != "pdns_recursor":
            second, redrawn = _analysis(
                running, other, name, kind, query(running, other, name, kind), picture
            )
            if second.status == "bogus":
                source = f"'{via}' withholds the records, so these are as '{other}' has them."
                return second._replace(sentence=f"{second.sentence} {source}"), redrawn
            break
    return found, drawn


def _analysis(
    running: RunningLab, via: str, name: str, kind: str, reply: Reply, picture: str | None
) -> tuple[Explanation, bytes]:
    spec, service = running.specs[via], running.lab.services[via]
    anchors: dict[str, list[str]] = {}
    for zone, _, ds in (anchor.partition(" ") for anchor in spec.anchors):
        anchors.setdefault(zone, []).append(ds)
    trusted = {zone: _keys_of(running, via, zone, ds) for zone, ds in anchors.items()}
    keys = "".join(f"{zone} IN DNSKEY {key.dnskey}\n" for zone, found in trusted.items() for key in found)
    # A resolver without a root of the lab's must not be asked for more than the name needs.
    top = min((zone for zone in anchors if names.within(name, zone)), key=len, default=name)
    address = service.rip or running.running(via).address or "127.0.0.1"
    with running.tool_beside(via, "dnsviz", 4 * _SECONDS) as helper:
        # For these two types alone, DNSViz would judge no chain.
        kinds = f"{kind},SOA" if kind in ("DNSKEY", "DS") else kind
        probe = ["dnsviz", "probe", "-4", "-s", address, "-a", top, "-R", kinds, "--", name]
        probed = json.loads(_run(running, helper, probe) or "{}")
        if service.clock is not None:
            _shift(probed, _clock_ahead(running, via, helper))

        def analyse(*argv: str) -> bytes:
            return b64decode(_run(running, helper, ["sh", "-c", _WITH_KEYS, "sh", keys, *argv], probed))

        @cache
        def inlined(icon: bytes) -> bytes:
            return (
                b"data:image/png;base64," + _run(running, helper, ["base64", "-w0", icon.decode()]).encode()
            )

        # A probe that got no answer prints nothing.
        grok = (TEMPLATES / "dnsviz" / "grok.py").read_text()
        report = json.loads((probed and analyse("python3", "-c", grok)) or "{}")
        drawn = analyse("dnsviz", "graph", "-T", picture, "-R", kind) if picture and probed else b""
        if picture == "svg":
            drawn = _ICON.sub(lambda icon: inlined(icon[0]), drawn)
    exempt = [names.absolute(zone) for zone in spec.unvalidated]
    unmatched = {zone: anchors[zone] for zone, found in trusted.items() if not found}
    return ChainReport(report, via, list(anchors), unmatched, exempt).explain(name, kind, reply), drawn


def _keys_of(running: RunningLab, via: str, zone: str, anchors: Sequence[str]) -> list[Key]:
    """The lab's anchors are DS records, and DNSViz takes only keys."""
    keys = public_keys(query(running, via, zone, "DNSKEY", validate=False).values)
    return [key for key in keys if ds_records(zone, [key])[0].data.lower() in map(str.lower, anchors)]


def _run(running: RunningLab, helper: Instance, argv: Sequence[str], data: object = None) -> str:
    stdin = None if data is None else json.dumps(data).encode()
    result = running.runtime.exec(helper, argv, stdin=stdin, timeout=_SECONDS)
    if result.code:
        raise error(f"DNSViz ended with status {result.code}{quoted(result.stderr.splitlines()[-5:])}")
    return result.stdout


def _clock_ahead(running: RunningLab, via: str, helper: Instance) -> timedelta:
    shifted = running.exec(via, ["date", "+%s"]).stdout
    return timedelta(seconds=int(shifted) - int(_run(running, helper, ["date", "+%s"])))


def _shift(probed: dict[str, Any], ahead: timedelta) -> None:
    """DNSViz judges signatures at the time of its questions, which must be the resolver's."""
    for entry in probed.values():
        for field in entry.keys() & {"analysis_start", "analysis_end"}:
            entry[field] = (datetime.strptime(entry[field], _TIME) + ahead).strftime(_TIME)
