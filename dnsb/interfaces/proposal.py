"""How a software offers a lab for code that the user already has: `dnsb init --from`."""

from __future__ import annotations

import os
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any, NamedTuple

from dnsb.core.routes import unrouted
from dnsb.core.words import plural


@cache
def _network_for(home: Path) -> IPv4Network:
    """It follows from the folder, so that labs for different code seldom want the same."""
    number = zlib.crc32(os.fsencode(home))
    return unrouted(IPv4Network(f"10.{200 + number % 40}.{(number >> 8) % 256}.0/24"))


class Existing(NamedTuple):
    """`folder` holds the code, and `home` will hold the lab file. Both are absolute."""

    folder: Path
    home: Path
    # The test suite that the user chose.
    suite: str | None = None
    # Whether the lab may download dependencies from where the code says.
    fetch: bool = False
    # Whether to add variants for every release that the code names and dnsb has.
    all_platforms: bool = False

    @property
    def inet(self) -> IPv4Network:
        """The lab's network, which this computer routes nowhere."""
        return _network_for(self.home)

    def spell(self, path: Path) -> str:
        """`path` as the lab file names it."""
        relative = Path(os.path.relpath(path, self.home)).as_posix()
        return relative if relative.partition("/")[0] in (".", "..") else f"./{relative}"


class VariableText(str):
    """Text that reads `${vars.NAME}`. In any other text, `${` is the user's and gets escaped."""


class OnePerLine(dict[str, Any]):
    """A mapping whose entries get a line each, however long that makes the lab file."""


class Proposal:
    """Builds the lab. A software says what it found, and adds the services and checks that this calls for."""

    def __init__(self, existing: Existing, kind: str, *, roomy: bool = False) -> None:
        """`kind` says what the folder is, such as "a Salt formula"."""
        self.existing = existing
        self.kind = kind
        # Whether the lab file has a line for each rule and check, however long that makes it.
        self.roomy = roomy
        # A sentence each, for the user. One in `missing` names the remedy too.
        self.found: list[str] = []
        self.guessed: list[str] = []
        self.missing: list[str] = []
        # What the code's own test set-up has and the lab leaves out, though it can run without.
        self.omitted: list[str] = []
        # The suite that it follows, if the code has suites.
        self.suite: str | None = None
        # Whether the lab downloads any dependency.
        self.fetches = False
        # The nodes that get `systemd: true`, each with what in the code needs it.
        self.systemd: dict[str, str] = {}
        # Top-level keys. dnsb adds `name`, `inet` and `isolated`, and escapes `${` but in a `VariableText`.
        self.settings: dict[str, Any] = {}
        # The names given to `add_variants`.
        self.variants: list[str] = []
        self._matrix: list[dict[str, Any]] = []
        self._images: dict[str, Any] = {}
        self._services: dict[str, Any] = {}
        self._checks: list[Mapping[str, Any]] = []

    def show(self, path: Path) -> str:
        """`path` as a sentence names it."""
        return self.existing.spell(path).removeprefix("./")

    def add_variants(self, variants: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        """`variants` has the same keys for each name, and its first is the default. Call it once.

        Returns what to write for each key: the value if all variants share it, or else a `VariableText`.
        """
        self.variants = list(variants)
        first, *others = variants.values()
        varying = [key for key in first if any(repr(other[key]) != repr(first[key]) for other in others)]
        if others:
            self._matrix = [
                # A list would multiply the variant.
                {"name": name, **{k: [row[k]] if isinstance(row[k], list) else row[k] for k in varying}}
                for name, row in variants.items()
            ]
        return {key: VariableText(f"${{vars.{key}}}") if key in varying else first[key] for key in first}

    def add_image(self, name: str, software: str, series: str | None = None, **keys: Any) -> str:
        """Returns what a service's `image` is to be: `name`, or just the software if its defaults will do."""
        if not (series or any(keys.values())):
            return software
        ref = f"{software}:{series}" if series else software
        self._images[name] = {
            "ref": VariableText(ref) if isinstance(series, VariableText) else ref,
            **_given(keys),
        }
        return name

    def add_service(self, name: str, image: str, /, **keys: Any) -> None:
        granted = {"systemd": True} if name in self.systemd else {}
        self._services[name] = {"image": image, **_given(keys), **granted}

    def grant_systemd(self, node: str, need: str | None) -> None:
        """`need` is as "a.sls:3 writes a unit", if a line does. Call it before the node is added."""
        if need:
            self.systemd[node] = need

    @property
    def granted(self) -> list[str]:
        """Sentences that say which rights the lab gives the code, and why."""
        if not self.systemd:
            return []
        return [
            *(f"'systemd: true' to {node}, as {need}" for node, need in self.systemd.items()),
            "with that, the capabilities SYS_ADMIN and SYS_PTRACE, and no AppArmor profile",
            "so hostile code could leave its container: read the code first, or remove that key",
        ]

    def add_check(self, *, variant: Sequence[str] = (), **keys: Any) -> None:
        """`variant` names those that run it, if not all do. A check that the lab has already is left out."""
        self.add_step(keys, variant)
        if self._checks[-1] in self._checks[:-1]:
            self._checks.pop()

    def add_step(self, keys: Mapping[str, Any], variant: Sequence[str] = ()) -> None:
        """A check that may come more than once, as a command does."""
        if variant and set(variant) != set(self.variants):
            names = self._shortened(variant)
            keys = {**keys, "variant": names[0] if len(names) == 1 else names}
        self._checks.append(keys)

    def _shortened(self, names: Sequence[str]) -> list[str]:
        """`names`, with a glob for one and all whose names begin with it."""
        words: list[str] = []
        for name in names:
            alike = [other for other in self.variants if other.startswith(name)]
            if not any(fnmatchcase(name, word) for word in words):
                words.append(f"{name}*" if len(alike) > 1 and set(alike) <= set(names) else name)
        return words

    def list_nodes(
        self, nodes: Mapping[str, tuple[Mapping[str, Any], Sequence[str]]], why: str
    ) -> dict[str, Any]:
        """`nodes` has each one's keys and platforms. Returns the keys for the service that holds the code.

        Their check goes first, as it takes seconds. One variant is enough for it.
        """
        if not nodes:
            return {}
        ((common, _),) = Counter(tuple(platforms) for _, platforms in nodes.values()).most_common(1)
        if not all(platforms for _, platforms in nodes.values()):
            common = ()
        entries = OnePerLine(
            (name, {**keys, **({} if tuple(platforms) == common else {"platforms": list(platforms)})})
            for name, (keys, platforms) in nodes.items()
        )
        self.found.append(f"{plural(len(nodes), 'node')} to compile, {why}")
        self.add_step({"compile": "*"}, self.variants[:1])
        self._checks.insert(0, self._checks.pop())
        return _given({"platforms": list(common), "nodes": entries})

    def add_converge(self, nodes: str, ignore: Sequence[str] = (), **keys: Any) -> None:
        """Code for hosts installs packages, so this gives the lab a package cache too."""
        self.settings["package_cache"] = True
        guess = "that the code needs no systemd; if a run fails for want of it, its hint says so"
        if not self.systemd and guess not in self.guessed:
            self.guessed.append(guess)
        self.add_check(converge=nodes, **_given({**keys, "ignore": list(ignore)}))

    @property
    def lab(self) -> dict[str, Any]:
        """The lab file's keys, as plain data."""
        return self.settings | _given(
            {"matrix": self._matrix, "images": self._images, "builds": self._services, "checks": self._checks}
        )


def _given(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value}
