"""Reads knot.conf as far as sections and settings. What they mean is for Knot to judge.

It only looks like YAML. A library for that refuses `file: %s.zone` and `listen: [::@53]`.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence

from dnsb.images.dns.config.bind_parser import Unreadable
from dnsb.images.dns.config.declared import DeclaredZone
from dnsb.images.dns.config.dialect import Syntax
from dnsb.images.dns.config.merge import zone_key
from dnsb.images.dns.config.unbound_parser import Clause, Opener, Setting

_QUOTED = r'"(?:\\.|[^"\\\n])*"'
_LINE = re.compile(
    rf"""^(?P<indent>[ \t]*)(?P<setting>(?P<dash>-[ \t]+)?(?P<name>[a-z][\w-]*)[ \t]*:
    (?:[ \t]*(?P<value>\[(?:{_QUOTED}|[^\]"])*\]|{_QUOTED}|[^\s\#]+))?)""",
    re.M | re.X,
)
_WORD = re.compile(rf'#.*|(?P<word>{_QUOTED}|[^\s,\[\]"#]+)')
_FORMATTER = re.compile(r"%(?:[%s]|l\[(?P<label>\d+)\]|c\[(?P<first>\d+)(?:-(?P<last>\d+))?\])")
_DEEPEST = 50
STORAGE = "/var/lib/knot"


def read(path: str, text: str, opener: Opener = lambda include: None) -> list[Clause]:
    """A clause for each section, and for each item of one. Those of its includes are in their place."""
    return list(_clauses(path, text, opener, (path,)))


def _clauses(path: str, text: str, opener: Opener, chain: tuple[str, ...]) -> Iterator[Clause]:
    clause = Clause(None, [])
    for line in _LINE.finditer(text):
        words = (match["word"].strip('"') for match in _WORD.finditer(line["value"] or "") if match["word"])
        setting = Setting(line["name"], tuple(words), path, *line.span("setting"))
        if setting.name == "include" and not line["indent"]:
            yield from (clause, Clause(setting, []))
            clause = Clause(clause.head, [])
            for name, included in opener(setting) or ():
                if name in chain or len(chain) == _DEEPEST:
                    raise Unreadable(f"'{name}' includes itself", path, setting.start)
                yield from _clauses(name, included, opener, (*chain, name))
        elif line["dash"]:
            yield clause
            clause = Clause(clause.head, [setting])
        elif line["indent"] or line["value"]:
            clause.settings.append(setting)
        else:
            yield clause
            clause = Clause(setting, [])
    yield clause


class KnotSyntax(Syntax):
    def includes(self, text: str) -> list[str]:
        return [clause.head.value for clause in read("", text) if clause.head and clause.name == "include"]

    def directories(self, text: str) -> list[str]:
        return []


def words(clause: Clause, *names: str) -> list[str]:
    return [word for setting in clause.all(*names) for word in setting.words]


class KnotConf:
    def __init__(self, clauses: Sequence[Clause]) -> None:
        self.clauses = clauses
        self._items = {(block.name, name): block for block in clauses for name in words(block, "id")}

    def all(self, section: str, *names: str) -> list[Setting]:
        return [setting for block in self.clauses if block.name == section for setting in block.all(*names)]

    def item(self, section: str, name: str) -> Clause | None:
        return self._items.get((section, name))

    def listening(self) -> list[Setting]:
        return self.all("server", "listen")

    def sources(self) -> list[Setting]:
        return self.all("remote", "via")

    def zones(self) -> Iterator[DeclaredZone]:
        zones = [
            (block, name) for block in self.clauses if block.name == "zone" for name in block.all("domain")
        ]
        members: dict[str, list[str]] = {}
        for block, name in zones:
            for catalog in self.values(block, "catalog-zone"):
                members.setdefault(zone_key(catalog), []).append(name.value)
        for block, name in zones:
            storage = (self.values(block, "storage") or [STORAGE])[-1]
            file = _file_name((self.values(block, "file") or ["%s.zone"])[-1], name.value)
            file = posixpath.normpath(posixpath.join("/", storage, file))
            role = self.values(block, "catalog-role")
            member_primaries, primaries = None, self.values(block, "master")
            if role == ["interpret"]:
                template = self.item("template", "".join(self.values(block, "catalog-template")[:1]))
                for_members = words(template, "master") if template else []
                member_primaries = self._addresses(for_members)
                primaries += for_members
            remotes = filter(None, (self.item("remote", remote) for remote in self._members(primaries)))
            yield DeclaredZone(
                name.value,
                name,
                block.settings,
                file,
                posixpath.dirname(file),
                self._addresses(self.values(block, "master")),
                self._addresses(self.values(block, "notify")),
                self._allowed(self.values(block, "acl")),
                member_primaries,
                members.get(zone_key(name.value), []) if role == ["generate"] else None,
                own_serial=self.values(block, "zonefile-load") != ["difference-no-serial"],
                is_secured=any(remote.all("key", "tls", "quic") for remote in remotes),
            )

    def values(self, zone: Clause, name: str) -> list[str]:
        """The zone's own, or else its template's. No template inherits from another."""
        template = self.item("template", (words(zone, "template") or ["default"])[-1])
        return words(template if template and not zone.all(name) else zone, name)

    def _addresses(self, remotes: Sequence[str]) -> list[str]:
        """A remote that is not defined stays as its name, so that its zone still counts as a secondary."""
        found = []
        for member in self._members(remotes):
            found += words(remote, "address") if (remote := self.item("remote", member)) else [member]
        return found

    def _members(self, remotes: Sequence[str]) -> Iterator[str]:
        for name in remotes:
            yield from words(group, "remote") if (group := self.item("remotes", name)) else [name]

    def _allowed(self, names: Sequence[str]) -> list[str]:
        rules = (rule for name in names if (rule := self.item("acl", name)))
        return [
            address
            for rule in rules
            if "transfer" in words(rule, "action") and words(rule, "deny") not in (["on"], ["true"])
            for address in (*words(rule, "address"), *self._addresses(words(rule, "remote")))
        ]


def _file_name(pattern: str, zone: str) -> str:
    name = zone.lower().rstrip(".")

    def filled(match: re.Match[str]) -> str:
        if match["label"]:
            return "".join(name.split(".")[::-1][int(match["label"]) :][:1])
        if match["first"]:
            return f"{name}."[int(match["first"]) : int(match["last"] or match["first"]) + 1]
        return "%" if match[0] == "%%" else name.replace("/", "_")

    return _FORMATTER.sub(filled, pattern)
