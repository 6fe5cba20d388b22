"""The user's files in a server's trees: which a node can reach, and which act where no compile shows it."""

from __future__ import annotations

import glob
import hashlib
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dnsb.core.difference import Contents
from dnsb.core.files import File
from dnsb.core.inputs import GIT, RESOURCE, display
from dnsb.core.model import Service
from dnsb.core.values import listed
from dnsb.images.salt.config_files import config_files, reactions
from dnsb.images.salt.content import LARGEST_TEXT, content_of
from dnsb.images.salt.options import salt_options
from dnsb.images.salt.settings import HOME
from dnsb.images.salt.trees import WRITTEN_SLS, Root, roots, sls_files
from dnsb.interfaces.compiler import CodeItem

if TYPE_CHECKING:
    from dnsb.runtime.revision import Revision

_PILLAR_TOP = f"{HOME}/pillar/.top/top.sls"
_ON_A_MINION = re.compile(
    r"_(beacons|engines|executors|grains|log_handlers|matchers|modules|output|proxy|renderers|returners|sdb"
    r"|serializers|states|utils)/.*\.(pyx?|so|zip)"
)
# What lies beside the code when a repository's own folder is the tree.
_NO_CODE = re.compile(
    r"(.*/)?(\.[^/]+|__pycache__)(/.*)?|(tests?|spec)/.*|docs?/.*(?<!\.sls)"
    r"|(.*/)?(README|CHANGELOG)[^/]*|[^/]*\.(md|rst)"
    r"|LICEN[SC]E[^/]*|AUTHORS|CODEOWNERS|FORMULA|VERSION|Gemfile[^/]*|[MR]akefile|kitchen[^/]*\.ya?ml"
    r"|pillar\.example[^/]*|[^/]*\.config\.js|release-rules\.js|pre-commit[^/]*|bin/(kitchen|install-hooks)"
)
_TEMPLATE_NAME = re.compile(r".*\.(jinja2?|j2|tmpl|mako)")
_JINJA = re.compile(rb"\{\{.*?\}\}|\{%.*?%\}")
# The functions of an orchestration, and those of a reaction.
_ON_THE_MASTER = re.compile(
    rb"(^\s+|\{)(salt\.(state|function|runner|wheel|wait_for_event|parallel_runners)"
    rb"|(local|runner|wheel|caller)\.\w+\.\w+)\s*:",
    re.MULTILINE,
)
_IMPORT = re.compile(
    r"\{%-?\s*(?:from|import|include|extends|import_yaml|import_json|import_text)\b(.*?)%\}", re.S
)
_QUOTED = re.compile(r"""["']([^"']*\w\.\w+)["']""")


class _Held(NamedTuple):
    """A file in a tree. `key` is its path as the user knows it."""

    key: str
    tree: str
    name: str
    file: File
    root: Root


class TreeFiles:
    def __init__(self, revision: Revision, server: Service) -> None:
        self._lab, self._inputs, self._server = revision.lab, revision.context.inputs, server
        self._revision = revision

    @cached_property
    def _held(self) -> dict[str, _Held]:
        """By the path in the container."""
        held = {}
        for tree in ("states", "pillar"):
            for environment in salt_options(self._server).roots(tree):
                for number, root in enumerate(roots(self._server, tree, environment, self._inputs), 1):
                    start = self._spelled(root)
                    for name, file in root.files(self._inputs).items():
                        if not name.endswith("/"):
                            inner = name.removeprefix(root.inside).lstrip("/")
                            key = f"{start}/{inner}".rstrip("/").removeprefix("./")
                            held[f"{HOME}/{tree}/{environment}/{number}/{name}"] = _Held(
                                key, tree, name, file, root
                            )
        return held

    def _spelled(self, root: Root) -> str:
        """The same in each revision, though a commit lies in another folder, and a pin's checkout too."""
        written = root.written.removesuffix(f":{root.inside}") if root.inside else root.written
        if not written.startswith(("/", "~", GIT, RESOURCE)):
            return os.path.relpath(root.path, self._inputs.root)
        parts = written.partition("?ref=")[0].split("/")
        fixed = next((at for at, part in enumerate(parts) if glob.has_magic(part)), len(parts))
        return "/".join([*parts[:fixed], *(root.path.parts[fixed - len(parts) :] if parts[fixed:] else ())])

    def keys(self, paths: Iterable[str]) -> list[str]:
        keys = (self._held[path].key if path in self._held else self._written.get(path) for path in paths)
        return list(filter(None, keys))

    @cached_property
    def _written(self) -> dict[str, str]:
        """The keys of the SLS under `pillar_sls`, by their path in the container."""
        names = salt_options(self._server).pillar_sls or ()
        return {f"{WRITTEN_SLS}/{sls_files(name)[0]}": f"pillar_sls.{name}" for name in names}

    @cached_property
    def plugins(self) -> Contents:
        return {
            f"Plugin[{held.key}]": {"content": content_of(held.file)}
            for held in self._in_states()
            if _ON_A_MINION.fullmatch(held.name)
        }

    def items(self) -> dict[str, CodeItem]:
        """The SLS files and templates of the user's own."""
        every = {held.root for held in self._held.values()}
        own = set(filter(self._is_own, every)) or every
        of_master, items = self._of_master(self._named_for_master()), {}
        for held in self._held.values():
            if (
                held.root not in own
                or held.key in of_master
                or held.file.link is not None
                or self._is_extra(held)
            ):
                continue
            if held.name.endswith(".sls") or (held.tree == "pillar" and held.root.inside.endswith(".sls")):
                kind = "SLS" if held.tree == "states" else "pillar SLS"
                name = _sls_name(held)
            elif _is_template(held):
                kind, name = "template", held.name
            else:
                continue
            items[held.key] = CodeItem(kind, name, display(held.root.origin(held.name) or held.root.path))
        return items

    def unreached(self, reached: Collection[str]) -> Contents:
        states = list(self._in_states())
        looks = (
            held.name
            for held in states
            if _ON_THE_MASTER.search(held.file.data) and held.name.endswith(".sls")
        )
        # What these import may be used by a node too, but for other values.
        of_master = self._of_master([*self._named_for_master(), *looks])
        pillar = {held.key for held in self._held.values() if held.tree == "pillar"}
        untold: Contents = {}
        for held in states:
            if held.key in of_master or not (
                held.key in reached
                or held.key in pillar
                or self._is_extra(held)
                or _ON_A_MINION.fullmatch(held.name)
                or held.root.written.startswith(GIT)
            ):
                kind = "Plugin" if held.name.startswith("_") and held.name.endswith(".py") else "File"
                # Any other file may be a secret, and no state is there to mark it as one.
                is_code = held.name.endswith((".sls", ".py")) or bool(_TEMPLATE_NAME.fullmatch(held.name))
                untold[f"{kind}[{held.key}]"] = {"content": content_of(held.file, shown=is_code)}
        untold = self._unread_pillar(reached) | untold | self._pins()
        return dict(sorted((untold | config_files(self._revision, self._server)).items()))

    def _unread_pillar(self, reached: Collection[str]) -> Contents:
        """An orchestration or the master may read it. No compile has told which of its values are secrets."""
        placed = self._revision.container_files(self._server.name).files
        files = {key: placed[path] for path, key in self._written.items()} | {
            held.key: held.file
            for held in self._held.values()
            if held.tree == "pillar"
            and not held.root.written.startswith(GIT)
            and not _ON_A_MINION.fullmatch(held.name)
            and (held.name.endswith(".sls") or not self._is_extra(held))
        }
        unread = {key: file for key, file in files.items() if key not in reached}
        # A top file that gives one of these away has targets that no node shows.
        names = {key: key.removeprefix("pillar_sls.") for key in self._written.values()}
        names |= {held.key: _sls_name(held) for held in self._held.values() if held.tree == "pillar"}
        tops = {key: file for key, file in files.items() if names[key] == "top"}
        tops |= {"pillar_top": placed[_PILLAR_TOP]} if _PILLAR_TOP in placed else {}
        for key, file in tops.items():
            words = set(re.findall(r"[\w.-]+", file.data.decode(errors="replace").replace("/", ".")))
            if any(names.get(other) in words for other in unread):
                unread[key] = file
        return {f"File[{key}]": {"content": content_of(file, shown=False)} for key, file in unread.items()}

    def _pins(self) -> Contents:
        """Environments may take one repository at different refs, and the lock file may move a ref."""
        refs: dict[str, dict[str, str]] = {}
        files: dict[str, list[tuple[str, bytes, int]]] = {}
        for path, held in sorted(self._held.items()):
            if held.root.written.startswith(GIT):
                name = f"Pin[{self._spelled(held.root)}]"
                folder = "/".join(path.removeprefix(HOME).split("/")[:4])
                refs.setdefault(name, {})[folder] = held.root.written.partition("?ref=")[2] or "HEAD"
                files.setdefault(name, []).append((held.name, held.file.data, held.file.mode))
        return {
            name: {"ref": ", ".join(refs[name].values()), "files": _fingerprint(files[name])} for name in refs
        }

    def _in_states(self) -> Iterator[_Held]:
        return (held for held in self._held.values() if held.tree == "states")

    def _is_extra(self, held: _Held) -> bool:
        is_yaml = held.name.endswith((".yml", ".yaml"))
        return bool(_NO_CODE.fullmatch(held.name)) or (
            is_yaml and held.root.origin(held.name) in self._lab_files
        )

    @cached_property
    def _lab_files(self) -> set[Path]:
        places = (self._lab.doc.pos, *(service.pos for service in self._lab.services.values()))
        return {pos.source.path for pos in places if pos and pos.source.path}

    def _is_own(self, root: Root) -> bool:
        """A dependency is fetched, or is a formula or a repository that does not hold the lab."""
        folders = (
            folder
            for folder in (root.path, *root.path.parents)
            if not self._inputs.root.is_relative_to(folder)
        )
        is_apart = any((folder / mark).exists() for folder in folders for mark in (".git", "FORMULA"))
        return not is_apart and not root.written.startswith((GIT, RESOURCE))

    def _named_for_master(self) -> list[str]:
        """The names, or globs of names, that the reactor and the `orchestrate` checks run."""
        named = reactions(self._revision, self._server)
        checks = (name for check in self._lab.checks for name in listed(check.get("orchestrate")))
        return [
            *(name.removeprefix("salt://") for name in named if name.startswith("salt://")),
            *(path for names in checks for sls in names.split(",") for path in sls_files(sls.strip())),
        ]

    def _of_master(self, names: Iterable[str]) -> set[str]:
        """The keys of these files, and of all that they import."""
        states, wanted = list(self._in_states()), list(names)
        waiting = [held for held in states if any(fnmatchcase(held.name, name) for name in wanted)]
        keys: set[str] = set()
        while waiting:
            if (held := waiting.pop()).key not in keys:
                keys.add(held.key)
                waiting += (other for name in _imports(held) for other in _named(name, held, states))
        return keys


def _sls_name(held: _Held) -> str:
    return held.name.removesuffix(".sls").removesuffix("/init").replace("/", ".")


def _fingerprint(files: object) -> str:
    return hashlib.sha256(repr(files).encode()).hexdigest()[:12]


def _imports(held: _Held) -> Iterator[str]:
    for statement in _IMPORT.findall(held.file.data.decode(errors="replace")):
        yield from _QUOTED.findall(statement)


def _named(name: str, importer: _Held, states: list[_Held]) -> list[_Held]:
    """A name that starts with a slash follows a variable, which is mostly the formula's folder."""
    if name.startswith("."):
        name = posixpath.normpath(posixpath.join(posixpath.dirname(importer.name), name))
    if exact := [held for held in states if held.name == name]:
        return exact
    alike = [held for held in states if held.name.endswith(name)]
    formula = importer.name.partition("/")[0]
    return [held for held in alike if held.name.startswith(f"{formula}/")] or alike


def _is_template(held: _Held) -> bool:
    if held.name.startswith("_"):
        return False
    data = held.file.data
    return bool(
        _TEMPLATE_NAME.fullmatch(held.name) or (b"\0" not in data and _JINJA.search(data[:LARGEST_TEXT]))
    )
