"""Finds dnsb's platforms for the systems that metadata.json, Onceover and Kitchen name."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from dnsb.images.agents.listed import PLATFORMS
from dnsb.images.platforms.releases import release_named
from dnsb.interfaces.proposal import Proposal

# The release that stands for a system, where the code names none.
USUAL = ("debian-12", "ubuntu-24.04", "rocky-9", "alma-9", "fedora-43", "opensuse-15", "windows-2022")
_SYSTEMS = {
    "rocky": "rocky",
    "alma": "alma",
    "fedora": "fedora",
    "opensuse|leap": "opensuse",
    "windows|win(?=[-_]?\\d)": "windows",
}
# Other systems of a family, with the same release numbers.
_RELATIVES = {"red ?hat|rhel|centos|oracle|scientific|el(?=[-_]?\\d)": "rocky", "sles|sled|suse": "opensuse"}
_RELEASE = re.compile(r"(?:linux|os|server|stream|leap|[-_:/ ])*(\d+)")


class _System(NamedTuple):
    name: str
    # Empty for any.
    release: str
    is_relative: bool = False

    @property
    def platform(self) -> str:
        return f"{self.name}-{self.release}" if self.release else self.nearest

    @property
    def nearest(self) -> str:
        if not self.release:
            return next(name for name in USUAL if name.startswith(self.name))
        ours = (name for name in PLATFORMS if name.startswith(self.name))
        return min(ours, key=lambda name: abs(float(name.partition("-")[2]) - float(self.release)))


def is_known_system(name: str) -> bool:
    return _system(name) is not None


def _system(name: str) -> _System | None:
    if release := release_named(name):
        system, _, number = release.partition(":")
        return _System(system, number)
    name = name.lower()
    for words, system in (_SYSTEMS | _RELATIVES).items():
        if (word := re.search(f"(?<![a-z])(?:{words})", name)) and "tumbleweed" not in name:
            digits = _RELEASE.match(name, word.end())
            number = digits[1] if digits else ""
            # Kitchen writes Leap 15.5 as 155.
            return _System(system, number[:2] if system == "opensuse" else number, words in _RELATIVES)
    return None


def platforms_for(names: Iterable[str], source: str, proposal: Proposal) -> dict[str, str]:
    """By each name that has one. Says which have a stand-in, and which are left out."""
    systems = {name: _system(name) for name in names}
    known = {name: system for name, system in systems.items() if system}
    chosen = {name: system.platform for name, system in known.items() if system.platform in PLATFORMS}
    # A system of which dnsb has no named release is still better tried on another than not at all.
    covered = {known[name].name for name in chosen}
    chosen |= {name: system.nearest for name, system in known.items() if system.name not in covered}
    stand_ins: dict[str, list[str]] = {}
    for name, platform in chosen.items():
        if known[name].is_relative or platform != known[name].platform:
            stand_ins.setdefault(platform, []).append(name)
    if chosen:
        proposal.found.append(f"the platforms {', '.join(dict.fromkeys(chosen.values()))}, in {source}")
    proposal.guessed += (f"{ours} for {', '.join(named)} of {source}" for ours, named in stand_ins.items())
    if left := [name for name in systems if name not in chosen]:
        proposal.omitted.append(
            f"compiles for {', '.join(left)} of {source}, which dnsb lacks: "
            "'platforms' also takes a file of facts or grains"
        )
    return chosen
