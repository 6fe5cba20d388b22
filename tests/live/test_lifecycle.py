"""Starting, changing and stopping small labs, and all that can go wrong on the way."""

import json
import re
import shutil
import signal
import subprocess
import time
from secrets import token_hex

import pytest

from dnsb.images.dns.query.dig import query
from dnsb.targets.compose.engine.client import connect
from tests.live.helpers import compose, deployment, edit, eventually, open_lab, run_dnsb, spawn_dnsb

HEAD = "name: life\ninet: 10.81.4.0/24\nisolated: true\nbuilds:\n"


@pytest.fixture
def place(place_lab):
    labs = []

    def write(*services, files=None):
        path = place_lab(HEAD + "".join(f"  {service}\n" for service in services), files)
        labs.append(deployment("life", path.parent / "output" / "life"))
        return path, labs[-1]

    yield write
    for lab in labs:
        lab.down(volumes=True)


@pytest.fixture
def api():
    return connect()


def leftovers(lab):
    return [one.instance.service for one in lab.runtime.project_containers()], lab.runtime.networks()


def addresses(lab):
    return {name: one.address for name, one in lab.instances().items()}


def test_up_follows_changes_to_services_addresses_and_the_subnet(place):
    path, lab = place(
        "a: {image: client, address: 10.81.4.10}",
        "b: {image: client, address: 10.81.4.11}",
        "c: {image: client}",
    )
    assert "started a, b, c" in run_dnsb("run", path, "-d", "--build", check=True).stdout

    path.write_text(
        HEAD + "  a: {image: client, address: 10.81.4.11}\n  b: {image: client, address: 10.81.4.10}\n"
    )
    changes = open_lab(path).up()
    assert (changes.removed, changes.recreated) == (["c"], ["a", "b"])
    assert addresses(lab) == {"a": "10.81.4.11", "b": "10.81.4.10"}

    # A service with no address gives the network a range for such addresses.
    edit(path, "address: 10.81.4.10", "address: ''")
    open_lab(path).up()
    assert lab.runtime.networks()["life_app_net"].pools[0].dynamic
    assert lab.exec("a", ["ping", "-c1", addresses(lab)["b"]]).code == 0

    edit(path, "10.81.4.", "10.81.5.")
    open_lab(path).up()
    assert addresses(lab)["a"] == "10.81.5.11"

    edit(path, "builds:", "builds: [")
    assert run_dnsb("down", path, check=True).stdout == "life is down: removed 2 containers\n"
    assert leftovers(lab) == ([], {})


def test_up_mends_a_stopped_service_and_a_rebuilt_output_folder(place):
    path, lab = place("a: {image: client, volumes: ['./notes:/notes']}", files={"notes/n": "note\n"})
    open_lab(path).up()
    lab.runtime.api.kill(lab.running("a").id)
    eventually(lambda: lab.instances()["a"].state, "exited")
    assert open_lab(path).up().started == ["a"]

    time.sleep(1)
    shutil.rmtree(path.parent / "output")
    assert open_lab(path).up().recreated == ["a"]
    assert lab.exec("a", ["cat", "/notes/n"]).stdout == "note\n"


def test_a_service_follows_the_one_whose_network_it_shares(place):
    path, lab = place(
        "a: {image: client, environment: {N: one}}", "b: {image: client, network_mode: 'service:a'}"
    )
    open_lab(path).up()
    edit(path, "N: one", "N: two")
    assert open_lab(path).up().recreated == ["a", "b"]
    assert addresses(lab)["a"] in lab.exec("b", ["ip", "address"]).stdout


def test_a_paused_service_a_failed_reload_and_an_override_file(place):
    path, lab = place("ns: {image: bind, ref: std:auth, behavior: test master www A 192.0.2.1}")
    open_lab(path).up()
    lab.runtime.api.pause(lab.running("ns").id)
    assert open_lab(path).up().started == ["ns"]

    edit(path, "192.0.2.1", "192.0.2.2")
    running = open_lab(path)
    running.specs["ns"] = running.specs["ns"]._replace(reload=["false"])
    assert running.up().recreated == ["ns"]
    assert query(running, "ns", "www.test").values == ["192.0.2.2"]

    (lab.project / "docker-compose.override.yml").write_text("services: {ns: {environment: {MINE: x}}}")
    assert open_lab(path).up().recreated == ["ns"]
    assert lab.exec("ns", ["printenv", "MINE"]).stdout == "x\n"
    assert not any(open_lab(path).up())


def test_a_failed_service_is_named_with_its_log_and_test_cleans_up(place):
    path, lab = place(
        "slow: {image: client, healthcheck: {test: 'false', interval: 1s, start_period: 10m}}",
        "waiter: {image: client, depends_on: {slow: {condition: service_healthy}}}",
        "bad: {image: client, command: [sh, -c, 'echo no such luck; exit 3']}",
    )
    done = run_dnsb("test", path, "--json")
    assert done.returncode == 1
    assert "the service 'bad' exited with status 3; its log ends:\n      | no such luck\n" in done.stderr
    assert json.loads(done.stdout)["ok"] is False
    assert leftovers(lab) == ([], {})


def test_an_unhealthy_service_fails_and_a_finished_job_does_not(place):
    path, lab = place(
        "job: {image: client, command: ['true']}",
        "sick: {image: client, healthcheck: {test: 'echo poorly; false', interval: 200ms, retries: 1}}",
    )
    done = run_dnsb("up", path)
    assert done.returncode == 1 and "'sick' fails its healthcheck (poorly)" in done.stderr

    edit(path, "poorly; false", "fine")
    path.write_text(path.read_text() + "checks: [{run: date, node: sick}]\n")
    run_dnsb("test", path, "--keep", check=True)
    assert {name: one.state for name, one in lab.instances().items()} == {"job": "exited", "sick": "running"}
    assert not any(open_lab(path).up())


@pytest.mark.full
def test_a_server_that_never_answers_has_its_log_shown_early(place):
    path, _ = place("ns: {image: bind, ref: std:auth, command: [sh, -c, 'echo stuck; exec sleep infinity']}")
    with spawn_dnsb("up", path, stderr=subprocess.PIPE) as up:
        assert "its log ends" in next(line for line in up.stderr if "'ns' is not ready after 1" in line)
        assert up.stderr.readline() == "      | stuck\n"
        up.terminate()


def test_ctrl_c_during_a_first_start_leaves_nothing(place):
    path, lab = place(
        "slow: {image: client, healthcheck: {test: 'false', interval: 1s, start_period: 10m}}",
        "waiter: {image: client, depends_on: {slow: {condition: service_healthy}}}",
    )
    with spawn_dnsb("up", path, stderr=subprocess.PIPE) as up:
        eventually(lambda: bool(lab.instances()), seconds=600)
        up.send_signal(signal.SIGINT)
        assert up.wait(60) == 130
        assert "Traceback" not in up.stderr.read()
    assert leftovers(lab) == ([], {})


def test_ctrl_c_during_an_update_lets_it_finish(place):
    path, lab = place("a: {image: client, environment: {N: one}}")
    open_lab(path).up()
    edit(path, "N: one", "N: two")
    with spawn_dnsb("up", path, stderr=subprocess.PIPE) as up:
        assert up.stderr.readline() == "starting a\n"
        up.send_signal(signal.SIGINT)
        assert up.wait(60) == 130
    assert [one.name for one in lab.runtime.instances()] == ["life-a"]
    assert lab.exec("a", ["printenv", "N"]).stdout == "two\n"


def test_networks_that_are_in_the_way_are_named_and_left_alone(place, api):
    path, _ = place("a: {image: client}")
    for name, subnet, message in (
        ("life-rival", "10.81.4.128/25", "overlaps 10.81.4.128/25 of the Docker network 'life-rival'"),
        ("life_app_net", "10.81.6.0/24", "the Docker network 'life_app_net' exists, and is not this lab's"),
    ):
        network = api.create_network(name, internal=True, ipam={"Config": [{"Subnet": subnet}]})["Id"]
        try:
            done = run_dnsb("up", path)
            assert done.returncode == 1 and message in done.stderr and done.stderr.count("error:") == 1
            done = run_dnsb("doctor", path)
            assert done.returncode == 1 and message in done.stdout and "hint:" in done.stdout
            run_dnsb("down", path, "-v", check=True)
        finally:
            api.remove_network(network)


def test_containers_that_are_not_the_labs_are_left_alone(place, api, tmp_path):
    path, lab = place("a: {image: client}")
    stranger = api.create_container("debian:12", ["true"], name="life-a", network_disabled=True)["Id"]
    try:
        done = run_dnsb("up", path)
        assert done.returncode == 1 and "has a name that it needs: life-a" in done.stderr
        run_dnsb("down", path, check=True)
    finally:
        api.remove_container(stranger)

    open_lab(path).up()
    twin, _ = place("a: {image: client}")
    done = run_dnsb("test", twin)
    assert done.returncode == 1 and "another lab named 'life' has containers" in done.stderr
    assert lab.instances()["a"].running

    service = {"image": "debian:12", "command": ["true"], "network_mode": "none", "pull_policy": "never"}
    (tmp_path / "docker-compose.yml").write_text(json.dumps({"services": {"theirs": service}}))
    compose(tmp_path, "-p", "life", "up", "--no-start")
    try:
        run_dnsb("down", path, "-v", check=True)
        assert leftovers(lab) == (["theirs"], {})
        assert "another Compose project named 'life'" in run_dnsb("up", path).stderr
    finally:
        compose(tmp_path, "-p", "life", "down")


def test_a_users_image_is_built_once_asked_without_dig_and_cleaned(place, api):
    # Perl is in every Debian image. This server gives each question the answer 192.0.2.7.
    server = r"""
        use Socket;
        socket(S, PF_INET, SOCK_DGRAM, 0); bind(S, sockaddr_in(53, INADDR_ANY));
        while ($peer = recv(S, $asked, 512, 0)) {
            ($question) = substr($asked, 12) =~ /^([^\0]*\0....)/s;
            $record = pack("n3 N n C4", 0xc00c, 1, 1, 60, 4, 192, 0, 2, 7);
            send(S, substr($asked, 0, 2) . pack("n5", 0x8400, 1, 1, 0, 0) . $question . $record, 0, $peer);
        }
    """
    dockerfile = (
        f'FROM debian:12\nRUN false\nCOPY dns.pl /{token_hex(8)}.pl\nCMD ["sh", "-c", "exec perl /*.pl"]\n'
    )
    path, lab = place(
        "own: {image: ./own, init: true}", files={"own/Dockerfile": dockerfile, "own/dns.pl": server}
    )
    path.write_text(path.read_text() + "checks: [{dns: any.test A, via: own, expect: [192.0.2.7]}]\n")

    done = run_dnsb("up", path)
    assert done.returncode == 1 and "failed:" in done.stderr and "RUN false" in done.stderr
    for step in re.findall(r"Running in (\w+)", done.stderr):
        assert not api.containers(all=True, filters={"id": step})
    edit(path.parent / "own" / "Dockerfile", "RUN false\n", "")

    assert "building the image" in run_dnsb("test", path, "--keep", check=True).stderr
    assert not api.containers(all=True, filters={"label": "dnsb.helper=life"})
    tag = open_lab(path).specs["own"].image
    assert json.loads(run_dnsb("clean", path, "--json", check=True).stdout) == {
        "removed": [],
        "in_use": [tag],
    }

    lab.down()
    assert "building" not in run_dnsb("up", path, check=True).stderr
    assert f"removed {tag}\n" in run_dnsb("down", path, "-c", check=True).stdout
    assert not api.images(tag) and api.images("debian:12")


def test_down_keeps_volumes_unless_told(place):
    path, lab = place("a: {image: client, volumes: ['data:/data']}")
    path.write_text(path.read_text() + "volumes: {data: }\n")
    open_lab(path).up()
    lab.exec("a", ["touch", "/data/kept"])
    lab.down()

    path.write_text(path.read_text() + "checks: [{run: ls /data, node: a, contains: kept}]\n")
    assert "actual:   exit 0, no output" in run_dnsb("test", path).stdout, "a test has volumes of its own"
    run_dnsb("test", path, "--reuse", check=True)
    assert (leftovers(lab), lab.runtime.volumes()) == (([], {}), ["life_data"])
    run_dnsb("down", path, "-v", check=True)
    assert lab.runtime.volumes() == []


@pytest.mark.full
def test_dnsb_drives_compose_1_29(place, tmp_path):
    program = shutil.which("docker-compose")
    if not program or not compose(tmp_path, "version", "--short", program=[program]).stdout.startswith(
        "1.29"
    ):
        pytest.skip("docker-compose 1.29 is not installed")
    (tmp_path / "docker-compose").symlink_to(program)
    old = {"env": {"PATH": str(tmp_path)}, "check": True}
    path, lab = place(
        "ns: {image: bind, ref: std:auth, behavior: test master www A 192.0.2.1}",
        "pc: {image: client, resolver: ns}",
    )
    run_dnsb("up", path, **old)
    assert lab.runtime.project_containers("pc")[0].labels["com.docker.compose.version"].startswith("1.29")

    edit(path, "192.0.2.1", "192.0.2.2")
    edit(path, "resolver: ns", "resolver: ns, environment: {A: b}")
    assert "recreated pc; reloaded ns" in run_dnsb("up", path, **old).stdout
    assert lab.exec("pc", ["dig", "+short", "www.test"]).stdout == "192.0.2.2\n"
    run_dnsb("down", path, **old)
    assert leftovers(lab) == ([], {})


def test_a_lab_that_an_earlier_release_started_is_taken_over(place, release):
    path, lab = place(
        "ns: {image: bind, ref: std:auth, behavior: test master www A 192.0.2.1}",
        "rec: {image: unbound, behavior: test stub ns}",
        "side: {image: client, networks: [default]}",
    )
    release("up", path)
    edit(path, "192.0.2.1", "192.0.2.2")
    assert "reloaded ns" in release("up", path).stdout
    before = addresses(lab)
    running = open_lab(path)
    running.up()
    assert addresses(lab) == before and lab.runtime.networks()["life_default"].internal
    assert query(running, "rec", "www.test").values == ["192.0.2.2"]


def test_an_image_of_composes_build_key_follows_its_dockerfile(place):
    path, lab = place("app: {image: 'life-own:1', init: true, compose: {build: ./app, pull_policy: never}}")
    path.write_text(path.read_text() + "checks: [{run: cat /version, node: app, contains: one}]\n")
    (path.parent / "app").mkdir()
    dockerfile = path.parent / "app/Dockerfile"
    dockerfile.write_text('FROM debian:12\nRUN echo one > /version\nCMD ["sleep", "infinity"]\n')
    run_dnsb("test", path, "--keep", check=True)
    edit(dockerfile, "one", "two")
    assert "| two" in run_dnsb("test", path).stdout
    assert lab.exec("app", ["cat", "/version"]).stdout == "one\n"
    run_dnsb("up", path, "--build", check=True)
    assert lab.exec("app", ["cat", "/version"]).stdout == "two\n"


@pytest.mark.full
def test_a_service_gets_all_of_a_long_grace_period(place):
    command = """[sh, -c, "trap 'sleep 70; touch /data/clean; exit' TERM; while sleep 1; do :; done"]"""
    path, lab = place(
        f"db: {{image: client, stop_grace_period: 2m, volumes: ['data:/data'], command: {command}}}"
    )
    run_dnsb("up", path, check=True)
    run_dnsb("reset", path, check=True)
    assert lab.exec("db", ["ls", "/data"]).stdout == "clean\n"
    lab.runtime.api.kill(lab.running("db").id)
