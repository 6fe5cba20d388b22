"""What a server holds apart from any catalog: the user's own code, what nodes download, and the pins."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dnsb.core.difference import Contents, Opaque
from dnsb.core.inputs import Inputs, digest
from dnsb.core.model import Service
from dnsb.images.puppet import compile_script, environment, module, r10k
from dnsb.images.puppet.code import CODE, SITE, Code, code_of
from dnsb.images.puppet.errors import users_paths
from dnsb.images.puppet.nodes import puppet_options
from dnsb.interfaces.compiler import CodeItem

if TYPE_CHECKING:
    from dnsb.runtime.revision import Revision

_INSTALLED = re.compile(rf"{r10k.INSTALLED}/\w+/")
_PACKAGED = re.compile(r"/usr/share/puppet/modules/(\w+)/")


class Inventory:
    def __init__(self, revision: Revision, server: Service) -> None:
        self._revision, self._server, self._inputs = revision, server, revision.context.inputs
        self._code = code_of(server, revision.context)
        self._folders = self._code.folders()
        # One string for each, however many nodes reach it.
        self.key = cache(self._key)

    def _key(self, kind: str, name: str | None, file: str) -> str:
        return f"{self._users_file(file)}: {kind}{'' if kind == 'template' else f' {name}'}"

    def _users_file(self, file: str) -> str:
        """From the lab's folder, so that it is the same in a commit's checkout."""
        path = self._code.manifest if file == SITE else None
        folder = "/".join(file.split("/")[: CODE.count("/") + 3])
        if not path and folder in self._folders:
            path = self._folders[folder] / file.removeprefix(f"{folder}/")
        return os.path.relpath(path, self._inputs.root) if path else _INSTALLED.sub("installed ", file)

    def code(self) -> dict[str, CodeItem]:
        folders = [f"{folder}/" for folder in self._folders] + [SITE] * bool(self._code.manifest)
        found = compile_script.ask(
            self._revision, self._server, "code", environments=list(self._code.environments), folders=folders
        )
        others = tuple(self._dependencies())
        return {
            self.key(kind, name, file): CodeItem(kind, name, users_paths(f"{file}:{line}", self._code))
            for kind, name, file, line in found
            if not file.startswith(others)
        }

    def _dependencies(self) -> Iterator[str]:
        """The folders of modules that a Puppetfile names, that stand in, or that another author's needs."""
        stand_ins = set(puppet_options(self._server).stand_ins)
        for name, top in self._code.environments.items():
            held = environment.modules(top, self._inputs) if top else {}
            declared = self._code.modulepaths[name].declared
            entries = (*declared.entries, *declared.computed) if declared else ()
            names = stand_ins | _needed(self._code.modules | held, self._inputs)
            for entry in entries:
                if top and declared and not environment.overrides(entry, declared, top, self._inputs):
                    names.add(entry.wanted.name)
            yield from (f"{CODE}/modules/{dependency}/" for dependency in names)
            for dependency in names & held.keys():
                yield f"{CODE}/environments/{name}/{os.path.relpath(held[dependency], top)}/"

    def plugins(self, files: Mapping[str, dict[str, Any]]) -> Contents:
        """A module of Debian's is one entry, since no file of it is the user's to edit."""
        plugins: Contents = {}
        packaged: dict[str, list[str]] = {}
        for file, values in files.items():
            if match := _PACKAGED.match(file):
                content = values["content"]
                packaged.setdefault(match[1], []).append(f"{file}{getattr(content, 'digest', content)}")
            else:
                plugins[f"Plugin[{self._users_file(file)}]"] = values
        for name, texts in packaged.items():
            data = "".join(sorted(texts)).encode()
            plugins[f"Plugin[Debian's module {name}]"] = {"content": Opaque("code", len(data), digest(data))}
        return plugins

    def pins(self) -> Contents:
        image = self._server.image
        pins: Contents = {"Software[puppet]": {"version": str(image.version)}}
        for written in image.gems:
            name, _, version = written.partition(":")
            is_file = written.endswith(".gem")
            data = self._inputs.file(self._inputs.locate(written), written).data if is_file else b""
            pins[f"Gem[{name}]"] = {
                "version": Opaque("gem", len(data), digest(data)) if data else version or "any"
            }
        return pins | dict(_module_pins(self._code, self._inputs.root))


def _module_pins(code: Code, root: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Production installs by these, whichever module the lab has in their place."""
    for name, modulepath in code.modulepaths.items():
        for install in modulepath.installs:
            if r10k.PUPPETFILE not in install.files:
                asked = re.findall(r"(?m)(--version .*|-- .*)$", install.files["install"].data.decode())
                yield f"Dependencies[{name}]", {"from the Forge": sorted(asked)}
        declared, top = modulepath.declared, code.environments[name]
        if not (declared and top):
            continue
        file = os.path.relpath(top / r10k.PUPPETFILE, root)
        # A catalog names those that the lab lacks.
        for entry in (entry for entry in declared.entries if entry.wanted.name not in modulepath.unmet):
            yield f"Pin[{entry.wanted.name} in {file}]", {"module": str(entry.wanted), **entry.options}
        ruby = [line.strip() for line in declared.source.lines if line.strip()[:1] not in ("", "#")]
        settings = declared.settings | ({"ruby": "\n".join(ruby)} if declared.unread else {})
        if settings:
            yield f"Pin[{file}]", settings


def _needed(modules: Mapping[str, Path], inputs: Inputs) -> set[str]:
    said = filter(None, (module.metadata_if_sound(path, inputs) for path in modules.values()))
    return {
        need.name for asker in said for need in asker.dependencies if need.author != asker.identity.author
    }
