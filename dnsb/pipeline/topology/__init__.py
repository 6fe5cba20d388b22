"""Stage 8: the document becomes a typed lab, with who relies on whom."""

from __future__ import annotations

import re

from dnsb import images
from dnsb.checks import kinds
from dnsb.context import Context
from dnsb.core.model import Edge, Lab, Service
from dnsb.core.problems import Problems, error, position
from dnsb.core.values import Text
from dnsb.images import clock, host, network_setup
from dnsb.images.agents.listed import listed_nodes
from dnsb.pipeline.job import Job
from dnsb.pipeline.results import ConnectedLab, OutputDir, UnresolvedLab
from dnsb.pipeline.subnets import address_of
from dnsb.pipeline.topology.machines import placed
from dnsb.pipeline.topology.services import make_lab
from dnsb.pipeline.topology.subnets import check_subnets
from dnsb.targets.generate import verify as verify_compose_keys


def connect(job: Job, unresolved: UnresolvedLab, output_dir: OutputDir) -> ConnectedLab:
    lab = placed(make_lab(job, unresolved), output_dir.state, job.inputs, job.problems)
    problems = Problems()
    context = Context(
        lab,
        problems,
        job.inputs,
        output_dir.state,
        job.now,
        job.sandbox,
        job.options.progress,
        makes_keys=job.makes_keys,
    )
    edges: list[Edge] = []
    for service in lab.services.values():
        with problems.collect():
            if service.resolver:
                edges.extend(_resolver_edges(service, service.resolver, lab))
            for name in service.compose.depends_on:
                lab.service(name)
            if service.systemd:
                host.check_systemd(service, context)
            if service.clock is not None:
                clock.check_clock(service)
            if service.link:
                network_setup.check_link(service)
            if service.software:
                with images.software_of(service) as software:
                    edges.extend(software.edges(service, context))
    for edge in edges:
        mode = lab.services[edge.source].compose.network_mode
        if mode == "none" and edge.kind in ("agent", "database"):
            problems.error(f"without a network, '{edge.source}' cannot reach '{edge.target}'", mode)
    check_subnets(lab, edges, problems)
    verify_compose_keys(lab, problems, settled=not job.problems.errors)
    with problems.collect():
        listed_nodes(lab)
    kinds.verify(lab, problems)
    # After earlier errors the picture is partial, and what looks odd in it may not be.
    job.problems.extend(
        [problem for problem in problems if problem.severity == "error" or not job.problems.errors]
    )
    context.problems = job.problems
    job.problems.check()
    return ConnectedLab(lab, edges, context)


def _resolver_edges(service: Service, name: Text, lab: Lab) -> list[Edge]:
    """An edge to an anycast address has that as its label."""
    if name not in lab.services and re.fullmatch(r"[0-9.]+|.*:.*", name):
        address = str(address_of(name))
        if not (resolvers := lab.resolvers(service)):
            holder = next((other.name for other in lab.services.values() if address in other.addresses), None)
            hint = (
                f"write its name, '{holder}'" if holder else "a resolver is a service, or an anycast address"
            )
            raise error(f"no service has 'anycast: {name}'", name, hint)
        return [Edge("resolver", service.name, other.name, address, position(name)) for other in resolvers]
    if lab.service(name).rip is None:
        raise error(f"'{name}' has no fixed address, so it cannot be a resolver", name)
    return [Edge("resolver", service.name, str(name), "", position(name))]
