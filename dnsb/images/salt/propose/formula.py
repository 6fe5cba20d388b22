"""A lab for a formula: one masterless host, as under Test Kitchen."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

from dnsb.core.problems import error
from dnsb.core.values import listed
from dnsb.core.words import some
from dnsb.images.salt.propose.code import all_sls, find_sls, root_at
from dnsb.images.salt.propose.kitchen import Suite
from dnsb.images.salt.propose.proposal import SaltProposal
from dnsb.images.salt.propose.reading import files_below, loose_mapping, mapping, read, subfolders
from dnsb.images.salt.propose.targets import entries, read_top
from dnsb.images.salt.settings import merge_settings
from dnsb.images.salt.trees import Root
from dnsb.interfaces.proposal import Existing, Proposal

_NOT_STATES = re.compile(r"_.*|tests?|docs?|examples?|pillars?|metadata|debian")
_UNDOES = re.compile(r"clean|remove|absent|purge|uninstall|disable|stop|(^|\.)_|(^|\.)(map|macros?)$")
_TEST_PILLARS = ("test/salt/pillar/default.sls", "test/salt/default/pillar/*.sls", "test*/pillar/default.sls")
# Only Kitchen's verifier reads what such an SLS writes.
_FOR_VERIFIER = "._mapdata"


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


def propose_formula(existing: Existing, suite: Suite | None) -> Proposal:
    proposal, folder = SaltProposal(existing, "a Salt formula"), existing.folder
    given = suite.provisioner if suite else {}
    name = str(given.get("formula") or formula_name(folder) or "")
    roots = [_own_root(folder, name, given)]
    if suite:
        others = f" (--suite picks another: {some(suite.others)})" if suite.others else ""
        proposal.found.append(f"the suite '{suite.name}' in {proposal.show(suite.file)}{others}")
        _note_left_out(proposal, suite)
    _declared_dependencies(proposal, roots, suite)
    top = _kitchen_top(proposal, suite, roots[0]) if suite else {}
    top = top or {"*": _own_states(proposal, roots[:1], name)}
    wanted = [sls for names in top.values() for sls in names]
    proposal.follow(roots, wanted, suite.file.name if suite else name)
    _ignore_scaffolding(proposal, roots, top)
    salt: dict[str, Any] = {
        "states": proposal.spell_states(roots),
        "top": top["*"] if list(top) == ["*"] else top,
    }
    salt |= _kitchen_pillar(proposal, suite) if suite else _own_pillar(proposal, roots[0], name)
    for ours, theirs in (("grains", "grains"), ("config", "salt_minion_extra_config")):
        if mapping(given.get(theirs)):
            salt[ours] = given[theirs]
    if given.get("salt_minion_id"):
        salt["id"] = given["salt_minion_id"]
    proposal.grant_systemd("host", proposal.systemd_need(roots, wanted))
    host = {"ref": "std:masterless", "salt": salt}
    if suite and isinstance(suite.driver.get("hostname"), str):
        host = {"hostname": suite.driver["hostname"], **host}
    proposal.add_nodes({"host": host}, "host", suite)
    return proposal


def _ignore_scaffolding(proposal: SaltProposal, roots: list[Root], top: dict[str, list[str]]) -> None:
    """States among the tests only set the stage, and were never meant to run twice."""
    tests = [proposal.existing.folder / name for name in ("test", "tests")]
    paths = {sls: find_sls(roots, sls) for names in top.values() for sls in names}
    names = [sls for sls, path in paths.items() if path and any(map(path.is_relative_to, tests))]
    if names and len(names) < len(paths):
        proposal.ignored += [f"sls:{sls}" for sls in names]
        proposal.guessed.append(f"that {some(names)} may change in every run: it only prepares the test")


def _own_root(folder: Path, name: str, given: dict[str, Any]) -> Root:
    if given.get("local_salt_root"):
        return root_at((folder / str(given["local_salt_root"]) / "salt").resolve())
    collection = given.get("state_collection")
    if isinstance(collection, str) and (folder / collection).is_dir():
        folder = (folder / collection).resolve()
    if collection or given.get("is_file_root"):
        inside = str(given.get("collection_name") or given.get("formula") or "")
        return root_at(folder, "" if (folder / inside).is_dir() else inside)
    return root_at(folder, name if (folder / "init.sls").is_file() else "")


def _note_left_out(proposal: SaltProposal, suite: Suite) -> None:
    if suite.has_erb:
        proposal.guessed.append(
            f"the defaults for the Ruby code in {suite.file.name}, which dnsb does not run"
        )
    for keys, key in ((suite.provisioner, "init_environment"), (suite.driver, "provision_command")):
        if keys.get(key):
            proposal.guessed.append(
                f"that the host needs none of the commands under '{key}' in {suite.file.name}"
            )


def _declared_dependencies(proposal: SaltProposal, roots: list[Root], suite: Suite | None) -> None:
    folder = proposal.existing.folder
    if suite is None:
        for name in re.findall(r"[\w-]+", str(loose_mapping(folder / "FORMULA").get("dependencies") or "")):
            if name != "None":
                proposal.depend(roots, name.removesuffix("-formula"), "FORMULA")
        return
    vendor = suite.provisioner.get("vendor_path")
    if vendor and (folder / str(vendor)).is_dir():
        roots.append(root_at((folder / str(vendor)).resolve()))
    for entry in map(mapping, listed(suite.provisioner.get("dependencies"))):
        path = (folder / str(entry["path"])).resolve() if entry.get("path") else None
        if path and path.is_dir():
            if all(root.path != path for root in roots):
                roots.append(root_at(path))
                proposal.found.append(f"the dependency '{entry.get('name')}' in {proposal.show(path)}")
        elif entry.get("name"):
            source = entry.get("source") if entry.get("repo", "git") == "git" else None
            proposal.depend(
                roots,
                str(entry["name"]),
                suite.file.name,
                source and str(source),
                str(entry.get("branch") or ""),
            )


def _targets(top: Any) -> Iterator[tuple[str, list[str]]]:
    for targets in mapping(top).values():
        yield from ((target, names) for target, names in entries(targets) if names)


def _kitchen_top(proposal: SaltProposal, suite: Suite, root: Root) -> dict[str, list[str]]:
    written = suite.provisioner.get("state_top")
    if suite.provisioner.get("state_top_from_file") and (root.path / "top.sls").is_file():
        written = read_top(root.path / "top.sls")
    top = dict(_targets(written))
    dumps = [name for names in top.values() for name in names if name.endswith(_FOR_VERIFIER)]
    top = {target: kept for target, names in top.items() if (kept := [n for n in names if n not in dumps])}
    if dumps:
        proposal.guessed.append(f"that {some(dumps)} can be left out: it dumps data for Kitchen's verifier")
    if top:
        proposal.found.append(f"the states {some([name for names in top.values() for name in names])}")
    return top


def _own_states(proposal: SaltProposal, roots: list[Root], name: str) -> list[str]:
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


def _pillar_keys(proposal: SaltProposal, roots: list[Root], top: dict[str, list[str]]) -> dict[str, Any]:
    if not roots or not top:
        return {}
    proposal.found.append(f"the pillar in {some([proposal.show(root.path) for root in roots])}")
    chosen = top["*"] if list(top) == ["*"] else top
    return {"pillar": proposal.spell(roots), "pillar_top": chosen, **proposal.gpg_keys(roots)}


def _kitchen_pillar(proposal: SaltProposal, suite: Suite) -> dict[str, Any]:
    given, folder = suite.provisioner, proposal.existing.folder
    files = mapping(given.get("pillars_from_files") or given.get("pillars-from-files"))
    inline = mapping(given.get("pillars"))
    folders = [mapping(each).get("source", each) for each in listed(given.get("pillars_from_directories"))]
    if given.get("local_salt_root") and not files and not inline:
        folders.append(f"{given['local_salt_root']}/pillar")
    roots = []
    for inside, path in (*files.items(), *(("", path) for path in folders)):
        if (folder / str(path)).exists():
            roots.append(root_at((folder / str(path)).resolve(), inside))
        else:
            proposal.missing.append(f"the pillar {path}, which {suite.file.name} names: add it to 'pillar'")
    top_file = find_sls(roots, "top")
    top = dict(_targets(inline.get("top.sls") or (top_file and read_top(top_file))))
    data = {
        name: mapping(inline[file])
        for names in top.values()
        for name in names
        if (file := f"{name.replace('.', '/')}.sls") in inline and file not in files
    }
    top = {target: kept for target, names in top.items() if (kept := [n for n in names if n not in data])}
    keys = _pillar_keys(proposal, roots, top)
    if any(data.values()):
        proposal.found.append(f"pillar data in {suite.file.name}")
        keys["pillar_data"] = reduce(merge_settings, data.values())
    return keys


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
    return _pillar_keys(proposal, [root_at(path, f"{name}.sls")], {"*": [name]}) if path else {}


def _has_defaults(states: Path) -> bool:
    """Whether its states do something with no pillar, as far as their text shows."""
    paths = list(files_below(states, ".sls", ".jinja", ".yaml"))
    init = read(states / "init.sls") if (states / "init.sls").is_file() else ""
    if re.search(r"\bpillar(\[|\.(?!get|items)\w+)", re.sub(r"""['"]pillar\.\w+['"]""", "", init)):
        return False
    has_map = any(path.stem in ("map", "defaults") for path in paths)
    return has_map or not any("pillar" in read(path) for path in paths)
