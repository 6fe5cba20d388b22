"""What DNSB has and dnsb does not, each with the way to do it here."""

from __future__ import annotations

import re
from collections.abc import Container

from dnsb.core.problems import error

_WATCH = "'dnsb ui' shows queries as they happen, and 'dnsb capture' records a service's packets"
_MEASURE = "'dnsb ui' plots CPU, memory and queries; for more, add a service on the tool's own image"
_SCRIPT = "use 'image: scripted', whose 'script' is Python that makes or rewrites each answer"

# By a pattern for the path below `resource:/`.
_RESOURCES = {
    r"includes/(traffic|analyze)\.yml": _WATCH,
    r"includes/(monitor|cadvisor)\.yml": _MEASURE,
    r"includes/diy-auth\.yml": _SCRIPT,
    r"scripts(/.*)?": f"put a script of your own beside the lab; {_WATCH}",
    r"images/controls(/.*)?": "leave it out: rndc and unbound-control work without it, as in 'dnsb exec'",
    r"configs/technitium.*": "give that server a config of your own",
}
# By the name of a software, or of the owner of a role.
_SOFTWARE = {
    "judas": _SCRIPT,
    "monitor": _WATCH,
    "technitium": "run its registry image with no 'ref' or 'behavior', and configure it by 'environment'",
    "knot_resolver6": "take version 5, as in 'image: knot_resolver'; or run its registry image with no 'ref' "
    "or 'behavior', and mount a config of your own",
}


def compat_hint(service: str, services: Container[str]) -> str | None:
    """For a lab that includes std-auth.yml, and expects DNSB's services of it."""
    if service in ("net", "servers") and "std-auth" in services:
        return "with 'compat: DNSB', std-auth.yml gives the services 'net' and 'servers'"
    return None


def refuse_resource(name: str, at: object) -> None:
    for pattern, hint in _RESOURCES.items():
        if re.fullmatch(f"resource:/*{pattern}", name):
            raise error(f"DNSB's '{name}' is not supported", at, hint)


def refuse_software(name: str, at: object) -> None:
    if name in _SOFTWARE:
        raise error(f"DNSB's '{name}' is not supported", at, _SOFTWARE[name])
