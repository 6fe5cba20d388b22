"""Makes the helper containers: see `Helper`."""

from __future__ import annotations

from collections.abc import Mapping
from secrets import token_hex
from typing import Any

from docker import APIClient

from dnsb.core.scratch import sign_of_life
from dnsb.output.places import owner
from dnsb.runtime.base import Helper
from dnsb.targets.compose.engine.client import remove_container
from dnsb.targets.compose.engine.listing import BESIDE, COMMAND, HELPER, OWNER, PROJECT, PURPOSE


def create_helper(
    api: APIClient,
    lab: str,
    helper: Helper,
    *,
    host: Mapping[str, Any] | None = None,
    **options: Any,
) -> str:
    """Returns its id. `host` and `options` are more settings, as Docker's SDK takes them."""
    beside = helper.beside.id if helper.beside else ""
    settings: dict[str, Any] = {
        "network_mode": f"container:{beside}" if beside else "none",
        "auto_remove": True,
        "cap_add": list(helper.capabilities),
        "pid_mode": helper.processes_of and f"container:{helper.processes_of.id}",
        "sysctls": dict(helper.sysctls),
        **(host or {}),
    }
    labels = {HELPER: lab, PURPOSE: helper.purpose, BESIDE: beside}
    # That of a link goes on after its command, and so does one with a name to find it by.
    if helper.purpose != "link" and "name" not in options:
        labels |= {OWNER: owner(), COMMAND: str(sign_of_life())}
    created = api.create_container(
        helper.image,
        entrypoint=list(helper.argv),
        # An image that Compose built has the label of that project.
        labels={**labels, PROJECT: ""},
        use_config_proxy=False,
        healthcheck={"test": ["NONE"]},
        host_config=api.create_host_config(**settings),
        **{"name": f"dnsb-{helper.purpose}-{token_hex(6)}", **options},
    )
    return str(created["Id"])


def start_helper(api: APIClient, lab: str, helper: Helper, **settings: Any) -> str:
    key = create_helper(api, lab, helper, **settings)
    try:
        api.start(key)
    except BaseException:
        remove_container(api, key)
        raise
    return key
