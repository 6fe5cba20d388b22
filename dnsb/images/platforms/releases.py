"""The releases of Debian and Ubuntu that dnsb has, and how other tools name them."""

from __future__ import annotations

import re
from collections.abc import Iterable

from dnsb.images.platforms.debian import BOOKWORM, TRIXIE

JAMMY = "ubuntu:22.04"
NOBLE = "ubuntu:24.04"
# Each distribution's oldest comes first.
RELEASES = (BOOKWORM, TRIXIE, JAMMY, NOBLE)

_CODENAMES = {
    "debian": {
        "wheezy": "7", "jessie": "8", "stretch": "9", "buster": "10", "bullseye": "11", "bookworm": "12",
        "trixie": "13", "forky": "14",
    },
    "ubuntu": {
        "precise": "12.04", "trusty": "14.04", "xenial": "16.04", "bionic": "18.04", "focal": "20.04",
        "jammy": "22.04", "noble": "24.04", "resolute": "26.04",
    },
}  # fmt: skip
_NUMBERED = {
    "debian": re.compile(r"debian[-_:/ ]?(\d\d?)(?!\d)"),
    "ubuntu": re.compile(r"ubuntu[-_:/ ]?(\d\d)[._-]?(04|10)(?!\d)"),
}


def release_named(name: str) -> str | None:
    """The release that a platform or an image names, whether dnsb has it or not. None for other systems.

    It is spelled as an image: "ubuntu2204-64" and "ubuntu/jammy64" give "ubuntu:22.04". A name with no
    release gives just "debian" or "ubuntu".
    """
    name = name.lower()
    for distribution, numbered in _NUMBERED.items():
        if match := numbered.search(name):
            return f"{distribution}:{'.'.join(match.groups())}"
    words = re.findall("[a-z]+", name)
    for distribution, codenames in _CODENAMES.items():
        if number := next((codenames[word] for word in words if word in codenames), None):
            return f"{distribution}:{number}"
    return next((distribution for distribution in _CODENAMES if distribution in name), None)


def nearest_release(release: str) -> str:
    """The one in `RELEASES` that stands in for a result of `release_named`."""
    distribution, _, number = release.partition(":")
    ours = [each for each in RELEASES if each.startswith(distribution)]
    return min(ours, key=lambda each: abs(float(each.partition(":")[2]) - float(number or 0)))


def default_release(named: Iterable[str]) -> str:
    """The Debian release to test on, for code that names these: one of them, or else the nearest."""
    debian = [release for release in named if release.startswith("debian")]
    exact = [release for release in debian if release in RELEASES]
    return min(exact or map(nearest_release, debian), default=BOOKWORM)
