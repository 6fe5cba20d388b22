"""A lab for a control repository: a server with it as `production`, and a node for each kind of host."""

from __future__ import annotations

import re
from pathlib import Path

from dnsb.core.inputs import Inputs
from dnsb.core.words import some
from dnsb.images.puppet import environment, eyaml, manifests, module, r10k
from dnsb.images.puppet.propose import dependencies, hosts
from dnsb.images.puppet.propose.dependencies import Need
from dnsb.images.puppet.propose.proposal import PuppetProposal
from dnsb.interfaces.proposal import Existing, Proposal

KIND = "a Puppet control repository"
_NEEDS_DB = re.compile(r"@@[a-z:]|<<\||\bpuppetdb_query\b")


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
    site_modules |= {name: path for name, path in held.items() if name in (*hosts.ROLES, *hosts.PROFILES)}
    texts = [
        site,
        *(text for path in site_modules.values() for text in manifests.texts(module.files(path, inputs))),
    ]
    if any(_NEEDS_DB.search(text) for text in texts):
        proposal.needs_db = True
        proposal.found.append("exported resources or queries, so the lab has a PuppetDB")
    _modules(folder, held, texts, proposal, inputs)
    _eyaml(folder, proposal, inputs)
    hosts.choose(folder, site, texts, proposal, inputs)
    proposal.add_nodes()
    return proposal


def _site(folder: Path, inputs: Inputs) -> str:
    """The main manifest, which may be a folder of them."""
    path = folder / (environment.setting(environment.conf(folder, inputs), "manifest") or "manifests")
    if inputs.kind(path) == "file":
        return manifests.bare(inputs.source(path).text)
    return "\n".join(manifests.texts(inputs.tree(path), "")) if inputs.kind(path) == "folder" else ""


def _modules(
    folder: Path, held: dict[str, Path], texts: list[str], proposal: PuppetProposal, inputs: Inputs
) -> None:
    needs: list[Need] = []
    local: list[str] = []
    if declared := r10k.read(folder, inputs):
        for entry in r10k.lacking(declared, folder, inputs):
            path = r10k.local_path(entry.source, folder)
            if path and (inputs.kind(path) == "file" or r10k.git_folder(path, inputs)):
                local.append(entry.wanted.name)
            else:
                needs.append(Need(entry.wanted, "the Puppetfile"))
        if declared.unread:
            proposal.missing.append(f"what the Ruby at {declared.unread[0]} declares: {r10k.FETCH}")
    else:
        needs += [
            need
            for name, path in held.items()
            for need in dependencies.needs_of(name, path, inputs)
            if need.by
        ]
    if local:
        proposal.found.append(f"local sources in the Puppetfile, which r10k installs: {some(local)}")
    # A control repository that leaves out $basemodulepath sees only its Puppetfile's modules.
    if environment.BASE in environment.modulepath(environment.conf(folder, inputs)):
        needs += dependencies.seen_in(texts)
    used = {name.partition("::")[0] for text in texts for name in manifests.included(text)}
    places = [folder.parent, folder.parent / "modules"]
    left = dependencies.resolve(needs, [*held, *local], places, proposal, inputs)
    if far := [str(need.wanted) for need in left if need.by == "the Puppetfile"]:
        remedy = (
            f"to have r10k download them, {r10k.FETCH}; or put checkouts beside the code and run this again"
        )
        proposal.missing.append(
            f"modules of the Puppetfile that are not here or in Debian, {', '.join(far)}: {remedy}"
        )
    for need in left:
        if need.by != "the Puppetfile" and (need.by or need.wanted.name in used):
            proposal.missing.append(dependencies.unfound(need))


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
