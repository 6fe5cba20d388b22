from ipaddress import ip_address, ip_network

import pytest

from dnsb.builder import build_lab
from dnsb.core.options import Options
from tests.unit.projects import compose_in


@pytest.fixture
def plan(write_lab):
    """Builds services given as `name` or `name=address`, and returns the last number of each address."""

    def build(services, inet="10.88.0.0/24"):
        pairs = [service.partition("=") for service in services.split()]
        lines = [f"  {name}: {{image: client, address: {address or 'null'}}}\n" for name, _, address in pairs]
        build.last = build_lab(write_lab(f"inet: {inet}\nbuilds:\n{''.join(lines)}"), Options(force=True))
        found = build.last.compiled.lab.services.values()
        return {service.name: service.rip and int(service.rip.rpartition(".")[2]) for service in found}

    return build


def test_static_addresses_are_reserved_and_the_rest_count_up_from_three(plan):
    assert plan("a b c=10.88.0.4 d=10.88.0.2") == {"a": 3, "b": 5, "c": 4, "d": 2}


def test_addresses_survive_adding_removing_and_reordering(plan):
    assert plan("a b c") == {"a": 3, "b": 4, "c": 5}
    assert plan("new c a") == {"new": 6, "c": 5, "a": 3}
    assert plan("b new") == {"b": 4, "new": 6}


def test_a_removed_services_address_is_reused_only_when_no_other_is_left(plan):
    plan("a b c", "10.88.0.0/29")
    assert plan("a c d e", "10.88.0.0/29") == {"a": 3, "c": 5, "d": 6, "e": 4}


def test_a_static_address_displaces_a_planned_one_with_a_warning(plan):
    plan("a b")
    assert plan("a b c=10.88.0.3") == {"a": 5, "b": 4, "c": 3}
    assert [warning.message for warning in plan.last.warnings] == [
        "'a' gets a new address: 'c' now has 10.88.0.3"
    ]


def test_a_new_subnet_is_planned_afresh_and_a_wider_one_is_not(plan):
    plan("a b")
    assert plan("b a", "10.88.0.0/16") == {"a": 3, "b": 4}
    assert plan("b a", "10.99.0.0/24") == {"a": 4, "b": 3}


def test_dockers_own_range_holds_no_planned_address(plan):
    assert plan('a b="" c=10.88.0.250') == {"a": 3, "b": None, "c": 250}
    compose = compose_in(plan.last.compiled)
    pool = compose["networks"]["app_net"]["ipam"]["config"][0]
    assert compose["services"]["b"]["networks"] == {"app_net": {}}
    assert pool == {"subnet": "10.88.0.0/24", "gateway": "10.88.0.1", "ip_range": "10.88.0.224/28"}
    assert ip_address("10.88.0.250") not in ip_network(pool["ip_range"])


def test_an_outside_address_is_kept_for_ip_and_the_container_gets_rip(compile_text):
    lab = compile_text("builds: {a: {image: client, address: 192.0.2.1, command: '${ip} ${rip}'}}")
    entry = compose_in(lab)["services"]["a"]
    assert entry["command"] == "192.0.2.1 10.88.0.3"
    assert entry["networks"]["app_net"] == {"ipv4_address": "10.88.0.3"}


def test_network_mode_means_no_address(compile_text):
    lab = compile_text("builds: {a: {image: client, network_mode: 'service:b'}, b: {image: client}}")
    assert not {"networks", "hostname"} & set(compose_in(lab)["services"]["a"])
    assert [service.ip for service in lab.lab.services.values()] == [None, "10.88.0.3"]


def test_isolated_domain_and_resolver(compile_text):
    builds = "builds: {a: {image: client, resolver: dns}, dns: {image: bind}}"
    assert "internal" not in compose_in(compile_text(f"isolated: false\n{builds}"))["networks"]["app_net"]
    compose = compose_in(compile_text(f"isolated: true\ndomain: Bücher.Test.\n{builds}"))
    entry = compose["services"]["a"]
    assert compose["networks"]["app_net"]["internal"] is True
    assert (entry["hostname"], entry["dns"]) == ("a.xn--bcher-kva.test", ["10.88.0.4"])
    assert entry["depends_on"]["dns"] == {"condition": "service_healthy"}


def test_a_moved_gateway_frees_the_first_address_and_is_given_to_nobody(compile_text):
    builds = "builds: {a: {image: client, address: 10.88.0.1}, b: {image: client}}"
    compiled = compile_text(f"gateway: 10.88.0.3\n{builds}")
    assert [service.ip for service in compiled.lab.services.values()] == ["10.88.0.1", "10.88.0.4"]
    assert compiled.output.wanted.networks["demo_app_net"].pools[0].gateway == "10.88.0.3"
