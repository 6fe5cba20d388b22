"""The keys of a lab file: the one source of both validation and the editors' schema."""

from __future__ import annotations

from typing import Any

from dnsb import images
from dnsb.checks.kinds import check_schema
from dnsb.core import limits, link
from dnsb.core.schema import (
    Schema,
    anything,
    boolean,
    either,
    for_editors,
    integer,
    list_of,
    map_of,
    one_or_list,
    record,
    text,
)
from dnsb.core.values import BOOLEANS
from dnsb.images import clock
from dnsb.images.platforms.debian import PACKAGE_NAME
from dnsb.targets.generate import SECTIONS
from dnsb.targets.generate import SERVICE_KEYS as COMPOSE_KEYS

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}"
NAME_MEANS = "up to 63 ASCII letters, digits, '_', '.' and '-', with a letter or digit first"
PHASES = {
    "setup": "Runs first, and may shape the lab.",
    "modify": "Runs once refs, addresses and variables are resolved.",
    "restrict": 'Refuses the lab unless it sets result = "PASS".',
    "post": "Runs after the output is written.",
}
_URL = r"[A-Za-z0-9\[][A-Za-z0-9._~:/@%+=\[\]-]*"
_URL_MEANS = "a host name or a URL"
_SOURCE = r"https?://[A-Za-z0-9][A-Za-z0-9.-]*(:[0-9]{1,5})?(/[A-Za-z0-9._~:/@%+=-]*)?"
_PACKAGES = list_of(PACKAGE_NAME)
_REQUIREMENT = text(pattern=r"[A-Za-z0-9][ -~]*", means="a requirement, such as name or name==1.2")
_GEM = text(pattern=r"[A-Za-z0-9][A-Za-z0-9._-]*(:[0-9][A-Za-z0-9.]*)?", means="NAME or NAME:VERSION")

_SCRIPT = either(
    text(),
    record({"content": text("The script."), "type": text("Only python.")}, required=["content"]),
)
_AUTO = record(
    {
        phase: either(*_SCRIPT["anyOf"], list_of(_SCRIPT), description=about)
        for phase, about in PHASES.items()
    },
    "Python scripts that run during the build.",
)
MIRROR_ALIASES = {"apt_mirror": "apt", "apt_host": "apt", "pip_index_url": "pip", "pip_index": "pip"}
NPM_MIRRORS = ("npm", "npm_registry", "registry")
_MIRROR_KEYS = {
    "apt": text("Stands in for deb.debian.org.", pattern=_URL, means=_URL_MEANS),
    "pip": text("The index URL for pip.", pattern=_URL, means=_URL_MEANS),
    "ca_bundle": text("A file of CA certificates that image builds trust."),
    "network": text("The Docker network of image builds, such as host.", pattern=r"[\w.-]+", means="a name"),
}
_MIRROR = record(
    {**_MIRROR_KEYS, **{alias: _MIRROR_KEYS[key] for alias, key in MIRROR_ALIASES.items()}}
    | dict.fromkeys(NPM_MIRRORS, text("DNSB's. No image that dnsb makes uses npm.")),
    "Where image builds get their packages.",
)
_MACHINE = record(
    {
        "engine": text(
            "A value for DOCKER_HOST, or the name of a Docker context.",
            pattern=r"(ssh|tcp|unix|npipe)://[!-~]+|[A-Za-z0-9][A-Za-z0-9_.+-]*",
            means="an address such as ssh://lab@host-a, or the name of a Docker context",
        )
    },
    required=["engine"],
)
_VARS = map_of(anything(), "Your own values, for ${vars.NAME}.")

IMAGE = record(
    {
        "ref": text("SOFTWARE, SOFTWARE:VERSION, or another entry."),
        "software": text("A server or tool that dnsb knows, such as bind or salt."),
        "version": text("A series takes Debian's package; an exact version is compiled."),
        "from": text(
            "Another base image, which is based on Debian or Ubuntu.",
            pattern=r"[a-z0-9][A-Za-z0-9._:/@-]*",
            means="the name of an image",
        ),
        "dependency": {**_PACKAGES, "description": "More packages for the build."},
        "util": {**_PACKAGES, "description": "More packages for the running container."},
        "pip": list_of(_REQUIREMENT, "Packages from PyPI, such as Salt's extensions."),
        "gems": list_of(_GEM, "Ruby gems for Puppet, as NAME or NAME:VERSION."),
        "mirror": _MIRROR,
        "source": either(
            text(),
            record(
                {"url": text("Its URL."), "path": text("Or else its file."), "sha256": text("Its checksum.")}
            ),
            description="A tarball to compile: a URL or a local file.",
        ),
        "sha256": text("The checksum of the tarball.", pattern="[0-9a-fA-F]{64}", means="64 hex digits"),
    },
    "An image that dnsb makes.",
)

# The keys that shape the lab, so are needed before variables are filled in.
SHAPING_KEYS: dict[str, Schema] = {
    "image": text(
        "An entry of images, a known server or tool, a folder with a Dockerfile, or a registry image."
    ),
    "ref": text("What to inherit: std:ROLE, SOFTWARE:ROLE or another service."),
    "mixins": one_or_list(text(), "More to inherit, over ref."),
    "build": boolean("false marks a template, which gets no container."),
    "count": integer("Makes NAME-1 to NAME-N.", maximum=limits.COUNT),
}
SERVICE_KEYS: dict[str, Schema] = {
    **SHAPING_KEYS,
    "address": one_or_list(
        text(), 'A fixed IPv4 address; "" leaves it to Docker. On subnets: any number, IPv6 too.'
    ),
    "subnets": one_or_list(text(), "The subnets that it is on. The first gives ${ip}. By default, inet."),
    "anycast": one_or_list(text(), "An address that it shares with other services: the nearest one answers."),
    "isolated": boolean("false gives this service a way out of an isolated lab."),
    "machine": text("The entry of machines that it runs on. By default dnsb chooses."),
    "resolver": text("The service, or the anycast address, that is this container's DNS server."),
    "systemd": boolean("Boots systemd as process 1, like a real host."),
    "link": link.SCHEMA,
    "clock": clock.SCHEMA,
    "files": map_of(text(), "Files to write, by path in the container."),
    "volumes": list_of(either(text(), map_of(anything())), "As in Compose; relative sources are copied."),
    "mounts": list_of(either(text(), map_of(anything())), "Volumes that are passed on as written."),
    "vars": _VARS,
    "auto": _AUTO,
    "mirror": _MIRROR,
    "compose": map_of(anything(), "Compose keys that are passed on unchecked."),
    "index": integer("Set by count: this service's number."),
    "software_roles": list_of(text(), "Set by ref and mixins: the SOFTWARE:ROLE pairs that apply."),
    **COMPOSE_KEYS,
}
LAB_KEYS: dict[str, Schema] = {
    "name": text("Names the output folder and the containers.", pattern=NAME_PATTERN, means=NAME_MEANS),
    "inet": text("A private IPv4 network, such as 10.80.0.0/24."),
    "inet6": text("A private IPv6 network, such as fd00:88::/64. Each service gets an address in it too."),
    "subnets": map_of(
        one_or_list(text()), "More networks, by name, with any addresses. A router joins them."
    ),
    "gateway": text("The address in inet that the host takes. By default it is the first."),
    "isolated": boolean("false gives every service a way out. By default the lab is cut off."),
    "machines": map_of(_MACHINE, "The Docker engines that the lab is spread over, by name."),
    "encrypted": boolean("false lets packets pass between machines in the clear."),
    "package_cache": text(
        "true lets nodes install Debian packages through a cache. 'offline' uses only what it holds.",
        pattern="|".join(["offline", *BOOLEANS, *map(str.title, BOOLEANS), *map(str.upper, BOOLEANS)]),
        means="true, false or offline",
    ),
    "package_sources": one_or_list(
        text(pattern=_SOURCE, means="a URL such as http://apt.example.com/debian"),
        "More repositories that the package cache may reach.",
    ),
    "compat": text(
        "DNSB takes that tool's defaults, where dnsb's own differ.", pattern="DNSB|dnsb", means="DNSB"
    ),
    "domain": text("Gives each service the host name SERVICE.DOMAIN."),
    "include": one_or_list(text(), "Files to merge under this one: paths, or resource:/includes/NAME.yml."),
    "images": map_of(map_of(anything()), "Images that dnsb makes, by name."),
    "builds": map_of(map_of(anything()), "The lab's services, by name."),
    "vars": _VARS,
    "matrix": either(
        map_of(anything()),
        list_of(map_of(anything())),
        description="Variants: lists of values for ${vars.NAME}, or a list of such mappings with names.",
    ),
    "auto": _AUTO,
    "mirror": _MIRROR,
    "redact": one_or_list(text(), "More names whose values are secret, such as licence or '*_pin'."),
    "checks": list_of(map_of(anything()), "What `dnsb test` verifies."),
    **{name: map_of(map_of(anything()), f"Compose's top-level {name}.") for name in SECTIONS},
}


def software_keys() -> dict[str, Schema]:
    """The service keys of every software. This loads them all."""
    return {key: form for kind in images.working().values() for key, form in kind.options.items()}


def editor_schema() -> dict[str, Any]:
    def section(entry: Schema, key: str) -> Schema:
        return either(map_of(entry), list_of(map_of(anything())), description=LAB_KEYS[key]["description"])

    service = record(
        {**software_keys(), **SERVICE_KEYS}, "A container, or a template for others.", closed=False
    )
    keys = {
        **LAB_KEYS,
        "images": section(IMAGE, "images"),
        "builds": section(service, "builds"),
        "checks": list_of(check_schema(), LAB_KEYS["checks"]["description"]),
    }
    # Nothing is required, since any key may come from an included file.
    lab = for_editors(record(keys, "A lab of DNS, Salt and Puppet servers.", closed=False))
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "dnsb lab file", **lab}
