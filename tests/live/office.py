"""An office's proxy that wants a login. Behind it lie private sources, whose names nothing else resolves."""

from __future__ import annotations

import io
import urllib.error
import urllib.request
import zipfile
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit

PROXY_LOGIN = "alice:proxy-Pa55word"
MIRROR_LOGIN = "reader:mirror-Pa55word"
INDEX_LOGIN = "index-T0ken"
PATH_TOKEN, QUERY_TOKEN = "path-T0ken-123", "query-T0ken"
SECRETS = (b"Pa55word", b"T0ken")
_MOVES = {"near": "../repo/./here", "rooted": "/elsewhere/here", "far": "http://cdn.mock.test/here"}


def wheel(name: str) -> bytes:
    buffer, info = io.BytesIO(), f"{name}-1.0.dist-info"
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(f"{name}.py", "")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return buffer.getvalue()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _has(self, header, login):
        return self.headers[header] == f"Basic {b64encode(login.encode()).decode()}"

    def _say(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def do_CONNECT(self):
        """The far end of any tunnel is this mock, without TLS."""
        self.server.asked.append(f"CONNECT {self.path}")
        self.send_response(200 if self._has("Proxy-Authorization", PROXY_LOGIN) else 407)
        self.end_headers()
        self.close_connection = False

    def do_GET(self):
        url = urlsplit(self.path)
        self.server.asked.append(self.path)
        kind, name = (url.hostname or "").partition(".")[0], url.path.rpartition("/")[2]
        login = {"mirror": MIRROR_LOGIN, "git": MIRROR_LOGIN, "index": f"{INDEX_LOGIN}:"}.get(kind)
        if not url.hostname:
            self._say(200, b"direct")
        elif not self._has("Proxy-Authorization", PROXY_LOGIN):
            self._say(407, Proxy_Authenticate='Basic realm="office"')
        elif not url.hostname.endswith(".mock.test"):
            self._say(502)
        elif login and not self._has("Authorization", login):
            self._say(401, WWW_Authenticate='Basic realm="private"')
        elif kind == "mirror":
            self._say(*self._from_debian(url.path))
        elif kind == "index" and name:
            self._say(200, wheel(name.partition("-")[0]))
        elif kind == "index":
            file = f"{url.path.split('/')[-2]}-1.0-py3-none-any.whl"
            self._say(200, f'<a href="{file}">{file}</a>'.encode(), Content_Type="text/html")
        elif kind == "git":
            file = self.server.folder / url.path.lstrip("/")
            self._say(*((200, file.read_bytes()) if file.is_file() else (404,)))
        elif kind == "files":
            is_known = PATH_TOKEN in url.path and QUERY_TOKEN in url.query
            self._say(*((200, wheel(name.partition("-")[0])) if is_known else (403,)))
        elif name in _MOVES:
            self._say(302, Location=_MOVES[name])
        else:
            self._say(200, f"{kind}{url.path}".encode())

    do_HEAD = do_GET

    def _from_debian(self, path):
        try:
            with urllib.request.urlopen(f"http://deb.debian.org{path}", timeout=120) as answer:
                return 200, answer.read()
        except urllib.error.HTTPError as failure:
            return failure.code, b""


class Office(ThreadingHTTPServer):
    def __init__(self, address: str, folder: Path | None = None) -> None:
        """`folder` has the repositories of git.mock.test."""
        super().__init__((address, 0), _Handler)
        self.folder = folder
        self.asked: list[str] = []
        self.address = f"{address}:{self.server_port}"
        self.url = f"http://{PROXY_LOGIN}@{self.address}"
        Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
