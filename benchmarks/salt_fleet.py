"""One Salt master and many minions: dnsb's times beside those of plain Compose and plain Salt, and memory.

    python -m benchmarks.salt_fleet [MINIONS] [--rounds N]

The image is built first, and is not timed. Memory is the sum of PSS over each container's processes.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

from tests.live.helpers import compose, run_dnsb

LAB = """
name: salt-benchmark
inet: 10.83.24.0/22
isolated: true
builds:
  salt: {image: salt, ref: std:master, salt: {states: ./states}}
  minion: {image: salt, ref: std:minion, count: %d}
"""
PSS = "cat /proc/[0-9]*/smaps_rollup 2>/dev/null | awk '/^Pss:/ {kb += $2} END {print kb}'"


def write_states(folder):
    states = Path(folder, "states")
    states.mkdir()
    (states / "top.sls").write_text("base: {'*': [motd]}")
    (states / "motd.sls").write_text("/etc/motd: {file.managed: [contents: managed]}")


def timed(work, *arguments):
    began = time.perf_counter()
    return work(*arguments).stdout, time.perf_counter() - began


def measure(minions):
    with tempfile.TemporaryDirectory() as folder:
        lab = Path(folder, "lab.yml")
        write_states(folder)

        def dnsb(command, *arguments):
            return run_dnsb(command, lab, *arguments, check=True)

        try:
            lab.write_text(LAB % 1)
            dnsb("up")
            dnsb("down", "-v")
            lab.write_text(LAB % minions)
            dnsb("build")
            _, plain_up = timed(compose, Path(folder, "output/salt-benchmark"), "up", "--detach", "--wait")
            _, plain_apply = timed(dnsb, "exec", "salt", "salt", "--timeout=300", "*", "state.apply")
            dnsb("down", "-v")
            _, up = timed(dnsb, "up")
            results, converge = timed(dnsb, "converge", "--json")
            names = ["salt", *(f"minion-{n}" for n in range(1, minions + 1))]
            master, *others = (int(dnsb("exec", name, "sh", "-c", PSS).stdout) / 1024 for name in names)
        finally:
            dnsb("down", "-v")
    assert [(run["ok"], run["changed"]) for run in json.loads(results).values()] == [(True, 1)] * minions
    return {
        "dnsb up, s": up,
        "docker compose up --wait, s": plain_up,
        "dnsb converge, s": converge,
        "salt '*' state.apply, s": plain_apply,
        "master, MiB": master,
        "median minion, MiB": statistics.median(others),
        "all, MiB": master + sum(others),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("minions", nargs="?", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    rounds = [measure(args.minions) for _ in range(args.rounds)]
    for name in rounds[0]:
        print(f"{name}: {statistics.median(figures[name] for figures in rounds):.1f}")


if __name__ == "__main__":
    main()
