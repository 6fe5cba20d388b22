"""The facts of a listed node: its platform's, those that its certname gives, and its own."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from dnsb.core.inputs import Inputs
from dnsb.core.problems import Pos, Source, error
from dnsb.core.values import Map, Text
from dnsb.images.agents.listed import DEFAULT_PLATFORM
from dnsb.images.puppet import legacy_facts
from dnsb.images.puppet.facts import load_json, refuse_reserved
from dnsb.images.puppet.legacy_facts import dig, merged
from dnsb.images.puppet.options import puppet_data
from dnsb.images.puppet.platforms import platform_facts
from dnsb.interfaces.compiler import Facts

_HOW = "write it with 'puppet facts show' on such a host"
# They tell of the agent that wrote a file, and the lab's Puppet takes its place.
_OF_THE_AGENT = ("puppetversion", "clientversion", "clientcert", "clientnoop", "environment", "trusted")
_TEXTS = re.compile(r"os\.(distro\.)?release\.\w+|kernel(majversion|release|version)")


def of_platform(name: str, file: Text | None, inputs: Inputs) -> Facts:
    """With both forms of each fact."""
    facts = legacy_facts.with_structured(_read(file, inputs)) if file else platform_facts(name)
    if file and not isinstance(dig(facts, "os.name"), str):
        raise error(f"'{file}' has neither the fact 'os.name' nor 'operatingsystem'", file, _HOW)
    return dict(merged(legacy_facts.derived(facts), facts))


def _read(written: Text, inputs: Inputs) -> Facts:
    path = inputs.locate(written)
    if inputs.kind(path) != "file":
        raise error(f"'{written}' is not a file of facts", written, _HOW)
    source = inputs.source(path, written)
    is_json = path.suffix == ".json" or (path.suffix == ".facts" and source.text.lstrip().startswith("{"))
    data = load_json(source) if is_json else _load_yaml(source)
    # Puppet's own form, which onceover's factsets have too.
    if isinstance(data, dict) and isinstance(data.get("values"), dict) and "os" not in data:
        data = data["values"]
    if not isinstance(data, dict):
        raise error(f"'{written}' holds no mapping of facts", written, _HOW)
    return {name: value for name, value in data.items() if name not in _OF_THE_AGENT}


def _load_yaml(source: Source) -> Any:
    import yaml

    try:
        data = yaml.safe_load(re.sub(r"\A--- !ruby/object:\S+", "---", source.text))
        # A date stays text, as it does on its way to a server.
        return json.loads(json.dumps(data, default=str, allow_nan=False))
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as failure:
        mark = getattr(failure, "problem_mark", None)
        at = Pos(source, mark.line + 1, mark.column + 1) if mark else Pos(source, 1)
        raise error(f"this is not YAML: {getattr(failure, 'problem', None) or failure}", at) from None


def own_facts(settings: Map) -> Facts:
    """The entry's `facts`. Raises if they contradict each other."""
    written = settings.get("facts") or Map()
    facts = {str(name): _typed(value, str(name)) for name, value in written.items()}
    for name, value in facts.items():
        at = written.key(name)
        refuse_reserved(name, at)
        if name.partition(".")[0] in {path.partition(".")[0] for path in legacy_facts.PATHS.values()} - {
            name
        }:
            hint = "write a mapping, as in 'os: {family: RedHat}'"
            raise error(f"'{name}' would be a new fact with a dot in its name", at, hint)
        path, implied = legacy_facts.as_structured(name, value) or ("", None)
        if path and dig(facts, path) not in (None, implied):
            raise error(f"the facts '{name}' and '{path}' disagree", at, "set one; the other follows it")
    return facts


def _typed(value: Any, path: str) -> Any:
    if isinstance(value, dict):
        return {str(key): _typed(inner, f"{path}.{key}") for key, inner in value.items()}
    # Facter reports a release as text, and 8.10 is not 8.1.
    is_text = isinstance(value, str) and _TEXTS.fullmatch(legacy_facts.PATHS.get(path, path))
    return str(value) if is_text else puppet_data(value)


def of_node(platform: Facts, certname: str, own: Facts) -> Facts:
    given = legacy_facts.with_structured(own)
    named = merged(platform, {"networking": _names(certname, given), "clientcert": certname})
    return _followed(platform, merged(named, given), own)


def with_own(facts: Facts, own: Facts) -> Facts:
    return _followed(facts, merged(facts, legacy_facts.with_structured(own)), own)


def for_providers(facts: Facts) -> Facts:
    """Providers read either form. A node that names no system is taken for one like the lab's own."""
    facts = legacy_facts.with_structured(facts)
    if not dig(facts, "os.name"):
        facts = merged(platform_facts(DEFAULT_PLATFORM), facts)
    return facts | legacy_facts.derived(facts)


def _followed(before: Facts, after: Facts, own: Mapping[str, Any]) -> Facts:
    """`after`, in which each legacy fact follows its structured one, unless `own` sets it."""
    old, new = legacy_facts.derived(before), legacy_facts.derived(after)
    followed = {name: new.get(name) for name in old | new if old.get(name) != new.get(name)}
    return {name: value for name, value in (after | followed).items() if value is not None} | {
        name: after[name] for name in own if name in after
    }


def _names(certname: str, given: Facts) -> Facts:
    fqdn = dig(given, "networking.fqdn")
    hostname, _, domain = (fqdn if isinstance(fqdn, str) else certname).partition(".")
    hostname, domain = (
        dig(given, "networking.hostname") or hostname,
        dig(given, "networking.domain") or domain,
    )
    return {"hostname": hostname, "domain": domain or None, "fqdn": f"{hostname}.{domain}".rstrip(".")}
