"""DOT, Mermaid, and the layout of the web page."""

import json
import re
import shutil
import subprocess
from itertools import combinations
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dnsb.core.diagram import Arrow, Box, Diagram, to_dot, to_mermaid, write_diagram
from dnsb.core.problems import LabError
from dnsb.report.layout import lay_out

AWKWARD = [
    'a"b',
    "a\\",
    "\\N",
    "a&amp;b",
    "<b>x</b>",
    "a|b",
    "end",
    "`a`",
    "*a* _b_",
    "#35;",
    "名",
    "%%{a}%%",
    "$$a$$",
]
SMALL = Diagram(
    [Box("a", ["one"], "#dbeafe"), Box("b")], [Arrow("a", "b", "x"), Arrow("b", "c", dashed=True)]
)
CHAIN = Diagram([], [Arrow(name, "last", name) for name in AWKWARD])


def test_mermaid():
    assert to_mermaid(SMALL).splitlines() == [
        "flowchart LR",
        '  n0("a<br>one")',
        '  n1("b")',
        '  n2("c")',
        '  n0 -->|"x"| n1',
        "  n1 -.-> n2",
        "  classDef cdbeafe fill:#dbeafe,color:#1f2328",
        "  class n0 cdbeafe",
    ]


def test_text_stays_text_in_mermaid():
    labels = re.findall(r'^  n\d+\("((?:[\w ]|#\d+;|/)*)"\)$', to_mermaid(CHAIN), re.M)
    decoded = {re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) for label in labels}
    assert decoded == {*AWKWARD, "last"}


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_text_as_it_was_given():
    done = subprocess.run(["dot", "-Tjson"], input=to_dot(CHAIN).encode(), capture_output=True, check=True)
    drawn = json.loads(done.stdout)
    for part, expected in (("objects", {*AWKWARD, "last"}), ("edges", set(AWKWARD))):
        assert {
            step["text"] for item in drawn[part] for step in item["_ldraw_"] if "text" in step
        } == expected


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.dot", "digraph"), ("a", "digraph"), ("new/a.MMD", "flowchart"), ("a.md", "```mermaid\nflowchart")],
)
def test_the_suffix_chooses_the_format(tmp_path, name, start):
    write_diagram(SMALL, tmp_path / name)
    assert (tmp_path / name).read_text().startswith(start)


@pytest.mark.parametrize(
    ("name", "message"), [("a.png", "dot -Tpng"), ("a.html", "no HTML"), (".", "cannot write")]
)
def test_what_cannot_be_written_says_so(tmp_path, name, message):
    with pytest.raises(LabError, match=message):
        write_diagram(SMALL, Path(tmp_path, name))


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    boxes=st.lists(st.tuples(st.integers(40, 400), st.integers(40, 400)), min_size=1, max_size=9),
    pairs=st.lists(st.tuples(st.integers(0, 8), st.integers(0, 8)), max_size=16),
    across=st.booleans(),
)
def test_in_any_layout_nothing_overlaps_and_arrows_touch_their_boxes(boxes, pairs, across):
    arrows = [(a % len(boxes), b % len(boxes)) for a, b in pairs if a % len(boxes) != b % len(boxes)]
    labels = [(80, 30)] * len(arrows)
    layout = lay_out(boxes, arrows, labels, across)
    shapes = list(
        zip([*layout.centres, *(route.label for route in layout.routes)], boxes + labels, strict=True)
    )

    def gap(one, other):
        return max(
            abs(one[0][axis] - other[0][axis]) - (one[1][axis] + other[1][axis]) / 2 for axis in (0, 1)
        )

    assert all(gap(one, other) > 0 for one, other in combinations(shapes, 2))
    for centre, size in shapes:
        assert all(
            size[axis] / 2 - 0.01 < centre[axis] < layout.size[axis] - size[axis] / 2 + 0.01
            for axis in (0, 1)
        )
    for (source, target), route in zip(arrows, layout.routes, strict=True):
        assert gap(shapes[source], (route.points[0], (0, 0))) == pytest.approx(0, abs=0.01)
        assert gap(shapes[target], (route.points[-1], (0, 0))) == pytest.approx(0, abs=0.01)
