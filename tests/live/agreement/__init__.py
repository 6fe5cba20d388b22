"""The test of agreement: `dnsb test` gives each program the verdict that the bare agent gives it.

A `*.programs` file has a heading for each, `=== sound|mistake: NAME [FLAG]`, and then its files, each under
`--- PATH`. `PATH -> TARGET` is a link, and `PATH (CRLF)` has the line ends of Windows.
"""

import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.live.helpers import eventually, open_lab, run_dnsb

HERE = Path(__file__).parent
SYSTEMD = [
    "--cap-add=SYS_ADMIN",
    "--security-opt=apparmor=unconfined",
    "--tmpfs=/run",
    "--env=container=docker",
]


class Program(NamedTuple):
    sound: bool
    flags: list[str]
    files: dict[str, str]

    def write(self, folder, defaults):
        shutil.rmtree(folder, ignore_errors=True)
        for heading, text in (defaults | self.files).items():
            name, _, target = heading.removesuffix(" (CRLF)").partition(" -> ")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if target:
                (folder / name).symlink_to(target)
            else:
                (folder / name).write_text(text, newline="\r\n" if heading.endswith("(CRLF)") else "\n")


def programs(software):
    """As pytest's parameters. Those that are not flagged `quick` are for `make test-full`."""
    return [
        _parameter(block) for block in re.split(r"(?m)^=== ", (HERE / f"{software}.programs").read_text())[1:]
    ]


def _parameter(block):
    heading, *parts = re.split(r"(?m)^--- (.*)\n", block)
    flags = re.findall(r"\[(\w+)\]", heading)
    files = {name: text.rstrip("\n") + "\n" for name, text in zip(parts[::2], parts[1::2], strict=True)}
    program = Program(heading.startswith("sound"), flags, files)
    marks = [] if "quick" in flags else [pytest.mark.full]
    return pytest.param(program, id=heading.partition("[")[0].strip(), marks=marks)


def docker(*arguments, check=True):
    return subprocess.run(["docker", *map(str, arguments)], capture_output=True, text=True, check=check)


def bare_verdict(software, image, folder, systemd):
    """Of dnsb, this container has only the image with the agent in it."""
    mounts = [f"--volume={folder}:/program:ro", f"--volume={HERE}:/agreement:ro"]
    start = (
        [*SYSTEMD, "--entrypoint=sh", image, "/agreement/boot.sh"]
        if systemd
        else ["--entrypoint=sleep", image, "900"]
    )
    container = docker(
        "run", "--detach", "--pull=never", "--network=none", "--hostname=web", *mounts, *start
    ).stdout.strip()
    try:
        if systemd:
            state = ["exec", container, "systemctl", "is-system-running"]
            eventually(lambda: docker(*state, check=False).stdout, "running\n")
        return docker("exec", container, "sh", "/agreement/bare.sh", software, check=False)
    finally:
        docker("rm", "--force", "--volumes", container)


def assert_agreement(software, program, lab):
    """The second test meets the nodes that the first has used. A Puppet server sees every program."""
    running = open_lab(lab)
    running.runtime.build(running.blueprint.wanted)
    bare = bare_verdict(software, running.specs["web"].image, lab.parent / "code", "systemd" in program.flags)
    assert (bare.returncode == 0) == program.sound, f"the heading is wrong:\n{bare.stdout}{bare.stderr}"
    for flags in (["--keep"], []):
        tested = run_dnsb("test", lab, *flags)
        assert tested.returncode == (0 if bare.returncode == 0 else 1), tested.stdout + tested.stderr
        # A lab that did not start would fail too, and for no fault of the program's.
        assert re.match(r"(ok  |FAIL)  converge web", tested.stdout), tested.stdout + tested.stderr
