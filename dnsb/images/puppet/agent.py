"""Runs a Puppet agent, or `puppet apply` on a masterless node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dnsb.core.model import Lab, Service
from dnsb.core.problems import LabError, error
from dnsb.core.values import listed
from dnsb.images.agents import classifier
from dnsb.images.agents.run import describe, unknown
from dnsb.images.puppet import catalog as catalogs
from dnsb.images.puppet import exported_resources, failure_details, logs, nodes, warm
from dnsb.images.puppet import report as reports
from dnsb.images.puppet.client import Json
from dnsb.images.puppet.errors import users_paths
from dnsb.images.puppet.node import Node, agent_node
from dnsb.interfaces.agent import Agent, ManifestCode, Request, Run

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_NOOP = "the agent applied nothing: its settings say 'noop = true'"


class PuppetAgent(Agent):
    roles = nodes.AGENTS
    noun = "Puppet agent"
    takes = ("tags", "manifest", "verbose")

    def converge(self, running: RunningLab, service: Service, dry_run: bool) -> Run:
        return self.apply(running, service, dry_run, Request())

    def apply(self, running: RunningLab, service: Service, dry_run: bool, request: Request) -> Run:
        node = agent_node(running, service)
        options = ["--noop"] * dry_run + ["--debug"] * request.verbose
        options += [f"--tags={','.join(request.tags)}"] if request.tags else []
        path = _hold(node, request.manifest) if request.manifest else None
        if path and not nodes.is_masterless(service):
            # preview.rb knows the file by this.
            options += ["--job-id", Path(path).stem.lstrip(".")]
        report = warm.run_puppet(running, service, "apply", *options, question={"manifest": path})
        log = users_paths(report["output"], node.server.code) if request.verbose else ""
        try:
            _check_start(node, service, report)
        except LabError as failure:
            if not log:
                raise
            return Run(False, detail=describe(failure), log=log)
        return _verdict(node, service, report, dry_run, request.tags)._replace(log=log)

    def interrupt(self, running: RunningLab, service: Service) -> None:
        warm.interrupt(running, service)

    def expects_nothing(self, lab: Lab, service: Service) -> bool:
        server = nodes.server_of(service, nodes.with_role(lab, "server"), lab)
        table = nodes.puppet_options(server).classifier

        def selects(globs: object) -> bool:
            return any(fnmatchcase(service.name, glob) for glob in listed(globs))

        stated = [check["classes"] for check in lab.checks if "classes" in check and selects(check["node"])]
        # A lab that only checks a node's classification may give it classes that are empty.
        is_converged = any(selects(check.get("converge")) for check in lab.checks)
        is_stated = [] in stated if is_converged else bool(stated)
        return is_stated or classifier.gives_nothing(table, nodes.certname(service))

    def settle(self, running: RunningLab, services: Sequence[Service]) -> None:
        exported_resources.settle(running, services)

    def classes(self, running: RunningLab, service: Service) -> Mapping[str, Sequence[str]]:
        catalog = _catalog(running, service)
        return {catalog["environment"]: catalogs.classes(catalog)}

    def catalog(self, running: RunningLab, service: Service) -> Mapping[str, Mapping[str, Any]]:
        """Each resource's parameters, by its reference: `File[/etc/motd]`. Marked ones are `Hidden`."""
        return catalogs.contents(_catalog(running, service))

    def order(self, running: RunningLab, service: Service) -> Sequence[Sequence[str]]:
        # Only the agent knows the order: it adds the automatic requirements.
        exported_resources.catch_up(running, service)
        report = running.remembered(("order", service.name), lambda: _walk(running, service))
        return [reports.names(status) for status in report["resource_statuses"].values()]


def _hold(node: Node, manifest: ManifestCode) -> str:
    modulepath = node.server.code.modulepaths.get(node.environment)
    if modulepath and modulepath.refusals:
        raise error("\n".join(dict.fromkeys(modulepath.refusals)))
    return node.server.hold(manifest)


def _verdict(node: Node, service: Service, report: reports.Report, dry_run: bool, tags: Sequence[str]) -> Run:
    code = node.server.code
    faults = logs.error_lines([*report["compile_log"], *reports.other_errors(report)], code)
    if report["noop"] and not dry_run:
        faults.append(_NOOP)
    known = {tag for resource in report["declared"].values() for tag in resource["tags"]}
    faults += [f"no resource has the tag {unknown(tag, known)}" for tag in tags if tag.lower() not in known]
    notes = failure_details.notes(node, service, report)
    run = reports.summarize(report, notes, failure_details.places(report), faults, by_tags=bool(tags))
    detail = run.detail
    if not run.ok:
        detail += failure_details.unsupported(node, service, detail)
    elif not (run.total or run.skipped) and any(log["level"] == "exports" for log in report["compile_log"]):
        # Its code is there for other nodes, which is no oversight.
        run, detail = run._replace(total=None), "it only exports resources"
    elif not run.total:
        detail = failure_details.why_empty(node, report)
    return run._replace(
        detail=users_paths(detail, code),
        changes=[change._replace(detail=users_paths(change.detail, code)) for change in run.changes],
        skipped=[users_paths(line, code) for line in run.skipped],
    )


def _catalog(running: RunningLab, service: Service) -> Json:
    exported_resources.catch_up(running, service)
    return running.remembered(("catalog", service.name), agent_node(running, service).catalog)


def _walk(running: RunningLab, service: Service) -> reports.Report:
    node = agent_node(running, service)
    # The server stores nothing of a request with this job.
    options = () if nodes.is_masterless(service) else ("--job-id", "dnsb-preview")
    report = warm.run_puppet(running, service, "order", *options)
    _check_start(node, service, report)
    logged = reports.errors(report)
    if report["transaction_completed"]:
        # A resource may need what an earlier one makes, and here none is applied.
        logged = [log for log in logged if not log["source"].startswith("/")]
    if lines := logs.error_lines([*report["compile_log"], *logged], node.server.code):
        raise error("\n".join(lines))
    if not report["transaction_completed"]:
        raise error(reports.stopper(report))
    return report


def _check_start(node: Node, service: Service, report: reports.Report) -> None:
    """Passes the warnings on, and raises unless the run got as far as its resources."""
    running = node.server.running
    logs.pass_on_warnings(running, service.name, report["compile_log"], node.server.code)
    if report["resource_statuses"]:
        logs.pass_on_warnings(running, service.name, report["logs"], node.server.code)
        return
    message = reports.stopper(report)
    first, *others = node.server.failure(node.certname, message).problems
    note = failure_details.unsupported(node, service, message)
    raise LabError([first._replace(message=first.message + note), *others])
