"""`compare`, `dig --upstream`, `flush` and the scripted server, in one lab."""

import json
import re
import subprocess

import pytest

from dnsb import LabError
from tests.live.dns_matrix import RECURSORS
from tests.live.helpers import container_id, edit, run_dnsb

LAB = f"""
    inet: 10.91.2.0/24
    inet6: fd00:84:2::/64
    isolated: true
    builds:
      root:
        image: nsd
        behavior: |
          . master a.test NS liar
          . master b.test NS alone
          . master gone.test NS 10.91.2.99
      real:
        image: nsd
        behavior: |
          a.test master www A 192.0.2.1, 192.0.2.2, 192.0.2.3
          a.test master *.any A 192.0.2.4
          a.test master big TXT "{"x" * 3000}"
          a.test master lie A 192.0.2.5
      liar: {{image: scripted, script: liar.py}}
      alone:
        image: scripted
        clock: -1d
        script: |
          def answer(query):
              if query.name == "oops.b.test":
                  return query.reply("not an address")
              return query.reply("alone") if query.type in ("A", "AAAA") else query.reply()
      bind: {{image: bind, ref: std:recursor}}
      unbound: {{image: unbound, ref: std:recursor}}
      pdns_recursor: {{image: pdns_recursor, ref: std:recursor}}
      knot_resolver: {{image: knot_resolver, ref: std:recursor, cap_drop: [NET_RAW]}}
      pc: {{image: client}}
    checks: []
"""
LIAR = """\
    def answer(query):
        first = query.name.partition(".")[0]
        if first == "drop":
            return None
        if first == "slow":
            query.delay(0.5)
        if first == "junk":
            return query.message.to_wire()[:2] + b"\\x80junk"
        reply = query.forward("real")
        if first == "lie" and query.type == "A" and query.client == "bind":
            query.rewrite(reply, "192.0.2.66")
        return reply
"""


@pytest.fixture(scope="module")
def lab(start_lab):
    return start_lab(LAB, {"liar.py": LIAR}, name="instruments")


def as_json(*args):
    return json.loads(run_dnsb(*args, "--json", check=True).stdout)


def test_compare_shows_who_differs_and_fails_only_if_asked(lab):
    done = run_dnsb("compare", lab.path, "lie.a.test", check=True)
    assert [re.split(r"  +", line.strip()) for line in done.stdout.splitlines()] == [
        ["QUESTION", "DIFFERS", "SERVICES", "CODE", "FLAGS", "RECORDS"],
        [
            "lie.a.test A",
            "records",
            "unbound, pdns_recursor, knot_resolver",
            "NOERROR",
            "qr ra rd",
            "A 192.0.2.5",
        ],
        ["bind", "NOERROR", "qr ra rd", "A 192.0.2.66"],
        ["4 servers differ on 1 of 1 question"],
    ]
    assert run_dnsb("compare", lab.path, "lie.a.test", "--exit-code").returncode == 1
    assert run_dnsb("compare", lab.path, "lie.a.test", "--exit-code", "--via", "*_re*").returncode == 0
    assert run_dnsb("compare", lab.path, "lie.a.test", "--exit-code", "--via", "pc").returncode == 2


def test_compare_takes_a_thousand_questions(lab, tmp_path):
    few = ["www.a.test", "big.a.test TXT", "none.a.test", "www.a.test MX", "x.b.test AAAA", "www.a.test"]
    (tmp_path / "q.txt").write_text("\n".join([*few, *(f"n{n}.test" for n in range(993)), "lie.a.test"]))
    found = as_json("compare", lab.path, "--queries", tmp_path / "q.txt", "--timeout", "30")
    assert len(found) == 1000
    assert [(one["name"], one["differs"]) for one in found if not one["same"]] == [
        ("lie.a.test.", ["records"])
    ]
    assert [len(one["answers"]["bind"]["answer"]) for one in found[:7]] == [3, 1, 0, 0, 1, 3, 0]
    assert {answer["rcode"] for one in found[6:-1] for answer in one["answers"].values()} == {"NXDOMAIN"}


def test_a_name_that_the_root_denies_takes_no_other_with_it(lab):
    lab.flush()
    for name, rcode in (("typo.test", "NXDOMAIN"), ("www.a.test", "NOERROR")):
        (found,) = lab.compare(name)
        assert {via: reply.rcode for via, reply in found.answers.items()} == dict.fromkeys(RECURSORS, rcode)


def test_silence_is_a_result_too(lab):
    (found,) = lab.compare("drop.a.test", via=["liar", "real"], timeout=0.5, ipv6=True)
    assert {name: reply.rcode for name, reply in found.answers.items()} == {
        "real": "NXDOMAIN",
        "liar": "NO REPLY",
    }
    assert not found.same


@pytest.mark.parametrize("resolver", RECURSORS)
def test_upstream_follows_any_resolver_over_udp_and_tcp(lab, resolver):
    assert lab.flush(resolver) == [resolver]
    sent = lab.dig("big.a.test", "TXT", via=resolver, upstream=True).upstream
    assert [one.sent_ms for one in sent] == sorted(one.sent_ms for one in sent)
    assert ("root", "referral to a.test") in [(one.to, one.summary) for one in sent]
    last = [
        (one.to, one.transport, one.summary) for one in sent if (one.name, one.type) == ("big.a.test.", "TXT")
    ]
    assert last[-2:] == [("liar", "udp", "truncated"), ("liar", "tcp", "answer")]
    assert lab.dig("big.a.test", "TXT", via=resolver, upstream=True).upstream == []


def test_upstream_as_text_json_and_diagram(lab, tmp_path):
    lab.dig("www.a.test", via="pdns_recursor")
    asked = ("dig", lab.path, "--via", "pdns_recursor", "--upstream")
    first = as_json(*asked, "slow.any.a.test")["upstream"][-1]
    assert [first[key] for key in ("to", "name", "type", "rcode")] == [
        "liar",
        "slow.any.a.test.",
        "A",
        "NOERROR",
    ]
    assert first["took_ms"] >= 450
    assert as_json(*asked, "slow.any.a.test")["upstream"] == []

    said = run_dnsb(*asked, "new.a.test", "--diagram", tmp_path / "d.md", check=True).stdout
    assert re.search(r" ms +liar +udp[46] +new.a.test A +NXDOMAIN +[\d.]+ ms", said)
    drawn = (tmp_path / "d.md").read_text()
    assert drawn.startswith("```mermaid\nsequenceDiagram\n") and "n2-->>n1: NXDOMAIN" in drawn


def test_upstream_leaves_out_what_others_ask_and_names_an_absent_server(lab):
    # One name, since a question that came just before the tap began cannot be told from the resolver's own.
    noise = "for n in $(seq 1001 1060); do dig +short @unbound noise.b.test TYPE$n; echo; sleep 0.05; done"
    with subprocess.Popen(
        ["docker", "exec", container_id(lab, "pc"), "sh", "-c", noise], stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        sent = lab.dig("slow.a.test", via="unbound", upstream=True, timeout=10).upstream
        other.communicate()
    assert "slow.a.test." in {one.name for one in sent} and not [one for one in sent if "noise" in one.name]
    assert lab.dig("x.gone.test", via="bind", upstream=True, timeout=1).unreachable == ["10.91.2.99"]


def test_a_check_counts_queries_and_asks_several_servers(lab):
    checks = [
        "{dns: count.any.a.test, via: bind, max_queries: 0}",
        "{dns: count.any.a.test, via: bind, max_queries: 0}",
        "{dns: count.any.a.test, via: bind, max_queries: 1, flush: true}",
        "{dns: lie.a.test, via: [bind, unbound, '*_re*'], expect: [192.0.2.5], timeout: 0}",
        "{dns: www.a.test, via: '*_re*', ipv6: true}",
    ]
    edit(lab.path, "checks: []", f"checks: [{', '.join(checks)}]")
    found = json.loads(run_dnsb("test", lab.path, "--json").stdout)["checks"]
    assert [check["ok"] for check in found] == [False, True, False, False, True]
    assert found[0]["detail"].startswith("expected: at most 0 upstream\nactual: ")
    assert (
        found[3]["detail"] == "via bind:\n  expected: NOERROR [192.0.2.5]\n  actual:   NOERROR [192.0.2.66]"
    )


def test_kept_caches_give_the_old_answer_until_a_flush(lab):
    def answers():
        return [
            as_json("dig", lab.path, "kept.any.a.test", "--via", via)["answer"][0]["data"]
            for via in RECURSORS[:2]
        ]

    assert answers() == ["192.0.2.4"] * 2
    edit(lab.path, "192.0.2.4", "192.0.2.44")
    changes = as_json("up", lab.path, "--keep-caches")
    assert (changes["reloaded"], changes["flushed"], answers()) == (["real"], [], ["192.0.2.4"] * 2)
    assert as_json("flush", lab.path, "bi*") == {"flushed": ["bind"]}
    assert answers() == ["192.0.2.44", "192.0.2.4"]
    assert as_json("flush", lab.path) == {"flushed": sorted(RECURSORS)}
    assert answers() == ["192.0.2.44"] * 2


def test_a_script_alone_serves_every_resolver(lab):
    (found,) = lab.compare("www.b.test")
    assert found.same and found.answers["bind"].values == [lab.address("alone")]
    assert lab.dig("junk.a.test", via="liar").failure.startswith("the reply is malformed")


def test_an_error_names_the_users_line(lab):
    line = lab.path.read_text().splitlines().index('              return query.reply("not an address")') + 1
    reply = lab.dig("oops.b.test", via="alone")
    assert reply.rcode == "SERVFAIL" and f"lab.yml:{line}: SyntaxError" in reply.errors[0]
    assert f"error: lab.yml:{line}: SyntaxError" in lab.logs("alone")


def test_a_saved_script_is_live_with_no_restart(lab):
    script, before = lab.path.with_name("liar.py"), container_id(lab, "liar")
    assert lab.dig("lie.a.test", via="bind").values == ["192.0.2.66"]
    edit(script, "192.0.2.66", "192.0.2.67")
    assert lab.update().reloaded == ["liar"]
    assert lab.dig("lie.a.test", via="bind").values == ["192.0.2.67"]

    edit(script, '"drop"', '"drop2"')
    run_dnsb(lab.path, check=True)
    assert lab.dig("drop.a.test", via="liar").rcode == "NXDOMAIN"
    assert container_id(lab, "liar") == before

    edit(script, "def answer", "import nothing_such\ndef answer")
    with pytest.raises(LabError, match="liar.py:1: ModuleNotFoundError"):
        lab.update()
