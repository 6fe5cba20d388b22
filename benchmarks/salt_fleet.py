"""One Salt master and many minions, now and at an earlier commit: time to ready and to converge, and memory.

    python benchmarks/salt_fleet.py [MINIONS] [--against REF] [--rounds N]

The image is built first, and is not timed. Memory is the sum of PSS over each container's processes.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from release import FIRST_RELEASE, releases

LAB = """
name: salt-benchmark
inet: 10.83.20.0/24
isolated: true
builds:
  salt: {image: salt, ref: std:master, salt: {states: ./states}}
  minion: {image: salt, ref: std:minion, count: %d}
"""
PSS = "cat /proc/[0-9]*/smaps_rollup 2>/dev/null | awk '/^Pss:/ {kb += $2} END {print kb}'"


def measure(release, minions):
    with tempfile.TemporaryDirectory() as folder:
        lab, states = Path(folder, "lab.yml"), Path(folder, "states")
        states.mkdir()
        (states / "top.sls").write_text("base: {'*': [motd]}")
        (states / "motd.sls").write_text("/etc/motd: {file.managed: [contents: managed]}")

        def dnsb(command, *arguments):
            return release.run("dnsb", command, lab, *arguments)

        try:
            lab.write_text(LAB % 1)
            dnsb("up")
            dnsb("down", "-v")
            lab.write_text(LAB % minions)
            dnsb("build")
            _, up = dnsb("up")
            replies, ping = dnsb("exec", "salt", "salt", "--static", "--out=json", "*", "test.ping")
            results, converge = dnsb("converge", "--json")
            names = ["salt", *(f"minion-{n}" for n in range(1, minions + 1))]
            master, *others = (int(dnsb("exec", name, "sh", "-c", PSS)[0]) / 1024 for name in names)
        finally:
            dnsb("down", "-v")
    assert list(json.loads(replies).values()) == [True] * minions
    assert [(run["ok"], run["changed"]) for run in json.loads(results).values()] == [(True, 1)] * minions
    return {
        "up, s": up,
        "ping, s": ping,
        "converge, s": converge,
        "master, MiB": master,
        "median minion, MiB": statistics.median(others),
        "all, MiB": master + sum(others),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("minions", nargs="?", type=int, default=20)
    parser.add_argument("--against", default=FIRST_RELEASE)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with releases(args.against) as both:
        rounds = [[measure(release, args.minions) for release in both] for _ in range(args.rounds)]
    for name in rounds[0][0]:
        before, now = (statistics.median(one[name] for one in side) for side in zip(*rounds, strict=True))
        print(f"{name}: {before:.1f} at {args.against}, {now:.1f} now: {now / before:.2f}")


if __name__ == "__main__":
    main()
