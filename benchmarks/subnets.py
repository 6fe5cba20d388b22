"""Times `dnsb up` on many services: on one network, and on subnets.

    python -m benchmarks.subnets [--services 50] [--subnets 10] [--rounds 3]

Each lab has that many services. Its routers are among them, and the others are BIND servers.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle, pairwise
from pathlib import Path

import yaml

from benchmarks.up import lab as flat_lab
from dnsb.workflow import Workflow


def routed_lab(services: int, names: list[str], routers: list[list[str]]) -> dict:
    lab = flat_lab(services - len(routers))
    lab["subnets"] = {name: f"198.18.{number}.0/24" for number, name in enumerate(names)}
    for service, name in zip(lab["builds"].values(), cycle(names)):
        service["subnets"] = name
    for number, joined in enumerate(routers):
        lab["builds"][f"r{number}"] = {"image": "router", "subnets": joined}
    return lab


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--services", type=int, default=50)
    parser.add_argument("--subnets", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    names = [f"net{number}" for number in range(args.subnets)]
    labs = {
        "one network": flat_lab(args.services),
        "subnets around one router": routed_lab(args.services, names, [names]),
        "subnets in a chain of routers": routed_lab(args.services, names, list(map(list, pairwise(names)))),
    }
    times = {name: [] for name in labs}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lab.yml")
        for _ in range(args.rounds):
            for name, lab in labs.items():
                path.write_text(yaml.safe_dump(lab, sort_keys=False))
                running = Workflow(path).open()
                running.runtime.build(running.blueprint.wanted)
                try:
                    began = time.perf_counter()
                    subprocess.run(
                        [sys.executable, "-m", "dnsb", "up", path], check=True, capture_output=True
                    )
                    times[name].append(time.perf_counter() - began)
                    assert running.exec("root", ["ping", "-c1", "-W1", "s7"]).code == 0
                finally:
                    running.down(volumes=True)
    print(f"{args.services} services, {args.rounds} rounds: seconds (median, range, ratio)")
    floor = statistics.median(times["one network"])
    for name, seconds in times.items():
        median = statistics.median(seconds)
        print(f"{name:<32}{median:6.1f}  {min(seconds):.1f}-{max(seconds):.1f}  {median / floor:.2f}")


if __name__ == "__main__":
    main()
