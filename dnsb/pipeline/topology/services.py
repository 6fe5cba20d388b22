"""The resolved document becomes a `Lab` of typed services, with every key checked."""

from __future__ import annotations

import re
from ipaddress import IPv4Address, ip_address

from dnsb import images, targets
from dnsb.core import link, unsupported
from dnsb.core.model import LAB_NETWORK, ROUTER, Image, Interface, Lab, Service, cache_mode
from dnsb.core.problems import LabError, Problems, error, position
from dnsb.core.values import Map, Text, flag, listed
from dnsb.images import clock
from dnsb.pipeline.addresses import network
from dnsb.pipeline.check_keys import check_lab, misspelling, valid_keys
from dnsb.pipeline.image_catalog import refuse_unsupported, with_mirror
from dnsb.pipeline.job import Job
from dnsb.pipeline.lab_schema import NAME_MEANS, NAME_PATTERN, SERVICE_KEYS, software_keys
from dnsb.pipeline.results import UnresolvedLab
from dnsb.pipeline.topology.dnsb_paths import with_plain_paths
from dnsb.pipeline.unknown_keys import UnknownKeys
from dnsb.targets.generate import read_compose_keys, read_interfaces, replicas

_NAME = re.compile(NAME_PATTERN)
# Linux refuses a longer one.
_LONGEST_HOSTNAME = 64


def make_lab(job: Job, unresolved: UnresolvedLab) -> Lab:
    doc = check_lab(unresolved.doc)
    unknown, is_sound = UnknownKeys(job, unresolved), not job.problems.errors
    unknown.check_top_level()
    domain = None
    with job.problems.collect():
        domain = _domain(doc["domain"]) if "domain" in doc else None
    services: dict[str, Service] = {}
    folded: dict[str, str] = {}
    for name, config in unresolved.builds.items():
        if not _NAME.fullmatch(name):
            job.problems.error(f"a service's name must be {NAME_MEANS}, not {str(name)!r}", name)
        elif targets.RESERVED.fullmatch(name):
            job.problems.error(f"the name '{name}' is reserved for the generated project", name)
        elif (other := folded.setdefault(name.lower(), name)) != name:
            job.problems.error(f"'{name}' and '{other}' differ only in case, which host names ignore", name)
        services[str(name)] = _service(job, unresolved, unknown, name, config, domain)
    unknown.check_templates()
    # A value that failed, and was set aside, may be the one that reads a key.
    if is_sound:
        unknown.refuse_unread()
    if not services and not job.problems.errors:
        job.problems.warn(
            "the lab has no services",
            doc.key("builds") if position(doc.key("builds")) else doc,
            "add one under 'builds'",
        )
    inet = network(doc["inet"])
    return Lab(
        name=str(doc["name"]),
        inet=inet,
        gateway=IPv4Address(doc.get("gateway") or inet.network_address + 1),
        services=services,
        doc=doc,
        inet6=unresolved.addresses.inet6 if unresolved.addresses else None,
        isolated=_lab_is_isolated(doc),
        domain=domain,
        package_cache=cache_mode(doc.get("package_cache")),
        package_sources=listed(doc.get("package_sources")),
        machines={
            name: (entry or Map()).get("engine", "") for name, entry in doc.get("machines", {}).items()
        },
        encrypted=len(doc.get("machines", ())) > 1 and flag(doc.get("encrypted"), True),
        checks=[check or Map(pos=position(doc["checks"])) for check in listed(doc.get("checks"))],
        like_dnsb="compat" in doc,
        subnets=unresolved.addresses.subnets if unresolved.addresses else {},
    )


def _domain(written: str) -> str:
    domain = written.lower().removesuffix(".")
    if not domain.isascii():
        import idna

        try:
            domain = idna.encode(domain, uts46=True).decode()
        except UnicodeError:
            domain = ""
    if not re.fullmatch(r"(?:[a-z0-9_](?:[a-z0-9_-]{0,61}[a-z0-9])?(?:\.|\Z))+", domain):
        raise error(f"'{written}' is not a domain name", written, "write one like lab.test")
    return domain


def _service(
    job: Job, unresolved: UnresolvedLab, unknown: UnknownKeys, name: str, written: Map, domain: str | None
) -> Service:
    problems = job.problems
    config = with_plain_paths(valid_keys(written, SERVICE_KEYS, problems), job.inputs, problems)
    compose = read_compose_keys(config, problems)
    image, software, broken = Image(""), None, name in unresolved.broken
    roles = [role.partition(":") for role in listed(config.get("software_roles"))]
    try:
        image = _image(unresolved, name, config, written)
        software = _software(config, image, roles[0][0] if roles else None)
    except LabError as failure:
        problems.extend(failure.problems)
        broken = True
    options = images.software(software).options if software else software_keys() if broken else {}
    unknown.check_service(name, config, options, software)
    config = valid_keys(config, options, problems)
    service = Service(
        name=str(name),
        pos=position(name),
        image=image,
        software=software,
        roles=tuple(role[2] for role in roles),
        hostname=str(compose.hostname or (f"{name}.{domain}" if domain else name)),
        interfaces=read_interfaces(compose, _lab_interface(unresolved, name, config)),
        subnets=unresolved.addresses.places.get(name, ()) if unresolved.addresses else (),
        anycast=_addresses(config.get("anycast"), problems),
        nat=listed(config.get("nat")) if software == ROUTER else (),
        isolated=_is_isolated(unresolved, config, problems),
        starts=replicas(compose) != "0",
        number=int(config["index"]) if "index" in config else None,
        pinned_to=config.get("machine"),
        resolver=config.get("resolver"),
        systemd=flag(config.get("systemd")),
        clock=clock.read(config["clock"], problems) if "clock" in config else None,
        link=link.read(config["link"], problems) if "link" in config else None,
        files=config.get("files") or {},
        volumes=config.get("volumes") or (),
        mounts=(*(config.get("mounts") or ()), *compose.volumes),
        compose=compose,
        config=config,
    )
    if len(service.hostname) > _LONGEST_HOSTNAME and _NAME.fullmatch(name):
        limit = f"Linux's limit of {_LONGEST_HOSTNAME} characters"
        problems.error(f"the host name '{service.hostname}' is longer than {limit}", compose.hostname or name)
    return service


def _addresses(written: object, problems: Problems) -> list[Text]:
    addresses = []
    for word in listed(written):
        try:
            addresses.append(Text.at(str(ip_address(word)), position(word)))
        except ValueError:
            problems.error(f"'{word}' is not an IP address", word)
    return addresses


def _lab_interface(unresolved: UnresolvedLab, name: str, config: Map) -> Interface:
    if not unresolved.addresses or not (address := unresolved.addresses.real.get(name)):
        return Interface(LAB_NETWORK)
    if name in unresolved.addresses.places:
        return Interface(LAB_NETWORK, address)
    return Interface(
        LAB_NETWORK, address, unresolved.addresses.real6.get(name), str(config.get("address", address))
    )


def _lab_is_isolated(doc: Map) -> bool:
    return flag(doc.get("isolated"), not doc.get("compat"))


def _is_isolated(unresolved: UnresolvedLab, config: Map, problems: Problems) -> bool:
    if _lab_is_isolated(unresolved.doc):
        return flag(config.get("isolated"), True)
    if flag(config.get("isolated")):
        hint = "write 'isolated: true' at the top, and 'isolated: false' on each service that needs a way out"
        problems.error("a service cannot be isolated in a lab that is not", config["isolated"], hint)
    return False


def _image(unresolved: UnresolvedLab, name: str, config: Map, written: Map) -> Image:
    if "image" not in config:
        if (
            name in unresolved.broken
            or written.get("image") is not None
            or misspelling(config, "image", "ref")
        ):
            raise LabError([])
        hint = "add one, like 'image: bind'; or mark a template with 'build: false'"
        raise error(f"'{name}' has no image", name, unsupported.compat_hint(name, unresolved.builds) or hint)
    image = unresolved.images.named(config["image"])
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
