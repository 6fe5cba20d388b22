"""Picks the cause out of what Compose or an image build printed, and gives the remedy."""

from __future__ import annotations

import re
from collections.abc import Sequence

from dnsb.core.problems import LabError, error
from dnsb.core.words import quoted
from dnsb.images.platforms import debian

_SHOWN_LINES = 20
_WIDEST_STEP = 200
_REMEDIES = {
    r"port is already allocated|bind: address already in use|ports are not available": (
        "a published port is busy: stop what holds it, or change the host's side of 'ports'"
    ),
    r"Pool overlaps": "the subnet overlaps another Docker network: choose another 'inet'",
    r"no space left on device": "Docker's disk is full: 'dnsb clean --all' removes dnsb's unused images",
    r"407 +Proxy Auth|tunnel failed, response 407": "the proxy wants a login: write it as http://USER:PASSWORD@HOST:PORT",
    r"Get \"?https://registry": "the engine pulls images itself: behind a proxy, set that in its daemon.json",
    r"Temporary failure resolving|Could not resolve": (
        "the image build cannot reach its packages: set 'mirror', or try DNSB_BUILD_NETWORK=host"
    ),
    r"CERTIFICATE_VERIFY_FAILED|certificate is NOT trusted": (
        "the image build does not trust its package source: name your CA file in DNSB_CA_BUNDLE"
    ),
    **debian.BUILD_REMEDIES,
    r"attaching to network failed": (
        "Swarm gave no address: another container holds it, or the machine has lost its manager; "
        "'dnsb doctor' looks at the swarm"
    ),
    r"KeyError: 'ContainerConfig'": "Compose 1 cannot recreate a service on this engine: install the plugin",
}
# Compose tells each step of each container, which would bury the cause.
_CHATTER = r"(Container|Network|Volume) \S+ +[A-Z][a-z]+$|(Creating|Starting|Recreating) \S+ +\.\.\.( done)?$"


def failure(doing: str, printed: Sequence[str]) -> LabError:
    lines = [line for line in printed if not re.match(_CHATTER, line)]
    step, said = _failed_step(lines) or ([], lines[-_SHOWN_LINES:])
    output = "\n".join(said)
    hint = next((text for pattern, text in _REMEDIES.items() if re.search(pattern, output, re.I)), None)
    return error(f"{doing} failed:{quoted([*step, *said[-_SHOWN_LINES:]])}", hint=hint)


def _failed_step(lines: Sequence[str]) -> tuple[list[str], list[str]] | None:
    """BuildKit numbers each step's lines, and ends with a summary that repeats the Dockerfile."""
    number = next((match[1] for line in lines if (match := re.match(r"(#\d+ )ERROR: ", line))), None)
    if number is None:
        return None
    step_lines = [line.removeprefix(number) for line in lines if line.startswith(number)]
    titles = [" ".join(line.split())[:_WIDEST_STEP] for line in step_lines if line.startswith("[")]
    said = (re.sub(r"^\d+\.\d+( |$)", "", line) for line in step_lines if not line.startswith(("[", "...")))
    return titles[-1:], [re.sub(r'^ERROR: process ".*" did', "it did", line) for line in said if line]
