"""What a formula's lab and a state tree's have in common: dependencies, the image and the check."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dnsb.core.clones import is_clone_of, repository_of
from dnsb.core.inputs import Inputs
from dnsb.core.values import listed
from dnsb.core.words import some
from dnsb.images.salt import removed_modules
from dnsb.images.salt.gpg import SECRET_STORES
from dnsb.images.salt.propose import systemd
from dnsb.images.salt.propose.code import all_sls, find_sls, follow_includes, root_at
from dnsb.images.salt.propose.reading import files_below, read, subfolders
from dnsb.images.salt.sources import UNKNOWN, without_jinja
from dnsb.images.salt.trees import Root
from dnsb.interfaces.proposal import Existing, Proposal

# Where other formulas are kept, from the code's folder.
_SHELVES = ("formulas", "vendor", "srv/formulas", "salt/formulas", ".", "..", "../formulas")
# Salt has a Python of its own, so a library that a state installs from Debian does not reach it.
_LIBRARIES = {
    "mysql": "PyMySQL",
    "docker": "docker",
    "mongodb": "pymongo",
    "redis": "redis",
    "influxdb": "influxdb",
    "elasticsearch": "elasticsearch",
    "ddns": "dnspython",
    "mako": "Mako",
}
_USES = {
    "states": re.compile(r"^[ \t]+(\w+)(?:\.\w+:?[ \t]*(?:[\[#].*)?$|:\n[ \t]+- [a-z_]+$)", re.MULTILINE),
    "modules": re.compile(r"""\bsalt(?:\[['"]|\.)(\w+)\.\w+"""),
    "renderers": re.compile(r"(?:^#!|\|)\s*(\w+)"),
}
_ALWAYS_CHANGES = re.compile(
    r"""^['"]?([^\s#'"].*?)['"]?:\s*\n\s+test\.succeed_with_changes:?((?:\n[ \t]*(?:[ \t].*)?$)*)""",
    re.MULTILINE,
)


def _holds(roots: Sequence[Root], name: str) -> bool:
    return bool(find_sls(roots, name) or all_sls(roots, name))


def _used(code: Sequence[Path]) -> dict[str, set[str]]:
    """The modules of each kind that these files name."""
    texts = [read(path) for path in code]
    # Only a file's first line names its renderers.
    parts = {"renderers": [text.partition("\n")[0] for text in texts if text.startswith("#!")]}
    return {
        kind: {name for text in parts.get(kind, texts) for name in uses.findall(text)}
        for kind, uses in _USES.items()
    }


def dropped_modules(code: Sequence[Path]) -> list[str]:
    """Those that the files name and the newest Salt lacks."""
    return sorted(
        {name for kind, names in _used(code).items() for name in names & removed_modules.dropped(kind)}
    )


class SaltProposal(Proposal):
    def __init__(self, existing: Existing, kind: str) -> None:
        super().__init__(existing, kind)
        self._asked: set[str] = set()
        self._fetched: list[str] = []
        self._code: list[Path] = []

    def forget_dependencies(self) -> None:
        """Each suite has its own."""
        self._asked, self._fetched = set(), []

    def spell(self, roots: Sequence[Root]) -> str | list[str]:
        """The value of `states` or `pillar`."""
        names = [self.existing.spell(root.path) + (root.inside and f":{root.inside}") for root in roots]
        return names[0] if len(names) == 1 else list(dict.fromkeys(names))

    def depend(
        self, roots: list[Root], name: str, asker: str, source: str | None = None, ref: str = ""
    ) -> None:
        """Adds the formula `name` to `roots` from wherever it is kept, or says that it is missing.

        `source` is the git repository that the code names, and `ref` its branch or tag.
        """
        if name in self._asked or _holds(roots, name):
            return
        self._asked.add(name)
        inputs, near = Inputs(self.existing.home), list(self._look_for(name))
        clones = [root for root in near if source and is_clone_of(root.path, source, ref, inputs)]
        if usable := clones if source else near:
            roots.append(usable[0])
            self.found.append(f"the dependency '{name}' in {self.show(roots[-1].path)}")
        elif source and self.existing.fetch and not source.startswith(("/", ".", "file:")):
            self._fetched.append(f"git://{repository_of(source)}.git" + (f"?ref={ref}" if ref else ""))
            self.fetches = True
            self.found.append(f"the dependency '{name}', which the build gets from {self._fetched[-1]}")
        else:
            self._lack(name, asker, source, ref, near)

    def _lack(self, name: str, asker: str, source: str | None, ref: str, others: list[Root]) -> None:
        place = self.existing.spell(self.existing.folder.parent / f"{name}-formula")
        remedy = f"put its formula in {place}"
        if source:
            clone = [
                "git",
                "clone",
                *(["--branch", ref] if ref else []),
                source,
                "FOLDER" if others else place,
            ]
            remedy = f"run 'dnsb init --from . --fetch'; or run '{' '.join(clone)}'"
        other = f"; {self.show(others[0].path)} is no clone of that, but may stand in there" if others else ""
        self.missing.append(
            f"the states '{name}', which {asker} names: {remedy}, and add that to 'states'{other}"
        )

    def spell_states(self, roots: Sequence[Root]) -> str | list[str]:
        """The value of `states`, with what is to be fetched."""
        return [*listed(self.spell(roots)), *self._fetched] if self._fetched else self.spell(roots)

    def _look_for(self, name: str) -> Iterator[Root]:
        for shelf in _SHELVES:
            for folder in subfolders((self.existing.folder / shelf).resolve()):
                named = name in re.split(r"^salt-formula-|-formula(?:-.*)?$|^formula-", folder.name)
                # Among the code's own folders and its neighbours, only one of that name counts.
                if not named and shelf in (".", ".."):
                    continue
                if _holds([root_at(folder)], name):
                    yield root_at(folder)
                elif named and (folder / "init.sls").is_file():
                    yield root_at(folder, name)

    def follow(self, roots: list[Root], names: Sequence[str], top: str) -> list[Path]:
        """Adds to `roots` what the SLS `names` include, and returns their files. `top` is what names them."""
        before = None
        while before != len(roots):
            before, reached = len(roots), follow_includes(roots, names)
            for name, asker in reached.lacking.items():
                self.depend(roots, name, self.show(asker) if asker else top)
        self._code += [path for path in reached.files if path not in self._code]
        return reached.files

    def systemd_need(
        self, roots: Sequence[Root], names: Sequence[str], *, scripts: bool = True
    ) -> str | None:
        """The first line that needs systemd, in the SLS `names` and all that they include."""
        for path in follow_includes(roots, names).files:
            if need := systemd.need_in(read(path), scripts=scripts):
                return f"{self.show(path)}:{need[0]} {need[1]}"
        return None

    def gpg_keys(self, pillar: Sequence[Root]) -> dict[str, str]:
        """The key `gpg_keys`, if the pillar needs it and the code's folder has keys."""
        paths = (
            p
            for root in pillar
            for p in ([root.path] if root.path.is_file() else files_below(root.path, ".sls"))
        )
        secret = next((path for path in paths if re.match(r"#!.*\bgpg\b", read(path))), None)
        if secret is None:
            return {}
        folders = [self.existing.folder]
        for folder in folders:
            if any((folder / name).exists() for name in SECRET_STORES):
                self.found.append(f"GPG keys in {self.show(folder)}")
                return {"gpg_keys": self.existing.spell(folder)}
            folders += [inner for inner in subfolders(folder) if not inner.is_symlink()]
        self.missing.append(f"the secret key for {self.show(secret)}: name its file under 'salt.gpg_keys'")
        return {}

    def add_nodes(self, builds: Mapping[str, Mapping[str, Any]], nodes: str) -> None:
        """The services, on an image that fits the code, and a check that converges `nodes`."""
        series = None
        if gone := dropped_modules(self._code):
            series = removed_modules.LAST_WITH_ALL
            self.guessed.append(f"Salt {series}, as later ones lack what the code names: {some(gone)}")
        image = self.add_image("salt-host", "salt", series, pip=self.libraries())
        for name, keys in builds.items():
            self.add_service(name, image, **keys)
        self.add_converge(nodes, self.reloading(self._code))
        self.note_repositories()
        folder = self.existing.folder
        if unread := [*sorted(folder.glob("*kitchen*.y*ml")), *sorted(folder.glob("test*/integration"))]:
            self.omitted.append(
                f"{', '.join(map(self.show, unread))}, as no kitchen.yml for Salt says what to run: "
                "a 'verify' check runs tests"
            )

    def libraries(self) -> list[str]:
        """The value of the image's `pip`."""
        families = {name.partition("_")[0] for names in _used(self._code).values() for name in names}
        if pip := sorted(_LIBRARIES[name] for name in families & set(_LIBRARIES)):
            self.guessed.append(f"that Salt's modules for this code need {', '.join(pip)} from PyPI")
        return pip

    def reloading(self, code: Sequence[Path]) -> list[str]:
        """A state that does nothing but report a change, to make Salt load its modules anew."""
        names = sorted(
            {
                name
                for text in map(read, code)
                for name, body in _ALWAYS_CHANGES.findall(without_jinja(text))
                if "reload_modules" in body and UNKNOWN not in name
            }
        )
        if names:
            self.guessed.append(f"that {some(names)} may change in every run: it only reloads Salt's modules")
        return names

    def note_repositories(self) -> None:
        adding = [path for path in self._code if "pkgrepo.managed" in read(path)]
        if adding:
            self.guessed.append(
                f"that Debian's packages are enough, though {some([self.show(path) for path in adding], 3)} "
                "can add a repository: if it does, name its URL under 'package_sources'"
            )
