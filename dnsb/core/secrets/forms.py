"""The forms in which a known secret may turn up."""

from __future__ import annotations

import json
import re
from base64 import b64encode
from collections.abc import Iterator
from urllib.parse import quote, quote_plus, unquote

from dnsb.core.secrets.names import is_ordinary

# Shorter text is everywhere, so it is hidden only beside its name.
SHORTEST = 4
# Shorter text counts only as a whole word, and not at all as a line of a longer secret.
_SHORT = 6
# Longer text is a whole file, which no template escapes.
_LONG = 1024


def stands_alone(text: str, start: int, form: str) -> bool:
    end = start + len(form)
    return len(form) >= _SHORT or not (
        text[max(0, start - 1) : start].isalnum() or text[end : end + 1].isalnum()
    )


def forms_of(value: str) -> Iterator[str]:
    """As programs and templates write it. Each is within one line, since a message may quote only that."""
    from html import escape

    secret = value.strip()
    if len(secret) < SHORTEST or ("\n" not in secret and is_ordinary(secret)):
        return
    lines = [line.strip() for line in secret.splitlines()]
    if len(lines) > 1:
        yield from (x for x in lines if len(x) >= _SHORT and not (x.startswith("-----") or is_ordinary(x)))
    else:
        yield from (secret, secret.lower(), secret.upper(), escape(secret), escape(secret, False))
        yield from (secret.replace("'", quoted) for quoted in ("''", "\\'", "'\\''", "'\"'\"'"))
        yield from (secret.replace("$", "$$"), secret.replace("$", "\\$"), re.escape(secret))
        yield from unquote(secret).splitlines()[:1]
    if len(secret) < _LONG:
        yield from (
            json.dumps(secret)[1:-1],
            json.dumps(secret, ensure_ascii=False)[1:-1],
            repr(secret)[1:-1],
        )
        data = secret.encode(errors="replace")
        yield from (quote(data), quote(data, safe=""), quote_plus(data), b64encode(data).decode().rstrip("="))
        # Within longer base64, as of USER:PASSWORD, it may begin at any of three places.
        for skip in range(3):
            if len(whole := data[skip:]) >= _SHORT:
                yield b64encode(whole[: len(whole) // 3 * 3]).decode()
