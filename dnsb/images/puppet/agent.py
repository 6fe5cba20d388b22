"""Runs a Puppet agent, and reads its report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dnsb.core import slow
from dnsb.core.model import Service
from dnsb.core.problems import error
from dnsb.images.puppet import catalog as catalogs
from dnsb.images.puppet.errors import users_paths
from dnsb.images.puppet.node import ALONE, Node, agent_node
from dnsb.interfaces.agent import Agent, Run

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_REPORT = "/var/cache/puppet/state/last_run_report.yaml"
# Puppet 8 would leave unchanged resources out of the report, and with them their order.
_RUN = f"""
rm -f {_REPORT}
puppet agent --test --color=false --no-exclude_unchanged_resources --lastrunreport {_REPORT} "$@" >&2
cat {_REPORT} 2>/dev/null
"""


class PuppetAgent(Agent):
    noun = "Puppet agent"

    def converge(self, running: RunningLab, service: Service, dry_run: bool) -> Run:
        node = agent_node(running, service)
        run = summarize(_report(node, service, dry_run))
        return run._replace(detail=users_paths(run.detail, node.server.code))

    def classes(self, running: RunningLab, service: Service) -> Mapping[str, Sequence[str]]:
        catalog = agent_node(running, service).catalog()
        return {catalog["environment"]: catalogs.classes(catalog)}

    def catalog(self, running: RunningLab, service: Service) -> Mapping[str, Mapping[str, Any]]:
        """Each resource's parameters, by its reference: `File[/etc/motd]`."""
        return catalogs.parameters(agent_node(running, service).catalog())

    def order(self, running: RunningLab, service: Service) -> Sequence[Sequence[str]]:
        # Only the agent knows the order: it adds the automatic requirements. A dry run visits all.
        report = _report(agent_node(running, service), service, dry_run=True)
        return [_names(status) for status in report["resource_statuses"].values()]


def _report(node: Node, service: Service, dry_run: bool) -> dict[str, Any]:
    """The report of a run that got as far as its resources. Every scalar in it is text."""
    yaml = slow.yaml

    result = node.server.running.exec(service.name, [*ALONE, "sh", "-c", _RUN, "sh", *["--noop"] * dry_run])
    # The base loader passes over Ruby's tags.
    report: dict[str, Any] = yaml.load(result.stdout, getattr(yaml, "CBaseLoader", yaml.BaseLoader)) or {}
    if report.get("resource_statuses"):
        return report
    if errors := [log["message"] for log in report.get("logs", ()) if log["level"] == "err"]:
        raise node.server.failure(node.certname, errors[0])
    raise error(f"the agent did not run: {result.stderr.strip()}")


def summarize(report: Mapping[str, Any]) -> Run:
    changed, failed = [], []
    for reference, status in report["resource_statuses"].items():
        place = f" (file: {status['file']}, line: {status['line']})" if status.get("file") else ""
        events = status["events"]
        if "true" in (status["failed"], status.get("failed_to_restart")):
            reasons = "; ".join(event["message"] for event in events if event["status"] == "failure")
            failed.append(f"{reference} failed{place}: {reasons}")
        elif news := [event["message"] for event in events if event["status"] in ("success", "noop")]:
            changed.append(f"{reference}: {'; '.join(news)}")
    ok = not failed and report["status"] != "failed"
    if not ok and not failed:
        # Such as a dependency cycle, or a provider that is missing.
        return Run(
            False, len(changed), 0, "\n".join(x["message"] for x in report["logs"] if x["level"] == "err")
        )
    return Run(ok, len(changed), len(failed), "\n".join(failed or changed))


def _names(status: Mapping[str, Any]) -> list[str]:
    """A resource as reports spell it, as manifests do, and then the classes and defined types around it."""
    names = [status["resource"], f"{status['resource_type']}['{status['title']}']"]
    for outer in status["containment_path"][:-1]:
        names += [outer] if "[" in outer else [f"Class[{outer}]", f"Class[{outer.lower()}]"]
    return names
