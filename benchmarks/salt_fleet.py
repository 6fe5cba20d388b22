"""One Salt master and many minions: time to ready, to a ping and to a converge, and the memory used.

    python benchmarks/salt_fleet.py [MINIONS]

The image is built first, and is not timed. Memory is the sum of PSS over each container's processes.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LAB = """
name: salt-benchmark
inet: 10.83.20.0/24
isolated: true
builds:
  salt: {image: salt, ref: std:master, salt: {states: ./states}}
  minion: {image: salt, ref: std:minion, count: %d}
"""
PSS = "cat /proc/[0-9]*/smaps_rollup 2>/dev/null | awk '/^Pss:/ {kb += $2} END {print kb}'"


def dnsb(*args):
    began = time.monotonic()
    done = subprocess.run([sys.executable, "-m", "dnsb", *map(str, args)], stdout=subprocess.PIPE, check=True)
    return done.stdout, round(time.monotonic() - began, 1)


def measure(minions):
    with tempfile.TemporaryDirectory() as folder:
        lab, states = Path(folder, "lab.yml"), Path(folder, "states")
        states.mkdir()
        (states / "top.sls").write_text("base: {'*': [motd]}")
        (states / "motd.sls").write_text("/etc/motd: {file.managed: [contents: managed]}")
        try:
            lab.write_text(LAB % 1)
            dnsb("up", lab)
            dnsb("down", lab, "-v", "-c")
            lab.write_text(LAB % minions)
            _, build = dnsb("build", lab)
            _, up = dnsb("up", lab)
            replies, ping = dnsb("exec", lab, "salt", "salt", "--static", "--out=json", "*", "test.ping")
            names = ["salt", *(f"minion-{n}" for n in range(1, minions + 1))]
            master, *others = (int(dnsb("exec", lab, name, "sh", "-c", PSS)[0]) / 1024 for name in names)
            results, converge = dnsb("converge", lab, "--json")
        finally:
            dnsb("down", lab, "-v")
    return {
        "minions": minions,
        "answered": sum(reply is True for reply in json.loads(replies).values()),
        "converged": sum(run["ok"] and run["changed"] == 1 for run in json.loads(results).values()),
        "seconds": {"build": build, "up": up, "ping": ping, "converge": converge},
        "MiB": {
            "master": round(master),
            "median minion": round(statistics.median(others)),
            "total": round(master + sum(others)),
        },
    }


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]) if sys.argv[1:] else 20), indent=2))
