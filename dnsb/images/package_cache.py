"""The package cache: apt-cacher-ng, which is an isolated lab's only way out, and how nodes are led to it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from dnsb.core.container import ContainerSpec
from dnsb.core.files import File, Tree
from dnsb.core.model import CACHE_VARIABLE, CACHE_VOLUME, PACKAGE_CACHE, Edge, Image, Service
from dnsb.core.problems import error
from dnsb.core.proxy import is_loopback, proxy_in, proxy_of
from dnsb.images.base import Placed, Software
from dnsb.images.platforms import platform_of
from dnsb.images.platforms.debian import BOOKWORM

if TYPE_CHECKING:
    from dnsb.context import Context

_PORT = 3142
_FETCHER_PORT = 3143
_HOST = "host.docker.internal"
_STORE = "/var/cache/packages"
_SETTINGS = "/etc/package-cache"


class PackageSource(NamedTuple):
    url: str
    scheme: str
    host: str
    port: int

    @property
    def without_login(self) -> str:
        return re.sub(r"//[^/]*@", "//", self.url, count=1)


def _sources(context: Context) -> list[PackageSource]:
    lab = context.lab
    images = {service.image for service in lab.services.values() if service.name != PACKAGE_CACHE}
    urls = {url for image in images for url in platform_of(image).repositories(image)}
    sources = []
    for url in sorted({*urls, *lab.package_sources}):
        parts = urlsplit(url)
        try:
            port = parts.port or (443 if parts.scheme == "https" else 80)
        except ValueError:
            raise error(f"'{url}' has no valid port", url) from None
        sources.append(PackageSource(url.rstrip("/"), parts.scheme, parts.hostname or "", port))
    return sources


def proxies(context: Context) -> dict[tuple[str, str], str]:
    """The cache's URL for each scheme and host that it serves. Empty if the lab has no cache."""
    if not context.lab.package_cache:
        return {}
    proxy = f"http://{context.lab.services[PACKAGE_CACHE].rip}:{_PORT}"
    return {(source.scheme, source.host): proxy for source in context.shared(_sources)}


def _fetcher_settings(
    service: Service, sources: Sequence[PackageSource], context: Context
) -> dict[str, object]:
    lab = context.lab
    own = {name.lower(): value or "" for name, value in service.compose.environment.items()}
    if own.keys().isdisjoint(("http_proxy", "https_proxy", "all_proxy")):
        proxy = proxy_of(context.inputs)
    else:
        proxy = proxy_in(own, f"the environment of '{service.name}'")
    by_scheme, hint = {}, ""
    for scheme, url in (("http", proxy.http), ("https", proxy.https)):
        if not url or lab.package_cache == "offline":
            continue
        if not url.startswith("http://"):
            message = (
                f"the package cache cannot use a {url.partition(':')[0]}:// proxy, so it fetches directly"
            )
            remedy = (
                f"give '{service.name}' an 'environment' with an http:// proxy, or with an empty http_proxy"
            )
            context.problems.warn(message, service.pos, remedy)
        elif is_loopback(url):
            by_scheme[scheme] = re.sub(r"(//(?:[^/]*@)?)(\[.*?\]|[^:/]+)", rf"\g<1>{_HOST}", url, count=1)
            hint = "; a proxy on the host's loopback must listen on Docker's bridge too"
        else:
            by_scheme[scheme] = url
    names = {name for other in lab.services.values() for name in (other.name, other.hostname)}
    inside = [str(lab.inet), *(source.host for source in sources if source.host in names)]
    return {
        "port": _FETCHER_PORT,
        "sources": [source.url for source in sources],
        "sealed": lab.isolated,
        "proxies": by_scheme,
        "direct": ",".join([own.get("no_proxy", proxy.direct), *inside]) if by_scheme else "",
        "hint": hint,
    }


class PackageCache(Software):
    name = "package_cache"
    releases = {"3.7": BOOKWORM}
    memory = {"*": 20}
    families = {"*": ("packages", "#e5e7eb", "#6b7280")}

    def recipe(self, image: Image, roles: Sequence[str], context: Context) -> Tree:
        if image.version not in self.releases or image.source:
            raise error("the package cache has one version, Debian's", image.source or image.version)
        return self.build_context(image, context, base=BOOKWORM, store=_STORE)

    def edges(self, service: Service, context: Context) -> Iterable[Edge]:
        if service.name != PACKAGE_CACHE or not context.lab.package_cache:
            hint = "remove this service, and write 'package_cache: true' at the top of the lab"
            raise error("dnsb adds the package cache by itself", service.pos, hint)
        if service.rip is None:
            raise error("the package cache needs a fixed address on the lab's network", service.pos)
        return ()

    def render(self, service: Service, context: Context, placed: Placed) -> ContainerSpec:
        offline = context.lab.package_cache == "offline"
        sources = context.shared(_sources)
        plain = [source.without_login for source in sources if source.scheme == "http"]
        settings = self.template(
            "acng.conf.j2",
            store=_STORE,
            address=service.rip,
            port=_PORT,
            offline=offline,
            ports=sorted({source.port for source in sources}),
            cached={re.sub(r"\W+", "_", url.removeprefix("http://")): url for url in plain},
            fetcher=_FETCHER_PORT,
            tunnels=[] if offline else [f"{s.host}:{s.port}" for s in sources if s.scheme == "https"],
        )
        volume = context.inputs.env(CACHE_VARIABLE) or CACHE_VOLUME
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]+", volume, re.ASCII):
            raise error(f"{CACHE_VARIABLE} is '{volume}', which cannot name a volume")
        fetcher = _fetcher_settings(service, sources, context)
        return ContainerSpec(
            {
                f"{_SETTINGS}/acng.conf": File(settings.encode()),
                f"{_SETTINGS}/fetcher.json": File(json.dumps(fetcher, indent=1).encode()),
            },
            {_SETTINGS: ""},
            # Containers inherit the host's forwarding, and a node could then route through this one.
            compose={"user": "nobody", "cap_drop": ["ALL"], "sysctls": {"net.ipv4.ip_forward": "0"}}
            | ({"extra_hosts": [f"{_HOST}:host-gateway"]} if fetcher["hint"] else {}),
            command=["fetcher.py", f"{_SETTINGS}/fetcher.json", "/usr/sbin/apt-cacher-ng", "-c", _SETTINGS],
            probe=f"grep -Eq ':{_PORT:04X} [0-9A-F:]+ 0A ' /proc/net/tcp",
            way_out=context.lab.isolated and not offline,
            shared={volume: _STORE},
        )


SOFTWARE = PackageCache()
