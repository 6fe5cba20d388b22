"""The structured facts of each platform that comes with dnsb: a small virtual machine, freshly installed."""

from __future__ import annotations

import hashlib
from base64 import b64encode
from typing import Any, NamedTuple

from dnsb.interfaces.compiler import Facts


class _Release(NamedTuple):
    full: str
    codename: str
    kernel: str
    systemd: str


_LINUX = {
    "debian-11": _Release("11.11", "bullseye", "5.10.0-32-amd64", "247"),
    "debian-12": _Release("12.11", "bookworm", "6.1.0-37-amd64", "252"),
    "debian-13": _Release("13.1", "trixie", "6.12.48+deb13-amd64", "257"),
    "ubuntu-20.04": _Release("20.04.6", "focal", "5.4.0-205-generic", "245"),
    "ubuntu-22.04": _Release("22.04.5", "jammy", "5.15.0-133-generic", "249"),
    "ubuntu-24.04": _Release("24.04.2", "noble", "6.8.0-53-generic", "255"),
    "ubuntu-26.04": _Release("26.04", "resolute", "7.0.0-14-generic", "259"),
    "rocky-8": _Release("8.10", "Green Obsidian", "4.18.0-553.el8_10.x86_64", "239"),
    "rocky-9": _Release("9.5", "Blue Onyx", "5.14.0-503.14.1.el9_5.x86_64", "252"),
    "rocky-10": _Release("10.0", "Red Quartz", "6.12.0-55.12.1.el10_0.x86_64", "257"),
    "alma-8": _Release("8.10", "Cerulean Leopard", "4.18.0-553.el8_10.x86_64", "239"),
    "alma-9": _Release("9.5", "Teal Serval", "5.14.0-503.11.1.el9_5.x86_64", "252"),
    "alma-10": _Release("10.0", "Purple Lion", "6.12.0-55.9.1.el10_0.x86_64", "257"),
    "fedora-42": _Release("42", "Adams", "6.14.0-63.fc42.x86_64", "257"),
    "fedora-43": _Release("43", "Forty Three", "6.17.1-300.fc43.x86_64", "258"),
    "fedora-44": _Release("44", "Forty Four", "6.19.10-300.fc44.x86_64", "259"),
    "opensuse-15": _Release("15.6", "n/a", "6.4.0-150600.21-default", "254"),
    "opensuse-16": _Release("16.0", "n/a", "6.12.0-160000.5-default", "257"),
}
# Its name, family, the distribution's id, its description, and the provider of packages.
_SYSTEMS = {
    "debian": ("Debian", "Debian", "Debian", "Debian GNU/Linux {major} ({codename})", "apt"),
    "ubuntu": ("Ubuntu", "Debian", "Ubuntu", "Ubuntu {full} LTS", "apt"),
    "rocky": ("Rocky", "RedHat", "Rocky", "Rocky Linux release {full} ({codename})", "dnf"),
    "alma": ("AlmaLinux", "RedHat", "AlmaLinux", "AlmaLinux release {full} ({codename})", "dnf"),
    "fedora": ("Fedora", "RedHat", "Fedora", "Fedora release {full} ({codename})", "dnf"),
    "opensuse": ("openSUSE", "Suse", "SUSE", "openSUSE Leap {full}", "zypper"),
}
# The build and the feature update.
_WINDOWS = {"11": (26100, "24H2"), "2019": (17763, "1809"), "2022": (20348, "21H2"), "2025": (26100, "24H2")}
_PUPPET_ON_WINDOWS = r"C:\Program Files\Puppet Labs\Puppet"
_LINK = {"address": "fe80::5054:ff:fe00:10", "netmask": "ffff:ffff:ffff:ffff::", "network": "fe80::"}
_LOOPBACK = {"address": "::1", "netmask": "ffff:" * 7 + "ffff", "network": "::1"}
_KEY_TYPES = {"rsa": (1, "ssh-rsa"), "ecdsa": (3, "ecdsa-sha2-nistp256"), "ed25519": (4, "ssh-ed25519")}


def platform_facts(name: str) -> Facts:
    """Without what the certname and the agent's version give."""
    system, _, major = name.partition("-")
    return _machine() | (_windows(major) if system == "windows" else _linux(system, major, _LINUX[name]))


def _machine() -> Facts:
    product = {"name": "Standard PC (Q35 + ICH9, 2009)", "uuid": "00000000-0000-4000-8000-000000000010"}
    return {
        "dmi": {"manufacturer": "QEMU", "product": product | {"serial_number": "0"}},
        # The lab's Puppet gives its own version here.
        "aio_agent_version": "",
        "facterversion": "4.10.0",
        "fips_enabled": False,
        "hypervisors": {"kvm": {}},
        "is_virtual": True,
        "virtual": "kvm",
        "ssh": {kind: _host_key(*form) for kind, form in _KEY_TYPES.items()},
        "system_uptime": {"days": 1, "hours": 24, "seconds": 86400, "uptime": "1 day"},
        # From here on, stdlib's.
        "is_pe": False,
        "puppet_server": "puppet",
    }


def _linux(system: str, major: str, release: _Release) -> Facts:
    name, family, distro, description, packages = _SYSTEMS[system]
    numbers = {"full": major if system == "ubuntu" else release.full, "major": major}
    if minor := numbers["full"].removeprefix(major).lstrip("."):
        numbers["minor"] = minor
    selinux: Facts = {"enabled": family == "RedHat"}
    if selinux["enabled"]:
        selinux |= {"config_mode": "enforcing", "current_mode": "enforcing", "enforced": True}
        selinux |= {"config_policy": "targeted", "policy_version": "35" if system == "fedora" else "33"}
    kernel = release.kernel.replace("+", "-").partition("-")[0]
    filesystem = "ext4" if family == "Debian" else "xfs"
    disk = {"size": "40.00 GiB", "size_bytes": 40 << 30}
    local = {"address": "127.0.0.1", "netmask": "255.0.0.0", "network": "127.0.0.0"}
    return {
        "os": {
            "architecture": "amd64" if family == "Debian" else "x86_64",
            "distro": {
                "codename": release.codename,
                "description": description.format(major=major, **release._asdict()),
                "id": distro,
                "release": numbers,
            },
            "family": family,
            "hardware": "x86_64",
            "name": name,
            "release": numbers,
            "selinux": selinux,
        },
        **_kernel("Linux", release.kernel, kernel),
        "augeas": {"version": "1.14.1"},
        "disks": {"sda": disk | {"model": "QEMU HARDDISK", "type": "ssd", "vendor": "QEMU"}},
        "filesystems": f"{filesystem},vfat",
        "identity": {"gid": 0, "group": "root", "privileged": True, "uid": 0, "user": "root"},
        "load_averages": {"1m": 0.0, "5m": 0.0, "15m": 0.0},
        "memory": {"system": _space("total", 4), "swap": _space("total", 4)},
        "mountpoints": {
            "/": _space("size", 40) | {"device": "/dev/sda1", "filesystem": filesystem, "options": ["rw"]}
        },
        "networking": _networking("eth0", lo=_interface(local, _LOOPBACK, "host", 65536)),
        "partitions": {"/dev/sda1": disk | {"filesystem": filesystem, "mount": "/"}},
        "path": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/puppetlabs/bin",
        "processors": _processors("x86_64"),
        "ruby": _ruby("x86_64-linux", "/opt/puppetlabs/puppet"),
        "timezone": "UTC",
        # Those of stdlib and of the module systemd.
        "package_provider": packages,
        "puppet_environmentpath": "/etc/puppetlabs/code/environments",
        "puppet_vardir": "/opt/puppetlabs/puppet/cache",
        "root_home": "/root",
        "service_provider": "systemd",
        "systemd": True,
        "systemd_internal_services": {"systemd-journald.service": "static"},
        "systemd_version": release.systemd,
    }


def _windows(major: str) -> Facts:
    build, update = _WINDOWS[major]
    is_client = major == "11"
    windows = {
        "edition_id": "Enterprise" if is_client else "ServerStandard",
        "installation_type": "Client" if is_client else "Server",
        # Windows 11 has kept that name in its registry.
        "product_name": "Windows 10 Enterprise" if is_client else f"Windows Server {major} Standard",
        "release_id": update,
        "system32": r"C:\Windows\system32",
    } | ({} if major == "2019" else {"display_version": update})
    return {
        "os": {
            "architecture": "x64",
            "family": "windows",
            "hardware": "x86_64",
            "name": "windows",
            "release": {"full": major, "major": major},
            "windows": windows,
        },
        **_kernel("windows", f"10.0.{build}", f"10.0.{build}"),
        "env_windows_installdir": _PUPPET_ON_WINDOWS,
        "identity": {"privileged": True, "user": r"NT AUTHORITY\SYSTEM"},
        "memory": {"system": _space("total", 4)},
        "networking": _networking("Ethernet"),
        "path": rf"{_PUPPET_ON_WINDOWS}\bin;C:\Windows\system32;C:\Windows;"
        r"C:\Windows\System32\WindowsPowerShell\v1.0",
        "processors": _processors("x64"),
        "ruby": _ruby("x64-mingw32", "C:/Program Files/Puppet Labs/Puppet/puppet"),
        "timezone": "Coordinated Universal Time",
        "package_provider": "windows",
        "puppet_environmentpath": "C:/ProgramData/PuppetLabs/code/environments",
        "puppet_vardir": "C:/ProgramData/PuppetLabs/puppet/cache",
        "service_provider": "windows",
    }


def _kernel(name: str, release: str, version: str) -> Facts:
    major = version.rpartition(".")[0]
    return {"kernel": name, "kernelrelease": release, "kernelversion": version, "kernelmajversion": major}


def _space(whole: str, gibibytes: int) -> Facts:
    """Of which a quarter is used."""
    parts = {whole: gibibytes, "used": gibibytes // 4, "available": gibibytes * 3 // 4}
    in_bytes = {f"{name}_bytes": size << 30 for name, size in parts.items()}
    return {**{name: f"{size}.00 GiB" for name, size in parts.items()}, **in_bytes, "capacity": "25.00%"}


def _processors(isa: str) -> Facts:
    models = ["QEMU Virtual CPU"] * 2
    return {"cores": 2, "count": 2, "isa": isa, "models": models, "physicalcount": 1, "threads": 1}


def _ruby(platform: str, home: str) -> Facts:
    return {"platform": platform, "sitedir": f"{home}/lib/ruby/site_ruby/3.2.0", "version": "3.2.5"}


def _networking(primary: str, **others: Facts) -> Facts:
    binding = {"address": "192.0.2.10", "netmask": "255.255.255.0", "network": "192.0.2.0"}
    interface = _interface(binding, _LINK, "link", 1500) | {"mac": "52:54:00:00:00:10"}
    summary = {key: value for key, value in interface.items() if not key.startswith("bindings")}
    return {**summary, "interfaces": {primary: interface, **others}, "primary": primary}


def _interface(four: dict[str, str], six: dict[str, str], scope: str, mtu: int) -> Facts:
    values: dict[str, Any] = {"bindings": [four], "bindings6": [six | {"scope6": scope}]}
    for suffix, binding in (("", four), ("6", six)):
        values |= {f"{key.replace('address', 'ip')}{suffix}": value for key, value in binding.items()}
    return values | {"mtu": mtu, "scope6": scope}


def _host_key(number: int, kind: str) -> Facts:
    """It has the look of one, and is no key."""
    blob = len(kind).to_bytes(4) + kind.encode() + (32).to_bytes(4) + bytes(32)
    prints = {
        name: f"SSHFP {number} {digest} {hashlib.new(name, blob).hexdigest()}"
        for digest, name in enumerate(("sha1", "sha256"), 1)
    }
    return {"fingerprints": prints, "key": b64encode(blob).decode(), "type": kind}
