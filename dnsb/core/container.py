"""The one description of a container: software fills it in, the target prints it, `decide` compares it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from dnsb.core.files import File, Tree
from dnsb.core.merge import merge
from dnsb.core.model import Service
from dnsb.core.problems import Pos
from dnsb.core.values import Map

# The start of a port forwarder's name. No service's name starts with an underscore.
FORWARDER = "_ports-"


class Origin(NamedTuple):
    """Where the user wrote what a server knows as `lines` lines of `path`, from the line `first` on."""

    path: str
    first: int
    lines: int
    # A file of the host, the line there, and whether the other lines follow that one.
    source: str
    line: int
    follows: bool


class Recipe(NamedTuple):
    """An image to build from `files`. Without `software`, they are the user's."""

    software: str | None
    version: str | None
    files: Tree
    # The Dockerfile's name, where it is not the usual one.
    dockerfile: str | None = None
    network: str | None = None


class PassedVolume(NamedTuple):
    """A volume that is not copied. Only the target opens `written`."""

    written: str | Map
    is_file: bool


class Ports(NamedTuple):
    """Ports of the host, from `first` to `last`. `host` is the address that they are published on."""

    host: str
    first: int
    last: int
    protocol: str


class HostMount(NamedTuple):
    # Absolute, or from the project's folder.
    path: str
    read_only: bool


class ServedZone(NamedTuple):
    """A zone that a DNS server's whole config declares: the lab's part, or the user's."""

    # In lower case, with its final dot.
    name: str
    kind: Literal["primary", "secondary", "forward", "stub"]
    # A primary's zone file in the container, and the folder in which the server looks for what that includes.
    file: str = ""
    directory: str = ""
    view: str = ""
    # Whether its serial is the user's, and not one that dnsb raises.
    own_serial: bool = True
    # Where the user's config declares it.
    pos: Pos | None = None


class JudgedZone(NamedTuple):
    """A zone that the user wrote, and whose `file` in the container the server's checker judges."""

    name: str
    file: str
    # The rule or the config that names the file.
    pos: Pos | None
    view: str = ""
    directory: str = ""
    # Whether the checker goes by the server's defaults, and not by its config.
    alone: bool = True


class Refusal(NamedTuple):
    """A zone that a server's checker refuses. `pos` is in the user's files."""

    service: str
    # Without its final dot.
    zone: str
    view: str
    reason: str
    pos: Pos | None

    @property
    def subject(self) -> str:
        return f"the zone {self.zone}" + (f" of the view {self.view}" if self.view else "")

    def __str__(self) -> str:
        return f"'{self.service}' refuses {self.subject}: {self.reason}"


class ConfigChange(NamedTuple):
    """What dnsb did to its copy of the user's config. `old` is empty for an addition, `new` for a removal."""

    pos: Pos | None
    old: str
    new: str
    why: str


class ContainerSpec(NamedTuple):
    """Plugins know it as `Container`, and set only the first group of fields. Text here is literal."""

    # What a software's `render` asks for.

    # By absolute path in the container. The user's file at the same path replaces one of these.
    files: Tree = {}
    # Folders to mount read-only: path in the container -> subfolder of SERVICE/contents ("" for all of it).
    # Only a file inside one of them may have the effect "reload" or "live".
    folders: Mapping[str, str] = {}
    # Compose keys, for what no field here can say. The user's own are merged over them.
    compose: Mapping[str, Any] = {}
    # Named volumes for what the server writes and must keep: short name -> path in the container.
    volumes: Mapping[str, str] = {}
    # More of them, which `reset` leaves.
    lasting: Mapping[str, str] = {}
    # A shell command that succeeds only while the service really serves, and how long it may first fail.
    probe: str | None = None
    start_seconds: int = 60
    # Run in the container: `reload` returns once changed "reload" files are served; `flush` empties caches.
    reload: Sequence[str] = ()
    flush: Sequence[str] = ()
    # In place of the image's own.
    command: Sequence[str] = ()
    entrypoint: Sequence[str] = ()
    # Whether it keeps what others answered, and whether others may keep what it answers.
    caches: bool = False
    cached: bool = False
    # Whether users' code runs here as on a host: it installs packages, and edits the system's files.
    host: bool = False
    # Whether it remembers what others told it, beyond a cache. A test then gets a new one, as of an agent.
    stateful: bool = False
    # For one that a test keeps, since it is slow to start: a command that drops what earlier work left in it.
    forget: Sequence[str] = ()
    # Files that the node may write and replace. Each is copied into place at the start, not mounted.
    writable: Sequence[str] = ()
    # With `systemd: true`, these stand in for `entrypoint` and `command`: one command that runs and ends
    # before each boot, and the daemons, by the name of their unit without ".service".
    setup: Sequence[str] = ()
    units: Mapping[str, Sequence[str]] = {}
    # For the package cache: a second network, which is never isolated, and volumes that belong to no lab.
    way_out: bool = False
    shared: Mapping[str, str] = {}
    # What takes the place of the user's own files. None leaves one out.
    amended: Mapping[str, File | None] = {}
    # With these, a place in the server's messages is traced to the user's file.
    origins: Sequence[Origin] = ()
    zones: Sequence[ServedZone] = ()
    # For a resolver: the lab's trust anchors, each as `ZONE DS-DATA`, and the zones that it exempts.
    anchors: Sequence[str] = ()
    unvalidated: Sequence[str] = ()
    # The user's config files as written, without comments, and what dnsb did to them.
    configs: Mapping[str, str] = {}
    changes: Sequence[ConfigChange] = ()
    # A command that prints the checker's verdict on each of these zones.
    judge: Sequence[str] = ()
    judged: Sequence[JudgedZone] = ()

    # What the `generate` stage adds from the lab.

    service: Service = Service("")
    # None for a registry's image.
    recipe: Recipe | None = None
    # By path in the container: the options of each copied volume, and the other volumes.
    copied: Mapping[str, Sequence[str]] = {}
    passed: Mapping[str, PassedVolume] = {}
    # The address of its DNS server.
    resolver: str | None = None
    # A command that sets its network up, and then runs its further arguments. It goes before `entrypoint`.
    network_setup: Sequence[str] = ()
    # Whether that adds its DNS servers to resolv.conf, for an engine that would pass nothing on to them.
    adds_resolvers: bool = False
    # The containers that must be ready first; or, if they are in `beside` too, only started.
    after: Sequence[str] = ()
    beside: Sequence[str] = ()
    # A network helper starts first and takes a service's place on the network, which the service then shares.
    # The service names its helper, and the helper the service that it helps.
    network_helper: str = ""
    helps: str = ""
    # A port forwarder publishes the ports of an isolated service. It `helps` too, but has a place of its own.
    forwarder: str = ""

    # What the target adds, with the user's Compose keys taken into account. Names are the engine's.

    # Empty if the engine chooses it.
    name: str = ""
    image: str = ""
    # Digests: of all that it reads only at start, and of the files that it can reload.
    config_hash: str = ""
    data_hash: str | None = None
    has_healthcheck: bool = False
    # Whether other keys are merged over the healthcheck, so that `probe` alone does not decide its health.
    custom_healthcheck: bool = False
    # It starts only if it has no profiles, or an active one.
    profiles: Sequence[str] = ()
    # The containers whose network, process or IPC namespace it shares.
    shares_with: Sequence[str] = ()
    # Compose's condition for each container that it waits for.
    waits: Mapping[str, str] = {}
    # If the service is `isolated`, it may be on no other networks than these.
    networks: Sequence[str] = ()
    ports: Sequence[Ports] = ()
    # What others call it, and the DNS servers that the engine's own has to ask for it in an isolated lab.
    dns_names: Sequence[str] = ()
    dns_servers: Sequence[str] = ()
    # Its own files in the project, the user's other paths, and the files of its configs and secrets.
    project_mounts: Sequence[HostMount] = ()
    user_mounts: Sequence[HostMount] = ()
    config_files: Sequence[str] = ()
    # The volumes that its software writes, and the named volumes that the user gave it.
    disks: Sequence[str] = ()
    user_volumes: Sequence[str] = ()

    @property
    def address(self) -> str | None:
        return None if self.network_helper else self.service.carrier

    @property
    def asks_through_engine(self) -> bool:
        """Whether it is an isolated service with the engine's own DNS server in its resolv.conf."""
        if self.helps:
            return False
        service, has_file = self.service, self.has_file("/etc/resolv.conf")
        return service.isolated and service.lab_interface is not None and not (has_file or service.subnets)

    def has_file(self, path: str) -> bool:
        """Whether it is mounted there, or copied there at the start."""
        return any(placed.endswith(path) for placed in (*self.files, *self.passed))

    def with_compose(self, key: str, pairs: Mapping[str, str]) -> ContainerSpec:
        """With more entries in a Compose key such as `environment`."""
        return self._replace(compose=merge(dict(self.compose), {key: dict(pairs)}, ("builds", "")))

    def without_contents(self) -> ContainerSpec:
        """Without what only a build needs, which is most of its size."""
        return self._replace(files={}, amended={}, compose={}, recipe=None, passed={}, configs={}, changes=())
