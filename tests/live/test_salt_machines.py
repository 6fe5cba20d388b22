"""One lab on two private engines, which see none of its files. The tests follow on from each other."""

import json
import re
import signal
import subprocess
import sys
import time

import pytest

from tests.live import engines, swarms
from tests.live.diff_lab import Checkout
from tests.live.helpers import DNSB, edit, eventually
from tests.live.way_out import assert_no_way_out

LAB = """\
name: spread
inet: 10.80.16.0/24
isolated: true
builds:
  recursor: {image: unbound, ref: std:recursor, behavior: . hint root, machine: one, ports: [5300:53/udp]}
  root: {image: bind, ref: std:auth, behavior: . master test NS sld, machine: two}
  sld: {image: bind, ref: std:auth, behavior: test master www A 192.0.2.1, machine: two}
  salt: {image: salt, ref: std:master, machine: two, salt: {states: ./states}}
  web: {image: salt, ref: std:minion, count: 2, resolver: recursor}
  pc: {image: client, machine: one, mounts: ["./notes:/notes:ro", "./one.txt:/one.txt:ro"]}
  #more
checks:
  - {dns: www.test A, via: recursor, expect: [192.0.2.1]}
  - {converge: "*"}
  - {run: getent hosts www.test salt, node: "web-*", matches: [192.0.2.1, 10.80.16.6]}
"""
PUPPET = """\
puppet: {image: puppet, ref: std:server, machine: one, puppet: {code: ./code}}
  db: {image: puppet, ref: std:agent, count: 2}
  #more"""
FILES = {
    ".gitignore": "output\n",
    "states/top.sls": "base: {'*': [motd]}\n",
    "states/motd.sls": "/etc/motd: {file.managed: [{contents: first}]}\n",
    "code/manifests/site.pp": "file { '/etc/motd': content => \"first\\n\" }\n",
    "notes/页 1.txt": "a note\n",
    "one.txt": "one file\n",
}


class Lab:
    def __init__(self, site, path):
        self.site, self.path, self.folder = site, path, path.parent
        self.one, self.two = site.machines

    def __call__(self, command, *args, **options):
        return self.site.dnsb(command, self.path, *args, **options)

    def json(self, command):
        return json.loads(self(command, "--json").stdout)

    def inside(self, service, script):
        return self("exec", service, "sh", "-ec", script).stdout.strip()

    def places(self):
        return {row["service"]: row["machine"] for row in self.json("ps")}

    def ids(self):
        return {key for machine in self.site.machines for key in machine.docker("ps", "--quiet").split()}

    def far_minion(self):
        """The one that is not on its master's machine."""
        return next(name for name, at in self.places().items() if name.startswith("web-") and at == "one")


@pytest.fixture(
    scope="module",
    params=["tcp", pytest.param("ssh", marks=pytest.mark.full), pytest.param("28", marks=pytest.mark.full)],
)
def lab(request, tmp_path_factory):
    """Over ssh it has Puppet too. `28` is with the engine of Debian sid."""
    folder = tmp_path_factory.mktemp("spread")
    with swarms.site(2, "sid" if request.param == "28" else None) as site:
        if request.param == "ssh":
            site.serve_ssh()
        text = LAB.replace("#more", PUPPET) if request.param == "ssh" else LAB
        for name, content in {"lab.yml": site.section() + text, **FILES}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content)
        yield Lab(site, folder / "lab.yml")


def test_doctor_prints_the_commands_that_make_a_swarm(lab):
    assert "the machines are in no swarm" in lab("up", status=1).stderr
    commands = re.findall(r"(?m)^ +(docker .*)", lab("doctor", status=1).stdout)
    assert lab.one.docker("info", "--format={{.Swarm.LocalNodeState}}") == "inactive\n"
    for command in commands:
        done = lab.site.run("sh", "-c", command.replace("ADDRESS", lab.one.address))
        assert done.returncode == 0, done.stderr
    lab.site.await_swarm()
    said = lab("doctor").stdout
    assert "packets pass between all the machines" in said and "MiB on 'two'" in said
    assert lab.one.leftovers() == lab.two.leftovers() == []


def test_the_checks_pass_with_the_planned_addresses(lab):
    assert lab("test", "--keep").stdout.endswith("3 checks passed\n")
    rows = {row["service"]: (row["machine"], row["address"]) for row in lab.json("ps")}
    assert (rows["recursor"], rows["salt"]) == (("one", "10.80.16.3"), ("two", "10.80.16.6"))
    assert {rows["web-1"][0], rows["web-2"][0]} == {"one", "two"}
    assert re.search(r"(?m)^salt +two +healthy", lab("ps").stdout)


def test_a_minion_starts_after_its_master_on_the_other_machine_is_ready(lab):
    started = lab.one.docker("inspect", "-f", "{{.State.StartedAt}}", f"spread-{lab.far_minion()}")
    assert lab.two.docker("inspect", "-f", "{{.State.StartedAt}}", "spread-salt") < started


def test_a_test_runs_beside_the_nodes_on_both_machines(lab):
    before, node = lab.ids(), lab.far_minion()
    lab.inside(node, "echo mine > /etc/motd")
    assert lab("test").stdout.endswith("3 checks passed\n")
    assert (lab.ids(), lab.inside(node, "cat /etc/motd")) == (before, "mine")
    assert lab.json("up")["reasons"] == {}
    assert lab.inside("salt", f"salt --timeout 20 {node} test.ping").endswith("True")


def test_the_lab_is_isolated(lab):
    assert lab.inside("pc", "cut -f2 /proc/net/route").split() == ["Destination", "0010500A"]
    assert "unreachable" in lab("exec", "pc", "ping", "-c1", lab.one.address, status=2).stderr


def test_a_port_is_published_on_its_machines_loopback_and_is_no_way_out(lab):
    def ask(address):
        dig = ("dig", "+short", "+tries=1", "+timeout=2", "-p5300", f"@{address}", "www.test")
        script = ("sh", "-c", '"$@" || :', "sh", *dig)
        return lab.one.docker("run", "--rm", "--network=host", "--entrypoint=", image, *script)

    image = lab.one.docker("inspect", "--format={{.Image}}", "spread-pc").strip()
    assert ask("127.0.0.1") == "192.0.2.1\n" and "192.0.2.1" not in ask(lab.one.address)
    assert_no_way_out(lab.one.docker, "spread", "recursor", "pc")


def test_the_lab_gets_encryption_or_an_error_that_names_the_key(lab):
    def is_encrypted():
        return "encrypted" in lab.one.docker("network", "inspect", "-f", "{{.Options}}", "spread_app_net")

    before, ours = lab.ids(), lab.one.leftovers()
    edit(lab.path, "encrypted: false", "# by default")
    try:
        done = lab.site.run(*DNSB, "up", lab.path)
        if done.returncode == 0:
            assert is_encrypted() and "192.0.2.1" in lab.inside("pc", "dig @sld www.test")
            assert "proto esp" in engines.run(*lab.one.engine.inside, "ip", "xfrm", "state")
        else:
            assert "only without encryption" in done.stderr and "'encrypted: false'" in done.stderr
            assert (lab.ids(), lab.one.leftovers()) == (before, ours)
        print(done.stderr)
    finally:
        edit(lab.path, "# by default", "encrypted: false")
    lab("up")
    assert not is_encrypted()


def test_a_machine_has_only_its_own_keys(lab):
    places = lab.places()
    for machine in lab.site.machines:
        keys = machine.docker("exec", "spread-_files", "grep", "-rl", "PRIVATE KEY", "/files").split()
        owners = {path.split("/")[2] for path in keys}
        assert {places[name] for name in owners} == {machine.name}


def test_an_unchanged_up_sends_no_file_and_no_image(lab):
    before, sent = lab.ids(), lab.site.bytes_sent()
    done = lab("up")
    assert lab.site.bytes_sent() - sent < 300_000
    assert (done.stderr, lab.ids()) == ("", before)


def test_watch_brings_each_edit_to_the_machine_that_needs_it(lab, tmp_path):
    log, before, minion = tmp_path / "log", lab.ids(), lab.far_minion()
    with log.open("w") as stream:
        watch = lab.site.spawn("watch", lab.path, stdout=stream, stderr=stream)

    def after(path, old, new):
        seen = len(log.read_text())
        edit(lab.folder / path, old, new)
        eventually(lambda: "passed\nwatching for changes" in log.read_text()[seen:], seconds=120)
        return re.findall(r"sent (\d+) files? .* to (\w+)", log.read_text()[seen:])

    try:
        eventually(lambda: "3 checks passed\nwatching" in log.read_text(), seconds=120)
        assert after("lab.yml", "192.0.2.1", "192.0.2.2") == [("1", "two")]
        assert "IN A 192.0.2.2" in lab("dig", "www.test").stdout
        assert after("states/motd.sls", "first", "second") == [("1", "two")]
        assert lab.inside(minion, "cat /etc/motd") == "second"
        if "db-1" in lab.places():
            assert after("code/manifests/site.pp", "first", "third") == [("1", "one")]
            assert [lab.inside(name, "cat /etc/motd") for name in ("db-1", "db-2")] == ["third", "third"]
        assert lab.ids() == before
        watch.send_signal(signal.SIGINT)
        assert watch.wait(20) == 0
    finally:
        watch.kill()
        watch.wait()
        print(log.read_text())


def test_a_read_only_mount_travels_and_follows_edits(lab):
    assert lab.inside("pc", "cat /notes/* /one.txt") == "a note\none file"
    (lab.folder / "notes/页 1.txt").rename(lab.folder / "notes/new")
    (lab.folder / "one.txt").write_text("changed\n")
    lab("up")
    assert lab.inside("pc", "ls /notes; cat /one.txt") == "new\nchanged"


def test_a_link_in_the_code_travels_as_a_link(lab):
    link = lab.folder / "states/link"
    for target in ("motd.sls", "/no/such"):
        link.unlink(missing_ok=True)
        link.symlink_to(target)
        lab("up")
        assert lab.inside("salt", "find /srv/lab -name link -printf %l") == target
    link.unlink()


@pytest.mark.parametrize(
    ("mount", "message"),
    [
        ("/no/such:/x:ro", "is neither on this computer nor on the machine 'one'"),
        ("{folder}/notes:/x", "the machine 'one' lacks, and may write to it"),
    ],
)
def test_a_mount_that_cannot_travel_is_an_error(lab, mount, message):
    before, more = lab.ids(), f'mounts: ["{mount.format(folder=lab.folder)}", '
    edit(lab.path, "mounts: [", more)
    try:
        said = lab("up", status=1).stderr
    finally:
        edit(lab.path, more, "mounts: [")
    assert message in said and "lab.yml:" in said
    assert lab.ids() == before


def test_logs_link_and_capture_reach_both_machines(lab, tmp_path):
    said = lab("logs", "recursor", "sld").stdout
    assert "start of service" in said and "all zones loaded" in said
    lab("link", "sld", "--delay", "200ms")
    assert int(re.search(r"Query time: (\d+)", lab.inside("pc", "dig @sld www.test"))[1]) >= 190
    lab("link", "--clear")
    lab.one.docker("exec", "--detach", "spread-pc", "ping", "-qc300", "-i0.5", "sld")
    lab("capture", "sld", "--seconds", "2", "--filter", "icmp", "-o", tmp_path / "pcap")
    assert (tmp_path / "pcap").stat().st_size > 100


# Prints what the API of `dnsb ui` has under a path. Of the events, those so far.
FETCH = """
import sys, itertools, urllib.request as web
root, token = sys.argv[1].split("/?token=")
asked = web.Request(f"{root}/api/{sys.argv[2]}", headers={"Authorization": f"Bearer {token}"})
lines = web.build_opener(web.ProxyHandler({})).open(asked)
sys.stdout.buffer.writelines(itertools.takewhile(lambda line: line != b": live\\n", lines))
"""


def test_the_ui_follows_a_query_from_one_machine_to_the_other(lab):
    with lab.site.spawn("ui", lab.path, "--no-browser", stdout=subprocess.PIPE) as ui:
        url = ui.stdout.readline().strip()

        def fetch(path):
            return lab.site.run(sys.executable, "-c", FETCH, url, path).stdout

        try:
            eventually(lambda: json.loads(fetch("lab"))["checks"]["ok"], seconds=120)
            assert ">machine two<" in fetch("map")
            lab.inside("pc", "dig @sld far.test")
            eventually(
                lambda: fetch("events").count('"source": "pc", "target": "sld", "name": "far.test"'), 1
            )
            assert json.loads(fetch("services/sld/usage"))["memory_bytes"] > 1 << 20
        finally:
            ui.send_signal(signal.SIGINT)
    assert ui.returncode == 0 and "dnsb-tap" not in lab.inside("pc", "ps ax")


def test_diff_converge_and_reset(lab):
    minion = lab.far_minion()
    Checkout(lab.path).edit("states/motd.sls", "second", "fourth")
    assert "fourth" in lab("diff", minion, "--against", "main", "--exit-code", status=1).stdout
    assert "1 changed" in lab("converge", minion).stdout
    lab("reset", minion)
    assert "fourth" not in lab.inside(minion, "cat /etc/motd")


def test_a_service_moves_with_its_address(lab):
    edit(lab.path, "test NS sld, machine: two", "test NS sld, machine: one")
    assert lab.json("up")["reasons"] == {"root": "it moves to 'one'"}
    assert "spread-root" not in lab.two.leftovers()
    assert "root" not in lab.two.docker("exec", "spread-_files", "ls", "/files").split()
    assert "NS" in lab.inside("web-1", "dig @10.80.16.4 test NS") and lab.places()["root"] == "one"


def test_a_cut_link_gives_a_quick_error_and_up_mends_the_lab(lab):
    far = set(lab.two.docker("ps", "--quiet").split())
    with lab.site.cut(lab.two):
        before, began = lab.ids(), time.monotonic()
        assert "cannot reach the machine 'two'" in lab("up", status=1).stderr
        assert time.monotonic() - began < 30 and lab.ids() == before
        assert lab.inside("pc", "hostname") == "pc"
        said = lab("down", "-v", status=1).stderr
        assert re.search(r"what may be left is .*sld.* on 'two'; the network spread_app_net", said)
        assert lab.one.leftovers() == ["spread_app_net"]
        # Otherwise the manager may notice the cut only after it has ended.
        lab.site.await_swarm(["Ready", "Down"])
    lab.site.await_swarm()
    lab("up")
    assert far <= lab.ids()
    assert lab("test").stdout.endswith("3 checks passed\n")


@pytest.mark.full
def test_a_link_that_is_cut_during_a_command_ends_it(lab):
    minion = next(name for name, at in lab.places().items() if name.startswith("web-") and at == "two")
    (lab.folder / "states/motd.sls").write_text("wait: {cmd.run: [{name: touch /began; sleep 25}]}\n")
    command = lab.site.spawn("converge", lab.path, minion, stdout=subprocess.PIPE)
    eventually(lambda: "began" in lab.two.docker("exec", f"spread-{minion}", "ls", "/"))
    with lab.site.cut(lab.two):
        assert "cannot reach the machine 'two'" in command.communicate(timeout=60)[0]
    assert command.returncode == 1
    (lab.folder / "states/motd.sls").write_text(FILES["states/motd.sls"])
    lab.site.await_swarm()


@pytest.mark.full
@pytest.mark.parametrize("which", [1, 0], ids=["worker", "manager"])
def test_up_mends_the_lab_after_an_engine_has_restarted(lab, which):
    lab.site.machines[which].reboot()
    lab.site.await_swarm()
    lab("up")
    assert lab("test").stdout.endswith("3 checks passed\n")


def test_down_leaves_nothing(lab):
    lab("down", "-v")
    assert lab.one.leftovers() == lab.two.leftovers() == []


def small(lab, name, machines, builds, more=""):
    path = lab.folder / name / "lab.yml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"name: {name}\ninet: 10.80.17.0/24\nisolated: true\nbuilds: {builds}\n{machines}{more}")
    return Lab(lab.site, path)


NS = "{ns: {image: bind, count: 2, behavior: test master www A 192.0.2.1}}"


def test_a_lab_without_machines_runs_on_a_far_engine(lab):
    lab, far = small(lab, "alone", "", NS), {"DOCKER_HOST": lab.two.host}
    lab.two.engine.load_for(lab.path)
    lab("up", env=far)
    edit(lab.path, "192.0.2.1", "192.0.2.7")
    assert "reloaded ns-1, ns-2" in lab("up", env=far).stdout
    assert "192.0.2.7" in lab.two.docker("exec", "alone-ns-1", "dig", "@localhost", "www.test")
    lab("down", env=far)
    assert lab.two.leftovers() == []


def test_subnets_span_the_machines_with_ipv6_and_anycast(lab):
    builds = """
      gw: {image: router, subnets: [office, dc], nat: office, machine: one}
      desk: {image: client, subnets: office, machine: two}
      ns: {image: bind, subnets: dc, anycast: 192.0.2.53, behavior: t master www A 192.0.2.1, machine: two}"""
    more = "inet6: fd00:17::/64\nsubnets: {office: 192.168.1.0/24, dc: 198.51.100.0/24}\n"
    lab = small(lab, "routed", lab.site.section(), builds, more)
    lab("up")
    assert lab.inside("desk", "dig +short @192.0.2.53 www.t") == "192.0.2.1"
    # Larger than a packet, so the sizes of both tunnels must fit.
    assert "ttl=63" in lab.inside(
        "desk", "ping -c1 -s 3000 ns; ping -c1 -s 3000 fd00:17:c633:6400:198:51:100:3"
    )
    lab("link", "office", "--cut", "dc")
    lab("exec", "desk", "ping", "-c1", "-W1", "ns", status=1)
    lab("down")
    assert lab.one.leftovers() == lab.two.leftovers() == []


@pytest.mark.full
def test_a_lab_grows_to_two_machines_and_shrinks_again(lab, tmp_path):
    lab.site.run("docker", "--config", tmp_path, "context", "create", "far", f"--docker=host={lab.two.host}")
    (tmp_path / "cli-plugins").symlink_to(swarms.PLUGINS)
    env, single = {"DOCKER_CONFIG": str(tmp_path)}, "machines: {two: {engine: far}}\n"
    first, lab = lab, small(lab, "growing", single, NS)
    lab("up", env=env)
    assert lab.one.leftovers() == []
    small(first, "growing", lab.site.section(), NS.replace("count: 2", "count: 3"))
    lab("up", env=env)
    assert lab.places() == {"ns-1": "two", "ns-2": "two", "ns-3": "one"}
    assert "192.0.2.1" in lab.inside("ns-3", "dig @ns-1 www.test")
    small(first, "growing", single, NS)
    assert "removed 1 container from 'one'" in lab("up", env=env).stderr
    lab("down", env=env)
    assert lab.one.leftovers() == lab.two.leftovers() == []


@pytest.mark.full
def test_doctor_finds_a_closed_port(lab):
    rule = ("INPUT", "-p", "udp", "--dport", "4789", "-j", "DROP")
    engines.run(*lab.two.engine.inside, "iptables", "-I", *rule)
    try:
        said = lab("doctor", status=1).stdout
    finally:
        engines.run(*lab.two.engine.inside, "iptables", "-D", *rule)
    assert "no packet comes back to 'one' from two" in said and "4789/udp" in said


def test_a_node_installs_through_the_cache_on_the_other_machine(lab):
    # The machine has no resolver, and only it reaches the mirror.
    builds = f"""
      pc: {{image: client, machine: one}}
      root: {{image: bind, behavior: . master test A 192.0.2.1}}
      package-cache: {{machine: two, resolver: root, extra_hosts: ["deb.debian.org:{engines.ADDRESS}"]}}"""
    lab = small(lab, "cached", lab.site.section(), builds, "package_cache: true\n")
    with engines.mirror(lab.two.engine, 80):
        lab("up")
        lab.inside("pc", "apt-get update; apt-get install -y hello")
    assert lab.inside("pc", "hello") == "Hello, world!"
    lab("down")
    # It also cleans the user's own engine, whose images other tests need.
    said = lab("clean", "--cache", env={"DOCKER_HOST": lab.one.host}).stdout
    assert "removed dnsb-package-cache on 'two'" in said
    assert lab.one.leftovers() == lab.two.leftovers() == []
