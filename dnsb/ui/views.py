"""What the API says of the lab and of one service. docs/reference/ui-api.md lists the fields."""

from __future__ import annotations

from typing import Any

from dnsb.core import yaml_writer
from dnsb.core.event_json import as_data
from dnsb.core.events import Services, ServiceState, Topology
from dnsb.core.problems import error
from dnsb.core.secrets import SECRETS, holds_private_key
from dnsb.core.values import to_plain
from dnsb.images import agent_of
from dnsb.output import secrets
from dnsb.output.project import Manifest, behind_no_link
from dnsb.report.drawing import views
from dnsb.report.html_report import node_verdicts, outcome
from dnsb.report.page import visible
from dnsb.runtime.base import Instance
from dnsb.runtime.running import RunningLab
from dnsb.ui.rounds import Round

_LOG_LINES = 200
_LARGEST_FILE = 256 << 10


def checks_summary(current: Round) -> dict[str, Any]:
    """`ok` is None until all have run, unless one has failed already."""
    ok, text = outcome(current.test)
    if [result.kind for result in current.test.parts[0].results] == ["lab"]:
        text = "the lab has an error"
    is_judged = current.ended and any(part.results for part in current.test.parts)
    return {
        "ok": ok if is_judged or not ok else None,
        "text": text if current.ended or not ok else "checking",
        "by": current.by,
        "ended": current.ended and current.ended.isoformat(timespec="milliseconds"),
        "status": current.status,
        "nodes": node_verdicts(current.test.parts[0]),
    }


def lab_summary(lab: Topology | None, running: RunningLab | None, services: Services) -> dict[str, Any]:
    lab = lab or Topology("", "", [], [])
    states = {state.name: state for state in services.states}
    listed = []
    for card in lab.cards:
        if running and (service := running.lab.services.get(card.name)):
            spec, state = running.specs[card.name], states.get(card.name, ServiceState(card.name, "unknown"))
            traits = {
                "subnets": [place.network for place in service.subnets],
                "serves_dns": spec.caches or spec.cached,
                "caches": bool(spec.flush),
                "validates": bool(spec.anchors),
                "is_agent": bool(agent_of(service)),
            }
            listed.append(as_data(card) | as_data(state) | traits)
    return {
        "name": lab.name,
        "network": lab.network,
        "services": listed,
        "subnets": list(running.lab.subnets) if running else [],
        "relations": as_data(lab.relations),
        "links": services.links,
        "views": views(lab),
        "error": services.error,
    }


def _files(running: RunningLab, name: str) -> dict[str, str]:
    """The paths in the project of what a service mounts, by their paths below its folder."""
    folder = f"{name}/contents/"
    paths = (path for path in Manifest.load(running.project).files if path.startswith(folder))
    return {path.removeprefix(folder): path for path in sorted(paths) if not path.endswith("/")}


def _shown(running: RunningLab, text: str) -> str:
    # Another command may have learnt more secrets since the last build.
    secrets.recall(running.project)
    return visible(SECRETS.hide(text))


def config(running: RunningLab, name: str) -> dict[str, Any]:
    written = SECRETS.hide(to_plain(running.lab.service(name).config))
    return {"config": visible(yaml_writer.dump({name: written})), "files": list(_files(running, name))}


def file_text(running: RunningLab, name: str, path: str) -> str:
    if not (inner := _files(running, running.lab.service(name).name).get(path)):
        raise error(f"'{name}' has no file '{path}'")
    file = running.project / inner
    if file.is_symlink() or not behind_no_link(running.project, inner):
        return "(a symbolic link)"
    if (size := file.stat().st_size) > _LARGEST_FILE:
        return f"({size:,} bytes, which is too much to show)"
    data = file.read_bytes()
    if holds_private_key(data):
        return "(a private key)"
    return "(not text)" if b"\0" in data else _shown(running, data.decode(errors="replace"))


def log(running: RunningLab, instance: Instance) -> str:
    return _shown(running, running.log_of(instance, _LOG_LINES))
