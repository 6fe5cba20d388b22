"""Finds and runs the Compose command line, and Docker's own for builds."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from dnsb.core.problems import error
from dnsb.output.project import KEPT
from dnsb.targets.compose.engine.failures import failure
from dnsb.targets.compose.project import FILE, OVERRIDE

_OLDEST = (1, 29)
_POLL_SECONDS = 0.3
_INSTALL = "install the Compose plugin: https://docs.docker.com/compose/install/"
# These would point Compose at other files or another project, or make it ask or skip something.
_IGNORED = ("COMPOSE_FILE", "COMPOSE_PROJECT_NAME", "COMPOSE_IGNORE_ORPHANS", "COMPOSE_REMOVE_ORPHANS")
_SETTINGS = {
    "BUILDKIT_PROGRESS": "plain",
    "COMPOSE_ANSI": "never",
    "COMPOSE_HTTP_TIMEOUT": "600",
    "PYTHONUNBUFFERED": "1",
}
_KEPT_LINES = 5000


class Compose(NamedTuple):
    argv: tuple[str, ...]
    version: str


def find_compose() -> Compose:
    """The `docker compose` plugin if there is one, else `docker-compose`."""
    return _find(os.environ.get("PATH", os.defpath), os.environ.get("DOCKER_CONFIG"))


@cache
def _find(path: str, config: str | None) -> Compose:
    """Docker looks for its plugins in `config`, so the answer is kept for each."""
    for program, *words in (("docker", "compose"), ("docker-compose",)):
        if not (location := shutil.which(program, path=path)):
            continue
        try:
            asked = subprocess.run(
                [location, *words, "version", "--short"], capture_output=True, text=True, errors="replace"
            )
        except OSError:
            continue
        if asked.returncode == 0:
            version = asked.stdout.strip()
            numbers = re.match(r"v?(\d+)\.(\d+)", version)
            if numbers and (int(numbers[1]), int(numbers[2])) < _OLDEST:
                raise error(f"Docker Compose {version} is too old: dnsb needs 1.29 or later", hint=_INSTALL)
            return Compose((location, *words), version)
    raise error(
        "Docker Compose is not installed: neither 'docker compose' nor 'docker-compose' runs", hint=_INSTALL
    )


def docker_command() -> str:
    if not (docker := shutil.which("docker")):
        hint = "see https://docs.docker.com/engine/install/"
        raise error("the 'docker' command is not installed", hint=hint)
    return docker


def buildx_version() -> str | None:
    docker = shutil.which("docker")
    asked = docker and subprocess.run([docker, "buildx", "version"], capture_output=True, text=True)
    match = re.search(r"\d+(\.\d+)+", asked.stdout) if asked and asked.returncode == 0 else None
    return match[0] if match else None


def read_project(file: Path) -> dict[str, Any]:
    """A generated Compose file, in which each "$" is doubled."""
    import yaml

    yaml = yaml
    return dict(yaml.load(file.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)))


def scratch_of(project: Path, machine: str) -> Path:
    """The folder of the Compose files that are written for an engine at a start."""
    folder = project / KEPT / "running" / (machine and f"on-{machine}")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def compose_argv(project: Path, name: str, more: Sequence[Path] = (), file: str | Path = FILE) -> list[str]:
    """`more` are files to merge over the generated `file`, and under the user's override."""
    files = [project / file, *more, *([project / OVERRIDE] if (project / OVERRIDE).is_file() else [])]
    place = ["--project-name", name, "--project-directory", str(project)]
    return [*find_compose().argv, *place, *(f"--file={file}" for file in files)]


def run_program(
    project: Path,
    argv: Sequence[str],
    doing: str,
    *,
    on_line: Callable[[str], None] = lambda line: None,
    meanwhile: Callable[[], object] = lambda: None,
    settings: Mapping[str, str] = {},
) -> None:
    """Calls `meanwhile` a few times a second. If that raises, the program is stopped."""
    environment = {key: value for key, value in os.environ.items() if key not in _IGNORED}
    # A session of its own keeps the terminal's Ctrl-C from it: dnsb decides what is finished first.
    process = subprocess.Popen(
        argv,
        cwd=project,
        env={**environment, **_SETTINGS, **settings},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    )
    tail: deque[str] = deque(maxlen=_KEPT_LINES)

    def read() -> None:
        with process.stdout or open(os.devnull) as lines:
            for line in lines:
                if text := re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", line).strip():
                    tail.append(text)
                    on_line(text)

    reader = threading.Thread(target=read, daemon=True)
    try:
        reader.start()
        reader.join(_POLL_SECONDS)
        while reader.is_alive():
            meanwhile()
            reader.join(_POLL_SECONDS)
        process.wait()
    finally:
        _stop(process)
    if process.returncode != 0:
        raise failure(doing, list(tail))


def _stop(process: subprocess.Popen[str]) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, number)
                process.wait(5)
