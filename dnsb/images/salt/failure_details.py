"""Asks a minion and the user's files about a state that failed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dnsb.core.model import Service
from dnsb.images.agents.systemd_units import journal
from dnsb.images.salt.changes import Result
from dnsb.images.salt.errors import ON_A_CYCLE, comment, environments, file_server, module_hint
from dnsb.images.salt.notes import Notes
from dnsb.images.salt.results import FailureDetails
from dnsb.images.salt.sources import Sources, place

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_JOB = re.compile(r"Job for (\S+) failed")


def details(running: RunningLab, minion: Service, notes: Notes, started: int) -> FailureDetails:
    """`started` is when the run began, in Unix time."""
    server = file_server(running, minion)
    sources = Sources(server, running.context.inputs)

    def where(tag: str, result: Result) -> str:
        # The result of a state function that Salt lacks has its SLS only in the comment.
        sls = result.get("__sls__") or next(iter(re.findall(r"in SLS '(.+?)'", comment(result))), None)
        pos = sources.tagged(environments(server, "states"), sls, tag)
        return place(pos) if pos else ""

    def reasons(tag: str, result: Result) -> Iterator[str]:
        said = f"{comment(result)}\n{result.get('changes')}"
        yield from notes.causes(tag)
        if said.startswith(ON_A_CYCLE):
            yield "that is a cycle, on any host; a requisite on an SLS also covers what that SLS includes"
        elif minion.systemd:
            named = [str(result.get("name"))] if tag.startswith("service_|-") else _JOB.findall(said)
            for unit in dict.fromkeys(named):
                yield from journal(running, minion.name, unit, started)
        if hint := module_hint(minion, said):
            yield f"hint: {hint}"

    return FailureDetails(where, lambda tag, result: list(reasons(tag, result)))
