"""Hides sensitive values before anything is printed. docs/guides/diff.md lists the rules."""

from __future__ import annotations

import json
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any
from urllib.parse import quote

from dnsb.core.difference import HIDDEN, Contents, Hidden
from dnsb.interfaces.compiler import Catalog

_SECRET_NAME = re.compile(
    r"(?i)(password|passwd|passphrase|(^|[\W_])(pass|secret|token|(secret|api|access)_?key))(_hash)?$"
)
_PRIVATE_KEY = "PRIVATE KEY"
# A shorter secret counts only as a whole word.
_SHORT = 6
# A longer one is a whole file, which no template escapes.
_LONG = 8192


class Secrets:
    """All the sensitive text of some catalogs."""

    def __init__(self, catalogs: Iterable[Catalog]) -> None:
        texts = {
            text.strip()
            for catalog in catalogs
            for text in (
                *catalog.secrets,
                *_marked(catalog.resources),
                *_named([catalog.resources, catalog.data]),
            )
        }
        forms = {form for text in texts if text for form in _forms(text)}
        self._pattern = _any_of(forms)
        # A message may quote only some lines of a secret.
        lines = {line.strip() for text in texts for line in text.split("\n")}
        self._parts = _any_of(forms | {line for line in lines if len(line) >= _SHORT})

    def scrub(self, message: str) -> str:
        return self._parts.sub(HIDDEN, message)

    def hide(self, old: Contents, new: Contents) -> tuple[Contents, Contents]:
        """What is sensitive on one side is hidden on both: the other would show much of it."""
        old, new = self._retitled(old), self._retitled(new)
        pairs = {name: self._each(old.get(name, {}), new.get(name, {})) for name in old | new}
        return {name: pairs[name][0] for name in old}, {name: pairs[name][1] for name in new}

    def _retitled(self, resources: Contents) -> Contents:
        retitled: Contents = {}
        for name, values in resources.items():
            shown = self._pattern.sub(HIDDEN, name)
            while shown in retitled:
                shown += "'"
            retitled[shown] = values if shown == name else {**values, "title": Hidden(name)}
        return retitled

    def _each(self, old: dict[str, Any], new: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        pairs = {key: self._pair(key, old.get(key), new.get(key)) for key in old | new}
        return {key: pairs[key][0] for key in old}, {key: pairs[key][1] for key in new}

    def _pair(self, key: str, old: Any, new: Any) -> tuple[Any, Any]:
        if self._is_secret(key, old) or self._is_secret(key, new):
            return _hidden(old), _hidden(new)
        if isinstance(old, dict) and isinstance(new, dict):
            return self._each(old, new)
        if isinstance(old, list) and isinstance(new, list):
            pairs = [self._pair(key, *pair) for pair in zip_longest(old, new)]
            return [pair[0] for pair in pairs[: len(old)]], [pair[1] for pair in pairs[: len(new)]]
        before, after = (self._pair(key, x, x)[0] if isinstance(x, dict | list) else x for x in (old, new))
        return before, after

    def _is_secret(self, key: str, value: Any) -> bool:
        if isinstance(value, dict):
            return any(map(self._pattern.search, value))
        if _is_scalar(value):
            text = str(value)
            return bool(_SECRET_NAME.search(key) or _PRIVATE_KEY in text or self._pattern.search(text))
        return isinstance(value, Hidden)


def _named(value: Any, key: str = "") -> Iterator[str]:
    """The values under names such as `password`. A word as short as `no` is rather a setting."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _named(inner, name)
    elif isinstance(value, list):
        for inner in value:
            yield from _named(inner, key)
    elif _is_scalar(value) and _SECRET_NAME.search(key) and len(str(value)) > 3:
        yield str(value)


def _marked(value: Any, inside: bool = False) -> Iterator[str]:
    """The text inside `Hidden` values, which a class's parameter may hold as well."""
    if isinstance(value, Hidden):
        yield from _marked(value.value, value.spreads)
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _marked(inner, inside)
    elif inside and isinstance(value, str) and len(value.strip()) > 3:
        yield value


def _forms(secret: str) -> Iterator[str]:
    """As a template may write it."""
    yield secret
    if len(secret) < _LONG:
        yield from (json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace"))
        yield b64encode(secret.encode(errors="replace")).decode().rstrip("=")


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """Finds each however it is indented."""

    def pattern(text: str) -> str:
        words = r"\s+".join(map(re.escape, text[:_LONG].split()))
        return words if len(text) >= _SHORT else rf"(?<!\w){words}(?!\w)"

    return re.compile("|".join(map(pattern, sorted(texts, key=len, reverse=True))) or "(?!)")


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | int | float) and not isinstance(value, bool)


def _hidden(value: Any) -> Any:
    return value if value is None or isinstance(value, Hidden) else Hidden(value)
