"""Where a node differs from a real host, and that is why code failed, says what to add to the lab."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dnsb.core.model import Lab, Service

# The words of apt, of resolvers, and of the tools that manage services.
_NO_PACKAGE = (
    r"Unable to locate package|has no installation candidate|Failed to fetch|is outside this isolated lab"
)
_NO_NAME = r"Temporary failure (resolving|in name resolution)|Could not resolve|Name or service not known"
_NO_UNIT = r"systemctl|not been booted with systemd|[Pp]rovider systemd|unrecognized service|init script"
_SERVICE = r"\bservice\.(running|enabled)\b|\bService\["
_MOUNTED = r"(?m)^(?=.*Device or resource busy).*?(/etc/(hosts|hostname|resolv\.conf))"
_KERNEL = (
    r"(?m)sysctl: (permission denied|setting key)|modprobe|^(?=.*Read-only file system).*(?<!\w)/(proc|sys)/"
)
_REFUSED_STEP = r"Failed at step \w+ spawning .*Operation not permitted"


def with_hints(detail: str, lab: Lab, service: Service) -> str:
    """`detail` tells of a run that failed, or that changed what it should not have."""
    return "\n".join([detail, *(f"hint: {hint}" for hint in _hints(detail, lab, service))])


def _hints(detail: str, lab: Lab, service: Service) -> Iterator[str]:
    if cause := _packages(detail, lab):
        yield cause
    # A service whose package could not be installed fails for that reason alone.
    elif not service.systemd and re.search(f"{_NO_UNIT}|{_SERVICE}", _causes(detail)):
        yield f"'{service.name}' has no init system; if the code expects one, give it 'systemd: true'"
    if busy := re.search(_MOUNTED, detail):
        remedy = "" if service.systemd else f"; with 'systemd: true', '{service.name}' has a file of its own"
        yield f"Docker mounts {busy[1]}, so it can be edited but not replaced{remedy}"
    if re.search(_KERNEL, detail):
        yield "a node shares the host's kernel, so it cannot load modules or change the kernel's settings"
    if re.search(_REFUSED_STEP, detail):
        yield f"the unit needs a capability that '{service.name}' lacks; name it under 'cap_add'"


def _causes(detail: str) -> str:
    return "\n".join(line for line in detail.splitlines() if not line.lstrip().startswith("skipped"))


def _packages(detail: str, lab: Lab) -> str:
    if lab.package_cache == "offline" and re.search(f"{_NO_PACKAGE}|offline mode", detail):
        return "offline, the cache has only what was fetched before; run once with 'package_cache: true'"
    if not lab.isolated:
        return ""
    if not lab.package_cache and re.search(_NO_PACKAGE, detail):
        return "an isolated lab cannot download; add 'package_cache: true' at the top of the lab file"
    if outside := re.search(r"dnsb: (\S+) is outside", detail):
        return f"the package cache does not reach {outside[1]}; name its repository under 'package_sources'"
    if re.search(_NO_NAME, detail):
        return "an isolated lab reaches no outside host, but for 'package_cache' and its 'package_sources'"
    return ""
