"""Chooses a control repository's nodes, so that its code is really applied."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dnsb.core.inputs import Inputs
from dnsb.core.problems import error
from dnsb.core.words import some
from dnsb.images.puppet import certificates, environment, manifests, module, nodes
from dnsb.images.puppet.nodes import CERTNAME
from dnsb.images.puppet.propose.proposal import DB, SERVER, PuppetProposal

# What stands before a role's own name: `role::`, `acme_roles::` or `site::roles::`.
_ROLES, _PROFILES = (re.compile(rf"^(?:\w+::)*?(?:\w+_)?{word}s?::") for word in ("role", "profile"))
# Each takes a line of the lab, and a real install.
_MOST = 4
_OWN_DATA = "its Hiera data"
_NODE = re.compile(r"(?m)^\s*node\s+((?:/(?:[^/\\\n]|\\.)+/|[^{/])+)\{")
_NODE_NAME = re.compile(r"""/((?:[^/\\\n]|\\.)+)/|['"]?([\w.-]+)""")
_DOES = re.compile(
    r"\b(include|contain|require|hiera_include|create_resources)\b|(?<![\w:])[a-z][\w:]*\s*\{\s*['\"$\[]"
)
_BY_DATA = re.compile(r"\bhiera_include\b|\b(lookup|hiera|hiera_array)\s*\(")
_EXTENSION = re.compile(r"""trusted\W+extensions\W+(pp_\w+)""")
_ROLE_FACT = re.compile(r"""(?:\bfacts(?:\.|\[['"])|[${]::|%\{|roles?::\$\{?)(\w*role\w*)""")
_HIERA_PATH = re.compile(r"""[\w./-]*%\{([^}]+)\}[\w./-]*\.e?yaml""")
_CERTNAMES = ("trusted.certname", "clientcert", "fqdn", "networking.fqdn", "hostname", "networking.hostname")


_PIECE = re.compile(r"(\\.|\[(?:[^\]\\]|\\.)+\]|.)([*+?]|\{(\d*),?\d*\})?\??")
_GROUP = re.compile(r"(?<!\\)\((?:\?:|\?<\w+>)?([^()|]*)(?:\|[^()]*)?\)([*?]?)\+?")
_LETTERS = "1abcdefghijklmnopqrstuvwxyz234567890-."


class Host(NamedTuple):
    name: str
    why: str
    # Its `puppet:` block.
    settings: dict[str, Any] = {}
    classes: Sequence[str] = ()
    # Whether the code knows it by this name.
    exact: bool = False


def choose(
    folder: Path, site: str, texts: Sequence[str], proposal: PuppetProposal, inputs: Inputs
) -> dict[str, Host]:
    """Returns each agent's host."""
    classes = [
        definition
        for text in texts
        for definition in manifests.definitions(text)
        if definition.kind == "class"
    ]
    data = b"\n".join(
        file.data for name, file in environment.files(folder, inputs).items() if name.endswith("yaml")
    )
    classes = [
        definition
        for definition in classes
        if all(f"{definition.name}::{key}".encode() in data for key in definition.required)
    ]
    levels = _levels(folder, inputs)
    if levels:
        proposal.found.append(f"Hiera data by {some(list(levels))}")
    named, default = _node_blocks(site)
    roles = _within(_ROLES, classes)
    hosts = _by_role(site, roles, levels) if default is not None else []
    hosts = [*named, *hosts]
    if default is not None and _BY_DATA.search(default):
        hosts += [Host(name, _OWN_DATA, exact=True) for key in _CERTNAMES for name in levels.get(key, ())]
    if default is not None and not any(host.settings for host in hosts):
        assigned = manifests.included(site)
        if _DOES.search(default) and not (hosts and _BY_DATA.search(default)):
            hosts.append(Host("node", "what the main manifest gives any node"))
        # Else a classifier that is not in the repository hands out the roles.
        if not named and not _BY_DATA.search(default) and not set(roles) & set(assigned):
            chosen = roles or ([] if hosts else _within(_PROFILES, classes))
            hosts = [Host(_label(name), f"the class {name}", classes=[name]) for name in chosen] or hosts
    if not hosts:
        hint = "give it a 'node' block in manifests/site.pp, or a class role::NAME, and run this again"
        raise error("nothing in this control repository gives a node anything to apply", hint=hint)
    return _place(hosts, proposal)


def share_of(host: Host, manifest: str) -> str:
    """Without the node blocks of other hosts. Each line keeps its number."""
    for block in reversed(list(_NODE.finditer(manifest))):
        is_default = ("", "default") in _NODE_NAME.findall(block[1])
        if host.why != _block_title(block) and (not is_default or host.why.startswith("node ")):
            start, end = block.start(), manifests.closing(manifest, block.end())
            manifest = manifest[:start] + "\n" * manifest.count("\n", start, end) + manifest[end:]
    return manifest


def other_roles(host: Host, texts: Sequence[str]) -> set[str]:
    """Those that a host does not get, where a fact or its certificate picks one."""
    picked = {value.rpartition("::")[2] for block in host.settings.values() for value in block.values()}
    roles = _within(_ROLES, [definition for text in texts for definition in manifests.definitions(text)])
    others = {name for name in roles if name.rpartition("::")[2] not in picked}
    return others if len(others) < len(roles) else set()


def is_classified_by_data(manifest: str) -> bool:
    return bool(_BY_DATA.search(manifest))


def _block_title(block: re.Match[str]) -> str:
    return f"node {' '.join(block[1].split())}"


def has_roles(name: str, path: Path, inputs: Inputs) -> bool:
    """Whether a module holds roles or profiles."""
    folders = [entry.name for entry in module.entries(path / "manifests", inputs)]
    return any(kind.match(f"{part}::") for part in (name, *folders) for kind in (_ROLES, _PROFILES))


def _within(kind: re.Pattern[str], classes: Sequence[manifests.Definition]) -> list[str]:
    """The roles, or the profiles, that do something, and that no other of them includes."""
    in_site = [definition for definition in classes if kind.match(definition.name)]
    parts = {name for definition in in_site for name in manifests.included(definition.body)}
    parts |= {
        name
        for definition in in_site
        for name in re.findall(rf"^\s*inherits\s+(?:::)?({manifests.NAME})", definition.body)
    }
    return [
        definition.name
        for definition in in_site
        if definition.name not in parts and _DOES.search(definition.body)
    ]


def _node_blocks(site: str) -> tuple[list[Host], str | None]:
    """A host for each named block, and all the code that another node gets: None if it would be refused."""
    blocks = list(_NODE.finditer(site))
    hosts, has_default, rest, at = [], not blocks, "", 0
    for block in blocks:
        end = manifests.closing(site, block.end())
        names = _NODE_NAME.findall(block[1])
        rest += site[at : block.start()]
        at = end
        if ("", "default") in names:
            has_default = True
            rest += site[block.end() : end]
        elif name := next(
            filter(None, (plain.lower() or name_matching(regex) for regex, plain in names)), None
        ):
            hosts.append(Host(name, _block_title(block), exact=True))
    return hosts, rest + site[at:] if has_default else None


def _levels(folder: Path, inputs: Inputs) -> dict[str, list[str]]:
    """By each variable that alone picks a file in hiera.yaml: the values that have one."""
    path = folder / "hiera.yaml"
    by_level: dict[str, list[str]] = {}
    for level in _HIERA_PATH.finditer(
        manifests.bare(inputs.source(path).text) if inputs.kind(path) == "file" else ""
    ):
        before, after = level[0].split(f"%{{{level[1]}}}", 1)
        pattern = re.compile(rf"[^/]+/(?:.*/)?{re.escape(before)}([^/]+){re.escape(after)}")
        values = [
            match[1]
            for name in environment.files(folder, inputs)
            if before and (match := pattern.fullmatch(name))
        ]
        if values:
            by_level.setdefault(level[1].removeprefix("::").removeprefix("facts."), []).extend(values)
    return by_level


def _by_role(site: str, roles: list[str], levels: dict[str, list[str]]) -> list[Host]:
    """Where a certificate's extension or a fact picks the role: in the manifest, or through Hiera."""
    short = [_ROLES.sub("", name) for name in roles]
    for key, values in _selectors(site, levels):
        # The manifest may add the prefix itself.
        whole = not re.search(r"roles?::(\$|['\"])", site) and not _BY_DATA.search(site)
        cases = [name for name in short if re.search(rf"""['"]{name}['"]""", site)]
        values = values if values and _BY_DATA.search(site) else cases or (roles if whole else short)
        block = "trusted" if key in certificates.OIDS else "facts"
        if values:
            return [Host(_label(value), f"{key} = {value}", {block: {key: value}}) for value in values]
    return []


def _selectors(site: str, levels: dict[str, list[str]]) -> Iterator[tuple[str, list[str]]]:
    by_key = {key.rpartition(".")[2]: values for key, values in levels.items()}
    keys = [*_EXTENSION.findall(site), *_ROLE_FACT.findall(site)]
    # A variable that the manifest sets is no fact.
    keys = [
        key
        for key in keys
        if key in certificates.OIDS or not re.search(rf"\${key}\s*=(?!\s*\$(::|facts))", site)
    ]
    keys += [key for key in by_key if "role" in key and _BY_DATA.search(site) and f"${key}" not in site]
    for key in sorted(keys, key=lambda key: "role" not in key):
        if "role" in key or key in by_key:
            yield key, by_key.get(key) or by_key.get("role", [])


def _label(name: str) -> str:
    return (
        re.sub(r"[^a-z0-9]+", "-", _PROFILES.sub("", _ROLES.sub("", name.lower()))).strip("-")[:30] or "node"
    )


def _place(hosts: list[Host], proposal: PuppetProposal) -> dict[str, Host]:
    hosts = list(
        {host.name: host for host in reversed(hosts) if re.fullmatch(nodes.CERTNAME, host.name)}.values()
    )[::-1]
    kept, left = hosts[:_MOST], hosts[_MOST:]
    proposal.domain = next(
        (host.name.partition(".")[2] for host in kept if "." in host.name), proposal.domain
    )
    rules, placed = {}, {}
    for host in kept:
        name = _label(host.name.partition(".")[0])
        while name in (SERVER, DB, *proposal.agents):
            name = f"{name}-node"
        keys: dict[str, Any] = {"puppet": host.settings} if host.settings else {}
        # Puppet matches a block with the whole certname, which is the host name.
        if host.exact and host.name != f"{name}.{proposal.domain}":
            keys["hostname"] = host.name
        if host.exact and host.name == f"{SERVER}.{proposal.domain}":
            proposal.server["certname"] = f"server-of-lab.{proposal.domain}"
        proposal.agents[name], placed[name] = keys, host
        if host.classes:
            rules[f"{name}.*"] = list(host.classes)
        proposal.guessed.append(f"the node {name}, for {host.why}")
    if rules:
        proposal.server["classifier"] = rules
    if left:
        names = [host.name if host.why == _OWN_DATA else host.why for host in left]
        proposal.omitted.append(
            f"all but {_MOST} nodes, which will do to start with; add others for {some(names, 20)}"
        )
    return placed


def name_matching(pattern: str) -> str | None:
    """One of the shortest, or None if the pattern is beyond this."""
    plain, more = pattern, 1
    while more:
        plain, more = _GROUP.subn(lambda group: "" if group[2] else group[1], plain)
    try:
        name = "".join(map(_sample, _PIECE.finditer(plain.partition("|")[0])))
        # A pattern often gives only a name's start or its end.
        choices = (name, f"{name}1", f"{name}lab.test", f"node{name}", f"node{name}1", f"node{name}test")
        good = (choice for choice in choices if re.fullmatch(CERTNAME, choice) and choice[-1].isalnum())
        return next(
            (candidate for candidate in good if re.search(pattern.replace(r"\z", r"\Z"), candidate)), None
        )
    except re.error:
        return None


def _sample(piece: re.Match[str]) -> str:
    atom, repeat, least = piece.groups()
    if atom in ("^", "$", r"\A", r"\z", r"\Z", r"\b") or repeat in ("*", "?"):
        return ""
    return next((letter for letter in _LETTERS if re.fullmatch(atom, letter)), atom) * int(least or 1)
