"""`dnsb test --html`."""

import json
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import pytest

from dnsb.interfaces.agent import Change, Run
from dnsb.runtime.base import Result

CONVERGE = "{converge: web-*}"
HOSTILE = "</pre></script><img src=x onerror=alert(1)>\"'&amp;{{ 7 }}<!--"


class Page(HTMLParser):
    """`text` is what a reader sees, and `nodes` the part of it under each node."""

    def __init__(self, path="out/r.html"):
        super().__init__()
        self.source = Path(path).read_text()
        self.tags, self.links, self.cards, self.nodes, self.text = Counter(), [], {}, {}, ""
        self._node = self._tag = None
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        attrs, self._tag = dict(attrs), tag
        self.tags[tag] += 1
        self.links += [attrs[name] for name in ("src", "href") if name in attrs]
        if tag == "details":
            self._node = attrs["data-name"]
        elif attrs.get("class", "").startswith("card "):
            self.cards[attrs["data-name"]] = attrs["class"].split()[2:]

    def handle_endtag(self, tag):
        if tag == "details":
            self._node = None

    def handle_data(self, data):
        if self._tag not in ("script", "style") and data.strip():
            words = " ".join(data.split()) + " "
            self.text += words
            if self._node:
                self.nodes[self._node] = self.nodes.get(self._node, "") + words


def report(cli, lab, status):
    assert cli("test", lab, "--html", "out/r.html")[0] == status
    return Page()


def test_the_page_has_the_graph_each_check_and_both_runs_of_each_node(fleet, cli):
    made = Run(True, 1, 0, "made motd", [Change(["motd"], "made motd\n  +hello")])
    runs = {
        "web-1": [made, Run(True)],
        "web-2": [Run(False, 1, 2, "no such user", made.changes)],
        "web-3": [made, Run(True, 1, 0, "ran date")],
    }

    def run(node):
        return runs[node].pop(0)

    fleet.run = run
    page = report(cli, fleet.lab(CONVERGE, "{run: date, node: web-1, name: the time}", count=3), 1)
    assert "1 of 2 checks failed" in page.text
    assert "ok the time lab.yml:7:5" in page.text
    assert page.cards == {"salt": [], "web-1": ["passed"], "web-2": ["failed"], "web-3": ["failed"]}
    assert list(page.nodes) == ["web-2", "web-3", "web-1"]
    assert "First run: 1 changed in 0.00 s made motd +hello Second run: 0 changed in" in page.nodes["web-1"]
    assert "1 changed, 2 failed in 0.00 s no such user made motd +hello" in page.nodes["web-2"]
    assert "Second run: 1 changed in 0.00 s ran date" in page.nodes["web-3"]
    assert {link.partition("-")[0] for link in page.links} == {"data:,", "#check", "#nodes", "#graph"}


def test_each_run_has_its_own_time(fleet, cli):
    seconds = [75, 2.5]
    fleet.run = lambda node: fleet.sleep(seconds.pop(0)) or Run(True)
    node = report(cli, fleet.lab("{converge: web-1}"), 0).nodes["web-1"]
    assert "First run: 0 changed in 1 min 15 s Second run: 0 changed in 2.5 s" in node


def test_only_the_last_try_of_a_check_shows(fleet, cli):
    results = [Result(1, "not yet", ""), Result(0, "", "")]
    fleet.runtime.programs["web-1"] = lambda argv: results.pop(0)
    page = report(cli, fleet.lab("{run: date, node: web-1, wait: 5}"), 0)
    assert (page.cards["web-1"], "not yet" in page.text, "2 tries" in page.text) == (["passed"], False, True)


def test_a_skipped_build_gives_the_same_graph(fleet, cli):
    lab = fleet.lab(CONVERGE)
    first, second = (report(cli, lab, 0).source.partition("<svg")[2].partition("</svg")[0] for _ in range(2))
    assert first == second != ""


def test_users_text_stays_text(fleet, cli):
    def page_with(text, printed):
        fleet.run = lambda node: Run(False, 1, 1, f"{text}\n{printed}", [Change([text], f"made {text}")])
        fleet.runtime.programs["web-1"] = lambda argv: Result(1, text, "")
        name = json.dumps(text.replace("{{ 7 }}", ""))
        return report(cli, fleet.lab(f"{{converge: web-*, name: {name}}}", "{run: date, node: web-1}"), 1)

    plain = page_with("plain", "")
    hostile = page_with(HOSTILE, f"\0\x1b[31m\x9b\u202e\udcff é名 {'x' * 100_000}")
    assert hostile.tags == plain.tags
    assert f"made {HOSTILE}" in hostile.nodes["web-2"]
    assert f"\\x00\\x1b[31m\\x9b\\u202e\\udcff é名 {'x' * 100_000}" in hostile.text


def test_a_lab_that_does_not_build_or_start_gets_a_page_too(fleet, cli):
    page = report(cli, fleet.lab("{converge: <b>}"), 1)
    assert "FAIL the lab runs" in page.text
    assert ("no service matches '<b>'" in page.text, page.cards) == (True, {})

    fleet.runtime.crashes["salt"] = 3
    page = report(cli, fleet.lab(CONVERGE), 1)
    assert "'salt' exited with status 3" in page.text
    assert list(page.cards) == ["salt", "web-1", "web-2"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--html", "lab.yml/deep/r.html"], "cannot write 'lab.yml/deep/r.html': Not a directory"),
        (["--junit", "."], "cannot write '.': Is a directory"),
        (["--html", "lab.yml"], "--html would write over the lab file, 'lab.yml'"),
        (["--html", "r", "--junit", "./r"], "--html would write over the file of --junit, 'r'"),
    ],
)
def test_a_file_that_cannot_be_written_is_refused_before_the_run(fleet, cli, flags, expected):
    assert cli("test", fleet.lab(CONVERGE), *flags) == (1, "", f"error: {expected}\n")
    assert (fleet.runtime.calls, [path.name for path in Path().iterdir()]) == ([], ["lab.yml"])


def test_a_late_failure_to_write_does_not_hide_the_labs(fleet, cli):
    fleet.runtime.crashes["salt"] = 3
    fleet.runtime.during_start = Path("out").touch
    said = cli("test", fleet.lab(CONVERGE), "--html", "out/r.html")[2]
    assert "'salt' exited with status 3" in said
    assert "cannot write 'out/r.html'" in said
