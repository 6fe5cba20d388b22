"""Asks a node what its report leaves out: why a provider fails, and who declared what."""

from __future__ import annotations

import json
import re
from pathlib import Path

from dnsb.core.inputs import Inputs
from dnsb.core.model import Service
from dnsb.images.puppet import module
from dnsb.images.puppet import report as reports
from dnsb.images.puppet.code import CODE
from dnsb.images.puppet.node import Node
from dnsb.images.puppet.report import Report

_CATALOGS = "/var/cache/puppet/client_data/catalog"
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
    return {reference: lacks[asked] for reference, asked in unsuitable.items()}


def places(node: Node, service: Service, report: Report) -> dict[str, str]:
    """For failed resources of others' modules: the nearest line of the user's that leads to each."""
    foreign = [status for status in reports.failed(report) if not (status.get("file") or "").startswith(CODE)]
    declared = _declared(node, service) if foreign else {}
    by_resource = {}
    for status in foreign:
        around = [
            entry if "[" in entry else f"Class[{entry}]"
            for entry in reversed(status["containment_path"][:-1])
        ]
        containers_with_file = [
            entry for entry in around if declared.get(entry, {}).get("file", "").startswith(CODE)
        ]
        if containers_with_file:
            by_resource[status["resource"]] = (
                f" in {containers_with_file[0]}{reports.place_of(declared[containers_with_file[0]])}"
            )
        elif around and not status.get("file"):
            by_resource[status["resource"]] = f" in {around[0]}"
    return by_resource


def _declared(node: Node, service: Service) -> dict[str, Report]:
    """The resources of the catalog that the agent applied last. A dry run keeps none."""
    result = node.server.running.exec(service.name, ["cat", f"{_CATALOGS}/{node.certname}.json"])
    resources = json.loads(result.stdout)["resources"] if result.code == 0 else []
    return {f"{resource['type']}[{resource['title']}]": resource for resource in resources}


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
