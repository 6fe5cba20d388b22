"""What each service's image is built from."""

from __future__ import annotations

from dnsb import images
from dnsb.context import Context
from dnsb.core.container import Recipe
from dnsb.core.model import Image, Service
from dnsb.core.problems import LabError
from dnsb.images import clock, host
from dnsb.pipeline.generate import contents


class Recipes:
    """Services on equal images get the very same recipe."""

    def __init__(self, context: Context, strict: bool) -> None:
        """`strict` is as in `umask`."""
        self._context = context
        self._strict = strict
        self._known: dict[tuple[Image, tuple[str, ...], bool, bool, object], Recipe | None] = {}

    def of(self, service: Service) -> Recipe:
        image = service.image
        shifted = service.clock is not None
        key = (image, service.roles, service.systemd, shifted, image.dockerfile and image.dockerfile.pos)
        if key not in self._known:
            # Stays None if the recipe fails, which is then reported once and not for each service.
            self._known[key] = None
            self._known[key] = self._make(service)
        if (recipe := self._known[key]) is None:
            raise LabError([])
        return recipe

    def _make(self, service: Service) -> Recipe:
        image, inputs = service.image, self._context.inputs
        network = str(image.mirror.network) if image.mirror.network else None
        if image.dockerfile is None:
            with images.software_of(service) as software:
                files = software.recipe(image, service.roles, self._context)
                files = host.with_systemd(files, image) if service.systemd else files
                files = clock.with_library(files, image) if service.clock is not None else files
            return Recipe(software.name, image.version, files, None, network)
        path, name = inputs.locate(image.dockerfile), None
        if inputs.kind(path) == "file":
            path, name = path.parent, path.name
        files = inputs.build_context(path / (name or "Dockerfile"), image.dockerfile)
        return Recipe(None, None, contents.without_umask(files) if self._strict else files, name, network)
