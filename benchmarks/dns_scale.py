"""Times the DNS work of a build: many delegated servers, one huge zone, and signing. Writes nothing."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from dnsb.context import Context
from dnsb.images.dns_server import dns_software, zone_tree
from dnsb.output.state import State
from dnsb.pipeline import compile_lab
from dnsb.problems import Problems

HEAD = "name: scale\ninet: 10.0.0.0/16\nbuilds:\n"


def server(name, rules, more=""):
    return f"  {name}:\n    image: bind\n{more}    behavior: |\n" + "".join(
        f"      {rule}\n" for rule in rules
    )


def delegated(count):
    children = (server(f"s{n}", [f"z{n}.test master www A 192.0.2.1"]) for n in range(count))
    return server("root", (f". master z{n}.test NS s{n}" for n in range(count))) + "".join(children)


def one_zone(count, more=""):
    return server("ns", (f"a.test master h{n} A 192.0.2.{n % 250}" for n in range(count)), more)


def seconds(builds):
    """The best of three runs of the zone tree and every server's files, with the other stages left out."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "lab.yml")
        path.write_text(HEAD + builds)
        old = compile_lab(path, until="topology").context
    times = []
    for _ in range(3):
        context = Context(old.lab, Problems(), old.inputs, State(), old.now, old.sandbox, lambda *_: None)
        start = time.process_time()
        context.shared(zone_tree)
        for service in old.lab.services.values():
            dns_software(service).render(service, context, {})
        times.append(time.process_time() - start)
    return min(times)


if __name__ == "__main__":
    for label, make, counts in (
        ("delegated servers", delegated, (1_000, 10_000)),
        ("records in one zone", one_zone, (10_000, 100_000)),
        ("signed records", lambda count: one_zone(count, "    dnssec: true\n"), (1_000,)),
    ):
        for count in counts:
            took = seconds(make(count))
            print(f"{count:>8,} {label:<20} {took:6.2f} s of CPU  {took / count * 1e6:6.0f} us each")
