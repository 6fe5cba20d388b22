"""Compose's own service keys, and the types that Compose wants their values in."""

from __future__ import annotations

from typing import Any

from dnsb.core.schema import Schema, anything, boolean, either, list_of, map_of, one_or_list, text
from dnsb.core.values import BOOLEANS, to_plain

_TEXTS = """cgroup cgroup_parent container_name cpuset domainname hostname ipc isolation mac_address
    network_mode pid platform pull_policy pull_refresh_after restart runtime stop_grace_period stop_signal
    user userns_mode uts working_dir"""
_NUMBERS = """cpu_count cpu_percent cpu_period cpu_quota cpu_rt_period cpu_rt_runtime cpu_shares cpus
    mem_limit mem_reservation mem_swappiness memswap_limit oom_score_adj pids_limit scale shm_size"""
_FLAGS = "attach init oom_kill_disable privileged read_only stdin_open tty use_api_socket"
_TEXT_LISTS = """cap_add cap_drop device_cgroup_rules dns_opt expose external_links group_add links profiles
    security_opt volumes_from"""
_ONE_OR_LIST = "command dns dns_search entrypoint label_file tmpfs"
_PAIRS = "annotations environment labels sysctls"
_BLOCKS = "blkio_config credential_spec deploy develop healthcheck logging provider storage_opt ulimits"
_MIXED_LISTS = "configs devices ports post_start pre_stop secrets"


def _each(names: str, form: Schema) -> dict[str, Schema]:
    return {name: {**form, "description": "As in Compose."} for name in names.split()}


SECTIONS = ("networks", "volumes", "configs", "secrets")
SERVICE_KEYS = {
    **_each(f"{_TEXTS} {_NUMBERS}", text()),
    **_each(_FLAGS, boolean()),
    **_each(_TEXT_LISTS, list_of(text())),
    **_each(_ONE_OR_LIST, one_or_list(text())),
    **_each(_PAIRS, either(list_of(text()), map_of(text(), empty=True))),
    **_each(_BLOCKS, map_of(anything())),
    **_each(_MIXED_LISTS, list_of(either(text(), map_of(anything())))),
    **_each("depends_on networks", either(list_of(text()), map_of(map_of(anything())))),
    **_each("env_file extends extra_hosts gpus models", anything()),
}

# All below these keys is text to Compose, however it looks.
_ALWAYS_TEXT = {
    *f"{_TEXTS} {_TEXT_LISTS} {_ONE_OR_LIST} {_PAIRS}".split(),
    *("aliases", "args", "content", "driver_opts", "extra_hosts", "name", "options", "source", "test"),
}
_ALWAYS_FLAGS = {
    *_FLAGS.split(),
    *(
        "attachable",
        "create_host_path",
        "disable",
        "enable_ipv6",
        "external",
        "internal",
        "nocopy",
        "required",
    ),
}


def typed(value: Any, key: str = "", as_text: bool = False) -> Any:
    """A user's value for the Compose key `key`, as plain data of the type that Compose expects there."""
    as_text = as_text or key in _ALWAYS_TEXT
    if isinstance(value, dict):
        # A mapping under `dns` or `user` means that the word names a service, a volume or the like.
        inside = as_text and key not in _ONE_OR_LIST.split() and key not in _TEXTS.split()
        return {str(name): typed(item, name, inside) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [typed(item, "", as_text) for item in value]
    if not isinstance(value, str):
        return value
    if not as_text and key in _ALWAYS_FLAGS:
        return BOOLEANS.get(value.lower(), str(value))
    return str(value) if as_text else to_plain(value)
