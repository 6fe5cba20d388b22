"""The first start on an engine that has only Debian's image: now, and at an earlier commit, in turn.

    python benchmarks/first_start.py [--against REF] [--only demo|puppet]

It needs an engine with none of dnsb's images (`dnsb clean --all`), and removes those that it makes.
"""

import argparse
import subprocess
import sys

from release import FIRST_RELEASE, ROOT, releases

LABS = {"demo": "examples/quickstart/lab.yml", "puppet": "examples/puppet/lab.yml"}


def images():
    argv = ["docker", "images", "--quiet", "--filter", "label=dnsb.image"]
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout.split()


def demo(release):
    return release.run("scripts/demo")[1]


def puppet(release):
    """The images alone."""
    return release.until("starting ", "dnsb", "up", LABS["puppet"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", default=FIRST_RELEASE)
    parser.add_argument("--only", choices=LABS)
    args = parser.parse_args()
    if images():
        sys.exit("this engine has images of dnsb's, whose layers a build would reuse")
    subprocess.run([ROOT / "scripts" / "base-images", "12"], check=True)
    with releases(args.against) as both:
        for way in (way for way in (demo, puppet) if args.only in (None, way.__name__)):
            seconds = []
            for release in both:
                try:
                    seconds.append(way(release))
                finally:
                    release.run("dnsb", "down", LABS[way.__name__], "-v")
                    if made := images():
                        release.run("docker", "rmi", *dict.fromkeys(made))
            before, now = seconds
            print(f"{way.__name__}: {before:.0f} s at {args.against}, {now:.0f} s now: {now / before:.2f}")


if __name__ == "__main__":
    main()
