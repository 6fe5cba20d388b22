"""The lines of taps become one event for each query, and one for its reply."""

from types import SimpleNamespace

import dns.message
import dns.opcode
import dns.rrset
import pytest

from dnsb.core.events import Query, Response, Traffic
from dnsb.images.dns.query import traffic

LAB = """
subnets: {office: 192.168.1.0/24, east: 198.51.100.0/24}
builds:
  gw: {image: router, subnets: [office, east], nat: office}
  pc: {image: client, subnets: office, address: 192.168.1.20}
  ns: {image: nsd, subnets: east, address: 198.51.100.3, anycast: 192.0.2.53, behavior: t master w TXT x}
"""
PC, NS, GW, SHARED = "192.168.1.20", "198.51.100.3", "198.51.100.1", "192.0.2.53"
ASKED = dns.message.make_query("w.t", "TXT")
QUERY = ASKED.to_wire().hex()


def reply(*texts):
    message = dns.message.make_response(ASKED)
    message.answer += [dns.rrset.from_text("w.t.", 5, "IN", "TXT", text) for text in texts]
    return message.to_wire().hex()


@pytest.fixture
def taps(compile_text, monkeypatch):
    """Takes each tap's lines, as `SERVICE LINE`, lets time pass, and returns the events that follow."""
    clock, events = SimpleNamespace(now=100), []
    monkeypatch.setattr(traffic, "time", SimpleNamespace(monotonic=lambda: clock.now))
    log = traffic.QueryLog(compile_text(LAB).lab, events.append)

    def hear(*lines, seconds=0.1):
        events.clear()
        for line in lines:
            log.hear(*line.split(" ", 1))
        clock.now += seconds
        log.report()
        return list(events)

    hear.log = log
    return hear


def test_a_query_that_both_ends_hear_counts_once_through_nat_and_anycast(taps):
    assert taps(
        f"ns query 7 1.001 in udp {GW} {QUERY}",
        f"ns reply 7 1.002 {reply('x')}",
        f"pc query 1 1.000 out udp {SHARED} {QUERY}",
        f"pc reply 1 1.200 {reply('x')}",
    ) == [
        Query(1, 1.0, "pc", SHARED, "w.t", "TXT", "udp"),
        Response(1, "ns", "NOERROR", "answer", ['w.t. 5 IN TXT "x"'], 200),
    ]


def test_a_reply_that_never_arrives_is_none_and_each_try_is_a_query(taps):
    tries = [
        line
        for n in (1, 2)
        for line in (
            f"pc query {n} {n}.0 out udp {NS} {QUERY}",
            f"ns query {n} {n}.1 in udp {GW} {QUERY}",
            f"ns reply {n} {n}.2 {reply('x')}",
        )
    ]
    assert [(type(event), event.number) for event in taps(*tries)] == [(Query, 1), (Query, 2)]


def test_a_server_speaks_for_a_client_without_a_tap(taps):
    query, response = taps(f"ns query 1 1.0 in tcp 203.0.113.9 {QUERY}", f"ns reply 1 1.5 {reply()}")
    assert (query.source, query.target, response.summary) == ("203.0.113.9", "ns", "no data")


def test_what_is_no_plain_query_or_cannot_be_read_still_shows(taps):
    notify = dns.message.make_query("t", "SOA")
    notify.set_opcode(dns.opcode.NOTIFY)
    events = taps(
        f"ns query 1 1.0 in udp {NS} {notify.to_wire().hex()}",
        f"ns query 2 2.0 in udp {NS} {QUERY[:30]}",
        f"ns reply 2 3.0 {reply('x')[:-6]}",
        "ns perl: warning: something",
    )
    assert [(event.name, event.record_type) for event in events[:2]] == [("t", "NOTIFY"), ("(malformed)", "")]
    assert events[2][2:4] == ("NOERROR", "unreadable")


def test_rates_come_each_second_until_all_is_quiet(taps):
    assert taps("ns count 2000 1980", "pc count 0 1980", seconds=1) == [Traffic({"ns": 2000}, ["ns", "pc"])]
    taps.log.forget("pc")
    assert taps("ns count 0 0", seconds=1) == [Traffic({}, [])]
    assert taps(seconds=1) == []


def test_old_queries_are_forgotten(taps):
    taps(f"pc query 1 1.0 out udp {NS} {QUERY}")
    taps(seconds=31)
    assert taps(f"pc reply 1 40.0 {reply('x')}") == []
