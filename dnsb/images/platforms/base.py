"""What dnsb must know of a family of operating systems to make an image on it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence

from dnsb.core.files import Tree
from dnsb.core.model import Image, Mirror

# Ends the name of a package that pip installs.
FROM_PYPI = ":pip"


class Platform(ABC):
    """Dockerfile templates see it as `platform`. They name packages as Debian does."""

    # For messages: "Debian or Ubuntu".
    title: str
    # By software, the series in its packages, where that is known to be no other.
    series: Mapping[str, str] = {}
    # Every image has these.
    tools: Sequence[str]
    # For `systemd: true`: its packages, and the files to remove.
    init_packages: Sequence[str]
    init_leftovers: Sequence[str] = ()
    # A Dockerfile's ARG that keeps the package manager from asking questions.
    unattended: str
    # Where libfaketime is; and the folder and the packages of the wheels that `python3 -m venv` installs.
    faketime: str
    wheels: str
    wheel_packages: str

    # Shell commands: to print the release, to fetch the package lists and to remove them again in a build,
    # and to fetch them in a running node.
    version_command: str
    update: str
    tidy: str
    refresh: str

    @abstractmethod
    def serves(self, base: str) -> bool:
        """Whether a base image of this name is of this family."""

    # Each of the following gives shell commands for a Dockerfile.

    @abstractmethod
    def add(self, packages: Iterable[str]) -> str:
        """For use between `update` and `tidy`."""

    def install(self, packages: Iterable[str]) -> str:
        return " \\\n && ".join((self.update, self.add(packages), self.tidy))

    @abstractmethod
    def borrow(self, packages: Iterable[str]) -> str:
        """Adds packages until `give_back`."""

    @abstractmethod
    def give_back(self) -> str:
        """Leaves only the packages that the image had before `borrow`."""

    def tiny_compiler(self, folder: str) -> str:
        """Sets CC and LDSHARED to a C compiler that needs no installing, or fails. Then gcc is borrowed."""
        return "false"

    @abstractmethod
    def prefer(self, package: str, version: str) -> str:
        """Keeps to the series that the pattern `version` matches, though an update may offer a later one."""

    @abstractmethod
    def use_mirror(self, mirror: Mirror, ca_bundle: str) -> list[str]:
        """`ca_bundle` is where the image has the mirror's `ca_bundle`, if it has one."""

    # How a running node finds its way to packages.

    @abstractmethod
    def repositories(self, image: Image) -> list[str]:
        """The URLs that a generated image's package manager knows."""

    def login_settings(self, url: str) -> Tree:
        """The files by which it logs in to a mirror. The image knows that URL without its login."""
        return {}

    @abstractmethod
    def proxy_settings(
        self, proxies: Mapping[tuple[str, str], str], chooser: str | None, *, offline: bool
    ) -> Tree:
        """`proxies` is by scheme and host. For any other host, the program `chooser` decides."""
