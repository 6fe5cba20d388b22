"""Zone files and rules mean what they mean to BIND. A live test holds that against BIND itself."""

import dns.dnssec
import dns.zone
import pytest

from dnsb.core.problems import LabError
from tests.unit.dns_labs import content, lab_text, records, zone_text


def from_file(compile_text, text, **keys):
    lab = lab_text(ns={"behavior": "a.test file z", **keys})
    return compile_text(lab, {"z": text.encode(errors="surrogateescape")})


def warnings(lab):
    return [warning.message for warning in lab.warnings]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$GENERATE 26-26 ${0,5,n} PTR h${1,0,N}.", ["a.1.0.a.test. 3600 PTR hB.1."]),
        ('$GENERATE 1-1 t TXT "a$ b"', ['t.a.test. 3600 TXT "a1" "b"']),
        ('; caf\udce9\nt TXT caf\udce9 k="v"', ['t.a.test. 3600 TXT "caf\\233" "k=" "v"']),
        ("$ORIGIN Sub.A.test.\nWww CNAME Other", ["Www.Sub.A.test. 3600 CNAME Other.Sub.A.test."]),
        ("box CLASS1 MB X.", ["box.a.test. 3600 TYPE7 \\# 3 015800"]),
        ('u URI 1 2 ""', ["u.a.test. 3600 TYPE256 \\# 4 00010002"]),
        ('"a b" 4000000000 EID 12 ab', ["a\\032b.a.test. 0 TYPE31 \\# 2 12ab"]),
        (
            "x 5 TXT a\nx 6 TXT b\ny TXT c\nx 7 TXT d",
            [f'x.a.test. 7 TXT "{t}"' for t in "abd"] + ['y.a.test. 6 TXT "c"'],
        ),
        ("s SVCB 1 . port=53 dohpath=/q{?dns}", ['s.a.test. 3600 SVCB 1 . port=53 key7="/q{?dns}"']),
        ("b\u00fccher TXT a", ['b\\195\\188cher.a.test. 3600 TXT "a"']),
        (
            "b\u00fccher A 192.0.2.1\n TXT a",
            [f"xn--bcher-kva.a.test. 3600 {d}" for d in ("A 192.0.2.1", 'TXT "a"')],
        ),
    ],
)
def test_what_a_zone_file_gives(compile_text, text, expected):
    assert records(from_file(compile_text, text), "ns", "a.test") == expected


def test_a_signed_zone_keeps_its_letter_case_and_validates(compile_text):
    lab = from_file(compile_text, "Www CNAME Other.\nBox MB X.\nloc LOC \\# 1 07", dnssec=True)
    lines = zone_text(lab, "ns", "a.test").splitlines()
    assert "Www.a.test. 3600 IN CNAME Other." in lines
    # A validator puts the name in an MB record into lower case, which dnspython does not.
    text = "\n".join(line.replace("015800", "017800") for line in lines if not line.startswith("loc."))
    zone = dns.zone.from_text(text, "a.test", relativize=False)
    keys = {zone.origin: zone.get_rdataset(zone.origin, "DNSKEY")}
    for name, kind in (("www.a.test.", "CNAME"), ("box.a.test.", "MB")):
        dns.dnssec.validate(zone.get_rrset(name, kind), zone.get_rrset(name, "RRSIG", kind), keys)


@pytest.mark.parametrize(("version", "lifted"), [("9.18", True), ("9.18.28", True), ("9.18.27", False)])
def test_binds_limit_on_a_set_is_lifted_on_every_server_that_has_it(compile_text, version, lifted):
    text = lab_text({"images": {"own": {"ref": f"bind:{version}"}}}, ns="a.test file z", rec={"image": "own"})
    lab = compile_text(text, {"z": "$GENERATE 1-101 pool A 192.0.2.$"})
    assert ("max-records-per-type 0;" in content(lab, "rec", "named.conf")) == lifted


def test_a_limit_is_named_for_the_servers_that_hold_the_zone_and_have_it(compile_text):
    rules = (
        "a.test master x DNAME b.\na.test master y.x A 192.0.2.1\na.test master @ SOA a b 1 1 1 3000000000 1"
    )
    assert warnings(compile_text(lab_text(ns=rules))) == []
    assert sorted(
        warnings(compile_text(lab_text(ns=rules, copy={"image": "nsd", "behavior": "a.test secondary ns"})))
    ) == [
        "NSD cannot serve a timer of over 68 years in the SOA of a.test",
        "NSD cannot serve names below the DNAME of x.a.test",
    ]


def test_the_limit_on_generated_records_is_for_the_whole_lab(compile_text):
    text = lab_text(ns="".join(f"z{number}.test file z\n" for number in range(20)))
    with pytest.raises(
        LabError, match="z:1:1: error: with this, the lab generates more than the limit of 1,000,000"
    ):
        compile_text(text, {"z": "$GENERATE 0-65535 h$ A 192.0.2.1"})


@pytest.mark.parametrize(
    ("rules", "warned"),
    [
        (["2.0.192.in-addr.arpa master 40 CNAME 40.32-63"], 0),
        (["2.0.192.in-addr.arpa master 40 CNAME 40.sub", "2.0.192.in-addr.arpa master sub NS a."], 0),
        (["2.0.192.in-addr.arpa master 40 PTR pc.example.test"], 1),
        (["home.arpa master a CNAME b.lan", "home.arpa master b.lan A 192.0.2.1"], 0),
        (["a.test master x CNAME b.a.test", "a.test master b.a.test.a.test. A 192.0.2.1"], 0),
        (["a.test master x CNAME b.a.test", "a.test master b.a.test A 192.0.2.1"], 2),
        (["a.test master @ NS ns.x", "a.test master *.x A 192.0.2.1"], 0),
    ],
)
def test_no_hint_is_given_that_would_break_a_zone(compile_text, rules, warned):
    assert len(compile_text(lab_text(ns="\n".join(rules))).warnings) == warned


FIRST, SECOND = 'a.test master @ TXT "hello"', "a.test master www A 192.0.2.1"


@pytest.mark.parametrize(
    "written",
    [
        f"\n      {FIRST}\n      {SECOND}",
        f" >\n      {FIRST}\n      a.test hosts",
        f" >-\n      # about it\n      {SECOND}",
        f" '{FIRST}\n      . hint ns'",
    ],
)
def test_a_rule_that_yaml_joins_to_another_is_refused_at_its_line(compile_text, written):
    with pytest.raises(LabError, match="lab.yml:[56]:7: error: YAML joins this rule"):
        compile_text(f"builds:\n  ns:\n    image: bind\n    behavior:{written}")


@pytest.mark.parametrize(
    ("written", "warned"),
    [
        (f"{FIRST} {SECOND}", "looks like another rule"),
        ("a.test master @ TXT 'v=spf1 -all'", "becomes part of the data"),
        (f">\n      {FIRST}\n\n      {SECOND}", ""),
        ("\n      a.test master @ TXT\n      it's the master key", ""),
        (f'"{SECOND}\\n\n      {SECOND}"', ""),
    ],
)
def test_other_rules_that_may_be_misread_get_a_warning(compile_text, written, warned):
    said = "".join(warnings(compile_text(f"builds:\n  ns:\n    image: bind\n    behavior: {written}")))
    assert warned in said and bool(said) == bool(warned)
