"""Runs a Puppet agent."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dnsb.core.model import Service
from dnsb.core.problems import LabError, error
from dnsb.images.puppet import catalog as catalogs
from dnsb.images.puppet import exported_resources, failure_details, warm
from dnsb.images.puppet import report as reports
from dnsb.images.puppet.client import Json
from dnsb.images.puppet.compiler import PuppetCompiler
from dnsb.images.puppet.errors import users_paths
from dnsb.images.puppet.node import Node, agent_node
from dnsb.interfaces.agent import Agent, Run

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# Puppet 8 would leave unchanged resources out of the report, and with them their order.
_WHOLE = "--no-exclude_unchanged_resources"


class PuppetAgent(Agent):
    noun = "Puppet agent"
    compiler = PuppetCompiler()

    def converge(self, running: RunningLab, service: Service, dry_run: bool) -> Run:
        node = agent_node(running, service)
        report = _report(node, service, dry_run)
        notes, places = (
            failure_details.notes(node, service, report),
            failure_details.places(node, service, report),
        )
        run = reports.summarize(report, notes, places)
        detail = run.detail if run.ok else run.detail + failure_details.unsupported(node, service, run.detail)
        code = node.server.code
        changes = [change._replace(detail=users_paths(change.detail, code)) for change in run.changes]
        return run._replace(detail=users_paths(detail, code), changes=changes)

    def settle(self, running: RunningLab, services: Sequence[Service]) -> None:
        exported_resources.settle(running, services)

    def classes(self, running: RunningLab, service: Service) -> Mapping[str, Sequence[str]]:
        catalog = _catalog(running, service)
        return {catalog["environment"]: catalogs.classes(catalog)}

    def catalog(self, running: RunningLab, service: Service) -> Mapping[str, Mapping[str, Any]]:
        """Each resource's parameters, by its reference: `File[/etc/motd]`."""
        return catalogs.parameters(_catalog(running, service))

    def order(self, running: RunningLab, service: Service) -> Sequence[Sequence[str]]:
        # Only the agent knows the order: it adds the automatic requirements. A dry run visits all.
        exported_resources.catch_up(running, service)
        node = agent_node(running, service)
        report = running.remembered(("dry run", service.name), lambda: _report(node, service, dry_run=True))
        return [reports.names(status) for status in report["resource_statuses"].values()]


def _catalog(running: RunningLab, service: Service) -> Json:
    exported_resources.catch_up(running, service)
    return running.remembered(("catalog", service.name), agent_node(running, service).catalog)


def _report(node: Node, service: Service, dry_run: bool) -> reports.Report:
    """The report of a run that got as far as its resources."""
    import yaml

    yaml = yaml

    result = warm.puppet_agent(node.server.running, service, [_WHOLE, *["--noop"] * dry_run])
    # The base loader passes over Ruby's tags.
    report: dict[str, Any] = yaml.load(result.stdout, getattr(yaml, "CBaseLoader", yaml.BaseLoader)) or {}
    if report.get("resource_statuses"):
        return report
    if message := reports.stopper(report):
        first, *others = node.server.failure(node.certname, message).problems
        note = failure_details.unsupported(node, service, message)
        raise LabError([first._replace(message=first.message + note), *others])
    raise error(f"the agent did not run: {result.stderr.strip()}")
