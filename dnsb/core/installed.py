"""Tells that no package adds to dnsb, without `importlib.metadata`, which is slow to import."""

import os
import sys
from functools import cache


@cache
def may_have_plugins() -> bool:
    for folder in sys.path:
        try:
            names = os.listdir(folder or ".")
        except NotADirectoryError:
            # An archive, which only `importlib.metadata` looks into.
            return True
        except OSError:
            continue
        for name in names:
            if name.lower().endswith(("dist-info", "egg-info")) and _declares(os.path.join(folder, name)):
                return True
    return False


def _declares(metadata: str) -> bool:
    try:
        with open(f"{metadata}/entry_points.txt", "rb") as file:
            return b"[dnsb." in file.read()
    except OSError:
        return False
