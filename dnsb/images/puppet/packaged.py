"""The modules that come with the images, and those that Debian packages."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from dnsb.core.paths import TEMPLATES
from dnsb.images.puppet.module import Requirement

_PREFIX = "puppet-module-"
# The types that Puppet 6 moved into modules. Every image has them.
CORE = tuple(
    f"{name}_core" for name in ("augeas", "cron", "host", "mailalias", "mount", "selinux", "sshkeys")
)
CORE_PACKAGES = [f"{_PREFIX}puppetlabs-{name.replace('_', '-')}" for name in CORE]


# AUTHOR-MODULE, where a package is not named so. The others without an author are OpenStack's.
_IDENTITIES = {
    "etcddiscovery": "etcddiscovery",
    "extlib": "puppet-extlib",
    "oci": "oci",
    "openstack-extras": "openstack-openstack_extras",
    "puppet": "theforeman-puppet",
    "puppet-community-mcollective": "puppet-mcollective",
    "puppetlabs-rabbitmq": "puppet-rabbitmq",
}
# These moved to Vox Pupuli between the two releases, and their packages kept the old name.
_MOVED = {"8": ("aboe-chrony", "arioch-redis", "camptocamp-postfix")}


class Package(NamedTuple):
    name: str
    # The module in it. Its version is empty if that is not known.
    identity: Requirement
    brings: tuple[str, ...] = ()


def packages_of(module: str, series: str) -> list[Package]:
    """Those with a module of this name, whoever wrote it."""
    return [package for package in _packages()[series].values() if package.identity.name == module]


def package_of(module: str, series: str) -> Package | None:
    return next(iter(packages_of(module, series)), None)


def installed(util: Iterable[str], series: str) -> dict[str, Package]:
    """By module: what these packages put on the module path, with all that they bring along."""
    by_module: dict[str, Package] = {}
    queue = [written.removesuffix(":apt") for written in util if written.startswith(_PREFIX)]
    for written in queue:
        name, _, pinned = written.partition("=")
        package = _packages().get(series, {}).get(name) or _package(name.removeprefix(_PREFIX), series, "")
        if version := re.match(r"(?:\d+:)?(\d+\.\d+\.\d+)", pinned):
            package = package._replace(identity=package.identity._replace(versions=version[1]))
        if by_module.setdefault(package.identity.name, package) is package:
            queue += [other for other in package.brings if other not in queue]
    return by_module


def _package(name: str, series: str, row: str) -> Package:
    version, *brings = row.split() or [""]
    identity = Requirement.of(_IDENTITIES.get(name, name if "-" in name else f"openstack-{name}"), version)
    if name in _MOVED.get(series, ()):
        identity = identity._replace(author="puppet")
    return Package(_PREFIX + name, identity, tuple(_PREFIX + other for other in brings))


@cache
def _packages() -> dict[str, dict[str, Package]]:
    import yaml

    table = yaml.safe_load((TEMPLATES / "puppet/packaged.yml").read_text("utf-8"))
    return {
        series: {_PREFIX + name: _package(name, series, row) for name, row in rows.items()}
        for series, rows in table.items()
    }
