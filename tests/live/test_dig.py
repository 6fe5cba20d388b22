"""Questions and replies on the wire, and the pytest fixture as its manual gives it."""

import pytest

from dnsb.core.parallel import in_parallel
from dnsb.core.problems import LabError
from tests.live.helpers import run_dnsb

LAB = """
    name: dig
    inet: 10.82.130.0/24
    isolated: true
    builds:
      ns:
        image: nsd
        behavior: big.test file big.zone
        extra_conf: |
          zone:
            name: open.test
            zonefile: /usr/local/etc/zones/open
            provide-xfr: 0.0.0.0/0 NOKEY
        volumes: [./open.zone:/usr/local/etc/zones/open]
      old: {image: bind, dnssec: {fault: expired}, behavior: old.test master www A 192.0.2.1}
      rec:
        image: unbound
        behavior: old.test stub old
        files: {/usr/local/etc/ede.conf.server: "ede: yes"}
      deaf:
        image: client
        entrypoint: [perl, -MSocket, -e]
        command: ["socket(S, PF_INET, SOCK_DGRAM, 0); bind(S, sockaddr_in(53, INADDR_ANY)); sleep"]
      pc: {image: client, command: [sh, -c, "echo hello; exec sleep infinity"]}
"""
HOSTS = 5000
FILES = {
    "big.zone": "".join(f'long 60 TXT "{number:0200}"\n' for number in range(20)),
    "open.zone": "$TTL 60\n@ SOA ns root 1 1 1 1 1\n@ NS ns\n"
    + "".join(f"host-{number} A 192.0.2.1\n" for number in range(HOSTS)),
}


@pytest.fixture(scope="module")
def lab(start_lab):
    return start_lab(LAB, FILES)


@pytest.mark.parametrize("tcp", [False, True])
def test_a_reply_too_large_for_udp_comes_whole(lab, tcp):
    reply = lab.dig("long.big.test", "TXT", via="ns", tcp=tcp, recurse=False)
    assert (len(reply.values), reply.flags) == (20, {"qr", "aa"})


def test_a_transfer_of_many_messages(lab):
    reply = lab.dig("open.test", "AXFR", via="ns")
    assert [record.type for record in reply.answer] == ["SOA", "NS", *["A"] * HOSTS, "SOA"]
    assert lab.dig("big.test", "AXFR", via="ns").rcode == "REFUSED"


def test_an_extended_error_and_the_switches(lab):
    reply = lab.dig("www.old.test", via="rec")
    assert (reply.rcode, reply.errors[0][:21]) == ("SERVFAIL", "7 (Signature Expired)")
    reply = lab.dig("www.old.test", via="rec", validate=False, dnssec=True)
    assert (reply.values, reply.secure) == (["192.0.2.1"], False)
    assert [record.type for record in reply.answer] == ["A", "RRSIG"]


def test_no_reply_says_what_happened(lab):
    assert lab.dig("a.test", via="deaf", timeout=1).failure == f"{lab.address('deaf')}, port 53: timed out"
    for tcp in (False, True):
        reply = lab.dig("a.test", via="pc", tcp=tcp)
        assert (reply.rcode, reply.failure) == (
            "NO REPLY",
            f"{lab.address('pc')}, port 53: connection refused",
        )
    assert run_dnsb("dig", lab.path, "a.test", "--via", "pc").returncode == 1


def test_the_rest_of_the_fixture(lab):
    done = lab.run("pc", ["tr", "a", "b"], stdin=b"aa", timeout=30)
    assert (done.code, done.stdout, done.stderr) == (0, "bb", "")
    assert lab.run("pc", "echo early; sleep 778", stdin=b"", timeout=2)[:2] == (124, "early\n")
    assert lab.run("pc", ["pgrep", "-f", "sleep 778"]).code == 1
    assert lab.run("pc", ["no-such-program"]).code in (126, 127)
    assert (lab.logs("pc", tail=1), any(lab.update())) == ("hello\n", False)
    with pytest.raises(LabError, match="the lab has no checks"):
        lab.check()


def test_no_output_is_lost_when_many_commands_run_at_once(lab):
    numbers = [str(number) for number in range(100)]
    assert in_parallel(lambda number: lab.run("pc", ["printf", number]).stdout, numbers) == numbers
