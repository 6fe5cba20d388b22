"""Says where production's Hiera would read data that the lab's cannot."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dnsb.core.files import Tree, resolved
from dnsb.core.inputs import Inputs, display
from dnsb.core.model import Service
from dnsb.core.problems import Pos, Source
from dnsb.core.values import listed
from dnsb.images.puppet.code import CODE, code_of
from dnsb.images.puppet.nodes import puppet_options
from dnsb.images.puppet.r10k import INSTALLED

if TYPE_CHECKING:
    from dnsb.context import Context

CONFIG = "hiera.yaml"
_GLOBAL = f"/etc/puppet/{CONFIG}"
_USUAL_FOLDERS = ("hieradata", "data", "hiera")
_LOCATIONS = ("path", "paths", "glob", "globs", "mapped_paths")
_ENVIRONMENT = re.compile(r"%\{(::)?(server_facts\.)?environment\}")


def is_version_3(path: Path, inputs: Inputs) -> bool:
    """Puppet reads such a file only as the global one."""
    config = _parsed(inputs.source(path).text) if inputs.kind(path) == "file" else None
    return config is not None and config.get("version", 3) == 3


def check(server: Service, files: Tree, placed: Collection[str], context: Context) -> None:
    """`files` are all the server's. `placed` has the paths of the user's own files and mounts."""
    code, inputs, config = code_of(server, context), context.inputs, puppet_options(server).config
    sections = (_plain(config.get("server")), _plain(config.get("main")), config)
    named = next((section["hiera_config"] for section in sections if "hiera_config" in section), None)
    files = {_on_debian(path): file for path, file in files.items()}
    mounts = [_on_debian(path) for path in placed if _on_debian(path) not in files]
    shared = _on_debian(str(named or _GLOBAL))
    has_global = shared in files or _is_in(shared, mounts)
    if named and not has_global:
        context.problems.warn(f"the server has no '{named}'", named, "put it there with 'volumes'")
    for name, folder in code.environments.items():
        place = f"{CODE}/environments/{name}"
        configs = {}
        if folder and inputs.kind(folder / CONFIG) == "file":
            configs[f"{place}/{CONFIG}"] = inputs.source(folder / CONFIG)
        if folder and not has_global:
            _check_unread(folder, place, code.written, context)
        if shared in files:
            configs.setdefault(shared, Source(shared, files[shared].data.decode(errors="replace")))
        for path, source in configs.items():
            for written in _datadirs(source.text, path == shared):
                fixed, varies, _ = _ENVIRONMENT.sub(name, written).partition("%{")
                datadir = posixpath.join(
                    posixpath.dirname(path), posixpath.dirname(fixed) if varies else fixed
                )
                if not _holds(files, mounts, _on_debian(datadir)):
                    line = next((at for at, text in enumerate(source.lines, 1) if written in text), 1)
                    message = f"Hiera will find no data in '{written}', which the lab does not hold"
                    hint = f"copy it to the server: 'volumes: [FOLDER:{_on_debian(datadir)}]'"
                    context.problems.warn(message, Pos(source, line), hint)


def data_folders(server: Service, context: Context) -> Iterator[Path]:
    """Those of the environments. A module's own data is code, as its defaults are."""
    inputs = context.inputs
    for folder in filter(None, code_of(server, context).environments.values()):
        yield from (folder / name for name in _USUAL_FOLDERS)
        if inputs.kind(folder / CONFIG) == "file":
            fixed = (
                written.partition("%{")[0]
                for written in _datadirs(inputs.source(folder / CONFIG).text, False)
            )
            yield from (Path(os.path.normpath(folder / name)) for name in fixed if name)


def _check_unread(folder: Path, place: str, at: object, context: Context) -> None:
    """For a server with no global hiera.yaml."""
    inputs = context.inputs
    if is_version_3(folder / CONFIG, inputs):
        hint = f"if it is production's global one, set 'config: {{hiera_config: {place}/{CONFIG}}}'"
        message = f"Puppet ignores a {CONFIG} of version 3 in an environment, so Hiera reads none of its data"
        context.problems.warn(message, Pos(inputs.source(folder / CONFIG), 1), hint)
    for message, hint in unread_data(folder, inputs):
        context.problems.warn(message, at, hint)


def unread_data(folder: Path, inputs: Inputs) -> Iterator[tuple[str, str]]:
    """What only a global hiera.yaml could make Puppet read, and the remedy."""
    copy = f"give the server production's global one, with 'volumes: [./{CONFIG}:{_GLOBAL}]'"
    if inputs.kind(folder / CONFIG) != "file":
        for data in (folder / name for name in _USUAL_FOLDERS):
            if inputs.kind(data) == "folder" and any(
                name.endswith("yaml") for name in inputs.code_tree(data)
            ):
                yield f"Hiera will not read '{display(data)}', as no {CONFIG} names it", copy
    if folder.parent.name == "environments" and inputs.kind(outer := folder.parents[1] / CONFIG) == "file":
        yield f"Hiera will not read '{display(outer)}', which is outside the environment", copy


def _on_debian(path: str) -> str:
    """The server has the paths of Puppet's own packages too, as links."""
    path = re.sub(r"^(/etc/puppetlabs/code|\$codedir)\b", CODE, path)
    path = re.sub(r"^(/etc/puppetlabs/puppet|\$confdir)\b", "/etc/puppet", path)
    return posixpath.normpath(path)


def _holds(files: Tree, mounts: list[str], folder: str) -> bool:
    real = resolved(files, folder)
    return _is_in(real, [*mounts, INSTALLED]) or any(
        path.startswith(f"{real}/") for path in (*files, *mounts)
    )


def _is_in(path: str, folders: list[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder}/") for folder in folders)


def _parsed(text: str) -> dict[Any, Any] | None:
    """None for a broken file, of which Puppet itself complains."""
    import yaml

    try:
        config = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):
        return None
    return _plain(config) if isinstance(config, dict) else None


def _plain(value: Any) -> dict[Any, Any]:
    """Version 3 writes its keys as Ruby's symbols."""
    return {str(key).lstrip(":"): item for key, item in value.items()} if isinstance(value, dict) else {}


def _datadirs(text: str, is_global: bool) -> Iterator[str]:
    config = _parsed(text) or {}
    if config.get("version", 3) == 3:
        backends = (_plain(config.get(str(name))) for name in listed(config.get("backends")) if is_global)
        yield from (str(backend["datadir"]) for backend in backends if backend.get("datadir"))
        return
    default = _plain(config.get("defaults")).get("datadir") or config.get("datadir") or "data"
    for level in map(_plain, listed(config.get("hierarchy", {"path": "common.yaml"}))):
        if not level.keys().isdisjoint(_LOCATIONS):
            yield str(level.get("datadir") or default)
