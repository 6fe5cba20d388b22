"""Trusted facts: the extensions of a node's certificate."""

from __future__ import annotations

import re

from dnsb.core.model import Service
from dnsb.core.problems import error, suggest
from dnsb.images.puppet.nodes import puppet_options

_ARC = "1.3.6.1.4.1.34380.1"
_REGISTERED = (
    *("uuid", "instance_id", "image_name", "preshared_key", "cost_center", "product", "project"),
    *("application", "service", "employee", "created_by", "environment", "role", "software_version"),
    *("department", "cluster", "provisioner", "region", "datacenter", "zone", "network", "securitypolicy"),
    *("cloudplatform", "apptier", "hostname", "owner"),
)
OIDS = {f"pp_{name}": f"{_ARC}.1.{number}" for number, name in enumerate(_REGISTERED, 1)}
OIDS |= {"pp_authorization": f"{_ARC}.3.1", "pp_auth_role": f"{_ARC}.3.13"}
_NAMES = {oid: name for name, oid in OIDS.items()}


def extensions(service: Service) -> dict[str, str]:
    """The values of `puppet.trusted`, by OID."""
    found: dict[str, str] = {}
    for key, value in (puppet_options(service).trusted).items():
        oid = OIDS.get(key, str(key))
        # Puppet passes over any extension outside these arcs.
        if not re.fullmatch(rf"{re.escape(_ARC)}\.[123](\.(0|[1-9][0-9]{{0,8}})){{1,16}}", oid):
            hint = suggest(key, OIDS, listing=False) or f"use a name such as pp_role, or an OID in {_ARC}.2"
            raise error(f"Puppet knows no certificate extension '{key}'", key, hint)
        if oid in found:
            raise error(f"'{key}' names an extension that is already set", key)
        found[oid] = str(value)
    return found


def as_facts(service: Service) -> dict[str, str]:
    """As manifests see them, in `$trusted['extensions']`."""
    return {_NAMES.get(oid, oid): value for oid, value in extensions(service).items()}
