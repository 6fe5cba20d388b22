"""This checkout beside an earlier commit, for benchmarks that compare the two."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parent.parent
FIRST_RELEASE = "457da0d"


class Release:
    """A copy of dnsb's source, with a `dnsb` command that runs it."""

    def __init__(self, name, folder):
        self.name, self.folder = name, folder
        command = folder / "bin" / "dnsb"
        command.parent.mkdir()
        command.write_text(f'#!/bin/sh\nPYTHONPATH="{folder}" exec "{sys.executable}" -m dnsb "$@"\n')
        command.chmod(0o755)
        self._environment = os.environ | {"PATH": f"{command.parent}{os.pathsep}{os.environ['PATH']}"}
        # An installed package has its bytecode.
        compileall.compile_dir(folder / "dnsb", quiet=1)

    def until(self, start, *argv):
        """The seconds until the command prints a line that starts so. It then runs to its end."""
        began, seconds = time.monotonic(), None
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(argv, cwd=self.folder, env=self._environment, **pipes) as process:
            for line in process.stdout:
                seconds = seconds or (line.startswith(start) and time.monotonic() - began)
        if process.returncode or not seconds:
            sys.exit(f"{self.name}: {' '.join(argv)} failed: {line}")
        return seconds

    def run(self, *argv):
        """What the command printed, and its seconds."""
        began = time.monotonic()
        done = subprocess.run(
            list(map(str, argv)), cwd=self.folder, env=self._environment, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{self.name}: {' '.join(map(str, argv))} failed:\n{done.stdout}{done.stderr}")
        return done.stdout, time.monotonic() - began


@contextmanager
def releases(ref):
    """The commit `ref`, and the working tree."""
    scripts = {
        ref: 'git archive "$1" | tar -x -C "$2"',
        "now": 'git ls-files -z --cached --others --exclude-standard | tar -c --null -T - | tar -x -C "$2"',
    }
    with tempfile.TemporaryDirectory() as before, tempfile.TemporaryDirectory() as now:
        copies = []
        for (name, script), folder in zip(scripts.items(), (before, now), strict=True):
            subprocess.run(["sh", "-c", script, "sh", ref, folder], cwd=ROOT, check=True)
            copies.append(Release(name, Path(folder)))
        yield copies
