"""What kitchen-salt gives an instance's node: states, pillar, grains and settings, as `salt` keys."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import reduce
from pathlib import Path, PurePosixPath
from typing import Any

from dnsb.core.values import listed
from dnsb.core.words import some
from dnsb.images.salt.propose.code import find_sls, root_at
from dnsb.images.salt.propose.formula import formula_name, own_states
from dnsb.images.salt.propose.kitchen import KitchenInstance
from dnsb.images.salt.propose.proposal import SaltProposal
from dnsb.images.salt.propose.reading import files_below, mapping, parse, read
from dnsb.images.salt.propose.targets import entries, read_top
from dnsb.images.salt.settings import merge_settings
from dnsb.images.salt.trees import Root

# The provisioner's keys that are read here.
KEYS = (
    "formula", "is_file_root", "state_collection", "collection_name", "local_salt_root", "vendor_path",
    "dependencies", "state_top", "state_top_from_file", "salt_env", "pillar_env", "pillars",
    "pillars_from_files", "pillars-from-files", "pillars_from_directories", "grains", "salt_minion_id",
    "salt_minion_extra_config", "salt_minion_config_dropin_files", "data_path", "root_path",
)  # fmt: skip
# These name Kitchen's folders, or its environments.
_LAYOUT = ("file_roots", "pillar_roots", "root_dir", "state_top", "saltenv", "pillarenv", "environment")
Top = dict[str, list[str]]


class Suite:
    def __init__(self, proposal: SaltProposal, instance: KitchenInstance, file: str) -> None:
        self._proposal, self._given, self._file = proposal, instance.provisioner, file
        self._folder = proposal.existing.folder
        name = str(self._given.get("formula") or formula_name(self._folder) or "")
        proposal.forget_dependencies()
        self.states = [self._own_root(name)]
        self._add_dependencies()
        top_file = self._top_file()
        written = read_top(top_file) if top_file else self._given.get("state_top")
        self.top = self._targets(written, "salt_env") or {"*": own_states(proposal, self.states[:1], name)}
        self.names = [sls for names in self.top.values() for sls in names]
        proposal.found.append(f"the states {some(self.names)} for the suite '{instance.suite}'")
        self.code = proposal.follow(self.states, self.names, file)
        # Salt renders a top file, so it stays the user's own.
        self.has_top_file = bool(
            top_file and "base" in mapping(written) and self._environment("salt_env") == "base"
        )
        if top_file and self.has_top_file and find_sls(self.states, "top") != top_file:
            self.states.insert(0, root_at(top_file, "top.sls"))
        self.pillar = self._pillar_roots()
        self._keys = {"states": proposal.spell_states(self.states), **self._pillar_keys(), **self._identity()}

    def salt(self, top: Top) -> dict[str, Any]:
        """Every key is there, so that variants can be compared. None stands for an absent one."""
        keys = {"states": None, "top": None if self.has_top_file else _shortest(top), **self._keys}
        return {key: value or None for key, value in keys.items()}

    @property
    def pillar_files(self) -> list[Path]:
        return [
            path
            for root in self.pillar
            for path in ([root.path] if root.path.is_file() else files_below(root.path, ".sls"))
        ]

    def _path(self, written: object) -> Path:
        return (self._folder / str(written)).resolve()

    def _own_root(self, name: str) -> Root:
        given, folder = self._given, self._folder
        collection = given.get("state_collection")
        if given.get("local_salt_root"):
            folder = self._path(f"{given['local_salt_root']}/salt")
        elif isinstance(collection, str) and self._path(collection).is_dir():
            folder = self._path(collection)
        elif not (collection or given.get("is_file_root")):
            return root_at(folder, name if (folder / "init.sls").is_file() else "")
        inside = str(given.get("collection_name") or given.get("formula") or "")
        return root_at(folder, "" if (folder / inside).is_dir() else inside)

    def _add_dependencies(self) -> None:
        proposal, roots = self._proposal, self.states
        if vendor := self._given.get("vendor_path"):
            if self._path(vendor).is_dir():
                roots.append(root_at(self._path(vendor)))
            else:
                proposal.missing.append(f"the folder {vendor}, which {self._file} names: add it to 'states'")
        for entry in map(mapping, listed(self._given.get("dependencies"))):
            path = self._path(entry["path"]) if entry.get("path") and "repo" not in entry else None
            if path and path.is_dir():
                if all(root.path != path for root in roots):
                    roots.append(root_at(path))
                    proposal.found.append(f"the dependency '{entry.get('name')}' in {proposal.show(path)}")
            elif entry.get("name"):
                source = entry.get("source") if entry.get("repo", "git") == "git" else None
                branch = str(entry.get("branch") or "")
                proposal.depend(roots, str(entry["name"]), self._file, source and str(source), branch)

    def _top_file(self) -> Path | None:
        if not self._given.get("state_top_from_file"):
            return None
        collection = self._given.get("state_collection")
        local = self._given.get("local_salt_root")
        path = self._path(f"{local}/salt" if local else collection if isinstance(collection, str) else ".")
        if (path / "top.sls").is_file():
            return path / "top.sls"
        shown = self._proposal.show(path / "top.sls")
        self._proposal.missing.append(f"{shown}, which {self._file} names: list its states under 'top'")
        return None

    def _environment(self, key: str) -> str:
        return str(self._given.get(key) or self._given.get("salt_env") or "base")

    def _targets(self, top: Any, key: str) -> Top:
        """kitchen-salt serves one environment, which is the lab's `base`."""
        top, environment = mapping(top), self._environment(key)
        if top and environment != "base":
            self._proposal.guessed.append(f"that the code runs as well in 'base' as in '{environment}'")
        if others := [name for name in top if name != environment]:
            self._proposal.omitted.append(
                f"{some(others)} in a top file, as Kitchen serves only '{environment}'"
            )
        return {target: names for target, names in entries(top.get(environment)) if names}

    def _pillar_from_files(self) -> dict[str, Any]:
        return mapping(self._given.get("pillars-from-files", self._given.get("pillars_from_files")))

    def _pillar_roots(self) -> list[Root]:
        """Kitchen copies folders and then files to one place, so the last one wins."""
        given, places = self._given, list(self._pillar_from_files().items())
        if given.get("local_salt_root") and not places and not given.get("pillars"):
            places.append(("", f"{given['local_salt_root']}/pillar"))
        for each in reversed(listed(given.get("pillars_from_directories"))):
            source, place = mapping(each).get("source", each), mapping(each).get("dest", "srv/pillar")
            if inside := re.fullmatch(r"/?srv/pillar(?:/(.*?))?/?", str(place)):
                places.append((inside[1] or "", source))
            else:
                self._proposal.omitted.append(f"the folder {source}, which Kitchen copies to {place}")
        for _, path in places:
            if not self._path(path).exists():
                self._proposal.missing.append(
                    f"the pillar {path}, which {self._file} names: add it to 'pillar'"
                )
        return [root_at(self._path(path), inside) for inside, path in places if self._path(path).exists()]

    def _pillar_keys(self) -> dict[str, Any]:
        proposal, inline = self._proposal, {}
        for file, data in mapping(self._given.get("pillars")).items():
            if file in self._pillar_from_files():
                continue
            if re.fullmatch(r"[\w/-]+\.sls", file) and isinstance(data, dict | None):
                inline[file.removesuffix(".sls").replace("/", ".")] = data or {}
            else:
                proposal.omitted.append(
                    f"the pillar '{file}' in {self._file}, which is no SLS with a mapping"
                )
        top: Top = {}
        if "top" in inline and (_is_plain(inline["top"]) or self._environment("pillar_env") != "base"):
            top = self._targets(inline.pop("top"), "pillar_env")
        elif "top" not in inline and (path := find_sls(self.pillar, "top")):
            top = (
                {}
                if self._environment("pillar_env") == "base"
                else self._targets(read_top(path), "pillar_env")
            )
        elif "top" not in inline and (self.pillar or inline):
            proposal.found.append(f"a pillar with no top.sls in {self._file}, so no node gets it")
        if self.pillar:
            proposal.found.append(f"the pillar in {some([proposal.show(root.path) for root in self.pillar])}")
        if inline:
            proposal.found.append(f"the pillar {some(list(inline))} in {self._file}")
        return {
            "pillar": proposal.spell(self.pillar),
            "pillar_sls": inline,
            "pillar_top": _shortest(top) if top and (self.pillar or inline) else None,
            "gpg_keys": proposal.gpg_keys(self.pillar).get("gpg_keys"),
        }

    def _identity(self) -> dict[str, Any]:
        layers: list[Any] = [{}]
        for name in listed(self._given.get("salt_minion_config_dropin_files")):
            if (path := self._path(name)).is_file():
                layers.append(mapping(parse(read(path), path)))
            else:
                self._proposal.missing.append(
                    f"{name}, which {self._file} names: put its settings in 'config'"
                )
        config = reduce(merge_settings, [*layers, mapping(self._given.get("salt_minion_extra_config"))])
        if layout := [key for key in _LAYOUT if key in config]:
            self._proposal.omitted.append(f"the minion's {', '.join(layout)}: the lab has folders of its own")
        return {
            "grains": mapping(config.get("grains")) | mapping(self._given.get("grains")),
            "config": {key: value for key, value in config.items() if key not in (*_LAYOUT, "id", "grains")},
            "id": str(self._given.get("salt_minion_id") or config.get("id") or ""),
        }

    def volumes(self, texts: list[str]) -> list[str]:
        """Gives the node those of Kitchen's own copies whose path stands in one of `texts`."""
        root = str(self._given.get("root_path") or "/tmp/kitchen").rstrip("/")
        named = {path for text in texts for path in re.findall(rf"{re.escape(root)}(?![\w-])[\w./-]*", text)}
        volumes = []
        for path in sorted(named):
            if copy := next(self._copies(PurePosixPath(path).parts[len(PurePosixPath(root).parts) :]), None):
                volumes.append(f"{self._proposal.existing.spell(copy[0])}:{root}/{copy[1]}")
                self._proposal.found.append(
                    f"the path {root}/{copy[1]}, which the node gets as a read-only copy"
                )
            else:
                self._proposal.missing.append(
                    f"{path}, which the code names and only Kitchen has: if need be, add it with 'volumes'"
                )
        return list(dict.fromkeys(volumes))

    def _copies(self, parts: tuple[str, ...]) -> Iterator[tuple[Path, str]]:
        """The user's file or folder, and its place below Kitchen's root."""
        data = self._given.get("data_path")
        if parts[:1] == ("data",) and data and self._path(data).is_dir():
            yield self._path(data), "data"
        trees = {"srv/salt": self.states, "srv/pillar": self.pillar}
        for root in trees.get("/".join(parts[:2]), ()) if len(parts) > 2 and ".." not in parts else ():
            if PurePosixPath(*parts[2:]).is_relative_to(root.inside) and root.inside:
                yield root.path, "/".join([*parts[:2], root.inside])
            elif not root.inside and (root.path / parts[2]).exists():
                yield root.path / parts[2], "/".join(parts[:3])


def _shortest(top: Top) -> Top | list[str]:
    return top["*"] if list(top) == ["*"] else top


def _is_plain(top: dict[str, Any]) -> bool:
    """Whether `pillar_top` can say all of it: no template, and no option such as `order`."""
    items = (item for items in mapping(top.get("base")).values() for item in listed(items))
    return "{{" not in str(top) and not any(isinstance(item, dict) for item in items)
