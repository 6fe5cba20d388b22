"""A lab that does not say `isolated` is sealed, and still publishes its ports. The tests follow on."""

import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dns.message
import dns.query
import pytest

from tests.live.engines import run
from tests.live.helpers import compose, edit, eventually, run_dnsb
from tests.live.way_out import assert_no_way_out

# Sends back all that it got, once the client has closed its half.
ECHO = (
    "$s = IO::Socket::INET->new(LocalPort => 7, Listen => 9, ReuseAddr => 1); "
    "while ($c = $s->accept) { print $c join q(), <$c>; close $c }"
)
LAB = f"""
    name: sealed-ports
    inet: 10.122.101.0/24
    networks: {{back: {{ipam: {{config: [{{subnet: 10.122.102.0/24}}]}}}}}}
    builds:
      ns:
        image: bind
        behavior: shop.test master www A 192.0.2.80
        ports: ["25301:53/udp", {{target: 53, published: 25301}}]
      slow:
        image: bind
        behavior: shop.test master www A 192.0.2.81
        link: {{delay: 1ms}}
        compose: {{ports: ["25302-25304:52-54/udp"]}}
      echo: &echo
        image: client
        address: ""
        command: [perl, -MIO::Socket::INET, -e, {json.dumps(ECHO)}]
        ports: [7]
      apart: {{<<: *echo, address: null, networks: !override {{back: {{ipv4_address: 10.122.102.2}}}}}}
      pc: {{image: client}}
      recursor: {{image: unbound, ref: std:recursor}}
    checks:
      - {{run: "true", node: [ns, slow, echo]}}
"""


@pytest.fixture(scope="module")
def lab(place_lab):
    path = place_lab(LAB)
    run_dnsb("up", path, check=True)
    return path


def www(port, ask=dns.query.udp):
    try:
        reply = ask(dns.message.make_query("www.shop.test", "A"), "127.0.0.1", 2, port)
    except (OSError, EOFError, dns.exception.Timeout):
        return None
    return str(reply.answer[0][0])


def rows(lab):
    return {row["service"]: row for row in json.loads(run_dnsb("ps", lab, "--json", check=True).stdout)}


def echoed(lab, service, data=b"hello"):
    (published,) = rows(lab)[service]["ports"]
    with socket.create_connection(("127.0.0.1", int(published.partition("-")[0])), 10) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


def inspect(service):
    return json.loads(run("docker", "inspect", f"sealed-ports-{service}"))[0]


def assert_published(lab):
    eventually(lambda: [www(25301), www(25301, dns.query.tcp)], ["192.0.2.80"] * 2, 20)
    eventually(lambda: www(25303), "192.0.2.81", 20)
    assert echoed(lab, "echo") == echoed(lab, "apart") == b"hello"


def test_each_form_of_port_leads_to_its_service(lab):
    assert_published(lab)
    data = bytes(range(256)) * 20_000
    assert echoed(lab, "echo", data) == data
    with ThreadPoolExecutor(20) as pool:
        assert set(pool.map(www, [25301] * 200)) == {"192.0.2.80"}


def test_ports_are_on_the_loopback_alone_and_ps_shows_them_as_the_services(lab):
    bindings = inspect("_ports-ns")["NetworkSettings"]["Ports"].values()
    assert [binding["HostIp"] for port in bindings for binding in port] == ["127.0.0.1"] * 2
    shown = rows(lab)
    assert set(shown) == {"ns", "slow", "echo", "apart", "pc", "recursor"}
    assert (shown["ns"]["address"], shown["ns"]["ports"]) == (
        "10.122.101.3",
        ["25301->53/tcp", "25301->53/udp"],
    )
    assert shown["slow"]["address"] == "10.122.101.4" and "25303->53/udp" in shown["slow"]["ports"]
    assert shown["slow"]["link"]["delay"]


def test_the_forwarder_is_no_way_out(lab):
    assert list(inspect("ns")["NetworkSettings"]["Networks"]) == ["sealed-ports_app_net"]
    assert run("docker", "network", "inspect", "-f", "{{.Internal}}", "sealed-ports_app_net") == "true\n"
    assert_no_way_out(partial(run, "docker"), "sealed-ports", "ns", "pc")


def test_ports_outlast_a_test_and_a_new_container(lab):
    before = {name: inspect(name)["Id"] for name in ("ns", "_ports-ns")}
    assert "1 check passed" in run_dnsb("test", lab, check=True).stdout
    assert_published(lab)
    assert json.loads(run_dnsb("up", lab, "--json", check=True).stdout)["reasons"] == {}
    edit(lab, "A 192.0.2.80", "A 192.0.2.80\n    environment: [A=1]")
    run_dnsb("up", lab, check=True)
    assert [inspect(name)["Id"] == key for name, key in before.items()] == [False, True]
    assert_published(lab)


@pytest.mark.full
def test_a_changed_port_is_tested_beside_the_old_one_and_then_replaces_it(lab):
    edit(lab, "25301:53/udp", "25305:53/udp")
    run_dnsb("test", lab, check=True)
    assert (www(25301), www(25305)) == ("192.0.2.80", None)
    run_dnsb("up", lab, check=True)
    assert (www(25301), www(25305)) == (None, "192.0.2.80")
    edit(lab, "25305:53/udp", "25301:53/udp")


@pytest.mark.parametrize("old", [False, pytest.param(True, marks=pytest.mark.full)], ids=["current", "1.29"])
def test_plain_compose_publishes_them(lab, old):
    if old and not shutil.which("docker-compose"):
        pytest.skip("docker-compose 1.29 is not installed")
    project, program = lab.parent / "output/sealed-ports", ["docker-compose"] if old else None
    run_dnsb("down", lab, check=True)
    run_dnsb(lab, check=True)
    compose(project, "up", "-d", "ns", program=program)
    eventually(lambda: www(25301), "192.0.2.80", 20)
    compose(project, "up", "-d", "--force-recreate", program=program)
    assert_published(lab)


def test_a_failure_that_the_seal_causes_says_what_to_write(lab):
    """The recursor has no root, and the lab drops what is sent to an outside address."""
    run_dnsb("up", lab, check=True)
    assert "'recursor' has no root server" in run_dnsb("dig", lab, "a.example", "--via", "recursor").stderr
    checks = """{dns: a.example, via: recursor, wait: 0}
  - {run: ping -c1 -W1 192.0.2.1, node: pc}"""
    edit(lab, '{run: "true", node: [ns, slow, echo]}', checks)
    said = run_dnsb("test", lab, "--reuse").stdout
    assert "hint: 'recursor' has no root server" in said and "hint: 'pc' reaches no outside host" in said
    dying = "command: [ping, a.example], healthcheck: {test: 'false', interval: 30s}"
    edit(lab, "pc: {image: client}", f"pc: {{image: client, {dying}}}")
    said = run_dnsb("up", lab).stderr
    assert "the service 'pc' exited" in said and "give it 'isolated: false', at " in said
