"""The grains by which a target picks a platform."""

from __future__ import annotations

import re
from functools import cache

from dnsb.images.platforms.releases import codename

# These come with the platform. To claim another system would only make states fail.
SYSTEM_GRAIN = re.compile(
    r"os|os_family|os(major)?release\w*|os(finger|codename|fullname)|lsb_\w+|kernel|init"
)
# `os`, `os_family` and `osfullname`.
_NAMES = {
    "debian": ("Debian", "Debian", "Debian"),
    "ubuntu": ("Ubuntu", "Debian", "Ubuntu"),
    "rocky": ("Rocky", "RedHat", "Rocky Linux"),
    "alma": ("AlmaLinux", "RedHat", "AlmaLinux"),
    "fedora": ("Fedora", "RedHat", "Fedora Linux"),
    "opensuse": ("SUSE", "Suse", "Leap"),
    "windows": ("Windows", "Windows", "Windows"),
}


@cache
def system_grains(platform: str) -> dict[str, str]:
    system, _, release = platform.partition("-")
    name, family, full_name = _NAMES[system]
    grains = {"os": name, "os_family": family}
    if system == "windows":
        release += "Server" if len(release) == 4 else ""
        return grains | {"kernel": name, "osrelease": release, "osfinger": f"{name}-{release}"}
    grains |= {"kernel": "Linux", "init": "systemd", "osfullname": full_name}
    grains |= {"osfinger": f"{full_name}-{release}", "osmajorrelease": release.partition(".")[0]}
    return grains | {"osrelease": release, "oscodename": codename(system, release)}
