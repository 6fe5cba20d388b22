"""What `compare --zone` and `diff` ask, how they read replies, and whom they ask as."""

import random

import dns.message
import dns.rrset
import pytest

from dnsb.core.container import ContainerSpec
from dnsb.images.dns.diff.configs import client_addresses
from dnsb.images.dns.query.packets import gist_of, make_query, records_in
from dnsb.images.dns.query.reply import NO_REPLY
from dnsb.images.dns.query.zone_questions import questions_for

DATA = {
    "A": "192.0.2.1",
    "NS": "ns.{}",
    "CNAME": "Www.{}",
    "MX": "10 mail.{}",
    "SOA": "ns.{0} root.{0} 1 2 3 4 5",
    "SRV": "0 5 80 web.{}",
    "MINFO": r"\# 2 0000",
    "TXT": '"Mixed Case"',
    "TYPE65280": r"\# 2 c00c",
}
OWNERS = ("shop.test.", "A.Shop.Test.", r"dot\.ted.shop.test.", r"\200.a.shop.test.", ".")


def random_reply(chance):
    reply = dns.message.make_response(dns.message.make_query(chance.choice(OWNERS), "A"))
    for _ in range(chance.randrange(1, 8)):
        kind, zone = chance.choice(list(DATA)), chance.choice(OWNERS[:-1])
        data = DATA[kind].format(zone)
        reply.answer.append(dns.rrset.from_text(chance.choice(OWNERS), chance.randrange(9), "IN", kind, data))
    return reply


@pytest.mark.parametrize("seed", range(5))
def test_records_are_read_as_dnspython_reads_them(seed):
    chance = random.Random(seed)
    for reply in (random_reply(chance) for _ in range(40)):
        expected = [
            (rrset.name.to_digestable(), rrset.rdtype, rrset.ttl, rrset[0].to_digestable())
            for rrset in reply.answer
        ]
        wire = reply.to_wire()
        assert list(records_in(wire)) == expected
        assert gist_of(wire[: chance.randrange(len(wire))]).rcode == NO_REPLY


def test_a_name_that_points_at_itself_is_no_reply():
    assert gist_of(bytes.fromhex("0000 8400 0001 0001 0000 0000 c00c 0001 0001")).rcode == NO_REPLY


@pytest.mark.parametrize("name", ["shop.test.", r"dot\046ted.shop.test.", "."])
def test_a_query_is_what_dnspython_would_make(name):
    query = dns.message.from_wire(make_query((name, "MX"), recurse=True))
    assert (query.question, query.payload) == (dns.message.make_query(name, "MX").question, 1232)


def asked(*versions):
    pairs = [{tuple(text.split()) for text in version} for version in versions]
    plain = set(questions_for("z.", [set()]))
    return {" ".join(question) for question in set(questions_for("z.", pairs)) - plain}


def test_a_name_on_one_side_is_asked_for_what_a_wildcard_would_give():
    assert asked(["*.z. MX", "both.z. A"], ["*.z. MX", "both.z. A", "a.b.z. TXT"]) == {
        *("*.z. MX", "dnsb-absent.z. MX", "both.z. A", "a.b.z. TXT", "b.z. A"),
        *("a.b.z. MX", "b.z. MX", "dnsb-absent.a.b.z. MX", "dnsb-absent.b.z. MX"),
    }


def test_proofs_and_other_zones_are_not_asked_for():
    assert asked(["a.z. RRSIG", "hash.z. NSEC3", "z. NSEC", "other. A"]) == set()


@pytest.mark.parametrize(
    ("config", "addresses"),
    [
        ("recursion no;", ["198.18.0.1"]),
        ("acl a { 10/8; !10.0.0.0/24; };", ["10.0.0.1", "10.0.1.1", "198.18.0.1"]),
        ("match-clients { 192.0.2.7; 127.0.0.1; 10.9.9.9; };", ["192.0.2.7", "198.18.0.1"]),
        ('access-control: 0.0.0.0/0 refuse\nlocal-data: "a. A 192.0.2.1"', ["198.18.0.1"]),
    ],
)
def test_each_network_of_a_config_gets_a_client(config, addresses):
    assert client_addresses([ContainerSpec(configs={"named.conf": config})], ["10.9.9.9"]) == addresses
