"""Decides where one environment gets each module that its code asks for.

A module serves only if it is the one asked for, or if the lab names it as a stand-in. Any other would
pass for it in silence, so the environment then compiles no catalog.
"""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from dnsb.core.inputs import display
from dnsb.core.model import Service
from dnsb.core.values import flag
from dnsb.core.words import some
from dnsb.images.puppet import environment, forge, module, packaged, r10k
from dnsb.images.puppet.needs import BY_PUPPETFILE, Need, Offer, dependencies_of
from dnsb.images.puppet.nodes import puppet_options
from dnsb.images.puppet.puppetfile import Entry, Puppetfile

if TYPE_CHECKING:
    from dnsb.context import Context


class ModulePath:
    def __init__(
        self, server: Service, name: str, folder: Path | None, shared: Mapping[str, Path], context: Context
    ) -> None:
        """`name` and `folder` are the environment's. `shared` has the modules that all environments see."""
        inputs = context.inputs
        self.declared = r10k.read(folder, inputs, name) if folder else None
        self._context, self._options, self._image = context, puppet_options(server), server.image
        self._held = environment.modules(folder, inputs) if folder else {}
        # Another system's packages have other versions.
        self._series = "" if "ubuntu" in (server.image.base or "") else str(server.image.version)
        packages = packaged.installed([*server.image.util, *packaged.CORE_PACKAGES], self._series)
        self._shared = {name: Offer.from_debian(package) for name, package in packages.items()}
        self._shared |= {name: Offer.in_folder(name, path, inputs) for name, path in shared.items()}
        self.parts = environment.modulepath(environment.conf(folder, inputs) if folder else "")
        self.installs: list[r10k.Install] = []
        # By path in the environment, what takes its place: a folder of the image, a shared module, nothing.
        self.installed: dict[str, str] = {}
        self.linked: dict[str, str] = {}
        self.replaced: list[str] = []
        # Why it compiles no catalog, a message for each module.
        self.refusals: list[str] = []
        # By module: a line for the reports, and all that is asked of those that the lab does not have.
        self.stand_ins: dict[str, list[str]] = {}
        self.unmet: dict[str, list[str]] = {}
        self.asked: set[str] = set()
        if folder and self.declared:
            self._puppetfile(self.declared, folder)
        self._dependencies(shared)

    def offer(self, name: str) -> Offer | None:
        """The module of this name that Puppet would load, unless one is installed."""
        path = self._held.get(name)
        return Offer.in_folder(name, path, self._context.inputs) if path else self._shared.get(name)

    def remedies(self, name: str) -> str:
        """For a module that is missing."""
        entries = (*self.declared.entries, *self.declared.computed) if self.declared else ()
        key = "puppetfile" if any(entry.wanted.name == name for entry in entries) else "dependencies"
        return (
            f"let the image's build get it, with 'dnsb init --from . --fetch' or '{key}: {{fetch: true}}'; "
            f"name a checkout of it under 'modules'; or accept another with 'stand_ins: [{name}]'"
        )

    def _puppetfile(self, declared: Puppetfile, folder: Path) -> None:
        wanted = [
            entry
            for entry in (*declared.entries, *declared.computed)
            if not environment.overrides(entry, declared, folder, self._context.inputs)
            and not self._is_at_hand(entry, declared, folder)
        ]
        plain = [entry for entry in wanted if entry in declared.entries]
        held = {*self._held, *self._shared} - {entry.wanted.name for entry in wanted}
        # An image that dnsb does not make cannot be given modules.
        install = self._image.generated and r10k.plan(
            declared, folder, plain, held, self._options.puppetfile, self._context
        )
        if install:
            self.installs.append(install)
            for part in {
                *map(declared.folder_of, wanted),
                *([declared.moduledir] if declared.unread else []),
            }:
                if part in self.parts and part[0] != "/":
                    self.parts.insert(self.parts.index(part), f"{install.folder}/{part}")
        missing = []
        for entry in wanted:
            need, name = Need.of(entry, folder), entry.wanted.name
            if install and name in install.modules:
                place = posixpath.normpath(f"{declared.folder_of(entry)}/{name}")
                self.installed[place] = f"{install.folder}/{place}"
                self._note_unused(need)
            elif offer := self._at_place(entry, declared, folder) or self.offer(name):
                self._refuse(need, offer)
            elif entry in plain:
                missing.append(need)
        self._warn_of_missing(missing)
        if declared.unread and not flag(self._options.puppetfile.get("fetch")):
            self.unmet[r10k.PUPPETFILE] = [line for line in declared.source.lines if line.strip()]

    def _at_place(self, entry: Entry, declared: Puppetfile, folder: Path) -> Offer | None:
        """What lies where r10k would put the module, maybe from an earlier run."""
        inputs, path = self._context.inputs, folder / declared.folder_of(entry) / entry.wanted.name
        return Offer.in_folder(entry.wanted.name, path, inputs) if module.entries(path, inputs) else None

    def _is_at_hand(self, entry: Entry, declared: Puppetfile, folder: Path) -> bool:
        inputs, need, name = self._context.inputs, Need.of(entry, folder), entry.wanted.name
        own, shared = self._at_place(entry, declared, folder), self._shared.get(name)
        offer = self._chosen(need, [candidate for candidate in (own, shared) if candidate])
        if offer and offer is shared:
            part = declared.folder_of(entry)
            place = posixpath.normpath(f"{part}/{name}")
            self.replaced.append(place)
            if part in self.parts and environment.BASE not in self.parts:
                self.parts.append(environment.BASE)
            # Hiera looks for data at the very place.
            if offer.path and not (part in self.parts and module.is_module(offer.path, inputs)):
                self.linked[place] = name
            if offer.package and not declared.unread:
                self._check_brought(offer, need, declared)
        return offer is not None

    def _check_brought(self, offer: Offer, need: Need, declared: Puppetfile) -> None:
        """r10k installs no dependencies, and apt does."""
        listed = {entry.wanted.name for entry in declared.entries}
        for name, package in packaged.installed([offer.package], self._series).items():
            brought = Offer.from_debian(package)
            if name in listed or self.offer(name) != brought or package.name in self._image.util:
                continue
            self.asked.add(name)
            if name in self._options.stand_ins:
                self.stand_ins[name] = [
                    f"{brought} is on the module path, though the Puppetfile does not list it"
                ]
            else:
                message = f"{offer} brings the module '{name}' along, which the Puppetfile does not list"
                hint = f"list it, as r10k installs no dependencies; or accept it with 'stand_ins: [{name}]'"
                self._fail(message, need, hint)

    def _dependencies(self, shared: Mapping[str, Path]) -> None:
        """Production runs what a Puppetfile lists or the environment holds, whatever a module asks."""
        inputs, options = self._context.inputs, self._options.dependencies
        fetches = self._image.generated and (flag(options.get("fetch")) or options.get("forge"))
        entries = (*self.declared.entries, *self.declared.computed) if self.declared else ()
        settled = {*self._held, *(entry.wanted.name for entry in entries)}
        wanted = []
        sees_shared = environment.BASE in self.parts
        for asker, path in {**(shared if sees_shared else {}), **self._held}.items():
            for need in dependencies_of(asker, path, inputs):
                offer = self._shared.get(need.wanted.name) if sees_shared else None
                if need.wanted.name in settled or (offer and self._is_deployed_with(offer, path)):
                    continue
                if offer and self._chosen(need, [offer]):
                    continue
                if fetches and need.wanted.author and not (offer and offer.path):
                    wanted.append(need)
                elif offer:
                    self._refuse(need, offer)
                else:
                    self.unmet.setdefault(need.wanted.name, []).append(f"{need}, for {need.by}")
        if wanted:
            names = sorted({*self._held, *self._shared} - {need.wanted.name for need in wanted})
            held = [
                offer for name in names if (offer := self.offer(name)) and (offer.path or name in self.asked)
            ]
            self.installs.append(forge.plan(wanted, held, options))
            at = self.parts.index(environment.BASE) if environment.BASE in self.parts else len(self.parts)
            self.parts.insert(at, f"{self.installs[-1].folder}/modules")

    def _is_deployed_with(self, offer: Offer, asker: Path) -> bool:
        """Whether the lab names a whole folder of modules that has both: a site's own choice of them."""
        named = (self._context.inputs.find(written) for written in self._options.modules)
        return offer.path is not None and offer.path.parent == asker.parent and asker.parent in named

    def _chosen(self, need: Need, offers: list[Offer]) -> Offer | None:
        name = need.wanted.name
        self.asked.add(name)
        if offer := next((offer for offer in offers if offer.meets(need, self._context.inputs)), None):
            return offer
        if not offers or name not in self._options.stand_ins:
            return None
        # A folder that the lab names is meant, rather than what r10k left behind.
        offer = offers[-1] if offers[-1].path else offers[0]
        self.stand_ins.setdefault(name, []).append(f"{offer} stands in for {need}, which {need.by} asks for")
        self.unmet.setdefault(name, []).append(f"{need}, for {need.by}")
        return offer

    def _refuse(self, need: Need, offer: Offer) -> None:
        message = f"the module {need} is missing: {need.by} asks for it, and the lab has only {offer}"
        self._fail(message, need, self.remedies(need.wanted.name))

    def _fail(self, message: str, need: Need, hint: str) -> None:
        self._context.problems.warn(f"{message}, so no catalog will compile", need.pos, hint)
        self.refusals.append(f"{message}; to go on, {hint}")

    def _note_unused(self, need: Need) -> None:
        name = need.wanted.name
        if (offer := self._shared.get(name)) and offer.path:
            message = f"{offer} is not {need}, which r10k installs, so it is not used"
            self._context.problems.warn(message, need.pos, f"to test it, add 'stand_ins: [{name}]'")

    def _warn_of_missing(self, needs: list[Need]) -> None:
        far = []
        for need in needs:
            self.unmet[need.wanted.name] = [f"{need}, for {BY_PUPPETFILE}"]
            if need.source and need.source.startswith("/") and self._image.generated:
                source = display(Path(need.source))
                message = (
                    f"'{source}' is no git repository or tarball, so '{need.wanted.name}' is not installed"
                )
                self._context.problems.warn(
                    message, need.pos, "a plain folder goes under 'modules' and 'stand_ins'"
                )
            else:
                far.append(need)
        if far:
            message = f"not installed, as that needs another host: {some([str(need) for need in far])}"
            self._context.problems.warn(message, far[0].pos, self.remedies(far[0].wanted.name))
