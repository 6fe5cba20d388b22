"""Salt's own settings: where dnsb's files are in a container, and what the user gave under `config`."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from dnsb.core.model import Service
from dnsb.core.values import to_data
from dnsb.images.agents import classifier
from dnsb.images.salt.options import salt_options

# The one mounted folder: start script, keys, states, pillar and classifier.
HOME = "/srv/lab"
# The newest comes first.
SERIES = ("3008", "3007", "3006")
PYTHON = "/opt/salt/bin/python"
Settings = dict[str, Any]


_TYPED = ("tag:yaml.org,2002:bool", "tag:yaml.org,2002:int", "tag:yaml.org,2002:float")


def classifier_command(service: Service) -> str | None:
    """What this master or masterless minion has as `master_tops.ext_nodes`."""
    ours = {"ext_nodes": classifier.command(HOME)} if salt_options(service).classifier else {}
    tops = merge_settings(ours, native_settings(service).get("master_tops", {}))
    return str(tops["ext_nodes"]) if isinstance(tops, dict) and tops.get("ext_nodes") else None


def native_settings(service: Service) -> Settings:
    settings: Settings = salt_data(salt_options(service).config)
    return settings


def merge_settings(ours: Any, theirs: Any) -> Any:
    """Mappings merge, and all else is replaced: the order of a list such as `file_roots` is the user's."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours | {key: merge_settings(ours.get(key), value) for key, value in theirs.items()}
    return theirs


def salt_data(value: Any) -> Any:
    return to_data(value, _read)


def _read(text: str) -> Any:
    """Salt's loader is PyYAML's, but that a date stays text and a leading zero makes no octal number."""
    import yaml

    yaml = yaml
    resolver: Any = yaml.resolver.Resolver()
    tag = resolver.resolve(yaml.ScalarNode, text, (True, False))
    if tag not in _TYPED:
        return text
    if tag.endswith("int") and text.startswith("0") and not text.startswith(("0b", "0x")):
        text = text.lstrip("0") or "0"
    with suppress(ValueError, IndexError):
        return yaml.constructor.SafeConstructor().construct_object(yaml.ScalarNode(tag, text))
    return text
