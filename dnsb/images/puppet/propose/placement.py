"""Puts a control repository's hosts into its lab: all as listed nodes, and a few in containers too."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

from dnsb.core.inputs import Inputs
from dnsb.core.problems import LabError
from dnsb.core.values import listed
from dnsb.core.words import some
from dnsb.images.agents.named_platforms import USUAL, is_known_system, platforms_for
from dnsb.images.puppet import module
from dnsb.images.puppet.propose import onceover
from dnsb.images.puppet.propose.hosts import Host, SiteCode, has_roles, label
from dnsb.images.puppet.propose.proposal import DB, SERVER, PuppetProposal
from dnsb.images.puppet.propose.settings import mapping, read_settings

# Each takes a real install.
_MOST_AGENTS = 4
_SYSTEM_IN_NAME = re.compile(
    r"(?<![a-z])(?:(windows|win(?=\d))|mac(?:os)?|osx|darwin|solaris|aix|[a-z]*bsd)(?![a-z])"
)
_KITCHEN_FILES = ("kitchen.yml", ".kitchen.yml", "kitchen.yaml", ".kitchen.yaml")


def place(
    site: SiteCode, modules: Mapping[str, Path], proposal: PuppetProposal, inputs: Inputs
) -> dict[str, Host]:
    """`modules` are those that the repository holds. Returns each agent's host."""
    folder = proposal.existing.folder
    tested = onceover.platforms_by_class(folder, list(site.classes), proposal, inputs)
    hosts = site.hosts(list(tested))
    domains = (host.name.partition(".")[2] for host in _real(hosts, tested) if "." in host.name)
    proposal.domain = next(domains, proposal.domain)
    hosts = _named_apart(hosts, site, proposal.domain)
    real = _real(hosts, tested)
    agents = _add_agents(real[:_MOST_AGENTS], proposal)
    if left := [host.name for host in real[_MOST_AGENTS:]]:
        proposal.omitted.append(
            f"containers for all but {_MOST_AGENTS} nodes; these only compile: {some(left)}"
        )
    if foreign := [host for host in hosts if _tested_on(host, tested) == []]:
        proposal.omitted.append(
            f"compiles of {_names(foreign)}, as dnsb lacks all their platforms in {onceover.CONFIG}"
        )
    # Onceover's own choice for each class counts first, so other files matter only for the other nodes.
    untested = [host for host in hosts if _tested_on(host, tested) is None]
    common = _declared_platforms(folder, modules, proposal, inputs) if untested else []
    common = common or list(dict.fromkeys(chain(*tested.values())))
    if tested and untested:
        proposal.guessed.append(
            f"the platforms of {_names(untested)}, for which {onceover.CONFIG} gives none"
        )
    by_name = _platforms_by_name(untested, common, proposal)
    nodes = {
        _certname(host, proposal.domain): (
            {**host.settings, **({"classes": list(host.classes)} if host.classes else {})},
            _tested_on(host, tested) or by_name.get(host.name, common),
        )
        for host in hosts
        if host not in foreign
    }
    proposal.server |= proposal.list_nodes(nodes, "one for each node block and role")
    return agents


def _names(hosts: Iterable[Host]) -> str:
    return ", ".join(host.name for host in hosts)


def _tested_on(host: Host, tested: Mapping[str, list[str]]) -> list[str] | None:
    """None if Onceover compiles none of its classes."""
    lists = [tested[name] for name in host.gets if name in tested]
    return list(dict.fromkeys(chain(*lists))) if lists else None


def _system_in_name(host: Host) -> re.Match[str] | None:
    return _SYSTEM_IN_NAME.search(" ".join(host.gets[:1]) if not host.exact else host.name)


def _real(hosts: Sequence[Host], tested: Mapping[str, list[str]]) -> list[Host]:
    """Those that are worth a container, which runs Linux."""

    def is_linux(host: Host) -> bool:
        platforms = _tested_on(host, tested)
        if platforms is None:
            return not _system_in_name(host)
        return any(not _SYSTEM_IN_NAME.search(Path(name).name.lower()) for name in platforms)

    linux = list(filter(is_linux, hosts)) or list(hosts)
    return [host for host in linux if not host.spare] or linux[:1]


def _platforms_by_name(
    hosts: Sequence[Host], common: Sequence[str], proposal: PuppetProposal
) -> dict[str, list[str]]:
    """A role such as `role::windows::iis` says what it is for."""
    named = [(host, system) for host in hosts if (system := _system_in_name(host))]
    if lacking := [host for host, system in named if not system[1]]:
        proposal.missing.append(
            f"a platform for {some([host.name for host in lacking], 20)}, which seem to be for a system "
            "that dnsb lacks: give a file of facts as their 'platforms'"
        )
    ours = [name for name in common if "windows" in name.lower()] or [USUAL[-1]]
    if windows := [host.name for host, system in named if system[1]]:
        proposal.guessed.append(f"{', '.join(ours)} for {some(windows)}, by the name")
    return dict.fromkeys(windows, ours)


def _certname(host: Host, domain: str) -> str:
    return host.name if host.exact else f"{host.name}.{domain}"


def _named_apart(hosts: Sequence[Host], site: SiteCode, domain: str) -> list[Host]:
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
