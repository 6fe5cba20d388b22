"""Times `dnsb compare` and `dig --upstream` on four resolvers, and measures what a link costs.

python -m benchmarks.instruments [--rounds 5]
"""

import argparse
import re
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from dnsb import testing
from tests.live.helpers import run_dnsb

LAB = """
name: bench-instruments
inet: 10.91.200.0/24
isolated: true
builds:
  root: {image: nsd, behavior: . master shop.test NS shop}
  shop: {image: nsd, behavior: shop.test master * A 192.0.2.1}
  bind: {image: bind, ref: std:recursor}
  unbound: {image: unbound, ref: std:recursor}
  powerdns: {image: pdns_recursor, ref: std:recursor}
  knot: {image: knot_resolver, ref: std:recursor}
  pc: {image: client}
"""
MIB = 20
PERL = ["perl", "-MIO::Socket::INET", "-e"]
SINK = """
$server = IO::Socket::INET->new(LocalPort => 99, Listen => 1);
fork && exit; close STDOUT; close STDERR;
while ($peer = $server->accept) { 1 while sysread $peer, $_, 65536; close $peer }
"""
SEND = f"""
$peer = IO::Socket::INET->new("shop:99");
print $peer 0 x 2**20 for 1..{MIB};
shutdown $peer, 1; <$peer>
"""


def timed(action) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=5)
    rounds = range(parser.parse_args().rounds)
    with TemporaryDirectory() as folder:
        path, questions = Path(folder, "lab.yml"), Path(folder, "questions.txt")
        path.write_text(LAB)
        questions.write_text("".join(f"n{number}.shop.test\n" for number in range(1000)))
        commands = {
            "compare, 1 question": ("compare", path, "www.shop.test", "--exit-code"),
            "compare, 1,000 questions": ("compare", path, "--queries", questions, "--exit-code"),
            "dig": ("dig", path, "www.shop.test"),
            "dig --upstream": ("dig", path, "www.shop.test", "--upstream"),
            "link --delay": ("link", path, "shop", "--delay", "50ms"),
            "link --clear": ("link", path, "shop", "--clear"),
        }
        with testing.started(path) as lab:
            times = {name: [] for name in commands}
            for _ in rounds:
                for name, words in commands.items():
                    lab.flush()
                    times[name].append(timed(lambda words=words: run_dnsb(*words, check=True)))
            for name, found in times.items():
                print(f"{name:<28}{statistics.median(found):6.2f} s  {min(found):.2f}-{max(found):.2f}")

            lab.run("shop", [*PERL, SINK])
            for link in ({}, {"delay": "1ms"}, {"delay": "50ms"}, {"rate": "50mbit"}):
                lab.link("shop", clear=True, **link)
                said = lab.run("pc", "ping -U -q -c50 -i0.06 shop").stdout
                trip = re.search(r"= [\d.]+/([\d.]+)/", said)[1]
                seconds = statistics.median(timed(lambda: lab.run("pc", [*PERL, SEND])) for _ in rounds)
                print(f"{link!s:<28}round trip {trip} ms, TCP {MIB * 8 * 1.048576 / seconds:.0f} Mbit/s")


if __name__ == "__main__":
    main()
