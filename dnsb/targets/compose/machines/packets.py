"""Tries whether packets pass between a lab's machines. Swarm makes an overlay even where none can."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from secrets import token_hex

from docker.errors import APIError

from dnsb.core.blueprint import Blueprint, ProjectSpec
from dnsb.core.parallel import in_parallel
from dnsb.core.paths import TEMPLATES
from dnsb.core.problems import LabError, Problem, position
from dnsb.core.words import some
from dnsb.images.platforms.debian import BOOKWORM
from dnsb.runtime.base import Helper
from dnsb.targets.compose.engine.client import Engine, Unreachable, remove_container
from dnsb.targets.compose.engine.execute import execute
from dnsb.targets.compose.engine.helpers import start_helper
from dnsb.targets.compose.engine.images import has_image
from dnsb.targets.compose.engine.listing import read_network
from dnsb.targets.compose.generate.networks import ENCRYPTED
from dnsb.targets.compose.machines import swarm
from dnsb.targets.compose.machines.image_transfer import ImageTransfer
from dnsb.targets.compose.machines.machine import MachineRuntime

_TRIAL = "dnsb.trial"
_PORTS = "7946/tcp, 7946/udp and 4789/udp must be open between them, for packets of full size"
_IPSEC = "each kernel needs IPsec (ESP with AES-GCM), and IP protocol 50 must be open between the machines"
_OPT_OUT = "on a network that you trust, write 'encrypted: false' at the top of the lab file"
_MAY_NOT_ENCRYPT = (((1,), (20, 10, 24)), ((23,), (23, 0, 3)))


def require_encryption(
    members: Sequence[MachineRuntime], images: ImageTransfer, blueprint: Blueprint
) -> None:
    """Before an encrypted lab gets a new overlay, or takes a machine into use."""
    if not blueprint.lab.encrypted:
        return
    wanted, infos = blueprint.wanted, {}
    for member in members:
        with member.naming_machine():
            infos[member.engine] = member.api.info()
    manager = swarm.manager_among(infos)
    assert manager, "`prepare` has looked"
    with manager.watched():
        has_overlay = any(
            read_network(overlay).config == wanted.networks[overlay["Name"]].config
            for overlay in swarm.overlays(manager, wanted.name)
            if overlay["Name"] in wanted.networks
        )
    if has_overlay and not any(_is_new(member, wanted) for member in members):
        return
    if problems := blocked(members, manager, images, blueprint):
        raise LabError(problems)


def _is_new(member: MachineRuntime, wanted: ProjectSpec) -> bool:
    with member.naming_machine():
        return bool(member.share_of(wanted).containers) and not member.instances()


def blocked(
    members: Sequence[MachineRuntime], manager: Engine, images: ImageTransfer, blueprint: Blueprint
) -> list[Problem]:
    lab, wanted = blueprint.lab, blueprint.wanted
    if lab.encrypted and (outdated := list(filter(None, map(_cannot_be_trusted, members)))):
        return outdated
    tags = {member: _image_on(member, wanted) for member in members}
    images.send({member.engine: [tag] for member, tag in tags.items()})
    faults = []
    if lab.encrypted:
        try:
            faults = _try(tags, manager, wanted.name, encrypted=True)
        except Unreachable:
            raise
        except LabError as failure:
            # Some engines refuse such a network, where others drop its packets.
            faults = [problem.message for problem in failure.problems]
        if not faults:
            return []
    # This trial carries nothing of the lab's. It tells a closed port from a kernel that cannot encrypt.
    if silent := _try(tags, manager, wanted.name, encrypted=False):
        return [Problem("error", fault, None, _PORTS) for fault in silent]
    if not faults:
        return []
    message = f"packets pass between the machines only without encryption; with it, {faults[0]}"
    return [Problem("error", message, position(lab.doc.key("machines")), f"{_IPSEC}; {_OPT_OUT}")]


def _cannot_be_trusted(member: MachineRuntime) -> Problem | None:
    """Its packets would pass the trial: see CVE-2023-28841."""
    with member.naming_machine():
        version = member.version
    if not any(first <= version.version < fixed for first, fixed in _MAY_NOT_ENCRYPT):
        return None
    message = f"'{member.machine}' runs {version}, which may send an encrypted network's packets in the clear"
    return Problem("error", message, None, f"upgrade it to 20.10.24, 23.0.3 or later; {_OPT_OUT}")


def _try(tags: dict[MachineRuntime, str], manager: Engine, lab: str, *, encrypted: bool) -> list[str]:
    """On a network of its own, a container on each machine calls all the others."""
    name, script = f"dnsb-tool-{token_hex(6)}", (TEMPLATES / "machines/echo.pl").read_text()
    members = list(tags)
    with ExitStack() as stack, manager.watched():
        # Those that a killed command left.
        for earlier in manager.api.networks(filters={"label": f"{_TRIAL}={lab}"}):
            with suppress(APIError):
                manager.api.remove_network(earlier["Id"])
        options = {ENCRYPTED: "true"} if encrypted else None
        made = manager.api.create_network(
            name, "overlay", options, internal=True, labels={_TRIAL: lab}, attachable=True
        )
        stack.callback(swarm.remove_overlay, manager, made["Id"], [member.engine for member in members])

        def listen(member: MachineRuntime) -> tuple[str, str]:
            with member.naming_machine():
                helper = Helper("doctor", tags[member], ["perl", "-e", script])
                key = start_helper(member.api, lab, helper, host={"network_mode": name})
                stack.callback(_discard, member, key)
                networks = member.api.inspect_container(key)["NetworkSettings"]["Networks"]
                return key, networks[name]["IPAddress"]

        ends = dict(zip(members, in_parallel(listen, members), strict=True))
        machines = {address: member.machine for member, (_, address) in ends.items()}

        def call(member: MachineRuntime) -> list[str]:
            with member.naming_machine():
                result = execute(member.engine, ends[member][0], ["perl", "-e", script, *machines], None, 60)
            return [machine for address, machine in machines.items() if address not in result.stdout.split()]

        return [
            f"no packet comes back to '{member.machine}' from {some(silent)}"
            for member, silent in zip(members, in_parallel(call, members), strict=True)
            if silent
        ]


def _image_on(member: MachineRuntime, wanted: ProjectSpec) -> str:
    with member.naming_machine():
        return tag if has_image(member.api, tag := member.tool_image(wanted)) else BOOKWORM


def _discard(member: MachineRuntime, key: str) -> None:
    with suppress(LabError), member.naming_machine():
        remove_container(member.api, key)
