"""The modules that come with the images, and those that Debian packages."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from dnsb.core.paths import TEMPLATES

_PREFIX = "puppet-module-"
# The types that Puppet 6 moved into modules. Every image has them.
CORE = tuple(
    f"{name}_core" for name in ("augeas", "cron", "host", "mailalias", "mount", "selinux", "sshkeys")
)
CORE_PACKAGES = [f"{_PREFIX}puppetlabs-{name.replace('_', '-')}" for name in CORE]


class Package(NamedTuple):
    name: str
    version: str


def holds(package: str, module: str) -> bool:
    """Whether the package is named after the module. A module's '_' is '-' there, and an author may lead."""
    rest, name = package.partition("=")[0].removeprefix(_PREFIX), module.replace("_", "-")
    return package.startswith(_PREFIX) and name in (rest, rest.partition("-")[2])


def package_of(module: str, series: str, author: str = "") -> Package | None:
    """Puppet finds a module by its name alone, so another author's may serve."""
    packages = [package for package in _packages()[series] if holds(package.name, module)]
    return max(packages, key=lambda package: package.name.startswith(f"{_PREFIX}{author}-"), default=None)


@cache
def _packages() -> dict[str, list[Package]]:
    import yaml

    table = yaml.safe_load((TEMPLATES / "puppet/packaged.yml").read_text("utf-8"))
    return {
        series: [Package(_PREFIX + name, version) for name, version in versions.items()]
        for series, versions in table.items()
    }
