"""Stage 10: each service becomes a `ContainerSpec`, and the target turns those into the output, in memory."""

from __future__ import annotations

from functools import partial

from dnsb import images
from dnsb.checks.kinds import KINDS, kind_of
from dnsb.context import Context
from dnsb.core.container import ContainerSpec
from dnsb.core.files import File, Tree
from dnsb.core.model import Lab, Service
from dnsb.images import clock, host, network_setup
from dnsb.interfaces.check import Needs
from dnsb.output.host_paths import HostPaths
from dnsb.output.project import Output
from dnsb.pipeline.generate import contents
from dnsb.pipeline.generate.recipes import Recipes
from dnsb.pipeline.job import Job
from dnsb.pipeline.results import Resolved
from dnsb.pipeline.topology.order import start_order
from dnsb.targets.generate import emit, with_forwarders


def generate(job: Job, resolved: Resolved) -> Output:
    lab, context = resolved.lab, resolved.context
    host_paths = HostPaths(lab, resolved.output_dir.project, job.inputs, job.problems)
    context.user_files = partial(contents.written_files, project=resolved.output_dir.project, context=context)
    strict = contents.has_strict_umask(job.inputs.file(job.path))
    recipes = Recipes(context, strict)
    specs: dict[str, ContainerSpec] = {}
    for name, service in lab.services.items():
        with job.problems.collect():
            user = contents.user_files(service, host_paths, context)
            if strict:
                user = user._replace(files=contents.without_umask(user.files))
            spec = _container(service, user, recipes, context)
            if spec.network_helper:
                specs[spec.network_helper] = network_setup.helper_of(service, context)
            specs[name] = spec
    # An earlier commit's lab is not judged, and may be one that is new since, and names tests that are too.
    needs = [] if job.options.stands_for else _needs_of_checks(context)
    job.problems.check()
    _note_outside_templates(context)
    for name, (after, beside) in start_order(resolved.edges, context).items():
        if after and "depends_on" not in lab.services[name].compose.replaced:
            specs[name] = specs[name]._replace(after=after, beside=beside)
    dynamic_range = resolved.unresolved.addresses and resolved.unresolved.addresses.dynamic_range
    tools = list({recipe.software: recipe for need in needs for recipe in need.tools}.values())
    specs = with_forwarders(specs, dynamic_range, context)
    if lab.subnets:
        from dnsb.images.subnets.member import with_subnets

        specs = with_subnets(specs, context)
    output = emit(specs, dynamic_range, host_paths, context, tools)
    # With this, an edit to a check's files is a change to the lab, like one to its code.
    if digests := "".join(f"{need.files}\n" for need in needs if need.files):
        output.files["_checks.sum"] = File(digests.encode())
    return output


def _needs_of_checks(context: Context) -> list[Needs]:
    needs = []
    for check in context.lab.checks:
        kind = kind_of(check)
        with context.problems.collect(), KINDS.naming_package(kind.name, check.key(kind.name)):
            needs.append(kind.needs(context, check))
    return needs


def _container(
    service: Service, user: contents.UserFiles, recipes: Recipes, context: Context
) -> ContainerSpec:
    recipe = None if service.image.registry else recipes.of(service)
    spec = ContainerSpec()
    if service.software:
        with images.software_of(service) as software:
            spec = software.render(service, context, {**user.files, **dict.fromkeys(user.passed)})
            if not isinstance(spec, ContainerSpec):
                raise TypeError("render must return a Container")
    if spec.amended:
        user = user.amended(spec.amended)
    resolver, resolv_conf = _resolver(service, context.lab)
    apt = host.package_settings(service, spec, context)
    spec = spec._replace(
        service=service,
        recipe=recipe,
        files={**spec.files, **resolv_conf, **apt, **user.files},
        copied=user.copied,
        passed=user.passed,
        resolver=resolver,
    )
    if user.files or user.passed:
        # A mount's parent must be a folder too, or its mount point would be made behind a link of the code.
        parents = (f"{path.rpartition('/')[0]}/" for path in user.passed)
        contents.refuse_overlap(service, [*spec.files, *parents])
    if spec.host or service.systemd:
        spec = host.as_host(spec, context)
    if service.clock is not None:
        spec = clock.shifted(service, spec)
    if service.ip6 or service.link or service.subnets:
        spec = network_setup.with_network_setup(spec, context)
    return network_setup.with_resolvers_added(spec)


def _resolver(service: Service, lab: Lab) -> tuple[str | None, Tree]:
    """The DNS server to tell the engine of, and a resolv.conf where that is not enough."""
    address = lab.resolver_address(service)
    # The engine's own DNS would answer for the lab's host names, and never ask the resolver.
    # Nor does the engine take a DNS server for a container that shares another's network.
    shares = service.compose.shares_network
    if not (address and (lab.domain or shares)):
        return address, {}
    text = f"nameserver {address}\n" + (f"search {lab.domain}\n" if lab.domain else "")
    return None if shares else address, {"/etc/resolv.conf": File(text.encode())}


def _note_outside_templates(context: Context) -> None:
    """They may lie outside the plugin's package, and a build is not skipped once they change."""
    for name in sorted({service.software for service in context.lab.services.values() if service.software}):
        folder = images.software(name).templates
        if not images.SOFTWARE.is_shipped(name) and context.inputs.kind(folder) == "folder":
            context.inputs.tree(folder)
