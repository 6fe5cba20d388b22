"""Runs dnsb and plain Compose as a user would: as programs."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from dnsb.core.options import Options
from dnsb.runtime.deployment import Deployment
from dnsb.runtime.progress import Reporter
from dnsb.runtime.running import RunningLab
from dnsb.targets import engines
from dnsb.targets.compose.engine.program import find_compose
from dnsb.workflow import Workflow

DNSB = [sys.executable, "-m", "dnsb"]


def run_dnsb(*args, cwd=None, env=None, stdin="", check=False) -> subprocess.CompletedProcess[str]:
    """`env` adds to the environment. With `check`, a failure shows all that was printed."""
    return _run([*DNSB, *args], cwd, env, stdin, check)


def spawn_dnsb(*args, inside=(), **options) -> subprocess.Popen[str]:
    """dnsb in the background. Ctrl-C reaches it even if the tests inherited an order to ignore that."""

    def heed():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    return subprocess.Popen([*inside, *DNSB, *map(str, args)], text=True, preexec_fn=heed, **options)


def compose(project: Path, *args, check=True, program=None) -> subprocess.CompletedProcess[str]:
    """Plain Compose in a generated project, with nothing of dnsb's."""
    return _run([*(program or find_compose().argv), *args], project, None, "", check)


def _run(argv, cwd, env, stdin, check):
    argv = [str(word) for word in argv]
    done = subprocess.run(
        argv, cwd=cwd, env=os.environ | (env or {}), input=stdin, capture_output=True, text=True
    )
    if check:
        assert done.returncode == 0, f"{argv} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done


def eventually(probe: Callable[[], object], expected: object = True, seconds: float = 60) -> None:
    """Asks until `probe()` gives what is expected."""
    deadline = time.monotonic() + seconds
    while (actual := probe()) != expected and time.monotonic() < deadline:
        time.sleep(0.1)
    assert actual == expected, f"after {seconds} s, expected {expected!r} but got {actual!r}"


def edit(path: Path, old: str, new: str) -> None:
    """Changes a file as editors do: by renaming a new one over it."""
    text = path.read_text()
    assert old in text, f"{old!r} is not in {path}"
    scratch = path.with_name(f".{path.name}.swp")
    scratch.write_text(text.replace(old, new))
    scratch.replace(path)


def open_lab(path: Path, options: Options | None = None) -> RunningLab:
    return Workflow(path, options).open()


def deployment(name: str, project: Path) -> Deployment:
    """A lab on the engine, whether or not it has been built."""
    return Deployment(name, project, engines.connect(name, project, Reporter()), Reporter())


def container_id(lab, service: str) -> str:
    return lab.running.running(service).id
