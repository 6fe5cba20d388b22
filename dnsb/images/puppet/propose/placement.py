"""Puts a control repository's hosts into its lab: all as listed nodes, and a few in containers too."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

from dnsb.core.inputs import Inputs
from dnsb.core.problems import LabError
from dnsb.core.values import listed
from dnsb.core.words import some
from dnsb.images.agents.named_platforms import is_known_system, platforms_for
from dnsb.images.puppet import module
from dnsb.images.puppet.propose import onceover
from dnsb.images.puppet.propose.hosts import Host, Site, has_roles, label
from dnsb.images.puppet.propose.proposal import DB, SERVER, PuppetProposal
from dnsb.images.puppet.propose.settings import mapping, read_settings

# Each takes a real install.
_MOST_AGENTS = 4
_KITCHEN_FILES = ("kitchen.yml", ".kitchen.yml", "kitchen.yaml", ".kitchen.yaml")


def place(
    site: Site, modules: Mapping[str, Path], proposal: PuppetProposal, inputs: Inputs
) -> dict[str, Host]:
    """`modules` are those that the repository holds. Returns each agent's host."""
    folder = proposal.existing.folder
    tested = onceover.platforms_by_class(folder, list(site.classes), proposal, inputs)
    hosts = site.hosts(list(tested))
    real = [host for host in hosts if not host.spare] or hosts[:1]
    domains = (host.name.partition(".")[2] for host in real[:_MOST_AGENTS] if "." in host.name)
    proposal.domain = next(domains, proposal.domain)
    hosts = _named_apart(hosts, site, proposal.domain)
    real = [host for host in hosts if not host.spare] or hosts[:1]
    agents = _add_agents(real[:_MOST_AGENTS], proposal)
    if left := [host.name for host in real[_MOST_AGENTS:]]:
        proposal.omitted.append(
            f"containers for all but {_MOST_AGENTS} nodes; these only compile: {some(left)}"
        )
    if foreign := [host for host in hosts if {bool(tested[n]) for n in host.gets if n in tested} == {False}]:
        names = ", ".join(host.name for host in foreign)
        proposal.omitted.append(
            f"compiles of {names}, as dnsb lacks all their platforms in {onceover.CONFIG}"
        )
        hosts = [host for host in hosts if host not in foreign]
    by_test = list(dict.fromkeys(chain(*tested.values())))
    # Onceover's own choice for each class counts first, so other files matter only for the other nodes.
    untested = [host for host in hosts if not any(tested.get(name) for name in host.gets)]
    common = (_declared_platforms(folder, modules, proposal, inputs) if untested else []) or by_test
    if tested and untested:
        names = ", ".join(host.name for host in untested)
        proposal.guessed.append(f"the platforms of {names}, for which {onceover.CONFIG} gives none")
    nodes = {}
    for host in hosts:
        platforms = dict.fromkeys(chain(*(tested.get(name, ()) for name in host.gets)))
        entry = {**host.settings, **({"classes": list(host.classes)} if host.classes else {})}
        nodes[_certname(host, proposal.domain)] = (entry, list(platforms) or common)
    proposal.server |= proposal.list_nodes(nodes, "one for each node block and role")
    return agents


def _certname(host: Host, domain: str) -> str:
    return host.name if host.exact else f"{host.name}.{domain}"


def _named_apart(hosts: Sequence[Host], site: Site, domain: str) -> list[Host]:
    """A made-up name must not bring a node block with it."""
    named: dict[str, Host] = {}
    taken = {name for host in hosts if host.exact for name in (host.name, f"{host.name}.{domain}")}
    taken |= {f"{name}.{domain}" for name in (SERVER, DB)}
    for host in hosts:
        if not host.exact:
            names = [host.name, f"role-{host.name}", *(f"role-{n}" for n in range(1, 2 * len(hosts) + 1))]
            free = [name for name in names if f"{name}.{domain}" not in taken]
            apart = (n for n in free if not any(block.takes(f"{n}.{domain}") for block in site.blocks))
            host = host._replace(name=next(apart, free[0]))
            taken.add(_certname(host, domain))
        named.setdefault(_certname(host, domain), host)
    return list(named.values())


def _add_agents(hosts: Sequence[Host], proposal: PuppetProposal) -> dict[str, Host]:
    rules, agents = {}, {}
    for host in hosts:
        stem = label(host.name.partition(".")[0])[:30].rstrip("-")
        names = chain([stem, f"{stem}-node"], (f"{stem}-node{number}" for number in count(2)))
        name = next(name for name in names if name not in (SERVER, DB, *proposal.agents))
        keys: dict[str, Any] = {"puppet": host.settings} if host.settings else {}
        # Puppet matches a block with the whole certname, which is the host name.
        if (certname := _certname(host, proposal.domain)) != f"{name}.{proposal.domain}":
            keys["hostname"] = certname
        if certname == f"{SERVER}.{proposal.domain}":
            proposal.server["certname"] = f"server-of-lab.{proposal.domain}"
        proposal.agents[name], agents[name] = keys, host
        if host.classes:
            rules[f"{host.name}.*"] = list(host.classes)
        proposal.guessed.append(f"the node {name}, for {host.why}")
    if rules:
        proposal.server["classifier"] = rules
    return agents


def _declared_platforms(
    folder: Path, modules: Mapping[str, Path], proposal: PuppetProposal, inputs: Inputs
) -> list[str]:
    """From the first that names any: the repository, its roles and profiles, its site modules, or Kitchen."""
    with_roles = [path for name, path in modules.items() if has_roles(name, path, inputs)]
    # Other folders hold other people's modules, which support much that this site does not run.
    own = [path for path in modules.values() if path.parent.name.startswith(("site", "dist", "local"))]
    sources = [
        *((module.METADATA, _supported(paths, inputs)) for paths in ([folder], with_roles, own)),
        *((name, _of_kitchen(folder / name, proposal, inputs)) for name in _KITCHEN_FILES),
    ]
    for source, names in sources:
        if platforms := platforms_for(names, source, proposal):
            return list(dict.fromkeys(platforms.values()))
    return []


def _supported(paths: Iterable[Path], inputs: Inputs) -> Iterable[str]:
    for said in filter(None, (module.metadata_if_sound(path, inputs) for path in paths)):
        for system, releases in said.systems.items():
            yield from (f"{system} {release}".strip() for release in releases or [""])


def _of_kitchen(path: Path, proposal: PuppetProposal, inputs: Inputs) -> Iterable[str]:
    try:
        platforms = listed(read_settings(path, inputs).get("platforms"))
    except LabError as failure:
        proposal.omitted += (f"{problem.pos}, as {problem.message}" for problem in failure.problems)
        return
    for platform in map(mapping, platforms):
        driver = mapping(platform.get("driver_config")) | mapping(platform.get("driver"))
        # The image is what runs, so it counts before the platform's name.
        names = [str(name) for name in (driver.get("image"), driver.get("box"), platform.get("name")) if name]
        yield from [*filter(is_known_system, names), *names[-1:]][:1]
