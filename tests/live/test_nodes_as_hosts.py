"""Packages through the cache, systemd, and reset. The tests share one lab, and run in order."""

import json
import re
import subprocess

import pytest

from tests.live.helpers import container_id, edit, eventually, run_dnsb

VOLUME = "dnsb-test-package-cache"
LAB = """
    name: live-nodes
    inet: 10.87.60.0/24
    isolated: true
    package_cache: true
    package_sources: [http://named.mock.test/repo, https://named.mock.test:8443]
    builds:
      pc: {image: client}
      box:
        image: client
        systemd: true
        files:
          /etc/systemd/system/ticker.service: |
            [Service]
            ExecStart=/bin/sh -c 'echo ticking; touch /etc/escaped; exec sleep infinity'
            DynamicUser=yes
            PrivateUsers=yes
            ProtectProc=invisible
"""
# Logs the first line of each request, and answers it.
MOCK = r"""
use IO::Socket::INET; $| = 1;
$port = fork ? 80 : 8443;
$server = IO::Socket::INET->new(LocalPort => $port, Listen => 5);
while ($peer = $server->accept) {
    print $request = <$peer>;
    while (<$peer>) { last unless /\S/ }
    $status = $request =~ /moved/ ? "302 Found\r\nLocation: http://named.mock.test/repo/here" : "200 OK";
    print $peer "HTTP/1.1 $status\r\nContent-Length: 4\r\nConnection: close\r\n\r\nmock";
    close $peer;
}
"""
INSTALL = "apt-get update -qq; DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends"


def docker(*args):
    return subprocess.run(["docker", *args], check=True, capture_output=True, text=True).stdout


def inspect(lab, service):
    return json.loads(docker("inspect", container_id(lab, service)))[0]


def succeed(lab, node, command):
    done = lab.run(node, command, timeout=300)
    assert done.code == 0, done.output
    return done.stdout


@pytest.fixture(scope="module")
def own_cache():
    """These tests empty the cache, so it is not the one that the developer's labs use."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DNSB_PACKAGE_VOLUME", VOLUME)
        run_dnsb("clean", "--cache", check=True)
        yield


@pytest.fixture(scope="module")
def lab(own_cache, start_lab):
    return start_lab(LAB)


@pytest.fixture
def mock(lab):
    """A web server beyond the cache. Gives its address, and a function for the requests that it saw."""
    names = ["--network-alias=named.mock.test", "--network-alias=other.mock.test"]
    image, network = inspect(lab, "pc")["Image"], "--network=live-nodes_dnsb_way_out"
    key = docker("run", "--detach", "--pull=never", network, *names, image, "perl", "-e", MOCK).strip()
    address = docker("inspect", "--format={{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", key)
    yield address.strip(), lambda: re.findall(r"GET (\S+)", docker("logs", key))
    docker("rm", "--force", key)


def test_a_package_is_installed_through_the_cache(lab):
    assert "Hello, world!" in succeed(lab, "pc", f"{INSTALL} hello && hello")
    assert "/hello_" in succeed(lab, "package-cache", "find /var/cache/packages -name '*.deb'")


def test_only_what_the_lab_names_is_reached(lab, mock):
    address, seen = mock
    cache = lab.address("package-cache")

    def status(url, *options):
        argv = ["curl", "-so/dev/null", "-m3", "-w%{http_code} %{http_connect}", *options, url]
        return lab.run("pc", argv).stdout

    proxy = f"-xhttp://{cache}:3142"
    eventually(lambda: status("http://named.mock.test/repo/a.deb", proxy), "200 000")
    assert status("http://named.mock.test:8443/tunnel", proxy, "--proxytunnel") == "200 200"
    refused = [f"http://{host}/repo/b.deb" for host in ("other.mock.test", address)]
    for url in (*refused, "http://named.mock.test/elsewhere/b.deb"):
        assert status(url, proxy) == "403 000"
    assert status(f"http://{cache}:3142/other.mock.test/repo/b.deb") == "403 000"
    for url in ("http://other.mock.test:8443/b", "http://named.mock.test:80/b"):
        assert status(url, proxy, "--proxytunnel") == "000 403"
    assert status(f"http://{address}/direct") == "000 000"
    succeed(lab, "pc", f"ip route add {address} via {cache}")
    assert status(f"http://{address}/routed") == "000 000"
    assert seen() == ["/repo/a.deb", "/tunnel"]
    said = lab.run("pc", "/usr/lib/apt/apt-helper download-file http://other.mock.test/b /tmp/b").output
    assert "other.mock.test is outside this isolated lab; see 'package_sources'" in said


def test_any_file_below_a_source_is_served_and_its_redirects_are_followed(lab, mock):
    names = ["a.whl", "a.gem", "a.zip", "a.tgz", "a.pgp", "simple/a/", "moved"]
    command = f"curl -fsS -m9 -xpackage-cache:3142 'http://named.mock.test/repo/{{{','.join(names)}}}'"
    eventually(lambda: lab.run("pc", command).stdout.count("mock"), len(names), 15)
    assert mock[1]()[-1] == "/repo/here"


def test_debians_timers_run_and_apts_are_never_due(lab):
    timers = "fstrim.timer apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer logrotate.timer cron"
    assert (
        succeed(lab, "box", f"systemctl enable -q --now {timers}; systemctl is-active {timers}")
        == "active\n" * 6
    )
    assert succeed(lab, "box", "systemctl list-timers 'apt-*'").count(" 2199-") == 2


def test_only_the_sysctls_of_the_nodes_own_network_can_be_set(lab):
    read, before = (
        "sysctl -n net.ipv4.tcp_fin_timeout",
        succeed(lab, "pc", "sysctl -n net.ipv4.tcp_fin_timeout"),
    )
    succeed(lab, "box", "echo net.ipv4.tcp_fin_timeout=21 > /etc/sysctl.d/a.conf; systemctl restart procps")
    assert (succeed(lab, "box", read), succeed(lab, "pc", read)) == ("21\n", before)
    writable = succeed(lab, "box", "find /proc/sys -type f -writable").split()
    assert all(path.startswith("/proc/sys/net/") and "lwtunnel" not in path for path in writable)
    assert "::1" in succeed(lab, "box", "ip address show lo")


def test_a_node_makes_a_tunnel_and_a_user_has_units(lab):
    succeed(lab, "box", "ip tuntap add mode tun t0 && useradd -m -u 1500 app && loginctl enable-linger app")
    command = "systemctl start user@1500 && su - app -c 'systemd-run -q --user --pipe id -un'"
    assert succeed(lab, "box", command) == "app\n"


def test_systemd_runs_a_confined_unit_and_logs_show_its_journal(lab):
    assert succeed(lab, "box", "cat /proc/1/comm; systemctl is-system-running") == "systemd\nrunning\n"
    succeed(lab, "box", "systemctl start ticker")
    eventually(lambda: "'/etc/escaped': Read-only file system" in run_dnsb("logs", lab.path, "box").stdout)
    assert succeed(lab, "box", "systemctl is-active ticker") == "active\n"


def test_a_systemd_node_has_no_right_to_the_clock(lab):
    assert not inspect(lab, "box")["HostConfig"]["Privileged"]
    bounds = re.findall(r"CapBnd:\s+(\w+)", succeed(lab, "box", "cat /proc/1/status /proc/self/status"))
    sys_time = 1 << 25
    assert [int(bound, 16) & sys_time for bound in bounds] == [0, 0]


@pytest.mark.parametrize(
    "daemon",
    [
        "chrony",
        *(pytest.param(n, marks=pytest.mark.full) for n in ("ntpsec", "openntpd", "systemd-timesyncd")),
    ],
)
def test_a_time_daemon_starts(lab, daemon):
    command = f"{INSTALL} {daemon} >&2 && sleep 2 && systemctl is-active {daemon} && systemctl stop {daemon}"
    assert succeed(lab, "box", command) == "active\n"


def test_the_files_that_docker_mounts_can_be_replaced_and_outlast_a_restart(lab):
    assert "box" in succeed(lab, "box", "cat /etc/hosts")
    succeed(lab, "box", "sed -i '$a # mine' /etc/hosts /etc/resolv.conf")
    run_dnsb("restart", lab.path, "box", check=True)
    assert succeed(lab, "box", "tail -qn1 /etc/hosts /etc/resolv.conf") == "# mine\n# mine\n"
    assert lab.address("pc") in succeed(lab, "box", "getent hosts pc")


def test_reset_gives_a_fresh_disk_and_spares_the_others(lab):
    address, others = lab.address("box"), [container_id(lab, name) for name in ("pc", "package-cache")]
    succeed(lab, "box", "touch /left")
    assert run_dnsb("reset", lab.path, "b*", check=True).stdout == "reset box\n"
    assert succeed(lab, "box", "test ! -e /left && systemctl is-system-running") == "running\n"
    assert lab.address("box") == address
    assert [container_id(lab, name) for name in ("pc", "package-cache")] == others


@pytest.mark.full
def test_debian_13_boots_and_a_dns_server_runs_once(start_lab):
    lab = start_lab("""
        name: live-nodes-more
        inet: 10.87.61.0/24
        isolated: true
        builds:
          new: {image: "client:13", systemd: true}
          ns: {image: bind, ref: std:auth, systemd: true, behavior: test master www A 192.0.2.1}
    """)
    assert succeed(lab, "new", "systemctl is-system-running") == "running\n"
    assert succeed(lab, "ns", "pgrep -c named") == "1\n"
    edit(lab.path, "192.0.2.1", "192.0.2.2")
    assert lab.update().reloaded == ["ns"]
    assert lab.dig("www.test", via="ns").values == ["192.0.2.2"]


def test_another_lab_replays_the_cache_with_no_way_out(lab):
    run_dnsb("down", lab.path, "--volumes", check=True)
    edit(lab.path, "package_cache: true", "package_cache: offline")
    edit(lab.path, "name: live-nodes", "name: live-nodes-2")
    edit(lab.path, "    systemd: true\n", "")
    lab.update()
    try:
        assert list(inspect(lab, "package-cache")["NetworkSettings"]["Networks"]) == ["live-nodes-2_app_net"]
        assert "Hello, world!" in succeed(lab, "pc", f"{INSTALL} hello && hello")
        assert "offline mode" in lab.run("pc", f"{INSTALL} sl").output
        assert f"kept {VOLUME}" in run_dnsb("clean", "--cache", check=True).stderr

        edit(lab.path, "package_cache: offline", "package_cache: false")
        assert lab.update().removed == ["package-cache"]
        # Left to itself, apt would outlast this timeout many times over.
        done = lab.run("pc", f"{INSTALL} hello", timeout=45)
        assert (done.code, "see 'package_cache'" in done.output) == (100, True)
        chooser = "/usr/local/share/dnsb/apt-proxy"
        assert succeed(lab, "pc", f"{chooser} http://box/debian; {chooser} http://localhost:81/") == ""
    finally:
        run_dnsb("down", lab.path, "--volumes", check=True)
    assert run_dnsb("clean", "--cache", check=True).stdout == f"removed {VOLUME}\n"
