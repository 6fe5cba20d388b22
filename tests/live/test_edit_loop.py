"""From a saved file to the new answer: `up`, `watch`, `test` and the commands around them, on one lab."""

import json
import os
import pty
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from tests.live.helpers import compose, edit, eventually, run_dnsb, spawn_dnsb

LAB = """
    name: loop
    inet: 10.81.3.0/24
    isolated: true
    include: records.yml
    builds:
      recursor: {image: unbound, ref: std:recursor, behavior: . hint root}
      root: {image: bind, ref: std:auth, behavior: . master test NS sld}
      pc:
        image: client
        resolver: recursor
        command: [sh, -c, "echo one; echo two; exec sleep infinity"]
        volumes: ["./notes:/notes"]
    checks:
      - {dns: www.test A, via: recursor, expect: [192.0.2.1], wait: 1}
"""
FILES = {
    "records.yml": """
        builds:
          sld:
            image: bind
            ref: std:auth
            behavior: |
              test master www A 192.0.2.1
              test master alias CNAME www.test.
              test master @ MX 10 www.test.
              test master @ TXT "v=spf1 " "-all"
              test master six AAAA 2001:db8::1
    """,
    "notes/first.txt": "first\n",
}


@pytest.fixture(scope="module")
def shared(start_lab):
    return start_lab(LAB, FILES)


@pytest.fixture
def lab(shared):
    """The lab as it was first written, whatever the last test made of it."""
    paths = (shared.path, shared.path.with_name("records.yml"))
    texts = [path.read_text() for path in paths]
    shared.update()
    yield shared
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)


def www(lab, via):
    return lab.dig("www.test", via=via).values


def set_www(lab, old, new):
    edit(lab.path.with_name("records.yml"), f"www A 192.0.2.{old}", f"www A 192.0.2.{new}")


def ids(lab):
    return {name: one.id for name, one in lab.running.instances().items()}


def up(lab, **options):
    report = json.loads(run_dnsb("up", lab.path, "--json", check=True, **options).stdout)
    return {key: value for key, value in report.items() if isinstance(value, list) and value}


def with_checks(lab, *checks):
    head = lab.path.read_text().partition("checks:")[0]
    lab.path.write_text(head + "checks:\n" + "".join(f"  - {check}\n" for check in checks))


def test_an_edited_record_is_reloaded_without_compose_and_reaches_the_recursor(lab):
    before = ids(lab)
    assert www(lab, "recursor") == ["192.0.2.1"]
    set_www(lab, 1, 2)

    assert up(lab, env={"PATH": "/nonexistent"}) == {"reloaded": ["sld"], "flushed": ["recursor"]}

    assert www(lab, "sld") == www(lab, "recursor") == ["192.0.2.2"]
    assert ids(lab) == before
    assert up(lab, env={"PATH": "/nonexistent"}) == {}


def test_a_reload_and_a_recreation_in_one_update(lab):
    set_www(lab, 1, 3)
    edit(lab.path, "image: client", "image: client\n    environment: {COLOUR: red}")
    assert up(lab) == {"recreated": ["pc"], "reloaded": ["sld"], "flushed": ["recursor"]}
    assert lab.run("pc", "echo $COLOUR; dig +short www.test").stdout == "red\n192.0.2.3\n"


def test_plain_compose_is_right_after_a_reloaded_edit_is_undone(lab):
    before = ids(lab)
    compose(lab.running.project, "up", "-d")
    assert ids(lab) | {"sld": ""} == before | {"sld": ""}, "Compose recreates only what was reloaded"
    lab.update()
    set_www(lab, 1, 4)
    assert lab.update().reloaded == ["sld"]
    assert www(lab, "recursor") == ["192.0.2.4"]

    set_www(lab, 4, 1)
    run_dnsb(lab.path, check=True)
    compose(lab.running.project, "up", "-d")

    eventually(lambda: www(lab, "sld"), ["192.0.2.1"], 20)
    # Compose knows nothing of caches, but dnsb sees what it did.
    assert lab.update().flushed == ["recursor"]
    assert www(lab, "recursor") == ["192.0.2.1"]


def test_watch_follows_edits_and_outlives_a_broken_save(lab, tmp_path):
    log = tmp_path / "watch.log"
    with log.open("w") as stream:
        watch = spawn_dnsb("watch", lab.path, stdout=stream, stderr=stream)

    def after(action, rounds):
        seen = len(log.read_text())
        action()
        eventually(lambda: log.read_text().count("watching for changes"), rounds)
        return log.read_text()[seen:]

    try:
        eventually(lambda: "1 check passed\nwatching" in log.read_text())
        before = ids(lab)

        said = after(lambda: set_www(lab, 1, 5), 2)
        assert "reloaded sld" in said
        assert "expected: NOERROR [192.0.2.1]" in said and "actual:   NOERROR [192.0.2.5]" in said

        said = after(lambda: set_www(lab, 5, "6 oops"), 3)
        assert "records.yml:7:" in said and "the lab was left as it is" in said
        said = after(lambda: edit(lab.path, "builds:", "builds: ["), 4)
        assert "lab.yml:" in said and "the lab was left as it is" in said
        assert www(lab, "sld") == www(lab, "recursor") == ["192.0.2.5"]

        set_www(lab, "6 oops", 6)
        edit(lab.path, "[192.0.2.1]", "[192.0.2.6]")
        edit(lab.path, "builds: [", "builds:")
        eventually(lambda: "1 check passed\nwatching" in log.read_text().rpartition("left as it is")[2])
        assert www(lab, "sld") == www(lab, "recursor") == ["192.0.2.6"]
        assert ids(lab) == before

        rounds = log.read_text().count("watching for changes")
        after(lambda: (lab.path.parent / "notes" / "second.txt").write_text("second\n"), rounds + 1)
        assert lab.run("pc", "cat /notes/second.txt").stdout == "second\n"

        watch.send_signal(signal.SIGINT)
        assert watch.wait(20) == 0
        assert www(lab, "sld") == ["192.0.2.6"]
    finally:
        watch.kill()
        watch.wait()
        print(log.read_text())


def test_checks_compare_by_meaning(lab):
    with_checks(
        lab,
        "{dns: WWW.Test., via: sld, expect: 192.0.2.1}",
        "{dns: alias.test A, via: recursor, expect: [192.0.2.1], secure: false}",
        "{dns: alias.test CNAME, via: recursor, expect: [WWW.TEST]}",
        "{dns: test MX, via: recursor, expect: [10  www.test]}",
        "{dns: test TXT, via: recursor, expect: [v=spf1 -all]}",
        "{dns: six.test AAAA, via: recursor, expect: ['2001:DB8:0::1']}",
        "{dns: www.test AAAA, via: recursor, expect: []}",
        "{dns: nope.test A, via: recursor, rcode: NXDOMAIN}",
        "{run: dig +short www.test, node: 'p*', contains: 192.0.2.1, matches: '^192\\.\\d+'}",
        "{name: an exit status, run: exit 3, node: pc, exit: 3}",
    )
    done = run_dnsb("test", lab.path, check=True)
    assert done.stdout.endswith("ok    an exit status\ncovered 3 nodes\n10 checks passed\n")
    assert len(ids(lab)) == 4, "the lab was up before, so it stays up"


def test_each_kind_of_check_can_fail(lab, tmp_path):
    failures = {
        "dns: www.test A, via: recursor, expect: [192.0.2.9]": ("NOERROR [192.0.2.9]", "NOERROR [192.0.2.1]"),
        "dns: www.test A, via: recursor, rcode: NXDOMAIN": ("NXDOMAIN", "NOERROR [192.0.2.1]"),
        "dns: www.test A, via: recursor, secure: true": (
            "NOERROR with an answer secure",
            "NOERROR [192.0.2.1] not secure",
        ),
        "dns: www.test A, via: root": ("NOERROR with an answer", "NOERROR [] (a referral to test.)"),
        "dns: www.test A, via: pc": ("NOERROR with an answer", "no reply ("),
        "run: exit 3, node: pc": ("exit 0", "exit 3, no output"),
        "run: echo cat, node: pc, contains: dog": (
            "exit 0, output containing 'dog'",
            "exit 0, output:\n  | cat",
        ),
        "run: printf 'a\\033', node: pc, matches: ^b": (
            "exit 0, output matching /^b/",
            "exit 0, output:\n  | a\x1b",
        ),
    }
    with_checks(lab, *(f"{{{check}, wait: 0}}" for check in failures), "{run: 'true', node: pc}")

    done = run_dnsb("test", lab.path, "--json", "--junit", tmp_path / "new" / "junit.xml")

    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == (1, False)
    assert [check["ok"] for check in report["checks"]] == [False] * len(failures) + [True]
    for check, (expected, actual) in zip(report["checks"], failures.values(), strict=False):
        assert f"expected: {expected}\nactual:   {actual}" in check["detail"]
    suite = ElementTree.parse(tmp_path / "new" / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("9", "8")
    assert "192.0.2.9" in suite.find("testcase/failure").text


def test_a_command_is_tried_again_only_for_its_wait(lab):
    command = "run: 'echo x >> /tmp/tries; test $(wc -l < /tmp/tries) = 4', node: pc"
    with_checks(lab, f"{{{command}}}", f"{{{command}, wait: 20}}")
    checks = json.loads(run_dnsb("test", lab.path, "--json").stdout)["checks"]
    assert [(check["ok"], check["tries"]) for check in checks] == [(False, 1), (True, 3)]


def test_exec_carries_input_output_and_status_and_ends_what_takes_too_long(lab):
    data = "é" * 500_000
    assert lab.run("pc", "cat; echo oops >&2; exit 5", stdin=data.encode()) == (5, data, "oops\n")
    assert lab.run("pc", "true", stdin=data.encode()).code == 0
    assert lab.run("pc", "echo early; sleep 777", timeout=1)[:2] == (124, "early\n")
    eventually(lambda: lab.run("pc", ["pgrep", "-f", "sleep 777"]).code, 1, 5)


def test_commands_work_while_the_lab_file_is_broken(lab):
    edit(lab.path, "builds:", "builds: [")

    rows = {row["service"]: row for row in json.loads(run_dnsb("ps", lab.path, "--json", check=True).stdout)}
    assert (rows["sld"]["health"], rows["sld"]["address"]) == ("healthy", lab.running.lab.services["sld"].ip)
    assert run_dnsb("ps", lab.path).stdout.splitlines()[1].split()[:2] == ["pc", "running"]

    assert run_dnsb("logs", lab.path, "pc", "-t", "1").stdout == "two\n"
    assert "pc       | one\n" in run_dnsb("logs", lab.path).stdout

    done = run_dnsb("exec", lab.path, "pc", "sh", "-c", 'cat; echo "$1"; exit 7', "-", "a  --b", stdin="in\n")
    assert (done.returncode, done.stdout) == (7, "in\na  --b\n")
    assert run_dnsb("shell", lab.path, "pc", stdin="echo $0").stdout == "bash\n"
    done = run_dnsb("exec", lab.path, "pcc", "true")
    assert done.returncode == 1 and "did you mean 'pc'?" in done.stderr


def test_shell_gets_a_terminal(lab):
    ours, theirs = pty.openpty()
    shell = spawn_dnsb("shell", lab.path, "pc", stdin=theirs, stdout=theirs, stderr=theirs)
    try:
        said = b""
        while b"# " not in said:
            said += os.read(ours, 1000)
        os.write(ours, b"test -t 0 && exit 9; exit 1\n")
        assert shell.wait(30) == 9
    finally:
        shell.kill()
        os.close(ours)
        os.close(theirs)


def test_logs_follow_and_restart(lab):
    with spawn_dnsb("logs", "-f", "-t", "1", lab.path, "pc", stdout=subprocess.PIPE) as logs:
        assert logs.stdout.readline() == "two\n"
        lab.run("pc", "echo later > /proc/1/fd/1")
        assert logs.stdout.readline() == "later\n"
        logs.terminate()

    before = ids(lab)
    assert run_dnsb("restart", lab.path, "pc", "s*", check=True).stdout == "restarted pc, sld\n"
    assert ids(lab) == before
    assert lab.logs("pc").endswith("later\none\ntwo\n")
    assert www(lab, "sld") == ["192.0.2.1"]


def test_doctor_finds_nothing_wrong_with_a_running_lab(lab):
    report = json.loads(run_dnsb("doctor", lab.path, "--json", check=True).stdout)
    names = ["engine", "compose", "lab", "names", "subnet", "ports", "images", "memory"]
    assert [(found["name"], found["status"]) for found in report["findings"]] == [
        (name, "ok") for name in names
    ]
