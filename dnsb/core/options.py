"""How to build, as the flags give it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from dnsb.core import limits
from dnsb.core.inputs import Inputs
from dnsb.core.paths import absolute


class Options(NamedTuple):
    # The project's own folder, in place of output/NAME.
    output: Path | None = None
    # Where relative paths start, in place of the lab file's folder.
    workdir: Path | None = None
    # A glob. The first variant that matches is built; by default, the first of all.
    variant: str | None = None
    # For a `rebuild` step: values in place of the lab's own `vars`.
    vars: Mapping[str, str] = {}
    # For the test of an upgrade: what ends the lab's name, and whether it needs another network than `inet`.
    suffix: str = ""
    other_network: bool = False
    # The working tree's lab file, if what is built is an earlier commit's.
    stands_for: Path | None = None
    force: bool = False
    trust_scripts: bool = False
    script_seconds: float = limits.SCRIPT_SECONDS
    script_mib: int = limits.SCRIPT_MIB
    # Unix time, in place of the clock's.
    now: int | None = None
    # The caller's own record, to learn what a build read even if it fails.
    inputs: Inputs | None = None
    say: Callable[[str], None] = lambda text: None
    progress: Callable[[str, int, int], None] = lambda doing, done, total: None

    def root(self, lab: Path) -> Path:
        return absolute(self.workdir or lab.parent)

    def project(self, lab: Path, name: str) -> Path:
        return absolute(self.output) if self.output else self.root(lab) / "output" / name
