"""From a saved state or manifest to the verdict of its `converge` check under `dnsb watch`: two runs.

    python benchmarks/agent_loop.py [salt] [masterless] [puppet] [--rounds N]

In each round, the yardstick then takes its turn: one bare run, timed inside the same container.
"""

import argparse
import compileall
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import dnsb

DNSB = [sys.executable, "-m", "dnsb"]
HEAD = "name: bench-loop\ninet: 10.83.21.0/24\nisolated: true\nchecks: [{converge: node}]\nbuilds:\n"
TIMED = 'a=$(date +%s%N); "$@" >&2 || exit; echo $(($(date +%s%N) - a))'


class Tool(NamedTuple):
    builds: str
    path: str
    code: str
    bare: str
    goal: float


SALT = Tool(
    "  salt: {image: salt, ref: std:master, salt: {states: ./code}}\n  node: {image: salt, ref: std:minion}",
    "motd.sls",
    "/etc/motd: {file.managed: [contents: round-%d]}",
    "salt-call state.apply",
    0.7,
)
TOOLS = {
    "salt": SALT,
    "masterless": SALT._replace(builds="  node: {image: salt, ref: std:masterless, salt: {states: ./code}}"),
    "puppet": Tool(
        "  puppet: {image: puppet, ref: std:server, puppet: {code: ./code}}\n"
        "  node: {image: puppet, ref: std:agent}",
        "manifests/site.pp",
        "file { '/etc/motd': content => 'round-%d' }",
        "puppet agent -t",
        1.25,
    ),
}


def write_lab(folder, tool):
    """Returns the lab file and the file of the code."""
    lab, code = folder / "lab.yml", folder / "code" / tool.path
    code.parent.mkdir(parents=True)
    (folder / "code/top.sls").write_text("base: {'*': [motd]}")
    code.write_text(tool.code % 0)
    lab.write_text(HEAD + tool.builds)
    return lab, code


def measure(tool, rounds):
    """For each round, the seconds to the verdict and those of the bare run."""
    with tempfile.TemporaryDirectory() as folder:
        lab, code = write_lab(Path(folder), tool)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen([*DNSB, "watch", lab], **pipes) as watch:

            def until(start):
                for line in watch.stdout:
                    if line.startswith(("FAIL", "error")):
                        break
                    if line.startswith(start):
                        return
                sys.exit(f"dnsb watch failed: {line}")

            try:
                until("watching")
                for number in range(1, rounds + 1):
                    time.sleep(1)
                    began = time.monotonic()
                    code.write_text(tool.code % number)
                    until("ok")
                    verdict = time.monotonic() - began
                    until("watching")
                    inside = [*DNSB, "exec", lab, "node", "sh", "-c"]
                    subprocess.run([*inside, f"grep -qx round-{number} /etc/motd"], check=True)
                    bare = subprocess.run(
                        [*inside, TIMED, "sh", *tool.bare.split()], capture_output=True, check=True
                    )
                    yield verdict, int(bare.stdout) / 1e9
            finally:
                watch.terminate()
                subprocess.run([*DNSB, "down", lab, "-v"], capture_output=True, check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tools", nargs="*", metavar="TOOL", help=", ".join(TOOLS))
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    # An installed package has its bytecode; a checkout may not.
    compileall.compile_dir(Path(dnsb.__file__).parent, quiet=1)
    for name in args.tools or TOOLS:
        verdicts, bare = zip(*measure(TOOLS[name], args.rounds), strict=True)
        ratio = statistics.median(verdicts) / statistics.median(bare)
        shown = (
            f"{statistics.median(one):.2f} s ({min(one):.2f}-{max(one):.2f})" for one in (verdicts, bare)
        )
        print(f"{name}: verdict {next(shown)}, bare run {next(shown)}: {ratio:.2f}, goal {TOOLS[name].goal}")


if __name__ == "__main__":
    main()
