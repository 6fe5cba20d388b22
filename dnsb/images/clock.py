"""Shifts one service's time with libfaketime. Containers share the host's clock, which is never set."""

from __future__ import annotations

import re

from dnsb.core.container import ContainerSpec
from dnsb.core.files import File, Tree
from dnsb.core.model import Image, Service
from dnsb.core.paths import TEMPLATES
from dnsb.core.problems import Problems, error
from dnsb.core.schema import text
from dnsb.images import host

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}
_PART = f"([0-9]{{1,10}})([{''.join(_SECONDS)}])"
_MOST_YEARS = 50
_FAKETIME = "/usr/local/lib/libfaketime.so.1"
_HELPER = "/usr/local/lib/libdnsb-clock.so"
SCHEMA = text(
    "Shifts this service's time, such as +40d or -1h30m.",
    pattern=f"[+-]({_PART})+|[+-]?0",
    means="a shift with its sign, such as +40d or -1h30m, in s, m, h, d, w or y",
)


def read(written: str, problems: Problems) -> int:
    """A service's `clock`, in seconds."""
    seconds = sum(int(number) * _SECONDS[unit] for number, unit in re.findall(_PART, written))
    if seconds > _MOST_YEARS * _SECONDS["y"]:
        problems.error(f"a clock can be shifted by {_MOST_YEARS}y at most", written)
    return -seconds if written.startswith("-") else seconds


def check_clock(service: Service) -> None:
    at, compose = service.value_pos("clock"), service.compose
    if not service.image.generated:
        hint = "use one of dnsb's; 'from' sets its base"
        raise error("dnsb can shift the clock only of an image that it makes", at, hint)
    if service.systemd:
        raise error("systemd does not boot on a shifted clock", at, "remove 'clock' or 'systemd'")
    if "environment" in compose.replaced or {"LD_PRELOAD", "FAKETIME"} & compose.environment.keys():
        message = "'clock' needs to set LD_PRELOAD and FAKETIME, which this 'environment' would replace"
        raise error(message, service.key_pos("environment"))


def with_library(recipe: Tree, image: Image) -> Tree:
    """A generated image's build context, with more steps."""
    steps = host.render("clock.Dockerfile.j2", image, faketime=_FAKETIME, helper=_HELPER)
    source = (TEMPLATES / "host" / "clock.c").read_bytes()
    return recipe | {"Dockerfile": File(recipe["Dockerfile"].data + steps), "clock.c": File(source)}


def shifted(service: Service, container: ContainerSpec) -> ContainerSpec:
    variables = {
        # BIND and Knot Resolver use jemalloc, which asks for the time while libfaketime asks it for memory.
        # So the usual allocators, of C++ and of C, come before it.
        "LD_PRELOAD": f"{_HELPER} {_FAKETIME} libstdc++.so.6 libc.so.6",
        "FAKETIME": f"{service.clock:+d}",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        # Otherwise a wait on that clock ends at once, and Java's threads spin.
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        # Times of files are shifted as they are read, so they are shifted back as they are set.
        "FAKE_UTIME": "1",
    }
    return container.with_compose("environment", variables)
