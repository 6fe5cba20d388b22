"""Times `dnsb up` on many DNS servers, beside plain Compose on the same containers with no healthchecks.

    python benchmarks/up.py [--services 50] [--rounds 3]

`dnsb up` returns when every server answers. The other returns when every container has been started.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from dnsb.targets.compose.engine.program import find_compose
from dnsb.workflow import Workflow


def lab(count: int) -> dict:
    """A root, a TLD, and delegated servers with three records each."""
    names = [f"s{number}" for number in range(count - 2)]
    rules = {"root": [". master com NS tld"], "tld": [f"com master {name} NS {name}" for name in names]}
    for name in names:
        rules[name] = [f"{name}.com master {host} A 192.0.2.1" for host in ("@", "www", "mail")]
    builds = {
        name: {"image": "bind", "ref": "std:auth", "behavior": "\n".join(lines)}
        for name, lines in rules.items()
    }
    return {"name": "bench-up", "inet": "10.81.21.0/24", "isolated": True, "builds": builds}


def without_healthchecks(compose_file: Path) -> Path:
    project = yaml.safe_load(compose_file.read_text())
    for service in project["services"].values():
        service.pop("healthcheck", None)
        if "depends_on" in service:
            service["depends_on"] = list(service["depends_on"])
    bare = compose_file.with_name("bare.yml")
    bare.write_text(yaml.safe_dump(project))
    return bare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--services", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lab.yml")
        path.write_text(yaml.safe_dump(lab(args.services), sort_keys=False))
        running = Workflow(path).open()
        running.runtime.build(running.blueprint.wanted)
        bare = without_healthchecks(running.project / "docker-compose.yml")
        ways = {
            "docker compose up -d, no healthchecks": [*find_compose().argv, "-f", bare, "up", "-d"],
            "dnsb up": [sys.executable, "-m", "dnsb", "up", path],
        }
        times = {name: [] for name in ways}
        for _ in range(args.rounds):
            for name, argv in ways.items():
                try:
                    began = time.perf_counter()
                    subprocess.run(argv, cwd=running.project, check=True, capture_output=True)
                    times[name].append(time.perf_counter() - began)
                    assert sum(one.ready for one in running.instances().values()) == args.services
                finally:
                    running.down(volumes=True)
    print(f"{args.services} BIND containers, {args.rounds} rounds: seconds (median, range)")
    for name, seconds in times.items():
        print(f"{name:<40}{statistics.median(seconds):6.1f}  {min(seconds):.1f}-{max(seconds):.1f}")
    floor, ours = map(statistics.median, times.values())
    print(f"ratio: {ours / floor:.2f}")


if __name__ == "__main__":
    main()
