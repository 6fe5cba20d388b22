"""Salt's complaints about a state tree, made readable."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from dnsb.core.model import Service
from dnsb.core.problems import LabError, Problem
from dnsb.core.values import listed
from dnsb.images.salt import removed_modules
from dnsb.images.salt.options import lab_masters, salt_options
from dnsb.images.salt.sources import Sources
from dnsb.interfaces.compiler import ListedNode

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# A minion with a container, or without.
Node = Service | ListedNode
_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n(?: .*\n)+|During handling of the above.*\n")
_STATE = r"\{'SLS': '(.*?)', 'ID': '(.*?)'(?:, 'NAME': .*?)?\}"
_CYCLE_LINK = re.compile(rf"\({_STATE}, '(\w+)', {_STATE}\)")
_PAIR_BEFORE_3008 = re.compile(r'A recursive requisite was found, SLS "(.*?)" ID "(.*?)" ID "(.*?)"')
_RENDERING = re.compile(r"Rendering SLS '(?:([^:']+):)?([^']+)' failed")
_CIPHER = re.compile(r"Could not decrypt cipher .*?, received: (.*)")
PILLAR_FAILED = "Pillar failed to render"
_NO_MODULE = {
    "states": re.compile(r"State '(\w+)\.\w+' was not found"),
    "modules": re.compile(r"(?:has no attribute|Module function|Unavailable function:) '?(\w+)\.\w+"),
}
# Before 3008 these two fail single states. Since then they stop the compiler.
ON_A_CYCLE = "Recursive requisite found"
_BAD_REQUISITE = ("The following requisites were not found", ON_A_CYCLE)


def file_server(running: RunningLab, minion: Node) -> Service:
    """The service that holds this minion's states and classifier: its master, or itself."""
    if isinstance(minion, ListedNode):
        return running.lab.services[minion.server]
    return running.context.shared(lab_masters).master.get(minion.name, minion)


def environments(server: Service, key: str) -> list[str]:
    """Those of its `states` or `pillar`, with `base` first."""
    return sorted(salt_options(server).roots(key), key=lambda name: name != "base")


def compile_error(
    running: RunningLab,
    minion: Node,
    messages: Iterable[str],
    amend: Callable[[str, Problem], Problem] = lambda text, problem: problem,
) -> LabError:
    first, *rest = messages
    key, texts = ("pillar", rest) if first.startswith(PILLAR_FAILED) and rest else ("states", [first, *rest])
    return LabError(amend(text, _problem(running, minion, key, text)) for text in dict.fromkeys(texts))


def _problem(running: RunningLab, minion: Node, key: str, text: str) -> Problem:
    server = file_server(running, minion)
    sources = Sources(server, running.context.inputs)
    pos, hint = None, module_hint(server if isinstance(minion, ListedNode) else minion, text)
    if match := _RENDERING.match(text):
        names = [match[1]] if match[1] else environments(server, key)
        pos = sources.render_error(key, names, match[2], _TRACEBACK.sub("", text))
    elif "Primary Top file" in text or "Unable to render top file" in text:
        pos = sources.render_error(key, ["base"], "top", _TRACEBACK.sub("", text))
    if "Could not decrypt" in text or "GPG unavailable" in text:
        hint = f"name the secret key under 'salt.gpg_keys' on '{server.name}'"
    elif "Please see master log" in text:
        hint = f"'dnsb logs LAB {server.name}' shows the master's log"
    elif re.search(r"No matching sls found|SLS \S+ in saltenv \S+ is not available", text):
        hint = f"if it belongs to another formula, add that one's folder to 'salt.states' on '{server.name}'"
    if pos and not pos.line:
        hint = hint or f"the file is {pos.source.name}"
        pos = None
    message = sources.with_own_paths(tidy(text))
    if key == "pillar":
        # The errors of listed nodes are folded by their text.
        whose = "" if isinstance(minion, ListedNode) else f" of '{minion.name}'"
        message = f"the pillar{whose} failed to render: {message}"
    return Problem("error", message, pos, hint)


def module_hint(minion: Service, message: str) -> str | None:
    """The remedy, if `message` is about a module that this version of Salt no longer has."""
    for kind, pattern in _NO_MODULE.items():
        for name in pattern.findall(message):
            if removed_modules.lacks(minion.image.version, kind, name):
                return f"Salt {minion.image.version} has no '{name}' of its own: {removed_modules.REMEDY}"
    return None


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
    return tidy("\n".join(map(str, listed(result.get("comment")))))


def tidy(message: str) -> str:
    if message.startswith("Recursive requisites") and (links := _CYCLE_LINK.findall(message)):
        lines = (
            f"  {a} (SLS {a_sls}) has '{kind}' on {b} (SLS {b_sls})" for a_sls, a, kind, b_sls, b in links
        )
        return "\n".join(["the requisites form a cycle:", *lines])
    if pair := _PAIR_BEFORE_3008.match(message):
        return f"the requisites form a cycle:\n  {pair[2]} (SLS {pair[1]}) and {pair[3]} need each other"
    if cipher := _CIPHER.search(message):
        said = dict.fromkeys(re.findall(r"gpg: (.*?)\\n", cipher[1]))
        message = f"{message[: cipher.start()]}Could not decrypt a value: {'; '.join(said)}"
    return re.sub(r"\n\s*\n", "\n", _TRACEBACK.sub("", message)).strip()
