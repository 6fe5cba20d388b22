"""A lab for a formula that has no Kitchen file: one masterless host."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from dnsb.core.problems import error
from dnsb.core.words import some
from dnsb.images.salt.propose.code import all_sls, find_sls, root_at
from dnsb.images.salt.propose.proposal import SaltProposal
from dnsb.images.salt.propose.reading import files_below, loose_mapping, read, subfolders
from dnsb.images.salt.trees import Root
from dnsb.interfaces.proposal import Existing, Proposal

_NOT_STATES = re.compile(r"_.*|tests?|docs?|examples?|pillars?|metadata|debian")
_UNDOES = re.compile(r"clean|remove|absent|purge|uninstall|disable|stop|(^|\.)_|(^|\.)(map|macros?)$")
_TEST_PILLARS = ("test/salt/pillar/default.sls", "test/salt/default/pillar/*.sls", "test*/pillar/default.sls")


def formula_name(folder: Path) -> str | None:
    """The name of its states, or None if the folder has none."""
    stem = re.sub(r"^(salt-)?formula-|-formula(-.*)?$", "", folder.name)
    if (folder / "init.sls").is_file():
        return stem.replace(".", "_")
    inner = [path for path in subfolders(folder) if not _NOT_STATES.fullmatch(path.name)]
    names = [path.name for path in inner if any(path.glob("*.sls")) or any(path.glob("*/init.sls"))]
    said = loose_mapping(folder / "FORMULA")
    likely = (said.get("top_level_dir"), said.get("name"), stem, stem.replace("-", "_"))
    sure = [name for name in names if (folder / name / "init.sls").is_file()]
    loose = [
        path.stem for path in sorted(folder.glob("*.sls")) if not path.stem.startswith(("pillar", "top"))
    ]
    direct = [name for name in names if any((folder / name).glob("*.sls"))]
    return next((str(name) for name in likely if name in names), next(iter(sure + direct + loose), None))


def propose_formula(existing: Existing) -> Proposal:
    proposal, folder = SaltProposal(existing, "a Salt formula"), existing.folder
    name = formula_name(folder) or ""
    roots = [root_at(folder, name if (folder / "init.sls").is_file() else "")]
    for other in re.findall(r"[\w-]+", str(loose_mapping(folder / "FORMULA").get("dependencies") or "")):
        if other != "None":
            proposal.depend(roots, other.removesuffix("-formula"), "FORMULA")
    top = own_states(proposal, roots[:1], name)
    proposal.follow(roots, top, name)
    salt = {"states": proposal.spell_states(roots), "top": top, **_own_pillar(proposal, roots[0], name)}
    proposal.grant_systemd("host", proposal.systemd_need(roots, top))
    proposal.add_nodes({"host": {"ref": "std:masterless", "salt": salt}}, "host")
    return proposal


def own_states(proposal: SaltProposal, roots: list[Root], name: str) -> list[str]:
    if find_sls(roots, name):
        proposal.guessed.append(f"the state '{name}', as no Kitchen suite or top file names one")
        others = [sls for sls in all_sls(roots) if "." not in sls and sls != name]
        if others:
            proposal.found.append(f"more states, which 'top' can name: {some(others)}")
        return [name]
    names = [sls for sls in all_sls(roots, name) if not _UNDOES.search(sls.removeprefix(name))]
    if not names:
        hint = "name the folder that holds the formula's own folder"
        raise error(f"found no states of the formula '{name}' in {proposal.existing.folder}", hint=hint)
    names = [sls for sls in names if sls.count(".") == min(other.count(".") for other in names)]
    proposal.guessed.append(f"the states {some(names)}, as '{name}' has no init.sls: edit 'top' to choose")
    return names


def _own_pillar(proposal: SaltProposal, root: Root, name: str) -> dict[str, Any]:
    folder = proposal.existing.folder
    path = next((path for pattern in _TEST_PILLARS for path in sorted(folder.glob(pattern))), None)
    example = next((path for path in sorted(folder.glob("pillar*example*")) if path.is_file()), None)
    if example and not path:
        # An example shows every option at once, and often cannot be applied as it is.
        if _has_defaults(root.path if root.inside else root.path / name):
            proposal.guessed.append(
                f"that the formula's defaults are enough; to try its example, set "
                f"'pillar: {proposal.existing.spell(example)}:{name}.sls' and 'pillar_top: [{name}]'"
            )
            return {}
        proposal.guessed.append(f"that {example.name} can be applied, as the formula has no defaults")
        path = example
    if path is None:
        return {}
    roots = [root_at(path, f"{name}.sls")]
    proposal.found.append(f"the pillar in {proposal.show(path)}")
    return {"pillar": proposal.spell(roots), "pillar_top": [name], **proposal.gpg_keys(roots)}


def _has_defaults(states: Path) -> bool:
    """Whether its states do something with no pillar, as far as their text shows."""
    paths = list(files_below(states, ".sls", ".jinja", ".yaml"))
    init = read(states / "init.sls") if (states / "init.sls").is_file() else ""
    if re.search(r"\bpillar(\[|\.(?!get|items)\w+)", re.sub(r"""['"]pillar\.\w+['"]""", "", init)):
        return False
    has_map = any(path.stem in ("map", "defaults") for path in paths)
    return has_map or not any("pillar" in read(path) for path in paths)
