"""What a software is: a few methods that turn a service into data. None has a side effect."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dnsb.core.container import ContainerSpec, Refusal
from dnsb.core.files import File, Tree
from dnsb.core.model import Edge, Image, Service
from dnsb.core.paths import TEMPLATES
from dnsb.core.problems import error
from dnsb.core.schema import Schema
from dnsb.images import old_base_images
from dnsb.images.platforms import platform_of
from dnsb.images.platforms.debian import DEBIAN
from dnsb.images.templating import templates_of
from dnsb.interfaces.agent import Agent
from dnsb.interfaces.proposal import Existing, Proposal

if TYPE_CHECKING:
    from dnsb.context import Context
    from dnsb.interfaces.compiler import Compiler
    from dnsb.runtime.running import RunningLab

# What the user put into a service, by path in the container. None stands for an uncopied mount.
Placed = Mapping[str, File | None]


class Software:
    """An entry point of the group `dnsb.software` names an instance of a subclass."""

    name: str
    # Series -> the base image whose packages have it. The first is the default.
    releases: Mapping[str, str] = {}
    # The maker's tarball, with `{version}`. Without one, an exact version is an error.
    source_url: str | None = None
    # Matches the name, without the tag, of a registry image that holds this software.
    registry_pattern: str | None = None
    # The service keys that this software reads, each with its schema.
    options: Mapping[str, Schema] = {}
    # Lets `dnsb converge` and the `converge` check run its services.
    agent: Agent | None = None
    # For `dnsb compile` and `dnsb diff`. Not yet public.
    compiler: Compiler | None = None
    # For `dnsb diff`, of servers that must run to be compared: a `Differ`, as "MODULE:NAME". Not yet public.
    differ = ""
    # Roughly what a service takes at work, in MiB, by role.
    memory: Mapping[str, int] = {}
    # For the graph, by role: the heading that a service goes under, then a light and a strong colour as
    # `#rrggbb`. "*" stands for any role, or none.
    families: Mapping[str, tuple[str, str, str]] = {}
    # Whether registries have an image of this very name.
    has_namesake = False
    # Which of an image's `pip` and `gems` its Dockerfile installs.
    installs: Collection[str] = ()
    # What `propose` recognises, for messages: "a Salt formula".
    recognises: Sequence[str] = ()

    @cached_property
    def templates(self) -> Path:
        """Holds `roles.yml`, `Dockerfile.j2`, other templates, and `image/`: files for the build context."""
        return TEMPLATES / self.name

    def recipe(self, image: Image, roles: Sequence[str], context: Context) -> Tree:
        """The image's build context. By default a series is a package, and an exact version is compiled."""
        version = image.version or ""
        compiled = version not in self.releases
        packaged = ", ".join(self.releases)
        if not compiled and image.source:
            hint = f"name the version that the tarball holds, such as {self.name}:{version}.0"
            raise error(f"'source' needs an exact version, and {version} is a series", image.source, hint)
        if compiled and not re.fullmatch(r"\d+\.\d+\.\d+\S*", version):
            exact = ", or an exact version to compile" if self.source_url else ""
            raise error(f"no package has {self.name} {version}", image.version, f"use {packaged}{exact}")
        if compiled and not (self.source_url and old_base_images.can_compile(image)):
            which = f"{self.name} {version.partition('.')[0]}" if self.source_url else self.name
            message = f"dnsb cannot compile {which}, so it cannot run exactly {version}"
            raise error(message, image.version, f"use a packaged series: {packaged}")
        if not compiled and (held := platform_of(image).series.get(self.name, version)) != version:
            usable = held in self.releases
            hint = f"write {self.name}:{held}" if usable else f"dnsb runs {packaged}: name a later release"
            raise error(f"'{image.base}' packages {self.name} {held}, not {version}", image.base, hint)
        series = ".".join(version.split(".")[:2])
        base = self.releases.get(version) or self.releases.get(series) or next(iter(self.releases.values()))
        base = (compiled and old_base_images.old_base(image, context.lab.like_dnsb)) or base
        release = old_base_images.release(version)
        return self.build_context(image, context, base=base, compiled=compiled, roles=roles, release=release)

    def edges(self, service: Service, context: Context) -> Iterable[Edge]:
        """Whom this service relies on. Mistakes are found here; the kept state is not touched yet."""
        return ()

    def after(self, service: Service, context: Context) -> Iterable[str]:
        """The services that must be ready before this one starts, beyond its resolver and its master."""
        return ()

    def facts(self, service: Service, context: Context) -> Mapping[str, Sequence[str]]:
        """What the graph shows about the service, such as {"zones": ["example.com"]}."""
        return {}

    def stand_ins(self, service: Service, context: Context) -> Iterable[str]:
        """What the lab names to run in place of what the code asks for, a line each, for every report."""
        return ()

    def data_folders(self, service: Service, context: Context) -> Iterable[Path]:
        """The user's folders or files that hold its data, such as a pillar. dnsb looks for secrets there."""
        return ()

    def render(self, service: Service, context: Context, placed: Placed) -> ContainerSpec:
        raise NotImplementedError

    def refusals(self, running: RunningLab, service: Service) -> Iterable[Refusal]:
        """The user's zones that fail a test. It is asked only of a container that has a `judge`."""
        return ()

    def propose(self, existing: Existing) -> Proposal | None:
        """A lab that runs the code in a folder, or None if that is not this software's. It only reads."""
        return None

    def load_templates(self) -> None:
        """Compiles them now, and not at their first use."""
        for folder, prefix in ((self.templates, ""), (TEMPLATES / "common", "common/")):
            for path in folder.glob("*.j2"):
                templates_of(self.templates, DEBIAN).get_template(prefix + path.name)

    # For subclasses.

    def template(self, name: str, /, **values: Any) -> str:
        """Renders a file of this software's folder, or `common/NAME`."""
        return templates_of(self.templates, DEBIAN).get_template(name).render(values)

    def build_context(self, image: Image, context: Context, *, base: str, **values: Any) -> Tree:
        """`Dockerfile.j2` rendered with `image`, `base` and `values`, and the files that it may copy."""
        tree: Tree = {}
        if context.inputs.kind(self.templates / "image") == "folder":
            for name, file in context.inputs.tree(self.templates / "image").items():
                # Fixed modes: an installer's umask must not change the image's tag.
                runs = name.endswith("/") or file.data.startswith(b"#!")
                tree[name] = File(file.data, 0o755 if runs else 0o644)
        if bundle := image.mirror.ca_bundle:
            tree["ca-bundle.crt"] = File(context.inputs.file(context.inputs.locate(bundle), bundle).data)
        url = image.source or (self.source_url or "").format(version=image.version)
        if image.source and not re.match(r"https?://", image.source):
            url = ""
            tree["source.tar"] = File(
                context.inputs.file(context.inputs.locate(image.source), image.source).data
            )
            _verify(tree["source.tar"].data, image)
        dockerfile = templates_of(self.templates, platform_of(image)).get_template("Dockerfile.j2")
        text = dockerfile.render(image=image, base=image.base or base, url=url, **values)
        text += f"WORKDIR {image.workdir}\n" if image.workdir else ""
        tree["Dockerfile"] = File(text.encode())
        return tree


def _verify(tarball: bytes, image: Image) -> None:
    actual = sha256(tarball).hexdigest()
    if image.sha256 and image.sha256.lower() != actual:
        raise error(f"'{image.source}' has another SHA-256: {actual}", image.sha256)
