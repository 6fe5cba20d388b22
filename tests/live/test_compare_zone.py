"""`compare --zone` on a move from BIND to NSD and Knot, and the keys of the `dns` check."""

import json

import pytest

from tests.live.helpers import edit, run_dnsb

LAB = """
    name: compare-zone
    inet: 10.140.2.0/24
    isolated: true
    builds:
      old: {image: bind, volumes: ["./bind:/etc/bind"]}
      nsd: {image: nsd, behavior: shop.test file bind/shop.zone}
      knot: {image: knot, behavior: shop.test file bind/shop.zone}
      new: {image: nsd, behavior: shop.test file new.zone}
      signed: {image: knot, dnssec: {fault: expired}, behavior: old.test master www A 192.0.2.1}
      rec: {image: unbound, behavior: "old.test stub signed\\nshop.test stub nsd"}
      office: {image: client, address: 10.140.2.200}
    checks:
      - {dns: who.view.test TXT, via: old, from: office, expect: office}
      - {dns: who.view.test TXT, via: old, from: nsd, expect: world}
      - {dns: www.shop.test, via: [old, nsd, knot], ttl: 300, flags: [aa, -ra]}
      - {dns: www.shop.test, via: rec, ttl: 200-300, flags: [-aa, ra], ede: []}
      - {dns: none.shop.test, via: nsd, rcode: NXDOMAIN, ttl: 60, authority: shop.test SOA}
      - {dns: www.old.test, via: rec, flush: true, ede: signature-expired}
      - dns: www.sub.shop.test
        via: [old, nsd, knot]
        authority: [sub.shop.test NS ns.sub.shop.test]
        additional: [ns.sub.shop.test 300 A 192.0.2.53]
      - {name: wrong view, dns: who.view.test TXT, via: old, from: nsd, expect: office, wait: 0}
      - {name: wrong ttl, dns: mail.shop.test, via: new, ttl: 300, wait: 0}
      - {name: wrong flag, dns: www.shop.test, via: rec, flags: aa, wait: 0}
      - {name: wrong error, dns: www.old.test, via: rec, ede: 9, wait: 0}
      - {name: wrong referral, dns: www.sub.shop.test, via: nsd, expect: [], wait: 0}
      - name: wrong glue
        dns: www.sub.shop.test
        via: new
        authority: sub.shop.test NS
        additional: ns.sub.shop.test A 192.0.2.53
        wait: 0
"""
ZONE = """\
$TTL 300
@ SOA ns root 7 3600 600 86400 60
@ NS ns
@ MX 10 mail
ns A 192.0.2.1
www A 192.0.2.80
www A 192.0.2.81
mail A 192.0.2.25
Alias CNAME www
away CNAME www.elsewhere.test.
*.apps A 192.0.2.90
*.cdn CNAME www
deep.empty TXT "text"
odd\\.label TXT "dot"
moved DNAME elsewhere.test.
sub NS ns.sub
ns.sub A 192.0.2.53
_sip._udp SRV 0 5 5060 www
"""
MOVED = (
    ZONE.replace("mail A", "mail 86400 A")
    .replace("192.0.2.53", "192.0.2.54")
    .replace('odd\\.label TXT "dot"', 'one.apps TXT "hides the wildcard"')
)
VIEW = """view {0} {{ match-clients {{ {1}; }};
    zone "view.test" {{ type primary; file "{0}.zone"; }};
    zone "shop.test" {{ type primary; file "shop.zone"; }};
}};
"""
FILES = {
    "bind/named.conf": 'options { directory "/etc/bind"; recursion no; allow-transfer { none; }; };\n'
    + VIEW.format("office", "10.140.2.200")
    + VIEW.format("world", "any"),
    "bind/shop.zone": ZONE.replace("_sip._udp SRV 0 5 5060 www\n", "$INCLUDE sip.inc\n"),
    "bind/sip.inc": "_sip._udp SRV 0 5 5060 www\n",
    "new.zone": MOVED,
    **{
        f"bind/{view}.zone": f"$TTL 60\n@ SOA a.test. a.test. 1 1 1 1 1\n@ NS a.test.\nwho TXT {view}\n"
        for view in ("office", "world")
    },
}


@pytest.fixture(scope="module")
def lab(start_lab):
    return start_lab(LAB, FILES)


def compare(lab, *arguments):
    return run_dnsb("compare", lab.path, "--exit-code", *arguments)


def test_one_zone_on_three_servers_is_the_same(lab):
    done = compare(lab, "--zone", "shop.test", "--via", "old,nsd,knot")
    assert (done.returncode, done.stdout[:26]) == (0, "no difference: 3 servers, "), done.stdout + done.stderr


def test_a_ttl_a_glue_address_and_a_hidden_wildcard_differ(lab):
    done = compare(lab, "--zone", "shop.test", "--via", "old", "--via", "new", "--json")
    assert {f"{row['name']} {row['type']}": row["differs"] for row in json.loads(done.stdout)} == {
        "mail.shop.test. A": ["ttl"],
        "odd\\046label.shop.test. TXT": ["code", "records"],
        "one.apps.shop.test. A": ["records"],
        "one.apps.shop.test. TXT": ["records"],
        "dnsb-absent.one.apps.shop.test. A": ["code", "records"],
        "sub.shop.test. NS": ["glue"],
        "ns.sub.shop.test. A": ["glue"],
        "dnsb-absent.sub.shop.test. A": ["glue"],
    }
    assert done.returncode == 1
    text = compare(lab, "--zone", "shop.test", "--via", "old,new").stdout
    assert "86400 A 192.0.2.25" in text and "ns.sub.shop.test. 300 A 192.0.2.54" in text


def test_one_question_counts_a_ttl_only_between_authoritative_servers(lab):
    assert [row.differs for row in lab.compare("mail.shop.test", "a.sub.shop.test", via=["nsd", "new"])] == [
        ["ttl"],
        ["glue"],
    ]
    assert lab.compare("mail.shop.test", via=["rec", "new"])[0].differs == ["flags"]


def test_a_resolver_is_compared_without_ttls(lab):
    done = compare(lab, "--zone", "old.test", "--via", "signed,rec", "--json")
    assert {"code", "records"} == {part for row in json.loads(done.stdout) for part in row["differs"]}
    assert "rec must resolve the zone" in done.stderr


def test_servers_that_all_refuse_do_not_agree(lab):
    done = compare(lab, "--via", "nsd,new", "www.other.test")
    assert (done.returncode, "no difference" in done.stdout) == (2, False)
    assert "no server answered www.other.test A" in done.stderr
    done = compare(lab, "--zone", "other.test", "--via", "nsd,new")
    assert (done.returncode, "not served by nsd (REFUSED)" in done.stderr) == (2, True)


def test_each_key_of_the_check_passes_and_fails(lab):
    checks = json.loads(run_dnsb("test", lab.path, "--reuse", "--json").stdout)["checks"]
    failed = {check["name"]: check["detail"] for check in checks if not check["ok"]}
    assert list(failed) == [f"wrong {what}" for what in ("view", "ttl", "flag", "error", "referral", "glue")]
    assert "ttl 86400" in failed["wrong ttl"] and "a referral is no answer" in failed["wrong referral"]


def test_an_edit_that_needs_a_restart_gets_no_verdict(lab):
    edit(lab.path.parent / "bind/sip.inc", "5060", "5061")
    done = compare(lab, "--zone", "shop.test", "--via", "old,nsd")
    assert (done.returncode, "an edit has not reached knot, nsd, old" in done.stderr) == (2, True), (
        done.stderr
    )
