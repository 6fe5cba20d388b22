"""The HTTP proxy that this computer is behind: by Docker's config.json, or else by the environment."""

from __future__ import annotations

import json
from collections.abc import Mapping
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from dnsb.core.inputs import Inputs, display
from dnsb.core.problems import LabError, error

# The variables, each of which also has a spelling in capitals, by their keys in config.json.
VARIABLES = {f"{kind}Proxy": f"{kind}_proxy" for kind in ("http", "https", "ftp", "all", "no")}


class Proxy(NamedTuple):
    """A URL for each scheme, or nothing where there is none."""

    http: str = ""
    https: str = ""
    # The hosts that are reached without it, as `no_proxy` lists them.
    direct: str = ""

    @property
    def variables(self) -> dict[str, str]:
        """In both spellings, since programs differ in which they read."""
        given = {"http_proxy": self.http, "https_proxy": self.https, "no_proxy": self.direct}
        return {spelled: value for name, value in given.items() if value for spelled in (name, name.upper())}

    @property
    def is_on_loopback(self) -> bool:
        return any(is_loopback(url) for url in (self.http, self.https) if url)


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def docker_config(inputs: Inputs) -> Path:
    return Path(inputs.env("DOCKER_CONFIG") or Path("~/.docker").expanduser(), "config.json").absolute()


def handed_to_containers(inputs: Inputs) -> dict[str, str] | None:
    """The variables that Docker's programs add to every container. None if they add none, on any engine."""
    path = docker_config(inputs)
    try:
        proxies = json.loads(inputs.file(path).data)["proxies"] if inputs.kind(path) == "file" else {}
        if not any(entry.get(key) for entry in proxies.values() for key in VARIABLES):
            return None
    except (LabError, ValueError, LookupError, TypeError, AttributeError):
        # Docker does without a file that it cannot read, and says so itself.
        return None
    entry = proxies.get(inputs.env("DOCKER_HOST") or "unix:///var/run/docker.sock", proxies.get("default"))
    return {name: str(entry[key]) for key, name in VARIABLES.items() if entry and entry.get(key)}


def proxy_of(inputs: Inputs) -> Proxy:
    """config.json comes first: it names the proxy as containers reach it."""
    if (proxy := proxy_in(handed_to_containers(inputs) or {}, display(docker_config(inputs)))) != Proxy():
        return proxy
    given = {name: inputs.env(name) or inputs.env(name.upper()) or "" for name in VARIABLES.values()}
    return proxy_in(given, "the environment")


def proxy_in(given: Mapping[str, str], where: str) -> Proxy:
    """`given` has variables, in small letters."""

    def url(name: str) -> str:
        name = name if given.get(name) else "all_proxy"
        if not (written := given.get(name, "").strip()):
            return ""
        written = written if "://" in written else f"http://{written}"
        try:
            if (parts := urlsplit(written)).hostname and parts.port != 0 and len(written.split()) == 1:
                return written
        except ValueError:
            pass
        # Not the value, which may hold a password.
        hint = "write it as http://HOST:PORT; in a password, write '/', '#' and '?' as %2F, %23 and %3F"
        raise error(f"{name} in {where} is not the address of a proxy", hint=hint)

    http, https = url("http_proxy"), url("https_proxy")
    return Proxy(http, https, given.get("no_proxy", "")) if http or https else Proxy()
