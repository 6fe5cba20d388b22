"""Calls a Salt function on a minion, and reads every shape of reply that Salt has for a failure."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

from dnsb.core.problems import LabError, Problem
from dnsb.core.values import listed
from dnsb.images.salt.errors import Node, file_server
from dnsb.images.salt.listed import call_listed
from dnsb.images.salt.modules import check_modules
from dnsb.images.salt.notes import Note, Notes
from dnsb.images.salt.warm import Call, CallResult, salt_call
from dnsb.interfaces.compiler import ListedNode

if TYPE_CHECKING:
    from dnsb.runtime.revision import Revision
    from dnsb.runtime.running import RunningLab

# Salt does not say why.
_NO_PILLAR_MODULE = "ext_pillar interface named"


def ask(running: RunningLab, minion: Node, call: Call) -> Any:
    """What the function returns. Any error raises, also one that Salt only logged.

    For a listed node, `running` is a `Revision`.
    """
    if isinstance(minion, ListedNode):
        answer = call_listed(cast("Revision", running), minion, call)
    else:
        answer = salt_call(running, minion, call)
    if problems := notes_on(running, minion, call, answer).problems():
        raise LabError(problems)
    return answer.value


def notes_on(running: RunningLab, minion: Node, call: Call, answer: CallResult) -> Notes:
    """Raises only if Salt gave errors in place of data. Its warnings are passed on."""
    notes = Notes(running, minion, answer.notes)
    if any(note["message"].startswith(_NO_PILLAR_MODULE) for note in answer.notes):
        try:
            check_modules(running, file_server(running, minion))
        except LabError as failure:
            others = (p for p in notes.problems() if not p.message.startswith(_NO_PILLAR_MODULE))
            raise LabError([*others, *failure.problems]) from None
    is_run = call.function == "state.apply"
    notes.warn(_warnings(answer.value) if is_run and is_results(answer.value) else ())
    if answer.value is None:
        said = (answer.stderr + answer.stdout).strip()
        message = f"salt-call failed on '{minion.name}' with status {answer.code}:\n{said}"
        raise LabError([*notes.problems(), Problem("error", message)])
    if messages := errors_in(answer.value, is_run):
        raise LabError(notes.problems(messages))
    return notes


def is_results(value: Any) -> bool:
    return isinstance(value, dict) and all(
        tag.count("_|-") >= 3 and isinstance(result, dict) for tag, result in value.items()
    )


def errors_in(value: Any, is_run: bool) -> list[str]:
    """In place of data, Salt gives a string, a list of them, or one result for a run that it refuses."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, list) and not all(isinstance(entry, dict) for entry in value):
        return [str(entry) for entry in value]
    if not is_run or is_results(value):
        return []
    said = value.get("name") or value.get("comment") if isinstance(value, dict) else None
    return [str(said or f"Salt gave this in place of the results of a run: {value!r}")]


def _warnings(results: Mapping[str, Any]) -> Iterator[Note]:
    for tag, result in results.items():
        for warning in listed(result.get("warnings")):
            yield {"message": str(warning), "state": {"tag": tag, "sls": result.get("__sls__")}}
