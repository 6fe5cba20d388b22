"""Stage 10: each service becomes a workload, and the target turns those into the whole output, in memory."""

from __future__ import annotations

from dnsb import images, targets
from dnsb.context import Context
from dnsb.core.doc import Map
from dnsb.core.files import File
from dnsb.core.model import Service
from dnsb.core.workload import Container, Workload
from dnsb.images import host
from dnsb.output.project import Output
from dnsb.pipeline.addresses import uses_lab_network
from dnsb.pipeline.generate import contents
from dnsb.pipeline.generate.recipes import Recipes
from dnsb.pipeline.job import Job
from dnsb.pipeline.results import Resolved
from dnsb.pipeline.topology.order import start_order


def generate(job: Job, resolved: Resolved) -> tuple[dict[str, Workload], Output]:
    lab, context = resolved.lab, resolved.context
    recipes = Recipes(context)
    workloads: dict[str, Workload] = {}
    for name, service in lab.services.items():
        with job.problems.collect():
            workloads[name] = _workload(service, recipes, context)
    job.problems.check()
    _note_outside_templates(context)
    for name, after in start_order(resolved.edges, context).items():
        # `!override` and `!reset` replace the waits that dnsb would add, too.
        if after and "depends_on" not in (lab.services[name].config.tags or ()):
            workloads[name] = workloads[name]._replace(after=after)
    addresses = resolved.draft.addresses
    return workloads, targets.emit(lab, workloads, addresses and addresses.dynamic_range, context.state)


def _workload(service: Service, recipes: Recipes, context: Context) -> Workload:
    lab = context.lab
    image = service.image.registry or recipes.of(service)
    user = contents.given(service, lab.doc.get("volumes") or Map(), context.inputs, context.problems)
    container = Container()
    if service.software:
        with images.software_of(service) as software:
            container = software.render(service, context, {**user.files, **dict.fromkeys(user.passed)})
            if not isinstance(container, Container):
                raise TypeError("render must return a Container")
    resolver = lab.services[service.config["resolver"]].rip if "resolver" in service.config else None
    if lab.domain and resolver:
        # The engine's own DNS would answer for the lab's host names, and never ask the resolver.
        direct = File(f"nameserver {resolver}\nsearch {lab.domain}\n".encode())
        container = container._replace(files={**container.files, "/etc/resolv.conf": direct})
    attached = uses_lab_network(service.config)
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
    native = targets.native_keys(service, lab)
    return Workload(service, image, container, copied, user.passed, attached, resolver, (), native)


def _note_outside_templates(context: Context) -> None:
    """They may lie outside the plugin's package, and a build is not skipped once they change."""
    for name in sorted({service.software for service in context.lab.services.values() if service.software}):
        folder = images.software(name).templates
        if not images.SOFTWARE.is_shipped(name) and context.inputs.kind(folder) == "folder":
            context.inputs.tree(folder)
