"""Runs a command against a throwaway Docker engine.

    python -m tests.live.private_engine COMMAND...

The engine stores images with overlay2, which is several times as fast as the FUSE driver that some machines
are left with. The command shares its network namespace, so it reaches published ports. The machine's own
engine, routes and firewall stay as they are: slirp4netns carries builds' packets to the package sources.
"""

import os
import subprocess
import sys
from contextlib import ExitStack

from tests.live.engines import Engine, run
from tests.live.helpers import eventually

SUBNET = "10.107.3"


def main(command):
    with ExitStack() as stack:
        engine = Engine(stack)
        namespace = f"/run/netns/{engine.name}"
        options = ["--configure", "--mtu=65520", f"--cidr={SUBNET}.0/24", "--disable-host-loopback"]
        engine.spawn("slirp4netns", *options, "--netns-type=path", namespace, "up0")
        eventually(lambda: "default" in run("ip", "-n", engine.name, "route"))
        # slirp4netns passes queries on to the machine's resolver, which may be on its loopback.
        resolv_conf = engine.folder / "resolv.conf"
        resolv_conf.write_text(f"nameserver {SUBNET}.3\n")
        engine.serve_docker({"storage-driver": "overlay2", "bip": "10.107.4.1/24"})
        script = 'mount --bind "$0" /etc/resolv.conf; exec "$@"'
        inside = [*engine.inside, "unshare", "--mount", "--propagation=slave", "sh", "-ec", script]
        return subprocess.call([*inside, resolv_conf, *command], env=os.environ | engine.env)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
