"""Several machines on this one: private engines on a switch of their own, and a user who sits at that switch.

A machine sees nothing of the folder for temporary files, where the tests keep their labs.
"""

from __future__ import annotations

import json
import os
import platform
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from secrets import token_hex

from tests.live import engines
from tests.live.engines import run
from tests.live.helpers import DNSB, eventually, spawn_dnsb

SUBNET = "10.107.2"
NAMES = ("one", "two", "three")
PLUGINS = Path.home() / ".docker/cli-plugins"
_APART = "mount -t tmpfs none /run; mount -t tmpfs none {temporary}; mount -t tmpfs none /etc/docker || :; "
_SSHD = """\
ListenAddress {address}
HostKey {here}/key
AuthorizedKeysFile {here}/key.pub
PidFile none
StrictModes no
UsePAM no
ClientAliveInterval 10
SetEnv DOCKER_HOST={host} PATH={path} DOCKER_CONFIG={here}
"""


class Machine:
    def __init__(self, stack, switch, number):
        self.engine = engine = engines.Engine(stack)
        self.name, self.address, self.port = NAMES[number], f"{SUBNET}.{number + 2}", f"port{number}"
        self.host = f"tcp://{self.address}:2375"
        self.docker = engine.docker
        run("ip", "-n", switch, "link", "add", self.port, "type", "veth", "peer", "up0", "netns", engine.name)
        run("ip", "-n", switch, "link", "set", self.port, "master", "switch", "up")
        run("ip", "-n", engine.name, "address", "add", f"{self.address}/24", "dev", "up0")
        run("ip", "-n", engine.name, "link", "set", "up0", "up")

    def boot(self):
        hosts = [self.engine.env["DOCKER_HOST"], f"tcp://{self.address}:2375"]
        settings = {"hosts": hosts, "tls": False, "storage-driver": "overlay2", "shutdown-timeout": 3}
        self.daemon = self.engine.serve_docker(settings, _APART.format(temporary=tempfile.gettempdir()))

    def reboot(self):
        self.daemon.terminate()
        self.daemon.wait()
        self.boot()

    def leftovers(self):
        """All that it has, but for images and what comes with a swarm."""
        networks = set(self.docker("network", "ls", "--format={{.Name}}").split())
        networks -= {"bridge", "host", "none", "ingress", "docker_gwbridge"}
        others = self.docker("ps", "--all", "--format={{.Names}}") + self.docker("volume", "ls", "--quiet")
        return sorted([*networks, *others.split()])


class Site:
    def __init__(self, stack, count, suite):
        engines.require_root()
        self.switch = switch = f"dnsb-{token_hex(3)}"
        run("ip", "netns", "add", switch)
        stack.callback(run, "ip", "netns", "delete", switch)
        run("ip", "-n", switch, "link", "set", "lo", "up")
        run("ip", "-n", switch, "link", "add", "switch", "up", "type", "bridge")
        run("ip", "-n", switch, "address", "add", f"{SUBNET}.1/24", "dev", "switch")
        self.machines = [Machine(stack, switch, number) for number in range(count)]
        self.inside = ["nsenter", f"--net=/run/netns/{switch}"]
        self.env = {}
        if suite:
            usr = engines.unpack(self.machines[0].engine.folder / "apt", suite, engines.DOCKER, closure=False)
            for machine in self.machines:
                machine.engine.env["PATH"] = f"{usr}/usr/bin:{usr}/usr/sbin:{os.environ['PATH']}"
        with ThreadPoolExecutor() as pool:
            list(pool.map(Machine.boot, self.machines))

    def join(self):
        first, *others = self.machines
        first.docker("swarm", "init", f"--advertise-addr={first.address}")
        token = first.docker("swarm", "join-token", "--quiet", "worker").strip()
        for machine in others:
            machine.docker("swarm", "join", f"--token={token}", f"{first.address}:2377")

    def await_swarm(self, wanted=("Ready",)):
        states = ("node", "ls", "--format={{.Status}}")
        eventually(lambda: set(self.machines[0].docker(*states).split()), set(wanted))

    def serve_ssh(self):
        """From now on, each machine's `host` leads through an sshd of its own, which has the usual limits."""
        here = self.machines[0].engine.folder / "ssh"
        suite = platform.freedesktop_os_release()["VERSION_CODENAME"]
        tree = engines.unpack(here, suite, ["openssh-server", "libwrap0"], closure=False)
        libraries = ":".join(map(str, tree.glob("usr/lib/*-linux-*")))
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", here / "key")
        (here / "passwd").write_text(
            f"root:*:0:0::{here}:/bin/sh\nsshd:*:65534:65534::/run/sshd:/bin/false\n"
        )
        (here / "known").write_text(f"{SUBNET}.* {(here / 'key.pub').read_text()}")
        (here / "config").write_text(f"IdentityFile {here}/key\nUserKnownHostsFile {here}/known\n")
        (here / "bin").mkdir()
        (here / "bin/ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {here}/config "$@"\n')
        (here / "bin/ssh").chmod(0o755)
        self.env["PATH"] = f"{here}/bin:{os.environ['PATH']}"
        for machine in self.machines:
            engine, config = machine.engine, machine.engine.folder / "sshd_config"
            places = {"host": engine.env["DOCKER_HOST"], "path": os.environ["PATH"], "here": here}
            config.write_text(_SSHD.format(address=machine.address, **places))
            script = (
                f"mount -t tmpfs -o mode=755 none /run; mkdir /run/sshd; "
                f"mount --bind {here}/passwd /etc/passwd; "
                f"LD_LIBRARY_PATH={libraries} exec {tree}/usr/sbin/sshd -D -e -f {config}"
            )
            engine.spawn(*engine.inside, "unshare", "--mount", "--propagation=private", "sh", "-ec", script)
            machine.host = f"ssh://root@{machine.address}"
        for machine in self.machines:
            eventually(lambda host=machine.host: self.run("docker", "-H", host, "version").returncode, 0)

    def section(self):
        """The `machines` of a lab file. They share this computer's kernel, which may lack IPsec."""
        machines = {one.name: {"engine": one.host} for one in self.machines}
        return f"machines: {json.dumps(machines)}\nencrypted: false\n"

    @contextmanager
    def cut(self, machine):
        """Its packets vanish, to the user and to the other machines alike."""
        run("ip", "-n", self.switch, "link", "set", machine.port, "nomaster")
        try:
            yield
        finally:
            run("ip", "-n", self.switch, "link", "set", machine.port, "master", "switch")

    def bytes_sent(self):
        """By the user to all machines, with the packets' headers."""
        (switch,) = json.loads(run("ip", "-n", self.switch, "-json", "-stats", "link", "show", "switch"))
        return switch["stats64"]["tx"]["bytes"]

    def run(self, *argv, env=None, stdin=""):
        argv, env = [*self.inside, *map(str, argv)], os.environ | self.env | (env or {})
        return subprocess.run(argv, env=env, input=stdin, capture_output=True, text=True)

    def dnsb(self, *args, status=0, **options):
        done = self.run(*DNSB, *args, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def spawn(self, *args, **options):
        return spawn_dnsb(*args, inside=self.inside, env=os.environ | self.env, **options)


@contextmanager
def site(count=2, suite=None):
    """Machines that are in no swarm yet. They run this machine's `dockerd`, or that of a Debian suite."""
    with ExitStack() as stack:
        yield Site(stack, count, suite)
