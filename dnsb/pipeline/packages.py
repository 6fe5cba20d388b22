"""The names under `util` and `dependency`. In DNSB, a prefix such as `python3-` chooses the installer."""

from __future__ import annotations

import re

from dnsb.core.model import WORKDIR, Image
from dnsb.core.problems import Problems, error, position
from dnsb.core.values import Text
from dnsb.images.platforms.base import FROM_PYPI

_PIP = re.compile(r"(?:pip3?|py3?)-(.+)|(.+):pip3?")
_PYTHON = re.compile(r"python3?-(.+)")
_OTHER = re.compile(r"(npm|gem|cargo|go)-.+|.+:(npm|gem|cargo|go)")
# Thousands of Debian's packages start so, but DNSB hands them to the language's own installer.
_LANGUAGES = {"node": "npm", "ruby": "gem", "rust": "cargo", "golang": "go"}
_NO_INSTALLER = "name Debian's package, as NAME:apt; or give 'image' a Dockerfile of your own"
# These only look as if they named an installer.
_DEBIANS = re.compile(r"pip-check-reqs|py-cpuinfo|python3?-(dev|full|pip|venv|is-python3)")
# What DNSB's own images have, beyond dnsb's tools.
_TOOLS = ("tcpdump", "tmux", "vim")
_OF_DNSB = {
    **dict.fromkeys(("bind", "unbound", "pdns_recursor"), _TOOLS),
    "python": (
        *_TOOLS,
        *("build-essential", "cmake", "libpcap-dev", "libuv1-dev", "pkg-config"),
        *(f"dnslib{FROM_PYPI}", f"scapy{FROM_PYPI}"),
    ),
}


def settled(image: Image, like_dnsb: bool, problems: Problems) -> Image:
    """The image with each package's installer decided. `compat` makes an exact version DNSB's image."""
    image = image._replace(
        util=tuple(_package(name, like_dnsb, problems) for name in image.util),
        dependency=tuple(_package(name, like_dnsb, problems) for name in image.dependency),
    )
    if like_dnsb and image.software in _OF_DNSB and (image.version or "").count(".") >= 2:
        image = image._replace(util=(*_OF_DNSB[image.software], *image.util), workdir=WORKDIR)
        if image.software == "python":
            series = str(image.version).rpartition(".")[0]
            image = image._replace(version=Text.at(series, position(image.version)))
    return image


def _package(name: str, like_dnsb: bool, problems: Problems) -> str:
    if name.endswith(":apt") or _DEBIANS.fullmatch(name) or "://" in name:
        return name
    if match := _PIP.fullmatch(name) or (like_dnsb and _PYTHON.fullmatch(name)):
        return f"{match[match.lastindex or 0]}{FROM_PYPI}"
    language, _, rest = name.partition("-")
    if like_dnsb and rest and language in _LANGUAGES:
        raise error(f"dnsb does not install packages with {_LANGUAGES[language]}", name, _NO_INSTALLER)
    if match := _OTHER.fullmatch(name):
        message = f"dnsb does not install packages with {match[1] or match[2]}"
        # Debian has a few packages whose names start with the other three words.
        if like_dnsb or match[2] or match[1] == "npm":
            raise error(message, name, _NO_INSTALLER)
        problems.warn(f"{message}, so '{name}' is taken for Debian's package", name, _NO_INSTALLER)
    return name
