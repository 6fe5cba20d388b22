"""Hides secrets in two versions of a node's resources, so that a change in one still shows."""

from __future__ import annotations

from functools import cache
from itertools import zip_longest
from typing import Any

from dnsb.core.difference import Contents, FileText, Hidden
from dnsb.core.secrets import SECRETS
from dnsb.core.secrets.names import is_ordinary


def hide(old: Contents, new: Contents) -> tuple[Contents, Contents]:
    """What is sensitive on one side is hidden on both: the other would show much of it."""
    if SECRETS.shown:
        return _unwrapped(old), _unwrapped(new)
    # More secrets may be known than at the last call.
    _holds_secret.cache_clear()
    titles = {name: SECRETS.hide(name) for name in old | new}
    old, new = _retitled(old, titles), _retitled(new, titles)
    pairs = {name: _each(old.get(name, {}), new.get(name, {})) for name in old | new}
    return {name: pairs[name][0] for name in old}, {name: pairs[name][1] for name in new}


def _unwrapped(value: Any) -> Any:
    if isinstance(value, Hidden):
        return _unwrapped(value.value)
    if isinstance(value, dict):
        return {key: _unwrapped(item) for key, item in value.items()}
    return list(map(_unwrapped, value)) if isinstance(value, list) else value


def _retitled(resources: Contents, titles: dict[str, str]) -> Contents:
    retitled: Contents = {}
    for name, values in resources.items():
        shown = titles[name]
        while shown in retitled:
            shown += "'"
        retitled[shown] = values if shown == name else {**values, "title": Hidden(name)}
    return retitled


def _each(old: dict[str, Any], new: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    pairs = {key: _pair(key, old.get(key), new.get(key)) for key in old | new}
    return {key: pairs[key][0] for key in old}, {key: pairs[key][1] for key in new}


def _pair(key: str, old: Any, new: Any) -> tuple[Any, Any]:
    if _is_secret(key, old) or _is_secret(key, new):
        return _by_line(key, old, new) or (_hidden(old), _hidden(new))
    if isinstance(old, dict) and isinstance(new, dict):
        return _each(old, new)
    if isinstance(old, list) and isinstance(new, list):
        pairs = [_pair(key, *pair) for pair in zip_longest(old, new)]
        return [pair[0] for pair in pairs[: len(old)]], [pair[1] for pair in pairs[: len(new)]]
    before, after = (_pair(key, x, x)[0] if isinstance(x, dict | list) else x for x in (old, new))
    return before, after


def _by_line(key: str, old: Any, new: Any) -> tuple[Any, Any] | None:
    """In a file of several lines, the other lines stay readable."""
    texts = [value for value in (old, new) if value is not None]
    if SECRETS.is_secret_name(key) or not all(isinstance(x, str) and "PRIVATE KEY" not in x for x in texts):
        return None
    if not any("\n" in text.strip() for text in texts):
        return None
    before, after = SECRETS.hide_both(old or "", new or "")
    if before == after and old != new:
        return None
    return _like(old, before), _like(new, after)


def _like(value: str | None, text: str) -> str | None:
    return None if value is None else FileText(text) if isinstance(value, FileText) else text


def _is_secret(key: str, value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(SECRETS.spans, value))
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        return _holds_secret(key, str(value))
    return isinstance(value, Hidden)


@cache
def _holds_secret(key: str, text: str) -> bool:
    is_named = SECRETS.is_secret_name(key) and not is_ordinary(text)
    return is_named or "PRIVATE KEY" in text or bool(SECRETS.spans(text))


def _hidden(value: Any) -> Any:
    return value if value is None or isinstance(value, Hidden) else Hidden(value)
