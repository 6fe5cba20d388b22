"""On subnets, the user's lines on where to listen and whom to let in stay as written."""

import json
from types import SimpleNamespace

import pytest

MAINS = {"bind": "named.conf", "unbound": "unbound.conf", "nsd": "nsd.conf", "knot": "knot.conf"}


@pytest.fixture
def built(tmp_path, cli):
    """The config as a server with two addresses gets it, and the build's warnings."""

    def built(software, config):
        server = {
            "image": software,
            "subnets": "site",
            "address": ["192.0.2.1", "192.0.2.2"],
            "files": {f"/etc/{software}/{MAINS[software]}": config},
        }
        lab = {
            "name": "x",
            "inet": "10.9.0.0/24",
            "subnets": {"site": "192.0.2.0/24"},
            "builds": {"ns": server},
        }
        (tmp_path / "lab.yml").write_text(json.dumps(lab))
        status, _, warned = cli("build", str(tmp_path / "lab.yml"), "-o", str(tmp_path / "out"))
        assert status == 0, warned
        paths = (path for path in (tmp_path / "out").rglob("*.conf") if "dnsb/subnets" not in str(path))
        return SimpleNamespace(
            text=" ".join(" ".join(path.read_text() for path in paths).split()), warned=warned
        )

    return built


LINES = {
    "bind": "options {{ listen-on {{ {0}; }}; query-source address {0}; }};",
    "unbound": "server:\n interface: {0}\n outgoing-interface: {0}\n access-control: 10.0.0.0/8 allow\n",
    "nsd": "server:\n ip-address: {0}\npattern:\n name: p\n outgoing-interface: {0}\n",
    "knot": "server:\n  listen: {0}\nremote:\n  - id: r\n    via: {0}\n",
}


@pytest.mark.parametrize("software", LINES)
@pytest.mark.parametrize("address", ["192.0.2.2", "192.0.2.9"])
def test_only_the_loopback_is_added(built, software, address):
    config = built(software, LINES[software].format(address))
    assert config.text.count(address) == 2 and "127.0.0.1" in config.text
    assert (
        "192.0.2.1" not in config.text and "192.0.2.0/24" not in config.text and " 0.0.0.0" not in config.text
    )
    if address == "192.0.2.9":
        assert "'ns' does not have the address 192.0.2.9" in config.warned
        assert "listens on no address of 'ns'" in config.warned
    else:
        assert "warning" not in config.warned


@pytest.mark.parametrize(
    ("software", "config"),
    [
        ("bind", "options { port 5353; };"),
        ("unbound", "server:\n verbosity: 1\n"),
        ("nsd", "server:\n port: 5353\n"),
        ("knot", "server:\n  nsid: a\n"),
    ],
)
def test_a_server_that_the_lab_cannot_ask_gets_a_warning_and_no_listener(built, software, config):
    config = built(software, config)
    assert "listens on no address of 'ns' at port 53" in config.warned
    assert "192.0.2.1@53 " not in f"{config.text} " and "{ 192.0.2.1" not in config.text


@pytest.mark.parametrize(("software", "key"), [("unbound", "interface"), ("nsd", "ip-address")])
def test_a_wildcard_that_would_reply_from_the_wrong_address_is_spelled_out(built, software, key):
    config = built(software, f"server:\n {key}: 0.0.0.0\n")
    assert f"{key}: 127.0.0.1 {key}: 192.0.2.1 {key}: 192.0.2.2" in config.text
    assert "has several addresses" in config.warned


def test_unbounds_interface_is_the_subnet(built):
    config = built("unbound", "server:\n interface: eth0@53\n interface-action: eth0@53 allow\n")
    assert "interface: site@53 interface-action: site@53 allow" in config.text and not config.warned
