"""A small Debian host with dig, curl and ping, which stays up."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dnsb.core.container import ContainerSpec
from dnsb.core.model import Service
from dnsb.images.base import Placed, Software
from dnsb.images.platforms.debian import BOOKWORM, TRIXIE

if TYPE_CHECKING:
    from dnsb.context import Context


class Client(Software):
    name = "client"
    releases = {"12": BOOKWORM, "13": TRIXIE}

    def render(self, service: Service, context: Context, placed: Placed) -> ContainerSpec:
        return ContainerSpec(host=True)


SOFTWARE = Client()
