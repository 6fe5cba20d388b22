"""Salt's complaints about a state tree, made readable."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from dnsb.core.doc import listed
from dnsb.core.inputs import display
from dnsb.core.model import Service
from dnsb.core.problems import LabError, Problem
from dnsb.images.salt.fleet import block, by_environment, fleet

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n(?: .*\n)+|During handling of the above.*\n")
_STATE = r"\{'SLS': '(.*?)', 'ID': '(.*?)'(?:, 'NAME': .*?)?\}"
_CYCLE_LINK = re.compile(rf"\({_STATE}, '(\w+)', {_STATE}\)")
_PAIR_BEFORE_3008 = re.compile(r'A recursive requisite was found, SLS "(.*?)" ID "(.*?)" ID "(.*?)"')
_RENDERING = re.compile(r"Rendering SLS '([^:']+):([^']+)' failed")
# Before 3008 these two fail single states. Since then they stop the compiler.
_BAD_REQUISITE = ("The following requisites were not found", "Recursive requisite found")


def file_server(running: RunningLab, minion: Service) -> Service:
    """The service that holds this minion's states and classifier: its master, or itself."""
    return running.context.shared(fleet).master.get(minion.name, minion)


def compile_error(running: RunningLab, minion: Service, messages: Iterable[str]) -> LabError:
    if (messages := list(messages))[0].startswith("Pillar failed to render"):
        log = f"'dnsb logs LAB {file_server(running, minion).name}' shows the master's log"
        return LabError(
            [Problem("error", "\n".join(messages), None, log if "minion" in minion.roles else None)]
        )
    return LabError(
        Problem("error", _tidy(text), None, _file_hint(running, minion, text)) for text in messages
    )


def requisite_errors(run: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """The states of a run that name a missing requisite or lie on a cycle."""
    return [
        f"{describe(tag, result)}: {' '.join(comment(result).split())}"
        for tag, result in run.items()
        if result.get("result") is False and comment(result).startswith(_BAD_REQUISITE)
    ]


def describe(tag: str, result: Mapping[str, Any]) -> str:
    """A state of a run: `nginx (service.running in SLS web)`."""
    parts = tag.split("_|-")
    where = f" in SLS {result['__sls__']}" if result.get("__sls__") else ""
    return f"{result.get('__id__', parts[1])} ({parts[0]}.{parts[-1]}{where})"


def comment(result: Mapping[str, Any]) -> str:
    return _tidy("\n".join(map(str, listed(result.get("comment")))))


def _tidy(message: str) -> str:
    if message.startswith("Recursive requisites") and (links := _CYCLE_LINK.findall(message)):
        lines = (
            f"  {a} (SLS {a_sls}) has '{kind}' on {b} (SLS {b_sls})" for a_sls, a, kind, b_sls, b in links
        )
        return "\n".join(["the requisites form a cycle:", *lines])
    if pair := _PAIR_BEFORE_3008.match(message):
        return f"the requisites form a cycle:\n  {pair[2]} (SLS {pair[1]}) and {pair[3]} need each other"
    return re.sub(r"\n\s*\n", "\n", _TRACEBACK.sub("", message)).strip()


def _file_hint(running: RunningLab, minion: Service, message: str) -> str | None:
    """Which of the user's files a render error is about. Salt knows only its own copy."""
    if not (match := _RENDERING.match(message)):
        return None
    inputs = running.context.inputs
    roots = by_environment(block(file_server(running, minion)).get("states")).get(match[1])
    stem = match[2].replace(".", "/")
    paths = (
        inputs.locate(root) / name for name in (f"{stem}.sls", f"{stem}/init.sls") for root in listed(roots)
    )
    return next((f"the file is {display(path)}" for path in paths if path.is_file()), None)
