"""Salt from PyPI: masters, minions and masterless minions, on keys that are issued at build time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from dnsb.core.container import ContainerSpec
from dnsb.core.files import File, Tree
from dnsb.core.keys import KeyPair
from dnsb.core.model import Edge, Image, Service
from dnsb.core.problems import error, suggest
from dnsb.core.yaml_writer import dump
from dnsb.images.agents import classifier
from dnsb.images.base import Placed, Software
from dnsb.images.platforms.debian import BOOKWORM
from dnsb.images.salt import warm
from dnsb.images.salt.agent import Minion
from dnsb.images.salt.compiler import SaltCompiler
from dnsb.images.salt.gpg import key_files
from dnsb.images.salt.grains import check_listed
from dnsb.images.salt.options import SCHEMA, lab_masters, minion_id, salt_options
from dnsb.images.salt.propose import propose
from dnsb.images.salt.settings import (
    HOME,
    PYTHON,
    SERIES,
    Settings,
    merge_settings,
    native_settings,
    salt_data,
)
from dnsb.images.salt.trees import PILLAR_DATA, roots, serve_trees
from dnsb.interfaces.proposal import Existing, Proposal

if TYPE_CHECKING:
    from dnsb.context import Context

# How long a minion's probe waits for it to connect again, as after a new start of its master.
_RECONNECT_SECONDS = 15


class Salt(Software):
    name = "salt"
    releases = dict.fromkeys(SERIES, BOOKWORM)
    options = {"salt": SCHEMA}
    agent = Minion()
    compiler = SaltCompiler()
    memory = {"master": 250, "minion": 100, "masterless": 100}
    families = {"*": ("salt", "#fef3c7", "#c98a04")}
    installs = ("pip",)
    recognises = ("a Salt formula", "a Salt state tree")

    def propose(self, existing: Existing) -> Proposal | None:
        return propose(existing)

    def recipe(self, image: Image, roles: Sequence[str], context: Context) -> Tree:
        version = image.version or ""
        match = re.fullmatch(r"(\d+)(\.\d+(rc\d+)?)?", version)
        if not match or match[1] not in self.releases:
            hint = f"use {', '.join(self.releases)}, or an exact version of one of them, such as 3007.16"
            raise error(f"dnsb cannot run Salt {version}", image.version, hint)
        requirement = "/src" if image.source else f"salt=={version}{'' if match[2] else '.*'}"
        return self.build_context(image, context, base=self.releases[match[1]], requirement=requirement)

    def edges(self, service: Service, context: Context) -> Iterable[Edge]:
        master = context.shared(lab_masters).master.get(service.name)
        if master is None or master.name == service.name:
            return ()
        named = salt_options(service).master
        return [Edge("agent", service.name, master.name, "salt", getattr(named, "pos", service.pos))]

    def facts(self, service: Service, context: Context) -> Mapping[str, Sequence[str]]:
        facts = {"environments": list(salt_options(service).states)}
        if salt_options(service).id:
            facts["id"] = [minion_id(service)]
        return {name: values for name, values in facts.items() if values}

    def data_folders(self, service: Service, context: Context) -> Iterable[Path]:
        for environment in salt_options(service).roots("pillar"):
            yield from (root.path for root in roots(service, "pillar", environment, context.inputs))

    def render(self, service: Service, context: Context, placed: Placed) -> ContainerSpec:
        if not service.roles:
            return ContainerSpec(host=True)
        files = dict(context.shared(warm.files))
        probes = []
        if "master" in service.roles:
            settings = self._configure("master", self._serve(service, context, files), service, files)
            _recreate_for_modules(files, settings)
            files |= _master_keys(service, context)
            probes += [_socket(port, listening=True) for port in _ports(settings)]
        if "minion" in service.roles:
            master = context.shared(lab_masters).master[service.name]
            settings = _identity(service) | _proxy(service, context) | _link(service, master, context)
            self._configure("minion", settings, service, files)
            files |= _minion_keys(service, master, context)
            probes.append(_connected(_ports(native_settings(master))[0]))
        if "masterless" in service.roles:
            settings = _identity(service) | _proxy(service, context) | self._serve(service, context, files)
            self._configure("masterless", settings, service, files)
            probes.append("command -v salt-call")
        daemons = [role for role in ("minion", "master") if role in service.roles]
        gpg = [name for name in ("gpg", "gpg.key") if any(f"{HOME}/keys/{name}/" in f"{p}/" for p in files)]
        start = self.template(
            "start.sh.j2",
            daemons=daemons,
            gpg=gpg,
            home=HOME,
            programs=warm.PROGRAMS,
            log_handlers=warm.LOG_HANDLERS,
            python=PYTHON if service.image.generated else None,
        )
        files[f"{HOME}/start"] = File(start.encode(), 0o755)
        # A masterless host has the daemon too, and states may restart it.
        units = {f"salt-{role}": [f"/opt/salt/bin/salt-{role}"] for role in daemons or ["minion"]}
        if "master" in daemons:
            units["salt-lab-keys"] = ["/bin/sh", f"{HOME}/start", "accept"]
        return ContainerSpec(
            files,
            folders={HOME: "salt"},
            command=["sh", f"{HOME}/start"],
            probe=" && ".join(probes),
            start_seconds=300,
            host=True,
            stateful=True,
            writable=[path for path in ("/etc/salt/master", "/etc/salt/minion") if path in files],
            setup=["sh", f"{HOME}/start", "setup"],
            units=units,
        )

    def _serve(self, service: Service, context: Context, files: Tree) -> Settings:
        """Adds the states, pillar and classifier to `files`. Returns the settings that point at them."""
        options = salt_options(service)
        settings = serve_trees(service, context, files)
        check_listed(service, context)
        if options.gpg_keys:
            files |= key_files(options.gpg_keys, context)
            # Salt 3006 would otherwise pass on as it is what it cannot decrypt.
            settings["gpg_decrypt_must_succeed"] = True
        if options.classifier:
            installed = classifier.install(options.classifier, HOME, self, context, salt_data)
            files |= installed.files
            settings["master_tops"] = {"ext_nodes": installed.command}
        known = settings.get("file_roots", {})
        if (
            known
            and "__env__" not in known
            and not {"file_roots", "fileserver_backend"} & set(native_settings(service))
        ):
            for name in classifier.environments(options.classifier):
                if name not in known:
                    context.problems.error(
                        f"'states' has no environment '{name}'", name, suggest(name, known)
                    )
        return settings

    def _configure(self, role: str, settings: Settings, service: Service, files: Tree) -> Settings:
        merged: Settings = merge_settings(self._defaults[role] | settings, native_settings(service))
        if role != "minion" and PILLAR_DATA in files:
            # As an external pillar, the data needs no line in the user's top file.
            merged["ext_pillar"] = [*(merged.get("ext_pillar") or ()), {"cmd_yaml": f"cat {PILLAR_DATA}"}]
        if role == "minion":
            merged["module_dirs"] = [*(merged.get("module_dirs") or ()), warm.EXTENSIONS]
        if role == "master":
            merged["log_handlers_dirs"] = [*(merged.get("log_handlers_dirs") or ()), warm.LOG_HANDLERS]
        files["/etc/salt/master" if role == "master" else "/etc/salt/minion"] = File(dump(merged).encode())
        return merged

    @cached_property
    def _defaults(self) -> dict[str, Settings]:
        import yaml

        return dict(yaml.safe_load((self.templates / "settings.yml").read_bytes()))


def _identity(service: Service) -> Settings:
    options = salt_options(service)
    settings: Settings = {"id": str(minion_id(service))}
    if options.grains:
        settings["grains"] = salt_data(options.grains)
    if options.tops_first is not None:
        settings["master_tops_first"] = options.tops_first
    return settings


def _recreate_for_modules(files: Tree, settings: Settings) -> None:
    """A master's processes keep some kinds of module for as long as they live."""
    kinds = ["cache", "engines", "fileserver", "thorium", "tokens", "tops"]
    kinds += ["runners", "wheel"] if settings.get("reactor") else []
    kept = re.compile(rf"{HOME}/states/base/\d+/_({'|'.join(kinds)})/.*\.py")
    files.update(
        {path: file._replace(effect="recreate") for path, file in files.items() if kept.fullmatch(path)}
    )


def _proxy(service: Service, context: Context) -> Settings:
    """Salt's own downloads heed its settings, and not the variables that other programs read."""
    given = {name.lower(): value for name, value in service.compose.environment.items() if value}
    if not (written := given.get("https_proxy") or given.get("http_proxy")):
        return {}
    try:
        url = urlsplit(written if "://" in written else f"http://{written}")
        settings: Settings = {"proxy_host": url.hostname, "proxy_port": url.port or 80}
    except ValueError as failure:
        raise error(f"'{written}' is not the address of a proxy: {failure}", written) from None
    if url.username:
        settings |= {"proxy_username": unquote(url.username), "proxy_password": unquote(url.password or "")}
    # Salt compares whole names, where a variable may name a domain.
    direct = [name.strip().lstrip(".") for name in given.get("no_proxy", "").split(",") if name.strip()]
    hosts = (other.hostname for other in context.lab.services.values())
    below = [host for host in hosts if host.endswith(tuple(f".{name}" for name in direct))]
    return {} if "*" in direct else settings | {"no_proxy": [*direct, *below]}


def _link(minion: Service, master: Service, context: Context) -> Settings:
    """How a minion reaches its master, and the master's settings that Salt reads on the minion."""
    by_name = context.lab.domain and minion.resolver
    # Docker's own DNS knows a service that has no fixed address.
    settings: Settings = {"master": str(master.hostname if by_name else master.rip or master.name)}
    native = native_settings(master)
    for theirs, ours in (("ret_port", "master_port"), ("publish_port",) * 2, ("transport",) * 2):
        if theirs in native:
            settings[ours] = native[theirs]
    if salt_options(minion).tops_first is None and salt_options(master).tops_first:
        settings["master_tops_first"] = True
    return settings


def _ports(settings: Settings) -> list[int]:
    return [int(settings.get("publish_port") or 4505), int(settings.get("ret_port") or 4506)]


def _socket(port: int, listening: bool) -> str:
    """A command that finds a TCP socket which listens on `port`, or is connected to it."""
    row = f":{port:04X} [0-9A-F:]+ 0A " if listening else f":{port:04X} 01 "
    return f"grep -Eqs '{row}' /proc/net/tcp /proc/net/tcp6"


def _connected(port: int) -> str:
    patience = f"[ $((n += 1)) -lt {_RECONNECT_SECONDS} ] && pgrep -f 'salt-minio[n]' >/dev/null"
    return f"{{ n=0; until {_socket(port, listening=False)}; do {patience} || exit 1; sleep 1; done; }}"


def _lab_keys(context: Context) -> dict[str, KeyPair]:
    masters = context.shared(lab_masters)
    names = [f"salt-master/{name}" for name in masters.minions] + [
        f"salt-minion/{name}" for name in masters.master
    ]
    return context.keys(dict.fromkeys(names, "rsa-2048"))


def _key_files(role: str, service: Service, context: Context) -> Tree:
    pair = context.shared(_lab_keys)[f"salt-{role}/{service.name}"]
    return {
        f"{HOME}/keys/{role}/{role}.pem": File(pair.private.encode(), 0o600),
        f"{HOME}/keys/{role}/{role}.pub": File(pair.public.encode()),
    }


def _master_keys(master: Service, context: Context) -> Tree:
    keys = context.shared(_lab_keys)
    issued = "".join(
        f"{name} " + keys[f"salt-minion/{minion.name}"].public.replace("\n", "\\n") + "\n"
        for name, minion in sorted(context.shared(lab_masters).minions[master.name].items())
    )
    return _key_files("master", master, context) | {
        f"{HOME}/keys/issued": File(issued.encode(), effect="live")
    }


def _minion_keys(minion: Service, master: Service, context: Context) -> Tree:
    # With this file in place, the minion refuses a master that has any other key.
    trusted = File(context.shared(_lab_keys)[f"salt-master/{master.name}"].public.encode())
    return _key_files("minion", minion, context) | {f"{HOME}/keys/minion/minion_master.pub": trusted}


SOFTWARE = Salt()
