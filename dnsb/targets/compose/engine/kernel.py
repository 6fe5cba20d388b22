"""Tries what subnets need of an engine's kernel, in a container that has no network."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dnsb.core.blueprint import Blueprint
from dnsb.core.model import Service
from dnsb.core.paths import TEMPLATES
from dnsb.images.platforms.debian import BOOKWORM
from dnsb.runtime.base import Finding, Helper
from dnsb.targets.compose.engine.client import Engine, remove_container
from dnsb.targets.compose.engine.execute import execute
from dnsb.targets.compose.engine.helpers import start_helper
from dnsb.targets.compose.engine.images import has_image

_SECONDS = 30


class _Feature(NamedTuple):
    title: str
    remedy: str


# By their names in kernel.pl.
_FEATURES = {
    "vxlan": _Feature("VXLAN", "load the module vxlan"),
    "rules": _Feature("policy routing", "use a kernel with CONFIG_IP_MULTIPLE_TABLES"),
    "ipv6": _Feature("IPv6", "boot without ipv6.disable=1"),
    "rules6": _Feature("IPv6 policy routing", "use a kernel with CONFIG_IPV6_MULTIPLE_TABLES"),
    "nftables": _Feature("nftables", "load the module nf_tables"),
    "nat": _Feature("NAT in nftables", "load the modules nft_chain_nat and nft_masq"),
}


def _needs(services: Sequence[Service]) -> Iterator[str]:
    for service in services:
        has_ipv6 = any(place.address6 for place in service.subnets)
        yield from ("vxlan", "rules")
        yield from ["ipv6"] * has_ipv6 + ["rules6"] * (has_ipv6 and service.is_router)
        yield from ["nftables"] * service.is_router
        yield from ["nat"] * bool(service.nat)


def examine_kernel(engine: Engine, blueprint: Blueprint) -> list[Finding]:
    """Nothing, if no service of this engine is on a subnet."""
    services = blueprint.lab.services.values()
    needs = set(
        _needs([one for one in services if one.subnets and one.starts and one.machine == engine.machine])
    )
    if not (features := [name for name in _FEATURES if name in needs]):
        return []
    kernel = f"the kernel of '{engine.machine}'" if engine.machine else "the kernel"
    if not (image := _image_with_perl(engine, blueprint)):
        hint = f"'docker pull {BOOKWORM}' there gives it one; 'dnsb up' needs that too"
        return [
            Finding("kernel", "warning", f"{kernel} was not tried: its engine has no image for that", hint)
        ]
    helper = Helper("doctor", image, ["sleep", str(2 * _SECONDS)], capabilities=["NET_ADMIN"])
    key = start_helper(engine.api, blueprint.wanted.name, helper)
    try:
        script = (TEMPLATES / "link/kernel.pl").read_text()
        result = execute(engine, key, ["perl", "-e", script, *features], None, _SECONDS)
    finally:
        remove_container(engine.api, key)
    said = dict(line.partition(" ")[::2] for line in result.stdout.splitlines())
    if result.code or list(said) != features:
        return [Finding("kernel", "error", f"{kernel} could not be tried: {result.output.strip()}")]
    faults = [
        Finding("kernel", "error", f"{kernel} refuses {_FEATURES[name].title}: {why}", _hint(name, why))
        for name, why in said.items()
        if why != "ok"
    ]
    titles = ", ".join(_FEATURES[name].title for name in features)
    return faults or [Finding("kernel", "ok", f"{kernel} has what the subnets need: {titles}")]


def _hint(feature: str, why: str) -> str:
    if "not permitted" in why:
        return "the engine must be able to give a container NET_ADMIN"
    return f"on the engine's host, {_FEATURES[feature].remedy}"


def _image_with_perl(engine: Engine, blueprint: Blueprint) -> str | None:
    """One that is there already. Each of Debian's has Perl."""
    specs = blueprint.wanted.containers.values()
    made = (spec.image for spec in specs if spec.service.image.generated and not spec.service.image.base)
    tags = dict.fromkeys([BOOKWORM, *made, *(f"debian:{tag}" for tag in ("12", "13"))])
    return next((tag for tag in tags if has_image(engine.api, tag)), None)
