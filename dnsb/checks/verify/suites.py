"""Which tests lie at a path, and which of the project's files they need."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from glob import escape
from itertools import takewhile
from pathlib import Path
from typing import Literal, NamedTuple

from dnsb.checks.verify.documents import dependencies, first_gossfiles
from dnsb.core.files import Tree
from dnsb.core.inputs import Inputs, display
from dnsb.core.paths import absolute
from dnsb.core.problems import LabError, Pos, error
from dnsb.core.values import Text

Framework = Literal["inspec", "rspec", "testinfra", "goss", "bats"]

PROFILE = "inspec.yml"
_CODE = (".rb", ".py", ".yml", ".yaml", ".json")
_AT_THE_TOP = (".git", "metadata.json", "kitchen.yml", ".kitchen.yml")
_TEST_FOLDERS = ("spec", "test", "tests")
_CONTROL = re.compile(rb"^\s*(control|include_controls|require_controls)[ (]+[\"'%]", re.M)
_RUBY_TEST = re.compile(rb"\b(describe|control|\w+_controls)\b")
_SPEC_HELPER = re.compile(
    rb"^\s*require\w*[ (].*(serverspec|spec_helper|beaker|litmus)|RSpec\.describe", re.M
)
# The first part of a relative path in a string, or of a file that goss includes.
_RELATIVE = re.compile(
    rb"""(?:["']|[.}]/)([\w.@+-]+)(?=["'/])|^\s+([\w.@+-]+)(?=/|:\s*(?:\{\})?\s*$)""", re.M
)
# What the frameworks read by themselves.
_IMPLIED: dict[Framework, Sequence[str]] = {
    "rspec": (".rspec", "examples", "metadata.json"),
    "testinfra": ("conftest.py", "pytest.ini"),
}
_WHAT = (
    "it takes an InSpec profile or its controls, serverspec or Puppet acceptance specs (*_spec.rb), "
    "testinfra tests (test_*.py), or a goss file"
)


class VerifySuite(NamedTuple):
    """What one start of a framework runs. `root` is its working folder; `files` are by absolute path."""

    framework: Framework
    root: Path
    # A profile's folder, or else test files.
    paths: Sequence[Path]
    files: Tree
    title: str
    # For each profile's folder, those of its dependencies by name. One that is not local has none.
    profiles: Mapping[str, Mapping[str, str]] = {}
    # What cannot be run, and where that is written.
    lacks: Sequence[tuple[str, Pos]] = ()
    # Whether the paths of dependencies start from `root`, and not from their profile.
    depends_from_root: bool = False


def find_suites(written: Sequence[Text], inputs: Inputs) -> list[VerifySuite]:
    """Specs of one project are joined, so that what sets a node up for them runs once."""
    suites: dict[object, VerifySuite] = {}
    for name in written:
        for suite in _suites_at(name, inputs):
            joins = suite.framework in ("rspec", "testinfra")
            key = (suite.framework, suite.root if joins else tuple(suite.paths))
            if earlier := suites.get(key):
                paths = list(dict.fromkeys([*earlier.paths, *suite.paths]))
                title = f"{earlier.title}, {suite.title}"
                suite = suite._replace(paths=paths, files=earlier.files | suite.files, title=title)
            suites[key] = suite
    return list(suites.values())


def _suites_at(name: Text, inputs: Inputs) -> Iterator[VerifySuite]:
    if not name.strip():
        raise error("'verify' needs a path", name)
    path = inputs.locate(name)
    path = path.parent if path.name == PROFILE else path
    own = _read(path, inputs, name)
    root, folder = _project(path, inputs)
    found = list(_tests(path, folder, own, inputs))
    if not found:
        raise error(f"dnsb finds no tests in '{name}'", name, _WHAT)
    for framework, paths in found:
        suite = VerifySuite(framework, root, paths, own, display(path))
        if framework == "inspec":
            suite = _with_profiles(suite, folder, inputs, name)
        # Specs have helpers above them. The others say so if they reach beyond their own folder.
        if framework in ("rspec", "testinfra") or any(b"../" in data for data in _code(suite)):
            suite = suite._replace(files=suite.files | _read(folder, inputs, name))
        yield suite._replace(files=_mentioned(suite, inputs) | suite.files)


def _tests(path: Path, folder: Path, files: Tree, inputs: Inputs) -> Iterator[tuple[Framework, list[Path]]]:
    """Those at `path`, which lies in `folder`."""
    names = [Path(name) for name in files if not name.endswith("/")]
    profiles = [name.parent for name in names if name.name == PROFILE]
    if path in profiles:
        yield "inspec", [path]
        return
    # One without controls is a library for the others.
    profiled = [profile for profile in profiles if f"{profile}/controls/" in files]
    yield from (("inspec", [profile]) for profile in profiled)
    names = [name for name in names if not any(map(name.is_relative_to, profiles))]

    def matching(suffixes: tuple[str, ...], pattern: str) -> list[Path]:
        fitting = (name for name in names if name.suffix in suffixes)
        return [name for name in fitting if name == path or re.fullmatch(pattern, name.stem)]

    ruby = {name: files[str(name)].data for name in matching((".rb",), ".*")}
    is_rspec = (
        any(map(_SPEC_HELPER.search, ruby.values()))
        or {"serverspec", "acceptance"} & set(path.relative_to(folder.parent).parts)
        or inputs.kind(folder / "spec_helper.rb") == "file"
    )
    controls = [
        name for name in ruby if not is_rspec or name.parent.name == "inspec" or _CONTROL.search(ruby[name])
    ]
    documents = matching((".yaml", ".yml", ".json"), "(?!.*vars).*")
    gossfiles = [name for name in documents if name == path or "goss" in str(name.relative_to(path.parent))]
    found: list[tuple[Framework, list[Path]]] = [
        ("inspec", controls if any(_RUBY_TEST.search(ruby[name]) for name in controls) else []),
        ("rspec", [name for name in matching((".rb",), ".*_spec") if name not in controls]),
        ("testinfra", matching((".py",), "test_.*|.*_test")),
        *(("goss", [name]) for name in first_gossfiles(list(map(inputs.source, gossfiles)))),
    ]
    found = [(framework, paths) for framework, paths in found if paths]
    yield from found
    if (found or profiled) and (scripts := matching((".bats",), ".*")):
        yield "bats", scripts


def _project(path: Path, inputs: Inputs) -> tuple[Path, Path]:
    """The folder that the tests are run from, and the one in it that holds all of them."""

    def is_within(folder: Path) -> bool:
        marked = any(inputs.kind(folder / name) != "missing" for name in _AT_THE_TOP)
        return not (marked or inputs.root.is_relative_to(folder))

    above = list(takewhile(is_within, (path, *path.parents)))
    for name in _TEST_FOLDERS:
        if folder := next((folder for folder in above if folder.name == name), None):
            return folder.parent, folder
    if inputs.kind(path) == "folder":
        return (path if inputs.root.is_relative_to(path) else path.parent), path
    if inputs.root.is_relative_to(path.parent):
        return path.parent, path
    return path.parent.parent, path.parent


def _read(path: Path, inputs: Inputs, at: object) -> Tree:
    if inputs.kind(path) != "folder":
        return {str(path): inputs.file(path, at)}
    if path.name == "spec" or path.parts[-2:] == ("spec", "fixtures"):
        # A module's tools put whole copies of other modules there.
        inner = (child for child in _children(path, inputs) if child.parts[-2:] != ("fixtures", "modules"))
        return {name: file for child in inner for name, file in _read(child, inputs, at).items()}
    return {f"{path}/{name}": file for name, file in inputs.tree(path, at).items()}


def _children(folder: Path, inputs: Inputs) -> list[Path]:
    paths = map(Path, inputs.glob(f"{escape(str(folder))}/*"))
    return [path for path in paths if not inputs.link(path) or inputs.kind(path) != "missing"]


def _code(suite: VerifySuite) -> Iterator[bytes]:
    return (file.data for name, file in suite.files.items() if name.endswith(_CODE))


def _mentioned(suite: VerifySuite, inputs: Inputs) -> Tree:
    """What the tests name at the top of the project, such as `examples`. The rest of it is not sent."""
    words = {(first or second).decode() for data in _code(suite) for first, second in _RELATIVE.findall(data)}
    paths = [child for child in _children(suite.root, inputs) if {child.name, child.stem} & words]
    paths += [suite.root / name for name in _IMPLIED.get(suite.framework, ())]
    files: Tree = {}
    for path in paths:
        if inputs.kind(path) in ("file", "folder"):
            # The name may be a coincidence. A test that does need the file fails without it.
            with suppress(LabError):
                files |= _read(path, inputs, None)
    return files


def _with_profiles(suite: VerifySuite, top: Path, inputs: Inputs, at: object) -> VerifySuite:
    first, files = suite.paths[0], dict(suite.files)
    # A single file of a profile still has that profile's libraries and inputs.
    holders = (folder for folder in (first, *first.parents) if folder.is_relative_to(top))
    waiting = [folder for folder in holders if inputs.kind(folder / PROFILE) == "file"][:1]
    profiles: dict[str, dict[str, str]] = {}
    lacks = []
    while waiting:
        if str(folder := waiting.pop()) in profiles:
            continue
        files |= _read(folder, inputs, at)
        known = profiles[str(folder)] = {}
        for name, path, pos in dependencies(inputs.source(folder / PROFILE, at)):
            if path is None:
                known[name] = ""
                lacks.append((f"the profile '{name}', which is not a local path", pos))
                continue
            # InSpec starts from the profile. Kitchen starts from its own folder, which is above that.
            places = ((start, absolute(start / path)) for start in (folder, *folder.parents))
            fitting = (pair for pair in places if inputs.kind(pair[1] / PROFILE) == "file")
            if not (pair := next(fitting, None)):
                raise error(f"no profile at '{path}'", pos, f"it is a folder with an {PROFILE}")
            start, found = pair
            suite = suite if start == folder else suite._replace(root=start, depends_from_root=True)
            known[name or found.name] = str(found)
            waiting.append(found)
    return suite._replace(files=files, profiles=profiles, lacks=lacks)
