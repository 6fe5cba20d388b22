"""What the user gives a router's BIRD and nftables."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from fnmatch import filter as matching
from typing import NamedTuple

from dnsb.context import Context
from dnsb.core.container import ConfigChange, Origin
from dnsb.core.problems import Pos, Problems
from dnsb.core.values import Text

_FLUSH = re.compile(r"(?m)^[ \t]*(flush[ \t]+ruleset\b[ \t]*;?)")
# BIRD refuses a second one of these.
_ONLY_ONCE = re.compile(r"\bprotocol\s+(device|kernel)\b")
_INTERFACES = re.compile(
    r"""\b[io]if(?:name)?\s+(?:[!=]=\s*)?(?!vmap\b)(\{[^}]*\}|[^\s;]+)  # nftables
      | \binterface\s+((?:-?"[^"]*"\s*,?\s*)+)  # BIRD""",
    re.VERBOSE,
)
_DEFINE = re.compile(r"\bdefine\s+(\w+)\s*=\s*(\{[^}]*\}|[^\s;]+)")


class RouterFile(NamedTuple):
    text: str
    # Where its first line is.
    first: Pos

    @classmethod
    def read(cls, written: Text, context: Context) -> RouterFile:
        """`written` is a path, or else the text."""
        if re.search(r"[\n;{]", written) and (pos := written.line_pos(1)):
            return cls(f"{written}\n", pos)
        source = context.inputs.source(context.inputs.locate(written), written)
        return cls("\n".join([*source.lines, ""]), Pos(source, 1, 1))

    @property
    def _code(self) -> str:
        """With spaces for its comments."""
        return re.sub(r"(?s)#[^\n]*|/\*.*?\*/", lambda comment: re.sub(r"\S", " ", comment[0]), self.text)

    def _pos(self, offset: int) -> Pos:
        line = self.first.line + self.text.count("\n", 0, offset)
        text = self.first.source.line(line)
        return Pos(self.first.source, line, len(text) - len(text.lstrip()) + 1)

    def origins(self, path: str) -> list[Origin]:
        source = self.first.source.path
        return (
            [Origin(path, 1, self.text.count("\n") + 1, str(source), self.first.line, True)] if source else []
        )

    def own_protocols(self) -> list[str]:
        """Those of BIRD's that take the place of dnsb's."""
        return _ONLY_ONCE.findall(self._code)

    def without_flush(self) -> tuple[RouterFile, list[ConfigChange]]:
        why = "a router starts with no rules, but for those of its link"
        changes = [
            ConfigChange(self._pos(match.start()), match[1], "", why) for match in _FLUSH.finditer(self.text)
        ]
        return self._replace(text=_FLUSH.sub("", self.text)), changes

    def check_interfaces(self, names: Collection[str], problems: Problems) -> None:
        """Neither program minds a name that is not there, and a rule with one never applies."""
        for name, offset in self._interfaces():
            if not matching([*names, "lo"], name):
                hint = f"its interfaces have the names of its subnets: {', '.join(names)}"
                problems.warn(f"the router has no interface '{name}'", self._pos(offset), hint)

    def _interfaces(self) -> Iterator[tuple[str, int]]:
        code = self._code
        defined = dict(_DEFINE.findall(code))
        for match in _INTERFACES.finditer(code):
            words = re.sub(r"\$(\w+)", lambda variable: defined.get(variable[1], ""), match[1] or match[2])
            yield from ((name, match.start()) for name in re.findall(r"(?<![@\w])[A-Za-z*][\w.*-]*", words))
