"""What a lab with `machines` builds."""

import json
from collections import Counter
from ipaddress import ip_address, ip_network
from pathlib import Path

import pytest
import yaml

from dnsb.core.options import Options
from dnsb.core.problems import LabError
from dnsb.pipeline import compile_lab
from tests.unit.projects import build, snapshot

PROJECT = Path("output/demo")


def machines(names="one two"):
    return f"machines: {json.dumps({name: {'engine': f'unix:///none/{name}'} for name in names.split()})}\n"


@pytest.fixture
def place(write_lab):
    """Builds, and returns each service's machine."""

    def place(builds, names="one two", more="", files=None):
        place.built = build(write_lab(f"builds: {builds}\n{machines(names)}{more}", files), force=True)
        return {name: service.machine for name, service in place.built.compiled.lab.services.items()}

    return place


def warnings(place):
    return [warning.message for warning in place.built.warnings]


def part(machine):
    return yaml.safe_load((PROJECT / f"docker-compose.{machine}.yml").read_text())


def test_copies_land_on_all_machines_even_a_full_one(place):
    found = place(
        "{big: {image: client, count: 9, machine: one}, pc: {image: client, count: 3}}", "one two three"
    )
    assert {found[f"big-{number}"] for number in range(1, 10)} == {"one"}
    assert {found["pc-1"], found["pc-2"], found["pc-3"]} == {"one", "two", "three"}


def test_services_are_spread_by_memory_and_not_by_number(place):
    found = place("{a: {image: client}, b: {image: client}, web: {image: salt, ref: std:masterless}}")
    assert found == {"web": "one", "a": "two", "b": "two"}


def test_a_new_service_or_machine_moves_nothing(place):
    before = place("{pc: {image: client, count: 4}}")
    assert Counter(before.values()) == {"one": 2, "two": 2}
    after = place("{ns: {image: bind}, pc: {image: client, count: 5}}", "new two one")
    assert after == before | {"ns": "new", "pc-5": "new"}
    assert warnings(place) == []


def test_a_service_that_comes_back_has_its_machine_again(place):
    before = place("{a: {image: client}, b: {image: client}}")
    place("{c: {image: client}}")
    assert place("{b: {image: client}}") == {"b": before["b"]} == {"b": "two"}


def test_only_the_services_of_a_removed_machine_move(place):
    before = place("{pc: {image: client, count: 3}}", "one two three")
    assert place("{pc: {image: client, count: 3}}") == before | {"pc-3": "one"}
    assert warnings(place) == ["these move to another machine, without their disks: pc-3"]
    assert not (PROJECT / "docker-compose.three.yml").exists()


def test_machine_moves_a_service(place):
    assert place("{a: {image: client}}") == {"a": "one"}
    assert place("{a: {image: client, machine: two}}") == {"a": "two"}
    assert warnings(place) == []


@pytest.mark.parametrize(
    ("first", "second", "more", "why"),
    [
        ("", "pid: 'service:a'", "", "'pid'"),
        ("", "volumes_from: [a]", "", "'volumes_from'"),
        ("volumes: ['data:/x']", "volumes: ['data:/y']", "volumes: {data: {}}\n", "the volume 'data'"),
        (
            "networks: [side]",
            "networks: [side]",
            "networks: {side: {internal: true}}\n",
            "the network 'side'",
        ),
    ],
)
def test_services_that_share_what_one_engine_holds_stay_together(place, first, second, more, why):
    builds = "{{a: {{image: client, machine: two, {}}}, b: {{image: client, {}}}}}".format
    assert place(builds(first, second), more=more) == {"a": "two", "b": "two"}
    with pytest.raises(LabError, match=f"'b' and 'a' must be on one machine, because of {why}"):
        place(builds(first, f"machine: one, {second}"), more=more)


def test_copies_that_cannot_be_spread_give_a_warning(place):
    found = place("{pc: {image: client, count: 2, volumes: ['data:/x']}}", more="volumes: {data: {}}\n")
    assert set(found.values()) == {"one"}
    assert warnings(place) == ["pc-1, pc-2 are not spread over the machines, because of the volume 'data'"]


def test_each_machine_has_a_project_on_one_overlay(place):
    place(
        "{a: {image: bind, machine: one}, b: {image: bind, machine: two}, "
        "c: {image: client, machine: two, depends_on: [a, b]}}",
        more="isolated: true\n",
    )
    one, two = part("one"), part("two")
    assert [[name for name in each["services"] if len(name) == 1] for each in (one, two)] == [
        ["a"],
        ["b", "c"],
    ]
    assert one["networks"] == two["networks"] == {"app_net": {"external": True, "name": "demo_app_net"}}
    assert two["services"]["c"]["networks"]["app_net"]["ipv4_address"] == "10.88.0.5"
    assert two["services"]["c"]["depends_on"].keys() & {"a", "b"} == {"b"}
    assert list(place.built.compiled.output.wanted.containers["c"].waits) == ["a", "b"]
    overlay = json.loads((PROJECT / "_machines.json").read_text())["overlay"]
    assert (overlay["driver"], overlay["internal"]) == ("overlay", True)


def test_swarm_has_addresses_of_its_own_for_every_machine(place):
    place("{pc: {image: client, count: 150}}", " ".join(f"m{number}" for number in range(25)))
    (pool,) = json.loads((PROJECT / "_machines.json").read_text())["overlay"]["ipam"]["config"]
    block = ip_network(pool["ip_range"])
    assert block.num_addresses > 25
    assert not any(ip_address(one.rip) in block for one in place.built.compiled.lab.services.values())


def test_one_machine_has_a_bridge(place):
    place("{a: {image: client}}", "one")
    assert part("one")["networks"]["app_net"]["driver"] == "bridge"


def test_generated_configs_are_those_of_one_engine(write_lab, place):
    builds = "{ns: {image: bind, behavior: test master www A pc}, pc: {image: client, resolver: ns}}"
    build(write_lab(f"builds: {builds}"))
    alone = snapshot(PROJECT)
    place(builds)
    assert snapshot(PROJECT / "ns") == {path[3:]: one for path, one in alone.items() if path[:3] == "ns/"}
    build(write_lab(f"builds: {builds}"))
    assert snapshot(PROJECT) == alone


def test_machine_without_machines_is_reported(write_lab):
    (warning,) = build(write_lab("builds: {a: {image: client, machine: one}}")).warnings
    assert warning.message == "'machine' does nothing, since the lab has no 'machines'"


@pytest.mark.parametrize(
    ("text", "message", "marked"),
    [
        ("builds: {a: {image: client, machine: tow}}", "no machine named 'tow'", "tow"),
        ("inet6: fd00:88::/64", "IPv6 does not work across machines", "inet6"),
        ("networks: {app_net: {driver: macvlan}}", "across machines, 'app_net' is an overlay", "macvlan"),
        ("builds: {a: {image: client, mounts: ['./data:/data']}}", "'a' may write to a mount", "./data"),
        ("inet: 10.88.0.0/30", "is too small", "10.88.0.0/30"),
        ("machines: {one: {}}", "engine", "one"),
        ("machines: {one: {engine: 'lab@host'}}", "such as ssh://lab@host-a", "lab@host"),
        ("machines: {one: {engine: '-oProxy'}}", "such as ssh://lab@host-a", "-oProxy"),
        ("machines: {one: {engine: a}, two: {engine: a}}", "'one' and 'two' have the same engine", "a}}"),
        ("machines: {one: {engine: a}, ONE: {engine: b}}", "differ only in case", "ONE"),
        ("machines: {../up: {engine: a}}", "a machine's name must be", "../up"),
        ("machines: {override: {engine: a}}", "is reserved", "override"),
    ],
)
def test_what_cannot_work_is_a_located_error(cli, write_lab, text, message, marked):
    rest = {"machines": machines(), "builds": "builds: {a: {image: client}}\n"}
    rest.pop(text.partition(":")[0], None)
    status, _, said = cli(write_lab(f"{text}\n{''.join(rest.values())}", {"data/file": ""}))
    assert status == 1 and message in said, said
    _, line, column, _ = said.split(":", 3)
    assert line == "1" and marked in text[int(column) - 1 :][: len(marked) + 1], said
    assert not PROJECT.exists()


def test_plain_compose_is_not_offered(cli, write_lab):
    _, said, _ = cli(write_lab(f"builds: {{a: {{image: client}}}}\n{machines()}"))
    assert "dnsb up" in said and "docker compose" not in said


def test_5000_minions_fit_on_25_machines(write_lab):
    builds = "{salt: {image: salt, ref: std:master}, web: {image: salt, ref: std:minion, count: 5000}}"
    names = " ".join(f"m{number}" for number in range(25))
    compiled = compile_lab(write_lab(f"inet: 10.96.0.0/19\nbuilds: {builds}\n{machines(names)}"), Options())
    shares = Counter(service.machine for service in compiled.lab.services.values())
    assert (len(shares), min(shares.values()), max(shares.values())) == (25, 199, 201)
    assert all(f"docker-compose.{name}.yml" in compiled.output.files for name in shares)
