"""What a state marks as secret, with `no_log: True` or `show_changes: False`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from dnsb.core.difference import FileText, Opaque
from dnsb.core.secrets import HIDDEN, SECRETS

# These may hold what a file gets.
_CONTENT = re.compile(r"contents?( of .*)?|context|defaults|dataset|text|repl|sections|key_values")
# With `no_log`, these may hold what a command or a module gets.
_INPUT = re.compile(r"names?|args|kwargs|env|stdin|value|data|m_\w+")
# Their text is the secret itself. The others hold plain settings beside it.
_WHOLE = re.compile(r"contents?( of .*)?|text|repl|name|stdin|value")


def marked(state: Mapping[str, Any]) -> list[str]:
    """The names of its arguments that are not to be shown."""
    silent = bool(state.get("no_log"))
    if not silent and all(state.get(switch, True) for switch in ("show_changes", "show_diff")):
        return []
    return [
        key
        for key, value in state.items()
        if _CONTENT.fullmatch(key)
        or isinstance(value, FileText | Opaque)
        or (silent and _INPUT.fullmatch(key) and value != state.get("__id__"))
    ]


def learn(state: Mapping[str, Any]) -> None:
    SECRETS.add_named(state)
    SECRETS.add_marked([state[key] for key in marked(state) if _WHOLE.fullmatch(key) or key == "env"])


def hidden(data: Any) -> Any:
    """High or low data, for showing. Low data has a mapping for each state, and high data a list of pairs."""
    if isinstance(data, dict):
        return {key: hidden(value) for key, value in data.items()}
    if not isinstance(data, list) or SECRETS.shown:
        return data
    parts = [part for part in data if isinstance(part, dict)]
    merged = {key: value for part in parts if "__id__" not in part for key, value in part.items()}

    def masked(part: dict[str, Any]) -> dict[str, Any]:
        state = part if "__id__" in part else merged
        learn(state)
        return {key: HIDDEN if key in marked(state) else value for key, value in part.items()}

    return [masked(part) if isinstance(part, dict) else part for part in data]
