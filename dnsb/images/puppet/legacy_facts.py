"""Facter's legacy facts, and the structured facts that say the same."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

_OF_INTERFACE = {
    **{"ipaddress": "ip", "ipaddress6": "ip6", "macaddress": "mac"},
    **{name: name for name in ("netmask", "netmask6", "network", "network6", "scope6")},
}
PATHS = {
    "architecture": "os.architecture",
    "hardwaremodel": "os.hardware",
    "operatingsystem": "os.name",
    "osfamily": "os.family",
    "operatingsystemrelease": "os.release.full",
    "operatingsystemmajrelease": "os.release.major",
    "lsbdistcodename": "os.distro.codename",
    "lsbdistdescription": "os.distro.description",
    "lsbdistid": "os.distro.id",
    "lsbdistrelease": "os.distro.release.full",
    "lsbmajdistrelease": "os.distro.release.major",
    "lsbminordistrelease": "os.distro.release.minor",
    "selinux": "os.selinux.enabled",
    "selinux_policyversion": "os.selinux.policy_version",
    **{
        f"selinux_{name}": f"os.selinux.{name}"
        for name in ("config_mode", "config_policy", "current_mode", "enforced")
    },
    "system32": "os.windows.system32",
    **{
        f"windows_{name}": f"os.windows.{name}"
        for name in ("display_version", "edition_id", "installation_type", "product_name", "release_id")
    },
    **{name: f"networking.{name}" for name in ("fqdn", "hostname", "domain")},
    **{name: f"networking.{key}" for name, key in _OF_INTERFACE.items()},
    "processorcount": "processors.count",
    "physicalprocessorcount": "processors.physicalcount",
    "hardwareisa": "processors.isa",
    "memorysize": "memory.system.total",
    "memoryfree": "memory.system.available",
    "swapsize": "memory.swap.total",
    "swapfree": "memory.swap.available",
    "id": "identity.user",
    "gid": "identity.group",
    "manufacturer": "dmi.manufacturer",
    "productname": "dmi.product.name",
    "serialnumber": "dmi.product.serial_number",
    "uuid": "dmi.product.uuid",
    "chassistype": "dmi.chassis.type",
    **{f"bios_{name}": f"dmi.bios.{name}" for name in ("release_date", "vendor", "version")},
    "augeasversion": "augeas.version",
    **{f"ruby{name}": f"ruby.{name}" for name in ("platform", "sitedir", "version")},
    "uptime": "system_uptime.uptime",
    **{f"uptime_{unit}": f"system_uptime.{unit}" for unit in ("days", "hours", "seconds")},
    **{f"ssh{kind}key": f"ssh.{kind}.key" for kind in ("dsa", "ecdsa", "ed25519", "rsa")},
}
# In mebibytes, of what the structured fact has in bytes.
SIZES = {
    f"{name}_mb": f"{PATHS[name]}_bytes" for name in ("memorysize", "memoryfree", "swapsize", "swapfree")
}
# For Ruby too. It matches the name of every legacy fact.
PATTERN = "|".join(
    [
        *PATHS,
        *SIZES,
        f"({'|'.join(_OF_INTERFACE)}|mtu|sshfp)_.+",
        r"interfaces|dhcp_servers|processor\d+|blockdevices|blockdevice_.+|lsbrelease",
        "board(assettag|manufacturer|productname|serialnumber)|chassisassettag",
    ]
)


def dig(facts: Any, path: str) -> Any:
    for key in path.split("."):
        facts = facts.get(key) if isinstance(facts, dict) else None
    return facts


def merged(base: Any, over: Any) -> Any:
    """Mappings are merged deeply, and a null removes what it lies on."""
    if not isinstance(over, dict):
        return over
    under = base if isinstance(base, dict) else {}
    both = under | {key: merged(under.get(key), value) for key, value in over.items()}
    return {key: value for key, value in both.items() if value is not None}


def as_structured(name: str, value: Any) -> tuple[str, Any] | None:
    """The path and the value of the structured fact, if `name` is a legacy fact that has one."""
    if name in SIZES:
        is_number = isinstance(value, int | float) and abs(value) < 2**50
        return (SIZES[name], round(value * 2**20)) if is_number else None
    return (PATHS[name], value) if name in PATHS else None


def with_structured(facts: dict[str, Any]) -> dict[str, Any]:
    """Adds the structured facts that only legacy ones give."""
    implied: dict[str, Any] = {}
    for path, value in filter(None, (as_structured(*fact) for fact in facts.items())):
        *parents, last = path.split(".")
        holder = implied
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[last] = value
    return dict(_under(implied, facts))


def _under(implied: Any, given: Any) -> Any:
    if not (isinstance(implied, dict) and isinstance(given, dict)):
        return given
    return implied | {key: _under(implied.get(key), value) for key, value in given.items()}


def derived(facts: Mapping[str, Any]) -> dict[str, Any]:
    """The legacy facts that Facter would report beside these."""
    legacy = {name: dig(facts, path) for name, path in PATHS.items()}
    legacy |= {
        name: size / 2**20 for name, path in SIZES.items() if isinstance(size := dig(facts, path), int)
    }
    if dig(facts, "os.family") != "Debian":
        # Elsewhere these need lsb_release, which is rarely installed.
        legacy |= dict.fromkeys(("lsbdistcodename", "lsbdistdescription", "lsbdistid"))
    legacy.update(_of_devices(facts))
    return {name: value for name, value in legacy.items() if value is not None}


def _of_devices(facts: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    if isinstance(interfaces := dig(facts, "networking.interfaces"), dict):
        yield "interfaces", ",".join(sorted(map(str, interfaces)))
        for device, values in interfaces.items():
            for name, key in (*_OF_INTERFACE.items(), ("mtu", "mtu")):
                yield f"{name}_{device}", dig(values, key)
    if isinstance(disks := dig(facts, "disks"), dict):
        yield "blockdevices", ",".join(sorted(map(str, disks)))
        for device, values in disks.items():
            for name, key in (("size", "size_bytes"), ("model", "model"), ("vendor", "vendor")):
                yield f"blockdevice_{device}_{name}", dig(values, key)
    if isinstance(models := dig(facts, "processors.models"), list):
        yield from ((f"processor{number}", model) for number, model in enumerate(models))
    for kind in ("dsa", "ecdsa", "ed25519", "rsa"):
        if isinstance(prints := dig(facts, f"ssh.{kind}.fingerprints"), dict):
            yield f"sshfp_{kind}", "\n".join(map(str, prints.values()))
