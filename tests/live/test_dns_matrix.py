"""Every recursor against every authoritative server: unsigned, under NSEC and under NSEC3."""

import pytest

from tests.live.dns_matrix import (
    AUTHORITIES,
    CHECKERS,
    FAULTS,
    RECURSORS,
    SIGNING,
    ask_all,
    assert_checker_accepts,
    assert_resolves,
    assert_special_names_resolve,
    matrix_lab,
    service_name,
)

BROKEN = list(zip(("bind", "nsd", "knot", "pdns"), FAULTS, strict=True))


@pytest.fixture(scope="module")
def lab(start_lab):
    return start_lab(matrix_lab("dns-matrix", "10.82.10.0/24", SIGNING, BROKEN))


@pytest.mark.parametrize("mode", SIGNING)
@pytest.mark.parametrize("authority", AUTHORITIES)
@pytest.mark.parametrize("recursor", RECURSORS)
def test_recursor_resolves_through_authority(lab, recursor, authority, mode):
    assert_resolves(lab, service_name(recursor, "rec"), authority, mode)


@pytest.mark.parametrize("forwarder", [*RECURSORS, "dnsmasq"])
def test_forwarder_resolves_and_validates(lab, forwarder):
    for mode in SIGNING:
        assert_resolves(lab, service_name(forwarder, "fwd"), "nsd", mode)


@pytest.mark.parametrize("recursor", RECURSORS)
def test_each_fault_gives_servfail(lab, recursor):
    questions = [(f"www.{service_name(*broken)}.test", "A") for broken in BROKEN]
    found = ask_all(lab, service_name(recursor, "rec"), questions)
    assert found == dict.fromkeys(questions, ("SERVFAIL", [], False))


def test_a_faulty_zone_fails_only_validation(lab):
    for broken in BROKEN:
        reply = lab.dig(f"www.{service_name(*broken)}.test", via="unbound-rec", validate=False)
        assert reply.values == ["192.0.2.1"]


@pytest.mark.parametrize("recursor", RECURSORS)
def test_special_use_names_resolve(lab, recursor):
    assert_special_names_resolve(lab, service_name(recursor, "rec"), secure=True)


@pytest.mark.parametrize("software", CHECKERS)
def test_own_checker_accepts_what_is_generated(lab, software):
    assert_checker_accepts(lab, software)
