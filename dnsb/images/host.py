"""Makes a container behave like a host: packages, files that it may replace, and systemd."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from dnsb.core.container import ContainerSpec
from dnsb.core.files import File, Tree
from dnsb.core.model import PACKAGE_CACHE, Image, Service
from dnsb.core.paths import TEMPLATES
from dnsb.core.problems import error
from dnsb.core.values import listed
from dnsb.images import agent_of, package_cache
from dnsb.images.platforms import platform_of
from dnsb.images.platforms.base import Platform
from dnsb.images.templating import templates_of

if TYPE_CHECKING:
    from dnsb.context import Context

_HOME = "/usr/local/share/dnsb"
# /dev/shm is empty at each start.
_STARTED = "/dev/shm/.dnsb-started"
_BOOTED = "systemctl is-system-running | grep -Eq 'running|degraded'"
# Has an empty file for each host that apt was not let through to.
REFUSED = "/dev/shm/.dnsb-refused"
# An engine mounts its own file at each of these.
_MOUNTED = ("/etc/hostname", "/etc/hosts", "/etc/resolv.conf")
_UNITS = "/usr/lib/systemd/system"
_START_SECONDS = 300
_NOT_WITH_SYSTEMD = {
    "command": "put a unit into /etc/systemd/system with 'files'",
    "entrypoint": "put a unit into /etc/systemd/system with 'files'",
    "user": "systemd runs as root",
    "read_only": "a host writes to its disk",
    "init": "systemd must be process 1",
    "pid": "systemd must be process 1",
    "privileged": "it would take over the host's devices and could set the host's clock",
}


def render(name: str, image: Image, /, **values: Any) -> bytes:
    return templates_of(TEMPLATES / "host", platform_of(image)).get_template(name).render(values).encode()


def with_systemd(recipe: Tree, image: Image) -> Tree:
    """A generated image's build context, with one more step."""
    return recipe | {"Dockerfile": File(recipe["Dockerfile"].data + render("systemd.Dockerfile.j2", image))}


def check_systemd(service: Service, context: Context) -> None:
    if not service.image.generated:
        hint = "use one of dnsb's, such as salt, puppet or client; 'from' sets its base"
        raise error("dnsb can add systemd only to an image that it makes", service.key_pos("systemd"), hint)
    for key, hint in _NOT_WITH_SYSTEMD.items():
        if (value := getattr(service.compose, key)) is not None:
            context.problems.error(f"a service with 'systemd: true' cannot have '{key}'", value, hint)
    for name in listed(service.compose.cap_add):
        if str(name).upper().removeprefix("CAP_") in ("SYS_TIME", "ALL"):
            hint = "the clock is the host's; time daemons start without it"
            context.problems.error(f"a service with 'systemd: true' cannot have {name}", name, hint)


def package_settings(service: Service, container: ContainerSpec, context: Context) -> Tree:
    """What the package manager needs in a running node, and the image must not or cannot hold."""
    routing = _routing(service, container, context) if service.lab_interface else {}
    mirror = service.image.mirror.apt or ""
    if "@" not in mirror or not service.image.generated or service.name == PACKAGE_CACHE:
        return routing
    # The cache logs in for its nodes, unless TLS keeps it out.
    is_cached = context.lab.package_cache and service.lab_interface and mirror.startswith("http:")
    return routing if is_cached else routing | platform_of(service.image).login_settings(mirror)


def _routing(service: Service, container: ContainerSpec, context: Context) -> Tree:
    """What leads the package manager to the cache, and makes it give up at once on what it cannot reach."""
    is_sealed = service.isolated and (container.host or service.systemd) and service.image.generated
    if service.name == PACKAGE_CACHE or not (is_sealed or context.lab.package_cache):
        return {}
    known, key = context.shared(_known_settings), (platform_of(service.image), is_sealed)
    if key not in known:
        known[key] = _package_settings(service.image, context, is_sealed=is_sealed)
    return known[key]


def _known_settings(context: Context) -> dict[tuple[Platform, bool], Tree]:
    """All nodes of one platform get the same, if they are sealed alike."""
    return {}


def _package_settings(image: Image, context: Context, *, is_sealed: bool) -> Tree:
    lab, chooser = context.lab, f"{_HOME}/apt-proxy" if is_sealed else None
    proxies, offline = package_cache.proxies(context), lab.package_cache == "offline"
    files = platform_of(image).proxy_settings(proxies, chooser, offline=offline)
    if chooser:
        key = "package_sources" if lab.package_cache else "package_cache"
        files[chooser] = File(
            render("apt-proxy.j2", image, gateway=lab.gateway, key=key, refused=REFUSED), 0o755
        )
    return files


def _movable(service: Service, container: ContainerSpec, mounts: Collection[str]) -> list[str]:
    """The files that are copied into place at the start. One in or under any of `mounts` stays a mount."""
    # With a `network_mode`, the engine's files may be another container's too.
    shares_network = service.compose.network_mode is not None
    return [
        path
        for path in (*container.writable, *(() if shares_network else _MOUNTED))
        if path in container.files and not any(f"{path}/".startswith(f"{mount}/") for mount in mounts)
    ]


def start_obstacle(service: Service) -> str | None:
    """The user's key with which a start script of dnsb's would not run, or could not write."""
    keys = service.compose
    given = {"entrypoint": keys.entrypoint, "user": keys.user, "read_only": keys.read_only}
    return next((key for key, value in given.items() if value is not None), None)


def _starts_by_script(service: Service, container: ContainerSpec) -> bool:
    # Without a probe, nothing would wait for the script.
    return service.systemd or bool(
        container.host and container.probe and service.image.generated and not start_obstacle(service)
    )


def as_host(container: ContainerSpec, context: Context) -> ContainerSpec:
    """Puts a start script in front, if it has anything to do."""
    service, copied = container.service, container.copied
    if not _starts_by_script(service, container):
        return container
    # A copied file becomes the node's own, unless its volume says how it is to be mounted.
    kept = [*container.passed, *(path for path in copied if copied[path] or path not in container.files)]
    moved = _movable(service, container, [*kept, *container.folders])
    systemd = service.systemd
    refresh = bool(context.lab.package_cache and (systemd or agent_of(service)))
    if not (moved or systemd or agent_of(service)):
        return container
    files = dict(container.files)
    seeds = {path: files.pop(path) for path in moved}
    units = _units(service, container) if systemd else {}
    seeds |= {f"{_UNITS}/{name}.service": unit for name, unit in units.items()}
    seeds |= context.shared(_systemd_files) if systemd else {}
    files |= {f"{_HOME}/files{path}": file for path, file in seeds.items()}
    script = render(
        "start.sh.j2",
        service.image,
        home=_HOME,
        mark=_STARTED,
        seeds={path: file.mode for path, file in seeds.items()},
        mounted=[path for path in _MOUNTED if path not in kept],
        refresh=refresh,
        systemd=systemd,
        own_network=service.compose.network_mode is None,
        units=list(units),
        alone=not container.units,
        setup=container.setup,
    )
    probes = (f"test -e {_STARTED}", _BOOTED if systemd else "", container.probe and f"({container.probe})")
    return container._replace(
        files=files | {f"{_HOME}/start": File(script, 0o755)},
        copied={path: options for path, options in copied.items() if path not in moved},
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


def _units(service: Service, container: ContainerSpec) -> dict[str, File]:
    daemons = container.units
    if not (daemons or container.setup) and (argv := [*container.entrypoint, *container.command]):
        daemons = {str(service.software): argv}
    return {
        name: File(render("unit.j2", service.image, name=name, command=" ".join(map(_unit_word, argv))))
        for name, argv in daemons.items()
    }


def _unit_word(word: str) -> str:
    return json.dumps(word, ensure_ascii=False).replace("%", "%%").replace("$", "$$")


def _systemd_files(context: Context) -> Tree:
    """Settings for the journal, timers, and time daemons, which must start and yet leave the clock alone."""
    tree = context.inputs.tree(TEMPLATES / "host" / "systemd")
    return {f"/usr/lib/systemd/{path}": File(file.data) for path, file in tree.items() if path[-1] != "/"}
