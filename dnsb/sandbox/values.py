"""Turns what a script leaves behind into data that a lab file could hold, or says why it is not."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import Any

from dnsb.core import limits

# Addresses, networks and the dates that `yaml.safe_load` makes stand for their text.
_TEXT_MODULES = ("ipaddress", "datetime")
_LONGEST_NUMBER = 10**100


class NotLabData(Exception):
    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.hint = hint


class _Walk:
    def __init__(self, name: str) -> None:
        self._name = name
        self._path: list[object] = []
        self._open: set[int] = set()
        self._values = 0
        self._characters = 0

    def _here(self) -> str:
        return self._name + "".join(f"[{step!r:.40}]" for step in self._path[:8])

    def plain(self, value: Any) -> Any:
        self._values += 1
        if self._values > limits.VALUES:
            raise NotLabData(f"{self._name} holds more than the limit of {limits.VALUES:,} values")
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, int) and abs(value) > _LONGEST_NUMBER:
            raise NotLabData(f"{self._here()} is a number of more than 100 digits")
        if value is None or isinstance(value, (int, float)):
            return value
        if isinstance(value, (list, tuple, deque, Mapping)):
            return self._container(value)
        if type(value).__module__ in _TEXT_MODULES:
            return str(value)
        hint = "use text, numbers, booleans, None, lists and dicts"
        if isinstance(value, (set, frozenset)):
            hint = "sorted(...) makes a list of it"
        elif isinstance(value, (bytes, bytearray)):
            hint = ".decode() makes text of it"
        elif hasattr(value, "__iter__"):
            hint = "list(...) makes a list of it"
        raise NotLabData(
            f"{self._here()} has the type '{type(value).__name__}', which a lab cannot hold", hint
        )

    def _text(self, value: str) -> str:
        self._characters += len(value)
        if self._characters > limits.FILE_BYTES:
            raise NotLabData(
                f"{self._name} holds more than the limit of {limits.FILE_BYTES >> 20} MiB of text"
            )
        if not value.isascii():
            try:
                value.encode()
            except UnicodeEncodeError:
                raise NotLabData(f"{self._here()} is not valid Unicode text") from None
        return value

    def _container(self, value: Any) -> Any:
        if id(value) in self._open:
            raise NotLabData(f"{self._here()} contains itself")
        if len(self._path) >= limits.NESTING:
            raise NotLabData(f"{self._here()}... is nested deeper than the limit of {limits.NESTING} levels")
        self._open.add(id(value))
        result: Any
        if isinstance(value, Mapping):
            result = {self._key(key): self._inner(key, item) for key, item in value.items()}
            if len(result) < len(value):
                raise NotLabData(f"{self._here()} has two keys that are the same as text, such as 1 and '1'")
        else:
            result = [self._inner(index, item) for index, item in enumerate(value)]
        self._open.remove(id(value))
        return result

    def _key(self, key: object) -> str:
        if key is None or isinstance(key, (tuple, frozenset)):
            raise NotLabData(f"{self._here()} has the key {key!r:.40}, but a key must be text or a number")
        return str(key).lower() if isinstance(key, bool) else str(self.plain(key))

    def _inner(self, step: object, item: Any) -> Any:
        self._path.append(step)
        result = self.plain(item)
        self._path.pop()
        return result


def plain(name: str, value: Any) -> Any:
    """`value`, which the script knows as `name`, as JSON data. Raises `NotLabData`."""
    return _Walk(name).plain(value)
