"""Salt's own settings: where dnsb's files are in a container, and what the user gave under `config`."""

from __future__ import annotations

from typing import Any

from dnsb.core.doc import BOOLEANS, flag, to_plain
from dnsb.core.model import Service
from dnsb.images import classifier
from dnsb.images.salt.fleet import block

# The one mounted folder: start script, keys, states, pillar and classifier.
HOME = "/srv/lab"
Settings = dict[str, Any]


def classifier_command(service: Service) -> str | None:
    """What this master or masterless minion has as `master_tops.ext_nodes`."""
    ours = {"ext_nodes": classifier.command(HOME)} if block(service).get("classifier") else {}
    tops = merge_settings(ours, native_settings(service).get("master_tops", {}))
    return str(tops["ext_nodes"]) if isinstance(tops, dict) and tops.get("ext_nodes") else None


def native_settings(service: Service) -> Settings:
    settings: Settings = _as_salt_reads(block(service).get("config") or {})
    return settings


def _as_salt_reads(value: Any) -> Any:
    """Plain data in which a bare `no` is false, as in Salt's own files. As text it would count as true."""
    if isinstance(value, dict):
        return {str(key): _as_salt_reads(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_salt_reads(item) for item in value]
    if getattr(value, "bare", False) and value.lower() in BOOLEANS:
        return flag(value)
    return to_plain(value)


def merge_settings(ours: Any, theirs: Any) -> Any:
    """Mappings merge, and all else is replaced: the order of a list such as `file_roots` is the user's."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours | {key: merge_settings(ours.get(key), value) for key, value in theirs.items()}
    return theirs
