"""The program through which the package cache fetches, run here against a source on the loopback."""

import runpy
from contextlib import closing
from http.client import HTTPConnection, IncompleteRead
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest

from dnsb.core.paths import TEMPLATES

fetcher = SimpleNamespace(**runpy.run_path(str(TEMPLATES / "package_cache/image/fetcher.py")))
ANSWERS = {
    "/repo/chunked": "200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n",
    "/repo/to-the-end": "200 OK\r\n\r\nab",
    "/repo/closes": "200 OK\r\nContent-Length: 2\r\n\r\nab",
    "/repo/short": "200 OK\r\nContent-Length: 9\r\n\r\nab",
    "/repo/short-chunks": "200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n",
    "/repo/loop": "302 Found\r\nLocation: loop\r\n\r\n",
    "/repo/port": "302 Found\r\nLocation: http://127.0.0.1:1/\r\n\r\n",
    "/repo/file": "302 Found\r\nLocation: file:///nothing\r\n\r\n",
    "/repo/a.deb": "302 Found\r\nLocation: /login\r\n\r\n",
    "/login": "200 OK\r\nContent-Type: text/html\r\n\r\nab",
}


def settings(*sources, direct=""):
    return fetcher.Settings(0, list(sources), True, {"http": "http://proxy.test"} if direct else {}, direct)


@pytest.fixture(scope="module")
def get():
    class Source(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(f"HTTP/1.1 {ANSWERS[self.path]}".encode())

    source = ThreadingHTTPServer(("127.0.0.1", 0), Source)
    Thread(target=source.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{source.server_port}/repo"
    server = fetcher.serve(settings(url))

    def get(*names):
        with closing(HTTPConnection(*server.socket.getsockname(), timeout=10)) as connection:
            for name in names:
                connection.request("GET", f"{url}/{name}")
                answer = connection.getresponse()
                yield answer.read().decode() or f"{answer.status} {answer.reason}"

    yield lambda *names: list(get(*names))
    for each in (server, source):
        each.shutdown()
        each.server_close()


def test_one_connection_serves_any_kind_of_answer(get):
    assert get("chunked", "to-the-end", "closes", "closes") == ["ab"] * 4


@pytest.mark.parametrize("name", ["short", "short-chunks"])
def test_a_file_that_is_cut_short_does_not_pass_for_whole(get, name):
    with pytest.raises(IncompleteRead):
        get(name)


def test_redirects_that_lead_to_no_package(get):
    assert get("loop", "a.deb", "port") == [
        "502 Too many redirects",
        "502 Redirected to a web page",
        "403 Redirected to http://127.0.0.1:1, which package_sources lacks",
    ]
    assert get("file")[0].startswith("403")


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://a.test/y", True),
        ("http://cdn.a.test/", True),
        ("http://aa.test/", False),
        ("http://a.test:22/", False),
    ],
)
def test_a_named_host_stands_for_the_names_below_it_and_the_usual_ports(url, allowed):
    assert settings("http://a.test/x").allows(fetcher.Origin.of(url)) is allowed


def test_a_login_goes_only_below_its_own_url():
    known = settings("http://u:p@a.test/x", "https://u:p@b.test/x")
    urls = (
        "http://a.test/x/1",
        "https://a.test/x/1",
        "http://a.test/xy",
        "http://c.a.test/x/1",
        "http://b.test/x/1",
    )
    assert [bool(known.login_for(url)) for url in urls] == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("direct", "host", "proxied"),
    [
        ("*", "a.test", False),
        ("b, *.A.test", "m.a.test", False),
        ("a.test:80", "a.test", False),
        ("10.0.0.0/8", "10.1.2.3", False),
        ("a.test:81,.aa.test,,10.0.0.0/8", "a.test", True),
    ],
)
def test_no_proxy(direct, host, proxied):
    assert bool(settings(direct=direct).proxy_for(fetcher.Origin.of(f"http://{host}"))) is proxied
