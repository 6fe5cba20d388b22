#!/usr/bin/python3 -I
"""Runs apt-cacher-ng, and is the proxy through which it fetches. Usage: fetcher.py SETTINGS COMMAND...

By itself, apt-cacher-ng follows a redirect to any host, fails on a relative one, and knows no `no_proxy`.
"""

from __future__ import annotations

import json
import os
import re
import signal
import socket
import ssl
import subprocess
import sys
import threading
from base64 import b64encode
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address, ip_network
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

CA_BUNDLE = "/etc/ssl/dnsb-build.crt"
PORTS = {"http": 80, "https": 443}
MOST_REDIRECTS = 5
# Less than apt-cacher-ng waits, so that the node hears the cause.
SECONDS = 15
CHUNK = 1 << 16
HOP_BY_HOP = re.compile(r"(?i)(host|connection|keep-alive|proxy-.*|te|transfer-encoding|upgrade)$")
NEVER_CHANGES = re.compile(r"\.[ud]?deb$|/by-hash/")


class Refusal(Exception):
    """A status and its reason, which apt prints."""


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, url: str) -> Origin:
        parts = urlsplit(url)
        return cls(parts.scheme, parts.hostname or "", parts.port or PORTS.get(parts.scheme, 0))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}" + (f":{self.port}" * (self.port != PORTS.get(self.scheme)))


def login(url: str, header: str) -> dict[str, str]:
    parts = urlsplit(url)
    pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
    return {} if parts.username is None else {header: f"Basic {b64encode(pair.encode()).decode()}"}


def is_below(host: str, domain: str) -> bool:
    return f".{host}".endswith(f".{domain}")


def pump(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(CHUNK):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


class Settings(NamedTuple):
    port: int
    # The URLs that the lab names, with their logins. In a sealed lab, no other host is asked.
    sources: list[str]
    sealed: bool
    # By scheme, and the hosts that `no_proxy` lists.
    proxies: dict[str, str]
    direct: str
    # What to add where the proxy cannot be reached.
    hint: str = ""

    def allows(self, origin: Origin) -> bool:
        return origin.scheme in PORTS and (
            not self.sealed
            or any(
                is_below(origin.host, named.host) and origin.port in (named.port, PORTS[origin.scheme])
                for named in map(Origin.of, self.sources)
            )
        )

    def login_for(self, url: str) -> dict[str, str]:
        """That of the nearest source above it. None goes to another host, or from HTTPS to HTTP."""
        origin, path = Origin.of(url), urlsplit(url).path
        above = [
            source
            for source in self.sources
            if Origin.of(source) in (origin, origin._replace(scheme="http", port=80))
            and path.startswith(f"{urlsplit(source).path}/")
            and urlsplit(source).username is not None
        ]
        return login(max(above, key=lambda source: len(urlsplit(source).path), default=""), "Authorization")

    def proxy_for(self, origin: Origin) -> str:
        for entry in re.split(r"[,\s]+", self.direct.lower()):
            name = entry.removesuffix(f":{origin.port}")
            with suppress(ValueError):
                if ip_address(origin.host) in ip_network(name, strict=False):
                    return ""
            if name == "*" or (name and is_below(origin.host, name.lstrip("*."))):
                return ""
        return self.proxies.get(origin.scheme, "")


class Fetcher(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    settings: Settings

    def setup(self) -> None:
        super().setup()
        self._kept: dict[Origin, HTTPConnection] = {}

    def finish(self) -> None:
        for connection in self._kept.values():
            connection.close()
        super().finish()

    def log_message(self, format: str, *args: object) -> None:
        """A URL may hold a token. Only refusals are logged."""

    def do_GET(self) -> None:
        try:
            response = self._follow(self.path)
        except Refusal as refusal:
            self._refuse(*refusal.args)
            return
        self.send_response_only(response.status, response.reason)
        for name, value in response.getheaders():
            if not HOP_BY_HOP.match(name):
                self.send_header(name, value)
        if chunked := response.length is None:
            self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        try:
            while data := response.read(CHUNK):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data) if chunked else data)
            if chunked:
                self.wfile.write(b"0\r\n\r\n")
        except (OSError, HTTPException):
            self.close_connection = True
        # A file that was cut short must not pass for a whole one.
        self.close_connection |= bool(response.length)

    do_HEAD = do_GET

    def do_CONNECT(self) -> None:
        self.close_connection = True
        try:
            far = self._connect(Origin.of(f"https://{self.path}"), tls=False).sock
        except Refusal as refusal:
            self._refuse(*refusal.args)
            return
        self.send_response_only(200)
        self.end_headers()
        with far:
            threading.Thread(target=pump, args=(self.connection, far), daemon=True).start()
            pump(far, self.connection)

    def _refuse(self, status: int, reason: str) -> None:
        reason = re.sub(r"[^ -~]", "?", reason)
        print(f"dnsb: {reason}", file=sys.stderr, flush=True)
        self.send_response_only(status, reason)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def _follow(self, url: str) -> HTTPResponse:
        for hops in range(MOST_REDIRECTS + 1):
            response = self._ask(url)
            if response.status not in (301, 302, 303, 307, 308):
                # A login page would be kept for good, in the package's place.
                is_page = response.headers.get_content_type() == "text/html" and response.status == 200
                if hops and is_page and NEVER_CHANGES.search(self.path):
                    self._kept.pop(Origin.of(url)).close()
                    raise Refusal(502, "Redirected to a web page")
                return response
            self._kept.pop(Origin.of(url)).close()
            try:
                origin = Origin.of(url := urljoin(url, response.getheader("Location", "")))
            except ValueError:
                raise Refusal(502, "Redirected to no URL") from None
            if not self.settings.allows(origin):
                raise Refusal(403, f"Redirected to {origin}, which package_sources lacks")
        raise Refusal(502, "Too many redirects")

    def _ask(self, url: str) -> HTTPResponse:
        origin, parts = Origin.of(url), urlsplit(url)
        headers = {name: value for name, value in self.headers.items() if not HOP_BY_HOP.match(name)}
        headers |= self.settings.login_for(url)
        target = (parts.path or "/").replace(" ", "%20") + (parts.query and f"?{parts.query}")
        if origin.scheme == "http" and (proxy := self.settings.proxy_for(origin)):
            target = f"{origin}{target}"
            headers |= login(proxy, "Proxy-Authorization")
        while True:
            kept = self._kept.pop(origin, None)
            connection = kept or self._connect(origin, tls=origin.scheme == "https")
            try:
                connection.request(self.command, target, headers=headers)
                response = connection.getresponse()
            except (OSError, HTTPException, ValueError) as failure:
                connection.close()
                # The other side may have closed one that lay idle.
                if kept:
                    continue
                raise Refusal(502, f"No answer from {origin}: {type(failure).__name__}") from None
            self._kept[origin] = connection
            return response

    def _connect(self, origin: Origin, *, tls: bool) -> HTTPConnection:
        if not self.settings.allows(origin):
            raise Refusal(403, f"package_sources lacks {origin}")
        proxy = self.settings.proxy_for(origin)
        first = Origin.of(proxy) if proxy else origin
        if tls:
            context = ssl.create_default_context()
            if os.path.exists(CA_BUNDLE):
                context.load_verify_locations(CA_BUNDLE)
            connection: HTTPConnection = HTTPSConnection(*first[1:], timeout=SECONDS, context=context)
        else:
            connection = HTTPConnection(*first[1:], timeout=SECONDS)
        if proxy and origin.scheme == "https":
            connection.set_tunnel(origin.host, origin.port, login(proxy, "Proxy-Authorization"))
        try:
            connection.connect()
        except (OSError, HTTPException) as failure:
            way, hint = (f" through the proxy {first}", self.settings.hint) if proxy else ("", "")
            raise Refusal(502, f"Cannot reach {origin}{way}: {failure}{hint}") from None
        connection.sock.settimeout(None if self.command == "CONNECT" else 10 * SECONDS)
        return connection


def serve(settings: Settings) -> ThreadingHTTPServer:
    class Server(ThreadingHTTPServer):
        # All of a fleet's nodes may ask at once.
        request_queue_size = 1024

        def server_bind(self) -> None:
            """HTTPServer's would look up its own name."""
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self.socket.bind(self.server_address)

    server = Server(("127.0.0.1", settings.port), type("Fetcher", (Fetcher,), {"settings": settings}))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        serve(Settings(**json.load(file)))
    cache = subprocess.Popen(sys.argv[2:])
    signal.signal(signal.SIGTERM, lambda *_: cache.terminate())
    sys.exit(cache.wait())
