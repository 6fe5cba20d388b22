"""Puts the user's eyaml keys where their hiera.yaml looks for them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from dnsb.core.files import File
from dnsb.core.inputs import Inputs
from dnsb.core.problems import error
from dnsb.core.values import Text
from dnsb.images.puppet.code import CODE

if TYPE_CHECKING:
    from dnsb.context import Context

_KEY = re.compile(r"""(?m)^[^#\n]*?\bpkcs7_(private|public)_key['"]?\s*:\s*['"]?([^\s'",}]+)""")


def usual_name(half: str) -> str:
    """As `eyaml createkeys` names it."""
    return f"{half}_key.pkcs7.pem"


def in_code(key: str) -> bool:
    """Whether the server finds it among the code, with no help."""
    return key.startswith((f"{CODE}/", "/etc/puppetlabs/code/"))


def wanted(environment: Path, inputs: Inputs) -> dict[str, str]:
    """'private' or 'public', by the path that hiera.yaml gives."""
    path = environment / "hiera.yaml"
    text = inputs.source(path).text if inputs.kind(path) == "file" else ""
    return {key: half for half, key in _KEY.findall(text)}


def find(key: str, half: str, folder: Path, inputs: Inputs) -> Path | None:
    choices = (folder / posixpath.basename(key), folder / usual_name(half))
    return next((path for path in choices if inputs.kind(path) == "file"), None)


def keys(written: Text, environments: Iterable[Path], context: Context) -> dict[str, File]:
    """By path in the container. The server runs in /, so relative paths start there."""
    inputs = context.inputs
    folder, files = inputs.locate(written), {}
    for environment in environments:
        for key, half in wanted(environment, inputs).items():
            if in_code(key):
                hint = "keep the keys there, and leave 'eyaml' out"
                raise error(f"hiera.yaml looks for '{key}' in the code itself", written, hint)
            path = find(key, half, folder, inputs)
            if path is None:
                hint = "name the folder that 'eyaml createkeys' made"
                raise error(f"'{written}' has no {posixpath.basename(key)}", written, hint)
            if "%{" in key:
                hint = "put the keys in place with 'volumes'"
                raise error(f"dnsb cannot tell where '{key}' in hiera.yaml leads", written, hint)
            files[posixpath.normpath(posixpath.join("/", key))] = File(inputs.file(path).data, 0o600)
    if not files:
        hint = "give a level 'lookup_key: eyaml_lookup_key', with 'pkcs7_private_key' in its 'options'"
        raise error("no environment's hiera.yaml names an eyaml key", written, hint)
    return files
