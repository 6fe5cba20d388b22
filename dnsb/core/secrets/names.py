"""Which names tell that their value is a secret, and the secrets that data holds by that rule."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

Keys = tuple[str, ...]

# On a name in lower case, with "_" between its words.
_TELLING = re.compile(
    r"(pass(word|wd|phrase|code)?|pass_(word|phrase)|pwd?|secret|token|credential|(^|_)cred|psk|authorization"
    r"|(priv|private|secret|api|access|account|auth|app|client|crypt|encryption|hmac|licen[cs]e|master|rndc"
    r"|session|shared|signing|ssl|tls|tsig)_?key|secret_id|private_exponent)s?"
    r"(_?(hash|hashed|hashes|base|b_?64|content|crypt|data|encrypted|hex|md|pem|plain|sha|text|value|\d++))*$"
)
_MISLEADING = re.compile(
    r"(by|com|sur|over|under|(proxy|cgi|wsgi|grpc|first|second|checks?)_)pass$|^(old)?pwd$|^nopasswd$"
)
# Each telling name has one of these.
STEMS = re.compile("pass|pw|secret|token|cred|psk|authorization|key|exponent")
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])")
_ORDINARY = re.compile(
    # A setting, or a word of dnsb's results.
    r"(?i:true|false|yes|no|on|off|null|none|nil|undef|present|absent|failed|error|warning)\Z|[\W_]*\Z"
    # The place of a secret, or code that fetches it.
    r"|(/(etc|home|mnt|opt|root|run|srv|tmp|usr|var)|\.\.?|~|(salt|puppet|sdb|file):/)/[\w./@-]*\Z"
    r"|.*(\{\{ |\{%|<%|[$%]\{[\w:])|\(sensitive|\$\(\w+ "
)
URL_PASSWORD = re.compile(r"(?<![\w+.-])[a-z][a-z0-9+.-]*://(?:[^\s/:@]*:([^\s/]+)|([\w.~%-]{20,}))@")


@lru_cache(maxsize=4096)
def is_telling(name: str, redact: tuple[str, ...] = ()) -> bool:
    """`redact` has the lab's own globs."""
    words = _WORD_BREAK.sub("_", name).lower().strip("_")
    is_name = not (_MISLEADING.search(words) or "/" in name or "[" in name)
    return (is_name and _TELLING.search(words) is not None) or _is_redacted(name, redact)


def _is_redacted(path: str, redact: tuple[str, ...]) -> bool:
    """A glob may name the end of a path: `dsn` or `db:dsn` for `app:db:dsn`, and `dsn` for `app::dsn`."""
    return any(fnmatchcase(f":{path}".lower(), f"*:{glob}".lower()) for glob in redact)


def is_ordinary(value: str) -> bool:
    """Whether it is no secret, whatever its name."""
    return _ORDINARY.match(value) is not None


def values_below(
    data: Any, is_secret: Callable[[Keys], bool], *, without: Collection[str] = ()
) -> Iterator[str]:
    """The values at any depth below the keys that `is_secret`, and the passwords in the others' URLs.

    What is below a key in `without` is left out.
    """
    # With YAML's aliases, a small file can hold one list very many times.
    seen: set[tuple[int, bool]] = set()
    pending: list[tuple[Any, Keys, bool]] = [(data, (), is_secret(()))]
    while pending:
        value, keys, inside = pending.pop()
        if isinstance(value, str):
            if inside:
                yield str(value)
            if "://" in value:
                yield from (match[1] or match[2] for match in URL_PASSWORD.finditer(value))
        elif isinstance(value, dict | list | tuple) and (id(value), inside) not in seen:
            seen.add((id(value), inside))
            if isinstance(value, dict):
                below = ((item, (*keys, str(key))) for key, item in value.items() if key not in without)
                pending += ((item, path, inside or is_secret(path)) for item, path in below)
            else:
                pending += ((item, keys, inside) for item in value)
        elif inside and type(value) in (int, float):
            yield str(value)


def named_values(data: Any, redact: tuple[str, ...], *, without: Collection[str] = ()) -> Iterator[str]:
    def is_secret(keys: Keys) -> bool:
        return bool(keys) and (is_telling(keys[-1]) or _is_redacted(":".join(keys), redact))

    return values_below(data, is_secret, without=without)


def all_values(data: Any, *, without: Collection[str] = ()) -> Iterator[str]:
    return values_below(data, lambda keys: True, without=without)
