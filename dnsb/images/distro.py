"""What is Debian's: the base images, and how packages get into them. Templates see this as `distro`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from shlex import join, quote

from dnsb.core.model import Image, Mirror
from dnsb.core.schema import text

BOOKWORM = "debian:12"
TRIXIE = "debian:13"

PACKAGE = text(
    pattern=r"[a-z0-9][a-zA-Z0-9_+.:=~*/-]*|[A-Za-z0-9][\w.=<>~!,\[\]-]*:pip3?|https?://[!-~]+\.deb",
    means="the name of a Debian package",
)
# Ends the name of a package that pip installs.
FROM_PYPI = ":pip"
# Every image has these.
TOOLS = ("ca-certificates", "curl", "dnsutils", "iproute2", "iputils-ping", "procps")
VERSION_COMMAND = "cat /etc/debian_version"
FAKETIME = "/usr/lib/*/faketime/libfaketime.so.1"
UNATTENDED = "DEBIAN_FRONTEND=noninteractive"
# The system's own files that end in .conf.
SYSTEM_CONF = (
    r"/etc/((resolv|nsswitch|host|gai|sysctl|ld\.so|supervisord|rsyslog|logrotate|nftables)\.conf"
    r"|(apt|security|supervisor|nginx|systemd|(sysctl|ld\.so\.conf|rsyslog)\.d)/.*)"
)

_ARCHIVES = r"https?://((deb|security)\.debian\.org|(archive|security|ports)\.ubuntu\.com)"
_EDIT_SOURCES = "find /etc/apt -name '*.list' -o -name '*.sources' | xargs -r sed -i"


def mirror_root(written: str) -> str:
    """Debian's own paths follow the mirror's root, however the user wrote that."""
    url = written if "://" in written else f"http://{written}"
    return re.sub(r"(/(debian|ubuntu))?/*$", "", url, count=1)


# Each of the following gives shell commands for a Dockerfile.


UPDATE = "apt-get update"
TIDY = "apt-get clean && rm -rf /var/lib/apt/lists/*"
# The wheels that `python3 -m venv` would install, and their packages.
WHEELS = "/usr/share/python-wheels"
WHEEL_PACKAGES = "^python3?-(pip|setuptools)-whl$"
_PRESENT = "dpkg-query -Wf '${db:Status-Status} ${binary:Package}\\n' | sed -n 's/^installed //p'"


def add(packages: Iterable[str]) -> str:
    """For use between `UPDATE` and `TIDY`. A package is Debian's, the URL of a .deb file, or pip's."""
    names = [name.removesuffix(":apt") for name in packages]
    of_pip = [name.removesuffix(FROM_PYPI) for name in names if name.endswith(FROM_PYPI)]
    files = {name: f"/tmp/dnsb-{number}.deb" for number, name in enumerate(names) if "://" in name}
    of_apt = [files.get(name, name) for name in names if not name.endswith(FROM_PYPI)]
    steps = [f"curl -fsSL -o {path} {quote(url)}" for url, path in files.items()]
    steps.append(f"apt-get install -y --no-install-recommends {join(of_apt)}")
    if files:
        steps.append(f"rm {' '.join(files.values())}")
    if of_pip:
        steps += [
            f"{{ python3 -m pip --version >/dev/null 2>&1 || {add(['python3-pip'])}; }}",
            f"PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-cache-dir {join(of_pip)}",
        ]
    return " \\\n && ".join(steps)


def added(commands: str) -> str:
    """The packages of the first `add` among these commands, if any."""
    return commands.partition(add([]))[2].partition("&")[0].strip()


def install(packages: Iterable[str]) -> str:
    return " \\\n && ".join((UPDATE, add(packages), TIDY))


def borrow(packages: Iterable[str]) -> str:
    """Adds packages until `give_back`, which leaves those that the image had before."""
    return f"{_PRESENT} > /tmp/had \\\n && {add(packages)}"


def give_back() -> str:
    return f"{_PRESENT} | grep -vxFf /tmp/had | xargs -r dpkg --purge && rm /tmp/had"


def tiny_compiler(folder: str) -> str:
    """Has tcc build Python's extensions, from `folder`. It installs nothing: headers stay in memory."""
    steps = (
        "mkdir /dev/shm/cc && cd /dev/shm/cc && python=$(basename $(readlink -f /usr/bin/python3))",
        "apt-get download tcc libc6-dev linux-libc-dev lib$python-dev",
        f"dpkg -x tcc_*.deb {folder} && own=$(echo {folder}/usr/lib/*/tcc) && arch=$(basename ${{own%/*}})",
        "for deb in l*.deb; do dpkg --fsys-tarfile $deb | tar -x ./usr/include; done",
        "ln -s /usr/lib/$arch/libm.so.6 $own/libm.so && headers=$PWD/usr/include",
        f'export CC="{folder}/usr/bin/tcc -B$own -L$own -I$headers -I$headers/$arch -I$headers/$python"',
        'export LDSHARED="$CC -shared -nostdlib $own/libtcc1.a"',
    )
    return " \\\n    && ".join(steps)


def prefer(package: str, version: str) -> str:
    """A security update can bring a later series. This keeps to `version` while Debian has both."""
    lines = (f"Package: {package}", f"Pin: version /^([0-9]+:)?{version}/", "Pin-Priority: 990")
    return f"printf '%s\\n' {' '.join(map(quote, lines))} > /etc/apt/preferences.d/dnsb"


def trust(bundle: str) -> str:
    return f"""echo 'Acquire::https::CaInfo "{bundle}";' > /etc/apt/apt.conf.d/90dnsb-ca"""


def use_mirror(mirror: Mirror) -> list[str]:
    if not mirror.apt:
        return []
    # A base image has no CA certificates yet: they come over HTTP, on the strength of apt's signatures.
    first = mirror.apt if mirror.ca_bundle else re.sub("^https:", "http:", mirror.apt)
    steps = [f"{_EDIT_SOURCES} -E \\\n    {quote(f's#{_ARCHIVES}#{first}#')}"]
    if first != mirror.apt:
        steps += [install(["ca-certificates"]), f"{_EDIT_SOURCES} {quote(f's#{first}#{mirror.apt}#')}"]
    return steps


# How apt, in a running node, finds its way to packages.

APT_SETTINGS = "/etc/apt/apt.conf.d/01dnsb"
REFRESH = "apt-get update -qq"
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


def sources(image: Image) -> list[str]:
    """The repositories that a generated image's apt knows."""
    urls = [*_DEBIAN, *(_UBUNTU if "ubuntu" in (image.base or "") else ())]
    return [re.sub(_ARCHIVES, image.mirror.apt, url) for url in urls] if image.mirror.apt else urls


def apt_settings(proxies: Mapping[tuple[str, str], str], chooser: str | None, *, offline: bool) -> str:
    """`proxies` is by scheme and host. For any other host, apt asks the program `chooser`."""
    settings = {f"{scheme}::Proxy::{host}": proxy for (scheme, host), proxy in proxies.items()}
    if chooser:
        settings |= {f"{scheme}::Proxy-Auto-Detect": chooser for scheme in ("http", "https")}
        # Inside a lab, what fails once fails again, and waiting between tries only delays the verdict.
        settings["Retries::Delay"] = "false"
    if offline:
        # A security index expires after a week.
        settings["Check-Valid-Until"] = "false"
    return "".join(f'Acquire::{name} "{value}";\n' for name, value in settings.items())
