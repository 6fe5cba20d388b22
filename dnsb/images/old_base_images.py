"""Old releases of a server need the compiler and the OpenSSL of their own time."""

from __future__ import annotations

import re

from dnsb.core.model import Image

Release = tuple[int, ...]

# The Ubuntu for each release that is older than the one given. Debian compiles the later ones.
_UBUNTU: dict[str, dict[Release, str]] = {
    "bind": {(9, 10, 5): "14.04", (9, 11, 5): "16.04"},
    "unbound": {(1, 6): "14.04", (1, 9): "16.04"},
    "pdns_recursor": {(4, 1): "16.04", (4, 3): "18.04", (4, 5): "20.04", (4, 8): "22.04"},
}
# DNSB keeps to Ubuntu for longer.
_UBUNTU_IN_DNSB: dict[str, dict[Release, str]] = {
    "bind": {(9, 11, 27): "18.04", (9, 12): "20.04", (9, 16): "18.04"},
    "unbound": {(1, 14): "18.04"},
}
# The first release whose build dnsb does not know.
_TOO_NEW = {"pdns_recursor": (5,)}


def release(version: str | None) -> Release:
    return tuple(map(int, re.findall(r"\d+", version or "")[:3]))


def can_compile(image: Image) -> bool:
    return image.software not in _TOO_NEW or release(image.version) < _TOO_NEW[image.software]


def old_base(image: Image, like_dnsb: bool) -> str | None:
    """The base image for an exact version, unless Debian's will do."""
    number, software = release(image.version), image.software or ""
    years = _UBUNTU.get(software, {}) | (_UBUNTU_IN_DNSB.get(software, {}) if like_dnsb else {})
    return next((f"ubuntu:{year}" for later, year in years.items() if number < later), None)
