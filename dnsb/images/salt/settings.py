"""Salt's own settings: where dnsb's files are in a container, and what the user gave under `config`."""

from __future__ import annotations

from typing import Any

from dnsb.core.model import Service
from dnsb.images import classifier
from dnsb.images.salt.data import salt_data
from dnsb.images.salt.fleet import salt_options

# The one mounted folder: start script, keys, states, pillar and classifier.
HOME = "/srv/lab"
PYTHON = "/opt/salt/bin/python"
Settings = dict[str, Any]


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
