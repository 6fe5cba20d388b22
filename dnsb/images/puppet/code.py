"""The user's environments and modules, as a Puppet server's code folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dnsb.core.doc import Map, Text, listed
from dnsb.core.files import File, Tree
from dnsb.core.inputs import digest, display
from dnsb.core.model import Service
from dnsb.core.problems import Pos, error
from dnsb.images.puppet import nodes

if TYPE_CHECKING:
    from dnsb.context import Context

CODE = "/etc/puppet/code"
DEFAULT_ENVIRONMENT = "production"
ENVIRONMENT = r"[a-z0-9_]+"
_MODULE = r"[a-z][a-z0-9_]*"
_ENVIRONMENT_PARTS = ("manifests/", "modules/", "environment.conf")
_MODULE_PARTS = ("manifests/", "metadata.json")
_CACHED = re.compile(r"\s*environment_timeout\s*=\s*(?!0s?\s*$)\S")


class Code(NamedTuple):
    """The user's folders, by name. Without a folder, `production` is empty: the server needs it to start."""

    environments: dict[str, Path | None]
    modules: dict[str, Path]

    def folders(self) -> dict[str, Path]:
        """Each folder by its path in the container."""
        found = {f"{CODE}/environments/{name}": path for name, path in self.environments.items() if path}
        return found | {f"{CODE}/modules/{name}": path for name, path in self.modules.items()}


def code_of(server: Service, context: Context) -> Code:
    return context.shared(_by_server)[server.name]


def _by_server(context: Context) -> dict[str, Code]:
    servers = nodes.with_role(context.lab, "server")
    return {server.name: _find(nodes.options(server), context) for server in servers}


def _find(options: Map, context: Context) -> Code:
    written = options.get("code")
    if not isinstance(written, dict):
        written = {DEFAULT_ENVIRONMENT: written} if written else {}
    environments: dict[str, Path | None] = {DEFAULT_ENVIRONMENT: None}
    for name, folder in written.items():
        environments[str(name)] = None
        with context.problems.collect():
            if not re.fullmatch(ENVIRONMENT, name):
                hint = "use lower-case letters, digits and '_'"
                raise error(f"Puppet does not accept '{name}' as an environment's name", name, hint)
            environments[str(name)] = _environment(folder, context)
    modules: dict[str, Path] = {}
    for folder in listed(options.get("modules")):
        with context.problems.collect():
            for name, path in _modules(folder, context):
                # As on a module path, the first of a name hides the others.
                modules.setdefault(name, path)
    return Code(environments, modules)


def _folder(written: Text, context: Context) -> tuple[Path, Tree]:
    path = context.inputs.locate(written)
    if context.inputs.kind(path) != "folder":
        hint = "name the folder that holds 'manifests'" if path.suffix == ".pp" else None
        raise error(f"'{written}' is not a folder", written, hint)
    return path, context.inputs.tree(path, written)


def _environment(written: Text, context: Context) -> Path:
    path, tree = _folder(written, context)
    if not any(part in tree for part in _ENVIRONMENT_PARTS):
        hint = "an environment's folder holds 'manifests', 'modules' or 'environment.conf'"
        if "environments/" in tree:
            hint = f"name each environment, as in code: {{production: {written}/environments/production}}"
        context.problems.warn(f"Puppet will find no code in '{written}'", written, hint)
    if "environment.conf" in tree:
        source = context.inputs.source(path / "environment.conf", written)
        for number, line in enumerate(source.lines, 1):
            if _CACHED.match(line):
                message = "the server will cache this environment, so edits may not show until it restarts"
                context.problems.warn(message, Pos(source, number), "set it to 0 for the lab")
    return path


def _modules(written: Text, context: Context) -> Iterator[tuple[str, Path]]:
    """The modules in a folder, or the folder itself if it is one."""
    path, tree = _folder(written, context)
    if any(part in tree for part in _MODULE_PARTS):
        # A module's checkout is usually named AUTHOR-MODULE.
        found = {path.name.rpartition("-")[2]: path}
    else:
        found = {
            name[:-1]: path / name for name in tree if name.find("/") == len(name) - 1 and name[0] != "."
        }
    for name, module in found.items():
        if re.fullmatch(_MODULE, name):
            yield name, module
        else:
            hint = "a module's name is lower-case letters, digits and '_'"
            context.problems.warn(f"Puppet will ignore '{display(module)}'", written, hint)


def code_files(code: Code, context: Context) -> Tree:
    """The code folder's files. Puppet's own user must be able to read them, whatever their modes were."""
    files = {f"{CODE}/environments/{name}/": File(b"", 0o755, "live") for name in code.environments}
    for target, path in code.folders().items():
        for name, file in context.inputs.tree(path).items():
            files[f"{target}/{name}"] = File(file.data, 0o755 if file.mode & 0o100 else 0o644, "live")
    return files


def code_id(environment: str, files: Tree) -> str:
    """A digest of all that the environment's catalogs can draw on."""
    folders = (f"{CODE}/environments/{environment}/", f"{CODE}/modules/")
    summary = (f"{path}\0{digest(file.data)}" for path, file in files.items() if path.startswith(folders))
    return digest(os.fsencode("".join(summary)))
