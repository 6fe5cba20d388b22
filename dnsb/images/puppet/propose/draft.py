"""A proposal in the making, and the lab that it becomes."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dnsb.interfaces.proposal import Existing, Proposal

SERVER = "puppet"
DB = "puppetdb"
DOMAIN = "lab.test"
# The release of Debian that each series of Puppet runs on.
DEBIAN = {"7": "12", "8": "13"}


@dataclass
class Draft:
    existing: Existing
    # The `puppet:` block of the server, and each agent's own keys.
    server: dict[str, Any] = field(default_factory=dict)
    agents: dict[str, dict[str, Any]] = field(default_factory=dict)
    modules: list[Path] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)
    server_series: str = "7"
    agent_series: str = "7"
    needs_db: bool = False
    # Real hosts have one, and modules build names from it.
    domain: str = DOMAIN
    found: list[str] = field(default_factory=list)
    guessed: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)

    def proposal(self, kind: str) -> Proposal:
        images: dict[str, Any] = {}

        def image(name: str, series: str, packages: list[str]) -> str:
            if series == "7" and not packages:
                return "puppet"
            images[name] = {"ref": "puppet" if series == "7" else f"puppet:{series}"}
            images[name] |= {"util": sorted(set(packages))} if packages else {}
            return name

        modules = [self.existing.spell(path) for path in self.modules]
        server = {**({"modules": modules} if modules else {}), **self.server}
        builds: dict[str, Any] = {
            SERVER: {"image": image("server", self.server_series, self.packages), "ref": "std:server"}
        }
        builds[SERVER]["puppet"] = server
        if self.needs_db:
            builds[DB] = {"image": image("db", self.server_series, []), "ref": "std:db"}
        for name, keys in self.agents.items():
            agent = image("host", self.agent_series, [])
            builds[name] = {"image": agent, "ref": "std:agent", "systemd": True, **keys}
        lab = {"domain": self.domain, "package_cache": True, **({"images": images} if images else {})}
        lab |= {"builds": builds, "checks": [{"converge": "*"}]}
        return Proposal(kind, lab, self.found, self.guessed, self.missing)
