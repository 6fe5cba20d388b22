"""Times the way from a saved record to the new answer at its server.

    python benchmarks/edit_loop.py [--rounds N] [--server bind]

The ways take turns on one lab of a recursor, a root, a TLD and the edited server. A loop of dig inside
a client container says when the new answer is served, so no way is credited with returning early.
"""

from __future__ import annotations

import argparse
import compileall
import itertools
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import dnsb
from dnsb.targets.compose.engine.program import find_compose
from dnsb.workflow import Workflow

DNSB = [sys.executable, "-m", "dnsb"]
LAB = """\
name: bench-edit
inet: 10.81.20.0/24
isolated: true
builds:
  recursor: {{image: unbound, ref: std:recursor, behavior: . hint root}}
  root: {{image: bind, ref: std:auth, behavior: . master com NS tld}}
  tld: {{image: bind, ref: std:auth, behavior: com master example NS sld}}
  sld: {{image: {server}, ref: std:auth, behavior: example.com master www A {address}}}
  pc: {{image: client}}
"""
# A question lost while the server is down must not cost dig's shortest timeout, a whole second.
ASK = 'until timeout 0.1 dig +short "@$0" www.example.com | grep -qx "$1"; do sleep 0.03; done'


class Bench:
    def __init__(self, path: Path, server: str) -> None:
        self.path, self.server = path, server
        self.addresses = (f"198.51.{number // 250}.{number % 250 + 1}" for number in itertools.count())
        self.save(next(self.addresses))
        self.lab = Workflow(path).open()

    def save(self, address: str) -> None:
        self.path.write_text(LAB.format(server=self.server, address=address))

    def call(self, *argv: str | Path) -> None:
        subprocess.run(argv, cwd=self.lab.project, check=True, capture_output=True)

    def time(self, *commands: list, built_before: bool = False) -> tuple[float, float]:
        """The seconds until the new answer is served, and until the commands have returned."""
        address = next(self.addresses)
        served = []

        def ask() -> None:
            result = self.lab.exec(
                "pc", ["sh", "-c", ASK, self.lab.lab.services["sld"].ip, address], timeout=120
            )
            if result.code == 0:
                served.append(time.perf_counter())

        asking = threading.Thread(target=ask)
        asking.start()
        time.sleep(0.5)
        began = time.perf_counter()
        self.save(address)
        if built_before:
            self.call(*DNSB, self.path)
            began = time.perf_counter()
        for command in commands:
            self.call(*command)
        returned = time.perf_counter()
        asking.join()
        if not served:
            sys.exit("the new answer never came")
        return served[0] - began, returned - began

    def time_watch(self) -> tuple[float, float]:
        argv = [*DNSB, "watch", self.path]
        with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as watch:
            try:
                next(line for line in watch.stderr if line.startswith("watching"))
                result = self.time()
                next(line for line in watch.stderr if line.startswith("watching"))
            finally:
                watch.terminate()
        return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--server", default="bind")
    args = parser.parse_args()
    # An installed package has its bytecode; a checkout may not.
    compileall.compile_dir(Path(dnsb.__file__).parent, quiet=1)
    compose = list(find_compose().argv)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder, "lab.yml"), args.server)
        ways = {
            "dnsb watch": bench.time_watch,
            "dnsb up": lambda: bench.time([*DNSB, "up", bench.path]),
            "docker compose restart sld (zone file already written)": lambda: bench.time(
                [*compose, "restart", "sld"], built_before=True
            ),
            "dnsb LAB && docker compose up -d": lambda: bench.time(
                [*DNSB, bench.path], [*compose, "up", "-d"]
            ),
        }
        times = {name: [] for name in ways}
        with bench.lab.borrowed():
            for _, (name, way) in itertools.product(range(args.rounds), ways.items()):
                Workflow(bench.path).open().up()
                times[name].append(way())
    print(
        f"{args.server}, {args.rounds} rounds: seconds to the new answer (median, range), and to the prompt"
    )
    for name, results in times.items():
        served, returned = zip(*results, strict=True)
        prompt = "" if name == "dnsb watch" else f"{statistics.median(returned):6.2f}"
        print(f"{name:<56}{statistics.median(served):6.2f}  {min(served):.2f}-{max(served):.2f}{prompt}")


if __name__ == "__main__":
    main()
