"""From rules and zone files to the text of a zone. dnspython reads that text back, as a second opinion."""

import subprocess
import sys

import dns.name
import dns.rdata
import dns.zone
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from dnsb.core.problems import LabError
from dnsb.images.dns.zones import rdata
from tests.live.dns_matrix import EVERY_TYPE
from tests.unit.dns_labs import lab_text, records, zone_text
from tests.unit.projects import seeded

SEEDED = seeded(100)
WEB = {"web": {"image": "client", "address": "10.88.0.80"}}


def compile_rules(compile_text, *rules, files=None):
    behavior = "\n".join(f"a.test master {rule}" for rule in rules)
    return compile_text(lab_text(ns={"behavior": behavior, "address": "10.88.0.53"}, **WEB), files)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("www A 192.0.2.1", ["www.a.test. 3600 A 192.0.2.1"]),
        ("WWW a 60 192.0.2.1  # note", ["www.a.test. 60 A 192.0.2.1"]),
        ("www.a.test. A 1h30m 192.0.2.1", ["www.a.test. 5400 A 192.0.2.1"]),
        ("@ A 192.0.2.1,web", ["a.test. 3600 A 192.0.2.1", "a.test. 3600 A 10.88.0.80"]),
        ("* A 0 192.0.2.1 , web", ["*.a.test. 0 A 192.0.2.1", "*.a.test. 0 A 10.88.0.80"]),
        ("w AAAA 2001:DB8:0::1", ["w.a.test. 3600 AAAA 2001:db8::1"]),
        ("@ MX 10 mx.b.test.", ["a.test. 3600 MX 10 mx.b.test."]),
        ("@ MX 0 .", ["a.test. 3600 MX 0 ."]),
        ("@ MX 60 10 web", ["a.test. 60 MX 10 web.a.test.", "web.a.test. 3600 A 10.88.0.80"]),
        (
            "_h._tcp SRV 0 5 80 web",
            ["_h._tcp.a.test. 3600 SRV 0 5 80 web.a.test.", "web.a.test. 3600 A 10.88.0.80"],
        ),
        ("www CNAME web", ["www.a.test. 3600 CNAME web.a.test.", "web.a.test. 3600 A 10.88.0.80"]),
        ("web CNAME web", ["web.a.test. 3600 CNAME host-web.a.test.", "host-web.a.test. 3600 A 10.88.0.80"]),
        ("www CNAME @", ["www.a.test. 3600 CNAME a.test."]),
        (
            "s NS 192.0.2.9",
            ["s.a.test. 3600 NS ns-192-0-2-9.s.a.test.", "ns-192-0-2-9.s.a.test. 3600 A 192.0.2.9"],
        ),
        ("t TXT two words", ['t.a.test. 3600 TXT "two" "words"']),
        ("t TXT 42", ['t.a.test. 3600 TXT "42"']),
        ('t TXT 60 "a, b # c; d"', ['t.a.test. 60 TXT "a, b # c; d"']),
        ("t TXT a#b", ['t.a.test. 3600 TXT "a#b"']),
        ("t TLSA 3 1 0 abcd", ["t.a.test. 3600 TLSA 3 1 0 abcd"]),
        ("t TLSA 60 3 1 0 abcd", ["t.a.test. 60 TLSA 3 1 0 abcd"]),
        ("t TYPE1 60 \\# 4 c0000201", ["t.a.test. 60 A 192.0.2.1"]),
        ("B\u00fccher CNAME fa\u00df.example.", ["xn--bcher-kva.a.test. 3600 CNAME xn--fa-hia.example."]),
        ("a\\.b\\032c A 192.0.2.1", ["a\\046b\\032c.a.test. 3600 A 192.0.2.1"]),
    ],
)
def test_master_rule(compile_text, rule, expected):
    assert sorted(records(compile_rules(compile_text, rule), "ns", "a.test")) == sorted(expected)


def test_a_name_in_the_zone_comes_before_a_service(compile_text):
    compiled = compile_rules(compile_text, "@ MX 10 web", "web A 192.0.2.1")
    assert records(compiled, "ns", "a.test") == [
        "a.test. 3600 MX 10 web.a.test.",
        "web.a.test. 3600 A 192.0.2.1",
    ]


def test_a_set_has_one_ttl_and_no_repeats(compile_text):
    compiled = compile_rules(compile_text, "w A 60 192.0.2.1", "w A 192.0.2.2, 192.0.2.1")
    assert records(compiled, "ns", "a.test") == ["w.a.test. 60 A 192.0.2.1", "w.a.test. 60 A 192.0.2.2"]


@pytest.mark.parametrize("record", EVERY_TYPE)
@pytest.mark.parametrize("ttl", ["", "300"])
def test_any_type_keeps_its_data(compile_text, record, ttl):
    kind, data = record.split(" ", 1)
    text = zone_text(compile_rules(compile_text, f"x {kind} {ttl} {data}"), "ns", "a.test")
    found = dns.zone.from_text(text, "a.test", relativize=False).find_rdataset("x.a.test.", kind)
    assert (found.ttl, list(found)) == (int(ttl or 3600), [dns.rdata.from_text("IN", kind, data)])


def test_common_types_need_no_dnspython(write_lab):
    rules = ["w A web", "w AAAA ::1", "c CNAME w", "@ MX 1 w", 't TXT "a b"', "s NS web", "_a._b SRV 1 1 1 w"]
    path = write_lab(lab_text(ns={"behavior": "\n".join(f"a.test master {rule}" for rule in rules)}, **WEB))
    code = "import sys, dnsb.cli; dnsb.cli.main(['validate', sys.argv[1]]); print('dns' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).endswith("False\n")


KEPT = """\
; a.test, as it is kept on a server
$TTL 1h
$origin a.test.
@\tIN\tSOA\tns1 host\\.master ( 2024010101 ; serial
\t\t1d 2H ; (refresh) and retry
\t\t4w 300 )
\tNS\tns1
ns1 IN 60 A 192.0.2.53
    120 in aaaa 2001:db8::53

key TXT ( "v=DKIM1; "
          "p=abc" )
$INCLUDE "/etc/bind/more hosts.inc" inner
    TXT "key again"
$ORIGIN sub
$GENERATE 1-3/2 h${9,3,d} A 192.0.2.$
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_zone_file_as_people_keep_it(compile_text, ending, encoding):
    files = {
        "z/db": KEPT.replace("\n", ending).encode(encoding),
        "z/more hosts.inc": b"$ORIGIN x\nw A 192.0.2.1",
    }
    compiled = compile_text(lab_text(ns={"behavior": "a.test file z/db\na.test master w A 192.0.2.2"}), files)
    assert zone_text(compiled, "ns", "a.test").splitlines() == [
        "a.test. 3600 IN SOA ns1.a.test. host\\046master.a.test. 2024010101 86400 7200 2419200 300",
        "a.test. 3600 IN NS ns1.a.test.",
        "ns1.a.test. 60 IN A 192.0.2.53",
        "ns1.a.test. 120 IN AAAA 2001:db8::53",
        'key.a.test. 3600 IN TXT "v=DKIM1; " "p=abc"',
        'key.a.test. 3600 IN TXT "key again"',
        "w.x.inner.a.test. 3600 IN A 192.0.2.1",
        "h010.sub.a.test. 3600 IN A 192.0.2.1",
        "h012.sub.a.test. 3600 IN A 192.0.2.3",
        "w.a.test. 3600 IN A 192.0.2.2",
    ]
    assert not list(compiled.warnings)


def test_without_a_default_ttl_the_last_one_holds(compile_text):
    files = {"db": "a 60 A 192.0.2.1\nb A 192.0.2.2\n"}
    compiled = compile_text(lab_text(ns={"behavior": "a.test file db"}), files)
    assert records(compiled, "ns", "a.test")[1] == "b.a.test. 60 A 192.0.2.2"


PIECES = [
    *(
        "a.test",
        ".",
        "@",
        "*",
        "web",
        "ns",
        "www",
        "a..b",
        "x" * 64,
        "\u00e9",
        "\u0663",
        "\u00a0",
        "\\",
        "\\#",
        "\\9",
    ),
    *(
        "master",
        "hint",
        "forward",
        "stub",
        "secondary",
        "hosts",
        "file",
        "db",
        "IN",
        "$TTL",
        "$ORIGIN",
        "$INCLUDE",
    ),
    *(*rdata.FIELDS, "TXT", "CAA", "DS", "LOC", "HTTPS", "TYPE1", "TYPE0", "RRSIG", "$GENERATE", "1-2", "$"),
    *("0", "1", "10", "1h", "9" * 30, "192.0.2.1", "::1", ",", '"', '""', '"a b"', "(", ")", ";", "#", "\n"),
]
WORDS = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=7).map(" ".join)
STARTS = [
    "",
    "a.test ",
    "a.test master ",
    *(f"a.test master w {kind} " for kind in (*rdata.FIELDS, "TXT", "CAA")),
]


def compiled_or_refused(compile_text, behavior, files=None):
    try:
        return compile_text(lab_text(ns={"behavior": behavior.replace("${", "$ {")}, **WEB), files)
    except LabError as failure:
        assert all(problem.pos and "\n" not in problem.message for problem in failure.problems), failure
        return None


def assert_zones_parse(compiled):
    for path, file in compiled.output.files.items() if compiled else ():
        for line in file.data.decode("ascii").splitlines() if "/zones/db." in path else ():
            _, _, _, kind, data = line.split(" ", 4)
            dns.rdata.from_text("IN", kind, data)


@SEEDED
@given(st.lists(st.tuples(st.sampled_from(STARTS), WORDS).map("".join), max_size=2).map("\n".join))
def test_any_behavior_builds_or_gets_a_located_error(compile_text, behavior):
    assert_zones_parse(compiled_or_refused(compile_text, behavior))


@SEEDED
@given(st.tuples(st.sampled_from(["", "w ", "w 1 IN ", "$GENERATE 1-2 "]), WORDS).map("".join))
def test_any_zone_file_builds_or_gets_a_located_error(compile_text, text):
    assert_zones_parse(compiled_or_refused(compile_text, "a.test file db", {"db": text.encode()}))


@SEEDED
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\n$"), max_size=300))
@example('"; (\\ # \r\x01\u2028')
def test_any_quoted_text_reaches_the_zone(compile_text, text):
    quoted = text.replace("\\", "\\\\").replace('"', '\\"')
    compiled = compile_rules(compile_text, f't TXT "{quoted}"')
    (found,) = dns.zone.from_text(zone_text(compiled, "ns", "a.test"), "a.test").find_rdataset("t", "TXT")
    assert b"".join(found.strings) == text.encode()


@SEEDED
@given(st.text(st.characters(codec="ascii", exclude_characters="\n\r\t \\.$"), min_size=1, max_size=8))
@example(")")
@example("()")
def test_any_bare_word_is_kept_as_a_name_and_as_text_or_is_refused(compile_text, word):
    if compiled := compiled_or_refused(compile_text, f"a.test master x{word} TXT x{word}"):
        zone = dns.zone.from_text(zone_text(compiled, "ns", "a.test"), "a.test")
        (found,) = zone.find_rdataset(dns.name.Name([f"x{word}".encode()]), "TXT")
        assert found.strings == (f"x{word}".encode(),)


@pytest.mark.parametrize("line", ["\x1b[32mwww A 192.0.2.1", "www CNAME mail\0"])
def test_a_control_character_in_a_name_is_refused(compile_text, line):
    with pytest.raises(LabError, match=r"(?s)db:1:\d+: error: .* holds a control character.*write \\0"):
        compile_text(lab_text(ns="a.test file db"), {"db": f"{line}\n"})
