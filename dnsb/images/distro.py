"""What is Debian's: the base images, and how packages get into them. Templates see this as `distro`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from shlex import quote

from dnsb.core.model import Mirror
from dnsb.core.schema import text

BOOKWORM = "debian:12"
TRIXIE = "debian:13"

PACKAGE = text(pattern=r"[a-z0-9][a-zA-Z0-9+.:=~*/-]*", means="the name of a Debian package")
# Every image has these.
TOOLS = ("ca-certificates", "curl", "dnsutils", "iproute2", "iputils-ping", "procps")
VERSION_COMMAND = "cat /etc/debian_version"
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


def install(packages: Iterable[str]) -> str:
    return (
        "apt-get update \\\n"
        f" && apt-get install -y --no-install-recommends {' '.join(map(quote, packages))} \\\n"
        " && apt-get clean && rm -rf /var/lib/apt/lists/*"
    )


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
