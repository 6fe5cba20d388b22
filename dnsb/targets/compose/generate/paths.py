"""The paths in Compose keys. Compose would start them at the output folder; the user means the lab file's."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dnsb.core.files import Tree
from dnsb.core.inputs import digest, display
from dnsb.core.model import PACKAGE_CACHE, Service
from dnsb.core.problems import error, position
from dnsb.core.values import Map, Text, flag, listed
from dnsb.output.host_paths import HostPaths
from dnsb.targets.compose.generate.ports import read_port
from dnsb.targets.compose.generate.user_keys import mapping

COPIES = "_files"
_REMOTE = re.compile(r"[\w+.-]+://|git@|service:")


class KeyPaths:
    """Gives keys with their paths resolved. `files` gets the copies that the project is to hold."""

    def __init__(self, host_paths: HostPaths) -> None:
        self.files: Tree = {}
        # Digests of the files that the keys lead to, since a change in one shows in no entry.
        self.read: list[str] = []
        self._host_paths = host_paths

    def of_service(self, keys: Map, service: Service) -> Map:
        resolvers: dict[str, Callable[[Any], Any]] = {
            "env_file": self._env_file,
            "label_file": self._copy,
            "volumes": self._volume,
            "build": self._build,
            "develop": lambda value: _within(value, "watch", lambda rule: _within(rule, "path", self._point)),
            "extends": lambda value: self._extends(value, service),
            "security_opt": self._profile,
        }
        for key, resolve in resolvers.items():
            keys = _within(keys, key, resolve)
        return keys

    def of_file(self, entry: Any) -> Any:
        """A top-level config or secret."""
        if isinstance(variable := mapping(entry).get("environment"), str):
            self.read.append(digest(ascii(self._host_paths.inputs.env(variable)).encode()))
        return _within(entry, "file", self._copy)

    def of_volume(self, entry: Any) -> Any:
        """A top-level volume, which may stand for a folder of the host. The engine wants that absolute."""

        def absolute(name: str) -> str:
            return str(self._host_paths.place(name, name).path)

        if "bind" not in str(mapping(mapping(entry).get("driver_opts")).get("o")).split(","):
            return entry
        return _within(entry, "driver_opts", lambda options: _within(options, "device", absolute))

    def _point(self, name: Any) -> Any:
        return self._host_paths.place(name, name).spelled if isinstance(name, str) else name

    def _copy(self, name: Any, at: object = None, *, required: bool = True) -> Any:
        if not isinstance(name, str):
            return name
        inputs, at = self._host_paths.inputs, at or name
        place = self._host_paths.place(name, at)
        kind = inputs.kind(place.path)
        if kind == "missing" and place.beside and required:
            return name if self._host_paths.may_be_written() else inputs.locate(name, at)
        if kind != "file":
            return place.spelled
        if not place.beside:
            # It may be one that only the engine can read.
            if os.access(place.path, os.R_OK) and not self._host_paths.is_generated(place.path):
                self.read.append(digest(inputs.file(place.path, at).data))
            return place.spelled
        file = inputs.file(place.path, at)
        self.read.append(digest(file.data))
        copy = f"{COPIES}/{self.read[-1][:12]}/{place.path.name}"
        self.files[copy] = file
        return f"./{copy}"

    def _env_file(self, item: Any) -> Any:
        if not isinstance(item, Map):
            return self._copy(item)
        return _within(item, "path", lambda name: self._copy(name, required=flag(item.get("required"), True)))

    def _profile(self, option: Any) -> Any:
        match = re.fullmatch(r"seccomp[:=](?!unconfined$|builtin$)(.+)", str(option))
        return f"seccomp={self._copy(match[1], option)}" if match else option

    def _volume(self, volume: Any) -> Any:
        return self._host_paths.volume(volume)[0]

    def _build(self, build: Any) -> Any:
        def local(name: Any) -> Any:
            return name if _REMOTE.match(str(name)) else self._point(name)

        if not isinstance(build, Map):
            return local(build)
        build = build.put("context", local(build.get("context") or Text.at(".", build.pos)))
        if more := mapping(build.get("additional_contexts")):
            build["additional_contexts"] = {name: local(context) for name, context in more.items()}
        return build

    def _extends(self, extends: Any, service: Service) -> Any:
        """dnsb plans names, addresses and isolation, so it must see all that bears on them."""
        file = mapping(extends).get("file")
        if not isinstance(file, str):
            hint = "write 'ref' to inherit from another service"
            name = mapping(extends).get("service", extends)
            other = self._host_paths.lab.service(
                name if isinstance(name, str) else Text.at("", position(extends))
            )
            if service.isolated and (not other.isolated or other.name == PACKAGE_CACHE):
                raise error(f"'{name}' has a way out of the lab, which 'extends' would pass on", name, hint)
            return extends
        place = self._host_paths.place(file, file)
        path = self._host_paths.inputs.locate(file) if place.beside else place.path
        self._inherit(path, extends.get("service"), extends, (), service.isolated)
        return extends.put("file", place.spelled)

    def _inherit(
        self, path: Path, name: object, at: object, above: tuple[object, ...], isolated: bool
    ) -> None:
        import yaml

        text = self._host_paths.inputs.source(path, at).text
        self.read.append(digest(text.encode()))
        try:
            services = mapping(mapping(yaml.load(text, yaml.BaseLoader)).get("services"))
        except yaml.YAMLError:
            services = Map()
        if not isinstance(name, str) or name not in services or (path, name) in above:
            raise error(f"'{display(path)}' has no service '{name}' that can be extended", at)
        keys = mapping(services[name])
        if key := next((key for key in ("network_mode", "networks") if key in keys), None):
            message = f"'{name}' in '{display(path)}' has '{key}', which dnsb must see"
            raise error(message, at, "move that key into the lab file")
        # Published from there, they would be dropped, or open to every network that the host is on.
        if any(isolated or not read_port(port).host for port in listed(keys.get("ports"))):
            message = f"'{name}' in '{display(path)}' has 'ports', which dnsb must see"
            raise error(message, at, "move that key into the lab file")
        if further := keys.get("extends"):
            file = path.parent / str(mapping(further).get("file", path.name))
            self._inherit(
                file, mapping(further).get("service", further), at, (*above, (path, name)), isolated
            )


def _within(keys: Any, key: str, resolve: Callable[[Any], Any]) -> Any:
    """`keys` with its `key` resolved, item by item if that is a list."""
    if not isinstance(keys, Map) or keys.get(key) is None:
        return keys
    value = keys[key]
    return keys.put(
        key, [resolve(item) for item in listed(value)] if isinstance(value, list) else resolve(value)
    )
