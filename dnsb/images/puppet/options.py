"""The `puppet:` block of a service."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dnsb.core import schema
from dnsb.core.model import Service
from dnsb.core.problems import error, suggest
from dnsb.core.values import BOOLEANS, listed, to_data
from dnsb.images.agents import classifier
from dnsb.images.agents.listed import schema_keys
from dnsb.images.puppet import forge, r10k
from dnsb.images.puppet.nodes import is_masterless, puppet_options

if TYPE_CHECKING:
    from dnsb.context import Context

_SETTING = schema.one_or_list(schema.text())
_KEYS = {
    "code": schema.either(
        schema.text(),
        schema.map_of(schema.text()),
        description="Server or masterless: the folder of the environment 'production', or one for each.",
    ),
    "modules": schema.one_or_list(
        schema.text(), "Server or masterless: folders of modules that every environment sees."
    ),
    "manifest": schema.text("Server or masterless: one manifest for every node, in place of 'code'."),
    "puppetfile": r10k.SCHEMA,
    "dependencies": forge.SCHEMA,
    "stand_ins": schema.one_or_list(
        schema.text(),
        "Server or masterless: modules of which the lab may run another than is asked for.",
    ),
    "eyaml": schema.text("Server or masterless: the folder of the eyaml keys that hiera.yaml names."),
    "classifier": classifier.SCHEMA,
    "static_catalogs": schema.boolean("Server: put the checksums of files into catalogs."),
    "db": schema.text("Server: its PuppetDB service. Optional if the lab has at most one."),
    "server": schema.text("Agent: its server. Optional if the lab has one."),
    "certname": schema.text("The name on the node's certificate. By default, its host name."),
    "facts": schema.map_of(schema.anything(), "Agent or masterless: custom facts."),
    "trusted": schema.map_of(schema.text(), "Agent: extensions of its certificate, such as pp_role."),
    "environment": schema.text("Agent or masterless: the environment that it asks for."),
    "config": schema.map_of(
        schema.either(schema.text(), schema.list_of(schema.text()), schema.map_of(_SETTING)),
        "Settings for puppet.conf, merged last. A mapping is a section: main, server, agent or user.",
    ),
    **schema_keys(
        {
            "facts": schema.map_of(schema.anything(), "Merged over those of its platform."),
            "trusted": schema.map_of(schema.text(), "Extensions of its certificate, such as pp_role."),
            "classes": classifier.CLASSES,
            "environment": schema.text("The environment that it asks for."),
        }
    ),
}
SCHEMA = schema.record(_KEYS, "Settings of a Puppet server or agent.")
_CODE_KEYS = (
    *("code", "modules", "manifest", "puppetfile", "dependencies", "stand_ins", "eyaml", "classifier"),
    *("nodes", "platforms"),
)
_KEYS_BY_ROLE = {
    "server": (*_CODE_KEYS, "static_catalogs", "db"),
    "agent": ("server", "facts", "trusted", "environment"),
}
_MASTERLESS_KEYS = (*_CODE_KEYS, "facts", "environment")
_SECTIONS = ("main", "server", "agent", "user")


_INTEGER = re.compile(r"[-+]?(0b[01_,]+|0x[0-9a-fA-F_,]+|(?P<octal>0[0-7_,]+)|0|[1-9]([_,]?[0-9])*)")
_FLOAT = re.compile(r"[-+]?([0-9][0-9_,]*)?\.[0-9]*([eE][-+][0-9]+)?")
_TIME = re.compile(r"[-+]?[0-9][0-9_]*(:[0-5]?[0-9]){1,2}(?P<fraction>\.[0-9_]*)?")


def check_roles(service: Service, context: Context) -> None:
    options = puppet_options(service).written
    if "db" in service.roles and len(service.roles) > 1:
        context.problems.error("PuppetDB needs a service of its own, with no other role", service.pos)
    if is_masterless(service):
        _check_masterless(service, context)
        return
    for role, keys in _KEYS_BY_ROLE.items():
        for key in keys:
            if options.get(key) is not None and role not in service.roles:
                message = f"'puppet.{key}' is for a Puppet {role}, which '{service.name}' is not"
                context.problems.error(
                    message, options.key(key), f"move it to a service with 'ref: std:{role}'"
                )
    if "db" in service.roles and options.get("config"):
        hint = "put a file into /etc/puppetdb/conf.d with 'files'"
        context.problems.error("PuppetDB does not read puppet.conf", options.key("config"), hint)


def _check_masterless(service: Service, context: Context) -> None:
    options, problems = puppet_options(service), context.problems
    if len(service.roles) > 1:
        problems.error("a masterless node has no other role", service.pos)
    for role, keys in _KEYS_BY_ROLE.items():
        for key in keys:
            if options.written.get(key) is not None and key not in _MASTERLESS_KEYS:
                message = f"'puppet.{key}' needs a server, and '{service.name}' is masterless"
                hint = f"remove it, or use 'ref: std:{role}'"
                problems.error(message, options.written.key(key), hint)
    for section, settings in options.config.items():
        if section in ("server", "agent") and isinstance(settings, dict):
            problems.error(f"'puppet apply' does not read the section '{section}'", section, "use 'main'")


def with_config(service: Service, settings: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    """The sections of puppet.conf: dnsb's `settings`, into which the service's `config` is merged."""
    for key, value in (puppet_options(service).config).items():
        if not isinstance(value, dict):
            # A section beats [main], so the user's value goes wherever dnsb has one.
            holders = [section for section in settings.values() if key in section]
            for section in holders or [settings.setdefault("main", {})]:
                _set(section, key, value)
        elif key in _SECTIONS:
            for name, inner in value.items():
                _set(settings.setdefault(key, {}), name, inner)
        else:
            raise error(f"puppet.conf has no section '{key}'", key, suggest(key, _SECTIONS))
    return settings


def _set(section: dict[str, str], key: str, value: Any) -> None:
    if not re.fullmatch(r"\w+", key, re.ASCII):
        raise error(f"'{key}' cannot be the name of a Puppet setting", key)
    if key == "certname":
        raise error("the certificate would not match this certname", key, "set 'puppet.certname' instead")
    text = ",".join(listed(value))
    if "\n" in text.strip() or "\r" in text:
        raise error(f"the Puppet setting '{key}' must fit on one line", value)
    if value is None:
        section.pop(key, None)
    else:
        section[str(key)] = text.strip()


def puppet_data(value: Any) -> Any:
    return to_data(value, _read)


def _read(text: str) -> Any:
    if text.lower() in BOOLEANS:
        return BOOLEANS[text.lower()]
    if text.lower() == "null":
        return None
    digits = re.sub("[_,]", "", text)
    with suppress(ValueError):
        if match := _INTEGER.fullmatch(text):
            return int(digits, 8 if match["octal"] else 0)
        if _FLOAT.fullmatch(text) and math.isfinite(float(digits)):
            return float(digits)
        if match := _TIME.fullmatch(text):
            # Two parts are hours and minutes here, and a sign belongs to the hours alone.
            parts = map(float if match["fraction"] else int, digits.split(":"))
            return sum(part * seconds for part, seconds in zip(parts, (3600, 60, 1), strict=False))
    return text
