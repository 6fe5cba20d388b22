"""Times builds against a floor. Whole processes, in turn, in one run; each figure is a median.

Prints Markdown tables, and exits 1 if a goal is missed. Needs no Docker.
"""

import argparse
import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import dnsb

DNSB = str(Path(sys.executable).with_name("dnsb"))
FLOOR = str(Path(__file__).with_name("floor.py"))
HEAD = "name: bench\ninet: 10.64.0.0/16\nisolated: true\nbuilds:\n"


class Cost(NamedTuple):
    seconds: float
    mib: float
    cpu: float


def server(name, rules):
    lines = "".join(f"      {rule}\n" for rule in rules)
    return f"  {name}:\n    image: bind\n    ref: std:auth\n    behavior: |\n{lines}"


def hierarchy(services):
    """A root, a TLD, and delegated servers with three records each."""
    numbers = range(services - 2)
    records = ("www A 192.0.2.80", "mail A 192.0.2.25", "@ MX 10 mail")
    return "".join(
        [
            HEAD,
            server("root", [". master com NS tld"]),
            server("tld", [f"com master zone{n} NS sld{n}" for n in numbers]),
            *(server(f"sld{n}", [f"zone{n}.com master {record}" for record in records]) for n in numbers),
        ]
    )


def one_zone(records):
    rules = (f"example.com master host{n} A 10.{n >> 16}.{n >> 8 & 255}.{n & 255}" for n in range(records))
    return HEAD + server("sld", rules)


def measure(*command):
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        said = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{said.decode()}")
    peak = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    return Cost(seconds, peak, usage.ru_utime + usage.ru_stime)


def in_turn(rounds, commands):
    """`commands` maps a label to a function of the round. Taking turns spreads any noise evenly."""
    costs = {label: [] for label in commands}
    for number in range(rounds):
        for label, command in commands.items():
            costs[label].append(measure(*command(number)))
    return {label: Cost(*map(statistics.median, zip(*found, strict=True))) for label, found in costs.items()}


def builds(folder, text, rounds, *, floor=True):
    """Each round has a folder of its own: deleting between rounds would slow the next one's writes."""
    folder.mkdir()
    for number in range(rounds):
        (folder / str(number)).mkdir()
        (folder / f"{number}/lab.yml").write_text(text)
    commands = {
        "floor": lambda n: (sys.executable, FLOOR, f"{folder}/{n}/lab.yml", f"{folder}/{n}/floor"),
        "cold": lambda n: (DNSB, f"{folder}/{n}/lab.yml"),
        "again": lambda n: (DNSB, f"{folder}/{n}/lab.yml"),
    }
    if not floor:
        del commands["floor"]
    return in_turn(rounds, commands)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    # As an installer does.
    compileall.compile_dir(Path(dnsb.__file__).parent, quiet=1)
    work = Path(tempfile.mkdtemp(prefix="dnsb-bench-"))
    try:
        return report(work, rounds)
    finally:
        shutil.rmtree(work)


def report(work, rounds):
    few = max(1, rounds // 2)
    start = in_turn(
        3 * rounds,
        {"yaml": lambda _: (sys.executable, "-c", "import yaml"), "help": lambda _: (DNSB, "--help")},
    )
    # Most goals rest on 1,000 services, where a shared machine's changing speed sways a median of few rounds.
    sizes = {4: rounds, 100: rounds, 1000: 3 * rounds, 10_000: few}
    labs = {n: builds(work / f"s{n}", hierarchy(n), times) for n, times in sizes.items()}
    zones = {n: builds(work / f"r{n}", one_zone(n), few, floor=False) for n in (10_000, 100_000)}
    signed = builds(work / "signed", one_zone(1000) + "    dnssec: true\n", few, floor=False)
    fleet = (
        HEAD + "  salt: {image: salt, ref: std:master}\n  web: {image: salt, ref: std:minion, count: 500}\n"
    )
    minions = builds(work / "minions", fleet, 1, floor=False)
    (work / "unbuilt.yml").write_text(fleet)
    checked = in_turn(few, {"validate": lambda _: (DNSB, "validate", f"{work}/unbuilt.yml")})["validate"]
    forced = measure(DNSB, "--force", f"{work}/minions/0/lab.yml")
    script = "    auto: {modify: \"config['labels'] = {'seen': service_name}\"}\n    behavior: |"
    scripted = builds(work / "scripts", hierarchy(1000).replace("    behavior: |", script), few, floor=False)

    print("| Lab | Floor | Cold build | Unchanged rebuild | Peak memory |\n|---|--:|--:|--:|--:|")
    rows = {
        **{f"{n:,} services": costs for n, costs in labs.items()},
        **{f"{n:,} records in one zone": costs for n, costs in zones.items()},
        "1,000 records in one signed zone": signed,
        "1,000 services, a script in each": scripted,
        "500 minions": minions,
    }
    for label, costs in rows.items():
        times = (f"{costs[key].seconds:.3f} s" if key in costs else "" for key in ("floor", "cold", "again"))
        print(f"| {label} | {' | '.join(times)} | {costs['cold'].mib:.0f} MiB |")
    print(f"\n`import yaml`: {start['yaml'].seconds:.3f} s. `dnsb --help`: {start['help'].seconds:.3f} s.")
    cores = minions["cold"].cpu / minions["cold"].seconds
    print(f"500 minions: {cores:.1f} of {os.cpu_count()} cores busy; with --force, {forced.seconds:.2f} s.")
    print(f"500 minions, `validate` before any build: {checked.seconds:.2f} s.\n")

    def growth(costs, field):
        small, large = (getattr(cost["cold"], field) for cost in list(costs.values())[-2:])
        return large / small

    floor, bare = labs[1000]["floor"].seconds, start["yaml"].seconds
    goals = [
        ("1,000 services, cold / floor", labs[1000]["cold"].seconds / floor, 2),
        ("1,000 services, unchanged / floor", labs[1000]["again"].seconds / floor, 0.3),
        ("1,000 services, peak MiB", labs[1000]["cold"].mib, 150),
        ("10,000 / 1,000 services, time", growth(labs, "seconds"), 11),
        ("10,000 / 1,000 services, memory", growth(labs, "mib"), 11),
        ("100,000 / 10,000 records, time", growth(zones, "seconds"), 11),
        ("100,000 / 10,000 records, memory", growth(zones, "mib"), 11),
        ("500 minions, `validate` / build with kept keys", checked.seconds / forced.seconds, 2),
        ("4 services, cold / `import yaml`", labs[4]["cold"].seconds / bare, 7),
        ("`dnsb --help` / `import yaml`", start["help"].seconds / bare, 2),
    ]
    print("| Measure | Found | At most |\n|---|--:|--:|")
    for label, found, most in goals:
        print(f"| {label} | {found:.2f}{'' if found <= most else ' (missed)'} | {most} |")
    return any(found > most for _, found, most in goals)


if __name__ == "__main__":
    sys.exit(main())
