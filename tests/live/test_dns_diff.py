"""`dnsb diff` on DNS servers. No lab is up: both sides run as copies."""

import json

import pytest

from tests.live.diff_lab import Checkout, pairs

LAB = """
    name: dns-diff
    inet: 10.140.3.0/24
    isolated: true
    builds:
      tld: {image: knot, dnssec: true, behavior: "test master shop NS ns1\\ntest master safe NS safe"}
      ns1: {image: bind, behavior: shop.test file shop.zone}
      ns2: {image: nsd, behavior: shop.test secondary ns1}
      safe: {image: nsd, dnssec: {algorithm: ed25519}, behavior: safe.test master www A 192.0.2.7}
      rec: {image: unbound, behavior: test stub tld}
"""
ZONE = """\
$TTL 300
@ SOA ns-ns1 root 7 3600 600 86400 60
@ NS ns-ns1
@ MX 10 mail
ns-ns1 A 10.140.3.4
www A 192.0.2.80
shop CNAME www
mail A 192.0.2.25
ftp A 192.0.2.21
files CNAME ftp
*.apps A 192.0.2.90
db.branch A 192.0.2.30
x.moved A 192.0.2.31
"""
VIEWS = """
    name: dns-diff-views
    inet: 10.140.3.0/24
    isolated: true
    builds:
      ns: {image: bind, volumes: ["./bind:/etc/bind"]}
      rec:
        image: unbound
        ref: std:recursor
        files: {/usr/local/etc/lan.conf.server: 'local-data: "printer.lan. A 10.0.0.9"'}
"""
NAMED = """\
options { directory "/etc/bind"; recursion no; allow-transfer { none; }; };
key "k" { algorithm hmac-sha256; secret "c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0"; };
acl office { 192.168/16; };
view "keyed" { match-clients { key k; }; zone "shop.test" { type primary; file "keyed.zone"; }; };
view "inside" {
    match-clients { office; };
    recursion yes;
    allow-recursion { any; };
    response-policy { zone "policy"; };
    zone "policy" { type primary; file "policy.zone"; };
    zone "shop.test" { type primary; file "inside.zone"; };
};
view "outside" { match-clients { any; }; zone "shop.test" { type primary; file "outside.zone"; }; };
"""
HEAD = "$TTL 300\n@ SOA a.example. a.example. 1 60 60 600 60\n@ NS a.example.\n"


@pytest.fixture(scope="module")
def checkout(place_lab):
    return Checkout(place_lab(LAB, {"shop.zone": ZONE}))


@pytest.fixture
def repo(checkout):
    yield checkout
    checkout.restore()


def test_the_answers_that_a_sound_edit_changes(repo):
    repo.edit("shop.zone", " 7 ", " 8 ")
    repo.edit("shop.zone", "192.0.2.80", "192.0.2.81")
    repo.edit("shop.zone", "mail A", "mail 60 A")
    repo.edit(
        "shop.zone", "x.moved A 192.0.2.31", "moved DNAME apps\none.apps TXT hides\nbranch NS ns.example."
    )
    nodes, _ = repo.json()
    assert nodes["ns1"]["added"] == [
        "one.apps.shop.test. TXT",
        *("branch.shop.test. NS", "dnsb-absent.branch.shop.test. A"),
        *("moved.shop.test. DNAME", "dnsb-absent.moved.shop.test. A"),
    ]
    assert nodes["ns1"]["removed"] == ["one.apps.shop.test. A", "dnsb-absent.one.apps.shop.test. A"]
    changed = {name: pairs(changes) for name, changes in nodes["ns1"]["changed"].items()}
    assert changed.pop("www.shop.test. A") == {"data": (["192.0.2.80"], ["192.0.2.81"])}
    assert changed.pop("shop.shop.test. A") == {"data": (["192.0.2.80"], ["192.0.2.81"])}
    assert changed.pop("mail.shop.test. A") == {"ttl": (300, 60)}
    assert changed.pop("db.branch.shop.test. A")["referral"] == (
        None,
        ["branch.shop.test. 300 NS ns.example."],
    )
    assert changed.pop("x.moved.shop.test. A")["data"] == (["192.0.2.31"], ["192.0.2.90"])
    assert not changed
    assert nodes["ns2"]["changed"].keys() == nodes["ns1"]["changed"].keys()
    assert (
        "www.shop.test. A" in nodes["rec"]["changed"] and "mail.shop.test. A" not in nodes["rec"]["changed"]
    )
    assert not any(nodes["tld"].values()) and not any(nodes["safe"].values())


def test_a_forgotten_serial_lost_targets_and_a_wrong_ds_fail(repo):
    repo.edit("shop.zone", "mail A 192.0.2.25\nftp A 192.0.2.21\n", "ftp TXT gone\n")
    repo.edit("lab.yml", "{algorithm: ed25519}", "{algorithm: ed25519, fault: wrong-ds}")
    done = repo.diff("--json")
    nodes = json.loads(done.stdout)
    assert done.returncode == 2
    assert nodes["ns1"]["faults"] == [
        "shop.test has changed but its serial is still 7, so secondaries will not follow",
        "shop.test. MX leads to mail.shop.test., which does not exist",
        "files.shop.test. CNAME leads to ftp.shop.test., which has no address",
    ]
    [fault] = nodes["safe"]["faults"]
    assert "the DS of safe.test" in fault and fault in done.stderr
    assert pairs(nodes["rec"]["changed"]["safe.test. SOA"])["rcode"] == (None, "SERVFAIL")


def test_a_new_serial_and_new_signatures_are_no_change(repo):
    repo.edit("shop.zone", " 7 ", " 8 ")
    repo.edit("lab.yml", "{algorithm: ed25519}", "{algorithm: ed25519, validity: 100d}")
    done = repo.diff("--exit-code")
    assert (done.returncode, done.stdout.splitlines()[-1][:19]) == (0, "0 of 5 nodes differ"), done.stdout


def test_a_zone_that_its_server_refuses_fails_at_its_line(repo):
    repo.edit("shop.zone", "www A", "w_w A")
    done = repo.diff("ns1")
    assert (done.returncode, "shop.zone:6" in done.stderr) == (2, True), done.stderr


def test_views_policies_and_local_data(place_lab):
    zones = {
        f"bind/{view}.zone": f"{HEAD}$INCLUDE all.inc\nwho TXT {view}\n"
        for view in ("keyed", "inside", "outside")
    }
    files = {
        "bind/named.conf": NAMED,
        "bind/all.inc": "www A 192.0.2.80\n",
        "bind/policy.zone": HEAD,
        **zones,
    }
    repo = Checkout(place_lab(VIEWS, files))
    repo.write("bind/keyed.zone", zones["bind/keyed.zone"].replace(" 1 60", " 2 60") + "new A 192.0.2.9\n")
    repo.write("bind/policy.zone", HEAD.replace(" 1 60", " 2 60") + "www.shop.test CNAME .\n")
    repo.edit("bind/named.conf", "192.168/16;", "!192.168.7.0/24; 192.168/16; /* guests */")
    repo.edit("lab.yml", "10.0.0.9", "10.0.0.8")
    nodes, _ = repo.json()
    assert nodes["ns/keyed"] == {"added": ["new.shop.test. A"], "removed": [], "changed": {}}
    assert not any(nodes["ns/outside"].values())
    assert nodes["ns/inside"]["removed"] == ["www.shop.test. A"]
    guests = nodes["ns/inside->outside from 192.168.7.1"]["changed"]
    assert pairs(guests["who.shop.test. TXT"]) == {"data": (['"inside"'], ['"outside"'])}
    assert list(nodes["ns"]["changed"]) == ["File[/etc/bind/named.conf]"]
    assert pairs(nodes["rec"]["changed"]["printer.lan. A"]) == {"data": (["10.0.0.9"], ["10.0.0.8"])}


@pytest.mark.full
def test_a_zone_that_its_server_signs_is_judged_by_the_serial_in_its_file(place_lab):
    named = """
        options { directory "/var/cache/bind"; recursion no; };
        zone "shop.test" { type primary; file "/etc/bind/db"; dnssec-policy default; inline-signing yes; };
    """
    repo = Checkout(place_lab(VIEWS, {"bind/named.conf": named, "bind/db": HEAD}))
    repo.write("bind/db", HEAD + "www A 192.0.2.1\n")
    assert json.loads(repo.diff("ns", "--json").stdout)["ns"] == {
        "added": ["www.shop.test. A"],
        "removed": [],
        "changed": {},
        "faults": ["shop.test has changed but its serial is still 1, so secondaries will not follow"],
    }
    repo.edit("bind/named.conf", "recursion no;", "recurson no;")
    done = repo.diff("ns")
    assert (done.returncode, "bind/named.conf:2:1: unknown option 'recurson'" in done.stderr) == (2, True)
