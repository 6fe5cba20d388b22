"""A small Debian host with dig, curl and ping, which stays up."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dnsb.core.model import Service
from dnsb.images.base import Container, Placed, Software
from dnsb.images.distro import BOOKWORM, TRIXIE

if TYPE_CHECKING:
    from dnsb.context import Context


class Client(Software):
    name = "client"
    releases = {"12": BOOKWORM, "13": TRIXIE}

    def render(self, service: Service, context: Context, placed: Placed) -> Container:
        return Container(host=True)


SOFTWARE = Client()
