"""`dnsb dig` and checks over TLS and HTTPS."""

import pytest

from tests.live.helpers import run_dnsb

LAB = """
    name: dig-tls
    inet: 10.124.2.0/24
    inet6: fd00:124:2::/64
    isolated: true
    builds:
      plain: {image: unbound, ref: std:recursor, behavior: shop.example stub ns}
      rec: {image: unbound, ref: std:recursor, tls: true, behavior: shop.example stub ns}
      ns:
        image: bind
        tls: true
        behavior: shop.example file shop.zone
        files: {/usr/local/etc/open.conf.options: "allow-transfer { any; };"}
    checks:
      - {dns: www.shop.example, via: [rec, ns], over: tls, expect: 192.0.2.80}
      - {dns: www.shop.example, via: [rec, ns], over: https, expect: 192.0.2.80}
      - {dns: www.shop.example, via: rec, over: tls, ipv6: true, max_queries: 0}
      - {dns: nope.shop.example, via: rec, over: https, ipv6: true, rcode: NXDOMAIN}
      - {dns: www.shop.example, via: plain, over: tcp}
"""
ZONE = "www 60 A 192.0.2.80\n" + "".join(f'long 60 TXT "{number:0200}"\n' for number in range(90))


@pytest.fixture(scope="module")
def lab(start_lab):
    return start_lab(LAB, {"shop.zone": ZONE})


def test_checks(lab):
    assert lab.check()[0].name == "dns www.shop.example via rec, ns over tls"


@pytest.mark.parametrize("flag", ["--tls", "--https"])
def test_dig_picks_a_server_that_has_it_and_names_one_that_has_not(lab, flag):
    said = run_dnsb("dig", lab.path, "www.shop.example", flag, check=True).stdout
    assert "NOERROR from rec" in said and "IN A 192.0.2.80" in said
    done = run_dnsb("dig", lab.path, "www.shop.example", flag, "--via", "plain")
    assert done.returncode == 1 and "lab.yml:7:3: error: 'plain' does not serve DNS over" in done.stderr


def test_long_replies(lab):
    for over in ("tls", "https"):
        assert len(lab.dig("long.shop.example", "TXT", via="ns", over=over).values) == 90
    kinds = [record.type for record in lab.dig("shop.example", "AXFR", via="ns", over="tls").answer]
    assert (kinds.count("SOA"), kinds.count("TXT")) == (2, 90)


@pytest.mark.parametrize("over", ["tls", "https"])
def test_a_certificate_of_another_ca_is_refused(lab, monkeypatch, over):
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout /dev/null -subj /CN=other"
    other = lab.run("rec", make).stdout
    monkeypatch.setattr("dnsb.images.dns.query.dig._authority", lambda running, server: other)
    reply = lab.dig("www.shop.example", via="rec", over=over)
    assert reply.rcode == "NO REPLY" and "its certificate is not trusted" in reply.failure
