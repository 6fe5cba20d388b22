"""`dnsb test` on a lab that is up, beside the same test from down. The goal is that it takes no longer.

    python -m benchmarks.repeated_test [salt] [masterless] [puppet] [--rounds N]

The labs are those of `agent_loop`. The two ways take turns.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.agent_loop import DNSB, TOOLS, write_lab


def measure(tool, rounds):
    """For each round, the seconds from down and those on a lab that is up."""
    with tempfile.TemporaryDirectory() as folder:
        lab, _ = write_lab(Path(folder), tool)

        def timed(command, *flags):
            began = time.monotonic()
            subprocess.run([*DNSB, command, lab, *flags], capture_output=True, check=True)
            return time.monotonic() - began

        try:
            for _ in range(rounds):
                timed("test", "--keep")
                repeated = timed("test")
                timed("down", "-v")
                yield timed("test"), repeated
        finally:
            timed("down", "-v")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tools", nargs="*", metavar="TOOL", help=", ".join(TOOLS))
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    for name in args.tools or TOOLS:
        down, up = map(statistics.median, zip(*measure(TOOLS[name], args.rounds), strict=True))
        print(f"{name}: from down {down:.2f} s, on a lab that is up {up:.2f} s: {up / down:.2f}, goal 1.0")


if __name__ == "__main__":
    main()
