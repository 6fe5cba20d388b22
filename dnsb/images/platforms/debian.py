"""Debian, and what is based on it. ubuntu.py has the releases that differ."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from shlex import join, quote
from urllib.parse import unquote, urlsplit

from dnsb.core.files import File, Tree
from dnsb.core.model import Image, Mirror
from dnsb.core.problems import error
from dnsb.core.schema import text
from dnsb.images.platforms.base import FROM_PYPI, Platform

BOOKWORM = "debian:12"
TRIXIE = "debian:13"

PACKAGE_NAME = text(
    pattern=r"[a-z0-9][a-zA-Z0-9_+.:=~*/-]*|[A-Za-z0-9][\w.=<>~!,\[\]-]*:pip3?|https?://[!-~]+\.deb",
    means="the name of a Debian package",
)
# The system's own files that end in .conf.
SYSTEM_CONF = (
    r"/etc/((resolv|nsswitch|host|gai|sysctl|ld\.so|supervisord|rsyslog|logrotate|nftables)\.conf"
    r"|(apt|security|supervisor|nginx|systemd|(sysctl|ld\.so\.conf|rsyslog)\.d)/.*)"
)

# What a failed image build printed, and the hint for it.
BUILD_REMEDIES = {
    r"apt-get: (command )?not found": "the image under 'from' must be based on Debian or Ubuntu"
}

_ARCHIVES = r"https?://((deb|security)\.debian\.org|(archive|security|ports)\.ubuntu\.com)"
_EDIT_SOURCES = "find /etc/apt -name '*.list' -o -name '*.sources' | xargs -r sed -i"
_PRESENT = "dpkg-query -Wf '${db:Status-Status} ${binary:Package}\\n' | sed -n 's/^installed //p'"
_DEBIAN = (
    "http://deb.debian.org/debian",
    "http://deb.debian.org/debian-security",
    "http://security.debian.org/debian-security",
)
_UBUNTU = (
    "http://archive.ubuntu.com/ubuntu",
    "http://security.ubuntu.com/ubuntu",
    "http://ports.ubuntu.com/ubuntu-ports",
)
_INSTALL = "apt-get install -y --no-install-recommends "
# An image of one's own may have any name, so only the names of other families are turned away.
_OTHER_FAMILIES = re.compile(
    r"(?<![a-z])(alma(linux)?|alpine|amazonlinux|archlinux|busybox|centos|clearlinux|distroless|fedora|gentoo"
    r"|mageia|nanoserver|nixos|(open)?suse|oraclelinux|photon|redhat|rhel|rocky(linux)?|scratch|servercore|sles"
    r"|ubi|voidlinux|wolfi)(?![a-z])"
)


class Debian(Platform):
    title = "Debian or Ubuntu"
    tools = ("ca-certificates", "curl", "dnsutils", "iproute2", "iputils-ping", "procps")
    # All that Debian's installer puts beside systemd, but for a time daemon, which would ask outside servers.
    init_packages = (
        "cron",
        "dbus",
        "dbus-user-session",
        "libpam-systemd",
        "logrotate",
        "systemd",
        "systemd-sysv",
    )
    init_leftovers: Sequence[str] = ("/usr/sbin/policy-rc.d",)
    unattended = "DEBIAN_FRONTEND=noninteractive"
    faketime = "/usr/lib/*/faketime/libfaketime.so.1"
    wheels = "/usr/share/python-wheels"
    wheel_packages = "^python3?-(pip|setuptools)-whl$"
    version_command = "cat /etc/debian_version"
    update = "apt-get update"
    tidy = "apt-get clean && rm -rf /var/lib/apt/lists/*"
    refresh = "apt-get update -qq"

    def serves(self, base: str) -> bool:
        # The name and its tag decide first: a Debian image may lie in any registry or namespace.
        if re.search(r"debian|ubuntu|bookworm|trixie", base.rpartition("/")[2]):
            return True
        host, _, path = base.partition("/")
        return not _OTHER_FAMILIES.search(path if path and ("." in host or ":" in host) else base)

    def is_ubuntu(self, base: str) -> bool:
        return "ubuntu" in base

    def add(self, packages: Iterable[str]) -> str:
        """A package is Debian's, the URL of a .deb file, or pip's."""
        names = [name.removesuffix(":apt") for name in packages]
        of_pip = [name.removesuffix(FROM_PYPI) for name in names if name.endswith(FROM_PYPI)]
        files = {name: f"/tmp/dnsb-{number}.deb" for number, name in enumerate(names) if "://" in name}
        of_apt = [files.get(name, name) for name in names if not name.endswith(FROM_PYPI)]
        steps = [f"curl -fsSL -o {path} {quote(url)}" for url, path in files.items()]
        steps.append(_INSTALL + join(of_apt))
        if files:
            steps.append(f"rm {' '.join(files.values())}")
        if of_pip:
            steps += [
                f"{{ python3 -m pip --version >/dev/null 2>&1 || {self.add(['python3-pip'])}; }}",
                f"PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-cache-dir {join(of_pip)}",
            ]
        return " \\\n && ".join(steps)

    def borrow(self, packages: Iterable[str]) -> str:
        return f"{_PRESENT} > /tmp/had \\\n && {self.add(packages)}"

    def give_back(self) -> str:
        return f"{_PRESENT} | grep -vxFf /tmp/had | xargs -r dpkg --purge && rm /tmp/had"

    def unpack_newer(self, package: str, folder: str) -> str:
        """For an image on `BOOKWORM`: the files of a package of `TRIXIE`, from the same mirror."""
        steps = (
            f"{_EDIT_SOURCES} s/bookworm/trixie/g",
            self.update,
            "cd /tmp",
            f"apt-get download {package}",
        )
        return " \\\n && ".join((*steps, f"dpkg -x {package}_*.deb {folder}", "rm *.deb", self.tidy))

    def tiny_compiler(self, folder: str) -> str:
        """Has tcc build Python's extensions, from `folder`. It installs nothing: headers stay in memory."""
        steps = (
            "mkdir /dev/shm/cc && cd /dev/shm/cc && python=$(basename $(readlink -f /usr/bin/python3))",
            "apt-get download tcc libc6-dev linux-libc-dev lib$python-dev",
            f"dpkg -x tcc_*.deb {folder} && own=$(echo {folder}/usr/lib/*/tcc)"
            " && arch=$(basename ${own%/*})",
            "for deb in l*.deb; do dpkg --fsys-tarfile $deb | tar -x ./usr/include; done",
            "ln -s /usr/lib/$arch/libm.so.6 $own/libm.so && headers=$PWD/usr/include",
            f'export CC="{folder}/usr/bin/tcc -B$own -L$own -I$headers -I$headers/$arch -I$headers/$python"',
            'export LDSHARED="$CC -shared -nostdlib $own/libtcc1.a"',
        )
        return " \\\n    && ".join(steps)

    def prefer(self, package: str, version: str) -> str:
        lines = (f"Package: {package}", f"Pin: version /^([0-9]+:)?{version}/", "Pin-Priority: 990")
        return f"printf '%s\\n' {' '.join(map(quote, lines))} > /etc/apt/preferences.d/dnsb"

    def use_mirror(self, mirror: Mirror, ca_bundle: str) -> list[str]:
        steps = []
        if mirror.ca_bundle:
            steps.append(f"""echo 'Acquire::https::CaInfo "{ca_bundle}";' > /etc/apt/apt.conf.d/90dnsb-ca""")
        if mirror.apt:
            # A base image has no CA certificates yet: they come over HTTP, and apt checks signatures.
            first = mirror.apt if mirror.ca_bundle else re.sub("^https:", "http:", mirror.apt)
            steps.append(f"{_EDIT_SOURCES} -E \\\n    {quote(f's#{_ARCHIVES}#{first}#')}")
            if first != mirror.apt:
                steps.append(self.install(["ca-certificates"]))
                steps.append(f"{_EDIT_SOURCES} {quote(f's#{first}#{mirror.apt}#')}")
        return steps

    def repositories(self, image: Image) -> list[str]:
        urls = [*_DEBIAN, *(_UBUNTU if self.is_ubuntu(image.base or "") else ())]
        return [re.sub(_ARCHIVES, image.mirror.apt, url) for url in urls] if image.mirror.apt else urls

    def login_settings(self, url: str) -> Tree:
        parts = urlsplit(url)
        if parts.username is None:
            return {}
        words = {"login": unquote(parts.username), "password": unquote(parts.password or "")}
        if re.search(r"\s", "".join(words.values())):
            raise error("apt cannot keep a login that holds a space", url)
        machine = f"machine {parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}/"
        line = " ".join([machine, *(f"{key} {word}" for key, word in words.items() if word)])
        return {"/etc/apt/auth.conf.d/dnsb.conf": File(f"{line}\n".encode())}

    def proxy_settings(
        self, proxies: Mapping[tuple[str, str], str], chooser: str | None, *, offline: bool
    ) -> Tree:
        settings = {f"{scheme}::Proxy::{host}": proxy for (scheme, host), proxy in proxies.items()}
        if chooser:
            settings |= {f"{scheme}::Proxy-Auto-Detect": chooser for scheme in ("http", "https")}
            # Inside a lab, what fails once fails again, and waiting between tries only delays the verdict.
            settings["Retries::Delay"] = "false"
        if offline:
            # A security index expires after a week.
            settings["Check-Valid-Until"] = "false"
        lines = "".join(f'Acquire::{name} "{value}";\n' for name, value in settings.items())
        return {"/etc/apt/apt.conf.d/01dnsb": File(lines.encode())}


DEBIAN = Debian()


def mirror_root(written: str) -> str:
    """Debian's own paths follow the mirror's root, however the user wrote that."""
    url = written if "://" in written else f"http://{written}"
    return re.sub(r"(/(debian|ubuntu))?/*$", "", url, count=1)


def installed_by(commands: str) -> str:
    """The packages of the first `add` among these commands, if any."""
    return commands.partition(_INSTALL)[2].partition("&")[0].strip()
