"""The fitting of NSD's and Knot's configs."""

import json

import pytest

from dnsb.images.dns.config import knot_parser, nsd_parser
from dnsb.pipeline import compile_lab

MAINS = {"bind": "named.conf", "unbound": "unbound.conf", "nsd": "nsd.conf", "knot": "knot.conf"}


@pytest.fixture
def fitted(tmp_path, cli):
    """The config as the server gets it. The server is at .5."""

    def fitted(software, config, **keys):
        main = f"/etc/{software}/{MAINS[software]}"
        server = {
            "image": software,
            "address": "10.9.0.5",
            "files": {main: config},
            **keys,
        }
        builds = {"ns": server}
        (tmp_path / "lab.yml").write_text(json.dumps({"name": "x", "inet": "10.9.0.0/24", "builds": builds}))
        compile_lab(tmp_path / "lab.yml")
        assert cli("build", str(tmp_path / "lab.yml"), "-o", str(tmp_path / "out"))[0] == 0
        texts = (path.read_text() for path in (tmp_path / "out").rglob(MAINS[software]) if path.is_file())
        return " ".join(" ".join(texts).split())

    return fitted


def test_lab_access_opens_each_list_that_allows_anyone(fitted):
    lists = "allow-query {192.0.2.0/24;}; allow-recursion { none; }; blackhole { 10/8; };"
    config = fitted("bind", f"options {{ {lists} }};", lab_access=True)
    assert "allow-query { { 10.9.0.0/24; }; 192.0.2.0/24;};" in config
    assert "allow-recursion { none; };" in config
    assert "blackhole { !{ 10.9.0.0/24; }; 10/8; };" in config


def test_a_server_listens_at_its_own_address_and_its_own_ports(fitted):
    nsd = fitted(
        "nsd", "server:\n ip-address: 192.0.2.1@5353\n ip-address: em0@5353\n ip-address: 1.2.3.400\n"
    )
    assert "server: ip-address: 10.9.0.5@5353 ip-address: 1.2.3.400 server:" in nsd
    assert "ip-address: 127.0.0.1@53 ip-address: 10.9.0.5@53" in nsd
    knot = fitted("knot", "server:\n  listen: [ 192.0.2.1@53, 2001:db8::1@53, ::@53 ] # all\n")
    assert "listen: [10.9.0.5@53] # all" in knot and "automatic-acl" not in knot


def test_the_files_of_nsds_zones():
    text = (
        'server: zonesdir: /z\npattern: name: p zonefile: "%z/%1/%s"\nzone: name: a.test include-pattern: p'
    )
    conf = nsd_parser.NsdConf(nsd_parser.read("nsd.conf", text, lambda include: None))
    assert [zone.file for zone in conf.zones("# list\nadd b.example p\n")] == [
        "/z/test/a/a.test",
        "/z/example/b/b.example",
    ]


def test_the_files_of_knots_zones():
    text = (
        'template:\r\n  - id: default\r\n    storage: /z\r\n  - id: t\r\n    file: "%l[0]/%c[0-1]/%s.db"\r\n'
        'zone:\r\n  - domain: A.test.\r\n# - domain: off\r\n  - domain: "bc.test" # x\r\n    template: t\r\n'
    )
    files = [zone.file for zone in knot_parser.KnotConf(knot_parser.read("knot.conf", text)).zones()]
    assert files == ["/z/a.test.zone", "/var/lib/knot/test/bc/bc.test.db"]


@pytest.mark.parametrize("primary", ["10.9.0.9", "10.9.0.10"])
def test_a_secondary_starts_without_its_last_copy(tmp_path, cli, primary):
    (tmp_path / "nsd").mkdir()
    (tmp_path / "nsd/nsd.conf").write_text(
        f"zone: name: a.test zonefile: last request-xfr: {primary} NOKEY\n"
    )
    for name in ("last", "other"):
        (tmp_path / "nsd" / name).write_text("@ SOA a b 1 1 1 1 1\n")
    builds = {
        "ns": {"image": "nsd", "volumes": ["./nsd:/etc/nsd"]},
        "p": {"image": "client", "address": "10.9.0.9"},
    }
    (tmp_path / "lab.yml").write_text(json.dumps({"name": "x", "inet": "10.9.0.0/24", "builds": builds}))
    assert cli("build", str(tmp_path / "lab.yml"), "-o", str(tmp_path / "out"))[0] == 0
    assert {"last", "other"} & {path.name for path in (tmp_path / "out").rglob("*")} == {"other"}
