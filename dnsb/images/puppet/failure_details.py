"""Asks a node what its report leaves out: why a provider or a unit fails, and who declared what."""

from __future__ import annotations

import re
from pathlib import Path

from dnsb.core.inputs import Inputs, display
from dnsb.core.model import Service
from dnsb.images.agents.systemd_units import journal
from dnsb.images.puppet import environment, module
from dnsb.images.puppet import report as reports
from dnsb.images.puppet.code import APPLIED, CODE
from dnsb.images.puppet.node import Node
from dnsb.images.puppet.nodes import is_masterless
from dnsb.images.puppet.report import Report

_USERS = (CODE, APPLIED)
# TYPE [PROVIDER]: what that provider lacks; or else what each lacks that is meant for this system.
_LACKS = """
require 'puppet'
Puppet.initialize_settings
type = Puppet::Type.type(ARGV[0])
(ARGV[1].empty? ? type.providers : [ARGV[1]]).each do |name|
  faults = type.provider(name).suitable?(false)
  facts = (faults[:variable] || {}).map { |fact, values| "#{fact} = #{values.join(' or ')}" }
  next if ARGV[1].empty? && !facts.empty?
  lacks = faults.values_at(:exists, :feature).flatten.compact.uniq + facts
  puts "the provider '#{name}' lacks: #{lacks.join(', ')}" unless lacks.empty?
end
"""


def notes(node: Node, service: Service, report: Report) -> dict[str, str]:
    """By resource."""
    running = node.server.running
    unsuitable = reports.unsuitable(report)
    lacks = {
        asked: running.exec(service.name, ["ruby", "-W0", "-e", _LACKS, *asked]).stdout
        for asked in set(unsuitable.values())
    }
    # Puppet quotes the first lines of the last five minutes, and a reason is in the last.
    journals = {
        reference: "\n".join(journal(running, service.name, unit))
        for reference, unit in reports.failed_units(report).items()
    }
    return journals | {reference: lacks[asked] for reference, asked in unsuitable.items()}


def places(report: Report) -> dict[str, str]:
    """For failed resources of others' modules: the nearest line of the user's that leads to each."""
    foreign = [
        status for status in reports.failed(report) if not (status.get("file") or "").startswith(_USERS)
    ]
    declared = report["declared"]
    by_resource = {}
    for status in foreign:
        around = [
            entry if "[" in entry else f"Class[{entry}]"
            for entry in reversed(status["containment_path"][:-1])
        ]
        containers_with_file = [
            entry for entry in around if declared.get(entry, {}).get("file", "").startswith(_USERS)
        ]
        if containers_with_file:
            by_resource[status["resource"]] = (
                f" in {containers_with_file[0]}{reports.place_of(declared[containers_with_file[0]])}"
            )
        elif around and not status.get("file"):
            by_resource[status["resource"]] = f" in {around[0]}"
    return by_resource


def why_empty(node: Node, report: Report) -> str:
    """The likely cause of a run without a resource."""
    if any(reference in report["declared"] for reference in report["skipped"]):
        return "every resource was skipped"
    code, name = node.server.code, report["environment"]
    if code.applied:
        return "the manifest declares no resource"
    folder = code.environments.get(name)
    holder = "the node" if is_masterless(node.server.service) else "the server"
    if not folder and not code.manifest and name in code.environments:
        return f"the environment '{name}' has no code; give {holder} 'puppet.code' or 'puppet.manifest'"
    if folder:
        main = environment.setting(environment.conf(folder, Inputs(folder)), "manifest") or "manifests"
        if main[0] not in "$/" and not (folder / main).is_file() and not any((folder / main).rglob("*.pp")):
            stray = next((f"; move {display(path)} there" for path in sorted(folder.glob("*.pp"))), "")
            return f"Puppet finds no manifest in {display(folder / main)}{stray}"
    return f"in '{name}', no manifest, 'node' block or classifier gives '{node.certname}' a resource to apply"


def unsupported(node: Node, service: Service, detail: str) -> str:
    """A line for each module of the user's that a failure names, if it is not meant for the node's system."""
    lines = []
    for name, path in node.server.code.modules.items():
        if f"{CODE}/modules/{name}/" in detail or re.search(rf"\b{name.capitalize()}(::|\])", detail):
            lines += _unsupported(name, path, node, service)
    return "".join(f"\n{line}" for line in lines)


def _unsupported(name: str, path: Path, node: Node, service: Service) -> list[str]:
    said = module.metadata_if_sound(path, Inputs(path))
    if not said or not said.systems:
        return []
    script = '. /etc/os-release && echo "${NAME%% *} $VERSION_ID"'
    system, _, release = (
        node.server.running.exec(service.name, ["sh", "-c", script]).stdout.strip().partition(" ")
    )
    if not release or said.supports(system, release):
        return []
    return [f"note: by its metadata.json, {name} {said.support(system)}; this node runs {system} {release}"]
