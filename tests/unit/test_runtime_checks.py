"""How replies are read and judged, and what `watch` notices."""

import threading

import dns.edns
import dns.message
import dns.name
import dns.rdata
import pytest

from dnsb.core.inputs import Inputs
from dnsb.core.model import Lab
from dnsb.core.problems import LabError
from dnsb.core.values import from_plain
from dnsb.images.dns.query.expected import judge
from dnsb.images.dns.query.reply import NO_REPLY, Reply, ReplyRecord, read_reply
from dnsb.runtime.watch import Watcher, followed_mounts

REPLY = """\
id 1
flags QR RD RA AD
edns 0
;QUESTION
alias.test. IN A
;ANSWER
alias.test. 60 IN CNAME www.test.
www.test. 60 IN A 192.0.2.1
;AUTHORITY
test. 60 IN TYPE65280 \\# 0
"""


def wire():
    message = dns.message.from_text(REPLY)
    message.use_edns(0, options=[dns.edns.EDEOption(3, "since noon")])
    return message.to_wire()


def test_a_reply_is_read():
    reply = read_reply([wire()], "A")
    assert (reply.rcode, reply.values, reply.flags) == ("NOERROR", ["192.0.2.1"], {"qr", "rd", "ra", "ad"})
    assert str(reply.answer[0]) == "alias.test. 60 IN CNAME www.test."
    assert (reply.authority[0].type, reply.errors) == ("TYPE65280", ["3 (Stale Answer): since noon"])


def test_bytes_after_the_message_do_no_harm():
    header = bytes.fromhex("641e 8105 0000 0000 0000 0000")
    assert read_reply([header + b"\3www\0"], "A").rcode == "REFUSED"


def test_a_malformed_reply_is_no_answer():
    reply = read_reply([wire()[:-9]], "A")
    assert (reply.rcode, reply.answer) == (NO_REPLY, ())
    assert reply.failure.startswith("the reply is malformed")


def passes(rdtype, served, rcode="NOERROR", flags=(), **check):
    records = [ReplyRecord(dns.name.root, 1, dns.rdata.from_text("IN", rdtype, text)) for text in served]
    reply = Reply(rcode, rdtype, frozenset(flags), records)
    return judge(Lab("t", None, None, {}, None), from_plain(check, None), reply).ok


@pytest.mark.parametrize(
    ("rdtype", "served", "expect", "same"),
    [
        ("A", ["192.0.2.1", "192.0.2.2"], ["192.0.2.2", "192.0.2.1"], True),
        ("A", ["192.0.2.1", "192.0.2.2"], ["192.0.2.1"], False),
        ("A", ["192.0.2.1"], ["192.0.2.1", "192.0.2.2"], False),
        ("A", ["192.0.2.1"], [], False),
        ("A", [], [], True),
        ("AAAA", ["2001:db8::1"], "2001:DB8:0:0::01", True),
        ("NS", ["ns.Example.com."], "NS.example.COM", True),
        ("MX", ["10 mail.test."], "20 mail.test", False),
        ("SRV", ["0 5 80 www.test."], "0 5 80 WWW.test.", True),
        ("TXT", ['"hello world"'], "hello world", True),
        ("TXT", ['"hello world"'], '"hello world"', True),
        ("TXT", ['"hello world"'], "Hello world", False),
        ("TXT", ['"hello" "world"'], "hello world", True),
        ("TXT", ['"helloworld"'], "hello world", False),
        ("TXT", ['"ab" "c"'], '"a" "bc"', True),
        ("TXT", ['"v=DMARC1; p=none"'], "v=DMARC1; p=none", True),
        ("TXT", ['"v=DMARC1"'], "v=DMARC1; p=none", False),
        ("TXT", [r'"say \"hi"'], 'say "hi', True),
        ("TXT", [r'"caf\195\169"'], "café", True),
        ("TXT", [f'"{"x" * 255}" "xxxxx"'], "x" * 260, True),
    ],
)
def test_answers_are_compared_by_meaning(rdtype, served, expect, same):
    assert passes(rdtype, served, expect=expect) is same


def test_a_failure_does_not_pass_for_an_empty_or_insecure_answer():
    assert not passes("A", [], "SERVFAIL", expect=[])
    assert not passes("A", [], "SERVFAIL", secure=False)
    assert passes("A", ["192.0.2.1"], flags=["ad"], secure=True)
    assert not passes("A", ["192.0.2.1"], flags=["ad"], secure=False)


def test_expected_data_of_the_wrong_form_is_an_error():
    with pytest.raises(LabError, match="'mail.test' is not valid data for a record of type MX"):
        passes("MX", [], expect="mail.test")


@pytest.fixture
def watcher(tmp_path):
    for name in ("lab.yml", "code/deep/a.sls", "mounted/b.conf", "elsewhere/real.yml"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("old")
    (tmp_path / "link.yml").symlink_to(tmp_path / "elsewhere" / "real.yml")
    inputs = Inputs(tmp_path)
    inputs.file(tmp_path / "lab.yml")
    inputs.file(tmp_path / "link.yml")
    inputs.tree(tmp_path / "code")
    inputs.kind(tmp_path / "missing" / "include.yml")
    inputs.glob(f"{tmp_path}/zones/*.db")
    return Watcher(tmp_path / "lab.yml", inputs, [tmp_path / "mounted"])


@pytest.mark.timeout(30)
@pytest.mark.parametrize(
    "name",
    [
        "lab.yml",
        "code/deep/a.sls",
        "code/new/b.sls",
        "mounted/b.conf",
        "elsewhere/real.yml",
        "missing/include.yml",
        "zones/x.db",
    ],
)
def test_watch_notices_each_kind_of_input(watcher, tmp_path, name):
    def save():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("newer")

    assert not watcher.changed()
    threading.Timer(0.4, save).start()
    watcher.wait()
    assert watcher.changed()


def test_watch_ignores_other_files_and_a_save_that_changes_nothing(watcher, tmp_path):
    (tmp_path / "notes.txt").write_text("new")
    (tmp_path / "lab.yml").write_text("old")
    assert not watcher.changed()


def test_writable_folders_are_not_followed(watcher, tmp_path, compile_text):
    mounts = [
        f"{tmp_path}/code:/a",
        f"{tmp_path}/mounted:/b:z,ro",
        "../../lab.yml:/c",
        "./a/contents:/d:ro",
        "v:/e",
    ]
    compiled = compile_text(f"builds: {{a: {{image: client, mounts: {mounts}}}}}")
    found = followed_mounts(compiled.output.wanted.containers.values(), compiled.project)
    assert found == [tmp_path / "mounted", tmp_path / "lab.yml"]
