"""Zones that their server signs by itself. They join the lab's chain, since dnsb knows their keys.

A parent's DS is made in the build, before any server runs. So dnsb makes the keys that the zone's policy
calls for, and the server finds them at its start, as one in production would find its own.
"""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb import images
from dnsb.context import Context
from dnsb.core.files import File
from dnsb.core.model import Service
from dnsb.core.problems import LabError, Pos, Problems, Source
from dnsb.core.values import flag
from dnsb.images.dns.config import fragments, signing_policies
from dnsb.images.dns.config.bind_parser import Unreadable
from dnsb.images.dns.config.merge import dotted
from dnsb.images.dns.config.signing_policies import SigningPolicy
from dnsb.images.dns.config.start_script import StartScript
from dnsb.images.dns.config.user_config import EXTRA, UserConfig, within
from dnsb.images.dns.config.view import ETC, SECRETS, WORK
from dnsb.images.dns.options import dns_options, has_user_config
from dnsb.images.dns.zones import zonefile
from dnsb.images.dns.zones.names import plain
from dnsb.images.dns.zones.published import ServerKeys
from dnsb.images.dns.zones.zone import Hierarchy, Zone

if TYPE_CHECKING:
    from dnsb.images.dns.dnssec.keys import Key, WantedKey

_READERS = {"bind": signing_policies.of_bind, "knot": signing_policies.of_knot}
_SIGNS = re.compile(r"dnssec-policy|auto-dnssec|dnssec-signing")


class SelfSigned(NamedTuple):
    policy: SigningPolicy
    keys: list[Key]
    # The job of each of `keys`, if dnsb made them.
    jobs: list[str]
    at: Pos | None
    # Whether the server signs the zone file that dnsb writes.
    takes_ds: bool


def by_zone(hierarchy: Hierarchy, context: Context) -> dict[Zone, ServerKeys]:
    """For `publish`. A zone that no rule names is known here by its name alone."""
    found = {}
    for server, zones in context.shared(_self_signed).items():
        for policy, keys, _, at, takes_ds in zones:
            known = hierarchy.servers[server].zones.get(policy.zone)
            takes_ds &= known is not None and known.verbatim is None
            zone = known or Zone(policy.zone, server, at)
            # Its server raises the serial as it signs, so a reload could not be awaited.
            zone.sound = False
            found[zone] = ServerKeys([key.dnskey.to_text() for key in keys], takes_ds)
    return found


def _self_signed(context: Context) -> dict[str, list[SelfSigned]]:
    found = {}
    for service in context.lab.services.values():
        written = dns_options(service).dnssec if service.software in _READERS else "false"
        if has_user_config(service) and (not isinstance(written, str) or flag(written)):
            # Mistakes in the config are reported when its server is described.
            with suppress(LabError, Unreadable):
                found[service.name] = list(_zones_of(service, context))
    return found


def _zones_of(service: Service, context: Context) -> Iterator[SelfSigned]:
    assert service.software
    software: Any = images.software(service.software)
    lenient = Context(context.lab, Problems(), context.inputs, context.state, context.now)
    user_config = UserConfig(service, lenient, context.user_files(service), software.dialect)
    parts = fragments.sort(user_config, software.mains(context), software.stock(service))
    if not any(_SIGNS.search(user_config.text(path)) for path in (*user_config.configs, EXTRA)):
        return
    for policy in _READERS[service.software](user_config, parts):
        own = _own_keys(user_config, policy) if service.software == "bind" else []
        at = user_config.pos(policy.at.path, policy.at.start)
        takes_ds = policy.file.startswith(f"{ETC}/zones/") and not user_config.find(policy.file)
        if why := policy.obstacle or ("" if own else _why_not_made(user_config, policy)):
            message = f"{plain(policy.zone)} stays out of the lab's chain of trust: {why}"
            hint = f"if that is meant, give '{service.name}' the key 'dnssec: false'"
            context.problems.warn(message, at, hint)
        elif own:
            yield SelfSigned(policy, own, [], at, takes_ds)
        else:
            from dnsb.images.dns.dnssec.keys import make

            wanted = _wanted(policy)
            made = make(wanted, context)
            yield SelfSigned(
                policy, [made[key] for key in wanted], [key.job for key in policy.keys], at, takes_ds
            )


def _wanted(policy: SigningPolicy) -> list[WantedKey]:
    from dnsb.images.dns.dnssec.keys import WantedKey

    return [
        WantedKey(policy.zone, key.algorithm, key.job != "zsk", f"policy:{number}", key.bits)
        for number, key in enumerate(policy.keys)
    ]


def _folder(user_config: UserConfig, policy: SigningPolicy) -> str:
    """Where BIND looks for keys among the user's files."""
    directory = next(iter(user_config.directories()), posixpath.dirname(user_config.main or "/tmp/"))
    return posixpath.normpath(posixpath.join(directory, policy.folder))


def _own_keys(user_config: UserConfig, policy: SigningPolicy) -> list[Key]:
    from dnsb.images.dns.dnssec.keys import public_keys

    start = f"{_folder(user_config, policy)}/K{policy.zone}+"
    files = (
        Source(path, user_config.text(path))
        for path in sorted(user_config.placed)
        if path.startswith(start) and path.endswith(".key") and f"{path[:-4]}.private" in user_config.placed
    )
    records = (record for file in files for record in zonefile.read(file, ".", user_config.context))
    return public_keys(record.data for record in records if record.kind == "DNSKEY")


def _why_not_made(user_config: UserConfig, policy: SigningPolicy) -> str:
    start = StartScript(user_config)
    if not policy.keys:
        return "it has no keys, and 'auto-dnssec' makes none"
    if not all(key.kind for key in _wanted(policy)):
        return "dnsb makes no keys of its algorithm and size"
    if start.obstacle or not user_config.service.image.generated:
        return f"dnsb cannot give its server keys, since that has its own '{start.obstacle or 'image'}'"
    folder = _folder(user_config, policy)
    is_closed = policy.folder.startswith("/") and not start.can_write(folder)
    if user_config.service.software == "bind" and (is_closed or within(folder, user_config.passed)):
        return f"dnsb cannot put keys into {folder}"
    return ""


def give_keys(user_config: UserConfig, values: Mapping[str, Any], start: StartScript) -> None:
    """Has the start script put dnsb's keys where the server looks. `values` are those of its templates."""
    context, commands = user_config.context, []
    for policy, keys, jobs, *_ in context.shared(_self_signed).get(user_config.service.name, ()):
        from dnsb.images.dns.dnssec import key_files

        is_copied = any(dotted(zone.name) == policy.zone for zone in start.live)
        if policy.file_at and within(policy.file, [ETC]) and not (is_copied or start.obstacle):
            link = f"{WORK}/signed/{posixpath.basename(policy.file)}"
            start.writable(posixpath.dirname(link))
            commands.append(shlex.join(["ln", "-sf", policy.file, link]))
            why = "BIND writes the signed zone beside its file, and that folder is read-only"
            user_config.replace(policy.file_at, f'file "{link}";', why=why)
        for number, (key, job) in enumerate(zip(keys, jobs, strict=False)):
            if user_config.service.software == "bind":
                folder = posixpath.normpath(posixpath.join(values["directory"], policy.folder))
                for name, text in key_files.for_bind(policy.zone, key, job, context).items():
                    start.seed(f"{folder}/{name}", File(text.encode(), 0o600))
            else:
                path = f"{SECRETS}/dnssec/{policy.zone.replace('/', '+')}{number}.pem"
                start.secret(path, key_files.as_pem(key), "dnssec")
                argv = ["keymgr", "-c", f"{ETC}/knot/knot.conf", policy.zone, "import-pem", path]
                commands.append(shlex.join([*argv, *key_files.for_keymgr(key, job)]))
            why = "the lab's chain of trust needs the zone's keys before the server starts"
            user_config.note(f"a {job.upper()} for {plain(policy.zone)}", policy.at, why=why)
    if commands:
        start.steps["first_commands"] = commands
