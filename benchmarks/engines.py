"""Times `dnsb test` of examples/dns, on this machine's engine and on that of Debian sid.

    python -m benchmarks.engines [--rounds 5]

The second engine runs in a network namespace of its own, which takes root. Both have the images beforehand.
"""

import argparse
import shutil
import statistics
import time

from tests.live import engines
from tests.live.helpers import run_dnsb
from tests.live.images import ROOT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with engines.docker_engine() as engine:
        folder = shutil.copytree(ROOT / "examples/dns", engine.folder / "dns", ignore=lambda *_: ["output"])
        engine.load_for(folder / "lab.yml")
        version = ("version", "--format={{.Server.Version}}")
        ways = {engines.run("docker", *version): {}, engine.docker(*version): engine.env}
        times = {name: [] for name in ways}
        for _ in range(args.rounds):
            for name, env in ways.items():
                began = time.perf_counter()
                run_dnsb("test", folder / "lab.yml", env=env, check=True)
                times[name].append(time.perf_counter() - began)
    print(f"{args.rounds} rounds: seconds (median, range)")
    for name, seconds in times.items():
        print(f"{name.strip():<20}{statistics.median(seconds):6.1f}  {min(seconds):.1f}-{max(seconds):.1f}")
    own, newer = map(statistics.median, times.values())
    print(f"ratio: {newer / own:.2f}")


if __name__ == "__main__":
    main()
