"""A version of the lab to compile, apart from the one that runs: the working tree's, or a commit's."""

from __future__ import annotations

import json
import threading
from base64 import b64decode
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from dnsb.context import Context
from dnsb.core.blueprint import Blueprint
from dnsb.core.difference import FileText, Hidden, Opaque
from dnsb.core.files import File, Tree, archive_of
from dnsb.core.problems import error
from dnsb.core.words import quoted
from dnsb.runtime.base import Instance, Result, idle_helper
from dnsb.runtime.deployment import Deployment
from dnsb.runtime.running import RunningLab

COPY_SECONDS = 3600
_SCRIPT_SECONDS = 900
# systemd's /tmp may forbid programs, and some facts are programs.
_RUN = """
work=$(mktemp -d /var/tmp/dnsb-compile.XXXXXX) || exit
trap 'rm -rf "$work"' EXIT
tar --extract --directory "$work" && TMPDIR=$work "$@" "$work/script" "$work" >&2 && cat "$work/answer.json"
"""
# How a script marks the values that JSON has no type for.
_MARKS: dict[str, Callable[[Any], Any]] = {
    "dnsb:text": FileText,
    "dnsb:opaque": lambda fields: Opaque(*fields),
    "dnsb:hidden": Hidden,
    "dnsb:bytes": b64decode,
}


class ContainerFiles(NamedTuple):
    """What a service's container has beyond its image. `setup` puts its keys and settings in place."""

    files: Tree
    environment: Mapping[str, str]
    setup: Sequence[str]


class Revision(RunningLab):
    """`exec` runs in a throwaway copy of the service, with this side's image and files and no daemon.

    A copy shares the network of the service's own container, so it has the same name and address.
    While the lab is down, copies share a network that has only the loopback.
    """

    unpack: Sequence[str] = ("tar", "--extract", "--keep-directory-symlink", "--directory", "/")

    def __init__(
        self,
        place: Deployment,
        blueprint: Blueprint,
        context: Context,
        live: Mapping[str, Instance],
        container_files: Callable[[str], ContainerFiles],
        placed: Callable[[str], Collection[str]],
        provide: Callable[[str], None],
    ) -> None:
        """`live` has the containers that run, and `provide` builds an image if it is missing.

        `placed` gives the paths that either side puts into a service.
        """
        super().__init__(place, blueprint, context, lambda tool: "")
        self.live = live
        self.container_files = container_files
        self.placed = placed
        self.provide = provide
        self._copies: dict[str, Instance] = {}
        self._ready: set[str] = set()
        self._making = threading.Lock()
        self.cleanup = ExitStack()

    def close(self) -> None:
        """Removes the copies. Work that follows gets new ones."""
        with self._making:
            self._copies.clear()
            self._ready.clear()
            self.cleanup.close()

    def running(self, service: str) -> Instance:
        with self._making:
            if service not in self._copies:
                self._copies[service] = self._copy(service)
            return self._copies[service]

    def exec(
        self, service: str, argv: Sequence[str], *, stdin: bytes | None = None, timeout: float | None = None
    ) -> Result:
        variables = [f"{name}={value}" for name, value in self.container_files(service).environment.items()]
        return super().exec(service, ["env", *variables, *argv], stdin=stdin, timeout=timeout)

    def set_up(self, service: str) -> None:
        if service in self._ready:
            return
        result = self.exec(service, self.container_files(service).setup, timeout=_SCRIPT_SECONDS)
        if result.code:
            raise error(f"cannot set up a copy of '{service}':{quoted(result.output.splitlines()[-10:])}")
        self._ready.add(service)

    def script(
        self,
        service: str,
        program: Sequence[str],
        paths: Sequence[Path],
        request: Mapping[str, Any],
        files: Tree | None = None,
        *,
        on_node: bool = False,
    ) -> Any:
        """Runs a script in the service's copy, or with `on_node` in its own container if that runs.

        The script is given a temporary folder with `files` and request.json, and writes answer.json there.
        It is the first of `paths`, and finds the others beside it.
        """
        path, *libraries = paths
        sent = {"script": File(path.read_bytes()), "request.json": File(json.dumps(request).encode())}
        sent |= {library.name: File(library.read_bytes()) for library in libraries}
        argv, stdin = ["sh", "-c", _RUN, "sh", *program], archive_of((files or {}) | sent)
        if on_node and service in self.live:
            result = self.runtime.exec(self.live[service], argv, stdin=stdin, timeout=_SCRIPT_SECONDS)
        else:
            result = self.exec(service, argv, stdin=stdin, timeout=_SCRIPT_SECONDS)
        if result.code:
            said = quoted(result.stderr.splitlines()[-10:])
            raise error(f"{path.parent.name.title()} ended with status {result.code} on '{service}':{said}")
        return json.loads(result.stdout, object_hook=_unmarked)

    def put(self, service: str, files: Tree) -> None:
        self._unpack(service, self.running(service), files)

    def new_copy(self, service: str, image: str) -> Instance:
        others = iter([*self.live.values(), *self._copies.values()])
        beside = self.live.get(service) or next(others, None)
        machine = self.lab.services[service].machine
        helper = idle_helper(self.runtime, "compile", image, beside, COPY_SECONDS, machine)
        return self.cleanup.enter_context(helper)

    def _copy(self, service: str) -> Instance:
        image = self.specs[service].image
        self.provide(image)
        copy = self.new_copy(service, image)
        self._unpack(service, copy, self.container_files(service).files)
        return copy

    def _unpack(self, service: str, copy: Instance, files: Tree) -> None:
        result = self.runtime.exec(copy, self.unpack, stdin=archive_of(files))
        if result.code:
            raise error(f"cannot fill a copy of '{service}':{quoted(result.output.splitlines()[-10:])}")


def _unmarked(data: dict[str, Any]) -> Any:
    mark = next(iter(data)) if len(data) == 1 else None
    return _MARKS[mark](data[mark]) if mark in _MARKS else data
