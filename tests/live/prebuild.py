"""Makes images in the background while other tests run. A failure is left for the test that needs the image.

    python -m tests.live.prebuild RELEASES [EXAMPLE...]

Prints a line once the layers that all images share are there, and ends once the examples have their images.
"""

import os
import subprocess
import sys
from pathlib import Path
from signal import SIGTERM
from tempfile import TemporaryDirectory

from dnsb.core.options import Options
from dnsb.core.problems import LabError
from tests.live.helpers import open_lab

ROOT = Path(__file__).parents[2]
CLIENT = "name: prebuild\ninet: 10.80.0.0/24\nbuilds: {pc: {image: client}}\n"
AGENT_EXAMPLES = ("full", "salt", "puppet")


class Prebuild:
    """Two builds of one layer at once would each make it, so a test waits for those that it needs."""

    def __init__(self, *, full: bool, agents: bool) -> None:
        argv = [
            sys.executable,
            "-m",
            __name__,
            "12 13" if full else "12",
            *(AGENT_EXAMPLES if agents else ()),
        ]
        self._process = subprocess.Popen(argv, cwd=ROOT, stdout=subprocess.PIPE, start_new_session=True)
        self._has_base = False

    def await_base(self) -> None:
        if not self._has_base:
            self._process.stdout.readline()
            self._has_base = True

    def await_agents(self) -> None:
        self._process.wait()

    def stop(self) -> None:
        if self._process.poll() is None:
            os.killpg(self._process.pid, SIGTERM)
        self._process.communicate()


def build(path, output, wanted):
    lab = open_lab(path, Options(output=output))
    images = {tag: builder for tag, builder in lab.blueprint.wanted.images.items() if tag.startswith(wanted)}
    lab.runtime.build(lab.blueprint.wanted._replace(images=images))


def main(releases, *examples):
    subprocess.run([ROOT / "scripts/base-images", *releases.split()], stdout=sys.stderr, check=True)
    with TemporaryDirectory() as folder:
        Path(folder, "lab.yml").write_text(CLIENT)
        build(Path(folder, "lab.yml"), Path(folder, "client"), "dnsb/client:")
        print(flush=True)
        for name in examples:
            build(ROOT / "examples" / name / "lab.yml", Path(folder, name), ("dnsb/salt:", "dnsb/puppet:"))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except LabError:
        sys.exit(1)
