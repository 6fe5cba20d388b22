"""One pass through the stages: what each leaves for the next."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING

from dnsb.doc import Map
from dnsb.inputs import Inputs
from dnsb.output.state import State
from dnsb.pipeline.options import Options, absolute
from dnsb.problems import Problems

if TYPE_CHECKING:
    from dnsb.context import Context
    from dnsb.model import Edge, Lab
    from dnsb.output.project import Output
    from dnsb.pipeline.images import Images
    from dnsb.sandbox import Sandbox


class Compiled:
    """A lab on its way through the stages. Once they have all run, every attribute is set."""

    # A stage replaces `doc` and never changes it in place, so `history` costs nothing to keep.
    doc: Map
    project: Path
    state: State
    images: Images
    lab: Lab
    context: Context
    edges: list[Edge]
    output: Output

    def __init__(self, path: Path, options: Options) -> None:
        self.path = absolute(path)
        self.options = options
        self.inputs = options.inputs or Inputs(options.root(path))
        self.now = int(time.time()) if options.now is None else options.now
        self.warnings = self.problems = Problems()
        # Each container's own address, and the range that Docker may choose from.
        self.real_addresses: dict[str, str] = {}
        self.dynamic_range: str | None = None
        # Services with `build: false`, which variables may still read.
        self.templates = Map()
        # Services whose refs failed, so that what follows from that is not reported as well.
        self.broken: set[str] = set()
        # For `explain`: the lab after each stage, each file, and each service's refs, the weakest first.
        self.history: dict[str, Map] = {}
        self.files: list[Map] = []
        self.ancestry: dict[str, list[tuple[str, Map]]] = {}
        self._sandbox: Sandbox | None = None

    @property
    def builds(self) -> Map:
        builds: Map = self.doc.get("builds") or Map()
        return builds

    def put(self, key: str, value: object) -> None:
        self.doc = self.doc.copy()
        self.doc[key] = value

    def sandbox(self) -> Sandbox:
        if self._sandbox is None:
            from dnsb.sandbox import Sandbox

            options = self.options
            self._sandbox = Sandbox(
                self.inputs,
                seconds=options.script_seconds,
                mib=options.script_mib,
                trusted=options.trust_scripts,
                say=options.say,
            )
        return self._sandbox

    def close(self) -> None:
        if self._sandbox is not None:
            self._sandbox.close()
            self._sandbox = None
