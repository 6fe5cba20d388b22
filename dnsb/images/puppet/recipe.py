"""What a lab adds to the Puppet image: gems, and the modules of Puppetfiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb.core.files import File, Tree
from dnsb.core.model import Image
from dnsb.images.base import Software
from dnsb.images.puppet import nodes, packaged, r10k
from dnsb.images.puppet.code import code_of

if TYPE_CHECKING:
    from dnsb.context import Context


class _Gem(NamedTuple):
    # Empty for a file.
    name: str
    arguments: str


def extras(
    software: Software, image: Image, roles: Sequence[str], context: Context
) -> tuple[dict[str, Any], Tree]:
    """Values for the Dockerfile, and the files that it copies."""
    files: Tree = {}
    gems = []
    for written in image.gems:
        name, _, version = written.partition(":")
        if written.endswith(".gem"):
            files[f"gems/{written}"] = File(context.inputs.file(context.inputs.locate(written), written).data)
            gems.append(_Gem("", f"--local {written}"))
        else:
            gems.append(_Gem(name, f"{name} --version {version}" if version else name))
    values = {"gems": gems, "gem_files": bool(files), "core_packages": packaged.CORE_PACKAGES}
    servers = [
        one for one in nodes.with_role(context.lab, "server") if (one.image, one.roles) == (image, roles)
    ]
    installs = [install for server in servers for install in code_of(server, context).installs]
    for install in installs:
        files.update((f"r10k/{install.name}/{name}", file) for name, file in install.files.items())
        files["r10k/chosen.rb"] = File(software.template("chosen.rb.j2").encode())
    return {**values, "installs": bool(installs), "installed": r10k.INSTALLED}, files
