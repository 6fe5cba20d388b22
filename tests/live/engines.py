"""Other engines than the machine's, from Debian's packages. Each has a network namespace with no way out.

They take root, apt, and Debian's keyring.
"""

from __future__ import annotations

import ctypes
import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from secrets import token_hex
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from tests.live.helpers import open_lab

ARCHIVE = "http://deb.debian.org/debian"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# The namespace's own address, and the group that may use the engine's socket.
ADDRESS = "10.107.0.1"
GROUP = 64107
DOCKER = ("docker.io", "docker-cli", "docker-buildx", "docker-compose", "containerd")


def run(*argv, **options):
    done = subprocess.run([str(word) for word in argv], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{argv} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def require_root():
    if os.geteuid() or not shutil.which("apt-get") or not os.path.exists(KEYRING):
        give_up = pytest.fail if os.environ.get("DNSB_REQUIRE_DOCKER") else pytest.skip
        give_up("a second engine takes root, apt and debian-archive-keyring")


def unpack(folder: Path, suite: str, packages, *, closure: bool) -> Path:
    """Unpacks packages, with `closure` all that they need too, without installing any."""
    for part in ("lists/partial", "cache/archives/partial", "tree"):
        (folder / part).mkdir(parents=True)
    (folder / "status").touch()
    (folder / "sources.list").write_text(f"deb [signed-by={KEYRING}] {ARCHIVE} {suite} main\n")
    settings = {
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": folder / "lists",
        "Dir::State::status": folder / "status",
        "Dir::Cache": folder / "cache",
        "Acquire::Languages": "none",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    run(*apt, "update")
    how = ["install", "--download-only", "--no-install-recommends"] if closure else ["download"]
    run(*apt, *how, *packages, cwd=folder / "cache/archives")
    for package in folder.glob("cache/archives/*.deb"):
        run("dpkg-deb", "-x", package, folder / "tree")
    return folder / "tree"


class Engine:
    """`env` leads dnsb, `docker` and Compose to it."""

    def __init__(self, stack: ExitStack) -> None:
        require_root()
        self._stack = stack
        self.name = f"dnsb-{token_hex(3)}"
        # A socket's path must be short.
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dnsb-", dir="/var/tmp")))
        self.folder.chmod(0o755)
        self.socket = self.folder / "engine.sock"
        self.env = {"DOCKER_HOST": f"unix://{self.socket}"}
        run("ip", "netns", "add", self.name)
        stack.callback(self._remove_cgroups)
        stack.callback(run, "ip", "netns", "delete", self.name)
        run("ip", "-n", self.name, "link", "set", "lo", "up")
        run("ip", "-n", self.name, "address", "add", f"{ADDRESS}/32", "dev", "lo")
        self.inside = ["nsenter", f"--net=/run/netns/{self.name}"]
        (self.folder / "resolv.conf").write_text(f"nameserver {ADDRESS}\n")

    def docker(self, *args, **options):
        return run("docker", *args, env=os.environ | self.env, **options)

    def load(self, *images):
        """Copies images from the machine's engine."""
        run("docker", "save", "--output", self.folder / "images.tar", *images)
        self.docker("load", "--input", self.folder / "images.tar")
        (self.folder / "images.tar").unlink()

    def load_for(self, path):
        """A lab's images, which the machine's engine builds."""
        lab = open_lab(path)
        lab.runtime.build(lab.blueprint.wanted)
        self.load(*lab.blueprint.wanted.images)

    def spawn(self, *argv):
        log = self._stack.enter_context(open(self.folder / "log", "ab"))  # noqa: SIM115
        process = subprocess.Popen(
            list(map(str, argv)), env=os.environ | self.env, cwd=self.folder, stdout=log, stderr=log
        )
        self._stack.callback(process.wait)
        self._stack.callback(process.terminate)
        return process

    def serve(self, script):
        """Runs the shell script that starts the engine. Its mounts end with it."""
        daemon = self.spawn(*self.inside, "unshare", "--mount", "--propagation=private", "sh", "-ec", script)
        for _ in range(240):
            with suppress(AssertionError):
                self.docker("version")
                self._stack.callback(self._remove_containers, daemon)
                return daemon
            if daemon.poll() is not None:
                break
            time.sleep(0.25)
        raise AssertionError(f"the engine did not start:\n{(self.folder / 'log').read_text()[-3000:]}")

    def serve_docker(self, more, first=""):
        """Runs the `dockerd` on its PATH with `more` settings, after the shell commands in `first`."""
        here = self.folder
        settings = {
            "data-root": f"{here}/data",
            "exec-root": f"{here}/x",
            "pidfile": f"{here}/pid",
            "hosts": [self.env["DOCKER_HOST"]],
            "group": str(GROUP),
            "bip": "10.107.1.1/24",
            "default-address-pools": [{"base": "10.107.128.0/17", "size": 24}],
            "cgroup-parent": f"/{self.name}",
            "containerd-namespace": self.name,
            "containerd-plugins-namespace": f"{self.name}-plugins",
        }
        (here / "daemon.json").write_text(json.dumps(settings | more))
        return self.serve(
            f"{first}mount --bind resolv.conf /etc/resolv.conf; mount --make-rshared /; "
            "exec dockerd --config-file daemon.json"
        )

    def _remove_containers(self, daemon):
        if daemon.poll() is None and (containers := self.docker("ps", "--all", "--quiet").split()):
            self.docker("rm", "--force", *containers)

    def _remove_cgroups(self):
        for top in (*Path("/sys/fs/cgroup").glob(self.name), *Path("/sys/fs/cgroup").glob(f"*/{self.name}")):
            for folder, _, _ in os.walk(top, topdown=False):
                with suppress(OSError):
                    os.rmdir(folder)


@contextmanager
def docker_engine(suite="sid"):
    """Docker Engine with the suite's own `docker`, Compose and buildx."""
    with ExitStack() as stack:
        engine = Engine(stack)
        here = engine.folder
        usr = unpack(here / "apt", suite, DOCKER, closure=False) / "usr"
        (here / "config").mkdir()
        (here / "config/cli-plugins").symlink_to(usr / "libexec/docker/cli-plugins")
        # runc and docker-init stay the machine's, since the suite's need a newer libc.
        path = f"{usr}/bin:{usr}/sbin:{os.environ['PATH']}"
        engine.env |= {"PATH": path, "DOCKER_CONFIG": str(here / "config")}
        engine.serve_docker({"features": {"containerd-snapshotter": True}})
        yield engine


_PODMAN = """
cp resolv.conf {root}/etc/resolv.conf
mount --bind {root} {root}
for path in /proc /sys /dev {folder}/shared; do mkdir -p {root}$path; mount --rbind $path {root}$path; done
cd {root}; mkdir -p old; pivot_root . old; cd /
export PATH=/usr/sbin:/usr/bin
umount -l /old; mount --make-rshared /
exec podman system service --time 0 unix://{socket}
"""
# What systemd's timers do on a real host.
_TIMERS = """
while sleep 1; do
    for id in $(docker ps --quiet); do
        flock -n {folder}/$id.lock curl -s -o /dev/null --unix-socket {socket} \
            http://podman/v5.0.0/libpod/containers/$id/healthcheck &
    done
done
"""


@contextmanager
def podman():
    """Podman's Docker-compatible service, in a root of its own. Of the machine it sees `folder/shared`."""
    with ExitStack() as stack:
        engine = Engine(stack)
        packages = (
            "podman runc netavark aardvark-dns nftables catatonit dash coreutils util-linux mount base-files"
        )
        root = unpack(engine.folder / "apt", "trixie", packages.split(), closure=True)
        (engine.folder / "shared").mkdir()
        engine.socket = engine.folder / "shared/engine.sock"
        engine.env = {"DOCKER_HOST": f"unix://{engine.socket}"}
        (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
        (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
        (root / "etc/containers/containers.conf").write_text(
            '[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n'
            '[network]\nfirewall_driver = "nftables"\n'
        )
        places = {"root": root, "folder": engine.folder, "socket": engine.socket}
        engine.serve(_PODMAN.format(**places))
        engine.spawn("sh", "-c", _TIMERS.format(**places))
        yield engine


class _Archive(BaseHTTPRequestHandler):
    """Passes on requests for Debian's archive, and for nothing else."""

    def do_GET(self):
        try:
            with urlopen(f"{ARCHIVE.removesuffix('/debian')}/{self.path.lstrip('/')}") as answer:
                status, body = 200, answer.read()
        except HTTPError as refusal:
            status, body = refusal.code, b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def mirror(engine, port=0):
    """The URL of a Debian mirror for builds on the engine's own network."""

    def listen():
        # A socket stays in the namespace that its thread was in.
        with open(f"/run/netns/{engine.name}") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
        return ThreadingHTTPServer((ADDRESS, port), _Archive, bind_and_activate=False)

    with ThreadPoolExecutor(1) as thread:
        server = thread.submit(listen).result()
    with server:
        server.socket.bind(server.server_address)
        server.server_activate()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{ADDRESS}:{server.socket.getsockname()[1]}"
        finally:
            server.shutdown()
