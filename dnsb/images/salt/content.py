"""What `diff` shows of a file."""

from __future__ import annotations

import hashlib

from dnsb.core.difference import FileText, Opaque
from dnsb.core.files import File

LARGEST_TEXT = 1 << 20


def content_of(file: File, shown: bool = True) -> FileText | Opaque:
    kind = "binary" if b"\0" in file.data else "large" if len(file.data) > LARGEST_TEXT else None
    try:
        if shown and not kind:
            return FileText(file.data.decode())
    except UnicodeDecodeError:
        pass
    return Opaque(
        kind or ("binary" if shown else "not shown"), len(file.data), hashlib.sha256(file.data).hexdigest()
    )
