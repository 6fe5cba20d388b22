"""What each service is to run, in terms that belong to no target."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dnsb.core.doc import Map
from dnsb.core.files import File, Tree
from dnsb.core.merge import merge
from dnsb.core.model import Service


class Origin(NamedTuple):
    """Where the user wrote what a server knows as `lines` lines of `path`, from the line `first` on."""

    path: str
    first: int
    lines: int
    # A file of the host, the line there, and whether the other lines follow that one.
    source: str
    line: int
    follows: bool


class Container(NamedTuple):
    """What a software needs in a service's container. Text here is literal: dnsb escapes it."""

    # By absolute path in the container. The user's file at the same path replaces one of these.
    files: Tree = {}
    # Folders to mount read-only: path in the container -> subfolder of SERVICE/contents ("" for all of it).
    # Only a file inside one of them may have the effect "reload" or "live".
    folders: Mapping[str, str] = {}
    # Compose keys, for what no field here can say. The user's own are merged over them.
    compose: Mapping[str, Any] = {}
    # Named volumes for what the server writes and must keep: short name -> path in the container.
    volumes: Mapping[str, str] = {}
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

    def with_compose(self, key: str, pairs: Mapping[str, str]) -> Container:
        """With more entries in a Compose key such as `environment`."""
        return self._replace(compose=merge(dict(self.compose), {key: dict(pairs)}, ("builds", "")))


class Recipe(NamedTuple):
    """An image to build from `files`. Without `software`, they are the user's."""

    software: str | None
    version: str | None
    files: Tree
    # The Dockerfile's name, where it is not the usual one.
    dockerfile: str | None = None
    network: str | None = None


class Passed(NamedTuple):
    """A volume that is not copied. Only the target opens `written`."""

    written: str | Map
    is_file: bool


class Workload(NamedTuple):
    """One service, whole. `container.files` has the user's files too."""

    service: Service
    # A recipe, or the name of a registry's image.
    image: Recipe | str
    container: Container
    # By path in the container: the options of each copied volume, and the other volumes.
    copied: Mapping[str, Sequence[str]]
    passed: Mapping[str, Passed]
    # Whether it is on the lab's network, and the address of its DNS server.
    attached: bool
    resolver: str | None
    # The services that must be ready first.
    after: Sequence[str]
    # The user's keys for the target, the weakest first. Only the target opens them.
    native: Sequence[Map]
    # A container that starts first and has the service's place on the network, which the service then shares.
    holder: Workload | None = None
