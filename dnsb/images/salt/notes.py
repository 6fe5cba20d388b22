"""Gives the errors and warnings that Salt logged the user's file and line.

templates/salt/warm/dnsb_call/notes.py says what a note holds.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dnsb.core.problems import Pos, Problem, position
from dnsb.core.values import listed
from dnsb.images.salt.errors import Node, compile_error, environments, file_server, tidy
from dnsb.images.salt.options import salt_options
from dnsb.images.salt.sources import Sources, place
from dnsb.interfaces.compiler import ListedNode

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

Note = Mapping[str, Any]
_NO_LIBRARY = re.compile(r"cannot load this module: (ModuleNotFound|Import)Error")


def library_hint(message: str) -> str | None:
    hint = "name the package under the image's 'pip', or catch the ImportError and use __virtual__"
    return hint if _NO_LIBRARY.search(message) else None


class Notes:
    """Those of one call."""

    def __init__(
        self, running: RunningLab, minion: Node, notes: Sequence[Note], sources: Sources | None = None
    ) -> None:
        self._running, self._minion, self._notes = running, minion, notes
        self._server = file_server(running, minion)
        self._sources = sources or Sources(self._server, running.context.inputs)

    def warn(self, of_results: Iterable[Note] = ()) -> None:
        for warning in self.warnings(of_results):
            self._running.warn(self._minion.name, warning.message, place(warning.pos) if warning.pos else "")

    def warnings(self, of_results: Iterable[Note] = ()) -> list[Problem]:
        notes = [*(note for note in self._notes if note["level"] == "warning"), *of_results]
        return list(dict.fromkeys(Problem("warning", self._message(note), self._pos(note)) for note in notes))

    def problems(self, returned: Sequence[str] = ()) -> list[Problem]:
        """The errors that Salt only logged, which are often the cause, and then those that it `returned`."""
        return list(dict.fromkeys([*self.logged(returned), *self.returned(returned)]))

    def logged(self, returned: Sequence[str]) -> list[Problem]:
        return [
            self._problem(note)
            for note in self._notes
            if (note["level"] == "error" or (returned and _NO_LIBRARY.search(note["message"])))
            and not any(note["message"] in text for text in returned)
        ]

    def unloaded(self) -> list[Problem]:
        """The modules that lack a library, and that Salt goes on without."""
        notes = (note for note in self._notes if note["level"] == "detail" and "module" in note)
        return [self._problem(note)._replace(severity="warning") for note in notes]

    def returned(self, texts: Sequence[str]) -> list[Problem]:
        return compile_error(self._running, self._minion, texts, self._place).problems if texts else []

    def causes(self, tag: str) -> list[str]:
        """For a state that failed: where its template is wrong."""
        notes = (n for n in self._notes if n["level"] == "detail" and n.get("state", {}).get("tag") == tag)
        places = (self._sources.copy(note["file"], note["line"]) for note in notes if "file" in note)
        return [f"the fault is in the template, at {place(pos)}" for pos in dict.fromkeys(places) if pos]

    def _place(self, text: str, problem: Problem) -> Problem:
        """Salt knew more of an error when it logged it than it put in the text."""
        for note in self._notes:
            if note["level"] != "warning" and note["message"] in text:
                if (pos := self._pos(note)) and pos.line:
                    hint = None if (problem.hint or "").startswith("the file is ") else problem.hint
                    problem = problem._replace(pos=pos, hint=hint)
                return problem._replace(message=problem.message + _rendered(note, problem.message, pos))
        return problem

    def _problem(self, note: Note) -> Problem:
        message, pos, hint = self._message(note), self._pos(note), library_hint(note["message"])
        message += _rendered(note, message, pos)
        is_listed = isinstance(self._minion, ListedNode)
        if pos and not pos.line:
            if not is_listed:
                message, pos = f"{pos.source.name}: {message}", None
        elif not pos and "file" in note:
            message = f"{note['file']} on '{(self._server if is_listed else self._minion).name}': {message}"
        return Problem("error", message, pos, hint)

    def _message(self, note: Note) -> str:
        return self._sources.with_own_paths(tidy(note["message"]))

    def _pos(self, note: Note) -> Pos | None:
        pos = (
            self._sources.copy(note["file"], note.get("line", 0), note.get("rendered"))
            if "file" in note
            else None
        )
        if pos:
            return pos
        if target := note.get("target"):
            written = salt_options(self._server).top_of(target["tree"])
            names = environments(self._server, target["tree"])
            return _key(written, target["text"]) or self._sources.target(
                target["tree"], names, target["text"]
            )
        if state := note.get("state"):
            return self._sources.tagged(environments(self._server, "states"), state["sls"], state["tag"])
        if setting := note.get("setting"):
            return _key(salt_options(self._server).config.get(setting[0]), setting[1])
        return None


def _key(mappings: object, name: str) -> Pos | None:
    keys = (key for mapping in listed(mappings) if isinstance(mapping, dict) for key in mapping)
    return position(next((key for key in keys if key == name), None))


def _rendered(note: Note, message: str, pos: Pos | None) -> str:
    """The line of YAML that is wrong, unless it is plain to see."""
    number, text = note.get("rendered") or (0, "")
    if text.strip() in message or (pos and pos.line and pos.source.line(pos.line).strip() == text.strip()):
        return ""
    return f"\nit renders to line {number}: {text.strip()}"
