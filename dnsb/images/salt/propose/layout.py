"""Where a repository keeps its states, its pillar and its master's settings."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from dnsb.images.salt.propose.reading import files_below, read, subfolders

_DEPTH = 4
_FORMULAS = re.compile(r"vendor|formulas?|.*-formula")
_ASIDE = re.compile(rf"tests?|docs?|examples?|reactors?|{_FORMULAS.pattern}")
_STATE = re.compile(r"^\s+[a-z_]+\.[a-z_]+:?\s*(\[.*)?$|^\s+- (installed|managed|running)$", re.MULTILINE)
_MASTER_FILES = ("master", "master.conf", "master.yml", "master.yaml", "fileserver.conf", "master.d/*.conf")
_MINION_FILES = ("minion", "minion.conf", "minion.d/*.conf")


class RepositoryLayout(NamedTuple):
    # The folders that hold the two top files.
    states: Path
    pillar: Path | None
    # The files of settings, in the order that Salt reads them.
    master: list[Path]
    minion: list[Path]


def find_layout(folder: Path) -> RepositoryLayout | None:
    """None if there is no top file for states."""
    folders = [folder]
    for each in folders:
        if len(each.relative_to(folder).parts) < _DEPTH:
            folders += [inner for inner in subfolders(each) if not _ASIDE.fullmatch(inner.name)]
    tops = sorted((each for each in folders if (each / "top.sls").is_file()), key=_rank)
    pillars = [each for each in tops if "pillar" in str(each.relative_to(folder.parent)).lower()]
    if pillars == tops:
        # The word is in the name of the repository itself.
        pillars = [each for each in tops if "pillar" in str(each.relative_to(folder)).lower()]
    states = next((each for each in tops if each not in pillars and has_states(each)), None)
    states = states or next((each for each in tops if each not in pillars), None)
    if states is None:
        return None
    beside = [states.parent / name for name in ("pillar", "pillars")] if states == folder else []
    pillar = next((each for each in (*pillars, *beside) if (each / "top.sls").is_file()), None)
    # Where several folders have settings, the one nearest the top wins.
    homes = [
        each
        for each in reversed(folders)
        if not each.is_relative_to(states) or each == folder or each.name in ("etc", "config")
    ]
    master, minion = (
        [path for name in names for each in homes for path in sorted(each.glob(name)) if path.is_file()]
        for names in (_MASTER_FILES, _MINION_FILES)
    )
    return RepositoryLayout(states, pillar, list(dict.fromkeys(master)), minion)


def spare_pillars(folder: Path) -> list[Path]:
    """Pillars with a top file where `find_layout` does not look: in hidden folders, tests and examples."""
    folders = [folder]
    for each in folders:
        if len(each.relative_to(folder).parts) < _DEPTH:
            folders += [
                inner for inner in subfolders(each, hidden=True) if not _FORMULAS.fullmatch(inner.name)
            ]
    named = (each for each in folders if "pillar" in str(each.relative_to(folder)).lower())
    return [each for each in named if (each / "top.sls").is_file()]


def _rank(folder: Path) -> tuple[int, bool]:
    return len(folder.parts), folder.name != "base"


def has_states(folder: Path) -> bool:
    return any(_STATE.search(read(path)) for path in files_below(folder, ".sls"))
