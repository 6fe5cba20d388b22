"""Ubuntu's releases, as rows of the Debian family: each says only what differs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from dnsb.images.platforms.debian import Debian
from dnsb.images.platforms.releases import JAMMY, NOBLE, release_named

_WANTS = "/etc/systemd/system/{}.target.wants/{}"


class Ubuntu(Debian):
    def __init__(
        self,
        release: str,
        *,
        series: Mapping[str, str],
        names: Mapping[str, Sequence[str]] = {},
        leftovers: Sequence[str] = (),
    ) -> None:
        """`names` has the packages that stand for one of Debian's."""
        self._release, self._names, self.series = release, names, series
        # The timer would ask Ubuntu's server for news.
        self.init_leftovers = (*Debian.init_leftovers, _WANTS.format("timers", "motd-news.timer"), *leftovers)

    def serves(self, base: str) -> bool:
        return release_named(base.rpartition("/")[2]) == self._release

    def is_ubuntu(self, base: str) -> bool:
        return True

    def add(self, packages: Iterable[str]) -> str:
        return super().add(name for package in packages for name in self._names.get(package, [package]))


UBUNTU = (
    Ubuntu(
        JAMMY,
        series={"puppet": "5.5"},
        # Its pip imports distutils, which is a package of its own.
        names={Debian.wheel_packages: [Debian.wheel_packages, "python3-distutils"]},
        # Its systemd brings a resolver along, which would take port 53 on the loopback.
        leftovers=[
            _WANTS.format("multi-user", "systemd-resolved.service"),
            "/etc/systemd/system/dbus-org.freedesktop.resolve1.service",
        ],
    ),
    Ubuntu(NOBLE, series={"puppet": "8"}),
)
