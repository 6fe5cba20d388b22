"""Up, test, watch and converge, on a fake runtime."""

import json
import pickle
from pathlib import Path

import pytest

from dnsb import pipeline, testing
from dnsb.core.events import Progress, Status
from dnsb.core.problems import LabError, error
from dnsb.runtime import ready, update, watch
from dnsb.runtime.base import Result
from dnsb.runtime.progress import Reporter
from dnsb.runtime.workers import Workers
from dnsb.workflow import Workflow
from tests.unit.fake_runtime import FakeRuntime

LAB = """
isolated: true
builds:
  cache: {image: dnsmasq, behavior: . forward rec}
  rec: {image: unbound, behavior: test stub ns}
  ns: {image: bind, ref: std:auth, behavior: test master www A 192.0.2.1, volumes: ["data:/data"]}
checks:
  - {run: date, node: ns, timeout: 0}
"""
ALL = ["cache", "rec", "ns"]


@pytest.fixture
def fake(monkeypatch):
    runtime = FakeRuntime()
    monkeypatch.setattr("dnsb.targets.engines.connect", runtime.connect)
    monkeypatch.setattr(ready, "_SETTLE_SECONDS", 0)
    return runtime


@pytest.fixture
def lab(write_lab):
    return write_lab(LAB)


def comparable(project):
    """Positions compare by the identity of their file."""
    specs = project.containers.items()
    return project._replace(
        containers={name: spec._replace(service=spec.service._replace(pos=None)) for name, spec in specs}
    )


def milestones(events):
    return " ".join(type(event).__name__ for event in events if not isinstance(event, Progress | Status))


def up(lab):
    return {verb: names for verb, names in Workflow(lab).up().changes._asdict().items() if names}


def edit(lab, old, new):
    assert old in lab.read_text()
    lab.write_text(lab.read_text().replace(old, new))


def test_a_second_up_does_nothing(lab, fake):
    assert up(lab) == {"started": ALL}
    fake.calls.clear()
    assert (up(lab), fake.calls) == ({}, [])


def test_an_edited_record_is_reloaded_once_and_the_forwarder_is_flushed_last(lab, fake):
    up(lab)
    edit(lab, "192.0.2.1", "192.0.2.2")
    assert up(lab) == {"reloaded": ["ns"], "flushed": ["cache", "rec"]}
    assert fake.did("exec") == ["demo-ns", "demo-rec", "demo-cache"]
    assert up(lab) == {}


def test_a_server_that_was_restarted_since_its_reload_is_reloaded_again(lab, fake):
    up(lab)
    edit(lab, "192.0.2.1", "192.0.2.2")
    up(lab)
    assert ready.restart(Workflow(lab).find(), ["n*"]) == ["ns"]
    assert up(lab) == {"reloaded": ["ns"]}


def test_a_server_that_cannot_reload_is_recreated(lab, fake):
    up(lab)
    edit(lab, "192.0.2.1", "192.0.2.2")
    fake.programs["ns"] = lambda argv: Result(1, "", "no")
    assert up(lab) == {"recreated": ["ns"], "flushed": ["cache", "rec"]}


def test_a_new_subnet_replaces_the_network_and_keeps_the_volumes(lab, fake):
    up(lab)
    edit(lab, "10.88.0.0", "10.89.0.0")
    assert up(lab) == {"recreated": ALL}
    assert (fake.networks["demo_app_net"].pools[0].subnet, fake.volumes) == ("10.89.0.0/24", ["demo_data"])


@pytest.mark.parametrize(
    "accident", [{"state": "paused"}, {"health": "unhealthy"}, {"state": "exited", "exit_code": 1}]
)
def test_an_accident_is_mended(lab, fake, accident):
    up(lab)
    fake.change("rec", **{"health": None, **accident})
    assert up(lab) == {"started": ["rec"]}
    assert all(one.ready for one in fake.instances())


def test_nothing_is_removed_while_something_is_in_the_way(lab, fake):
    up(lab)
    before = dict(fake.containers)
    edit(lab, "10.88.0.0", "10.89.0.0")
    fake.obstacle = error("the subnet is taken")
    with pytest.raises(LabError, match="the subnet is taken"):
        up(lab)
    assert fake.containers == before


def test_a_service_that_exits_is_named_with_its_log(lab, fake):
    fake.crashes["rec"] = 3
    with pytest.raises(LabError, match=r"'rec' exited with status 3; its log ends:\n +\| the log of rec"):
        Workflow(lab).test()
    assert fake.containers == {}


def test_ctrl_c_undoes_a_first_start(lab, fake, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    fake.during_start = interrupt
    monkeypatch.setattr(update.time, "sleep", lambda seconds: None)
    with pytest.raises(KeyboardInterrupt):
        up(lab)
    assert (fake.containers, fake.volumes) == ({}, [])


def test_test_tells_each_step_and_leaves_the_engine_as_it_found_it(lab, fake):
    events = []
    assert [verdict.ok for verdict in Workflow(lab, reporter=Reporter(events.append)).test()] == [True]
    assert milestones(events) == "Built Steps Ready CheckStarted NodeResult CheckResult Summary"
    assert (fake.containers, fake.volumes) == ({}, [])

    Workflow(lab).test(keep=True)
    Workflow(lab).test()
    assert len(fake.containers) == 3, "it was up before"
    Workflow(lab).find().down()
    Workflow(lab).test()
    assert (fake.containers, fake.volumes) == ({}, ["demo_data"])


def test_the_command_line_and_the_fixture_do_the_same(lab, fake, cli):
    fake.programs["ns"] = lambda argv: Result(4, "", "")
    status, printed, _ = cli("test", lab)
    assert (status, printed.splitlines()[-1]) == (1, "1 of 1 check failed")
    by_command, fake.calls = fake.calls, []
    with testing.started(lab) as live, pytest.raises(AssertionError, match="actual:   exit 4"):
        live.check()
    assert fake.calls == by_command


def test_up_gives_its_reasons(lab, fake, cli):
    up(lab)
    edit(lab, "image: unbound", "image: unbound, user: root")
    assert json.loads(cli("up", lab, "--json")[1])["reasons"] == {"rec": "its settings or files changed"}


def test_watch_outlives_a_broken_save_and_follows_a_new_name(lab, fake, monkeypatch):
    saves = iter([("builds:", "builds: ["), ("builds: [", "builds:"), ("name: demo", "name: other")])

    def save(watcher):
        if (change := next(saves, None)) is None:
            raise KeyboardInterrupt
        edit(lab, *change)

    monkeypatch.setattr(watch.Watcher, "wait", save)
    events = []
    Workflow(lab, reporter=Reporter(events.append)).watch()
    good = "Ready CheckStarted NodeResult CheckResult Summary Waiting"
    assert milestones(events) == (
        f"Built Steps {good} Error Waiting Built Steps {good} Built Renamed Steps {good}"
    )
    assert sorted(one.name for one in fake.instances()) == ["other-cache", "other-ns", "other-rec"]


def salt_answer(value):
    return {"code": 0, "stdout": "", "stderr": "", "notes": [], "value": value}


def test_converge_refuses_a_wrong_name_before_it_starts_anything(write_lab, fake, monkeypatch):
    lab = write_lab("builds: {web: {image: salt, ref: std:masterless}}")
    with pytest.raises(LabError, match="no service matches 'wbe'"):
        Workflow(lab).converge(["wbe"])
    assert fake.calls == []
    state = {"file_|-x_|-x_|-managed": {"result": True, "changes": {"new": "x"}}}
    monkeypatch.setattr(Workers, "ask", lambda *_: salt_answer(state))
    assert {name: run[:3] for name, run in Workflow(lab).converge().items()} == {"web": (True, 1, 0)}


@pytest.mark.parametrize(("path", "synced"), [("_modules/mine.py", True), ("files/_x/mine.py", False)])
def test_salt_fetches_a_trees_own_modules_also_after_a_skipped_build(
    write_lab, fake, cli, monkeypatch, path, synced
):
    text = "builds: {web: {image: salt, ref: std:masterless, salt: {states: states}}}"
    lab = write_lab(text, {f"states/{path}": ""})
    asked = []
    monkeypatch.setattr(Workers, "ask", lambda *args: asked.append(args[-1]) or salt_answer({}))
    for _ in range(2):
        assert cli("salt", "highstate", lab, "web", "site")[0] == 0
    assert [(request["look"], request["sync"] == "always") for request in asked] == [(True, synced)] * 2


def test_a_tool_runs_beside_an_image_that_lacks_it(write_lab, fake):
    running = Workflow(write_lab("builds: {a: {image: client}, b: {image: 'other/image'}}")).up()
    running.run_tool("a", ["perl"], timeout=1)
    running.run_tool("b", ["perl"], timeout=1)
    fake.programs["a"] = lambda argv: Result(126, "", "")
    running.run_tool("a", ["perl"], timeout=1)
    assert fake.did("exec") == ["demo-a", "tool", "demo-a", "tool"]
    assert fake.did("tool") == [running.specs["a"].image] * 2


def test_a_command_after_a_skipped_build_does_not_compile_the_lab(lab, fake, cli, monkeypatch, tmp_path):
    compiled = Workflow(lab).open().blueprint
    monkeypatch.delattr(pipeline, "compile_lab")
    monkeypatch.delattr(pipeline, "resolve_lab")
    kept = Workflow(lab).open().blueprint
    assert (comparable(kept.wanted), kept.lab.doc) == (comparable(compiled.wanted), compiled.lab.doc)
    assert [edge[:4] for edge in kept.edges] == [edge[:4] for edge in compiled.edges]

    fake.programs["ns"] = lambda argv: Result(1, "", "")
    monkeypatch.chdir(tmp_path.parent)
    assert f"FAIL  run date on ns ({tmp_path.name}/lab.yml:7:5)" in cli("test", lab)[1]


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_a_blueprint_can_hold_nothing_that_runs(lab, fake, monkeypatch):
    Workflow(lab).open()
    Path("output/demo/.dnsb/blueprint").write_bytes(pickle.dumps(Trap()))
    monkeypatch.setattr("dnsb.output.skip.is_fresh", lambda *_: True)
    assert list(Workflow(lab).open().specs) == ALL
    assert not Path("sprung").exists()


@pytest.mark.parametrize("key", ["deploy", "profiles", "volumes", "healthcheck", "pid"])
@pytest.mark.parametrize("value", ["word", "[[a], {b: c}]", "{a: [b]}"])
def test_unchecked_compose_keys_are_left_for_compose_to_judge(write_lab, fake, key, value):
    lab = write_lab(f"builds: {{a: {{image: client, compose: {{{key}: {value}}}}}}}")
    built, kept = (comparable(Workflow(lab).open().blueprint.wanted) for _ in range(2))
    assert built == kept
