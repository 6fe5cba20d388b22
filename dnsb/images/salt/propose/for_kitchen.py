"""A lab for a project that Test Kitchen tests: one masterless host, and a variant for each suite."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from dnsb.core.words import some
from dnsb.core.yaml_writer import flow
from dnsb.images.platforms.debian import BOOKWORM
from dnsb.images.salt.propose import steps, suite, verifier
from dnsb.images.salt.propose.erb import UNREAD
from dnsb.images.salt.propose.kitchen import Kitchen, KitchenInstance
from dnsb.images.salt.propose.layout import RepositoryLayout
from dnsb.images.salt.propose.proposal import SaltProposal, dropped_modules
from dnsb.images.salt.propose.reading import read
from dnsb.images.salt.propose.steps import Check
from dnsb.images.salt.propose.suite import Suite
from dnsb.images.salt.propose.tree import KIND, MASTER, StateTree, serves_states
from dnsb.images.salt.propose.variants import SuiteVariant, choose_variants
from dnsb.interfaces.proposal import Existing, Proposal

_HOST = "host"
# A pillar of more characters is easier to read in lines of its own, however many.
_LONG_PILLAR = 120
# The keys of each section that the lab follows. All others are named.
_READ = {
    "driver": (
        "name",
        "image",
        "box",
        "platform",
        "hostname",
        "vm_hostname",
        "provision_command",
        "privileged",
    ),
    "provisioner": ("name", "salt_version", *suite.KEYS, *steps.SCRIPTS),
    "verifier": ("name", *verifier.KEYS),
    "transport": (),
}


class _VariantHost(NamedTuple):
    """One variant's host. `salt` and `keys` are for the service, and `stages` has its checks in order."""

    salt: dict[str, Any]
    keys: dict[str, Any]
    stages: list[list[Check]]


def propose_kitchen(existing: Existing, kitchen: Kitchen, layout: RepositoryLayout | None) -> Proposal:
    """With a `layout` it is a state tree, which gets a master too, for its listed nodes."""
    proposal = SaltProposal(existing, "a Salt formula")
    suites: dict[tuple[str, str], Suite] = {}

    def suite_of(instance: KitchenInstance) -> Suite:
        if (key := (instance.suite, instance.platform)) not in suites:
            suites[key] = Suite(proposal, instance, kitchen.file.name)
        return suites[key]

    variants = choose_variants(proposal, kitchen, lambda each: dropped_modules(suite_of(each).code))
    proposal.suite = variants[0].instance.suite
    proposal.found[:0] = _summary(proposal, kitchen, variants)
    nodes = {each.name: _node(proposal, kitchen, each, suite_of(each.instance)) for each in variants}
    given = _variables(proposal, variants, nodes)
    first = nodes[variants[0].name]
    master = None
    if layout and serves_states(proposal, layout):
        proposal.kind = KIND
        proposal.forget_dependencies()
        master = StateTree(proposal, layout).master()
    image = proposal.add_image(
        "salt-host", "salt", given["salt"], **{"from": given["os"]}, pip=proposal.libraries()
    )
    proposal.add_service(
        _HOST,
        image,
        ref="std:masterless",
        hostname=given["hostname"],
        volumes=given["volumes"],
        salt={key: given[key] for key in first.salt if given[key]},
    )
    if master:
        proposal.add_service(MASTER, image, **master)
    _add_checks(proposal, nodes)
    proposal.note_repositories()
    _note_keys(proposal, kitchen, [each.instance for each in variants])
    _note_files(proposal, kitchen)
    return proposal


def _variables(
    proposal: Proposal, variants: Sequence[SuiteVariant], nodes: dict[str, _VariantHost]
) -> dict[str, Any]:
    """Suites often differ in one SLS of their inline pillar, so each has a variable of its own."""
    inline = {name: node.salt["pillar_sls"] or {} for name, node in nodes.items()}
    keys = {sls: f"sls_{sls.replace('.', '/')}" for each in inline.values() for sls in each}
    rows = {
        name: {"os": release, "salt": series, **nodes[name].keys, **nodes[name].salt, "pillar_sls": None}
        | {key: inline[name].get(sls) for sls, key in keys.items()}
        for name, _, release, series in variants
    }
    given = proposal.add_variants(rows)
    proposal.roomy = any(len(flow(each)) > _LONG_PILLAR for each in inline.values())
    return given | {"pillar_sls": {sls: given[key] for sls, key in keys.items()}}


def _summary(proposal: Proposal, kitchen: Kitchen, variants: Sequence[SuiteVariant]) -> list[str]:
    files = " and ".join(map(proposal.show, kitchen.files))
    return [
        f"the suite '{each.instance.suite}' in {files}, for {each.release} with Salt {each.series}"
        for each in variants
    ]


def _node(proposal: SaltProposal, kitchen: Kitchen, variant: SuiteVariant, states: Suite) -> _VariantHost:
    instance = variant.instance
    tests = verifier.Tests(proposal, instance, kitchen.file.name)
    tests.note_stored_results(variant.release)
    run = steps.commands(proposal, instance)
    data = [*map(read, states.pillar_files), flow(states.salt(states.top))]
    stage = steps.set_up(proposal, states, data)
    scripts = [str(check.get("run", "")) for check in (*run.before, *run.between, *run.after, *tests.checks)]
    volumes = states.volumes([*data, *map(read, states.code), *tests.texts().values(), *scripts])
    if _HOST not in proposal.systemd:
        need = proposal.systemd_need(states.states, states.names, scripts=variant.release == BOOKWORM)
        calls = any("systemctl" in script for script in scripts) and f"{kitchen.file.name} calls systemctl"
        proposal.grant_systemd(_HOST, need or tests.systemd_need() or calls or None)
    ignored = [*(f"sls:{sls}" for sls in stage.within), *proposal.reloading(states.code)]
    before, after = (
        [{"converge": _HOST, "sls": names, "once": True}] if names else []
        for names in (stage.before, stage.after)
    )
    converge = [{"converge": _HOST, **({"ignore": ignored} if ignored else {})}]
    hostname = instance.driver.get("hostname") or instance.driver.get("vm_hostname")
    return _VariantHost(
        states.salt(stage.top),
        {"hostname": str(hostname) if hostname else None, "volumes": volumes or None},
        [run.before, before, converge, after, run.between, tests.checks, run.after],
    )


def _add_checks(proposal: Proposal, nodes: dict[str, _VariantHost]) -> None:
    """Variants share a check that they have at the same place."""
    for stage in zip(*(node.stages for node in nodes.values()), strict=True):
        for checks in zip_longest(*stage):
            for number, check in enumerate(checks):
                if check is None or check in checks[:number]:
                    continue
                names = [name for name, other in zip(nodes, checks, strict=True) if other == check]
                (kind, what), *rest = check.items()
                if kind == "converge":
                    proposal.add_converge(what, variant=names, **dict(rest))
                else:
                    proposal.add_step({kind: what, "node": _HOST, **dict(rest)}, names)


def _note_keys(proposal: Proposal, kitchen: Kitchen, instances: Sequence[KitchenInstance]) -> None:
    for section, known in _READ.items():
        keys = dict.fromkeys(key for each in instances for key in getattr(each, section) if key not in known)
        if keys:
            proposal.omitted.append(f"the {section}'s settings {', '.join(keys)}")
    if keys := dict.fromkeys(key for each in instances for key in each.other_keys):
        proposal.omitted.append(f"{', '.join(keys)} in {kitchen.file.name}")
    if any(each.driver.get("privileged") for each in instances):
        proposal.omitted.append(
            "the driver's setting privileged: a node gets no more rights than systemd needs"
        )


def _note_files(proposal: Proposal, kitchen: Kitchen) -> None:
    for path, erb in kitchen.files.items():
        proposal.missing += (
            f"what the Ruby at {proposal.show(path)}:{line} does ({' '.join(code.split())}), "
            f"as dnsb runs none: a condition counts as false, a loop as empty, and a value as {UNREAD}"
            for line, code in erb.unread.items()
        )
        if erb.variables:
            proposal.guessed.append(
                f"that the variables {some(erb.variables)}, which {path.name} reads, are unset"
            )
    others = sorted(set(proposal.existing.folder.glob("*kitchen*.y*ml")) - set(kitchen.files))
    if others:
        proposal.omitted.append(
            f"{', '.join(map(proposal.show, others))}, which Kitchen reads only if told to"
        )
