"""Makes a container behave like a host: packages, files that it may replace, and systemd."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from dnsb.core import slow
from dnsb.core.doc import flag
from dnsb.core.files import File, Tree
from dnsb.core.model import PACKAGE_CACHE, Service
from dnsb.core.paths import TEMPLATES
from dnsb.core.problems import error
from dnsb.core.workload import Container
from dnsb.images import distro, package_cache
from dnsb.images.agents import agent_of
from dnsb.images.templating import environment

if TYPE_CHECKING:
    from dnsb.context import Context

_HOME = "/usr/local/share/dnsb"
# /dev/shm is empty at each start.
_STARTED = "/dev/shm/.dnsb-started"
_BOOTED = "systemctl is-system-running | grep -Eq 'running|degraded'"
# An engine mounts its own file at each of these.
_MOUNTED = ("/etc/hostname", "/etc/hosts", "/etc/resolv.conf")
_UNITS = "/usr/lib/systemd/system"
_START_SECONDS = 300
# With any of these, dnsb's start script would not run, or could not write.
_OWN_START = ("entrypoint", "user", "read_only")
_NOT_WITH_SYSTEMD = {
    "command": "put a unit into /etc/systemd/system with 'files'",
    "entrypoint": "put a unit into /etc/systemd/system with 'files'",
    "user": "systemd runs as root",
    "read_only": "a host writes to its disk",
    "init": "systemd must be process 1",
    "pid": "systemd must be process 1",
    "privileged": "it would take over the host's devices and could set the host's clock",
}


@cache
def _templates() -> slow.jinja2.Environment:
    return environment(TEMPLATES / "host")


def render(name: str, /, **values: Any) -> bytes:
    return _templates().get_template(name).render(values).encode()


def written(service: Service, key: str) -> Any:
    """The user's value for a Compose key, unless it is a plain 'no'."""
    value = (service.config.get("compose") or {}).get(key, service.config.get(key))
    return None if key in ("init", "privileged", "read_only") and not flag(value) else value


def with_systemd(recipe: Tree) -> Tree:
    """A generated image's build context, with one more step."""
    return recipe | {"Dockerfile": File(recipe["Dockerfile"].data + render("systemd.Dockerfile.j2"))}


def check_systemd(service: Service, context: Context) -> None:
    if not service.image.generated:
        hint = "use one of dnsb's, such as salt, puppet or client; 'from' sets its base"
        raise error(
            "dnsb can add systemd only to an image that it makes", service.config.key("systemd"), hint
        )
    for key, hint in _NOT_WITH_SYSTEMD.items():
        if (value := written(service, key)) is not None:
            context.problems.error(f"a service with 'systemd: true' cannot have '{key}'", value, hint)
    for name in written(service, "cap_add") or ():
        if str(name).upper().removeprefix("CAP_") in ("SYS_TIME", "ALL"):
            hint = "the clock is the host's; time daemons start without it"
            context.problems.error(f"a service with 'systemd: true' cannot have {name}", name, hint)


def apt_files(service: Service, container: Container, context: Context) -> Tree:
    """What leads apt to the cache, and makes it give up at once on what it cannot reach."""
    if service.name == PACKAGE_CACHE:
        return {}
    if service.isolated and (container.host or service.systemd) and service.image.generated:
        return context.shared(_guarded_apt)
    return context.shared(_plain_apt) if context.lab.package_cache else {}


def _plain_apt(context: Context, chooser: str | None = None) -> Tree:
    offline = context.lab.package_cache == "offline"
    settings = distro.apt_settings(package_cache.proxies(context), chooser, offline=offline)
    return {distro.APT_SETTINGS: File(settings.encode())}


def _guarded_apt(context: Context) -> Tree:
    lab, chooser = context.lab, f"{_HOME}/apt-proxy"
    key = "package_sources" if lab.package_cache else "package_cache"
    script = render("apt-proxy.j2", gateway=lab.gateway, key=key)
    return _plain_apt(context, chooser) | {chooser: File(script, 0o755)}


def movable(service: Service, container: Container, mounts: Collection[str]) -> list[str]:
    """The files that are copied into place at the start. One in or under any of `mounts` stays a mount."""
    if not _starts_by_script(service, container):
        return []
    # With a `network_mode`, the engine's files may be another container's too.
    shares_network = written(service, "network_mode") is not None
    return [
        path
        for path in (*container.writable, *(() if shares_network else _MOUNTED))
        if path in container.files and not any(f"{path}/".startswith(f"{mount}/") for mount in mounts)
    ]


def _starts_by_script(service: Service, container: Container) -> bool:
    own = any(written(service, key) is not None for key in _OWN_START)
    # Without a probe, nothing would wait for the script.
    return service.systemd or bool(container.host and container.probe and service.image.generated and not own)


def as_host(
    service: Service, container: Container, moved: Sequence[str], kept: Collection[str], context: Context
) -> Container:
    """Puts a start script in front, if it has anything to do. It leaves the mounts in `kept` alone."""
    if not _starts_by_script(service, container):
        return container
    systemd = service.systemd
    refresh = bool(context.lab.package_cache and (systemd or agent_of(service)))
    if not (moved or systemd or refresh):
        return container
    files = dict(container.files)
    seeds = {path: files.pop(path) for path in moved}
    units = _units(service, container) if systemd else {}
    seeds |= {f"{_UNITS}/{name}.service": unit for name, unit in units.items()}
    seeds |= context.shared(_systemd_files) if systemd else {}
    files |= {f"{_HOME}/files{path}": file for path, file in seeds.items()}
    script = render(
        "start.sh.j2",
        home=_HOME,
        mark=_STARTED,
        seeds={path: file.mode for path, file in seeds.items()},
        mounted=[path for path in _MOUNTED if path not in kept],
        refresh=refresh,
        systemd=systemd,
        units=list(units),
        alone=not container.units,
        setup=container.setup,
    )
    probes = (f"test -e {_STARTED}", _BOOTED if systemd else "", container.probe and f"({container.probe})")
    return container._replace(
        files=files | {f"{_HOME}/start": File(script, 0o755)},
        folders={**container.folders, _HOME: "_host"},
        entrypoint=[f"{_HOME}/start", *(() if systemd else container.entrypoint)],
        command=() if systemd else container.command,
        probe=" && ".join(filter(None, probes)),
        start_seconds=max(container.start_seconds, _START_SECONDS),
    )


def in_place(files: Tree) -> Tree:
    """A container's files where its start script leaves them, without the engine's own."""
    placed = {path.removeprefix(f"{_HOME}/files"): file for path, file in files.items()}
    return {path: file for path, file in placed.items() if path not in _MOUNTED}


def _units(service: Service, container: Container) -> dict[str, File]:
    daemons = container.units
    if not (daemons or container.setup) and (argv := [*container.entrypoint, *container.command]):
        daemons = {str(service.software): argv}
    return {
        name: File(render("unit.j2", name=name, command=" ".join(map(_unit_word, argv))))
        for name, argv in daemons.items()
    }


def _unit_word(word: str) -> str:
    return json.dumps(word, ensure_ascii=False).replace("%", "%%").replace("$", "$$")


def _systemd_files(context: Context) -> Tree:
    """Settings for the journal, and for time daemons, which must start and yet leave the clock alone."""
    tree = context.inputs.tree(TEMPLATES / "host" / "systemd")
    return {f"/usr/lib/systemd/{path}": File(file.data) for path, file in tree.items() if path[-1] != "/"}
