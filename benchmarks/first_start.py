"""The first start on an engine that has only Debian's image, beside a plain install of the same software.

    python -m tests.live.private_engine python -m benchmarks.first_start

It needs an engine with none of dnsb's images, which that command gives it. The floor is one Dockerfile step.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from dnsb.core.options import Options
from tests.live.engines import run
from tests.live.helpers import open_lab
from tests.live.images import ROOT

APT = "apt-get update && apt-get install -y --no-install-recommends"
FLOORS = {
    "salt": f"{APT} ca-certificates gcc libc6-dev python3-dev python3-venv && python3 -m venv /opt/salt"
    " && PIP_CERT=/ca.crt /opt/salt/bin/pip install 'salt==3008.*'",
    "puppet": f"{APT} puppetserver puppet-agent",
}
ROLES = {"salt": ("master", "minion"), "puppet": ("server", "agent")}


def seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def plain(folder, software):
    bundle = os.environ.get("DNSB_CA_BUNDLE") or "/etc/ssl/certs/ca-certificates.crt"
    (folder / "ca.crt").write_bytes(Path(bundle).read_bytes())
    steps = (
        "FROM debian:12",
        "COPY ca.crt /",
        "ARG DEBIAN_FRONTEND=noninteractive",
        f"RUN {FLOORS[software]}",
    )
    (folder / "Dockerfile").write_text("\n".join(steps))
    run("docker", "build", f"--network={os.environ.get('DNSB_BUILD_NETWORK', 'default')}", folder)


def with_dnsb(folder, software):
    builds = "".join(f"  {role}: {{image: {software}, ref: std:{role}}}\n" for role in ROLES[software])
    (folder / "lab.yml").write_text(f"name: first\ninet: 10.83.21.0/24\nisolated: true\nbuilds:\n{builds}")
    lab = open_lab(folder / "lab.yml", Options())
    lab.runtime.build(lab.blueprint.wanted)


def main():
    if run("docker", "images", "--quiet", "--filter", "label=dnsb.image"):
        sys.exit("this engine has images of dnsb's, whose layers a build would reuse")
    subprocess.run([ROOT / "scripts" / "base-images", "12"], check=True)
    for software in FLOORS:
        with tempfile.TemporaryDirectory() as folder:
            floor, ours = (seconds(way, Path(folder), software) for way in (plain, with_dnsb))
        print(f"{software}: dnsb's images {ours:.0f} s, a plain install {floor:.0f} s: {ours / floor:.2f}")


if __name__ == "__main__":
    main()
