"""IPv6 addresses, links and their holders: in the output, and on a fake runtime."""

import json

import pytest
import yaml

from dnsb import LabError, testing
from dnsb.core.link import Link
from dnsb.runtime import ready
from dnsb.runtime.base import Result
from dnsb.workflow import Workflow
from tests.unit.dns_labs import content, lab_text, records
from tests.unit.fake_runtime import FakeRuntime

SIX = {"inet6": "fd00:1::/64"}


def services(compiled):
    return yaml.safe_load(compiled.output.files["docker-compose.yml"].data)["services"]


@pytest.mark.parametrize(
    ("inet6", "address"), [("fd00:1::/64", "fd00:1::10:88:0:3"), ("2001:db8::ab00/120", "2001:db8::ab03")]
)
def test_an_ipv6_address_follows_from_the_ipv4_one(compile_text, inet6, address):
    keys = {"image": "client", "environment": {"OWN": "${ip6}"}}
    compiled = compile_text(lab_text({"inet6": inet6}, a=keys, b={"image": "client", "address": ""}))
    assert [one.ip6 for one in compiled.lab.services.values()] == [address, None]
    assert services(compiled)["a"]["environment"] == {"OWN": address}
    assert "enable_ipv6" not in compiled.output.files["docker-compose.yml"].data.decode()


def test_a_lab_of_an_earlier_release_keeps_its_addresses_when_it_gets_inet6(write_lab, release, cli):
    path = write_lab("builds: {gone: {image: client}, a: {image: client}}")
    release(path)
    write_lab(
        "inet6: fd00:1::/64\nbuilds: {new: {image: client}, a: {image: client, labels: {six: '${ip6}'}}}"
    )
    assert cli(path)[0] == 0
    entry = yaml.safe_load((path.parent / "output/demo/docker-compose.yml").read_text())["services"]["a"]
    assert entry["networks"]["app_net"]["ipv4_address"] == "10.88.0.4"
    assert entry["labels"]["six"] == "fd00:1::10:88:0:4"


def test_a_name_stands_for_both_addresses_and_an_address_for_itself(compile_text):
    rules = ". master a NS a\n. master b NS ${services.b.ip6}\n. master c NS ${services.b.ip}"
    compiled = compile_text(
        lab_text(
            SIX,
            root=rules,
            a="a master www AAAA b\na master @ MX 10 b",
            b="b master x TXT x\nc master x TXT x",
            rec=". hint root\na forward a\nb stub ${services.b.ip6}",
        )
    )
    assert [line for line in records(compiled, "root", "root") if " NS " not in line] == [
        "ns-a.a. 3600 A 10.88.0.4",
        "ns-a.a. 3600 AAAA fd00:1::10:88:0:4",
        "ns-b.b. 3600 AAAA fd00:1::10:88:0:5",
        "ns-b.c. 3600 A 10.88.0.5",
    ]
    assert {"www.a. 3600 AAAA fd00:1::10:88:0:5", "b.a. 3600 AAAA fd00:1::10:88:0:5"} <= {
        *records(compiled, "a", "a")
    }
    assert content(compiled, "rec", "root.hints").splitlines()[1:] == [
        "ns-root. 3600000 IN A 10.88.0.3",
        "ns-root. 3600000 IN AAAA fd00:1::10:88:0:3",
    ]
    config = content(compiled, "rec", "named.conf")
    assert "forwarders { 10.88.0.4; fd00:1::10:88:0:4; }" in config
    assert "server-addresses { fd00:1::10:88:0:5; }" in config
    assert compiled.warnings == []


def test_a_server_behind_a_script_stays_hidden(compile_text):
    liar = {"image": "scripted", "script": "answer = lambda query: query.forward('real')"}
    compiled = compile_text(lab_text(root=". master a NS liar", liar=liar, real="a master www A 192.0.2.1"))
    assert (records(compiled, "real", "a", "NS"), compiled.warnings) == (["a. 3600 NS ns-liar.a."], [])


@pytest.mark.parametrize(
    ("written", "link", "shown"),
    [
        ({"delay": "1.5s", "jitter": "0.5 MS"}, Link(1500, 0.5), "delay 1.5s, jitter 0.5ms"),
        ({"loss": "0.1%", "rate": "1500Kbit"}, Link(0, 0, 0.1, 1.5e6), "loss 0.1%, rate 1.5mbit"),
        ({"delay": "0", "loss": "0%", "rate": "0"}, Link(), ""),
    ],
)
def test_a_links_words(written, link, shown):
    assert (Link().changed(written), str(link)) == (link, shown)


def test_a_network_helper_takes_the_services_place_on_the_network(compile_text):
    found = services(
        compile_text("""
            isolated: false
            builds:
              web: {image: nginx, link: {delay: 1s}, ports: ["8080:80"], resolver: ns, restart: always}
              ns: {image: bind, links: ["web:www"]}
              off: {image: nginx, link: {delay: 1s}, scale: 0}
        """)
    )
    web, holder = found["web"], found["_net-web"]
    assert web["network_mode"] == "service:_net-web"
    assert web["depends_on"]["_net-web"] == {"condition": "service_healthy"}
    assert web.keys().isdisjoint({"networks", "hostname", "ports", "dns"})
    assert holder["networks"] == {"app_net": {"ipv4_address": "10.88.0.3", "aliases": ["web", "demo-web"]}}
    assert [holder[key] for key in ("hostname", "ports", "dns", "restart")] == [
        "web",
        ["127.0.0.1:8080:80"],
        ["10.88.0.4"],
        "always",
    ]
    assert found["ns"]["links"] == ["_net-web:www"] and "_net-off" not in found


@pytest.fixture
def live(write_lab, monkeypatch):
    """Three services, one with a holder. `fake.links` has what each link program was told."""
    fake = FakeRuntime()
    monkeypatch.setattr("dnsb.targets.engines.connect", fake.connect)
    monkeypatch.setattr(ready, "_SETTLE_SECONDS", 0)
    monkeypatch.setattr(Workflow, "_tool_image", lambda *_: "tool")
    fake.links, fake.broken = {"_net-a": json.dumps({"delay": 5})}, set()

    def program(name):
        def run(argv):
            if argv[1] == "set" and name in fake.broken:
                return Result(1, "", "no such module")
            if argv[1] == "set":
                fake.links[name] = argv[2]
            return Result(0, fake.links.get(name, ""), "")

        return run

    fake.programs = {name: program(name) for name in ("_net-a", "b", "c")}
    path = write_lab(
        "builds: {a: {image: client, link: {delay: 5ms}}, b: {image: client}, c: {image: client}}"
    )
    with testing.started(path) as lab:
        yield lab, fake


def test_a_network_helper_is_no_service(live):
    lab, _ = live
    assert lab.running.changes.started == list(lab.running.instances()) == ["a", "b", "c"]
    assert lab.address("a") == "10.88.0.3"


def test_a_service_follows_a_network_helper_that_has_stopped(live):
    lab, fake = live
    fake.change("_net-a", state="exited", health=None, exit_code=137)
    assert lab.update().recreated == ["a"]


def test_a_change_that_fails_on_one_service_is_undone_on_all(live):
    lab, fake = live
    fake.broken = {"c"}
    with pytest.raises(LabError, match="(?s)link of 'c'.*no such module"):
        lab.link("*", loss="5%")
    assert (lab.links(), fake.helpers("link")) == ({"a": {"delay": "5ms"}}, {})


def test_a_glob_of_peers_leaves_the_service_itself_out(live):
    lab, _ = live
    lab.link("b", cut="*")
    assert lab.links()["b"] == {"cut": ["a", "c"]}
    with pytest.raises(LabError, match="cannot be cut from itself"):
        lab.link("b", cut="b")


def test_flush_refuses_what_it_cannot_empty(write_lab, monkeypatch):
    monkeypatch.setattr("dnsb.targets.engines.connect", FakeRuntime().connect)
    own = {"behavior": ". forward a", "command": "named -g"}
    with testing.started(
        write_lab(lab_text(a={"ref": "std:recursor"}, own=own, ns="test master a TXT a"))
    ) as lab:
        assert lab.flush("a") == ["a"]
        for nodes, message in {(): "cannot empty the cache of 'own'", ("ns",): "'ns' has no cache"}.items():
            with pytest.raises(LabError, match=message):
                lab.flush(*nodes)
