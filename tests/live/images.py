"""Builds the images that many live tests share, once for all of pytest's workers."""

import fcntl
import subprocess
from pathlib import Path

from dnsb.core.options import Options
from tests.live.helpers import open_lab

ROOT = Path(__file__).parents[2]
DNS_LAB = """\
name: images
inet: 10.80.0.0/24
builds:
  pc: {image: client}
  bind: {image: bind, behavior: . master www A 192.0.2.1}
  unbound: {image: unbound, behavior: . hint bind}
"""


class SharedImages:
    """Two builds of one layer at once would each make it, so a worker waits for the one that began."""

    def __init__(self, folder, releases):
        self._folder, self._releases = folder, releases

    def build_base(self):
        self._once("base", self._base)

    def build_agents(self):
        self.build_base()
        self._once("agents", self._agents)

    def _once(self, name, build):
        with open(self._folder / f"{name}.lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            done = self._folder / f"{name}.done"
            if not done.exists():
                build()
                done.touch()

    def _base(self):
        subprocess.run([ROOT / "scripts/base-images", *self._releases], check=True)
        (self._folder / "lab.yml").write_text(DNS_LAB)
        self._build(self._folder / "lab.yml", "dns")

    def _agents(self):
        for name in ("full", "salt", "puppet"):
            self._build(ROOT / "examples" / name / "lab.yml", name)

    def _build(self, path, name):
        lab = open_lab(path, Options(output=self._folder / name))
        lab.runtime.build(lab.blueprint.wanted)
