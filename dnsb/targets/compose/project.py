"""The names in a generated Compose project."""

from __future__ import annotations

import re
from pathlib import Path

# Starts a generated project, from its folder, without dnsb.
START_COMMAND = "docker compose up -d"
FILE = "docker-compose.yml"
OVERRIDE = "docker-compose.override.yml"
# The package cache's second network, and the label of the volume that all labs share.
WAY_OUT = "dnsb_way_out"
SHARED = "dnsb.shared"
# The label by which a network helper names its service.
HELPS = "dnsb.holds"
# In a lab with subnets, where the engine knows only the carrier address.
ADDRESS = "dnsb.address"
# In a lab with `machines`: the list of them, and the label that names a service's own.
MACHINES = "_machines.json"
MACHINE = "dnsb.machine"

# A service's folder lies beside these, and its Compose entry beside the builders'.
RESERVED = re.compile(r"docker-compose\..*|compose\.(override\.)?ya?ml|dnsb-image-.*", re.IGNORECASE)


def file_of(machine: str) -> str:
    return f"docker-compose.{machine}.yml" if machine else FILE


def has_machines(project: Path) -> bool:
    return (project / MACHINES).is_file()


def project_name(lab_name: str) -> str:
    return re.sub(r"[^a-z0-9_-]", "-", lab_name.lower())
