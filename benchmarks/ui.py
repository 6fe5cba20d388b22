"""Times how soon `dnsb ui` shows a query, and measures the page and the lab under a flood.

python -m benchmarks.ui [--rate 2000] [--seconds 180]
"""

import argparse
import re
import statistics
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.live.browser import Ui, chromium, opened
from tests.live.helpers import run_dnsb, spawn_dnsb

LAB = """
name: bench-ui
inet: 10.91.210.0/24
isolated: true
images: {tester: {ref: client, util: [dnsperf]}}
builds:
  root: {image: bind, ref: std:auth, behavior: . master shop.test NS shop}
  shop: {image: bind, ref: std:auth, behavior: shop.test master * A 192.0.2.1}
  recursor: {image: unbound, ref: std:recursor}
  pc: {image: tester}
"""
# From the kernel's stamp on a query to the frame that has its row. And each gap between two frames.
OBSERVE = """() => {
    window.lags = [], window.gaps = [];
    const lag = ({query}) => requestAnimationFrame(() => lags.push(Date.now() - 1000 * query.at));
    new MutationObserver((changes) => changes.forEach((change) => change.addedNodes.forEach(lag)))
        .observe(document.querySelector("#list tbody"), {childList: true});
    const frame = (last) => requestAnimationFrame((now) => (gaps.push(now - last), frame(now)));
    frame(performance.now());
}"""
# Each name is new, so that the recursor asks on for each.
FLOOD = "seq -f '{0}%.0f.shop.test A' {1} >/tmp/q; dnsperf -s recursor -d /tmp/q -Q {2} -l {3}"


def spread(values: list[float]) -> str:
    high = statistics.quantiles(values, n=100)[-1]
    return f"median {statistics.median(values):.0f} ms, 99% {high:.0f} ms, most {max(values):.0f} ms"


def flood(lab: Path, label: str, rate: int, seconds: int) -> subprocess.Popen[str]:
    command = FLOOD.format(label, rate * seconds, rate, seconds)
    return spawn_dnsb("exec", lab, "pc", "sh", "-c", command, stdout=subprocess.PIPE)


def verdict(dnsperf: subprocess.Popen[str]) -> str:
    lines = re.findall(r"(?:Queries (?:sent|lost|per second)|Average Latency).*", dnsperf.communicate()[0])
    return "; ".join(" ".join(line.split()) for line in lines)


def cost(pid: int) -> tuple[float, float]:
    """Its CPU seconds, and its memory in MiB."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100, int(fields[21]) / 256


def measure(lab: Path, rate: int, seconds: int) -> None:
    with Ui(lab) as ui, chromium() as browser, opened(browser, ui.url) as page:
        ui.settled()
        page.wait_for_selector(".card.ready")
        page.evaluate(OBSERVE)
        asks = "for n in $(seq 100); do dig @recursor quiet$n.shop.test; sleep 0.23; done"
        run_dnsb("exec", lab, "pc", "sh", "-c", asks, check=True)
        print(f"a query shows, at rest: {spread(page.evaluate('lags.splice(0)'))}")

        devtools, lags, gaps = page.context.new_cdp_session(page), [], []
        dnsperf, before = flood(lab, "watched", rate, seconds), cost(ui.process.pid)[0]
        for part in range(1, 7):
            page.evaluate("lags.length = gaps.length = 0")
            time.sleep(seconds / 6)
            lags, gaps = lags + page.evaluate("lags.splice(0)"), gaps + page.evaluate("gaps.splice(0)")
            devtools.send("HeapProfiler.collectGarbage")
            heap, nodes = (
                devtools.send("Runtime.getHeapUsage"),
                devtools.send("Memory.getDOMCounters")["nodes"],
            )
            page_has = f"{heap['usedSize'] / 2**20:.1f} MiB, {nodes} nodes"
            print(f"{part * seconds / 6:.0f} s: the page {page_has}; dnsb {cost(ui.process.pid)[1]:.1f} MiB")
        print(f"with the page: {verdict(dnsperf)}")
        print(f"a query shows: {spread(lags)}\nbetween frames: {spread(gaps)}")
        print(f"dnsb took {100 * (cost(ui.process.pid)[0] - before) / seconds:.0f}% of a core")
        for name in ("pc", "recursor", "shop"):
            print(
                f"CPU seconds and KiB of the tap in {name}:",
                run_dnsb("exec", lab, name, "sh", "-c", "ps -o cputimes=,rss= -C dnsb-tap").stdout.strip(),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rate", type=int, default=2000)
    parser.add_argument("--seconds", type=int, default=180)
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        lab = Path(folder, "lab.yml")
        lab.write_text(LAB)
        try:
            run_dnsb("up", lab, check=True)
            print(f"without dnsb ui: {verdict(flood(lab, 'alone', args.rate, 30))}")
            measure(lab, args.rate, args.seconds)
        finally:
            run_dnsb("down", lab, "--volumes")


if __name__ == "__main__":
    main()
