"""Times `dnsb diff` and `dnsb compare --zone` on a zone of 100,000 records.

python -m benchmarks.large_zone [--rounds 3] [--records 100000]
"""

import argparse
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from dnsb import testing
from tests.live.diff_lab import Checkout
from tests.live.helpers import run_dnsb

LAB = """
name: bench-zone
inet: 10.91.201.0/24
isolated: true
builds:
  old: {image: bind, behavior: big.test file big.zone}
"""
SECONDARY = "  copy: {image: nsd, behavior: big.test secondary old}\n"
MOVED = """\
  new: {image: nsd, behavior: big.test file big.zone}
  slow: {image: knot, behavior: big.test file slow.zone}
"""
# Of ten records: six addresses, two aliases, a text and a mail server.
KINDS = (
    *["A 192.0.2.{low}"] * 5,
    "AAAA 2001:db8::{low}",
    *["CNAME n{host}"] * 2,
    'TXT "text {n}"',
    "MX 10 n{host}",
)


def zone(records: int, serial: int = 1, ttl: int = 300) -> str:
    head = f"$TTL {ttl}\n@ SOA n0 root {serial} 3600 600 86400 60\n@ NS n0\n*.apps A 192.0.2.1\n"
    lines = (f"n{n} " + KINDS[n % 10].format(n=n, low=n % 250, host=n - n % 10) for n in range(records))
    return head + "\n".join(lines) + "\n"


def measure(name: str, rounds: int, status: int, *command: object) -> None:
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        done = run_dnsb(*command, "--exit-code")
        times.append(time.perf_counter() - began)
        assert done.returncode == status, done.stdout[-2000:] + done.stderr
    summary = done.stdout.splitlines()[-1]
    print(
        f"{name:<40}{statistics.median(times):6.1f} s  {min(times):.1f}-{max(times):.1f}  {summary}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--records", type=int, default=100_000)
    args = parser.parse_args()
    edited = zone(args.records, serial=2).replace("n0 A 192.0.2.0", "n0 A 192.0.2.9")
    for servers, text in (("BIND", LAB), ("BIND and NSD", LAB + SECONDARY)):
        with TemporaryDirectory() as folder:
            lab = Path(folder, "lab.yml")
            lab.write_text(text)
            lab.with_name("big.zone").write_text(zone(args.records))
            repository = Checkout(lab)
            for edit, content in (("one record", edited), ("every TTL", zone(args.records, 2, 600))):
                repository.write("big.zone", content)
                measure(f"diff on {servers}, {edit}", args.rounds, 1, "diff", lab, "--against", "main")
    with TemporaryDirectory() as folder:
        lab = Path(folder, "lab.yml")
        lab.write_text(LAB + MOVED)
        lab.with_name("big.zone").write_text(zone(args.records))
        lab.with_name("slow.zone").write_text(zone(args.records, ttl=600))
        with testing.started(lab):
            for name, other, status in (
                ("BIND and NSD, alike", "new", 0),
                ("BIND and Knot, every TTL", "slow", 1),
            ):
                command = "compare", lab, "--zone", "big.test", "--via", f"old,{other}"
                measure(f"compare {name}", args.rounds, status, *command)


if __name__ == "__main__":
    main()
