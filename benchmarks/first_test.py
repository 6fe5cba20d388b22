"""A first `dnsb init --from` and `dnsb test` of a Puppet module, by an earlier dnsb and by a later one.

    python -m tests.live.private_engine python -m benchmarks.first_test MODULE EARLIER LATER

EARLIER and LATER are `dnsb` programs. For the same work, each lab's one check is to converge its node.
`--whole` also times the lab of LATER as `init` writes it, with the module's acceptance specs.

It removes all that it builds, so it needs an engine of its own, which that command gives it. Every test
starts with an empty package cache. CPU time is the whole machine's, so nothing else may run.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.live.engines import run
from tests.live.images import ROOT

CPU_GOAL, TIME_GOAL = 0.55, 0.5
OUR_IMAGES = ("docker", "images", "--quiet", "--filter", "label=dnsb.image")


class Cost(NamedTuple):
    seconds: float
    cpu: float

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.cpu:.1f} s of CPU"


def now():
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return Cost(time.monotonic(), (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK"))


def first_test(dnsb, module, *, whole=False):
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copytree(module, Path(folder, module.name), symlinks=True))
        lab = copy / "lab.yml"
        lab.unlink(missing_ok=True)
        began = now()
        run(dnsb, "init", "--from", ".", cwd=copy)
        if not whole:
            lab.write_text(lab.read_text().partition("\nchecks:")[0] + "\nchecks: [{converge: node}]\n")
        tested = subprocess.run([dnsb, "test", "lab.yml"], cwd=copy, capture_output=True, text=True)
        cost = Cost(*(end - start for start, end in zip(began, now(), strict=True)))
        run(dnsb, "down", "lab.yml", "-v", cwd=copy)
    if volumes := run("docker", "volume", "ls", "--quiet").split():
        run("docker", "volume", "rm", *volumes)
    if tested.returncode and not whole:
        sys.exit(f"{dnsb} failed:\n{tested.stdout}{tested.stderr}")
    print(f"  {cost}: {'; '.join(tested.stdout.splitlines()[-2:])}", flush=True)
    return cost


def measure(dnsb, module, rounds):
    """From no images, and the medians with images built."""
    if images := set(run(*OUR_IMAGES).split()):
        run("docker", "rmi", "--force", *images)
        run("docker", "builder", "prune", "--all", "--force")
    print(f"{dnsb}, from no images and then with them:")
    cold = first_test(dnsb, module)
    built = [first_test(dnsb, module) for _ in range(rounds)]
    return cold, Cost(*map(statistics.median, zip(*built, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("module", type=lambda name: Path(name).resolve())
    parser.add_argument("programs", nargs=2, metavar="DNSB", type=os.path.abspath)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--whole", action="store_true")
    args = parser.parse_args()
    if (
        run(*OUR_IMAGES)
        or run("docker", "volume", "ls", "--quiet")
        or run("docker", "ps", "--all", "--quiet")
    ):
        sys.exit("this engine is in use, and the benchmark would remove its images and volumes")
    subprocess.run([ROOT / "scripts" / "base-images", "12", "13"], check=True)
    (old_cold, old), (new_cold, new) = (measure(dnsb, args.module, args.rounds) for dnsb in args.programs)
    if args.whole:
        print("the lab as init writes it, with images built for the converge:")
        first_test(args.programs[1], args.module, whole=True)
    cpu, seconds = new.cpu / old.cpu, new_cold.seconds / old_cold.seconds
    print(f"with images built: {new} against {old}: {cpu:.2f} of the CPU time, goal {CPU_GOAL}")
    print(f"from no images: {new_cold} against {old_cold}: {seconds:.2f} of the time, goal {TIME_GOAL}")
    return cpu > CPU_GOAL or seconds > TIME_GOAL


if __name__ == "__main__":
    sys.exit(main())
