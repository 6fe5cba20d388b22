"""What the runtime says about a machine that is not ready, shown with stand-ins for Docker."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from hashlib import sha256
from ipaddress import IPv4Network
from pathlib import Path
from types import SimpleNamespace

import pytest
from docker.errors import APIError
from requests import Response

from dnsb.core.problems import LabError, error
from dnsb.report.doctor import judge_memory
from dnsb.runtime.base import Instance
from dnsb.runtime.progress import Reporter
from dnsb.targets.compose.engine import client, conflicts, images
from dnsb.targets.compose.engine.failures import failure
from dnsb.targets.compose.engine.listing import Listed, Listing
from dnsb.targets.compose.engine.program import compose_argv, find_compose, run_program
from dnsb.targets.compose.engine.runtime import ComposeRuntime
from dnsb.targets.compose.engine.versions import EngineVersion, bad_pairs
from dnsb.targets.compose.generate.ports import published
from dnsb.workflow import Workflow

LAB = "isolated: true\nbuilds: {a: {image: client}}\n"


@pytest.fixture
def no_engine(monkeypatch):
    # A socket's path must be short, and pytest's folders are not.
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/docker.sock")
        yield Path(folder, "docker.sock")


@pytest.mark.parametrize("command", ["up", "test", "watch", "down", "ps", "logs", "restart", "clean"])
def test_no_engine(command, no_engine, cli, write_lab):
    status, _, said = cli(command, write_lab(LAB))
    assert status == 1
    message, hint = said.splitlines()
    assert message == f"error: no Docker engine is running at unix://{no_engine}"
    assert "start Docker Desktop" in hint


def test_a_socket_that_nothing_listens_on(no_engine):
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(no_engine))
        with pytest.raises(LabError, match="no Docker engine is running"):
            client.connect()


def test_no_permission_on_the_socket(no_engine, monkeypatch):
    def refuse(self, address):
        raise PermissionError(13, "Permission denied")

    with socket.socket(socket.AF_UNIX) as private:
        private.bind(str(no_engine))
        no_engine.chmod(0)
        if os.geteuid() == 0:
            monkeypatch.setattr(socket.socket, "connect", refuse)
        with pytest.raises(LabError, match="no permission to use the Docker engine(.|\n)*usermod -aG docker"):
            client.connect()


def test_the_current_context_is_used(no_engine, tmp_path, monkeypatch):
    meta = tmp_path / "contexts" / "meta" / sha256(b"mine").hexdigest()
    meta.mkdir(parents=True)
    endpoint = {"Host": f"unix://{no_engine}", "SkipTLSVerify": False}
    (meta / "meta.json").write_text(
        json.dumps({"Name": "mine", "Metadata": {}, "Endpoints": {"docker": endpoint}})
    )
    (tmp_path / "config.json").write_text('{"currentContext": "mine"}')
    monkeypatch.delenv("DOCKER_HOST")
    monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with pytest.raises(LabError, match=f"no Docker engine is running at unix://{no_engine}"):
        client.connect()
    monkeypatch.setenv("DOCKER_CONTEXT", "gone")
    with pytest.raises(LabError, match="no Docker context is named 'gone'"):
        client.connect()


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Makes PATH hold just these shell scripts."""

    def install(**scripts):
        for name, script in scripts.items():
            path = tmp_path / name.replace("_", "-")
            path.write_text(f"#!/bin/sh\n{script}\n")
            path.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))

    return install


def test_the_compose_plugin_is_preferred(programs):
    programs(docker="echo 2.30.1", docker_compose="echo 1.29.2")
    assert (find_compose().argv[1:], find_compose().version) == (("compose",), "2.30.1")


def test_standalone_compose_serves_where_docker_has_no_plugin(programs):
    programs(docker="exit 1", docker_compose="echo 1.29.2")
    assert find_compose().version == "1.29.2"


@pytest.mark.parametrize(
    ("scripts", "message"),
    [
        ({}, "not installed"),
        ({"docker": "exit 1"}, "not installed"),
        ({"docker_compose": "echo 1.25.0"}, "too old"),
    ],
)
def test_no_usable_compose(programs, scripts, message):
    programs(**scripts)
    with pytest.raises(LabError, match=f"{message}.*\n.*install the Compose plugin"):
        find_compose()


def test_a_compose_failure_is_quoted_without_its_chatter(programs, tmp_path):
    said = "echo ' Container x-a  Starting'; echo 'port is already allocated'; exit 1"
    programs(docker=f'test "$2" = version && exit; {said}')
    with pytest.raises(LabError) as caught:
        run_program(tmp_path, [*compose_argv(tmp_path, "x"), "up"], "starting 'x'")
    (problem,) = caught.value.problems
    assert problem.message == "starting 'x' failed:\n      | port is already allocated"
    assert "a published port is busy" in problem.hint


DOCKER, PODMAN = EngineVersion(False, (28, 5, 2)), EngineVersion(True, (5, 4, 2))


@pytest.mark.parametrize(
    ("make", "compose", "network", "how"),
    [
        (DOCKER, "5.0.1", "host", "build"),
        (DOCKER, "dev", "host", "build"),
        (DOCKER, "v2.30.1", "host", "compose"),
        (DOCKER, "v2.30.1", "own", "0build"),
        (PODMAN, "v2.30.1", "host", "0build"),
    ],
)
def test_who_builds_and_whether_with_buildkit(programs, write_lab, monkeypatch, make, compose, network, how):
    text = f"mirror: {{network: {network}}}\nbuilds: {{a: {{image: salt, ref: std:masterless}}}}"
    running = Workflow(write_lab(text)).open()
    monkeypatch.delenv("DOCKER_BUILDKIT", raising=False)
    monkeypatch.setattr(images, "has_image", lambda *_: False)
    programs(docker=f'case "$*" in *--short) echo {compose};; *) echo "$DOCKER_BUILDKIT$@" > ran;; esac')
    lab = SimpleNamespace(
        api=None, engine=client.Engine(), version=make, project=running.project, name=running.name
    )
    images.build_missing(lab, running.blueprint.wanted, Reporter())
    ((tag, builder),) = running.blueprint.wanted.images.items()
    first, *rest = (running.project / "ran").read_text().split()
    context = builder.replace("dnsb-image-", "./_images/")
    direct = [f"--tag={tag}", f"--network={network}", "--shm-size=1g", context]
    assert first == how
    assert rest[-2:] == ["build", builder] if how == "compose" else rest == direct


def test_a_failed_buildkit_step_is_quoted_without_the_summary():
    lines = [
        "#5 [2/3] RUN apt-get   update",
        "#5 0.31 W: Temporary failure resolving 'deb.debian.org'",
        *(f"#5 0.4{number} E: line {number}" for number in range(25)),
        '#5 ERROR: process "/bin/sh -c apt-get   update" did not complete successfully: exit code: 100',
        *["  12 | >>> RUN apt-get update"] * 30,
    ]
    (problem,) = failure("building", lines).problems
    shown = [line.strip(" |") for line in problem.message.splitlines()]
    assert shown[1:3] == ["[2/3] RUN apt-get update", "E: line 6"]
    assert shown[-1] == "it did not complete successfully: exit code: 100"
    assert "cannot reach its packages" in problem.hint


@pytest.mark.parametrize(
    ("make", "compose", "buildx", "words"),
    [
        (DOCKER, "2.40.3", "0.13.1", []),
        (EngineVersion(False, (20, 10, 24)), "1.29.2", None, []),
        (DOCKER, "1.29.2", None, ["ContainerConfig"]),
        (DOCKER, "5.5.1", "0.13.1", ["buildx 0.13.1"]),
        (EngineVersion(False, (26, 1, 2)), "2.27.0", None, ["'resolver' does nothing"]),
        (EngineVersion(False, (26, 1, 3)), "2.27.0", None, []),
        (EngineVersion(False, (24, 0, 9)), "2.27.0", None, []),
        (PODMAN, "1.29.2", None, ["on Podman 5.4.2"]),
    ],
)
def test_doctor_names_the_bad_pairs(make, compose, buildx, words):
    found = list(bad_pairs(make, compose, buildx))
    assert all(word in finding.detail for word, finding in zip(words, found, strict=True))


def test_a_build_shows_its_image_and_step(programs, write_lab, monkeypatch):
    running = Workflow(write_lab("builds: {a: {image: bind}}")).open()
    lines = [
        "Step 7/8 : RUN apt-get update  && apt-get install -y --no-install-recommends bind9  && true",
        "#9 [6/7] RUN something long",
        "#9 0.31 dnsb: compiling it",
    ]

    def run_program(*_, on_line, meanwhile, settings):
        for line in lines:
            on_line(line)
            meanwhile()

    programs(docker="echo 2.30.1")
    monkeypatch.setattr(images, "has_image", lambda *_: False)
    monkeypatch.setattr(images, "run_program", run_program)
    shown = []
    lab = SimpleNamespace(
        api=None, engine=client.Engine(), version=DOCKER, project=running.project, name=running.name
    )
    images.build_missing(
        lab, running.blueprint.wanted, SimpleNamespace(step=shown.append, status=shown.append)
    )
    assert shown[0].startswith("building the image dnsb/bind:")
    assert [line.partition(" s, ")[2] for line in shown[1:]] == [
        "step 7/8: installing bind9",
        "step 6/7: RUN something long",
        "step 6/7: compiling it",
    ]


def test_images_on_two_bases_are_built_at_once_and_a_failure_stops_the_other(
    programs, write_lab, monkeypatch
):
    text = (
        "images: {new: {ref: 'client:13'}}\nbuilds: {a: {image: bind}, b: {image: client}, c: {image: new}}"
    )
    running = Workflow(write_lab(text)).open()
    both, begun = threading.Barrier(2, timeout=20), []

    def run_program(project, argv, doing, *, meanwhile, **_):
        begun.append(doing)
        both.wait()
        while "client:13" not in doing:
            meanwhile()
        raise error("no such package")

    programs(docker="echo 2.30.1")
    monkeypatch.setattr(images, "has_image", lambda *_: False)
    monkeypatch.setattr(images, "run_program", run_program)
    lab = SimpleNamespace(
        api=None, engine=client.Engine(), version=DOCKER, project=running.project, name=running.name
    )
    with pytest.raises(LabError, match="no such package"):
        images.build_missing(lab, running.blueprint.wanted, Reporter())
    assert len(begun) == 2


def test_doctor_reports_all_that_is_missing(no_engine, programs, cli, write_lab):
    programs()
    status, printed, _ = cli("doctor", write_lab("builds: {a: {image: client, adress: 1}}"), "--json")
    findings = json.loads(printed)["findings"]
    assert status == 1
    assert [(found["name"], found["status"]) for found in findings] == [
        (name, "error") for name in ("engine", "compose", "lab")
    ]
    assert all(found["hint"] for found in findings)


def test_doctor_warns_of_too_little_memory(compile_text):
    lab = compile_text("builds: {a: {image: client, count: 40}}").lab
    assert judge_memory(lab, 4096).status == "ok"
    assert judge_memory(lab, 1024)[1:3] == (
        "warning",
        "the lab needs about 1,200 MiB, and the engine has 1,024 MiB",
    )


class FakeEngine:
    base_url = "http+docker://localhost"

    def __init__(self, images=(), used=()):
        self.held, self.used, self.removed = images, used, []

    def containers(self, all):
        return [{"ImageID": image} for image in self.used]

    def images(self, filters):
        return [
            {"Id": key, "RepoTags": tags} for key, tags, labels in self.held if filters["label"] in labels
        ]

    def remove_image(self, tag):
        if "parent" in tag:
            response = Response()
            response.status_code = 409
            raise APIError("conflict", response)
        self.removed.append(tag)


def test_clean_all_removes_only_dnsbs_unused_images(cli, monkeypatch):
    fake = FakeEngine(
        [
            ("1", ["dnsb/bind:9.18-a", "mine:copy"], ["dnsb.image"]),
            ("7", ["docker.io/dnsb/nsd:4-a"], ["dnsb.image"]),
            ("2", ["dnsb/salt:3008-b"], ["dnsb.image"]),
            ("3", ["derived:latest"], ["dnsb.image"]),
            ("4", ["dnsb/namesake:1"], []),
            ("5", None, ["dnsb.image"]),
            ("6", ["dnsb/parent:1"], ["dnsb.image"]),
        ],
        used=["2"],
    )
    monkeypatch.setattr(client, "connect", lambda: fake)
    status, printed, _ = cli("clean", "--all", "--json")
    assert (status, fake.removed) == (0, ["dnsb/bind:9.18-a", "docker.io/dnsb/nsd:4-a"])
    assert json.loads(printed)["in_use"] == ["dnsb/salt:3008-b", "dnsb/parent:1"]


class MiscountingEngine:
    """Holds a volume, and a network that it will not remove even when that is empty."""

    refusal = "error while removing network: network lab_app_net id 5b49 has active endpoints"

    def __init__(self, folder):
        self.held, self.folder = ["lab_data"], str(folder)

    def containers(self, **_):
        return []

    def networks(self, **_):
        return [{"Name": "lab_app_net", "Id": "5b49"}]

    def remove_network(self, key):
        response = Response()
        response.status_code = 403
        raise APIError("forbidden", response, self.refusal)

    def volumes(self, **_):
        labels = {"com.docker.compose.project": "lab", "dnsb.folder": self.folder}
        return {"Volumes": [{"Name": name, "Labels": labels} for name in self.held]}

    def remove_volume(self, name):
        self.held.remove(name)


def test_down_goes_on_past_a_network_that_the_engine_miscounts(tmp_path):
    containers, said, reporter = [Listed(Instance("id", "lab-a", "a", "running"), {}, True)], [], Reporter()

    def compose_down(*_):
        containers.clear()
        raise error(MiscountingEngine.refusal)

    (tmp_path / "docker-compose.yml").touch()
    lab = ComposeRuntime("lab", tmp_path, reporter)
    lab.api, reporter.step = MiscountingEngine(tmp_path), said.append
    lab.project_containers = lab.everything = lambda: list(containers)
    lab._compose, lab.tested_containers = compose_down, list
    assert (lab.down(volumes=True), lab.api.held) == (1, [])
    assert len(said) == 1 and said[0].startswith("the network lab_app_net stays: it is empty")


def port_problems(compile_text, port, containers=()):
    compiled = compile_text(f"isolated: false\nbuilds: {{a: {{image: client, ports: ['{port}']}}}}")
    listing = Listing("demo", compiled.project)
    listing.api = FakeEngine()
    return list(conflicts.port_conflicts(listing, compiled.blueprint, containers))


@pytest.mark.parametrize(("protocol", "kind"), [("tcp", socket.SOCK_STREAM), ("udp", socket.SOCK_DGRAM)])
def test_a_port_that_a_program_holds(compile_text, protocol, kind):
    with socket.socket(type=kind) as held:
        held.bind(("127.0.0.1", 0))
        number = held.getsockname()[1]
        if protocol == "tcp":
            held.listen()
        (problem,) = port_problems(compile_text, f"127.0.0.1:{number}:53/{protocol}")
    assert problem.message == f"'a' publishes port {number}/{protocol}, which another program holds"
    assert problem.pos and problem.hint
    assert port_problems(compile_text, f"127.0.0.1:{number}:53/{protocol}") == []


def test_a_folder_that_docker_cannot_mount_is_named(compile_text, tmp_path):
    compiled = compile_text("builds: {a: {image: bind}}")
    assert list(conflicts.unmountable(compiled.blueprint, compiled.project)) == []
    (problem,) = conflicts.unmountable(compiled.blueprint, tmp_path / "12:30")
    assert "cannot mount" in problem.message and "12:30" in problem.message


def test_a_port_that_another_container_holds(compile_text):
    other = Listed(Instance("id", "web", "web", "running", ports=[("0.0.0.0", 8080, 80, "tcp")]), {}, False)
    (problem,) = port_problems(compile_text, "8080:80", [other])
    assert problem.message == "'a' publishes port 8080/tcp, which the container 'web' holds"


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("80", None),
        (80, None),
        ("127.0.0.1::80", None),
        ("8000-8010:80", None),
        ("5300:53/udp", ("127.0.0.1", 5300, 5300, "udp")),
        ("[::1]:81:80", ("::1", 81, 81, "tcp")),
        ("81-82:91-92", ("127.0.0.1", 81, 82, "tcp")),
        (
            {"target": 53, "published": "54", "protocol": "udp", "host_ip": "10.0.0.1"},
            ("10.0.0.1", 54, 54, "udp"),
        ),
    ],
)
def test_published_ports(entry, expected):
    assert published(entry) == expected


def test_the_suggested_subnet_is_free_and_private():
    used = [IPv4Network("10.1.0.0/16"), IPv4Network("192.168.0.0/16")]
    assert conflicts.free_subnet(IPv4Network("10.1.2.0/24"), used) == IPv4Network("10.2.0.0/24")
    assert conflicts.free_subnet(IPv4Network("192.168.2.0/24"), used) == IPv4Network("10.200.0.0/24")
    assert conflicts.free_subnet(IPv4Network("10.1.2.0/24"), [IPv4Network("0.0.0.0/0")]) is None


def run_pytest(folder, test, **environment):
    (folder / "test_theirs.py").write_text(test)
    argv = [sys.executable, "-m", "pytest", "-q", "-rs", "-p", "no:cacheprovider"]
    return subprocess.run(
        argv, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    ).stdout


def test_the_pytest_plugin_loads_nothing_until_it_is_used(tmp_path):
    test = """
import sys
def test_modules():
    ours = {name for name in sys.modules if name.startswith("dnsb")}
    assert ours == {"dnsb", "dnsb.version", "dnsb.pytest_plugin"}
    assert not {"docker", "yaml", "dns", "jinja2", "cryptography"} & set(sys.modules)
"""
    assert "1 passed" in run_pytest(tmp_path, test)


@pytest.mark.parametrize(("ci", "outcome"), [("", "1 skipped"), ("true", "1 error")])
def test_without_an_engine_the_fixture_skips_but_not_in_ci(tmp_path, no_engine, monkeypatch, ci, outcome):
    monkeypatch.delenv("DNSB_REQUIRE_DOCKER", raising=False)
    said = run_pytest(tmp_path, "def test_it(dnsb_lab): pass", CI=ci)
    assert outcome in said and "no Docker engine is running" in said
