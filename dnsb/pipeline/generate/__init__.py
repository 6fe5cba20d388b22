"""Stage 10: each service becomes a workload, and the target turns those into the whole output, in memory."""

from __future__ import annotations

from dnsb import images, targets
from dnsb.context import Context
from dnsb.core.files import File
from dnsb.core.model import Service
from dnsb.core.workload import Container, Workload
from dnsb.images import clock, host, wiring
from dnsb.output.project import Output
from dnsb.output.reach import Reach
from dnsb.pipeline.generate import contents, umask
from dnsb.pipeline.generate.recipes import Recipes
from dnsb.pipeline.job import Job
from dnsb.pipeline.results import Resolved
from dnsb.pipeline.topology.order import start_order


def generate(job: Job, resolved: Resolved) -> tuple[dict[str, Workload], Output]:
    lab, context = resolved.lab, resolved.context
    reach = Reach(lab, resolved.home.project, job.inputs, job.problems)
    strict = umask.was_strict(job.inputs.file(job.path))
    recipes = Recipes(context, strict)
    workloads: dict[str, Workload] = {}
    for name, service in lab.services.items():
        with job.problems.collect():
            user = contents.given(service, reach, context)
            if strict:
                user = user._replace(files=umask.undone(user.files))
            workloads[name] = _workload(service, user, recipes, context)
    job.problems.check()
    _note_outside_templates(context)
    for name, after in start_order(resolved.edges, context).items():
        # `!override` and `!reset` replace the waits that dnsb would add, too.
        if after and "depends_on" not in (lab.services[name].config.tags or ()):
            workloads[name] = workloads[name]._replace(after=after)
    addresses = resolved.draft.addresses
    return workloads, targets.emit(workloads, addresses and addresses.dynamic_range, reach, context)


def _workload(service: Service, user: contents.Given, recipes: Recipes, context: Context) -> Workload:
    lab = context.lab
    image = service.image.registry or recipes.of(service)
    container = Container()
    if service.software:
        with images.software_of(service) as software:
            container = software.render(service, context, {**user.files, **dict.fromkeys(user.passed)})
            if not isinstance(container, Container):
                raise TypeError("render must return a Container")
    if container.amended:
        user = user.amended(container.amended)
    resolver = lab.services[service.config["resolver"]].rip if "resolver" in service.config else None
    # The engine's own DNS would answer for the lab's host names, and never ask the resolver.
    # Nor does the engine take a DNS server for a container that shares another's network.
    shares = service.config.get("network_mode", "").startswith(("service:", "container:"))
    if resolver and (lab.domain or shares):
        direct = f"nameserver {resolver}\n" + (f"search {lab.domain}\n" if lab.domain else "")
        container = container._replace(files={**container.files, "/etc/resolv.conf": File(direct.encode())})
        resolver = None if shares else resolver
    attached = targets.placement(service.config).attached
    if attached and (apt := host.apt_files(service, container, context)):
        container = container._replace(files={**container.files, **apt})
    if user.files:
        container = container._replace(files={**container.files, **user.files})
        contents.refuse_overlap(service, container.files)
    copied = user.copied
    if container.host or service.systemd:
        # A copied file becomes the node's own, unless its volume says how it is to be mounted.
        kept = [*user.passed, *(path for path in copied if copied[path] or path not in container.files)]
        moved = host.movable(service, container, [*kept, *container.folders])
        container = host.as_host(service, container, moved, kept, context)
        copied = {path: options for path, options in copied.items() if path not in moved}
    if "clock" in service.config:
        container = clock.shifted(service, container)
    native = targets.native_keys(service.config)
    workload = Workload(service, image, container, copied, user.passed, attached, resolver, (), native)
    return wiring.wired(workload, context) if service.ip6 or "link" in service.config else workload


def _note_outside_templates(context: Context) -> None:
    """They may lie outside the plugin's package, and a build is not skipped once they change."""
    for name in sorted({service.software for service in context.lab.services.values() if service.software}):
        folder = images.software(name).templates
        if not images.SOFTWARE.is_shipped(name) and context.inputs.kind(folder) == "folder":
            context.inputs.tree(folder)
