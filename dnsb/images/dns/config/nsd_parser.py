"""Reads nsd.conf. Its syntax is Unbound's, with other clauses."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence

from dnsb.images.dns.config import unbound_parser
from dnsb.images.dns.config.declared import DeclaredZone
from dnsb.images.dns.config.unbound_parser import Clause, Opener, Setting

_CLAUSES = ("server", "zone", "pattern", "key", "remote-control", "tls-auth", "verify", "dnstap")
_ADDED = re.compile(r"^add[ \t]+(\S+)[ \t]+([^\r\n]+)", re.M)


def read(path: str, text: str, opener: Opener) -> list[Clause]:
    """The clauses of a file, with those of its includes in their place."""
    clauses = [Clause(None, [])]
    for run in unbound_parser.read(path, text, opener):
        for setting in filter(None, (run.head, *run.settings)):
            if setting.name in _CLAUSES:
                clauses.append(Clause(setting, []))
            else:
                clauses[-1].settings.append(setting)
    return clauses


def target(setting: Setting) -> str:
    """The address of a `request-xfr` or `notify`, with its port."""
    return next((word for word in setting.words if word not in ("AXFR", "UDP")), "")


class NsdConf:
    def __init__(self, clauses: Sequence[Clause], directory: str = "/etc/nsd") -> None:
        self.clauses = clauses
        self.directory = posixpath.join("/", self.last("zonesdir") or directory)
        self._patterns = {_last(clause, "name"): clause for clause in clauses if clause.name == "pattern"}
        self.zone_list = self.absolute(self.last("zonelistfile") or "/var/lib/nsd/zone.list")

    def all(self, clause: str, *names: str) -> list[Setting]:
        return [setting for block in self.clauses if block.name == clause for setting in block.all(*names)]

    def last(self, name: str) -> str:
        return next((setting.value for setting in reversed(self.all("server", name))), "")

    def absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.directory, path))

    def listening(self) -> list[Setting]:
        return self.all("server", "ip-address", "interface")

    def sources(self) -> list[Setting]:
        return [setting for clause in self.clauses for setting in clause.all("outgoing-interface")]

    def zones(self, zone_list: str = "") -> Iterator[DeclaredZone]:
        """`zone_list` is the text of the file in which `nsd-control addzone` keeps its zones."""
        for clause in self.clauses:
            if clause.head and clause.name == "zone" and (names := clause.all("name")):
                yield self._zone(names[-1], clause, [clause.head, *clause.settings])
        for added in _ADDED.finditer(zone_list):
            if pattern := self._patterns.get(added[2].strip()):
                name = Setting("name", (added[1],), self.zone_list, *added.span())
                yield self._zone(name, pattern, [])

    def _zone(self, name: Setting, clause: Clause, lines: Sequence[Setting]) -> DeclaredZone:
        whole = self._expanded(clause)
        file = _last(whole, "zonefile")
        member_primaries, requests = None, whole.all("request-xfr")
        if _last(whole, "catalog") == "consumer":
            pattern = self._patterns.get(_last(whole, "catalog-member-pattern"), Clause(None, []))
            for_members = self._expanded(pattern).all("request-xfr")
            member_primaries = list(map(target, for_members))
            requests += for_members
        return DeclaredZone(
            name.value,
            name,
            lines,
            self.absolute(_file_name(file, name.value)) if file else "",
            self.directory,
            list(map(target, whole.all("request-xfr"))),
            list(map(target, whole.all("notify"))),
            [rule.value for rule in whole.all("provide-xfr") if "BLOCKED" not in rule.words],
            member_primaries,
            [] if _last(whole, "catalog") == "producer" else None,
            not whole.all("allow-query"),
            is_secured=any(request.words[-1:] != ("NOKEY",) for request in requests),
        )

    def _expanded(self, clause: Clause, above: tuple[str, ...] = ()) -> Clause:
        settings = []
        for setting in clause.settings:
            pattern = self._patterns.get(setting.value) if setting.name == "include-pattern" else None
            if pattern and setting.value not in above:
                settings += self._expanded(pattern, (*above, setting.value)).settings
            else:
                settings.append(setting)
        return Clause(clause.head, settings)


def _last(clause: Clause, name: str) -> str:
    return next((setting.value for setting in reversed(clause.all(name))), "")


def _file_name(pattern: str, zone: str) -> str:
    labels = zone.lower().rstrip(".").split(".")[::-1]
    parts = {"s": zone, **dict(zip("123", zone, strict=False)), **dict(zip("zyx", labels, strict=False))}
    return re.sub("%([s123xyz])", lambda match: parts.get(match[1]) or ".", pattern)
