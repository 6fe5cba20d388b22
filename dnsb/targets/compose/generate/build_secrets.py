"""Takes the secrets in URLs out of a build context. Each step of the build gets them for as long as it runs.

The classic builder has no secrets, and writes every argument into the image's history but for those that
name a proxy. So they travel in one of those, which no step has a use for.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from contextlib import suppress

from dnsb.core.files import File, Tree
from dnsb.core.inputs import digest
from dnsb.core.paths import TEMPLATES

ARGUMENT = "FTP_PROXY"
_SHELL = "/usr/local/share/dnsb-with-secrets"
_USUAL_SHELL = 'SHELL ["/bin/sh", "-c"]\n'
_URL = re.compile(
    r"""(?<=[ps]:)//(?P<login>[^\s/#]+@)?(?P<host>[\w.:\[\]-]+)(?P<path>/[^\s'"#?]*)?(?P<query>\?[^\s'"#]+)?"""
)
_COPY = re.compile(r"(?m)^COPY (\S+) (\S+)$")
SHORTEST_TOKEN = 8
_LARGEST_TEXT = 1 << 20


def without_secrets(files: Tree, tokens: Collection[str], kept: Collection[str]) -> tuple[Tree, str]:
    """Also the value of `ARGUMENT`, which is empty if there are none.

    A URL's login and query are secret, and so is its path if one of `tokens` is in it. Running nodes need the
    URLs in `kept`, so those lose only their login.
    """
    tokens = [token for token in tokens if len(token) >= SHORTEST_TOKEN]
    real: dict[str, str] = {}

    def public(url: re.Match[str]) -> str:
        login, host, path, query = (part or "" for part in url.groups())
        # A comma parts the items of a list, and `@` starts a repository's revision.
        place = f"{path}{query}".rstrip(",") if query else re.split("[,@]", path)[0]
        rest = f"{path}{query}".removeprefix(place)
        has_token = any(_is_in_path(token, f"//{login}{host}", place) for token in tokens)
        is_hidden = (query or has_token) and not any(other.endswith(host + place) for other in kept)
        if not (login or is_hidden):
            return url[0]
        # A login may change without a rebuild. Another path may be another file.
        shown = f"//{host}{f'/dnsb-hidden-{digest(place.encode())[:12]}' if is_hidden else place}"
        real[shown] = f"//{login}{host}{place}"
        return shown + rest

    changed: Tree = {}
    for name, file in files.items():
        if b"://" in file.data and len(file.data) < _LARGEST_TEXT and b"\0" not in file.data:
            with suppress(UnicodeDecodeError):
                if (data := _URL.sub(public, file.data.decode()).encode()) != file.data:
                    changed[name] = file._replace(data=data)
    if not changed:
        return files, ""
    return _with_shell(files | changed, changed, real), " ".join(
        word for pair in real.items() for word in pair
    )


def _is_in_path(token: str, start: str, path: str) -> bool:
    return token in path or (len(path) > 1 and start + path in token)


def _with_shell(files: Tree, changed: Collection[str], urls: Collection[str]) -> Tree:
    """A stage's steps before the first that needs a secret stay as they are, so other images share them."""
    text = files["Dockerfile"].data.decode()
    copied = {
        name: to for name, to in _COPY.findall(text) if any(f"{p}/".startswith(f"{name}/") for p in changed)
    }
    shell = f"COPY with-secrets {_SHELL}\nSHELL {json.dumps(['perl', _SHELL, *copied.values()])}\n"
    marks = [*urls, *(f"COPY {name} " for name in copied)]
    stages = []
    for stage in re.split(r"(?m)^(?=FROM )", text):
        steps = re.split(r"(?m)(?<!\\\n)^(?=[A-Z]+ )", stage)
        first = next((at for at, step in enumerate(steps) if any(mark in step for mark in marks)), None)
        stages += [stage] if first is None else [*steps[:first], shell, *steps[first:], _USUAL_SHELL]
    return files | {
        "Dockerfile": File("".join(stages).encode()),
        "with-secrets": File((TEMPLATES / "common/with-secrets.pl").read_bytes()),
    }
