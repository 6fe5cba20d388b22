"""A node as its server sees it: one of the lab's agents, or just a name."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from dnsb.core.model import Lab, Service
from dnsb.core.problems import error, suggest
from dnsb.images.puppet import certificates, logs, nodes, secrets, warm
from dnsb.images.puppet import report as reports
from dnsb.images.puppet.client import CatalogQuery, Json, PuppetClient
from dnsb.images.puppet.code import DEFAULT_ENVIRONMENT
from dnsb.images.puppet.facts import document
from dnsb.images.puppet.masterless import LocalClient
from dnsb.images.puppet.nodes import puppet_options

if TYPE_CHECKING:
    from dnsb.interfaces.compiler import ListedNode
    from dnsb.runtime.running import RunningLab


class Node(NamedTuple):
    certname: str
    server: PuppetClient
    agent: Service | None
    listed: ListedNode | None = None
    # Extensions that its certificate is taken to have, over its own.
    trusted: Mapping[str, str] = {}

    @property
    def environment(self) -> str:
        """The one that the lab has the node ask for. The classifier may put it in another."""
        written = puppet_options(self.agent).environment if self.agent else None
        written = self.listed.settings.get("environment") if self.listed else written
        return str(written or DEFAULT_ENVIRONMENT)

    def facts(self) -> Json:
        """An agent's as they are now. Else those that the server holds, or else what the name tells."""
        if self.agent:
            return self._look(self.agent)[0]
        stored = self.server.stored_facts(self.certname)
        if stored is not None:
            return stored
        hostname, _, domain = self.certname.partition(".")
        names = {"fqdn": self.certname, "hostname": hostname, **({"domain": domain} if domain else {})}
        return document(self.certname, {"clientcert": self.certname, "networking": names, **names})

    def catalog(self, facts: Json | None = None, query: CatalogQuery | None = None) -> Json:
        """Passes the compiler's warnings on, and raises the errors that it only logged."""
        catalog, logged = self._compile(facts, query)
        self._heed(logged)
        return catalog

    def lookup(self, facts: Json | None, query: CatalogQuery) -> Json:
        """lookup.rb's answer for the query's key."""
        catalog, logged = self._compile(facts, query)
        answer = next(entry["message"] for entry in logged if entry["level"] == "lookup")
        return {**json.loads(answer), "environment": catalog["environment"]}

    def _compile(self, facts: Json | None, query: CatalogQuery | None) -> tuple[Json, Sequence[logs.Entry]]:
        # A masterless node gathers its facts as it compiles.
        if facts is None and not (self.listed or nodes.is_masterless(self.server.service)):
            # A manifest may have changed the agent's settings.
            facts, environment = self._look(self.agent) if self.agent else (self.facts(), self.environment)
            query = query or CatalogQuery(environment)
        own = certificates.as_facts(puppet_options(self.agent).trusted) if self.agent else {}
        query = (query or CatalogQuery(self.environment))._replace(trusted={**own, **self.trusted})
        catalog = self.server.catalog(self.certname, facts, query)
        logged = catalog.pop("dnsb_log", ())
        secrets.learn(catalog["resources"], logged)
        return catalog, logged

    def _look(self, agent: Service) -> tuple[Json, str]:
        """The facts and the environment with which the agent would ask, its plugins synced."""
        report = warm.run_puppet(self.server.running, agent, "facts")
        if "facts" not in report:
            raise self.server.failure(self.certname, reports.stopper(report))
        self._heed(report["logs"])
        return {**report["facts"], "name": self.certname}, report["environment"]

    def _heed(self, entries: Sequence[logs.Entry]) -> None:
        name = self.agent.name if self.agent else self.listed.label if self.listed else self.certname
        logs.pass_on_warnings(self.server.running, name, entries, self.server.code)
        if lines := logs.error_lines(entries, self.server.code):
            raise error("\n".join(lines))


def agent_node(running: RunningLab, agent: Service) -> Node:
    server = nodes.server_of(agent, nodes.with_role(running.lab, "server"), running.lab)
    client = LocalClient if nodes.is_masterless(agent) else PuppetClient
    return Node(nodes.certname(agent), client(running, server), agent)


def find_node(running: RunningLab, name: str, server: str | None = None) -> Node:
    """The agent with this service name or certname, or else a node that is no container."""
    agents = nodes.with_role(running.lab, *nodes.AGENTS)
    services = [a for a in agents if a.name == name] or [a for a in agents if nodes.certname(a) == name]
    if services:
        node = agent_node(running, services[0])
        return node._replace(server=PuppetClient(running, _server(running.lab, server))) if server else node
    if agents and not nodes.with_role(running.lab, "server"):
        message = f"no masterless node is named '{name}', and the lab has no server to compile for others"
        raise error(message, hint=suggest(name, [agent.name for agent in agents]))
    chosen = _server(running.lab, server)
    if not re.fullmatch(nodes.CERTNAME, name):
        hint = suggest(name, (agent.name for agent in agents))
        raise error(f"a node's name must be {nodes.CERTNAME_MEANS}, not '{name}'", hint=hint)
    return Node(name, PuppetClient(running, chosen), None)


def _server(lab: Lab, name: str | None) -> Service:
    servers = {server.name: server for server in nodes.with_role(lab, "server")}
    if not servers:
        raise error("this lab has no Puppet server")
    if name is None and len(servers) > 1:
        raise error("this lab has several Puppet servers", hint=f"choose with --server: {', '.join(servers)}")
    if name is not None and name not in servers:
        raise error(f"no Puppet server is named '{name}'", hint=suggest(name, servers))
    return servers[name or next(iter(servers))]
