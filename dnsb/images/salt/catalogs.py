"""Turns what compile.py says of a node into a `Catalog`, with the user's own files and lines."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from dnsb.core.difference import Contents, Hidden
from dnsb.core.problems import LabError, Pos, Problem, position
from dnsb.core.secrets import SECRETS
from dnsb.core.values import Text
from dnsb.images.salt import secrets
from dnsb.images.salt.classifier import classifier_error
from dnsb.images.salt.code import TreeFiles
from dnsb.images.salt.config_files import config_files
from dnsb.images.salt.errors import PILLAR_FAILED, Node, environments, file_server, module_hint
from dnsb.images.salt.grains import file_grains
from dnsb.images.salt.modules import check_modules
from dnsb.images.salt.notes import Notes, library_hint
from dnsb.images.salt.options import salt_options
from dnsb.images.salt.platforms import Grains
from dnsb.images.salt.script import Answer
from dnsb.images.salt.settings import salt_data
from dnsb.images.salt.sources import Sources, place
from dnsb.interfaces.compiler import Catalog, ListedNode, Remark

if TYPE_CHECKING:
    from dnsb.runtime.revision import Revision

_NO_MODULE = re.compile(r"ext_pillar interface named|Salt has no master_tops module")
# The lines around a fault, and the numbers that Salt gives it.
_SURROUNDINGS = re.compile(
    r"\n---\n.*?\n---(?=\n|$)|\n\S+\(\d+\):(?=\n---)|; line \d+|\s+in \"<\w+ string>\", line \d+, column \d+",
    re.DOTALL,
)
_MOST_LINES_OF_A_STATE = 40


class Catalogs:
    """For the nodes of one server. Many have the same to say, which is then looked up once."""

    def __init__(self, revision: Revision, node: Node) -> None:
        self._revision = revision
        self._server = file_server(revision, node)
        self._sources = Sources(self._server, revision.context.inputs)
        self._code = TreeFiles(revision, self._server)
        self._platforms: dict[Path, Grains] = {}
        self._known: dict[str, tuple[list[Remark], ...]] = {}

    def catalog(self, node: Node, answer: Answer) -> Catalog:
        said = json.dumps(
            [answer.get(key) for key in ("errors", "notes", "faults", "warnings", "classifier")]
        )
        if said not in self._known:
            parts = self._errors(node, answer), self._faults(node, answer), self._warnings(node, answer)
            self._known[said] = tuple(list(dict.fromkeys(map(_remark, problems))) for problems in parts)
        errors, faults, warnings = self._known[said]
        return Catalog(
            {name: _arguments(state) for name, state in answer.get("states", {}).items()},
            faults,
            errors,
            warnings,
            answer.get("size", 0),
            answer.get("classes", {}),
            self._code.keys(answer.get("reached", ())),
            self._untold(node, answer) if "states" in answer else {},
        )

    def _untold(self, node: Node, answer: Answer) -> Contents:
        """What acts only in a run: the tree's modules, the lab's grains, and the minion's own settings."""
        if isinstance(node, ListedNode):
            own = {}
            grains = self._of_platform(node.file) | salt_data(node.settings.get("grains") or {})
        else:
            own = config_files(self._revision, node)
            grains = salt_data(salt_options(node).grains)
        read = {str(name): value for name, value in grains.items() if str(name) in answer["grains_read"]}
        SECRETS.add_named(read)
        own |= {f"Grain[{name}]": {name: value} for name, value in read.items()}
        return self._code.plugins | own if own else self._code.plugins

    def _of_platform(self, file: Text | None) -> Grains:
        if file is None:
            return {}
        inputs = self._revision.context.inputs
        if (path := inputs.locate(file)) not in self._platforms:
            self._platforms[path] = file_grains(file, inputs)
        return self._platforms[path]

    def raise_errors(self, node: Node, answer: Answer) -> None:
        if errors := self._errors(node, answer):
            raise LabError([*self._logged(node, answer), *errors])

    def _errors(self, node: Node, answer: Answer) -> list[Problem]:
        """Why the node does not compile."""
        if "classifier" in answer and (
            failure := classifier_error(self._server, None, *answer["classifier"])
        ):
            at = position(salt_options(self._server).classifier)
            return [problem._replace(pos=at) for problem in failure.problems]
        errors = answer.get("errors", ())
        if any(_NO_MODULE.search(error["message"]) for error in (*errors, *answer.get("notes", ()))):
            try:
                self._revision.checked(("modules", self._server.name), self._check_modules)
            except LabError as missing:
                return missing.problems
        notes = self._notes(node, answer)
        return [self._error(notes, error) for error in errors]

    def _logged(self, node: Node, answer: Answer) -> list[Problem]:
        """The errors that Salt went on after."""
        returned = [error["message"] for error in answer.get("errors", ())]
        # A module that lacks a library explains only an error that names it.
        notes = [
            note
            for note in answer.get("notes", ())
            if note["level"] != "detail" or f"{PurePosixPath(note.get('file', '')).stem}." in str(returned)
        ]
        return self._notes(node, {"notes": notes}).logged(returned)

    def _check_modules(self) -> None:
        check_modules(self._revision, self._server)

    def _notes(self, node: Node, answer: Answer) -> Notes:
        return Notes(self._revision, node, answer.get("notes", ()), self._sources)

    def _error(self, notes: Notes, error: Mapping[str, Any]) -> Problem:
        text = error["message"]
        [problem] = notes.returned([PILLAR_FAILED, text] if error.get("of_pillar") else [text])
        if not problem.pos and (pos := self._pos(error)):
            hint = None if (problem.hint or "").startswith("the file is ") else problem.hint
            problem = problem._replace(pos=pos, hint=hint)
        return problem._replace(message="\n".join(filter(None, [problem.message, error.get("more")])))

    def _faults(self, node: Node, answer: Answer) -> Iterator[Problem]:
        yield from (p for p in self._logged(node, answer) if not _NO_MODULE.search(p.message))
        for fault in answer.get("faults", ()):
            message = self._sources.with_own_paths(fault["message"])
            hint = module_hint(self._server, message) or library_hint(message)
            yield Problem("error", message, self._pos(fault), hint)

    def _warnings(self, node: Node, answer: Answer) -> Iterator[Problem]:
        notes = self._notes(node, answer)
        yield from notes.warnings()
        if isinstance(node, ListedNode):
            yield from notes.unloaded()
        yield from (Problem("warning", one["message"], self._pos(one)) for one in answer.get("warnings", ()))

    def _pos(self, remark: Mapping[str, Any]) -> Pos | None:
        if "file" in remark and (pos := self._sources.copy(remark["file"], remark.get("line", 0))):
            return pos
        if not (sls := remark.get("sls")):
            return None
        options = salt_options(self._server)
        if sls == "top":
            written = (
                name for name in _texts([options.top, options.classifier]) if name == remark.get("word")
            )
            if pos := position(next(filter(None, written), options.top)):
                return pos
        names = [*filter(None, [remark.get("env")]), *environments(self._server, "states")]
        pos = self._sources.state(names, sls, str(remark.get("id", "")), remark.get("function", ""))
        if pos is None:
            return None
        pos = pos if "id" in remark else pos._replace(line=0)
        if (word := remark.get("word")) and (pos.line or "id" not in remark):
            return pos._replace(line=_line_with(pos.source.lines, word, pos.line) or pos.line)
        return pos


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
    else:
        yield value


def _line_with(lines: Sequence[str], word: str, start: int) -> int:
    """In the state that starts at that line, or with 0 in the whole file."""
    pattern = re.compile(rf"(?<![\w/-]){re.escape(word)}(?![\w/-])")
    for number, line in enumerate(lines[start:], start + 1):
        if start and (re.match(r"[^\s#{]|\{\{", line) or number > start + _MOST_LINES_OF_A_STATE):
            break
        if pattern.search(line) and not line.lstrip().startswith("#"):
            return number
    return 0


def _remark(problem: Problem) -> Remark:
    message = re.sub(r"\nit renders to line \d+:", "\nit renders to:", _SURROUNDINGS.sub("", problem.message))
    message = re.sub(r"\n\s*\n", "\n", message)
    hint, at = problem.hint or "", place(problem.pos) if problem.pos else ""
    if hint.startswith("the file is "):
        hint, at = "", hint.removeprefix("the file is ")
    return Remark(f"{message}\nhint: {hint}" if hint else message, at)


def _arguments(state: dict[str, Any]) -> dict[str, Any]:
    secrets.learn(state)
    return state | {key: Hidden(state[key]) for key in secrets.marked(state)}
