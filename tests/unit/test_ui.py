"""The server of `dnsb ui`, on a lab that is built and has no containers."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import closing
from types import SimpleNamespace
from typing import get_args

import pytest
import requests

from dnsb.cli.parser import make_parser
from dnsb.cli.ui import passed_flags
from dnsb.core import events
from dnsb.core.event_json import event_as_data, event_from_data
from dnsb.core.events import CheckResult, Progress, Summary, Waiting
from dnsb.runtime.progress import Reporter
from dnsb.ui import commands, feed
from dnsb.ui.monitor import Monitor
from dnsb.ui.rounds import Rounds
from dnsb.ui.server import Api, WebServer
from dnsb.ui.taps import tapped_services
from dnsb.ui.views import checks_summary
from dnsb.workflow import Workflow

LAB = """
builds:
  salt: {image: salt, ref: std:master, salt: {states: ./states, pillar: ./pillar}}
  ns: {image: bind, ref: std:auth, dnssec: true, behavior: test master www A 192.0.2.1}
  cache: {image: unbound, ref: std:recursor}
  guest: {image: client, network_mode: "service:ns"}
"""
FILES = {
    "states/top.sls": "base: {}",
    "pillar/top.sls": "base: {}",
    "pillar/db.sls": "password: correct-horse",
}
PASS = CheckResult(1, "one", "run", True, "", 0)


@pytest.fixture
def ui(fleet, write_lab):
    path, stream = write_lab(LAB, FILES), feed.Feed()
    runner = commands.CommandRunner(str(path), lambda command, variant: [])
    rounds, monitor = Rounds("lab", stream, runner), Monitor(stream)
    monitor.running = Workflow(path, reporter=Reporter(rounds), with_topology=True).open()
    rounds.built.set()
    with closing(WebServer(Api(stream, rounds, monitor, runner), 0)) as server, requests.Session() as session:
        session.trust_env = False
        root, _, token = server.url.partition("/?token=")

        def call(path, body=None, **headers):
            headers = {"Authorization": f"Bearer {token}", **headers}
            return session.request(
                "POST" if body else "GET", root + path, data=body, headers=headers, stream=True
            )

        yield SimpleNamespace(
            call=call, root=root, token=token, rounds=rounds, feed=stream, running=monitor.running
        )


PATHS = [
    "/",
    "/api/lab",
    "/api/events",
    "/api/map",
    "/api/results",
    "/api/services/ns",
    "/api/commands",
    "/none",
]


def test_every_request_needs_the_token_and_the_pages_own_host_and_origin(ui):
    port = ui.root.rpartition(":")[2]
    for path in PATHS:
        for wrong in (None, "Bearer", "Bearer é", f"Bearer {ui.token[:-1]}", f"Basic {ui.token}"):
            assert ui.call(path, Authorization=wrong).status_code == 401, (path, wrong)
        for host in (f"rebound.test:{port}", f"localhost:{port}", "127.0.0.1"):
            assert ui.call(path, Host=host).status_code == 403
        for origin in ("http://other.test", "null", "http://127.0.0.1:1"):
            assert ui.call(path, Origin=origin).status_code == 403
    assert ui.call(f"/api/lab?token={ui.token}", Authorization=None).status_code == 401
    assert ui.call("/api/lab", Origin=ui.root).status_code == 200
    page = ui.call(f"/?token={ui.token}", Authorization=None)
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert page.headers["Referrer-Policy"] == "no-referrer"


def test_the_lab_lists_its_services(ui):
    lab = ui.call("/api/lab").json()
    assert [(one["name"], one["serves_dns"], one["state"]) for one in lab["services"]] == [
        ("salt", False, "unknown"),
        ("ns", True, "unknown"),
        ("cache", True, "unknown"),
        ("guest", False, "unknown"),
    ]
    assert tapped_services(ui.running) == ["cache", "ns", "salt"]


def test_the_stream_begins_with_what_still_holds(ui):
    ui.rounds(Progress("old"))
    ui.rounds.begin([])
    lines = (line.decode() for line in ui.call("/api/events").iter_lines(chunk_size=None) if line)
    earlier = [json.loads(line.removeprefix("data: "))["type"] for line in iter(lines.__next__, ": live")]
    assert earlier == ["topology", "status"]
    ui.rounds(Progress("one\n\ndata: two"))
    assert json.loads(next(lines).removeprefix("data: "))["text"] == "one\n\ndata: two"


def test_a_reader_that_falls_far_behind_is_dropped():
    stream = feed.Feed()
    for number in range(6000):
        stream(Progress(str(number)))
    assert stream.since(0) is None
    assert [json.loads(text)["text"] for text in stream.since(5998)] == ["5998", "5999"]
    assert len(stream.backlog()[0]) == 2000


def test_only_a_services_own_files_are_shown_and_none_of_their_secrets(ui):
    texts = {
        path: ui.call(f"/api/services/{name}/file?path={path}").json()["text"]
        for name in ("salt", "ns")
        for path in ui.call(f"/api/services/{name}").json()["files"]
    }
    assert texts["salt/keys/master/master.pem"] == "(a private key)"
    assert "password: (sensitive)" in texts.values()
    assert "correct-horse" not in str(texts) and "PRIVATE" not in str(texts)
    for path in ("../../.dnsb/state.json", "/etc/passwd", ""):
        assert ui.call(f"/api/services/ns/file?path={path}").json() == {"error": f"'ns' has no file '{path}'"}
    assert ui.call("/api/services/nz/log").json() == {
        "error": "no service named 'nz'; choose from: salt, ns, cache, guest"
    }


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ('{"command": "exec", "arguments": ["ns", "id"]}', "cannot run 'exec'"),
        ('{"command": "dig", "arguments": ["a", "--diagram", "lab.yml"]}', "cannot give '--diagram'"),
        ('{"command": "dig", "arguments": ["a", "--show-secrets"]}', "cannot give '--show-secrets'"),
        ('{"command": "flush", "arguments": ["a\\u0000"]}', "cannot give 'a\\x00'"),
        ('{"command": "flush", "arguments": [1]}', "cannot give 1"),
        ('{"command": "test", "arguments": ["ns"]}', "cannot give 'ns'"),
        ('{"command": "restart", "args": ["ns"]}', "send JSON such as"),
        ('{"command": "flush", "arguments": "ns"}', "send JSON such as"),
        ("[]", "send JSON such as"),
        ("flush", "send JSON such as"),
    ],
)
def test_the_page_runs_only_its_own_commands(ui, body, said):
    answer = ui.call("/api/commands", body)
    assert (answer.status_code, said in answer.json()["error"]) == (400, True)


def verdict(rounds):
    checks = rounds.look(checks_summary)
    return checks["ok"], checks["text"]


def test_a_round_is_a_pass_only_once_it_is_whole(ui):
    for total, expected in ((2, (None, "checking")), (1, (True, "1 check passed"))):
        ui.rounds.begin([])
        for event in (PASS, Summary("lab", total, 1, 0)):
            ui.rounds(event)
            assert verdict(ui.rounds) == (None, "checking")
        ui.rounds(Waiting())
        assert verdict(ui.rounds) == expected
    ui.rounds.begin([])
    ui.rounds(Waiting())
    assert verdict(ui.rounds) == (None, "no checks")


def stand_in(monkeypatch, last):
    """For `dnsb test`: it passes one check, and then does `last`."""
    code = f"import os, time; print({json.dumps(event_as_data(PASS))!r}, flush=True); {last}"
    popen = subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda argv, **options: popen([sys.executable, "-c", code], **options)
    )


def test_a_test_that_dies_after_a_pass_has_failed(ui, monkeypatch):
    stand_in(monkeypatch, "os._exit(9)")
    assert ui.rounds.test().code == 9
    assert verdict(ui.rounds) == (False, "1 of 2 checks failed")
    assert "the command ended early, with status 9" in ui.call("/api/results").text


def test_a_save_ends_a_test_and_drops_its_results(ui, monkeypatch):
    stand_in(monkeypatch, "time.sleep(600)")
    test = threading.Thread(target=ui.rounds.test)
    test.start()
    while not ui.rounds.look(lambda current: current.test.results):
        test.join(0.01)
    ui.rounds.begin([])
    test.join()
    assert ui.rounds.look(lambda current: (current.by, current.test.results, current.ended)) == (
        "watch",
        [],
        None,
    )


def test_commands_get_the_flags_that_say_which_lab_is_meant():
    words = ["ui", "lab.yml", "-o", "out", "--variant", "tls-*", "--strict", "--script-seconds", "90"]
    args = make_parser(["ui"]).parse_args(words)
    for command, variant, folder in (("flush", "", "out"), ("test", "tls-2", f"{os.getcwd()}/out-tls-2")):
        got = make_parser([command]).parse_args([command, "lab.yml", *passed_flags(args, command, variant)])
        assert (got.variant, str(got.output_dir), got.script_seconds) == (variant or "tls-*", folder, 90)
        assert getattr(got, "strict", None) is (True if command == "test" else None)


def test_events_come_back_from_their_json(fleet, cli):
    out = cli(
        "test", fleet.lab("{converge: web-*}", "{run: 'false', node: salt, contains: x}"), "--events", "-"
    )[1]
    for line in map(json.loads, out.splitlines()):
        event = event_from_data(line)
        assert type(event) in get_args(events.Event)
        assert event_as_data(event) | {"time": line["time"]} == line
        assert not isinstance(event, CheckResult) or event.location.file == "lab.yml"


def test_a_port_that_is_taken_is_an_error(fleet, write_lab, cli, monkeypatch):
    monkeypatch.setattr("dnsb.targets.engines.require", lambda **_: None)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        status, out, said = cli("ui", write_lab(LAB, FILES), "--no-browser", "--port", port)
    assert (status, out) == (1, "")
    assert f"cannot listen on port {port}: Address already in use" in said


def test_no_other_command_loads_the_server():
    code = "import sys, dnsb.cli.ui, dnsb.cli.checks; print({'starlette', 'uvicorn'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
