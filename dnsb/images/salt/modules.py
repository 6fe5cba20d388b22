"""Finds an `ext_pillar` or `master_tops` module that is not there, and says why."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from dnsb.core.model import Service
from dnsb.core.paths import TEMPLATES
from dnsb.core.problems import LabError, Problem, error, position
from dnsb.core.values import Map, listed
from dnsb.images.salt import removed_modules
from dnsb.images.salt.options import salt_options
from dnsb.images.salt.trees import roots
from dnsb.images.salt.warm import python_of

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_SETTINGS = ("ext_pillar", "master_tops")


def own_modules(running: RunningLab, server: Service) -> set[str]:
    """The kinds of module that the state tree brings with it, such as "grains" for `_grains`."""
    inputs = running.context.inputs
    return {
        match[1]
        for environment in salt_options(server).states
        for root in roots(server, "states", environment, inputs)
        for path in root.files(inputs)
        if (match := re.match(r"_(\w+)/.*\.py$", path))
    }


def check_tops(running: RunningLab, server: Service) -> None:
    """Of a missing `master_tops` module, Salt does not even log a word."""
    tops = salt_options(server).config.get("master_tops") or ()
    if any(name != "ext_nodes" for name in tops) or _has_own_settings(server):
        check_modules(running, server)


def _has_own_settings(server: Service) -> bool:
    return "/etc/salt" in str([server.files, server.volumes, server.mounts])


def check_modules(running: RunningLab, server: Service) -> None:
    native = salt_options(server).config
    if not any(native.get(setting) for setting in _SETTINGS) and not _has_own_settings(server):
        return
    role = "master" if "master" in server.roles else "minion"
    script = (TEMPLATES / "salt" / "missing_modules.py").read_bytes()
    result = running.exec(server.name, [python_of(running, server), "-", role], stdin=script)
    if result.code:
        said = result.stderr.strip().rpartition("\n")[2]
        raise error(f"Salt cannot load its settings on '{server.name}': {said}")
    if missing := json.loads(result.stdout.splitlines()[-1]):
        raise LabError(_problem(server, native, *each) for each in missing)


def _problem(server: Service, native: Map, setting: str, name: str, reason: str | None) -> Problem:
    message = f"Salt {server.image.version} on '{server.name}' has no {setting} module '{name}'"
    hint = "check the name, or name the package that it needs under the image's 'pip'"
    if removed_modules.lacks(server.image.version, "pillar", name) and setting == "ext_pillar" and not reason:
        hint = removed_modules.REMEDY
    at = next((key for key in _keys(listed(native.get(setting))) if key == name), None)
    return Problem("error", f"{message}: {reason}" if reason else message, position(at), hint)


def _keys(entries: Iterable[object]) -> Iterable[str]:
    return (key for entry in entries if isinstance(entry, dict) for key in entry)
