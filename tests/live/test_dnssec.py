"""Faults on real validators, what `dig --why` says of each, and zones that their server signs."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from dnsb.core.paths import PACKAGE
from dnsb.core.yaml_writer import dump
from dnsb.images.dns.dnssec_options import FAULTS
from dnsb.images.dns.query.dig import query
from dnsb.images.dns.query.why import explain
from tests.live.browser import Ui, chromium, opened
from tests.live.helpers import eventually, run_dnsb

# The cause that --why names, and Unbound's extended error. Without one, the answer is insecure.
EXPECTED = {
    "wrong-ds": ("ds-digest", 9),
    **dict.fromkeys(("wrong-ds-tag", "wrong-ds-algorithm"), ("ds-without-key", 9)),
    "missing-ds": ("listed-but-missing", 9),
    "no-ds": ("no-ds", None),
    **dict.fromkeys(
        ("unassigned-ds-algorithm", "reserved-ds-algorithm", "unassigned-ds-digest"),
        ("unknown-algorithm", None),
    ),
    "expired": ("expired", 7),
    "not-yet-valid": ("not-yet-valid", 8),
    "expired-before-valid": ("expired-before-valid", 8),
    "missing-rrsig": ("missing-signature", 12),
    "wrong-rrsig": ("wrong-signature", 6),
    **dict.fromkeys(("missing-ksk", "wrong-ksk", "ksk-without-zone-flag"), ("ds-without-key", 9)),
    "missing-dnskey-rrsig": ("missing-signature", 10),
    "wrong-dnskey-rrsig": ("wrong-signature", 9),
    **{fault: ("signature-without-key", 9) for fault in FAULTS if "zsk" in fault},
    "missing-nsec-rrsig": ("missing-signature", 12),
    "wrong-nsec-rrsig": ("wrong-signature", 6),
    "wrong-nsec3-next": ("wrong-proof", 6),
    **dict.fromkeys(
        ("missing-nsec", "wrong-nsec3-hash", "wrong-nsec3-salt", "missing-nsec3param"), ("missing-proof", 12)
    ),
}
ZONE = "$TTL 60\n@ SOA ns hostmaster 7 1h 1h 1w 60\n@ NS ns\nns A ${ip}\nwww A 192.0.2.1\n"
BIND = """\
options { directory "/var/cache/bind"; recursion no; };
dnssec-policy split {
    keys { ksk lifetime unlimited algorithm rsasha256 3072; zsk lifetime P90D algorithm rsasha256; };
};
zone "bind" { type primary; file "/etc/bind/db.zone"; dnssec-policy default; inline-signing yes; };
zone "island" { type primary; file "/usr/local/etc/zones/db.island";
    dnssec-policy split; inline-signing yes; };
"""
KNOT = """\
policy:
  - id: single
    algorithm: ed25519
    single-type-signing: on
template:
  - id: default
    file: /etc/knot/db.zone
    zonefile-sync: -1
    dnssec-signing: on
zone:
  - domain: knot
  - domain: single
    dnssec-policy: single
"""


def lab_text(resolvers):
    def serving(*zones):
        return "".join(f"{zone} master www A 192.0.2.1\n" for zone in zones)

    cuts = {**dict.fromkeys((*FAULTS, "sound"), "broken"), "plain": "plain", "opt": "opt", "slow": "slow"}
    cuts |= {"bind": "bind", "island": "bind", "knot": "knot", "single": "knot"}
    opt = {"nsec3": {"opt_out": True, "iterations": 5, "salt": "ab12"}, "validity": "14d"}
    builds = {
        "root": {"dnssec": True, "behavior": "".join(f". master {z} NS {ns}\n" for z, ns in cuts.items())},
        "broken": {
            "dnssec": {"nsec3": True, "fault": {**{f: f for f in FAULTS}, "old.sound A": "expired"}},
            "behavior": serving(*FAULTS, "sound") + "sound master old A 192.0.2.2\n"
            "sound master alias CNAME www.wrong-ds.\n",
        },
        "plain": {"behavior": serving("plain", "unsigned.opt")},
        "opt": {"dnssec": opt, "behavior": serving("opt", "below.island") + "opt master unsigned NS plain"},
        "slow": {"dnssec": {"nsec3": {"iterations": 200}}, "behavior": serving("slow")},
        "bind": {
            "image": "bind",
            "behavior": "island master below NS opt",
            "files": {"/etc/bind/named.conf": BIND, "/etc/bind/db.zone": ZONE},
        },
        "knot": {"image": "knot", "files": {"/etc/knot/knot.conf": KNOT, "/etc/knot/db.zone": ZONE}},
        **{name: {"image": image, "behavior": ". hint root"} for name, image in resolvers.items()},
    }
    builds = {name: {"image": "nsd", **keys} for name, keys in builds.items()}
    return dump({"name": "dnssec-faults", "inet": "10.138.20.0/24", "isolated": True, "builds": builds})


@pytest.fixture(scope="module")
def lab(start_lab):
    # DNSViz comes from Debian 13.
    subprocess.run([PACKAGE.parent / "scripts/base-images", "13"], check=True)
    return start_lab(
        lab_text({"unbound": "unbound", "named": "bind", "kresd": "knot_resolver", "pdns": "pdns_recursor"})
    )


def name_for(fault):
    return f"{'absent' if 'nsec' in fault else 'www'}.{fault}."


def why(lab, name, kind="A", via="unbound"):
    return explain(lab.running, via, name, kind, query(lab.running, via, name, kind))[0]


def each(work, items):
    with ThreadPoolExecutor(3) as pool:
        return dict(zip(items, pool.map(work, items), strict=True))


def test_unbound_refuses_each_fault_with_its_extended_error(lab):
    replies = each(lambda fault: query(lab.running, "unbound", name_for(fault)), FAULTS)

    assert {fault: (reply.rcode, reply.secure, [*reply.ede]) for fault, reply in replies.items()} == {
        fault: ("SERVFAIL", False, [ede]) if ede else ("NOERROR", False, [])
        for fault, (_, ede) in EXPECTED.items()
    }


@pytest.mark.full
@pytest.mark.parametrize("via", ["named", "kresd", "pdns"])
def test_the_other_validators_agree(lab, via):
    replies = each(lambda fault: query(lab.running, via, name_for(fault), timeout=15), FAULTS)

    assert {fault: reply.rcode for fault, reply in replies.items()} == {
        fault: "SERVFAIL" if ede else "NOERROR" for fault, (_, ede) in EXPECTED.items()
    }


@pytest.mark.full
def test_why_names_the_cause_and_the_zone_of_each_fault(lab):
    found = each(lambda fault: why(lab, name_for(fault)), FAULTS)

    assert {fault: (said.cause, said.zone) for fault, said in found.items()} == {
        fault: (cause, "." if fault == "missing-ds" else f"{fault}.")
        for fault, (cause, _) in EXPECTED.items()
    }
    assert not [said.sentence for said in found.values() if "Yet" in said.sentence]


@pytest.mark.full
@pytest.mark.parametrize(
    ("question", "status", "cause", "record"),
    [
        ("www.sound. A", "secure", "secure", "www.sound. A"),
        ("a.b.sound. A", "secure", "secure", "a.b.sound. A"),
        ("old.sound. A", "bogus", "expired", "old.sound. A"),
        ("wrong-ds. DNSKEY", "bogus", "ds-digest", "wrong-ds. DS"),
        ("www.wrong-rrsig. A pdns", "bogus", "wrong-signature", "www.wrong-rrsig. A"),
        ("www.unsigned.opt. A", "insecure", "no-ds", "unsigned.opt. DS"),
        ("absent.opt. A", "insecure", "opt-out", "absent.opt. A"),
        ("absent.slow. A", "insecure", "nsec3-iterations", "NSEC3"),
    ],
)
def test_why_in_other_cases(lab, question, status, cause, record):
    said = why(lab, *question.split())

    assert (said.status, said.cause) == (status, cause)
    assert said.record.endswith(record)


def test_the_page_of_the_ui_says_why_too(lab):
    with Ui(lab.path) as ui, chromium() as browser, opened(browser, ui.url) as page:
        page.select_option("[name=via]", "unbound")
        page.fill("[name=question]", "www.wrong-ds")
        page.press("[name=question]", "Enter")
        expect(page.locator("#answer")).to_contain_text("✗ SERVFAIL from unbound")
        expect(page.locator("#answer")).to_contain_text(why(lab, "www.wrong-ds.").sentence, timeout=120_000)


def test_dig_says_why_and_draws_the_chain(lab, tmp_path):
    picture = tmp_path / "chain.svg"

    bogus = run_dnsb("dig", lab.path, "alias.sound", "--why", "--json", "--diagram", picture, check=True)
    insecure = run_dnsb("dig", lab.path, "www.plain", "--why", check=True)

    said = json.loads(bogus.stdout)
    assert (said["rcode"], said["why"]["cause"], said["why"]["record"]) == (
        "SERVFAIL",
        "ds-digest",
        "wrong-ds. DS",
    )
    assert "www.wrong" in picture.read_text()
    assert "data:image/png" in picture.read_text()
    assert "/usr/share" not in picture.read_text()
    assert insecure.stdout.splitlines()[-1] == (
        "The answer is insecure in plain: it is not signed, and the root zone has no DS for it."
    )


@pytest.mark.parametrize("name", ["www.bind", "www.below.island", "www.knot", "www.single"])
def test_a_zone_that_its_server_signs_is_in_the_chain(lab, name):
    eventually(lambda: query(lab.running, "unbound", name).secure, seconds=10)


def test_a_server_makes_no_key_beside_those_that_it_is_given(lab):
    zones = {"bind": "bind", "island": "bind", "knot": "knot", "single": "knot"}

    keys = {zone: query(lab.running, server, zone, "DNSKEY").data for zone, server in zones.items()}

    assert {zone: sorted((key.flags, key.algorithm) for key in found) for zone, found in keys.items()} == {
        "bind": [(257, 13)],
        "island": [(256, 8), (257, 8)],
        "knot": [(256, 13), (257, 13)],
        "single": [(257, 15)],
    }
