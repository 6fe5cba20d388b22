"""The keys under `dnssec`, the cache of signatures, and zones that their server signs."""

import shutil

import dns.dnssec
import pytest

from dnsb.builder import build_lab
from dnsb.core.options import Options
from dnsb.core.problems import LabError
from dnsb.images.dns.dnssec.signatures import SetSigner
from tests.unit.dns_labs import content, lab_text, records
from tests.unit.test_dnssec import DAY, NOW, hierarchy, load, signed_sets

ZONE = "ns/contents/zones/db.a.test"


def build(path, **options):
    return build_lab(path, Options(now=NOW, force=True)._replace(**options)).compiled


def tags(compiled, kind):
    if kind == "DS":
        return {ds.key_tag for ds in load(compiled, "root", "root").get_rdataset("a.test.", "DS") or ()}
    return set(map(dns.dnssec.key_id, load(compiled).find_rdataset("a.test.", "DNSKEY")))


def test_signatures_last_as_long_as_asked_and_are_renewed_halfway(write_lab):
    path = write_lab(hierarchy({"validity": "14d"}))

    def expiry(days):
        zone = load(build(path, now=NOW + days * DAY))
        return (zone.find_rdataset("a.test.", "RRSIG", "SOA")[0].expiration - NOW) / DAY

    assert [expiry(0), expiry(6), expiry(7)] == [14, 14, 21]


def test_nsec3_hashes_with_its_salt_and_rounds_and_opts_out(compile_text):
    zone = load(
        compile_text(hierarchy({"nsec3": {"iterations": 7, "salt": "AB12", "opt_out": True}}), now=NOW)
    )

    chain = {name.labels[0].decode(): data[0] for name, data in zone.iterate_rdatasets("NSEC3")}
    names = ("a.test.", "ns-ns.a.test.", "x.y.a.test.", "y.a.test.")
    assert chain.keys() == {dns.dnssec.nsec3_hash(name, "ab12", 7, 1).lower() for name in names}
    assert {(link.flags, link.iterations, link.salt.hex()) for link in chain.values()} == {(1, 7, "ab12")}
    assert zone.find_rdataset("a.test.", "NSEC3PARAM")[0].to_text() == "1 0 7 ab12"


def test_a_fault_of_one_set_leaves_the_others_sound(compile_text):
    sound = signed_sets(load(compile_text(hierarchy(), now=NOW)))

    broken = load(compile_text(hierarchy({"fault": {"x.y.a.test A": "missing-rrsig"}}), now=NOW))

    assert sound - signed_sets(broken) == {("x.y.a.test.", "A")}


def test_named_keys_are_kept_and_the_ds_is_chosen_apart(write_lab):
    def step(**keys):
        compiled = build(write_lab(hierarchy({**keys, "dnskey_ttl": 2, "ds_ttl": "1m"})))
        assert signed_sets(load(compiled))
        assert {line.split()[1] for line in records(compiled, "ns", "a.test", "DNSKEY")} == {"2"}
        assert {line.split()[1] for line in records(compiled, "root", "root", "DS")} <= {"60"}
        return tags(compiled, "DNSKEY"), tags(compiled, "DS")

    first, old = step(ksk="old")
    second, new = step(ksk="new")

    assert old != new
    assert step(ksk="old new", ds="old") == (first | second, old)
    assert step(ksk="old", ds=["old", "new"]) == (first, old | new)
    assert step(ksk="old", ds="") == (first, set())


def test_only_the_first_zone_signing_key_signs(write_lab):
    def signers(zsk):
        compiled = build(write_lab(hierarchy({"zsk": zsk})))
        signatures = load(compiled).find_rdataset("a.test.", "RRSIG", "SOA")
        return tags(compiled, "DNSKEY"), {signature.key_tag for signature in signatures}

    (keys, first), (same, second) = signers("a b"), signers("b a")

    assert (len(keys), same, len(first), len(first | second)) == (3, keys, 1, 2)


@pytest.mark.parametrize(
    ("dnssec", "said"),
    [
        ({"include": "gone"}, "no such folder of keys: 'gone'"),
        ({"include": "keys"}, "'keys' has no private key for a.test"),
        ({"fault": {"b.test": "expired"}}, "'ns' signs no zone 'b.test'"),
        ({"fault": {"x.y A": "expired"}}, "'ns' signs no records 'x.y A'"),
        ({"fault": {"sub.a.test NS": "expired"}}, "'ns' signs no records"),
        ({"fault": {"x.y.a.test A": "wrong-ds"}}, "a fault of a whole zone"),
        ({"fault": {"x.y.a.test AA": "expired"}}, "unknown record type"),
        ({"fault": "wrong-nsec3-hash"}, "needs NSEC3"),
        ({"validity": "0"}, "2 seconds or more"),
        ({"validity": "4000d"}, "is not a time from"),
        ({"ksk": ""}, "'ksk' names no key"),
        ({"ds": "old"}, "'ksk' gives none a name"),
    ],
)
def test_mistakes_point_at_their_line(compile_text, dnssec, said):
    with pytest.raises(LabError) as failure:
        compile_text(hierarchy(dnssec), {"keys/README": ""})

    (problem,) = (problem for problem in failure.value.problems if problem.severity == "error")
    assert said in problem.message
    assert problem.pos


@pytest.fixture
def signed(monkeypatch):
    """The sets that were really signed."""
    sets, make = [], SetSigner._make
    monkeypatch.setattr(
        SetSigner,
        "_make",
        lambda self, records, *more: sets.append(records[0][:2]) or make(self, records, *more),
    )
    return sets


def test_a_rebuild_signs_what_changed_and_gives_the_same_bytes(write_lab, signed):
    build(write_lab(hierarchy()))
    path = write_lab(hierarchy().replace("192.0.2.1", "192.0.2.2"))
    signed.clear()

    cached = build(path)

    assert sorted(signed) == [("a.test.", "SOA"), ("x.y.a.test.", "A")]
    (cached.project / ".dnsb/signatures").unlink()
    assert build(path).output.files[ZONE] == cached.output.files[ZONE]


@pytest.mark.parametrize("accident", ["edited", "cut short", "foreign", "a folder"])
def test_a_bad_cache_changes_nothing(write_lab, tmp_path, accident):
    path = write_lab(hierarchy())
    first = build(path)
    cache = first.project / ".dnsb/signatures"
    data = cache.read_bytes()
    if accident == "foreign":
        shutil.copy(build(path, output=tmp_path / "other").project / ".dnsb/signatures", cache)
    elif accident == "a folder":
        cache.unlink()
        cache.mkdir()
    else:
        cache.write_bytes(
            data.replace(b"RRSIG A 13 ", b"RRSIG A 14 ") if accident == "edited" else data[:-200]
        )

    assert accident == "a folder" or cache.read_bytes() != data
    assert build(path).output.files[ZONE] == first.output.files[ZONE]


POLICY = 'zone "a.test" { type primary; file "/etc/bind/db"; dnssec-policy default; inline-signing yes; };\n'
SOA = "@ 60 SOA ns h 1 1 1 1 1\n@ NS ns\nns A 192.0.2.1\n"


def self_signing(config, root=True, files=(), **keys):
    files = {"/etc/bind/named.conf": config, "/etc/bind/db": SOA, **dict(files)}
    return lab_text(
        root={"dnssec": root, "behavior": ". master a.test NS ns"},
        ns={"files": files, **keys},
        rec={"image": "unbound", "behavior": ". hint root"},
    )


def seeded(compiled):
    paths = (path for path in compiled.output.files if "/Ka.test." in path and path.endswith(".key"))
    return {int(path[-9:-4]) for path in paths}


def test_the_parent_or_else_the_resolver_trusts_the_key_that_the_server_gets(compile_text):
    below, alone = compile_text(self_signing(POLICY)), compile_text(self_signing(POLICY, root=False))

    assert tags(below, "DS") == seeded(below) != set()
    assert f'trust-anchor: "a.test. DS {seeded(alone).pop()} ' in content(
        alone, "rec", "unbound/unbound.conf"
    )


def test_a_server_with_the_users_keys_gets_no_others(compile_text):
    given = compile_text(hierarchy()).output.files
    key = next(line for line in given[ZONE].data.decode().splitlines() if " DNSKEY 257 " in line)
    tag = dns.dnssec.key_id(dns.rdata.from_text("IN", "DNSKEY", key.partition("DNSKEY ")[2]))
    name = f"/etc/bind/keys/Ka.test.+013+{tag:05}"
    config = POLICY.replace("inline-", 'key-directory "/etc/bind/keys"; inline-')

    compiled = compile_text(self_signing(config, files={f"{name}.key": key, f"{name}.private": "mine"}))

    assert tags(compiled, "DS") == {tag}
    assert not [path for path in compiled.output.files if path.endswith(".state")]


@pytest.mark.parametrize(
    ("config", "why"),
    [
        (POLICY.replace("dnssec-policy default", "auto-dnssec maintain"), "makes none"),
        (
            "dnssec-policy p { keys { csk lifetime unlimited algorithm ed448; }; };\n"
            + POLICY.replace("default", "p"),
            "makes no keys of its algorithm",
        ),
        (
            f"view a {{ {POLICY} }};\nview b {{ {POLICY.replace('default', 'none')} }};",
            "views do not sign it alike",
        ),
    ],
)
def test_a_zone_whose_keys_are_unknown_stays_out_with_a_warning(compile_text, config, why):
    compiled, meant = compile_text(self_signing(config)), compile_text(self_signing(config, dnssec=False))

    assert (tags(compiled, "DS"), seeded(compiled)) == (set(), set())
    assert [warning for warning in compiled.warnings if why in warning.message]
    assert not [warning for warning in meant.warnings if why in warning.message]
