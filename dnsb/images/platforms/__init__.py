"""The families of operating systems that dnsb can make images on."""

from __future__ import annotations

from dnsb.core.model import Image
from dnsb.core.problems import error
from dnsb.images.platforms.base import Platform
from dnsb.images.platforms.debian import DEBIAN
from dnsb.images.platforms.ubuntu import UBUNTU

# The first that serves a base image counts.
PLATFORMS: list[Platform] = [*UBUNTU, DEBIAN]


def platform_of(image: Image) -> Platform:
    """Without `from`, an image is on Debian, as is every software's own base."""
    if image.base is None:
        return DEBIAN
    for platform in PLATFORMS:
        if platform.serves(image.base):
            return platform
    titles = ", or on ".join(dict.fromkeys(platform.title for platform in PLATFORMS))
    hint = f"name an image that is based on {titles}; or give 'image' a Dockerfile of your own"
    raise error(f"dnsb cannot make an image on '{image.base}'", image.base, hint)
