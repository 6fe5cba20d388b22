"""Signing, checked with dnspython's validator. The live tests put it to four real ones."""

import base64

import dns.dnssec
import dns.zone
import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519

from dnsb.builder import build_lab
from dnsb.core.options import Options
from dnsb.images.dns.dnssec.signer import DAY, LIFETIME
from tests.unit.dns_labs import content, lab_text, records, zone_text

NOW = 1_800_000_000
RENEWAL = LIFETIME // 2


def hierarchy(dnssec=True, root=True, **more):
    return lab_text(
        root={"dnssec": root, "behavior": ". master a.test NS ns"},
        ns={"dnssec": dnssec, "behavior": "a.test master x.y A 192.0.2.1\na.test master sub NS 10.88.0.99"},
        **{"rec": {"image": "unbound", "behavior": ". hint root"}, **more},
    )


def load(compiled, service="ns", zone="a.test"):
    return dns.zone.from_text(
        zone_text(compiled, service, zone), "." if zone == "root" else zone, relativize=False
    )


def signed_sets(zone, now=NOW):
    """The names and types that have signatures. A bad signature raises."""
    keys = {zone.origin: zone.find_rdataset(zone.origin, "DNSKEY")}
    found = set()
    for name, signatures in zone.iterate_rdatasets():
        if signatures.covers:
            data = zone.find_rdataset(name, signatures.covers)
            dns.dnssec.validate((name, data), (name, signatures), keys, now=now)
            found.add((name.to_text(), signatures.covers.name))
    return found


def ds_of(zone):
    (ksk,) = (key for key in zone.find_rdataset(zone.origin, "DNSKEY") if key.flags == 257)
    return dns.dnssec.make_ds(zone.origin, ksk, "SHA256")


@pytest.mark.parametrize(("algorithm", "code"), [("ecdsa", 13), ("ED25519", 15), ("rsa", 8), ("14", 14)])
def test_the_chain_leads_from_the_anchor_to_each_record(compile_text, algorithm, code):
    compiled = compile_text(hierarchy({"algorithm": algorithm}), now=NOW)
    root, child = load(compiled, "root", "root"), load(compiled)
    assert (
        f'trust-anchor: ". DS {ds_of(root)}"'.lower()
        in content(compiled, "rec", "unbound/unbound.conf").lower()
    )
    assert content(compiled, "rec", "unbound/unbound.conf").count("trust-anchor:") == 1
    assert list(root.find_rdataset("a.test.", "DS")) == [ds_of(child)]
    assert ds_of(child).algorithm == code
    assert ("a.test.", "DS") in signed_sets(root)
    # Neither the delegation nor its glue is signed.
    assert {pair for pair in signed_sets(child) if "sub." in pair[0]} == {("sub.a.test.", "NSEC")}
    assert ("x.y.a.test.", "A") in signed_sets(child)


def test_the_nsec3_chain_is_closed_and_has_the_empty_names(compile_text):
    compiled = compile_text(hierarchy({"nsec3": True}), now=NOW)
    lines = [line.split() for line in records(compiled, "ns", "a.test", "NSEC3")]
    chain = {fields[0].split(".")[0]: fields[7:] for fields in lines}
    hashes = {
        name: dns.dnssec.nsec3_hash(f"{name}a.test", None, 0, 1).lower()
        for name in ("", "x.y.", "y.", "sub.", "ns-ns.")
    }
    assert sorted(chain) == sorted(hashes.values()) == sorted(data[0] for data in chain.values())
    assert (chain[hashes["y."]][1:], chain[hashes["sub."]][1:]) == ([], ["NS"])
    assert len([pair for pair in signed_sets(load(compiled)) if pair[1] == "NSEC3"]) == 5


@pytest.mark.parametrize("algorithm", ["ecdsa", "ed25519", "rsa"])
def test_signatures_stay_the_same_until_they_are_renewed(write_lab, algorithm):
    path = write_lab(hierarchy({"algorithm": algorithm}))
    first = build_lab(path, Options(now=NOW)).compiled
    assert (
        build_lab(path, Options(now=NOW + RENEWAL - DAY, force=True)).compiled.output.files
        == first.output.files
    )

    renewed = build_lab(path, Options(now=NOW + RENEWAL + DAY)).compiled
    assert signed_sets(load(renewed), NOW + LIFETIME + DAY)
    assert (load(renewed).get_soa().serial, ds_of(load(renewed))) == (2, ds_of(load(first)))


def test_faults(compile_text):
    def zones(fault):
        compiled = compile_text(hierarchy({"fault": fault}), now=NOW)
        return load(compiled, "root", "root"), load(compiled)

    with pytest.raises(dns.dnssec.ValidationFailure):
        signed_sets(zones("expired")[1])
    root, child = zones("wrong-ds")
    assert root.find_rdataset("a.test.", "DS")[0].digest != ds_of(child).digest
    root, _ = zones("missing-ds")
    assert root.get_rdataset("a.test.", "DS") is None
    assert " DS " in root.find_rdataset("a.test.", "NSEC")[0].to_text()
    assert signed_sets(zones("missing-rrsig")[1]) == {("a.test.", "DNSKEY")}


def test_whom_a_resolver_trusts(compile_text):
    def config(**changes):
        return content(compile_text(hierarchy(**changes)), "rec", "unbound/unbound.conf")

    assert 'trust-anchor: "a.test. DS' in config(root=False)
    assert "trust-anchor" not in config(root=False, dnssec={"enable": False})
    assert "trust-anchor" not in config(rec={"image": "unbound", "dnssec": False, "behavior": ". hint root"})
    stubs = config(rec={"image": "unbound", "behavior": "corp forward 10.88.0.99\na.test stub ns"})
    assert [line.strip() for line in stubs.splitlines() if "insecure" in line] == ['domain-insecure: "corp"']


def test_hooks_run_before_and_after_signing(compile_text):
    hooks = {"pre": "zone_text += f'new.{zone}. 60 A 192.0.2.7'", "post": "zone_text += '; ' + service_name"}
    compiled = compile_text(hierarchy({"hooks": hooks}), now=NOW)
    assert ("new.a.test.", "A") in signed_sets(load(compiled))
    assert zone_text(compiled, "ns", "a.test").endswith("\n; ns\n")


def test_an_imported_key_signs_the_zone(compile_text):
    key = ed25519.Ed25519PrivateKey.generate()
    dnskey = dns.dnssec.make_dnskey(key.public_key(), 15, 257)
    secret = base64.b64encode(key.private_bytes_raw()).decode()
    files = {
        "keys/Ka.key": f"; a comment\nA.test. IN DNSKEY {dnskey}\n",
        "keys/Ka.private": f"Private-key-format: v1.3\nAlgorithm: 15 (ED25519)\nPrivateKey: {secret}\n",
    }
    compiled = compile_text(hierarchy({"include": "keys"}), files, now=NOW)
    assert list(load(compiled).find_rdataset("a.test.", "DNSKEY")) == [dnskey]
    assert ("x.y.a.test.", "A") in signed_sets(load(compiled))
    assert not any(secret.encode() in file.data for file in compiled.output.files.values())
