"""One Salt master and its minions, on one engine and on two: times, and what an unchanged `up` sends.

    python -m benchmarks.machines [MINIONS] [--rounds 3]

Both engines run on this machine, in network namespaces of their own, which takes root. They share its cores,
so the figures show what spreading costs, and not what it gains. Images are sent beforehand.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.salt_fleet import LAB, write_states
from tests.live import swarms

# With the time of the children that have ended.
TICKS = (
    "cat /proc/[0-9]*/stat 2>/dev/null | sed 's/.*) //' | awk '{n += $12 + $13 + $14 + $15} END {print n}'"
)


def busy_cores(seconds=30):
    """Of the whole machine, over one round of healthchecks."""

    def idle():
        return float(Path("/proc/uptime").read_text().split()[1])

    before = idle()
    time.sleep(seconds)
    return os.cpu_count() - (idle() - before) / seconds


def measure(site, machines, minions):
    # The machines see this folder, which a lab without `machines` needs.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        lab = Path(folder, "lab.yml")
        write_states(folder)
        env = {} if machines else site.machines[0].engine.env

        def dnsb(command, *arguments):
            began = time.perf_counter()
            return site.dnsb(command, lab, *arguments, env=env), time.perf_counter() - began

        def master_seconds():
            return int(dnsb("exec", "salt", "sh", "-c", TICKS)[0].stdout) / os.sysconf("SC_CLK_TCK")

        try:
            lab.write_text(LAB % 2 + machines)
            dnsb("up")
            with_two = master_seconds()
            dnsb("down", "-v")
            lab.write_text(LAB % minions + machines)
            dnsb("build")
            _, up = dnsb("up")
            started = master_seconds()
            results, converge = dnsb("converge", "--json")
            converged = master_seconds()
            before = site.bytes_sent()
            again, unchanged = dnsb("up")
            sent = site.bytes_sent() - before
            resting = busy_cores()
        finally:
            _, down = dnsb("down", "-v")
    assert [(run["ok"], run["changed"]) for run in json.loads(results.stdout).values()] == [
        (True, 1)
    ] * minions
    assert "sent" not in again.stderr and "sending" not in again.stderr
    return {
        "up, s": up,
        "converge, s": converge,
        "unchanged up, s": unchanged,
        "unchanged up, KiB sent": sent / 1024,
        "down, s": down,
        "cores busy at rest": resting,
        "master's CPU for a minion's start, s": (started - with_two) / (minions - 2),
        "master's CPU for a minion's run, s": (converged - started) / minions,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("minions", nargs="?", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with swarms.site(2) as site:
        site.join()
        ways = {"two, tcp": site.section()}
        site.serve_ssh()
        ways |= {"two, ssh": site.section(), "one engine": ""}
        rounds = [[measure(site, way, args.minions) for way in ways.values()] for _ in range(args.rounds)]
    print(
        f"{args.minions} minions, median of {args.rounds}".ljust(40) + "".join(f"{way:>12}" for way in ways)
    )
    for name in rounds[0][0]:
        medians = (statistics.median(one[name] for one in side) for side in zip(*rounds, strict=True))
        print(name.ljust(40) + "".join(f"{median:12.2f}" for median in medians))


if __name__ == "__main__":
    main()
