"""What the lab's code adds to a Puppet image: gems, modules, and the tools that they need."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb.core.files import File, Tree
from dnsb.core.model import Image, Service
from dnsb.images.base import Software
from dnsb.images.puppet import eyaml, nodes, packaged, r10k
from dnsb.images.puppet.code import code_of
from dnsb.images.puppet.nodes import puppet_options

if TYPE_CHECKING:
    from dnsb.context import Context


class _Gem(NamedTuple):
    # Empty for a file.
    name: str
    arguments: str


def image_extras(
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
    holders = [
        service
        for service in nodes.with_role(context.lab, *nodes.COMPILERS)
        if (service.image, service.roles) == (image, roles)
    ]
    installs = [install for holder in holders for install in code_of(holder, context).installs]
    for install in installs:
        files.update((f"r10k/{install.name}/{name}", file) for name, file in install.files.items())
        files["r10k/chosen.rb"] = File(software.template("chosen.rb.j2").encode())
    tools = ["git", "r10k"] if installs else []
    tools += sorted({name for node in filter(nodes.is_masterless, holders) for name in _tools(node, context)})
    return {**values, "tools": tools, "installs": bool(installs), "installed": r10k.INSTALLED}, files


def _tools(node: Service, context: Context) -> Iterator[str]:
    """A server has these anyway. A masterless node is under test itself, so gets only what it needs."""
    inputs, options = context.inputs, puppet_options(node)
    folders = filter(None, code_of(node, context).environments.values())
    if any(eyaml.wanted(folder, inputs) for folder in folders):
        yield "hiera-eyaml"
    if isinstance(options.classifier, str):
        program = inputs.code_file(inputs.locate(options.classifier), options.classifier).data
        if program.startswith(b"#!") and b"python" in program.partition(b"\n")[0]:
            yield from ("python3", "python3-yaml")
