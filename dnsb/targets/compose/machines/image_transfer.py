"""Gets images to the machines that lack them: each is built or pulled once, and passed on from there."""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from dnsb.core.blueprint import ProjectSpec
from dnsb.core.parallel import in_parallel
from dnsb.core.scratch import ON_DISK, temporary_folder
from dnsb.core.words import some
from dnsb.runtime.progress import Reporter
from dnsb.targets.compose.engine.client import Engine, endpoint, local_engine_if_any
from dnsb.targets.compose.engine.images import build_missing, has_image, image_id
from dnsb.targets.compose.engine.listing import Listing
from dnsb.targets.compose.engine.program import docker_command, run_program


class ImageTransfer:
    def __init__(self, name: str, project: Path, engines: Sequence[Engine], reporter: Reporter) -> None:
        self._name = name
        self._project = project
        self._engines = engines
        self._reporter = reporter
        self._lock = threading.Lock()

    @cached_property
    def _sources(self) -> list[Engine]:
        """The first one builds. That is the user's own if it can, since it has the bases and the cache."""
        first = self._engines[0]
        if endpoint() in (engine.address for engine in self._engines) or not (
            local_engine := local_engine_if_any()
        ):
            return list(self._engines)
        with first.watched():
            alike = local_engine.api.version()["Arch"] == first.api.version()["Arch"]
        return [local_engine, *self._engines] if alike else list(self._engines)

    def build(self, wanted: ProjectSpec, again: Collection[str]) -> None:
        """Builds those that no engine has, and those of `again`, which then replace their copies."""
        missing = {tag: name for tag, name in wanted.images.items() if tag in again or not self._holder(tag)}
        if not missing:
            return
        with (builder := self._sources[0]).watched():
            lab = Listing(self._name, self._project, builder)
            build_missing(lab, wanted._replace(images=missing), self._reporter, again)
            for tag in again:
                current = (None, image_id(builder.api, tag))
                if behind := [engine for engine in self._engines if image_id(engine.api, tag) not in current]:
                    self._copy([tag], builder, behind)

    def send(self, needs: Mapping[Engine, Collection[str]]) -> None:
        with self._lock:
            lacks = in_parallel(lambda engine: self._lacking(engine, needs[engine]), list(needs))
            holders = {tag: self._holder(tag) or self._pull(tag) for tag in sorted(set().union(*lacks))}
            # Images that travel together share their common layers.
            parcels: dict[tuple[Engine, tuple[str, ...]], list[Engine]] = {}
            for engine, tags in zip(needs, lacks, strict=True):
                for source in {holders[tag] for tag in tags} - {engine}:
                    parcel = tuple(sorted(tag for tag in tags if holders[tag] is source))
                    parcels.setdefault((source, parcel), []).append(engine)
            for (source, parcel), takers in parcels.items():
                self._copy(parcel, source, takers)

    def _lacking(self, engine: Engine, tags: Collection[str]) -> set[str]:
        with engine.watched():
            return {tag for tag in tags if not has_image(engine.api, tag)}

    def _holder(self, tag: str) -> Engine | None:
        return next((engine for engine in self._sources if not self._lacking(engine, [tag])), None)

    def _pull(self, tag: str) -> Engine:
        self._reporter.step(f"pulling {tag}")
        self._docker(self._sources[0], f"pulling {tag}", "pull", "--", tag)
        return self._sources[0]

    def _copy(self, tags: Sequence[str], source: Engine, takers: Sequence[Engine]) -> None:
        self._reporter.step(f"sending {some(tags, 3)} to {some([engine.machine for engine in takers])}")
        with temporary_folder("images", ON_DISK) as folder:
            file = f"{folder}/images.tar"
            self._docker(source, f"reading {some(tags)}", "save", f"--output={file}", "--", *tags)

            def load(engine: Engine) -> None:
                self._docker(engine, f"sending images to {engine.title}", "load", f"--input={file}")

            in_parallel(load, takers)

    def _docker(self, engine: Engine, doing: str, *arguments: str) -> None:
        with engine.watched():
            run_program(Path("/"), [*engine.route(), docker_command(), *arguments], doing)
