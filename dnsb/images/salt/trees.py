"""The state and pillar trees: which of the user's files they hold, and what a container gets of them."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator
from os.path import realpath
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb.core.files import FOLDER, File, Tree, resolved
from dnsb.core.inputs import Inputs, display
from dnsb.core.model import Service
from dnsb.core.problems import error, suggest
from dnsb.core.served import broken_links, served_tree
from dnsb.core.values import listed
from dnsb.core.yaml_writer import dump
from dnsb.images.salt.options import salt_options
from dnsb.images.salt.settings import HOME, Settings, native_settings, salt_data

if TYPE_CHECKING:
    from dnsb.context import Context

# By the key of a tree: Salt's setting for it, and the key that stands in for its top file.
_TREES = {"states": ("file_roots", "top"), "pillar": ("pillar_roots", "pillar_top")}
PILLAR_DATA = f"{HOME}/pillar/data.yaml"
# The root that holds `pillar_sls`, before the user's folders.
WRITTEN_SLS = f"{HOME}/pillar/base/0"


class Root(NamedTuple):
    """A folder or file of the user's. It lies at `inside` in the tree, and `written` names it in the lab."""

    path: Path
    inside: str
    written: str

    def files(self, inputs: Inputs) -> Tree:
        if inputs.kind(self.path) != "folder":
            return {self.inside: inputs.code_file(self.path, self.written)}
        prefix = f"{self.inside}/" if self.inside else ""
        return {prefix + name: file for name, file in served_tree(self.path, inputs, self.written).items()}

    def origin(self, name: str) -> Path | None:
        """The user's file that is `name` in the tree."""
        if not Path(name).is_relative_to(self.inside):
            return None
        path = self.path / Path(name).relative_to(self.inside)
        return path if path.is_file() else None


def roots(service: Service, key: str, environment: str, inputs: Inputs) -> Iterator[Root]:
    for written in listed(salt_options(service).roots(key).get(environment)):
        yield from _expand(written, inputs)


def _expand(written: str, inputs: Inputs) -> list[Root]:
    if not inputs.find(written):
        if ":" in written.removeprefix("resource:"):
            return [_placed(written, inputs)]
        if glob.has_magic(written):
            return _matches(written, inputs)
    path = inputs.locate(written)
    if inputs.kind(path) != "folder":
        raise error(f"'{written}' is not a folder", written, "name the folder that holds the SLS files")
    return [Root(path, "", written)]


def _placed(written: str, inputs: Inputs) -> Root:
    source, _, inside = written.rpartition(":")
    if not source or any(part in ("", ".", "..") for part in inside.split("/")):
        hint = "write PATH:NAME, such as ./pillar.example:web.sls"
        raise error(f"'{written}' does not give a path its name in the tree", written, hint)
    return Root(inputs.locate(source, written), inside, written)


def _matches(written: str, inputs: Inputs) -> list[Root]:
    # Only what the user wrote is a pattern: the lab's own folder may have brackets in its name.
    parts = written.split("/")
    first = next(number for number, part in enumerate(parts) if glob.has_magic(part))
    for start in inputs.candidates("/".join([*parts[:first], "."]), written):
        globbed = map(Path, inputs.glob("/".join([glob.escape(str(start)), *parts[first:]])))
        if folders := [Root(path, "", written) for path in globbed if inputs.kind(path) == "folder"]:
            return folders
    raise error(f"no folder matches '{written}'", written)


def sls_files(sls: str) -> tuple[str, str]:
    stem = sls.replace(".", "/")
    return f"{stem}.sls", f"{stem}/init.sls"


def serve_trees(service: Service, context: Context, files: Tree) -> Settings:
    """Adds the states and the pillar to `files`. Returns the settings that point at them."""
    options = salt_options(service)
    settings: Settings = {}
    for key, (setting, _) in _TREES.items():
        copied = _copy(service, key, context, files)
        if key == "pillar" and options.pillar_sls:
            with context.problems.collect():
                files |= _written_sls(service)
            copied["base"] = [WRITTEN_SLS, *copied.get("base", ())]
        if copied:
            settings[setting] = copied
        if (top := options.top_of(key)) is not None:
            with context.problems.collect():
                _check_top(service, key, context, files, copied.get("base", []))
                files[f"{HOME}/{key}/.top/top.sls"] = File(_top_file(top), effect="live")
                copied["base"].insert(0, f"{HOME}/{key}/.top")
    if options.pillar_data is not None:
        files[PILLAR_DATA] = File(dump(salt_data(options.pillar_data)).encode(), effect="live")
    return settings


def _written_sls(service: Service) -> Tree:
    options, tree = salt_options(service), {}
    if "base" in (native_settings(service).get("pillar_roots") or ()):
        message = "'pillar_sls' has no effect beside 'config.pillar_roots'"
        raise error(message, options.written.key("pillar_sls"), "remove one of them")
    for name, data in options.pillar_sls.items():
        if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", name) or name.endswith(".sls"):
            raise error(
                f"'{name}' is not the name of an SLS", name, "write one like web or web.ports, with no .sls"
            )
        if name == "top" and options.pillar_top is not None:
            raise error("the SLS 'top' has no effect beside 'pillar_top'", name, "remove one of them")
        tree[f"{WRITTEN_SLS}/{sls_files(name)[0]}"] = File(_sls_text(salt_data(data or {})), effect="live")
    return tree


def _sls_text(data: Any) -> bytes:
    """Salt renders it, so Jinja in a value must be written with no escapes."""
    import yaml

    class Dumper(yaml.SafeDumper):
        pass

    def text(dumper: Dumper, value: str) -> Any:
        style = None
        if re.search(r"\{[{%]", value):
            style = "|" if "\n" in value or ("'" in value and '"' in value) else "'" if '"' in value else '"'
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, style)

    Dumper.add_representer(str, text)
    return yaml.dump(data, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=1 << 30).encode()


def _copy(service: Service, key: str, context: Context, files: Tree) -> dict[str, list[str]]:
    copied: dict[str, list[str]] = {}
    placed: list[tuple[Root, Tree, str, list[str]]] = []
    for environment, names in salt_options(service).roots(key).items():
        folders = copied[str(environment)] = []
        for written in listed(names):
            with context.problems.collect():
                if not re.fullmatch(r"\w[\w.-]{0,99}", environment):
                    hint = "use letters, digits and _ . -"
                    raise error(f"'{environment}' cannot name an environment", environment, hint)
                for root in _expand(written, context.inputs):
                    folders.append(f"{HOME}/{key}/{environment}/{len(folders) + 1}")
                    tree = root.files(context.inputs)
                    for inner, file in {"": FOLDER, **tree}.items():
                        files[f"{folders[-1]}/{inner}"] = file._replace(effect="live")
                    placed.append((root, tree, folders[-1], folders))
    for root, tree, place, peers in placed:
        prefix = f"{root.inside}/" if root.inside else ""
        links = {name.removeprefix(prefix): file for name, file in tree.items() if file.link is not None}
        for name, message in broken_links(root.path, links, f"{place}/{prefix}", files, context.inputs):
            # Salt goes on to the next folder of the environment.
            if not any(_holds(files, f"{peer}/{prefix}{name}") for peer in peers):
                target = display(Path(realpath(root.path / name)))
                hint = f"if it is code, add '{target}:{prefix}{name}' to '{key}'"
                context.problems.warn(message, root.written, hint)
    return copied


def _holds(files: Tree, path: str) -> bool:
    real = resolved(files, path)
    return real in files or any(name.startswith(f"{real}/") for name in files)


def _targets(top: Any) -> dict[str, list[str]]:
    return {target: listed(names) for target, names in (top if isinstance(top, dict) else {"*": top}).items()}


def _top_file(top: Any) -> bytes:
    targets = {str(target): list(map(str, names)) for target, names in _targets(top).items()}
    return b"#!yaml\n" + dump({"base": targets}).encode()


def _check_top(service: Service, key: str, context: Context, files: Tree, folders: list[str]) -> None:
    options, native = salt_options(service), native_settings(service)
    setting, top = _TREES[key]
    if not options.roots(key).get("base") and WRITTEN_SLS not in folders:
        hint = f"name their folder under '{key}'"
        raise error(
            f"'{top}' names SLS of the environment 'base', which has no folder",
            options.written.key(top),
            hint,
        )
    if "state_top" in native or "base" in (native.get(setting) or ()):
        other = "state_top" if "state_top" in native else setting
        raise error(
            f"'{top}' has no effect beside 'config.{other}'", options.written.key(top), "remove one of them"
        )
    if "fileserver_backend" in native:
        return
    held = re.compile(rf"{HOME}/{key}/base/\d+/(.+?)(/init)?\.sls")
    known = {match[1].replace("/", ".") for path in files if (match := held.fullmatch(path))}
    for name in (name for names in _targets(options.top_of(key)).values() for name in names):
        linked = (_holds(files, f"{folder}/{path}") for folder in folders for path in sls_files(name))
        if name.replace("/", ".") not in known and not glob.has_magic(name) and not any(linked):
            hint = suggest(name, sorted(known), listing=False) or f"add the folder that holds it to '{key}'"
            # Not an error: the lab still serves those minions that do not get this SLS.
            context.problems.warn(f"no folder of '{key}' has the SLS '{name}'", name, hint)
