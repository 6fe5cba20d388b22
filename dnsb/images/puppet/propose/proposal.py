"""What a module's lab and a control repository's have in common."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dnsb.interfaces.proposal import Existing, Proposal

SERVER = "puppet"
DB = "puppetdb"
DOMAIN = "lab.test"
# The release of Debian that each series of Puppet runs on.
DEBIAN = {"7": "12", "8": "13"}
# The version of the agent there.
VERSIONS = {"7": "7.23.0", "8": "8.10.0"}
NEEDS_DB = re.compile(r"@@[a-z:]|<<\||\bpuppetdb_query\b")


class PuppetProposal(Proposal):
    def __init__(self, existing: Existing, kind: str) -> None:
        super().__init__(existing, kind)
        # Real hosts have one, and modules build names from it.
        self.domain = DOMAIN
        # The `puppet:` block of the server or the masterless node, and each agent's own keys.
        self.server: dict[str, Any] = {}
        self.agents: dict[str, dict[str, Any]] = {}
        self.modules: list[Path] = []
        # Where each dependency that is at hand lies, by its name.
        self.module_folders: dict[str, Path] = {}
        self.packages: list[str] = []
        self.server_series = "7"
        self.needs_db = False

    def fetch(self, key: str) -> None:
        """`key` is the one of the server that lets its image's build download."""
        self.server[key] = {"fetch": True}
        self.fetches = True

    def add_nodes(self, agent_series: str = "7", agent_base: str | None = None) -> None:
        """A server, the other services that the findings call for, and a check that converges the agents."""
        image = self._image("server", self.server_series, self.packages)
        self.add_service(SERVER, image, ref="std:server", puppet=self._code())
        if self.needs_db:
            self.add_service(DB, self._image("db", self.server_series), ref="std:db")
        for name, keys in self.agents.items():
            self.add_service(name, self._image("host", agent_series, (), agent_base), ref="std:agent", **keys)
        self.settings["domain"] = self.domain
        self.add_converge("*")

    def add_masterless(self, name: str, series: str, base: str | None) -> None:
        image = self._image("host", series, self.packages, base)
        self.add_service(name, image, ref="std:masterless", puppet=self._code())
        self.settings["domain"] = self.domain

    def _code(self) -> dict[str, Any]:
        modules = [self.existing.spell(path) for path in self.modules]
        return {**({"modules": modules} if modules else {}), **self.server}

    def _image(self, name: str, series: str, packages: Iterable[str] = (), base: str | None = None) -> str:
        keys = {"from": base, "util": sorted(set(packages))}
        return self.add_image(name, "puppet", None if series == "7" else series, **keys)
