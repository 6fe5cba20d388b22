"""The temporary folder of one run of compile.py, and how values leave it."""

import hashlib
import json
import re
import sys
from pathlib import Path

WORK = sys.argv[1]
REQUEST = json.loads(Path(WORK, "request.json").read_text())
CACHE = f"{WORK}/cache"
LARGEST_TEXT = 1 << 20
_REAL = {"cache": "/var/cache/salt/minion", "server": "", "node": ""}
_MOVED = re.compile(rf"{re.escape(WORK)}(?:/(cache|server|node)(?:/synced-\w+)?)?")


def unmoved(text):
    """With the paths of a real run."""
    return _MOVED.sub(lambda path: _REAL.get(path[1], "/tmp"), text) if WORK in text else text


def plain(value):
    if isinstance(value, dict):
        return {unmoved(str(key)): plain(inner) for key, inner in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(inner) for inner in value]
    if isinstance(value, (set, frozenset)):
        return sorted(map(plain, value), key=str)
    if isinstance(value, bytes):
        return plain(contents(value))
    return value if value is None or isinstance(value, (bool, int, float)) else unmoved(str(value))


def contents(data):
    data = data.encode() if isinstance(data, str) else data
    kind = "binary" if b"\0" in data else "large" if len(data) > LARGEST_TEXT else None
    try:
        if not kind:
            return {"dnsb:text": data.decode()}
    except UnicodeDecodeError:
        kind = "binary"
    return {"dnsb:opaque": [kind, len(data), hashlib.sha256(data).hexdigest()]}


def listed(value):
    return value if isinstance(value, list) else [value]


def wrap(owner, name, wrapper):
    """`wrapper` gets the original as its first argument."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))
