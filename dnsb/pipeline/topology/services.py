"""The resolved document becomes a `Lab` of typed services, with every key checked."""

from __future__ import annotations

import re

from dnsb import images, targets
from dnsb.core import slow, unsupported
from dnsb.core.doc import Map, Text, flag, listed
from dnsb.core.model import Image, Lab, Service
from dnsb.core.problems import LabError, error, position
from dnsb.pipeline.addresses import network
from dnsb.pipeline.catalog import refuse_unsupported, with_mirror
from dnsb.pipeline.job import Job
from dnsb.pipeline.keys_check import check_lab, check_service_keys, misspelling, sound
from dnsb.pipeline.lab_schema import NAME_MEANS, NAME_PATTERN, SERVICE_KEYS, software_keys
from dnsb.pipeline.results import Draft
from dnsb.pipeline.topology.places import with_plain_paths

_NAME = re.compile(NAME_PATTERN)
# Linux refuses a longer one.
_LONGEST_HOSTNAME = 64


def make_lab(job: Job, draft: Draft) -> Lab:
    doc = check_lab(draft.doc)
    domain = None
    with job.problems.collect():
        domain = _domain(doc["domain"]) if "domain" in doc else None
    services: dict[str, Service] = {}
    folded: dict[str, str] = {}
    for name, config in draft.builds.items():
        if not _NAME.fullmatch(name):
            job.problems.error(f"a service's name must be {NAME_MEANS}, not {str(name)!r}", name)
        elif targets.RESERVED.fullmatch(name):
            job.problems.error(f"the name '{name}' is reserved for the generated project", name)
        elif (other := folded.setdefault(name.lower(), name)) != name:
            job.problems.error(f"'{name}' and '{other}' differ only in case, which host names ignore", name)
        services[str(name)] = _service(job, draft, name, config, domain)
    if not services and not job.problems.errors:
        job.problems.warn(
            "the lab has no services",
            doc.key("builds") if position(doc.key("builds")) else doc,
            "add one under 'builds'",
        )
    inet, inet6 = network(doc["inet"]), draft.addresses.inet6 if draft.addresses else None
    return Lab(str(doc["name"]), inet, flag(doc.get("isolated")), domain, services, doc, inet6)


def _domain(written: str) -> str:
    domain = written.lower().removesuffix(".")
    if not domain.isascii():
        try:
            domain = slow.idna.encode(domain, uts46=True).decode()
        except UnicodeError:
            domain = ""
    if not re.fullmatch(r"(?:[a-z0-9_](?:[a-z0-9_-]{0,61}[a-z0-9])?(?:\.|\Z))+", domain):
        raise error(f"'{written}' is not a domain name", written, "write one like lab.test")
    return domain


def _service(job: Job, draft: Draft, name: str, written: Map, domain: str | None) -> Service:
    problems = job.problems
    config = targets.hoisted(sound(written, SERVICE_KEYS, problems), problems)
    config = with_plain_paths(config, job.inputs, problems)
    image, software, broken = Image(""), None, name in draft.broken
    roles = [role.partition(":") for role in listed(config.get("software_roles"))]
    try:
        image = _image(draft, name, config, written)
        software = _software(config, image, roles[0][0] if roles else None)
    except LabError as failure:
        problems.extend(failure.problems)
        broken = True
    options = images.software(software).options if software else software_keys() if broken else {}
    check_service_keys(config, options, software, problems)
    config = sound(config, options, problems)
    hostname = str(config.get("hostname") or (f"{name}.{domain}" if domain else name))
    if len(hostname) > _LONGEST_HOSTNAME and _NAME.fullmatch(name):
        message = f"the host name '{hostname}' is longer than Linux's limit of {_LONGEST_HOSTNAME} characters"
        problems.error(message, config.get("hostname") or name)
    rip = draft.addresses.real.get(name) if draft.addresses else None
    isolated = flag(draft.doc.get("isolated")) and flag(config.get("isolated"), True)
    if config.get("ports") and isolated and "network_mode" not in config:
        hint = "Docker drops them on an internal network; give this service 'isolated: false' to reach them"
        problems.warn("'ports' are not published, because the lab is isolated", config.key("ports"), hint)
    ip = str(config["address"]) if rip and "address" in config else rip
    return Service(
        str(name),
        position(name),
        config,
        image,
        software,
        tuple(role[2] for role in roles),
        hostname,
        ip,
        rip,
        isolated,
        targets.copies(config) != "0",
        draft.addresses.real6.get(name) if draft.addresses else None,
    )


def _image(draft: Draft, name: str, config: Map, written: Map) -> Image:
    if "image" not in config:
        if name in draft.broken or written.get("image") is not None or misspelling(config, "image", "ref"):
            raise LabError([])
        hint = "add one, like 'image: bind'; or mark a template with 'build: false'"
        raise error(f"'{name}' has no image", name, unsupported.compat_hint(name, draft.builds) or hint)
    image = draft.images.named(config["image"])
    if image.registry and "behavior" in config and "software_roles" not in config:
        refuse_unsupported(config["image"])
    return image._replace(mirror=with_mirror(image.mirror, config["mirror"])) if "mirror" in config else image


def _software(config: Map, image: Image, of_role: str | None) -> str | None:
    if of_role and not images.known(of_role):
        raise error(f"no software named '{of_role}'", config["software_roles"][0])
    if of_role:
        images.software(Text.at(of_role, position(config["software_roles"][0])))
    if image.generated or image.software is None:
        return image.software or of_role
    # Someone else's image runs as it is, unless the lab asks dnsb to configure it.
    asked = of_role or any(key in config for key in images.software(image.software).options)
    return image.software if asked else None
