"""The user's configs, zone files and serials get no help that production would not give them."""

from __future__ import annotations

import json

import pytest

from dnsb.core.problems import LabError
from tests.live.helpers import container_id, edit, eventually, run_dnsb
from tests.live.zone_samples import HEAD

LAB = """
inet: 10.134.20.0/24
isolated: true
builds:
  root:
    image: nsd
    dnssec: true
    behavior: |
      . master shop.test NS primary
      . master bogus.test NS primary
      . master bogus.test DS 1 13 2 abababababababababababababababababababababababababababababababab
  primary:
    image: bind
    address: 10.134.20.53
    behavior: |
      shop.test verbatim shop.zone
      bogus.test master www A 192.0.2.1
      1.168.192.in-addr.arpa master 5 PTR printer.example.
      sub.*.shop.test master www A 192.0.2.2
      old.test master @ DNAME shop.test.
  copy: {image: knot, behavior: shop.test secondary primary}
  own: {image: bind, volumes: ["./bind:/etc/bind"]}
  own-unbound: {image: unbound, volumes: ["./unbound:/etc/unbound"]}
  unbound: {image: unbound, ref: std:recursor}
  recursor: {image: pdns_recursor, ref: std:recursor}
  pdns: {image: pdns, behavior: d.test file d.zone}
  holder: {image: unbound, behavior: d.test file d.zone}
checks:
  - {dns: www.shop.test, via: copy, expect: [192.0.2.80], wait: 0}
"""
FILES = {
    "shop.zone": HEAD.replace("192.0.2.53", "10.134.20.53") + "$INCLUDE /etc/bind/shop.inc\n",
    "shop.inc": "www A 192.0.2.80\n",
    "d.zone": f"{HEAD}sub NS ns.sub\nns.sub A 192.0.2.54\n",
    "bind/named.conf": """\
        options { directory "/etc/bind"; recursion no; };
        view inside {
            match-clients { localhost; };
            zone "a.test" { type primary; file "inside/db"; };
            zone "lax.test" { type primary; file "db.lax"; check-names ignore; };
        };
        view outside {
            zone "a.test" { type primary; file "outside/db"; };
            zone "b.test" { type primary; file "db.b"; };
            zone "c.test" { type primary; file "db.c"; };
        };
        """,
    **dict.fromkeys(("bind/inside/db", "bind/outside/db", "bind/db.b", "bind/db.c"), HEAD),
    "bind/db.lax": f"{HEAD}my_host A 192.0.2.1\n",
    "unbound/unbound.conf": """\
        server:
          directory: "/etc/unbound"
          interface: 0.0.0.0
          access-control: 10.0.0.0/8 allow
          private-address: 10.0.0.0/8
          do-not-query-address: 10.0.0.0/8
          trust-anchor-file: "/usr/share/dnssec-root/trusted-key.key"
        stub-zone:
          name: "1.168.192.in-addr.arpa"
          stub-addr: 10.134.20.53
        """,
}


@pytest.fixture(scope="module")
def lab(start_lab):
    return start_lab(LAB, FILES, "as-in-production")


def answer(lab, name, via, kind="A"):
    return run_dnsb("dig", lab.path, name, kind, "--via", via, check=True)


def data(lab, name, via, kind="A"):
    return [str(record.data) for record in lab.dig(name, kind, via=via).answer if record.type == kind]


def test_a_verbatim_zone_is_on_its_secondary_with_what_it_includes(lab):
    lab.check()


def test_unusual_zones_are_served(lab):
    assert data(lab, "www.sub.*.shop.test", "primary") == ["192.0.2.2"]
    assert data(lab, "www.old.test", "primary", "CNAME") == ["www.shop.test."]


def test_a_sound_unbound_config_resolves_no_more_than_in_production(lab):
    assert data(lab, "www.shop.test", "own-unbound") == ["192.0.2.80"]
    assert lab.dig("5.1.168.192.in-addr.arpa", "PTR", via="own-unbound").rcode == "NXDOMAIN"


@pytest.mark.parametrize("via", ["unbound", "recursor"])
def test_resolvers_give_extended_errors(lab, via):
    reply = lab.dig("www.bogus.test", via=via)
    assert (reply.rcode, bool(reply.ede)) == ("SERVFAIL", True)


def test_a_secondary_follows_only_a_raised_serial(lab):
    folder, primary = lab.path.parent, container_id(lab, "primary")
    edit(folder / "shop.inc", ".80", ".81")
    edit(folder / "shop.zone", "2026010101", "2026010102")
    assert lab.update().reloaded == ["primary"]
    assert (data(lab, "www.shop.test", "primary"), container_id(lab, "primary")) == (["192.0.2.81"], primary)
    eventually(lambda: data(lab, "www.shop.test", "copy"), ["192.0.2.81"])

    edit(folder / "shop.inc", ".81", ".82")
    assert "its serial is still 2026010102" in run_dnsb("up", lab.path, check=True).stderr
    assert data(lab, "www.shop.test", "primary") == ["192.0.2.82"]
    assert lab.run("copy", "knotc -s /tmp/knot.sock -b zone-refresh").code == 0
    assert data(lab, "www.shop.test", "copy") == ["192.0.2.81"]


def test_asking_restarts_nothing(lab):
    lab.link("copy", cut="primary")
    before = container_id(lab, "copy")
    edit(lab.path, "{image: knot,", "{image: knot, environment: {A: b},")
    assert "'copy' is left as it is" in answer(lab, "www.shop.test", "copy").stderr
    assert (container_id(lab, "copy"), list(lab.links())) == (before, ["copy"])
    edit(lab.path, " environment: {A: b},", "")
    lab.link("copy", clear=True)


def test_unbound_and_powerdns_judge_too(lab):
    zone = lab.path.parent / "d.zone"
    edit(zone, "$TTL", "\ufeff$TTL")
    with pytest.raises(LabError) as caught:
        lab.update()
    edit(zone, "\ufeff", "")
    problems = caught.value.problems
    assert [(problem.message.split()[0], problem.pos.line) for problem in problems] == [
        ("'pdns'", 1),
        ("'holder'", 1),
    ]
    assert all("byte order mark" in problem.message for problem in problems)


def test_each_refused_zone_of_a_config_fails(lab):
    folder = lab.path.parent / "bind"
    (folder / "outside/db").write_text(f"{HEAD}my_host A 192.0.2.1\n")
    (folder / "db.b").unlink()
    # Only named itself has this limit.
    (folder / "db.c").write_text(f"{HEAD}$GENERATE 1-101 www A 192.0.2.$\n")
    with pytest.raises(LabError, match=r"'own' refuses the zone a\.test of the view outside"):
        lab.update()
    done = run_dnsb("test", "lab.yml", "--reuse", "--json", cwd=lab.path.parent)
    details = [result["detail"] for result in json.loads(done.stdout)["checks"] if "loads" in result["name"]]
    assert [detail.split(": ")[0] for detail in details] == [
        "bind/outside/db:5",
        "bind/named.conf:9",
        "bind/db.c:1",
    ]
    for detail, reason in zip(details, ("check-names", "file not found", "too many records"), strict=True):
        assert reason in detail
    edit(lab.path, "own: {", "own: {allow: refused-zones, ")
    lab.update()


def test_a_byte_order_mark_reaches_the_server(lab):
    config = lab.path.parent / "unbound/unbound.conf"
    config.write_text(f"\ufeff{config.read_text()}")
    done = run_dnsb("up", "lab.yml", cwd=lab.path.parent)
    assert done.returncode == 1
    assert "unbound/unbound.conf:1:1: error: 'own-unbound' rejects this" in done.stderr
    assert "starts with a byte order mark" in done.stderr
