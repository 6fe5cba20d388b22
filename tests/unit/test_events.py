"""`--events`: one JSON object a line, as things happen."""

import json
from datetime import datetime
from pathlib import Path

import pytest

from dnsb.interfaces.agent import Run
from dnsb.runtime import watch

CONVERGE = "{converge: web-*}"


def events(text):
    read = [json.loads(line) for line in text.splitlines()]
    times = [datetime.fromisoformat(event["time"]) for event in read]
    assert times == sorted(times) and all(time.tzinfo for time in times)
    return [event for event in read if event["type"] not in ("progress", "status")]


def types(read):
    return " ".join(event["type"] for event in read)


def test_a_failing_test_tells_each_run_and_where_its_check_stands(fleet, cli):
    fleet.run = lambda node: Run(False, 0, 1, "no such user")
    status, out, _ = cli("test", fleet.lab(CONVERGE, count=1), "--events", "out/e.jsonl")
    read = events(Path("out/e.jsonl").read_text())
    assert types(read) == (
        "built topology steps ready check_started agent_run node_result check_result summary finished"
    )
    by_type = {event["type"]: event for event in read}
    assert by_type["steps"]["names"] == ["up", "converge web-*"]
    assert [by_type["agent_run"][key] for key in ("node", "run", "ok", "detail")] == [
        "web-1",
        "first",
        False,
        "no such user",
    ]
    assert [by_type["check_result"]["location"][key] for key in ("file", "line")] == ["lab.yml", 6]
    assert (by_type["summary"]["failed"], by_type["finished"]["result"], status) == (1, "failed", 1)
    assert "FAIL  converge web-*" in out


def test_each_is_in_the_file_before_the_next_thing_happens(fleet, cli):
    seen = []

    def run(node):
        seen.append(events(Path("e.jsonl").read_text())[-1]["type"])
        return Run(True)

    fleet.run = run
    assert cli("test", fleet.lab(CONVERGE, count=1), "--events", "e.jsonl")[0] == 0
    assert seen == ["check_started", "agent_run"]


@pytest.mark.parametrize(
    ("command", "middle", "said"),
    [
        ("up", "ready", "demo is ready"),
        ("converge", "ready agents_started agent_run", "web-1  ok"),
        ("watch", "steps ready summary waiting", "demo is ready"),
    ],
)
def test_on_stdout_they_are_alone(fleet, cli, monkeypatch, command, middle, said):
    def interrupt(watcher):
        raise KeyboardInterrupt

    monkeypatch.setattr(watch.Watcher, "wait", interrupt)
    monkeypatch.setattr("dnsb.targets.engines.require", lambda to_start: None)
    status, out, err = cli(command, fleet.lab(count=1), "--events", "-")
    assert (status, types(events(out))) == (0, f"built topology {middle} finished")
    assert said in err


def test_a_broken_lab_is_an_event_too(write_lab, cli):
    status, out, err = cli("up", write_lab("builds: {a: {image: client, adress: 1}}"), "--events", "-")
    failure, last = events(out)
    (problem,) = failure["problems"]
    assert (status, last["result"], problem["hint"]) == (1, "failed", "did you mean 'address'?")
    assert problem["location"] | {"text": ""} == {
        "file": "lab.yml",
        "line": 1,
        "column": 29,
        "end_column": 35,
        "text": "",
    }
    assert err.count("lab.yml:1:29: error: unknown key 'adress'") == 1


def test_ctrl_c_ends_the_stream(fleet, cli):
    def interrupt():
        raise KeyboardInterrupt

    fleet.runtime.during_start = interrupt
    status, out, _ = cli("up", fleet.lab(count=1), "--events", "-")
    assert (status, events(out)[-1]["result"]) == (130, "interrupted")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--events", "lab.yml"], "--events would write over the lab file"),
        (["--events", "r", "--junit", "r"], "--events would write over the file of --junit"),
        (["--events", "-", "--json"], "would both write to stdout"),
        (["--events", "."], "cannot write"),
    ],
)
def test_a_place_that_cannot_take_them_is_refused_first(fleet, cli, flags, message):
    lab = fleet.lab(CONVERGE)
    text = lab.read_text()
    status, _, err = cli("test", lab, *flags)
    assert (status, message in err, lab.read_text(), fleet.runtime.calls) == (1, True, text, [])
