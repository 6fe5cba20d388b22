"""Runs a Puppet agent."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dnsb.core.model import Lab, Service
from dnsb.core.problems import LabError, error
from dnsb.core.values import listed
from dnsb.images.agents import classifier
from dnsb.images.puppet import catalog as catalogs
from dnsb.images.puppet import exported_resources, failure_details, logs, nodes, warm
from dnsb.images.puppet import report as reports
from dnsb.images.puppet.client import Json
from dnsb.images.puppet.compiler import PuppetCompiler
from dnsb.images.puppet.errors import users_paths
from dnsb.images.puppet.node import Node, agent_node
from dnsb.interfaces.agent import Agent, Run

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_NOOP = "the agent applied nothing: its settings say 'noop = true'"


class PuppetAgent(Agent):
    noun = "Puppet agent"
    compiler = PuppetCompiler()

    def converge(self, running: RunningLab, service: Service, dry_run: bool) -> Run:
        node = agent_node(running, service)
        code = node.server.code
        report = _report(node, service, "apply", *["--noop"] * dry_run)
        faults = logs.error_lines([*report["compile_log"], *reports.other_errors(report)], code)
        if report["noop"] and not dry_run:
            faults.append(_NOOP)
        notes = failure_details.notes(node, service, report)
        run = reports.summarize(report, notes, failure_details.places(report), faults)
        detail = run.detail
        if not run.ok:
            detail += failure_details.unsupported(node, service, detail)
        elif not run.total:
            detail = failure_details.why_empty(node, report)
        return run._replace(
            detail=users_paths(detail, code),
            changes=[change._replace(detail=users_paths(change.detail, code)) for change in run.changes],
            skipped=[users_paths(line, code) for line in run.skipped],
        )

    def interrupt(self, running: RunningLab, service: Service) -> None:
        warm.interrupt(running, service)

    def expects_nothing(self, lab: Lab, service: Service) -> bool:
        server = nodes.server_of(service, nodes.with_role(lab, "server"), lab)
        table = nodes.puppet_options(server).classifier

        def selects(globs: object) -> bool:
            return bool(globs) and service in lab.select(listed(globs))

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


def _catalog(running: RunningLab, service: Service) -> Json:
    exported_resources.catch_up(running, service)
    return running.remembered(("catalog", service.name), agent_node(running, service).catalog)


def _walk(running: RunningLab, service: Service) -> reports.Report:
    node = agent_node(running, service)
    # The server stores nothing of a request with this job.
    report = _report(node, service, "order", "--job-id", "dnsb-preview")
    logged = reports.errors(report)
    if report["transaction_completed"]:
        # A resource may need what an earlier one makes, and here none is applied.
        logged = [log for log in logged if not log["source"].startswith("/")]
    if lines := logs.error_lines([*report["compile_log"], *logged], node.server.code):
        raise error("\n".join(lines))
    if not report["transaction_completed"]:
        raise error(reports.stopper(report))
    return report


def _report(node: Node, service: Service, purpose: warm.Purpose, *options: str) -> reports.Report:
    """The report of a run that got as far as its resources."""
    running = node.server.running
    report = warm.puppet_agent(running, service, purpose, *options)
    logs.pass_on_warnings(running, service.name, report["compile_log"], node.server.code)
    if report["resource_statuses"]:
        logs.pass_on_warnings(running, service.name, report["logs"], node.server.code)
        return report
    message = reports.stopper(report)
    first, *others = node.server.failure(node.certname, message).problems
    note = failure_details.unsupported(node, service, message)
    raise LabError([first._replace(message=first.message + note), *others])
