"""How a program shows that it found no way out of the lab, and what to tell the user then."""

from __future__ import annotations

import re

# The words of C's resolver and sockets, and of curl, BusyBox, Go, Node, Java and nginx.
_CUT_OFF = (
    r"(?i)temporary failure (resolving|in name resolution)|(could not|couldn't|unable to) resolve"
    r"|name or service not known|network (is )?unreachable|bad address '|no such host|server misbehaving"
    r"|\b(EAI_AGAIN|ENOTFOUND|ENETUNREACH)\b|UnknownHostException|host not found in"
)


def looks_cut_off(said: str) -> bool:
    return re.search(_CUT_OFF, said) is not None


def way_out_hint(name: str) -> str:
    return f"'{name}' reaches no outside host; if it should, give it 'isolated: false'"
