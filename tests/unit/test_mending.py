"""Random accidents, after which `up` must give a lab that works, and `down` must leave nothing."""

import os
import shutil
import time
from collections import defaultdict
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dnsb.cli import main
from dnsb.runtime import ready, update
from dnsb.runtime.base import EngineState, Result
from dnsb.workflow import Workflow
from tests.unit.fake_runtime import FakeRuntime
from tests.unit.projects import save, seeded

SERVICES = ("ns", "rec", "pc")


class Engine(FakeRuntime):
    """A container keeps the files that were mounted at its start, and the zone that it last read."""

    def __init__(self, world):
        super().__init__()
        self.world, self.project = world, None
        self.mounted, self.zones, self.hung, self.cut_off = {}, {}, set(), set()

    def survey(self, wanted=None):
        return super().survey()._replace(stale=dict.fromkeys(self.cut_off, "its network was removed"))

    def prepare(self, blueprint, actions):
        assert not any(other.networks for other in self.world.engines.values() if other is not self)

    def sources(self, service):
        spec = self._wanted.containers[service]
        return [
            os.path.normpath(self.project / path) for path, _ in (*spec.project_mounts, *spec.user_mounts)
        ]

    def zone(self):
        return (self.project / "ns/contents/zones/db.test").read_text()

    def _run(self, one):
        assert one.id not in self.cut_off
        self.hung.discard(one.id)
        self.mounted[one.id] = [self.world.hold(path) for path in self.sources(one.service)]
        self.zones[one.id] = self.zone()
        super()._run(one)

    def exec(self, instance, argv, **options):
        reloads, probes = "reload" in argv, argv[-1] == self._wanted.containers[instance.service].probe
        if instance.id in self.hung and (reloads or probes):
            return Result(1, "", "")
        if reloads:
            self.zones[instance.id] = self.zone()
        return Result(0, "", "")


class World:
    def __init__(self, folder, stack, ahead):
        self.folder, self.stack, self.ahead = folder, stack, ahead
        self.engines = defaultdict(lambda: Engine(self))
        self.name, self.host = "one", 1
        (folder / "note").write_text("")
        self.write()

    def connect(self, name, project, reporter, lab=None):
        engine = self.engines[name]
        engine.project, engine.ahead = project, self.ahead
        return engine

    def hold(self, path):
        descriptor = os.open(path, os.O_RDONLY)
        self.stack.callback(os.close, descriptor)
        return os.fstat(descriptor).st_ino

    def write(self):
        builds = {
            "ns": {"image": "bind", "behavior": f"test master www A 192.0.2.{self.host}"},
            "rec": {"image": "unbound", "behavior": "test stub ns"},
            "pc": {"image": "client", "mounts": ["./note:/note"], "files": {"/own": "text"}},
        }
        self.lab = save(self.folder / "lab.yml", name=self.name, isolated=True, builds=builds)

    def suffer(self, accident, service):
        engine, project = self.engines[self.name], self.folder / "output" / self.name
        one = next(iter(engine.instances(service)), None)
        if accident in CHANGES:
            if one:
                engine.change(service, **CHANGES[accident])
        elif accident == "remove" and one:
            del engine.containers[one.id]
        elif accident == "hang" and one and service != "pc":
            engine.hung.add(one.id)
        elif accident == "remove the network":
            for one in engine.instances():
                engine.change(one.service, **CHANGES["stop"])
                engine.cut_off.add(one.id)
            engine.networks = {}
        elif accident.startswith("delete "):
            shutil.rmtree(project / accident.removeprefix("delete ").format(service), ignore_errors=True)
        elif accident in ("close", "scribble"):
            for path in project.glob(f"{service}/contents/**/*"):
                if accident == "close":
                    path.chmod(0o700)
                elif path.is_file():
                    path.write_text("scribble")
        elif accident == "save by rename":
            (self.folder / "new").write_text("")
            (self.folder / "new").replace(self.folder / "note")
        elif accident in ("edit", "rename"):
            self.host += accident == "edit"
            self.name = {"one": "two", "two": "one"}[self.name] if accident == "rename" else self.name
            self.write()
        elif accident in ("build", "up"):
            assert main([accident, str(self.lab)]) == 0

    def assert_works(self, running):
        engine = self.engines[self.name]
        assert sorted(one.service for one in engine.instances()) == sorted(SERVICES)
        for one in engine.instances():
            spec = running.specs[one.service]
            assert one.ready and one.id not in engine.hung | engine.cut_off
            assert (one.name, [*one.addresses], one.networks) == (
                spec.name,
                [spec.address],
                spec.networks,
            )
            assert engine.mounted[one.id] == [os.stat(path).st_ino for path in engine.sources(one.service)]
        assert f" A 192.0.2.{self.host}\n" in engine.zones[engine.instances("ns")[0].id]
        modes = {path.stat().st_mode & 0o777 for path in running.project.glob("*/contents/**/*")}
        assert modes == {0o644, 0o755}


CHANGES = {
    "stop": {"state": "exited", "health": None, "exit_code": 137},
    "pause": {"state": "paused", "health": None},
    "give another name": {"name": "other"},
    "detach": {"networks": (), "addresses": ()},
    "give another address": {"addresses": ["10.85.0.99"]},
    "attach elsewhere": {"networks": ("one_app_net", "two_app_net", "bridge")},
}
ACCIDENTS = [
    *CHANGES,
    *("remove", "hang", "remove the network", "close", "scribble", "save by rename", "edit", "rename"),
    *("delete .", "delete .dnsb", "delete .dnsb/running", "delete {}", "build", "up"),
]


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(ready, "_SETTLE_SECONDS", 0)
    monkeypatch.setattr(update, "_GRACE_SECONDS", (0, 0))
    monkeypatch.setattr("dnsb.targets.engines.connect", None)
    return monkeypatch


@seeded(60)
@given(
    accidents=st.lists(
        st.tuples(st.sampled_from(ACCIDENTS), st.sampled_from(SERVICES)), min_size=1, max_size=6
    ),
    ahead=st.sampled_from([0, -300, 300]),
)
def test_up_mends_any_run_of_accidents(quick, tmp_path_factory, accidents, ahead):
    with ExitStack() as stack:
        world = World(tmp_path_factory.mktemp("lab"), stack, ahead)
        quick.setattr("dnsb.targets.engines.connect", world.connect)
        Workflow(world.lab).up()
        # A file's times are in steps of some milliseconds.
        time.sleep(0.02)
        for accident in accidents:
            world.suffer(*accident)

        world.assert_works(Workflow(world.lab).up(probe=True))

        assert not any(Workflow(world.lab).up(probe=True).changes[:4])
        assert main(["down", str(world.lab)]) == 0
        assert not any(engine.containers or engine.networks for engine in world.engines.values())


@pytest.mark.parametrize("ahead", [-300, 300])
@pytest.mark.parametrize("forgotten", [False, True])
def test_no_clock_makes_up_replace_a_sound_container(quick, tmp_path, ahead, forgotten):
    with ExitStack() as stack:
        world = World(tmp_path, stack, ahead)
        quick.setattr("dnsb.targets.engines.connect", world.connect)
        project = Workflow(world.lab).up().project
        os.utime(project / ".gitignore", (time.time() + 300,) * 2)
        if forgotten:
            shutil.rmtree(project / ".dnsb/running")
        assert not any(Workflow(world.lab).up().changes[:4])


def test_labs_that_one_file_names_by_a_variable_are_not_one_lab(quick, write_lab):
    engines = defaultdict(FakeRuntime)
    quick.setattr("dnsb.targets.engines.connect", lambda name, *_: engines[name])
    lab = write_lab("name: ${env.WHO}\nbuilds: {a: {image: client}}")
    for command, name in (("up", "one"), ("up", "two"), ("down", "one")):
        quick.setenv("WHO", name)
        assert main([command, str(lab)]) == 0
    assert {name: len(engine.containers) for name, engine in engines.items()} == {"one": 0, "two": 1}


def test_an_override_file_may_turn_a_healthcheck_off(quick, write_lab):
    engine = FakeRuntime()
    engine.during_start = lambda: engine.change("ns", health=None)
    engine.survey = lambda wanted: EngineState(overridden=True)
    quick.setattr("dnsb.targets.engines.connect", engine.connect)
    assert Workflow(write_lab("builds: {ns: {image: bind}}")).up(probe=True).changes.started == ["ns"]


def test_a_healthcheck_that_nobody_runs_is_not_waited_for_without_end(quick, write_lab, cli):
    engine, now = FakeRuntime(), iter(range(0, 10_000, 50))
    engine.during_start = lambda: engine.change("ns", health=None)
    quick.setattr("dnsb.targets.engines.connect", engine.connect)
    quick.setattr(ready, "time", SimpleNamespace(monotonic=lambda: next(now), sleep=lambda _: None))
    status, _, said = cli("up", write_lab("builds: {ns: {image: bind}}"))
    assert status == 1 and "has not run the healthcheck of 'ns'" in said
