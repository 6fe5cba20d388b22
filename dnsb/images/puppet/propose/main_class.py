"""Chooses the class that puts a module to work."""

from __future__ import annotations

import re
from typing import NamedTuple

from dnsb.core.files import Tree
from dnsb.images.puppet import manifests
from dnsb.images.puppet.manifests import Definition

_PRIVATE = re.compile(r"\bassert_private\b")
# Not a variable's value, and not a setting of defaults.
_WORKS = re.compile(
    r"""(?<![\w$:])(?:::)?(?!default\b|else\b)[a-z][\w:]*\s*\{\s*['"$\[]"""
    r"|\b(include|contain|require|create_resources|ensure_packages|ensure_resources?)\b"
)
_HELPERS = ("params", "globals", "defaults", "deps")


class Choice(NamedTuple):
    name: str
    reason: str
    # Its parameters that have no value.
    lacks: list[str]


def choose(name: str, tree: Tree) -> Choice | None:
    """The class of the module's own name, if it does anything; else the likeliest that needs no values."""
    definitions = [definition for text in manifests.texts(tree) for definition in manifests.definitions(text)]
    classes = {definition.name: definition for definition in definitions if definition.kind == "class"}
    data = "\n".join(_text(tree, path) for path in tree if path.startswith("data/"))

    def lacks(definition: Definition) -> list[str]:
        return [key for key in definition.required if not re.search(rf"{definition.name}::{key}\b", data)]

    public = {
        key: definition
        for key, definition in classes.items()
        if _WORKS.search(definition.body)
        and not _PRIVATE.search(definition.body)
        and not key.endswith(_HELPERS)
    }
    if name in public:
        return Choice(name, "", lacks(public[name]))
    readme = "\n".join(_text(tree, path) for path in tree if path.lower().startswith("readme"))
    ready = [key for key, definition in public.items() if not lacks(definition)] or list(public)
    shallow = sorted(ready, key=lambda key: (key.count("::"), -len(_reach(key, classes))))
    for choices, reason in (
        ([key for key in manifests.included(readme) if key in ready], "the first that the README uses"),
        ([key for key in ready if key == f"{name}::server"], "the module's server"),
        (shallow, "the one that declares the most others"),
        ([name] if name in classes else [], ""),
    ):
        if choices:
            return Choice(choices[0], reason, lacks(classes[choices[0]]))
    return None


def examples(tree: Tree) -> list[str]:
    """The paths of the module's smoke tests that declare anything, the plainest first."""
    for folder in ("examples", "tests"):
        paths = [path for path in tree if re.fullmatch(rf"{folder}/[^/]+\.pp", path)]
        if paths := [path for path in paths if _WORKS.search(manifests.bare(_text(tree, path)))]:
            return sorted(paths, key=lambda path: (not path.endswith("/init.pp"), len(tree[path].data)))
    return []


def _text(tree: Tree, path: str) -> str:
    return tree[path].data.decode("utf-8", "replace")


def _reach(start: str, classes: dict[str, Definition]) -> list[str]:
    reached = [start]
    for name in reached:
        reached += [
            other
            for other in manifests.included(classes[name].body)
            if other in classes and other not in reached
        ]
    return reached
