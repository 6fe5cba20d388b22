"""An environment's own settings, and the modules that it holds."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from dnsb.core.files import Tree
from dnsb.core.inputs import Inputs
from dnsb.core.served import served_tree
from dnsb.images.puppet import module
from dnsb.images.puppet.puppetfile import Entry, Puppetfile

CONF = "environment.conf"
BASE = "$basemodulepath"


def conf(path: Path, inputs: Inputs) -> str:
    return inputs.source(path / CONF).text if inputs.kind(path / CONF) == "file" else ""


def files(path: Path, inputs: Inputs, at: object = None) -> Tree:
    return served_tree(path, inputs, at, is_data=module.is_served)


def _line(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?m)^[ \t]*{name}[ \t]*=(.*)$")


def setting(text: str, name: str) -> str:
    values = _line(name).findall(text)
    return str(values[-1]).strip().strip("'\"") if values else ""


def modulepath(text: str) -> list[str]:
    parts = (setting(text, "modulepath") or f"modules:{BASE}").split(":")
    return [posixpath.normpath(part) for part in parts if part]


def modules(path: Path, inputs: Inputs) -> dict[str, Path]:
    """Those in the environment's own folders, by name."""
    by_name: dict[str, Path] = {}
    for part in modulepath(conf(path, inputs)):
        for entry in module.entries(path / part, inputs) if part[0] not in "$/" else ():
            # A submodule that is not checked out is an empty folder.
            if module.entries(entry, inputs):
                by_name.setdefault(entry.name, entry)
    return by_name


def overrides(entry: Entry, declared: Puppetfile, path: Path, inputs: Inputs) -> bool:
    """Whether the environment has a module of its own, which Puppet loads whatever r10k installs."""
    parts, installed = modulepath(conf(path, inputs)), declared.folder_of(entry)
    before = parts[: parts.index(installed)] if installed in parts else []
    own = (module.entries(path / part / entry.wanted.name, inputs) for part in before if part[0] not in "$/")
    return entry.options.get("local") == "true" or any(own)


def with_setting(text: str, name: str, value: str) -> str:
    return f"{name} = {value}\n{_line(name).sub('', text)}"


def adapted(text: str, tree: Tree, parts: Sequence[str]) -> str:
    """environment.conf for the lab's copy, with `parts` as its module path."""
    if parts != modulepath(text):
        text = with_setting(text, "modulepath", ":".join(parts))
    # The copy is no checkout, so a script that asks git would fail every catalog.
    command = setting(text, "config_version")
    script = tree.get(command.partition(" ")[0].removeprefix("./"))
    if re.search(rb"\bgit\b|\.r10k-deploy", command.encode() + (b" " + script.data if script else b"")):
        text = _line("config_version").sub("", text)
    return text
