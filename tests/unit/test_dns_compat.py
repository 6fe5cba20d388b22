"""What `compat: DNSB` changes in zones and their signing, and the keys of `dnssec` that come from DNSB."""

import base64
from hashlib import sha1

import dns.dnssec
import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519

from dnsb.core.problems import LabError
from tests.unit.dns_labs import content, lab_text, records
from tests.unit.test_dnssec import NOW, load, signed_sets

DNSB = {"compat": "DNSB"}
WWW = "a.test master www A 192.0.2.1"


def data(compiled, kind):
    return [line.split(maxsplit=3)[3] for line in records(compiled, "ns", "a.test", kind)]


@pytest.mark.parametrize(
    ("top", "dnssec", "denial"),
    [
        ({}, {"algorithm": "ed25519"}, "NSEC"),
        (DNSB, {"algorithm": "ed25519"}, None),
        (DNSB, True, "NSEC3"),
        (
            DNSB,
            {"enable": True, "util_mode": "docker", "util_image": "x", "util_auto_install": True},
            "NSEC3",
        ),
        (DNSB, {"enable": True, "nsec3": False}, "NSEC"),
    ],
)
def test_whether_and_how_a_zone_is_signed(compile_text, top, dnssec, denial):
    compiled = compile_text(lab_text(top, ns={"dnssec": dnssec, "behavior": WWW}))
    assert next((kind for kind in ("NSEC", "NSEC3") if data(compiled, kind)), None) == denial
    assert len(compiled.warnings) == (denial is None)


def test_the_salt_comes_from_the_zones_name(compile_text):
    compiled = compile_text(lab_text(DNSB, ns={"dnssec": True, "behavior": WWW}), now=NOW)
    salt = sha1(b"a.test.").hexdigest()[:16]
    assert data(compiled, "NSEC3PARAM") == [f"1 0 0 {salt}"]
    hashed = dns.dnssec.nsec3_hash("www.a.test", salt, 0, 1).lower()
    assert (f"{hashed}.a.test.", "NSEC3") in signed_sets(load(compiled))


@pytest.mark.parametrize(
    ("top", "more", "timers"),
    [
        ({}, {}, "10 5 2419200 60"),
        (DNSB, {}, "7200 3600 1209600 3600"),
        (DNSB, {"copy": "a.test secondary ns"}, "10 5 1209600 3600"),
    ],
)
def test_the_timers_of_a_made_soa(compile_text, top, more, timers):
    assert data(compile_text(lab_text(top, ns=WWW, **more)), "SOA")[0].endswith(f" 1 {timers}")


@pytest.mark.parametrize(
    ("top", "written", "served"),
    [
        ({}, "a,b", '"a,b"'),
        (DNSB, "a,b", '"a" "b"'),
        (DNSB, '60 a, "b,c",d\\,e,""', '"a" "b,c" "d,e" ""'),
    ],
)
def test_commas_in_a_text(compile_text, top, written, served):
    assert data(compile_text(lab_text(top, ns=f"a.test master @ TXT {written}")), "TXT") == [served]


def test_one_word_is_a_name_in_the_zone_even_if_it_is_missing(compile_text):
    rules = "a.test master www CNAME gone\na.test master sub NS other"
    compiled = compile_text(lab_text(DNSB, ns=rules))
    assert data(compiled, "CNAME") == ["gone.a.test."]
    assert "other.a.test." in data(compiled, "NS")
    with pytest.raises(LabError, match=r"write it in full: gone\.a\.test\."):
        compile_text(lab_text(ns=rules))


@pytest.mark.parametrize("rule", ["forward", "stub"])
def test_an_ipv6_target_needs_inet6(compile_text, rule):
    resolver = {"image": "unbound", "behavior": f"a.test {rule} fd00:88::9"}
    compiled = compile_text(lab_text({"inet6": "fd00:88::/64"}, rec=resolver))
    assert f"{rule}-addr: fd00:88::9" in content(compiled, "rec", "unbound/unbound.conf")
    with pytest.raises(LabError, match="give the lab an 'inet6'"):
        compile_text(lab_text(rec=resolver))


def test_keys_come_from_several_folders_and_one_may_be_missing(compile_text):
    key = ed25519.Ed25519PrivateKey.generate()
    dnskey = dns.dnssec.make_dnskey(key.public_key(), 15, 257)
    files = {
        **dict.fromkeys(("one/a.test.ksk.key", "two/a.test.ksk.key"), f"a.test. IN DNSKEY {dnskey}\n"),
        "one/a.test.ksk.private": f"PrivateKey: {base64.b64encode(key.private_bytes_raw()).decode()}\n",
    }

    def build(*include):
        ns = {"dnssec": {"enable": True, "include": list(include)}, "behavior": WWW}
        compiled = compile_text(lab_text({"compat": "DNSB"}, ns=ns), files)
        assert [warning.message for warning in compiled.warnings] == ["no such folder of keys: 'gone'"]
        return load(compiled).find_rdataset("a.test.", "DNSKEY")

    assert list(build("gone", "one", "two")) == [dnskey]
    assert len(build("gone")) == 2
