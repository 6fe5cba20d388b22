"""What clients change in a zone outlasts its server's container, and the secondaries keep following."""

from functools import partial

import pytest

from tests.live.helpers import compose, edit, eventually, run_dnsb

LAB = """\
name: kept-updates
inet: 10.121.1.0/24
isolated: true
builds:
  bind:
    image: bind
    updates: true
    behavior: |
      bind.test master www A 192.0.2.1
      bind.test master old A 192.0.2.1
  knot:
    image: knot
    updates: true
    behavior: |
      knot.test master www A 192.0.2.1
      knot.test master old A 192.0.2.1
  own:
    image: bind
    volumes: [./db.own:/etc/bind/db.own]
    files:
      /etc/bind/named.conf: |
        options { directory "/etc/bind"; recursion no; also-notify { ${services.copy.ip}; }; };
        zone "own.test" { type primary; file "db.own"; allow-update { any; }; allow-transfer { any; }; };
  signer:
    image: bind
    volumes: [./db.own:/etc/bind/db.own]
    files:
      /etc/bind/named.conf: |
        options {
          directory "/var/cache/bind"; recursion no; also-notify { ${services.copy.ip}; };
          allow-update { any; }; allow-transfer { any; }; dnssec-policy default;
        };
        zone "signer.test" { type primary; file "/etc/bind/db.own"; };
  inline:
    image: bind
    volumes: [./db.own:/etc/bind/db.own]
    files:
      /etc/bind/named.conf: |
        options { directory "/var/cache/bind"; recursion no; also-notify { ${services.copy.ip}; }; };
        zone "inline.test" {
          type primary; file "/etc/bind/db.own"; allow-update { any; }; allow-transfer { any; };
          dnssec-policy default; inline-signing yes;
        };
  copy:
    image: bind
    behavior: |
      bind.test secondary bind
      knot.test secondary knot
      own.test secondary ${services.own.ip}
      signer.test secondary ${services.signer.ip}
      inline.test secondary ${services.inline.ip}
checks:
  - {dns: new.bind.test, via: [bind, copy], rcode: NXDOMAIN}
  - {dns: new.knot.test, via: [knot, copy], rcode: NXDOMAIN}
  - {dns: new.own.test, via: own, rcode: NXDOMAIN}
"""
OWN = """\
$TTL 60
@ SOA ns hostmaster (
    1 2 1 3600 60 )
  NS ns
ns A 192.0.2.53
www A 192.0.2.1
old A 192.0.2.1
"""
SERVERS = ("bind", "knot", "own", "signer", "inline")


@pytest.fixture(scope="module")
def lab(start_lab):
    lab = start_lab(LAB, {"db.own": OWN})
    for server in SERVERS:
        for change in ("add new.{} 60 A 192.0.2.7", "add alias.{} 60 A 192.0.2.8", "delete old.{}"):
            update(lab, server, change)
    assert_served(lab, new="192.0.2.7", old=None)
    return lab


def update(lab, server, change):
    script = (
        f"server {lab.address(server)}\nzone {server}.test\nupdate {change.format(f'{server}.test')}\nsend\n"
    )
    done = lab.run("copy", "nsupdate", stdin=script.encode())
    assert done.code == 0, done.output


def assert_served(lab, servers=SERVERS, **addresses):
    for server in servers:
        for via in (server, "copy"):
            for name, address in addresses.items():
                ask = lambda: lab.dig(f"{name}.{server}.test", via=via).values[-1:]  # noqa: B023, E731
                eventually(ask, [address] if address else [], 30)


def serials(lab):
    return [int(lab.dig(f"{server}.test", "SOA", via=server).values[0].split()[2]) for server in SERVERS]


def has_risen(before, after):
    return all(old < new for old, new in zip(before, after, strict=True))


def move_www(lab, old, new):
    for path in (lab.path, lab.path.parent / "db.own"):
        edit(path, f"www A {old}", f"www A {new}")


def test_an_edit_that_recreates_the_server_is_added_to_the_updates(lab):
    before = serials(lab)
    move_www(lab, "192.0.2.1", "192.0.2.2")
    for server in ("bind", "knot"):
        more = f"{server}.test master alias CNAME www\n      {server}2.test master www A 192.0.2.9\n"
        edit(lab.path, f"{server}.test master old", f"{more}      {server}.test master old")
    edit(lab.path.parent / "db.own", "old A", "alias CNAME www\nold A")
    assert sorted(lab.update().recreated) == sorted(SERVERS)
    assert_served(lab, www="192.0.2.2", alias="192.0.2.2", new="192.0.2.7", old=None)
    assert has_risen(before, serials(lab))


def test_a_zone_that_named_signs_is_signed_again_by_one_key(lab):
    def signers(server):
        answer = lab.dig(f"new.{server}.test", via="copy", dnssec=True).answer
        keys = lab.dig(f"{server}.test", "DNSKEY", via="copy").values
        return sum(record.type == "RRSIG" for record in answer), len(keys)

    for server in ("signer", "inline"):
        eventually(partial(signers, server), (1, 1), 30)


def test_they_outlast_down_and_plain_compose(lab):
    before = serials(lab)
    run_dnsb("down", lab.path, check=True)
    move_www(lab, "192.0.2.2", "192.0.2.3")
    run_dnsb(lab.path, check=True)
    compose(lab.running.project, "up", "--detach", "--wait")
    assert_served(lab, www="192.0.2.3", new="192.0.2.7", old=None)
    assert has_risen(before, serials(lab))


def test_a_test_sees_none_of_them_and_gives_them_back(lab):
    before = serials(lab)
    run_dnsb("test", lab.path, check=True)
    assert_served(lab, new="192.0.2.7", old=None)
    assert serials(lab) == before


@pytest.mark.full
def test_the_other_server_takes_them_over(lab):
    for pair in (("bind", "knot"), ("knot", "bind")):
        update(lab, "bind", f"add from-{pair[0]}.{{}} 60 A 192.0.2.6")
        edit(lab.path, *(f"  bind:\n    image: {image}" for image in pair))
        assert lab.update().recreated == ["bind"]
        assert_served(lab, ["bind"], new="192.0.2.7", **{f"from-{pair[0]}": "192.0.2.6"})


def test_reset_drops_them_and_the_serial_goes_on(lab):
    for server in SERVERS:
        update(lab, server, "add last.{} 60 A 192.0.2.7")
    assert_served(lab, last="192.0.2.7")
    before = serials(lab)
    lab.reset(*SERVERS)
    assert_served(lab, new=None, last=None, old="192.0.2.1")
    assert has_risen(before, serials(lab))


def test_a_secondary_follows_a_zone_that_takes_updates_no_more(lab):
    update(lab, "knot", "add new.{} 60 A 192.0.2.7")
    assert_served(lab, ["knot"], new="192.0.2.7")
    edit(lab.path, "knot\n    updates: true\n", "knot\n")
    lab.update()
    assert_served(lab, ["knot"], new=None)
    run_dnsb("down", lab.path, "-v", check=True)
    assert lab.running.runtime.volumes() == []
