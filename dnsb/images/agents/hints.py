"""Where a node differs from a real host, and that is why code failed, says what to add to the lab."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dnsb.core.model import Lab, Service
from dnsb.core.problems import LabError
from dnsb.core.words import some
from dnsb.images.agents.outside import outside_hint
from dnsb.images.host import REFUSED

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# The words of apt, and of the tools that manage services.
_NO_PACKAGE = (
    r"Unable to locate package|has no installation candidate|Failed to fetch|is outside this isolated lab"
)
_NO_UNIT = r"systemctl|not been booted with systemd|[Pp]rovider systemd|unrecognized service|init script"
_SERVICE = r"\bservice\.(running|enabled)\b|\bService\["
_MOUNTED = r"(?m)^(?=.*Device or resource busy).*?(/etc/(hosts|hostname|resolv\.conf))"
_KERNEL = (
    r"(?m)sysctl: (permission denied|setting key|cannot stat)|sysctl \S+ does not exist|modprobe|modules-load"
    r"|^(?=.*Read-only file system).*(?<!\w)/(proc|sys)/"
)
_NETWORK_KEY = r"""(key ["']?|/proc/sys/)net[./]"""
_MASKED = r"\b((console-getty|systemd-binfmt)\.service|(tmp|dev-hugepages|(proc-)?sys-[\w-]+)\.(auto)?mount)"
# What no container can do, by the words of the tools that try.
_LIMITS = {
    r"\bswap(on|off):": "swap belongs to the host's kernel, so a node cannot change it",
    r"losetup:|set ?up loop device|/dev/(mapper/control|loop-control)": "a node has no block devices",
    r"hwclock:|cannot set date|Failed to set time:": "the clock is the host's, so a node cannot set it",
    r"/dev/net/tun": "this engine lets no node make /dev/net/tun; give it 'devices: [/dev/net/tun]'",
}
_NEEDS_ADMIN = r"mount: .*(permission denied|must be superuser)|you must be root to change the host name"
# How shells and env show the carriage return of a script's line; and how they fail where they do not show it.
_SHOWS_CR = r"(\^M|\\+r|\r)['’]?: (bad interpreter|(command )?not found|No such file)|Illegal option -\s*$"
_NOT_RUN = r"(?i)not found|no such file or directory|203/EXEC|status 127|returned 127"
_PATH = r"(?:salt:/)?/[\w.@+/-]*\w"
# Prints each argument that is a script whose first line ends in CRLF. Salt keeps a copy of what it serves.
_CRLF = r"""cr=$(printf '\r'); for name; do
    case $name in salt://*) places="/var/cache/salt/minion/files/*/${name#salt://}";; *) places=$name;; esac
    for file in $places $(command -v "$name"); do
        [ -f "$file" ] && head -c 256 "$file" | head -n 1 | grep -aq "^#!.*$cr" && echo "$name" && break
    done
done"""
_REFUSED_STEP = r"Failed at step \w+ spawning .*Operation not permitted"


def with_hints(detail: str, lab: Lab, service: Service, running: RunningLab | None = None) -> str:
    """`detail` tells of a run that failed, or that changed what it should not have.

    With `running`, the node is asked about causes that `detail` does not show.
    """
    refused = _ask(running, service.name, ["ls", REFUSED]) if re.search(_NO_PACKAGE, detail) else []
    cause = _packages(detail, lab, service, refused) or outside_hint(detail, lab, service, running)
    hints = [*_hints(detail, service, cause), *_line_ends(detail, running, service.name)]
    return "\n".join([detail, *(f"hint: {hint}" for hint in hints)])


def with_script_hints(detail: str, running: RunningLab, node: str, command: str = "") -> str:
    """For a command that failed."""
    lab, said = running.lab, f"{command}\n{detail}"
    cause = _packages(detail, lab, lab.services[node], []) or outside_hint(
        said, lab, lab.services[node], running
    )
    hints = filter(None, (cause, *_line_ends(detail, running, node)))
    return "\n".join([detail, *(f"hint: {hint}" for hint in hints)])


def _ask(running: RunningLab | None, node: str, argv: list[str]) -> list[str]:
    try:
        return running.exec(node, argv, timeout=10).stdout.split() if running else []
    except LabError:
        # The node has stopped, and the failure says so.
        return []


def _line_ends(detail: str, running: RunningLab | None, node: str) -> Iterator[str]:
    scripts = []
    if re.search(_NOT_RUN, detail) or re.search(_SHOWS_CR, detail, re.M):
        names = {*re.findall(_PATH, detail), *re.findall(r": ([\w.+-]+): not found", detail)}
        scripts = _ask(running, node, ["sh", "-c", _CRLF, "sh", *sorted(names)[:100]])
    if scripts or re.search(_SHOWS_CR, detail, re.M):
        yield f"CRLF line ends keep {some(scripts) or 'a script'} from running on Linux; save with LF"


def _hints(detail: str, service: Service, cause: str) -> Iterator[str]:
    """`cause` says what kept it from downloading."""
    if cause:
        yield cause
    # A service whose package could not be installed fails for that reason alone.
    elif not service.systemd and re.search(f"{_NO_UNIT}|{_SERVICE}", _causes(detail)):
        yield f"'{service.name}' has no init system; if the code expects one, give it 'systemd: true'"
    if busy := re.search(_MOUNTED, detail):
        remedy = "" if service.systemd else f"; with 'systemd: true', '{service.name}' has a file of its own"
        yield f"Docker mounts {busy[1]}, so it can be edited but not replaced{remedy}"
    if re.search(_KERNEL, detail) and re.search(_NETWORK_KEY, detail) and not service.systemd:
        yield f"with 'systemd: true', '{service.name}' can change the settings of its own network"
    elif re.search(_KERNEL, detail):
        yield "a node shares the host's kernel: it loads no modules, and sets only its own network's sysctls"
    if "masked" in detail and (unit := re.search(_MASKED, detail)):
        yield f"dnsb masks {unit[1]}, which would take the container's terminal, /tmp or a part of the host"
    if re.search(_NEEDS_ADMIN, detail) and not service.systemd:
        yield f"'{service.name}' can mount and set its host name only with 'systemd: true'"
    yield from (hint for words, hint in _LIMITS.items() if re.search(words, detail))
    if re.search(_REFUSED_STEP, detail):
        yield f"the unit needs a capability that '{service.name}' lacks; name it under 'cap_add'"


def _causes(detail: str) -> str:
    return "\n".join(line for line in detail.splitlines() if not line.lstrip().startswith("skipped"))


def _packages(detail: str, lab: Lab, service: Service, refused: list[str]) -> str:
    if lab.package_cache == "offline" and re.search(f"{_NO_PACKAGE}|offline mode", detail):
        return "offline, the cache has only what was fetched before; run once with 'package_cache: true'"
    if not lab.isolated:
        return ""
    if service.isolated and not lab.package_cache and re.search(_NO_PACKAGE, detail):
        return "an isolated lab cannot download; add 'package_cache: true' at the top of the lab file"
    if moved := re.findall(r"Redirected to (\S+), which package_sources lacks", detail):
        hosts = some(list(dict.fromkeys(moved)))
        return f"a repository redirects to {hosts}; name that under 'package_sources' too"
    said = re.findall(r"dnsb: (\S+) is outside|(http://\S+)\s+403\b", detail)
    if outside := list(dict.fromkeys([*map("".join, said), *refused])):
        return f"the package cache refused {some(outside)}; name its repository under 'package_sources'"
    return ""
