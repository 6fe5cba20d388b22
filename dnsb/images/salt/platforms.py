"""The grains that Salt's core gives on each platform that dnsb names, on a small virtual machine.

The addresses are those set aside for documentation. What follows from the id is added in the compile.
"""

from __future__ import annotations

from typing import Any

Grains = dict[str, Any]

# osrelease, oscodename, kernelrelease, and the version of systemd.
_RELEASES = {
    "debian-11": ("11", "bullseye", "5.10.0-35-amd64", "247"),
    "debian-12": ("12", "bookworm", "6.1.0-37-amd64", "252"),
    "debian-13": ("13", "trixie", "6.12.43+deb13-amd64", "257"),
    "ubuntu-20.04": ("20.04", "focal", "5.4.0-216-generic", "245"),
    "ubuntu-22.04": ("22.04", "jammy", "5.15.0-151-generic", "249"),
    "ubuntu-24.04": ("24.04", "noble", "6.8.0-71-generic", "255"),
    "ubuntu-26.04": ("26.04", "resolute", "7.0.0-14-generic", "259"),
    "rocky-8": ("8.10", "Green Obsidian", "4.18.0-553.el8_10.x86_64", "239"),
    "rocky-9": ("9.6", "Blue Onyx", "5.14.0-570.17.1.el9_6.x86_64", "252"),
    "rocky-10": ("10.0", "Red Quartz", "6.12.0-55.12.1.el10_0.x86_64", "257"),
    "alma-8": ("8.10", "Cerulean Leopard", "4.18.0-553.el8_10.x86_64", "239"),
    "alma-9": ("9.6", "Sage Margay", "5.14.0-570.12.1.el9_6.x86_64", "252"),
    "alma-10": ("10.0", "Purple Lion", "6.12.0-55.9.1.el10_0.x86_64", "257"),
    "fedora-42": ("42", "", "6.14.0-63.fc42.x86_64", "257"),
    "fedora-43": ("43", "", "6.17.1-300.fc43.x86_64", "258"),
    "fedora-44": ("44", "", "6.19.10-300.fc44.x86_64", "259"),
    "opensuse-15": ("15.6", "openSUSE Leap 15.6", "6.4.0-150600.21-default", "254"),
    "opensuse-16": ("16.0", "openSUSE Leap 16.0", "6.12.0-160000.5-default", "257"),
}
# os, os_family, osfullname, lsb_distrib_id, and the start of osfinger.
_SYSTEMS = {
    "debian": ("Debian", "Debian", "Debian GNU/Linux", "Debian GNU/Linux", "Debian"),
    "ubuntu": ("Ubuntu", "Debian", "Ubuntu", "Ubuntu", "Ubuntu"),
    "rocky": ("Rocky", "RedHat", "Rocky Linux", "Rocky Linux", "Rocky Linux"),
    "alma": ("AlmaLinux", "RedHat", "AlmaLinux", "AlmaLinux", "AlmaLinux"),
    "fedora": ("Fedora", "RedHat", "Fedora Linux", "Fedora Linux", "Fedora Linux"),
    "opensuse": ("SUSE", "Suse", "Leap", "openSUSE Leap", "Leap"),
}
_WINDOWS_BUILDS = {"11": 26100, "2019": 17763, "2022": 20348, "2025": 26100}
_ADDRESS = "192.0.2.10"


def named_grains(platform: str) -> Grains:
    system, _, release = platform.partition("-")
    return _windows(release) if system == "windows" else _linux(system, *_RELEASES[platform])


def _linux(system: str, release: str, codename: str, kernel: str, systemd: str) -> Grains:
    os, family, full_name, lsb_name, finger = _SYSTEMS[system]
    numbers = [int(part) for part in release.split(".")]
    path = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"]
    grains = _machine("lo", "eth0") | {
        "os": os,
        "os_family": family,
        "osfullname": full_name,
        "osrelease": release,
        "osrelease_info": numbers,
        "osmajorrelease": numbers[0],
        "osfinger": f"{finger}-{release if system == 'ubuntu' else numbers[0]}",
        "oscodename": codename,
        "osarch": "amd64" if family == "Debian" else "x86_64",
        "cpuarch": "x86_64",
        "cpu_flags": ["fpu", "lm", "sse", "sse2", "ssse3", "sse4_1", "sse4_2", "aes", "avx", "avx2"],
        "lsb_distrib_id": lsb_name,
        "lsb_distrib_release": release,
        "lsb_distrib_codename": codename,
        "kernel": "Linux",
        "kernelrelease": kernel,
        "kernelversion": "#1 SMP",
        "kernelparams": [["ro", None]],
        "init": "systemd",
        "systemd": {"version": systemd, "features": "+PAM +AUDIT +SELINUX +SECCOMP +ACL"},
        "machine_id": "0123456789abcdef0123456789abcdef",
        "ps": "ps -efHww",
        "shell": "/bin/sh",
        "cwd": "/",
        "path": ":".join(path),
        "systempath": path,
        "pythonexecutable": "/opt/saltstack/salt/bin/python3",
        "disks": ["vda"],
        "username": "root",
        "groupname": "root",
        "uid": 0,
        "gid": 0,
        "dns": {
            **{key: ["192.0.2.53"] for key in ("nameservers", "ip4_nameservers")},
            **{key: [] for key in ("ip6_nameservers", "sortlist", "search", "options")},
            "domain": "",
        },
        "ip_gw": True,
        "ip4_gw": "192.0.2.1",
        "ip6_gw": False,
    }
    if system == "ubuntu":
        grains["lsb_distrib_description"] = f"Ubuntu {release} LTS"
    if family == "RedHat" or (system, numbers[0]) == ("opensuse", 16):
        grains["selinux"] = {"enabled": True, "enforced": "Enforcing"}
    return grains


def _windows(release: str) -> Grains:
    is_server, version = release != "11", f"10.0.{_WINDOWS_BUILDS[release]}"
    name = f"{release}Server" if is_server else release
    home = r"C:\Program Files\Salt Project\Salt"
    path = [r"C:\Windows\system32", r"C:\Windows", r"C:\Windows\System32\WindowsPowerShell\v1.0", home]
    # Salt gives Windows no osmajorrelease, oscodename or osarch.
    return _machine("Software Loopback Interface 1", "Ethernet") | {
        "os": "Windows",
        "os_family": "Windows",
        "osfullname": f"Microsoft Windows {f'Server {release} Standard' if is_server else '11 Pro'}",
        "osmanufacturer": "Microsoft Corporation",
        "osrelease": name,
        "osrelease_info": [int(release)],
        "osfinger": f"Windows-{name}",
        "osservicepack": None,
        "osversion": version,
        "cpuarch": "AMD64",
        "kernel": "Windows",
        "kernelrelease": version,
        "kernelversion": version,
        "init": "Windows",
        "ps": "tasklist.exe",
        "shell": r"C:\Windows\system32\cmd.exe",
        "cwd": path[0],
        "path": ";".join(path),
        "systempath": path,
        "pythonexecutable": rf"{home}\Scripts\python.exe",
        "disks": [r"\\.\PhysicalDrive0"],
        "username": "SYSTEM",
        "groupname": "",
        "motherboard": {"productname": None, "serialnumber": None},
        "pending_reboot": False,
        "timezone": "(UTC) Coordinated Universal Time",
        "windowsdomain": "WORKGROUP",
        "windowsdomaintype": "Workgroup",
    }


def _machine(loopback: str, interface: str) -> Grains:
    return {
        "num_cpus": 2,
        "cpu_model": "QEMU Virtual CPU",
        "mem_total": 3915,
        "swap_total": 0,
        "num_gpus": 0,
        "gpus": [],
        "ssds": [],
        "virtual": "kvm",
        "manufacturer": "QEMU",
        "productname": "Standard PC (Q35 + ICH9, 2009)",
        "biosversion": "1.16.3",
        "serialnumber": "",
        "uuid": "01234567-89ab-cdef-0123-456789abcdef",
        "efi": False,
        "efi-secure-boot": False,
        "transactional": False,
        "locale_info": {
            "defaultlanguage": "en_US",
            "defaultencoding": "UTF-8",
            "detectedencoding": "utf-8",
            "timezone": "UTC",
        },
        "master": "salt",
        "pid": 1000,
        "ipv4": ["127.0.0.1", _ADDRESS],
        "ipv6": ["::1"],
        "fqdn_ip4": [_ADDRESS],
        "fqdn_ip6": [],
        "fqdns": [],
        "ip4_interfaces": {loopback: ["127.0.0.1"], interface: [_ADDRESS]},
        "ip6_interfaces": {loopback: ["::1"], interface: []},
        "ip_interfaces": {loopback: ["127.0.0.1", "::1"], interface: [_ADDRESS]},
        "hwaddr_interfaces": {loopback: "00:00:00:00:00:00", interface: "00:00:5e:00:53:0a"},
    }
