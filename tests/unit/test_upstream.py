"""Reading a resolver's queries from packets, and telling replies apart."""

import struct

import dns.message
import dns.name
import dns.rrset
import pytest

from dnsb.core.diagram import Arrow, to_sequence
from dnsb.core.problems import Source
from dnsb.images.dns.query.compare import compared
from dnsb.images.dns.query.questions import listed_in
from dnsb.images.dns.query.reply import read_reply
from dnsb.images.dns.query.upstream import with_upstream

NS = "10.88.0.3"


def asked(name, kind="A"):
    return dns.message.make_query(name, kind, id=7)


def answer(query, *records, authority=(), flags="QR RD RA"):
    reply = dns.message.make_response(query)
    reply.flags = dns.flags.from_text(flags)
    for section, lines in ((reply.answer, records), (reply.authority, authority)):
        for name, ttl, kind, data in (line.split(maxsplit=3) for line in lines):
            section.append(dns.rrset.from_text(name, int(ttl), "IN", kind, data))
    return reply


def parsed(*records, **more):
    return read_reply([answer(asked("www.test"), *records, **more).to_wire()], "A")


def udp(ms, way, message, port=4000, peer=NS):
    ports = (port, 53) if way == "out" else (53, port)
    return f"packet {ms} {way} 17 {peer} {(struct.pack('!HH4x', *ports) + message.to_wire()).hex()}"


def tcp(ms, way, position, data, flags=0):
    header = struct.pack("!HHI4xBB6x", *((4000, 53) if way == "out" else (53, 4000)), position, 0x50, flags)
    return f"packet {ms} {way} 6 {NS} {(header + data).hex()}"


@pytest.fixture
def trace(compile_text):
    lab = compile_text("builds: {ns: {image: nsd}}").lab

    def trace(*lines, reply=None):
        return with_upstream(
            reply or parsed("www.test. 60 A 192.0.2.1"), dns.name.from_text("www.test"), lines, lab
        )

    return trace


def test_a_reply_goes_with_the_last_copy_of_its_query(trace):
    query = asked("wWw.TeSt")
    referral = answer(query, authority=["test. 60 NS ns.test."], flags="QR")
    sent = trace(udp(1, "out", query), udp(800, "out", query), udp(803.5, "in", referral)).upstream
    assert [tuple(one) for one in sent] == [
        ("ns", NS, "www.test.", "A", "udp", 1, "NO REPLY", None, "no reply"),
        ("ns", NS, "www.test.", "A", "udp", 800, "NOERROR", 3.5, "referral to test"),
    ]


def test_tcp_segments_may_be_split_repeated_reordered_and_wrap_around(trace):
    query = asked("www.test")
    out, back = (message.to_wire(prepend_length=True) for message in (query, answer(query)))
    last = 2**32 - 3
    sent = trace(
        *(tcp(0, "out", 9, b"", flags=2), tcp(1, "in", last, b"", flags=18)),
        *(tcp(2, "out", 10, out[:1]), tcp(3, "out", 11, out[1:]), tcp(4, "out", 10, out)),
        *(tcp(5, "in", 8, back[10:]), tcp(6, "in", last + 1, back[:10])),
    ).upstream
    assert [(one.transport, one.sent_ms, one.took_ms, one.summary) for one in sent] == [
        ("tcp", 3, 3, "no data")
    ]


def test_what_is_sent_for_others_is_left_out(trace):
    lines = [udp(0, "in", asked("other.test"), peer="10.88.0.9")]
    lines += [
        udp(1, "out", asked(name), port) for port, name in enumerate(("other.test", "ns.x", "www.test"))
    ]
    assert [one.name for one in trace(*lines).upstream] == ["ns.x.", "www.test."]
    assert trace(udp(1, "out", asked(".", "NS")), udp(2, "out", asked("ns.test", "AAAA"))).upstream == []


def test_a_neighbour_that_never_shows_is_unreachable(trace):
    lines = (f"packet 1 seek 0 {NS} ", "packet 1 seek 0 10.88.0.9 ", "packet 2 found 0 10.88.0.9 ")
    assert trace(*lines, reply=parsed()._replace(rcode="SERVFAIL")).unreachable == ["ns"]


ONE, TWO = "www.test. 60 A 192.0.2.1", "www.test. 60 A 192.0.2.2"


@pytest.mark.parametrize(
    ("first", "second", "differs"),
    [
        (parsed(ONE, TWO), parsed(TWO.replace("60", "9"), ONE.upper()), []),
        (parsed("www.test. 1 CNAME A.test."), parsed("www.test. 1 CNAME a.TEST."), []),
        (parsed(ONE), parsed(ONE, authority=["test. 60 NS ns.test."]), []),
        (parsed(ONE), parsed(ONE, TWO), ["records"]),
        (parsed('www.test. 1 TXT "a"'), parsed('www.test. 1 TXT "A"'), ["records"]),
        (parsed(ONE), parsed(ONE, flags="QR RD RA AD"), ["flags"]),
        (parsed(), parsed()._replace(rcode="NXDOMAIN"), ["code"]),
        (parsed(authority=["test. 1 NS a."]), parsed(authority=["test. 1 NS b."]), ["records"]),
    ],
)
def test_order_ttl_and_case_do_not_count(first, second, differs):
    assert compared(("www.test.", "A"), {"a": first, "b": second}).differs == differs


def test_a_list_of_questions():
    text = "# all\n\nA.test\tmx ; mail\n  192.0.2.1\nb\u00fccher.test TYPE65\n"
    assert listed_in(Source("q", text)) == [
        ("a.test.", "MX"),
        ("1.2.0.192.in-addr.arpa.", "PTR"),
        ("xn--bcher-kva.test.", "HTTPS"),
    ]


def test_a_sequence_diagram_quotes_its_text():
    assert to_sequence([Arrow("end", "a;b", "x#y"), Arrow("a;b", "end", "ok", dashed=True)]).splitlines() == [
        "sequenceDiagram",
        "  participant n0 as end",
        "  participant n1 as a#59;b",
        "  n0->>n1: x#35;y",
        "  n1-->>n0: ok",
    ]
