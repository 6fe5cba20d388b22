"""Puppet from Debian's packages: a server, its agents, PuppetDB, and masterless nodes."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb.core.container import ContainerSpec
from dnsb.core.files import File, Tree
from dnsb.core.model import Edge, Image, Lab, Service
from dnsb.core.paths import TEMPLATES
from dnsb.core.problems import suggest
from dnsb.images.agents import classifier
from dnsb.images.base import Placed, Software
from dnsb.images.platforms.debian import BOOKWORM, TRIXIE
from dnsb.images.puppet import certificates, eyaml, hiera, nodes, propose, warm
from dnsb.images.puppet.agent import PuppetAgent
from dnsb.images.puppet.client import STORED_FACTS
from dnsb.images.puppet.code import CODE, DEFAULT_ENVIRONMENT, code_files, code_id, code_of
from dnsb.images.puppet.compiler import PuppetCompiler
from dnsb.images.puppet.image import image_extras
from dnsb.images.puppet.listed import check_listed
from dnsb.images.puppet.nodes import ADMIN, DB_PORT, HOME, SERVER_PORT, puppet_options
from dnsb.images.puppet.options import SCHEMA, check_roles, puppet_data, with_config
from dnsb.interfaces.proposal import Existing, Proposal

if TYPE_CHECKING:
    from dnsb.context import Context

_CONF = "/etc/puppet/puppet.conf"
_START_SECONDS = 300
_IN_COMPILER = ("compile_log.rb", "lookup.rb", "secrets.rb")
_PRODUCTION = f"{CODE}/environments/{DEFAULT_ENVIRONMENT}/"
_CURL = "curl -fsS -m 5 --noproxy '*'"


class _Site(NamedTuple):
    servers: list[Service]
    dbs: list[Service]


def _site(context: Context) -> _Site:
    return _Site(nodes.with_role(context.lab, "server"), nodes.with_role(context.lab, "db"))


def _compiles(service: Service) -> bool:
    return nodes.has_role(service, *nodes.COMPILERS)


class Puppet(Software):
    name = "puppet"
    releases = {"7": BOOKWORM, "8": TRIXIE}
    options = {"puppet": SCHEMA}
    agent = PuppetAgent()
    compiler = PuppetCompiler()
    memory = {"server": 800, "db": 600, "agent": 100, "masterless": 150}
    families = {"*": ("puppet", "#ede9fe", "#8b5cf6")}
    installs = ("gems",)
    recognises = propose.KINDS

    def propose(self, existing: Existing) -> Proposal | None:
        return propose.propose(existing)

    def build_context(self, image: Image, context: Context, *, base: str, **values: Any) -> Tree:
        more, files = image_extras(self, image, values["roles"], context)
        return super().build_context(image, context, base=base, **values, **more) | files

    def edges(self, service: Service, context: Context) -> Iterable[Edge]:
        check_roles(service, context)
        context.shared(certificates.services)
        site, options = context.shared(_site), puppet_options(service)
        if _compiles(service):
            code_of(service, context)
            for name in (*classifier.environments(options.classifier), *check_listed(service, context)):
                _check_environment(name, service, context)
        if "server" in service.roles and (db := nodes.peer(service, "db", site.dbs, context.lab)):
            yield Edge("database", service.name, db.name, pos=getattr(options.db, "pos", service.pos))
        if nodes.has_role(service, *nodes.AGENTS):
            server = nodes.server_of(service, site.servers, context.lab)
            if environment := options.environment:
                _check_environment(environment, server, context)
            if server is not service:
                pos = getattr(options.server, "pos", service.pos)
                yield Edge("agent", service.name, server.name, "puppet", pos)

    def facts(self, service: Service, context: Context) -> Mapping[str, Sequence[str]]:
        return {"environments": list(code_of(service, context).environments)} if _compiles(service) else {}

    def stand_ins(self, service: Service, context: Context) -> Iterable[str]:
        return code_of(service, context).stand_ins if _compiles(service) else ()

    def data_folders(self, service: Service, context: Context) -> Iterable[Path]:
        return hiera.data_folders(service, context) if _compiles(service) else ()

    def render(self, service: Service, context: Context, placed: Placed) -> ContainerSpec:
        if not service.roles:
            return ContainerSpec(
                {_CONF: self._puppet_conf(service, {})} if puppet_options(service).config else {},
                host=True,
                writable=[_CONF] if _CONF in placed or puppet_options(service).config else [],
            )
        certname = nodes.certname(service)
        keys = _eyaml_keys(service, context)
        start = {"roles": service.roles, "certname": certname, "own_conf": _CONF not in placed, "keys": keys}
        files = {
            f"{HOME}/start": self._file("start.sh.j2", 0o755, **start),
            **{f"{HOME}/eyaml/{number}": key for number, key in enumerate(keys.values())},
            **({} if nodes.is_masterless(service) else certificates.node_files(certname, context)),
        }
        container = ContainerSpec(
            files,
            {HOME: "puppet"},
            entrypoint=[f"{HOME}/start"],
            probe="test -e /run/dnsb-ready",
            host=True,
            writable=[_CONF] if _CONF in placed else [],
            setup=[f"{HOME}/start", "true"],
        )
        if "db" in service.roles:
            return self._db(container)
        # The start script puts the keys in `ssldir`.
        settings = {"main": {"certname": certname, "ssldir": "/var/lib/puppet/ssl"}}
        if nodes.has_role(service, *nodes.AGENTS):
            facts = json.dumps(puppet_data(puppet_options(service).facts), indent=2)
            files[f"{HOME}/facts.json"] = File(f"{facts}\n".encode(), effect="live")
            files |= warm.files(context, "warm.rb", "observer.rb")
        if "agent" in service.roles:
            settings["agent"] = _agent_settings(service, context)
            server = nodes.server_of(service, context.shared(_site).servers, context.lab)
            container = _knowing(container, service, server, context.lab)
        if "server" in service.roles:
            settings["server"] = {}
            container = self._server(service, context, container, settings["server"])
        if nodes.is_masterless(service):
            container = self._masterless(service, context, container, settings["main"])
        if _compiles(service):
            own = {path: file for path, file in placed.items() if file}
            hiera.check(service, container.files | own, placed, context)
        return container._replace(
            files=container.files | {f"{HOME}/puppet.conf": self._puppet_conf(service, settings)}
        )

    def _masterless(
        self, service: Service, context: Context, base: ContainerSpec, settings: dict[str, str]
    ) -> ContainerSpec:
        options = puppet_options(service)
        settings.update(environment=str(options.environment or DEFAULT_ENVIRONMENT), reports="none")
        # Each run loads the code anew.
        code = code_files(code_of(service, context), context)
        code = {path: file._replace(effect="live") for path, file in code.items()}
        folders = {f"{CODE}/{name}": name for name in ("modules", "environments")}
        # Without code of the lab's, the environment is the node's own: acceptance tests write there.
        if [path for path in code if path.startswith(f"{CODE}/environments/")] == [_PRODUCTION]:
            del code[_PRODUCTION], folders[f"{CODE}/environments"]
        files = base.files | code | {f"{CODE}/modules/": File(b"", 0o755, "live")}
        files |= warm.files(context, "apply.rb", *_IN_COMPILER)
        if options.classifier is not None:
            files |= classifier.install(options.classifier, HOME, self, context, puppet_data).files
        return base._replace(files=files, folders={**base.folders, **folders})

    def _server(
        self, service: Service, context: Context, base: ContainerSpec, settings: dict[str, str]
    ) -> ContainerSpec:
        site, options, certname = context.shared(_site), puppet_options(service), nodes.certname(service)
        static = options.static_catalogs
        db = nodes.peer(service, "db", site.dbs, context.lab)
        code = code_files(code_of(service, context), context)
        files = (
            base.files
            | code
            | certificates.files(context.shared(certificates.issued).identities[ADMIN], f"{HOME}/admin")
        )
        for name in ("preview.rb", *_IN_COMPILER):
            files[f"{HOME}/{name}"] = File(context.inputs.file(TEMPLATES / "puppet" / name).data)
        files["/etc/puppet/routes.yaml"] = self._file("routes.yaml.j2", db=db)
        files["/etc/puppet/puppetserver/conf.d/dnsb.conf"] = self._file(
            "server.conf.j2", certname=certname, static=static
        )
        settings.update(environment_timeout="0", static_catalogs=str(static).lower(), reports="none")
        if static:
            for name in code_of(service, context).environments:
                files[f"{HOME}/code-ids/{name}"] = File(f"{code_id(name, code)}\n".encode(), effect="live")
        if options.classifier is not None:
            enc = classifier.install(options.classifier, HOME, self, context, puppet_data)
            files |= enc.files
            settings.update(node_terminus="exec", external_nodes=enc.command)
        if db:
            base = _knowing(base, service, db, context.lab)
            url = f"https://{nodes.name_for(service, db, context.lab)}:{DB_PORT}"
            files["/etc/puppet/puppetdb.conf"] = self._file("ini.j2", sections={"main": {"server_urls": url}})
            settings.update(storeconfigs="true", storeconfigs_backend="puppetdb", reports="puppetdb")
        curl = f"{_CURL} --cacert {HOME}/ssl/ca.pem --connect-to ::127.0.0.1:"
        url = f"https://{certname}:{SERVER_PORT}"
        as_admin = f"-m 100 --cert {HOME}/admin/cert.pem --key {HOME}/admin/key.pem"
        # New JRuby interpreters, which have loaded none of the modules' Ruby.
        reload = f"{curl} {as_admin} -X DELETE {url}/puppet-admin-api/v1/jruby-pool"
        forget = _forget(service, code, reload, context)
        return base._replace(
            files=files,
            folders={**base.folders, CODE: "code"},
            volumes={"data": "/var/lib/puppetserver/server_data"},
            units={"puppetserver": [f"{HOME}/start", "--serve"]},
            probe=f"{curl} {url}/status/v1/simple",
            reload=["sh", "-c", reload],
            forget=["sh", "-c", " && ".join(forget)] if forget else (),
            start_seconds=_START_SECONDS,
        )

    def _db(self, base: ContainerSpec) -> ContainerSpec:
        files = {
            f"/etc/puppetdb/conf.d/{name}": self._file(f"db/{name}.j2")
            for name in ("database.ini", "jetty.ini")
        }
        return base._replace(
            files=base.files | files,
            volumes={"data": "/var/lib/postgresql"},
            stateful=True,
            # All of its start needs PostgreSQL, which is systemd's to run.
            setup=(),
            units={"puppetdb": [f"{HOME}/start"]},
            probe=f"{_CURL} http://127.0.0.1:8080/status/v1/simple",
            start_seconds=_START_SECONDS,
        )

    def _puppet_conf(self, service: Service, settings: dict[str, dict[str, str]]) -> File:
        return self._file("ini.j2", sections=with_config(service, settings))

    def _file(self, template: str, mode: int = 0o644, **values: Any) -> File:
        return File(self.template(template, home=HOME, **values).encode(), mode)


def _eyaml_keys(service: Service, context: Context) -> dict[str, File]:
    written = puppet_options(service).eyaml
    if not written or not _compiles(service):
        return {}
    return eyaml.keys(written, filter(None, code_of(service, context).environments.values()), context)


def _forget(server: Service, code: Tree, reload: str, context: Context) -> list[str]:
    """Commands after which a server that has compiled before is as good as a new one."""
    commands = []
    if isinstance(puppet_options(server).classifier, str):
        # Such a program may read the facts that the server holds.
        agents = nodes.with_role(context.lab, "agent")
        commands.append(
            shlex.join(["rm", "-f", *(f"{STORED_FACTS}/{nodes.certname(a)}.json" for a in agents)])
        )
    # A type of one environment serves all others once it is loaded, and a library may keep its answers.
    has_ruby = any(path.endswith(".rb") and file.effect == "reload" for path, file in code.items())
    if has_ruby or code_of(server, context).installs or server.volumes or server.mounts:
        commands.append(reload)
    return commands


def _knowing(container: ContainerSpec, client: Service, target: Service, lab: Lab) -> ContainerSpec:
    """With the target's names in /etc/hosts, and for observer.rb in a file that no manifest replaces."""
    address = nodes.address_for(client, target, lab)
    if not address or not target.lab_interface or target.name == client.name:
        return container
    hosts = {
        str(name).lower(): address for name in (target.name, target.hostname, *target.lab_interface.aliases)
    }
    files = {**container.files, f"{HOME}/hosts.json": File(json.dumps(hosts).encode())}
    return container._replace(files=files).with_compose("extra_hosts", hosts)


def _agent_settings(agent: Service, context: Context) -> dict[str, str]:
    server = nodes.server_of(agent, context.shared(_site).servers, context.lab)
    return {
        "server": nodes.name_for(agent, server, context.lab),
        "environment": str(puppet_options(agent).environment or DEFAULT_ENVIRONMENT),
        # Code that does not compile must fail the run, not bring back the last good catalog.
        "usecacheonfailure": "false",
        # Else a node stays where a classifier once put it, after that rule is gone.
        "use_last_environment": "false",
    }


def _check_environment(name: str, server: Service, context: Context) -> None:
    known = code_of(server, context).environments
    if name not in known:
        kind = "masterless node" if nodes.is_masterless(server) else "Puppet server"
        message = f"the {kind} '{server.name}' has no environment '{name}'"
        context.problems.error(message, name, suggest(name, known))


SOFTWARE = Puppet()
