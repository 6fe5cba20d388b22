"""What must be done in a DNS server's container before the server starts.

Copied files are mounted read-only, and belong to the host's user. So a file that the server must own, or
write beside, is mounted elsewhere as a seed, and a script copies it into place.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping

from dnsb.core.container import ConfigChange
from dnsb.core.files import File, Tree
from dnsb.core.merge import VOLUME_NAME
from dnsb.core.problems import error
from dnsb.images import host
from dnsb.images.dns.config.updates import LiveZone
from dnsb.images.dns.config.user_config import EXTRA, UserConfig, within
from dnsb.images.dns.config.view import ETC, HOME, SECRETS

SCRIPT = f"{HOME}/start.sh"
_SEEDS = f"{HOME}/seeds"
_SECRET = re.compile(rb"(?i)\bsecret\b|private[ -]?key")


class StartScript:
    def __init__(self, user_config: UserConfig) -> None:
        self._user_config = user_config
        # The key that keeps the script from running, if the user set one.
        self.obstacle = host.start_obstacle(user_config.service)
        self._seeds: Tree = {}
        self._mounted: Tree = {}
        self._folders: dict[str, None] = {}
        # What `common/start.sh.j2` is to do besides.
        self.steps: dict[str, object] = {}
        # The zones of the user's own config that take updates.
        self.live: list[LiveZone] = []
        self._omitted: set[str] = set()
        # The user's files that the server sees under another path.
        self.moved: dict[str, str] = {}

    def require(self, key: str) -> None:
        """The service key `key` cannot work without the script."""
        if self.obstacle:
            message = f"'{key}' needs dnsb's start script, which cannot run with '{self.obstacle}'"
            raise error(message, self._user_config.service.value_pos(key), f"remove '{self.obstacle}'")

    def secret(self, path: str, text: str, key: str) -> None:
        """A file for the server alone to read, which the service key `key` calls for."""
        if self._user_config.dialect.user == "root":
            self._mounted[path] = File(text.encode(), 0o600)
        else:
            self.require(key)
            self.seed(path, File(text.encode(), 0o600))

    def seed(self, path: str, file: File) -> None:
        self._seeds[path] = file

    def omit(self, path: str, *, why: str) -> None:
        """The container does not get this file of the user's."""
        if path not in self._omitted and self._user_config.has(path):
            self._omitted.add(path)
            self._user_config.note_all(
                [ConfigChange(self._user_config.pos(path), f"the file {path}", "", why)]
            )

    def writable(self, folder: str) -> None:
        """Has it made, and given to the server's user. A folder of the host is left as it is."""
        folder = posixpath.normpath(folder)
        # A server that runs as root reads its files where they are mounted, which is read-only.
        copied = [path[:-1] for path in self._user_config.placed if path[-1] == "/"]
        fixed = [ETC, "/dev", *self._shared(), *(copied if self._user_config.dialect.user == "root" else ())]
        if folder not in ("/", "/tmp") and not within(folder, fixed):
            self._folders[folder] = None

    def _shared(self) -> list[str]:
        """The mounts whose files are the host's."""
        volumes = self._user_config.volumes
        named = [
            path for path, parts in volumes.items() if VOLUME_NAME.fullmatch(parts[0]) or len(parts) == 1
        ]
        passed = [path for path in self._user_config.passed if path not in named]
        return [*passed, *(path for path, parts in volumes.items() if "rw" in ",".join(parts[2:]).split(","))]

    def is_shared(self, path: str) -> bool:
        return within(path, self._shared())

    def can_write(self, path: str) -> bool:
        return not self.obstacle and not within(path, [ETC, *self._shared()])

    def prepared(self, texts: Mapping[str, str]) -> dict[str, File | None]:
        """The user's files as the server needs them. `texts` take the place of those at their paths."""
        user_config = self._user_config
        result: dict[str, File | None] = dict.fromkeys(self._omitted)
        for path, file in self.concerned().items():
            if path in self._omitted:
                continue
            if path in texts:
                file = file._replace(data=texts[path].encode(errors="surrogateescape"))
            elif path in user_config.configs:
                file = file._replace(data=user_config.edited(path).encode(errors="surrogateescape"))
            is_seed = (
                self.can_write(path)
                and not within(path, user_config.passed)
                and not within(ETC, [user_config.volume_of(path)])
            )
            if user_config.dialect.user != "root" and is_seed:
                result[path] = None
                self.writable(path) if path[-1] == "/" else self.seed(path, file)
            else:
                result[path] = self._readable(path, file)
        return result

    def concerned(self) -> Tree:
        """The files that the server may read: those in its folders, and volumes that its config names."""
        user_config = self._user_config
        names = {
            word
            for path in user_config.configs
            for word in re.findall(r"""[^\s"';=/]+""", user_config.code(path))
        }
        files = {path: file for path, file in user_config.placed.items() if file and path != EXTRA}
        used = {
            user_config.volume_of(p)
            for p in files
            if p in user_config.configs or posixpath.basename(p.rstrip("/")) in names
        }
        homes = [ETC, *user_config.dialect.folders, *used]
        return {path: file for path, file in files.items() if within(path.rstrip("/"), homes)}

    def _readable(self, path: str, file: File) -> File:
        user_config = self._user_config
        opened = file._replace(mode=file.mode | 0o044)
        if file == opened or not _SECRET.search(file.data):
            return opened
        if user_config.dialect.user == "root":
            return file
        if path in user_config.configs and not self.obstacle:
            self.moved[path] = f"{SECRETS}/closed{path}"
            self.seed(self.moved[path], file)
            return File(f'include "{self.moved[path]}";\n'.encode())
        message = f"the copy of '{path}' is made readable to all, since the server does not run as root"
        hint = f"to keep it closed, give it a target in {user_config.dialect.folders[0]}, without ':rw'"
        user_config.context.problems.warn(message, user_config.pos(path), hint)
        return opened

    def values(self) -> Mapping[str, object] | None:
        """What the script's template sees, or None if no script is needed."""
        if self.obstacle or not (self._seeds or self._folders or self.steps):
            return None
        seeds = _SEEDS if self._seeds else ""
        return {
            "user": self._user_config.dialect.user,
            "seeds": seeds,
            "folders": list(self._folders),
            **self.steps,
        }

    def files(self) -> Tree:
        return {**self._mounted, **{_SEEDS + path: file for path, file in self._seeds.items()}}
