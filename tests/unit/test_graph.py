"""`dnsb graph` and `-g`."""

import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

from dnsb.core.paths import EXAMPLES

LAB = """
builds:
  recursor:
    image: unbound
    ref: std:recursor
    behavior: |
      . hint root
      corp.test forward 192.0.2.53
  root: {image: bind, ref: std:auth, behavior: . master test NS tld}
  tld: {image: bind, ref: std:auth, behavior: test master www A 192.0.2.1}
  salt: {image: salt, ref: std:master}
  web: {image: salt, ref: std:minion, count: 50, resolver: recursor}
"""


class Page(HTMLParser):
    """The text of each card and arrow, by class, and every tag."""

    def __init__(self, text):
        super().__init__()
        self.tags, self.card, self.arrow, self._texts = [], [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        kind = dict(attrs).get("class", "").partition(" ")[0]
        if kind in ("card", "arrow", "box"):
            self._texts = []
            getattr(self, kind, []).append(self._texts)

    def handle_data(self, data):
        if self.tags[-1:] == ["text"] and data.strip():
            self._texts.append(data)


def test_dot_is_the_default_and_nothing_is_written(write_lab, cli):
    status, out, _ = cli("graph", write_lab(LAB))
    assert status == 0
    assert '"tld" [label="tld\\nauth · bind 9.18\\n10.88.0.5\\nzones: test"' in out
    assert '"root" -> "tld" [label="delegation test"]' in out
    assert '"recursor" -> "192.0.2.53" [label="forward corp.test"]' in out
    assert out.count('-> "salt" [label="agent"]') == 50
    assert not Path("output").exists()


def test_the_page_shows_each_service_and_joins_the_arrows_of_like_ones(write_lab, cli):
    text = cli("graph", write_lab(LAB), "--format", "html")[1]
    page = Page(text)
    assert len(page.card) == 55
    assert ["tld", "auth · bind 9.18", "10.88.0.5", "zones: test"] in page.card
    assert ["192.0.2.53", "no service of this lab"] in page.card
    assert sorted(page.arrow) == [
        ["agent"],
        ["delegation", "test"],
        ["forward", "corp.test"],
        ["hint"],
        ["resolver"],
    ]
    assert not re.search(r'//|src=|@import|url\((?!#)|href="(?!data:)', re.sub(r"(?m)^ *// .*", "", text))


def test_text_stays_text_in_the_page(write_lab, cli):
    lab = write_lab('builds: {a: {image: "./<i>&amp;"}}', {"<i>&amp;/Dockerfile": "FROM debian:12"})
    page = Page(cli("graph", lab, "--format", "html")[1])
    assert page.card == [["a", "./<i>&amp;", "10.88.0.3"]]
    assert "i" not in page.tags


def test_odd_services_are_drawn(write_lab, cli):
    lab = write_lab("""
        builds:
          a: {image: unbound, ref: std:forwarder, behavior: . forward a}
          b: {image: client, address: ""}
          c: {image: client, address: 192.0.2.9}
    """)
    cards = {card[0]: card[2:] for card in Page(cli("graph", lab, "--format", "html")[1]).card}
    assert cards == {
        "a": ["10.88.0.3", "forward to itself: . (root)"],
        "b": ["dynamic address"],
        "c": ["192.0.2.9 (really 10.88.0.4)"],
    }


@pytest.mark.parametrize(
    ("name", "start"), [("g.dot", "digraph"), ("g.mmd", "flowchart"), ("g.html", "<!DOC")]
)
def test_a_build_draws_the_same_even_when_nothing_changed(write_lab, cli, name, start):
    lab = write_lab("builds: {a: {image: client}}")
    assert cli(lab)[0] == cli(lab, "-g", name)[0] == cli("graph", lab, "-o", f"again/{name}")[0] == 0
    assert Path(name).read_bytes() == Path("again", name).read_bytes()
    assert Path(name).read_bytes().startswith(start.encode())


def test_the_lab_file_is_never_written_over(write_lab, cli):
    lab = write_lab("builds: {a: {image: client}}")
    before = lab.read_bytes()
    status, _, said = cli("graph", lab, "-o", "lab.yml")
    assert (status, lab.read_bytes()) == (1, before)
    assert "is a file of the lab" in said


@pytest.mark.parametrize("lab", sorted(EXAMPLES.glob("*/lab.yml")), ids=lambda lab: lab.parent.name)
def test_every_example_is_drawn(cli, lab):
    status, out, said = cli("graph", lab, "--format", "html")
    assert status == 0, said
    assert Page(out).card
