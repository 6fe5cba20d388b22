"""One lab for transfers, reloads, stubs, `hosts`, the user's own config, broken DNS, `dig` and `capture`."""

import json
import signal
import struct
import subprocess

import pytest

import dnsb
from tests.live.dns_matrix import RECURSORS, ask_all, service_name
from tests.live.helpers import container_id, edit, eventually, run_dnsb, spawn_dnsb

# secondary -> primary. Unbound cannot be a primary.
PAIRS = {"nsd": "bind", "knot": "nsd", "pdns": "knot", "bind": "pdns", "unbound": "bind"}

LAB = """\
name: dns-features
inet: 10.82.12.0/24
isolated: true
domain: lab.test
builds:
  root:
    image: nsd
    dnssec: true
    behavior: |
      . master test NS bind
      . master lame NS knot
      . master odd NS bind
  bind:
    image: bind
    dnssec: true
    behavior: |
      test master bind NS bind, nsd
      test master nsd NS knot
      test master pdns NS pdns
      test master far CNAME www.pdns.test.
      lab.test hosts
      bind.test master www A 192.0.2.1
      pdns.test secondary pdns
    files:
      /usr/local/etc/mine.conf.options: 'version "mine"; notify explicit;'
      /etc/bind/mine.conf: 'zone "own.test" { type primary; file "/etc/bind/db.own"; };'
      /etc/bind/db.own: |
        @ 60 SOA localhost. root 1 1 1 1 1
        @ 60 NS localhost.
        @ 60 TXT "mine"
  nsd:
    image: nsd
    extra_conf: 'version: "mine"'
    behavior: |
      nsd.test master www A 192.0.2.1
      bind.test secondary bind
  knot:
    image: knot
    dnssec: {nsec3: true}
    files: {/usr/local/etc/mine.conf.server: "version: mine"}
    behavior: |
      knot.test master www A 192.0.2.1
      nsd.test secondary nsd
  pdns:
    image: pdns
    dnssec: true
    files: {/usr/local/etc/mine.conf: version-string=mine}
    behavior: |
      pdns.test master www A 192.0.2.1
      knot.test secondary knot
  unbound:
    image: unbound
    files: {/usr/local/etc/mine.conf.server: 'version: "mine"'}
    behavior: |
      unbound.test master www A 192.0.2.1
      bind.test secondary bind
  hidden:
    image: bind
    behavior: |
      private.corp master www A 192.0.2.50
      odd master www A 192.0.2.60
      odd master www CNAME www.lab.test.
  resolver: {build: false, behavior: ". hint root\\nprivate.corp stub hidden"}
  bind-rec: {ref: resolver, image: bind}
  unbound-rec: {ref: resolver, image: unbound}
  pdns-recursor-rec: {ref: resolver, image: pdns_recursor, extra_conf: version-string=mine}
  knot-resolver-rec: {ref: resolver, image: knot_resolver, extra_conf: "hints['mine.test'] = '192.0.2.70'"}
  masq:
    image: dnsmasq
    behavior: |
      . forward unbound-rec
      private.corp forward hidden
    files: {/usr/local/etc/mine.conf: "txt-record=mine.test,mine"}
  desk: {image: client, resolver: masq}
"""


@pytest.fixture(scope="module")
def lab(start_lab):
    return start_lab(LAB)


def served(lab, service, zone):
    return lab.dig(f"www.{zone}.test", via=service, recurse=False).values


@pytest.mark.parametrize("recursor", RECURSORS)
def test_hosts_reverse_zone_and_stub(lab, recursor):
    address = lab.address("desk")
    pointer = ".".join(reversed(address.split("."))) + ".in-addr.arpa"
    expected = {
        ("desk.lab.test", "A"): ("NOERROR", [address], True),
        (pointer, "PTR"): ("NOERROR", ["desk.lab.test."], True),
        ("www.private.corp", "A"): ("NOERROR", ["192.0.2.50"], False),
        ("www.nsd.test", "A"): ("NOERROR", ["192.0.2.1"], False),
    }
    assert ask_all(lab, service_name(recursor, "rec"), list(expected)) == expected


def test_a_client_uses_the_labs_resolver(lab):
    assert lab.run("desk", "getent ahostsv4 root.lab.test").stdout.split()[0] == lab.address("root")
    assert lab.run("desk", "getent ahostsv4 www.private.corp").stdout.split()[0] == "192.0.2.50"


@pytest.mark.parametrize("service", ["bind", "nsd", "knot", "pdns", "unbound", "pdns-recursor-rec"])
def test_the_users_settings_apply(lab, service):
    assert lab.run(service, "dig @127.0.0.1 +short version.bind CH TXT").stdout == '"mine"\n'


def test_the_users_files_are_included(lab):
    assert lab.dig("own.test", "TXT", via="bind").values == ['"mine"']
    assert lab.dig("mine.test", "TXT", via="masq").values == ['"mine"']
    assert lab.dig("mine.test", via="knot-resolver-rec").values == ["192.0.2.70"]


def test_an_authoritative_server_does_not_recurse(lab):
    for service in PAIRS:
        assert lab.dig("www.private.corp", via=service).rcode == "REFUSED", service


def test_broken_dns_is_warned_of_and_still_starts(lab):
    warnings = " ".join(dnsb.validate(lab.path))
    assert "lame delegation: 'knot'" in warnings
    assert "CNAME beside other data" in warnings
    assert lab.dig("www.lame", via="unbound-rec", timeout=10).rcode == "SERVFAIL"


def test_dig_asks_the_first_recursor(lab):
    printed = run_dnsb("dig", lab.path, "www.bind.test", check=True).stdout
    assert "NOERROR from bind-rec, flags: ad" in printed
    assert "IN A 192.0.2.1" in printed
    reverse = run_dnsb("dig", lab.path, lab.address("desk"), "--via", "masq", "--json", check=True)
    assert [record["data"] for record in json.loads(reverse.stdout)["answer"]] == ["desk.lab.test."]


def test_a_trace_names_each_service(lab):
    hops = json.loads(run_dnsb("dig", lab.path, "www.nsd.test", "--trace", "--json", check=True).stdout)[
        "hops"
    ]
    assert [(hop["service"], hop["summary"]) for hop in hops] == [
        ("root", "referral to test"),
        ("bind", "referral to nsd.test"),
        ("knot", "answer"),
    ]
    lame = run_dnsb("dig", lab.path, "www.lame", "--trace")
    assert lame.returncode == 1
    assert f"knot ({lab.address('knot')}) for lame: REFUSED (lame" in lame.stdout
    alias = run_dnsb("dig", lab.path, "far.test", "--trace", check=True).stdout
    assert "alias for www.pdns.test" in alias
    assert alias.endswith("IN A 192.0.2.1\n")


def test_capture_writes_the_packets_until_interrupted(lab, tmp_path):
    file = tmp_path / "hidden.pcap"
    words = ["capture", lab.path, "hidden", "-o", file, "--filter", "udp port 53"]
    with spawn_dnsb(*words, stderr=subprocess.PIPE) as process:
        try:
            assert any("capturing on hidden" in line for line in process.stderr)
            lab.run("desk", ["dig", f"@{lab.address('hidden')}", "captured.private.corp"])
            eventually(lambda: file.read_bytes().count(b"\x08captured\x07private"), 2)
        finally:
            process.send_signal(signal.SIGINT)
        assert "2 packets written" in process.stderr.read()
    assert process.returncode == 0
    assert struct.unpack_from("=I", file.read_bytes()) == (0xA1B2C3D4,)

    timed = run_dnsb("capture", lab.path, "hidden", "-o", file, "--seconds", "0.2", "--filter", "port 9")
    assert (timed.returncode, file.stat().st_size) == (0, 24)
    refused = run_dnsb("capture", lab.path, "hidden", "-o", file, "--filter", "no such filter")
    assert refused.returncode == 1
    assert "cannot capture in 'hidden': tcpdump:" in refused.stderr
    assert not lab.running.runtime.api.containers(all=True, filters={"label": "dnsb.helper=dns-features"})


def test_an_edit_reaches_primaries_secondaries_and_caches_with_no_restart(lab):
    resolvers = [*(service_name(recursor, "rec") for recursor in RECURSORS), "masq"]
    for secondary, primary in PAIRS.items():
        eventually(lambda s=secondary, p=primary: served(lab, s, p), ["192.0.2.1"])
    for resolver in resolvers:
        assert lab.dig("www.pdns.test", via=resolver).values == ["192.0.2.1"]
    before = {service: container_id(lab, service) for service in (*PAIRS, *resolvers)}

    edit(lab.path, "www A 192.0.2.1", "www A 192.0.2.2")
    lab.update()

    for primary in PAIRS:
        assert served(lab, primary, primary) == ["192.0.2.2"], primary
    for resolver in resolvers:
        assert lab.dig("www.pdns.test", via=resolver).values == ["192.0.2.2"], resolver
    for secondary, primary in PAIRS.items():
        eventually(lambda s=secondary, p=primary: served(lab, s, p), ["192.0.2.2"], seconds=30)
    assert before == {service: container_id(lab, service) for service in before}


def test_a_signed_zone_stays_signed_on_a_secondary(lab):
    for secondary, primary in (("pdns", "knot"), ("bind", "pdns"), ("nsd", "bind"), ("unbound", "bind")):
        reply = lab.dig(f"nothing.{primary}.test", via=secondary, dnssec=True)
        denial = "NSEC3" if primary == "knot" else "NSEC"
        assert {record.type for record in reply.authority} == {"SOA", "RRSIG", denial}, secondary
