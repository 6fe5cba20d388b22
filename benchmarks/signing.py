"""Times the first build of a signed zone of 20,000 records, and the build after one record is added.

Whole processes; each figure is a median. Exits 1 if a rebuild takes over a tenth of the first build's time,
or gives other bytes than a build without the cache of signatures. Needs no Docker.
"""

import argparse
import compileall
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from build import DNSB, measure

import dnsb

LAB = """\
name: bench
inet: 10.64.0.0/24
isolated: true
builds:
  ns: {{image: nsd, dnssec: {dnssec}, behavior: example.com file db.example.com}}
"""
CASES = {"ECDSA, NSEC": "true", "ECDSA, NSEC3": "{nsec3: true}"}
GOAL = 0.1


def one_round(folder, dnssec, records, *, compare):
    folder.mkdir()
    lab, zone = folder / "lab.yml", folder / "db.example.com"
    lab.write_text(LAB.format(dnssec=dnssec))
    hosts = "".join(f"host{n} A 10.{n >> 16}.{n >> 8 & 255}.{n & 255}\n" for n in range(records))
    zone.write_text(f"$TTL 300\n{hosts}")
    first = measure(DNSB, str(lab))
    zone.write_text(f"$TTL 300\n{hosts}added A 192.0.2.1\n")
    again = measure(DNSB, str(lab))
    if compare:
        output = folder / "output" / "bench"
        signed = output / "ns/contents/zones/db.example.com"
        with_cache = signed.read_bytes()
        (output / ".dnsb" / "signatures").unlink()
        measure(DNSB, str(lab), "--force")
        if b"\nadded.example.com. 300 IN RRSIG A " not in with_cache or signed.read_bytes() != with_cache:
            sys.exit("the rebuild gave another zone than a build without the cache")
    shutil.rmtree(folder)
    return first.seconds, again.seconds, first.cpu, again.cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    compileall.compile_dir(Path(dnsb.__file__).parent, quiet=1)
    print("| Zone | First build | One record added | Share | Share of CPU time |\n|---|--:|--:|--:|--:|")
    shares = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, dnssec in CASES.items():
            rounds = [
                one_round(Path(scratch, "lab"), dnssec, args.records, compare=number == 0)
                for number in range(args.rounds)
            ]
            first, again, first_cpu, again_cpu = map(statistics.median, zip(*rounds, strict=True))
            shares.append(again / first)
            by_cpu = again_cpu / first_cpu
            print(f"| {name} | {first:.1f} s | {again:.2f} s | {shares[-1]:.1%} | {by_cpu:.1%} |")
    return int(max(shares) > GOAL)


if __name__ == "__main__":
    sys.exit(main())
