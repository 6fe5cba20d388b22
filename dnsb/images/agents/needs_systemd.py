"""Tells from its text whether code needs `systemd: true`, whose rights `init --from` grants only then."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

# Debian 12's packages of these have a script in /etc/init.d, by which Salt and Puppet start and enable them.
WITH_SCRIPT = ("apache2", "cron", "haproxy", "memcached", "nginx", "redis-server", "ssh")
# What the code does, by the words that show it in any language.
_SIGNS = {
    "calls a tool of systemd's": (
        r"\b(system|journal|login|hostname|timedate|locale|resolve|network)ctl\b"
        r"|\bsystemd-(run|tmpfiles|sysusers|analyze)\b"
    ),
    "writes a unit": r"/systemd/(system|user)\b",
}
# Without systemd, these are mounts, and cannot be replaced.
MOUNTED = r"/etc/(?:hosts|hostname|resolv\.conf)"


def first_need(
    text: str, signs: Mapping[str, str], services: Iterable[tuple[int, str | None]], *, scripts: bool = True
) -> tuple[int, str] | None:
    """The line that needs systemd, and what that does. `text` has no comments.

    `signs` are the language's own. `services` has the offset of each, and its name if that is written out.
    `scripts` says whether the node is of Debian 12.
    """
    needs = [
        (match.start(), what)
        for what, sign in {**_SIGNS, **signs}.items()
        if (match := re.search(sign, text))
    ]
    for at, name in services:
        if not (scripts and name in WITH_SCRIPT):
            needs.append((at, f"manages {f'the service {name}' if name else 'a service'}"))
    if not needs:
        return None
    at, what = min(needs)
    return text.count("\n", 0, at) + 1, what
