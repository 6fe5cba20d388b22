"""Times how long a client's packets take to find another anycast server, or another router.

    python -m benchmarks.failover [--rounds 5]

The client pings 20 times a second. A reply's TTL tells which way it came.
"""

from __future__ import annotations

import argparse
import re
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dnsb.testing import LiveLab, started

LAB = """\
name: bench-failover
inet: 10.81.22.0/24
subnets: {office: 192.168.1.0/24, east: 198.51.100.0/24, west: 203.0.113.0/24}
builds:
  gw: {image: router, subnets: [office, east]}
  core: {image: router, subnets: [east, west]}
  spare: {image: router, subnets: [office, west]}
  desk: {image: client, subnets: office}
  near: {image: bind, subnets: office, anycast: 192.0.2.53}
  far: {image: bind, subnets: west, anycast: 192.0.2.53}
  www: {image: client, subnets: east}
"""


def docker(*words: str) -> None:
    subprocess.run(["docker", *words], check=True, capture_output=True)


def seconds_to_move(lab: LiveLab, target: str, fault) -> float:
    with ThreadPoolExecutor() as pool:
        pings = pool.submit(lab.run, "desk", f"ping -D -i 0.05 -w 9 {target}")
        time.sleep(1)
        began = time.time()
        fault()
    replies = re.findall(r"\[([\d.]+)\] 64 bytes .* ttl=(\d+)", pings.result().stdout)
    return next(float(at) for at, ttl in replies if ttl != replies[0][1]) - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lab.yml")
        path.write_text(LAB)
        with started(path) as lab:

            def by_docker(service: str, begin: str, end: str):
                container = f"bench-failover-{service}"
                return lambda: docker(begin, container), lambda: docker(end, container)

            def by_link(service: str, **change: str):
                return lambda: lab.link(service, **change), lambda: lab.link(service, clear=True)

            faults = {
                "a server is killed": ("192.0.2.53", *by_docker("near", "kill", "start")),
                "a server is frozen": ("192.0.2.53", *by_docker("near", "pause", "unpause")),
                "a server's link is dead": ("192.0.2.53", *by_link("near", loss="100%")),
                "a router is killed": ("www", *by_docker("gw", "kill", "start")),
                "a router is cut from a subnet": ("www", *by_link("gw", cut="east")),
            }
            print(f"{args.rounds} rounds: seconds (median, range)")
            for name, (target, begin, end) in faults.items():
                times = []
                for _ in range(args.rounds):
                    times.append(seconds_to_move(lab, target, begin))
                    end()
                    time.sleep(4)
                print(
                    f"{name:<32}{statistics.median(times):5.1f}  {min(times):.1f}-{max(times):.1f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
