"""The files of settings that the user places in a container, beside those that dnsb writes."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from dnsb.core.difference import Contents
from dnsb.core.files import Tree
from dnsb.core.merge import volume_target
from dnsb.core.model import Service
from dnsb.images.salt.content import content_of
from dnsb.images.salt.settings import HOME, native_settings

if TYPE_CHECKING:
    from dnsb.runtime.revision import Revision

_WRITTEN = ("/etc/salt/master", "/etc/salt/minion")
# Any other may be a key.
_SHOWN = re.compile(r".*\.(conf|sls)|/etc/salt/(master|minion|grains)")
_OF_MASTER = re.compile(r"/etc/salt/master(\.d/.+)?")
_REACTION = re.compile(r"""(?<![\w/:*.-])(salt://|/)[^\s'",?\]}]+""")


def config_files(revision: Revision, service: Service) -> Contents:
    """Those under /etc/salt, and the reactions that lie outside the state tree."""
    files = revision.container_files(service.name).files
    outside = [name for name in reactions(revision, service) if not name.startswith(("salt://", HOME))]
    named = (path for path in files if path.endswith(".sls") and any(fnmatchcase(path, x) for x in outside))
    placed = _placed(service, files) | {path: files[path] for path in named}
    return {
        f"File[{path}]": {"content": content_of(file, shown=bool(_SHOWN.fullmatch(path)))}
        for path, file in sorted(placed.items())
    }


def reactions(revision: Revision, service: Service) -> list[str]:
    """The addresses and paths, or globs of them, that its reactor may run."""
    placed = _placed(service, revision.container_files(service.name).files)
    texts = [
        file.data.decode(errors="replace") for path, file in placed.items() if _OF_MASTER.fullmatch(path)
    ]
    blocks = (block for text in texts for block in re.findall(r"(?ms)reactor['\"]?:.*?(?=^\w|\Z)", text))
    settings = [repr(native_settings(service).get("reactor")), *blocks]
    return [match[0] for text in settings for match in _REACTION.finditer(text)]


def _placed(service: Service, files: Tree) -> Tree:
    given = {*service.files, *map(volume_target, (*service.volumes, *service.mounts))}
    # What dnsb writes is compared by the keys of the lab that it comes from.
    ours = [path for path in _WRITTEN if given.isdisjoint((path, "/etc/salt"))]
    return {
        path: file
        for path, file in files.items()
        if path.startswith("/etc/salt/") and not path.endswith("/") and path not in ours
    }
