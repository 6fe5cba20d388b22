"""The rule `verbatim`."""

import pytest

from tests.unit.dns_labs import content, lab_text, records, zone_text
from tests.unit.test_dnssec import ds_of, load

ZONE = b"$TTL 60\n@ SOA ns hostmaster 7 1 1 1 1\n@ NS ns\nns A 10.88.0.4\n"
PARENT = ". master a.test NS ns"
RESOLVER = {"image": "unbound", "behavior": ". hint root"}


@pytest.fixture
def signed(compile_text):
    return compile_text(lab_text(ns={"dnssec": True, "behavior": "a.test master sub NS 10.88.0.5"}))


@pytest.mark.parametrize("image", ["bind", "unbound", "nsd", "knot", "pdns"])
@pytest.mark.parametrize(
    "data",
    [
        ZONE,
        ZONE.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf" + ZONE,
        bytes(range(256)),
        b"",
        b"\xff\xfe\0",
        b"x (",
    ],
)
def test_the_server_gets_the_same_bytes(compile_text, tmp_path, image, data):
    (tmp_path / "db").write_bytes(data)
    compiled = compile_text(lab_text(ns={"image": image, "behavior": "a.test verbatim db"}))
    assert compiled.output.files["ns/contents/zones/db.a.test"].data == data
    assert [zone.name for zone in compiled.containers["ns"].judged] == ["a.test."]
    assert bool(compiled.warnings) == (not data.startswith(b"$TTL") or (image == "knot" and b"\r" in data))


def test_the_parent_names_a_server_that_the_file_cannot_deny(compile_text):
    compiled = compile_text(lab_text(root=PARENT, ns="a.test verbatim db"), {"db": ZONE.decode()})
    assert records(compiled, "root", "root") == ["a.test. 3600 NS ns-ns.", "ns-ns. 3600 A 10.88.0.4"]


def test_a_signed_file_gets_a_ds_or_an_anchor(compile_text, signed):
    def lab(root, **more):
        text = lab_text(
            root={"dnssec": root, "behavior": PARENT},
            ns={"behavior": "a.test verbatim db", **more},
            rec=RESOLVER,
        )
        compiled = compile_text(text, {"db": zone_text(signed, "ns", "a.test")})
        assert zone_text(compiled, "ns", "a.test") == zone_text(signed, "ns", "a.test")
        return compiled

    ds = ds_of(load(signed))
    assert list(load(lab(True), "root", "root").find_rdataset("a.test.", "DS")) == [ds]
    assert f'"a.test. DS {ds}"'.lower() in content(lab(False), "rec", "unbound/unbound.conf").lower()
    assert not records(lab(True, dnssec=False), "root", "root", "DS")


def test_a_signed_child_of_a_signed_file_is_no_anchor(compile_text, signed):
    child = {"dnssec": True, "behavior": "sub.a.test master www A 192.0.2.1"}
    text = lab_text(
        {"isolated": True},
        ns="a.test verbatim db",
        rec={"image": "unbound", "ref": "std:recursor"},
        sub=child,
    )
    compiled = compile_text(text, {"db": zone_text(signed, "ns", "a.test")})
    assert "sub.a.test" not in content(compiled, "rec", "unbound/unbound.conf")
    assert "has no DS for the keys of sub.a.test" in compiled.warnings[0].message


def test_a_resolver_without_hints_finds_a_verbatim_root(compile_text):
    text = lab_text(root=". verbatim db", rec={"ref": "std:recursor"})
    assert "10.88.0.3" in content(compile_text(text, {"db": "broken"}), "rec", "root.hints")


def test_hosts_leave_a_verbatim_reverse_zone_alone(compile_text):
    text = lab_text(ns="lab.test hosts\n0.88.10.in-addr.arpa verbatim db")
    assert zone_text(compile_text(text, {"db": ZONE.decode()}), "ns", "0.88.10.in-addr.arpa") == ZONE.decode()


def test_servers_outside_the_lab_are_warned_of(compile_text):
    far = ZONE.decode().replace("10.88.0.4", "192.0.2.53")
    (warning,) = compile_text(lab_text(root=PARENT, ns="a.test verbatim db"), {"db": far}).warnings
    assert (warning.pos.line, "192.0.2.53" in warning.message) == (3, True)


@pytest.mark.parametrize(
    ("image", "signer", "lines"), [("pdns", "@", [5]), ("pdns", "a.test.", []), ("nsd", "@", [])]
)
def test_a_signer_that_powerdns_would_misread(compile_text, image, signer, lines):
    db = ZONE.decode().replace("10.88.0.4", "10.88.0.3")
    db += f"ns RRSIG A 15 3 60 (\n 20300101000000 20200101000000 1 {signer} AAAA )\n"
    compiled = compile_text(lab_text(ns={"image": image, "behavior": "a.test verbatim db"}), {"db": db})
    assert [warning.pos.line for warning in compiled.warnings] == lines
