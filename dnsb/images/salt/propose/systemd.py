"""Finds the line of a state file that needs systemd."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dnsb.images.agents.needs_systemd import MOUNTED, first_need

_COMMENT = re.compile(r"(?s:\{#.*?#\})|(?<!\S)#.*")
_SIGNS = {
    "manages units": r"\bservice\.(masked|unmasked|systemctl_reload)\b|\bsystemd(_service)?\.\w+(:|['\"]\])",
    "calls Salt's service module": r"""\bservice\.(start|restart|reload|enable)\b""",
    "sets a sysctl": r"\bsysctl\.(present|persist|assign)\b",
    "mounts a file system": r"\bmount\.mounted\b",
    "sets the host's name": r"\bnetwork\.(system|mod_hostname)\b",
    "replaces a file that Docker mounts": (
        rf"""(?m)^['"]?{MOUNTED}['"]?:\s+file\.(managed|symlink)"""
        rf"""|file\.(managed|symlink):\s+- name: ['"]?{MOUNTED}['"]?\s*$"""
    ),
}
# A state, in either spelling or in Python, with the lines that are indented below it.
_SERVICE = re.compile(
    r"(?m)^([ \t]*)service(?:\.(?:running|enabled|\{\{)|:(?=(?:\s+-.*)*?\s+- (?:running|enabled)\b)"
    r"|:[ \t]*\[.*\b(?:running|enabled)\b).*(?:\n(?:\1[ \t-].*|[ \t]*(?:\{%.*)?$))*"
    r"|\b[Ss]ervice\.(?:running|enabled)\b"
)
_ID = re.compile(r"(?m)^([^\s{].*|\{\{.*):[ \t]*$")


def need_in(text: str, *, scripts: bool = True) -> tuple[int, str] | None:
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text.replace("\r\n", "\n"))
    return first_need(text, _SIGNS, _services(text), scripts=scripts)


def _services(text: str) -> Iterator[tuple[int, str | None]]:
    for state in _SERVICE.finditer(text):
        names = (
            re.findall(r"\bnames?:[ \t]*([^\n,\]]*)", state[0]) or _ID.findall(text, 0, state.start())[-1:]
        )
        for name in names if names and state[1] is not None else [""]:
            plain = re.fullmatch(r"""['"]?([\w.@-]+)['"]?\s*\}?""", name)
            yield state.start(), plain[1] if plain else None
