"""Finds a control repository's kinds of host: one for each node block and role, classified as it does it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from dnsb.core.inputs import Inputs
from dnsb.core.problems import error
from dnsb.core.words import some
from dnsb.images.puppet import certificates, environment, manifests, module
from dnsb.images.puppet.nodes import CERTNAME
from dnsb.images.puppet.propose import main_manifest
from dnsb.images.puppet.propose.main_manifest import BY_DATA, DOES
from dnsb.interfaces.proposal import Proposal

# What stands before a role's own name: `role::`, `acme_roles::` or `site::roles::`.
_ROLES, _PROFILES = (re.compile(rf"^(?:\w+::)*?(?:\w+_)?{word}s?::") for word in ("role", "profile"))
_HIERA_PATH = re.compile(r"""[\w./-]*%\{([^}]+)\}[\w./-]*\.e?yaml""")
_CERTNAMES = ("trusted.certname", "clientcert", "fqdn", "networking.fqdn", "hostname", "networking.hostname")
# Where hosts have their own data, if the hiera.yaml that says so is not in the repository.
_HOST_FOLDERS = re.compile(r"(node|host|client|certname|fqdn)s?")
_COMMON_DATA = re.compile(r"common|defaults?|global|base")
# By each variable that alone picks a file in hiera.yaml: the values that have one, with its text.
_Levels = Mapping[str, Mapping[str, str]]


class Host(NamedTuple):
    name: str
    why: str
    # Its `puppet:` block.
    settings: dict[str, Any] = {}
    classes: Sequence[str] = ()
    # Whether the code knows it by this name.
    exact: bool = False
    # The roles that it is given, and the classes beside them.
    gets: Sequence[str] = ()
    # Whether it adds too little to the others to be worth a container.
    spare: bool = False


class SiteCode:
    """`texts` are the manifests of the repository's own modules, and `main` is its main one."""

    def __init__(
        self, folder: Path, main: str, texts: Sequence[str], proposal: Proposal, inputs: Inputs
    ) -> None:
        self._main, self._proposal = main, proposal
        definitions = (each for text in texts for each in manifests.definitions(text) if each.kind == "class")
        self.classes = {definition.name: definition for definition in definitions}
        files = environment.files(folder, inputs).items()
        self._data = {n: file.data.decode("utf-8", "replace") for n, file in files if n.endswith("yaml")}
        self._levels = _levels(folder, self._data, inputs)
        self.blocks = main_manifest.node_blocks(main)
        # All the code that a node gets if no block names it. None if Puppet refuses such a node.
        has_default = not self.blocks or any(block.is_default for block in self.blocks)
        self._default = main_manifest.share_of("", main) if has_default else None
        self._roles = self._find_roles()

    def hosts(self, tested: Sequence[str]) -> list[Host]:
        """`tested` are the classes that the repository's own tests compile."""
        if self._levels:
            self._proposal.found.append(f"Hiera data by {some(list(self._levels))}")
        hosts = list(self._by_block())
        if self._default is not None:
            hosts += self._by_role(self._default)
            hosts += self._by_data(self._default)
            hosts += self._by_default(self._default, hosts)
        wanted = list(dict.fromkeys([*self._roles, *tested]))
        if not wanted and not hosts:
            wanted = self._outermost([name for name in self.classes if _PROFILES.match(name)])
        hosts += self._by_class([name for name in wanted if not any(name in h.gets for h in hosts)], hosts)
        if not hosts:
            hint = "give it a 'node' block in manifests/site.pp, or a class role::NAME, and run this again"
            raise error("nothing in this control repository gives a node anything to apply", hint=hint)
        return hosts

    def other_roles(self, host: Host) -> set[str]:
        """Those that a host does not get, where a fact or its certificate picks one."""
        picked = {value.rpartition("::")[2] for block in host.settings.values() for value in block.values()}
        roles = self._outermost(self._roles)
        others = {name for name in roles if name.rpartition("::")[2] not in picked}
        return others if len(others) < len(roles) else set()

    def _find_roles(self) -> list[str]:
        roles = [name for name in self.classes if _ROLES.match(name)]
        # Beside a module of roles, `firewall::roles::web` is a part of another module.
        own = [name for name in roles if "role" in name.partition("::")[0]] or roles
        if parts := {name[: name.index("::", name.index("role"))] for name in roles if name not in own}:
            self._proposal.guessed.append(f"that the classes under {some(sorted(parts))} are no roles")
        if empty := [name for name in own if re.fullmatch(r"\s*\{\s*\}\s*", self.classes[name].body)]:
            self._proposal.omitted.append(f"the roles that are empty: {', '.join(empty)}")
        return [name for name in own if name not in empty]

    def _outermost(self, names: Sequence[str]) -> list[str]:
        """Those that do something, and that no other of them includes."""
        bodies = {name: self.classes[name].body for name in names if name in self.classes}
        parts = {name for body in bodies.values() for name in manifests.included(body)}
        inherits = re.compile(rf"^\s*inherits\s+(?:::)?({manifests.NAME})")
        parts |= {name for body in bodies.values() for name in inherits.findall(body)}
        return [name for name, body in bodies.items() if name not in parts and DOES.search(body)]

    def _lacks_values(self, name: str) -> list[str]:
        required = self.classes[name].required if name in self.classes else ()
        return [key for key in required if not any(f"{name}::{key}" in text for text in self._data.values())]

    def _given_by(self, text: str) -> list[str]:
        """The classes that code or data names: in full, or as `role(web)` and `role: web` do."""
        text = re.sub(r"(?m)^\s*#.*", "", text)
        words = set(re.findall(r"(?<![\w$])[a-z]\w*(?:::\w+)+", text))
        short = re.findall(r"""(?m)(?:\brole\(|^\w*role:|\$role\s*=)\s*['"]?(\w[\w:]*)""", text)
        picked = [name for name in self._roles if _ROLES.sub("", name) in short]
        return [name for name in self.classes if name in words or name in picked]

    def _host_data(self) -> dict[str, str]:
        """By certname or host name."""
        data = {name: text for key in _CERTNAMES for name, text in self._levels.get(key, {}).items()}
        paths = {PurePosixPath(name): text for name, text in self._data.items()}
        return data or {p.stem: text for p, text in paths.items() if _HOST_FOLDERS.fullmatch(p.parent.name)}

    def _by_block(self) -> Iterator[Host]:
        data = self._host_data()
        for block in (block for block in self.blocks if not block.is_default):
            if name := main_manifest.name_for(block, self.blocks, list(data)):
                code = main_manifest.share_of(block.title, self._main)
                own = data.get(name) or data.get(name.partition(".")[0], "") if BY_DATA.search(code) else ""
                yield Host(name, block.title, exact=True, gets=self._given_by(f"{code}\n{own}"))
            else:
                self._proposal.omitted.append(
                    f"{block.title}, as no name was found that gets this block: list one under 'nodes'"
                )

    def _by_role(self, default: str) -> Iterator[Host]:
        """Where a certificate's extension or a fact picks the role: in the manifest, or through Hiera."""
        by_key = {key.rpartition(".")[2]: values for key, values in self._levels.items()}
        keys = main_manifest.selectors(default)
        if BY_DATA.search(default):
            keys += [key for key in by_key if "role" in key and f"${key}" not in default]
        outermost = self._outermost(self._roles)
        for key in sorted(keys, key=lambda key: "role" not in key):
            if "role" not in key and key not in by_key:
                continue
            values = self._values(default, key, by_key.get(key) or by_key.get("role", {}))
            for value, gets in values.items():
                settings = {"trusted" if key in certificates.OIDS else "facts": {key: value}}
                spare = bool(gets) and all(
                    self._lacks_values(name) or (name in self._roles and name not in outermost)
                    for name in gets
                )
                yield Host(label(value), f"{key} = {value}", settings, gets=gets, spare=spare)
            if values:
                return

    def _values(self, default: str, key: str, data: Mapping[str, str]) -> dict[str, list[str]]:
        """Each value that picks some code, with its classes."""
        compared = main_manifest.branches(default, key)
        values = {value: self._given_by(code) for value, code in compared.items()}
        if prefix := re.search(r"""([\w:]*roles?::)(?:\$|['"])""", default):
            start = prefix[1].removeprefix("::")
            return {n.removeprefix(start): [n] for n in self._roles if n.startswith(start)} | values
        if data and BY_DATA.search(default):
            return {value: self._given_by(text) for value, text in data.items()} | values
        if re.search(rf"""\b(include|contain)[\s("]+\$\S*(role|{key})|(role|{key})\S*\.include""", default):
            return {name: [name] for name in self._roles} | values
        return values

    def _by_data(self, default: str) -> Iterator[Host]:
        for key in _CERTNAMES if BY_DATA.search(default) else ():
            for name, text in self._levels.get(key, {}).items():
                if re.fullmatch(CERTNAME, name) and not any(block.takes(name) for block in self.blocks):
                    yield Host(name, "its Hiera data", exact=True, gets=self._given_by(text))

    def _by_default(self, default: str, hosts: Sequence[Host]) -> list[Host]:
        if not DOES.search(default) or any(host.settings for host in hosts):
            return []
        if any(not host.why.startswith("node ") for host in hosts) or (hosts and self._refusal()):
            return []
        gets = self._given_by(default + (self._common_data() if BY_DATA.search(default) else ""))
        # If a classifier that is not in the repository hands out the roles, those nodes get this code too.
        is_shared = bool(self._roles) and not set(gets) & set(self._roles) and not BY_DATA.search(default)
        spare = (is_shared and not hosts) or bool(hosts and BY_DATA.search(default))
        return [Host("node", "what the main manifest gives any node", gets=gets, spare=spare)]

    def _common_data(self) -> str:
        return "\n".join(t for n, t in self._data.items() if _COMMON_DATA.fullmatch(PurePosixPath(n).stem))

    def _refusal(self) -> str | None:
        """Why the main manifest fails for a node that the repository does not know."""
        if self._default is None:
            return "there is no 'node default'"
        for key in main_manifest.required_keys(self._default):
            if not re.search(rf"""(?m)^['"]?{key}['"]?:""", self._common_data()):
                return f"the main manifest needs '{key}' from Hiera"
        return None

    def _by_class(self, names: Sequence[str], hosts: Sequence[Host]) -> list[Host]:
        """For the classes that nothing in the repository assigns."""
        omitted = self._proposal.omitted
        if names and (refusal := self._refusal()):
            omitted.append(f"a node for {', '.join(names)}, which nothing assigns, as {refusal}")
            return []
        lacking = {name: keys for name in names if (keys := self._lacks_values(name))}
        omitted += (
            f"a node for {name}, as Hiera has no value for its {', '.join(keys)}"
            for name, keys in lacking.items()
        )
        # Where the repository assigns some, the others may well be out of use.
        real = self._outermost(names) if all(host.spare for host in hosts) else []
        return [
            Host(label(n), f"the class {n}", self._data_key(n), [n], gets=[n], spare=n not in real)
            for n in names
            if n not in lacking
        ]

    def _data_key(self, role: str) -> dict[str, Any]:
        """The fact or extension by which Hiera finds a role's own data."""
        short = _ROLES.sub("", role)
        for variable, values in self._levels.items():
            block, _, key = variable.replace("trusted.extensions.", "trusted.").rpartition(".")
            is_given = key in certificates.OIDS if block == "trusted" else not block
            value = next((each for each in (short, role, short.replace("::", "/")) if each in values), None)
            if value and "role" in key and is_given and not re.search(rf"\${key}\s*=", self._main):
                return {block or "facts": {key: value}}
        return {}


def has_roles(name: str, path: Path, inputs: Inputs) -> bool:
    """Whether a module holds roles or profiles."""
    folders = [entry.name for entry in module.entries(path / "manifests", inputs)]
    return any(kind.match(f"{part}::") for part in (name, *folders) for kind in (_ROLES, _PROFILES))


def label(name: str) -> str:
    """A host name for a class or a value."""
    short = _PROFILES.sub("", _ROLES.sub("", name.lower()))
    return re.sub(r"[^a-z0-9]+", "-", short)[:45].strip("-") or "node"


def _levels(folder: Path, data: Mapping[str, str], inputs: Inputs) -> _Levels:
    path = folder / "hiera.yaml"
    levels: dict[str, dict[str, str]] = {}
    for level in _HIERA_PATH.finditer(
        manifests.bare(inputs.source(path).text) if inputs.kind(path) == "file" else ""
    ):
        before, after = level[0].split(f"%{{{level[1]}}}", 1)
        pattern = re.compile(rf"[^/]+/(?:.*/)?{re.escape(before)}([^/]+){re.escape(after)}")
        for name, text in data.items():
            if before and (match := pattern.fullmatch(name)):
                values = levels.setdefault(level[1].removeprefix("::").removeprefix("facts."), {})
                values[match[1]] = f"{values.get(match[1], '')}\n{text}"
    return levels
