"""What a module's lab and a control repository's have in common: a server, its agents, and maybe PuppetDB."""

from __future__ import annotations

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


class PuppetProposal(Proposal):
    def __init__(self, existing: Existing, kind: str) -> None:
        super().__init__(existing, kind)
        # Real hosts have one, and modules build names from it.
        self.domain = DOMAIN
        # The `puppet:` block of the server, and each agent's own keys.
        self.server: dict[str, Any] = {}
        self.agents: dict[str, dict[str, Any]] = {}
        self.modules: list[Path] = []
        # Where each dependency that is at hand lies, by its name.
        self.module_folders: dict[str, Path] = {}
        self.packages: list[str] = []
        self.server_series = self.agent_series = "7"
        self.needs_db = False

    def fetch(self, key: str) -> None:
        """`key` is the one of the server that lets its image's build download."""
        self.server[key] = {"fetch": True}
        self.fetches = True

    def add_nodes(self) -> None:
        """The services that the findings call for, and a check that converges the agents."""

        def image(name: str, series: str, packages: Iterable[str] = ()) -> str:
            return self.add_image(
                name, "puppet", None if series == "7" else series, util=sorted(set(packages))
            )

        modules = [self.existing.spell(path) for path in self.modules]
        server = {**({"modules": modules} if modules else {}), **self.server}
        self.add_service(
            SERVER, image("server", self.server_series, self.packages), ref="std:server", puppet=server
        )
        if self.needs_db:
            self.add_service(DB, image("db", self.server_series), ref="std:db")
        for name, keys in self.agents.items():
            self.add_service(name, image("host", self.agent_series), ref="std:agent", **keys)
        self.settings["domain"] = self.domain
        self.add_converge("*")
