"""A lab for a control repository: a server with it as `production`, and a node for each kind of host."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from dnsb.core.inputs import Inputs
from dnsb.core.words import some
from dnsb.images.puppet import environment, eyaml, hiera, manifests, module, r10k
from dnsb.images.puppet.code import CODE, DEFAULT_ENVIRONMENT
from dnsb.images.puppet.needs import Need, Offer, dependencies_of
from dnsb.images.puppet.propose import dependencies, hosts, main_manifest, placement, systemd
from dnsb.images.puppet.propose.proposal import NEEDS_DB, PuppetProposal
from dnsb.interfaces.proposal import Existing, Proposal

KIND = "a Puppet control repository"
_NOT_CARRIED = {
    "fileserver.conf": ": copy it to the server's /etc/puppet with 'volumes', and each folder that it serves",
    "puppet.conf": ": give its settings as 'puppet.config'",
    "spec/acceptance": ": a 'verify' check runs such specs on a node with 'ref: std:masterless'",
}
_ITEM = re.compile(rf"""(?:^\s*-|[\[,])\s*['"]?(?:::)?({manifests.NAME})['"]?\s*(?=[\],#]|$)""")


def recognise(folder: Path, inputs: Inputs) -> bool:
    marks = (environment.CONF, r10k.PUPPETFILE)
    return any(inputs.kind(folder / name) == "file" for name in marks) or bool(_site(folder, inputs))


def propose(existing: Existing, inputs: Inputs) -> Proposal:
    folder = existing.folder
    proposal = PuppetProposal(existing, KIND)
    proposal.server["code"] = existing.spell(folder)
    conf = environment.conf(folder, inputs)
    if conf:
        proposal.found.append(
            f"environment.conf, with the module path {':'.join(environment.modulepath(conf))}"
        )
    site, held = _site(folder, inputs), environment.modules(folder, inputs)
    # Those with metadata.json are mostly other people's, and have much that this site does not use.
    site_modules = {
        name: path for name, path in held.items() if inputs.kind(path / module.METADATA) != "file"
    }
    site_modules |= {name: path for name, path in held.items() if hosts.has_roles(name, path, inputs)}
    texts = [
        site,
        *(text for path in site_modules.values() for text in manifests.texts(module.files(path, inputs))),
    ]
    if any(NEEDS_DB.search(text) for text in texts):
        proposal.needs_db = True
        proposal.found.append("exported resources or queries, so the lab has a PuppetDB")
    revisions = _modules(folder, held, texts, proposal, inputs)
    for name, path in proposal.module_folders.items():
        if inputs.kind(path / "manifests") == "folder" and hosts.has_roles(name, path, inputs):
            texts += manifests.texts(module.files(path, inputs))
    _name_the_rest(folder, proposal, inputs)
    _hiera(folder, proposal, inputs)
    _eyaml(folder, proposal, inputs)
    code = systemd.ClassGraph(held | proposal.module_folders, inputs, proposal.show, revisions)
    kinds = hosts.SiteCode(folder, site, texts, proposal, inputs)
    for name, host in placement.place(kinds, held | proposal.module_folders, proposal, inputs).items():
        given = list(_given_to(host, folder, inputs))
        proposal.grant_systemd(name, code.need(given, "7", kinds.other_roles(host)))
    proposal.add_nodes()
    return proposal


def _name_the_rest(folder: Path, proposal: PuppetProposal, inputs: Inputs) -> None:
    for name, sentence in _NOT_CARRIED.items():
        if inputs.kind(folder / name) != "missing":
            proposal.omitted.append(f"{name}{sentence}")


def _site_files(folder: Path, inputs: Inputs) -> dict[Path, str]:
    """The main manifest, which may be a folder of them."""
    path = folder / (environment.setting(environment.conf(folder, inputs), "manifest") or "manifests")
    if inputs.kind(path) == "file":
        return {path: manifests.bare(inputs.source(path).text)}
    tree = inputs.tree(path) if inputs.kind(path) == "folder" else {}
    return dict(
        zip((path / name for name in tree if name.endswith(".pp")), manifests.texts(tree, ""), strict=True)
    )


def _site(folder: Path, inputs: Inputs) -> str:
    return "\n".join(_site_files(folder, inputs).values())


def _given_to(host: hosts.Host, folder: Path, inputs: Inputs) -> Iterator[tuple[str, systemd.Piece]]:
    """Where Hiera picks the classes, any that its data lists may be this host's."""
    files = _site_files(folder, inputs)
    shares = {path: main_manifest.share_of(host.why, text) for path, text in files.items()}
    for path, text in shares.items():
        yield from systemd.pieces(path, text)
    yield "", systemd.Piece(folder, "".join(f"include {name};" for name in host.classes))
    if any(map(main_manifest.BY_DATA.search, shares.values())):
        for name, file in environment.files(folder, inputs).items():
            if name.endswith(".yaml") and not name.startswith(".") and Path(name).name != hiera.CONFIG:
                lines = file.data.decode("utf-8", "replace").splitlines()
                listed = (";".join(f"include {item}" for item in _ITEM.findall(line)) for line in lines)
                yield "", systemd.Piece(folder / name, "\n".join(listed))


def _modules(
    folder: Path, held: dict[str, Path], texts: list[str], proposal: PuppetProposal, inputs: Inputs
) -> dict[str, str]:
    """Returns the revision of each module that r10k takes from a local source."""
    needs: list[Need] = []
    revisions: dict[str, str] = {}
    if declared := r10k.read(folder, inputs):
        for entry in declared.entries:
            need, name = Need.of(entry, folder), entry.wanted.name
            there = folder / declared.folder_of(entry) / name
            path = r10k.local_path(entry.source, folder)
            if environment.overrides(entry, declared, folder, inputs) or (
                module.entries(there, inputs) and Offer.in_folder(name, there, inputs).meets(need, inputs)
            ):
                continue
            if path and (inputs.kind(path) == "file" or r10k.git_folder(path, inputs)):
                proposal.module_folders[name] = path
                revisions[name] = r10k.revision(need.ref, need.default_branch, path, inputs) or "HEAD"
            else:
                needs.append(need)
        on_path = environment.modulepath(environment.conf(folder, inputs))
        places = {
            declared.folder_of(entry) for entry in declared.entries if "install_path" not in entry.options
        }
        proposal.missing += (
            f"the folder {place} on the module path, where the Puppetfile installs modules: "
            f"add it to 'modulepath' in {environment.CONF}"
            for place in sorted(places.difference(on_path))
            if module.entries(folder / place, inputs)
        )
        if declared.unread and proposal.existing.fetch:
            proposal.fetch("puppetfile")
        elif declared.unread:
            proposal.missing.append(
                f"what the Ruby at {declared.unread[0]} declares: run 'dnsb init --from . --fetch'"
            )
    else:
        needs += [need for name, path in held.items() for need in dependencies_of(name, path, inputs)]
    if revisions:
        proposal.found.append(
            f"local sources in the Puppetfile, which r10k installs: {some(list(revisions))}"
        )
    used = {name.partition("::")[0] for text in texts for name in manifests.included(text)}
    listed = {need.wanted.name for need in needs} if declared else set()
    known = {*held, *revisions} - listed
    if declared and not declared.unread:
        # Production has no other modules, so neither may the lab.
        for name in sorted(
            used - known - {entry.wanted.name for entry in declared.entries} - _defined(texts)
        ):
            proposal.missing.append(f"the module {name}, which the code includes: list it in the Puppetfile")
    elif not declared and environment.BASE in environment.modulepath(environment.conf(folder, inputs)):
        needs += dependencies.seen_in(texts)
    left = dependencies.resolve(needs, known, [folder.parent, folder.parent / "modules"], proposal, inputs)
    proposal.missing += [dependencies.unfound(need) for need in left if need.wanted.name in used]
    return revisions


def _defined(texts: list[str]) -> set[str]:
    return {
        definition.name.partition("::")[0] for text in texts for definition in manifests.definitions(text)
    }


def _hiera(folder: Path, proposal: PuppetProposal, inputs: Inputs) -> None:
    if hiera.is_version_3(folder / hiera.CONFIG, inputs):
        path = f"{CODE}/environments/{DEFAULT_ENVIRONMENT}/{hiera.CONFIG}"
        proposal.server["config"] = {"hiera_config": path}
        proposal.guessed.append(f"that {hiera.CONFIG} is the server's global one, as it has version 3")
    for message, hint in hiera.unread_data(folder, inputs):
        proposal.missing.append(f"{message}: {hint}")


def _eyaml(folder: Path, proposal: PuppetProposal, inputs: Inputs) -> None:
    keys = {key: half for key, half in eyaml.wanted(folder, inputs).items() if not eyaml.in_code(key)}
    if not keys:
        return
    tree = environment.files(folder, inputs)
    places = [*(folder / name for name in tree if name.endswith("/")), folder, folder.parent / "keys"]
    for place in places:
        if all(eyaml.find(key, half, place, inputs) and "%{" not in key for key, half in keys.items()):
            proposal.server["eyaml"] = proposal.existing.spell(place)
            proposal.found.append(f"eyaml keys, in {proposal.server['eyaml']}")
            return
    proposal.missing.append(
        "the eyaml keys that hiera.yaml names: give their folder as the server's 'puppet.eyaml'"
    )
