"""What a lab's `isolated` and a service's `ports` come to in the output. No lab here is started."""

import pytest
import yaml

from dnsb.core.problems import LabError


def compose_of(compiled, file="docker-compose.yml"):
    return yaml.safe_load(compiled.output.files[file].data)


@pytest.mark.parametrize(
    ("top", "sealed"),
    [("", True), ("isolated: false", False), ("compat: DNSB", False), ("compat: DNSB\nisolated: true", True)],
)
def test_a_lab_is_sealed_unless_it_asks(compile_text, top, sealed):
    networks = compose_of(compile_text(f"{top}\nbuilds: {{a: {{image: client}}}}"))["networks"]
    assert networks["app_net"].get("internal", False) is sealed


FORMS = [
    ("80", "127.0.0.1::80", "80/tcp"),
    ("'8080:80'", "127.0.0.1:8080:80", "80/tcp"),
    ("':8080:80'", "127.0.0.1:8080:80", "80/tcp"),
    ("53:53/UDP", "127.0.0.1:53:53/udp", "53/udp"),
    ("3000-3002", "127.0.0.1::3000-3002", "3000-3002/tcp"),
    ("81-82:91-92/udp", "127.0.0.1:81-82:91-92/udp", "91-92/udp"),
    ("8000-8010:80", "127.0.0.1:8000-8010:80", "80/tcp"),
    ("0.0.0.0:81:80", "0.0.0.0:81:80", "80/tcp"),
    ("'[::1]:81:80'", "[::1]:81:80", "80/tcp"),
    ("{target: 53, published: 54, protocol: udp, mode: host}", "127.0.0.1:54:53/udp", "53/udp"),
    ("{target: 80, name: web}", {"target": 80, "name": "web", "host_ip": "127.0.0.1"}, "80/tcp"),
    ("{target: 80, host_ip: 10.0.0.1}", {"target": 80, "host_ip": "10.0.0.1"}, "80/tcp"),
]


@pytest.mark.parametrize(("written", "printed", "forwarded"), FORMS)
def test_a_port_without_an_address_is_on_the_loopback(compile_text, written, printed, forwarded):
    builds = f"""
builds:
  a: {{image: nginx, ports: [{written}]}}
"""
    assert compose_of(compile_text(f"isolated: false{builds}"))["services"]["a"]["ports"] == [printed]
    out = builds.replace("ports: [", "isolated: false, compose: {ports: [").replace("]}\n", "]}}\n")
    services = compose_of(compile_text(out))["services"]
    assert (list(services), services["a"]["ports"]) == (["a"], [printed])
    services = compose_of(compile_text(builds))["services"]
    assert "ports" not in services["a"] and list(services["a"]["networks"]) == ["app_net"]
    assert services["_ports-a"]["ports"] == [printed]
    assert services["_ports-a"]["command"][1:] == ["10.88.0.3", forwarded]


def test_a_forwarder_starts_when_its_service_does(compile_text):
    services = compose_of(
        compile_text("""
            builds:
              a: {image: nginx, ports: [80], profiles: [extra], restart: always}
              never: {image: nginx, ports: [80], scale: 0}
        """)
    )["services"]
    assert (services["_ports-a"]["profiles"], services["_ports-a"]["restart"]) == (["extra"], "always")
    assert "_ports-a" in services["a"]["depends_on"] and "_ports-never" not in services


def test_a_forwarder_keeps_its_address_and_gives_way_to_a_service(write_lab, cli, tmp_path):
    def addresses(builds):
        assert cli(write_lab(f"gateway: 10.88.0.254\nbuilds: {{{builds}}}"))[0] == 0
        services = yaml.safe_load((tmp_path / "output/demo/docker-compose.yml").read_text())["services"]
        return {
            name: entry["networks"]["app_net"]["ipv4_address"].removeprefix("10.88.0.")
            for name, entry in services.items()
            if "networks" in entry
        }

    a, b = "a: {image: nginx, ports: [80]}", "b: {image: nginx, ports: [80]}"
    assert addresses(a) == {"a": "3", "_ports-a": "253"}
    assert addresses(f"{b}, {a}") == {"a": "3", "b": "4", "_ports-a": "253", "_ports-b": "252"}
    taken = addresses(f"{b}, {a}, c: {{image: nginx, address: 10.88.0.253}}")
    assert (taken["c"], taken["_ports-a"], taken["_ports-b"]) == ("253", "251", "252")


def test_a_forwarder_runs_on_its_services_machine(compile_text):
    compiled = compile_text("""
        machines: {one: {engine: first}, two: {engine: second}}
        builds: {a: {image: nginx, ports: [80], machine: two}, b: {image: nginx, machine: one}}
    """)
    part = compose_of(compiled, "docker-compose.two.yml")
    assert "_ports-a" in part["services"] and set(part["networks"]) == {"app_net", "dnsb_way_out"}
    assert set(compose_of(compiled, "docker-compose.one.yml")["networks"]) == {"app_net"}


@pytest.mark.parametrize(("top", "port"), [("", "127.0.0.1:81:80"), ("isolated: false", "81:80")])
def test_ports_cannot_come_in_unseen_through_extends(compile_text, top, port):
    lab = f"{top}\nbuilds: {{a: {{image: nginx, extends: {{file: base.yml, service: base}}}}}}"
    with pytest.raises(LabError, match="has 'ports', which dnsb must see"):
        compile_text(lab, {"base.yml": f"services: {{base: {{ports: ['{port}']}}}}"})
