"""A malformed lab gives an error at a line, never a traceback."""

import copy
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dnsb.core.paths import EXAMPLES
from dnsb.core.problems import LabError, Problems, Source
from dnsb.core.values import to_plain
from dnsb.pipeline import compile_lab
from dnsb.pipeline.lab_schema import IMAGE, LAB_KEYS, SERVICE_KEYS, software_keys
from dnsb.pipeline.load import parse
from tests.unit.projects import save, seeded

NAMES = sorted(lab.parent.name for lab in EXAMPLES.glob("*/lab.yml"))
SHAPES = [
    *[
        None,
        "",
        " ",
        "word",
        "two words",
        "名",
        "a\nb",
        ".",
        "*",
        "a:b",
        "${nothing}",
        "${name}",
        "x" * 300,
    ],
    *[-1, 0, 1.5, 10**30, True, False],
    *[[], [None], [""], ["word"], [["word"]], [{}], [{"key": "word"}], [{"name": None}]],
    *[{}, {"key": None}, {"": ""}, {"key": "word"}, {"key": ["word"]}, {"key": {"key": {"key": []}}}],
]
ALL_KEYS = sorted({*LAB_KEYS, *SERVICE_KEYS, *software_keys(), *IMAGE["properties"], "for_each", "template"})


def places(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield (*path, key)
        yield from places(item, (*path, key))


def swapped(doc, path, value):
    result = parent = copy.deepcopy(doc)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return result


def compiles_or_points_at_a_line(lab):
    try:
        compile_lab(lab)
    except LabError as failure:
        errors = [problem for problem in failure.problems if problem.severity == "error"]
        assert errors and all(problem.pos and problem.render() for problem in errors), failure


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """Gives, for an example's name: a path to write a changed copy at, its text and its data."""
    folder = tmp_path_factory.mktemp("malformed") / "examples"
    shutil.copytree(EXAMPLES, folder, ignore=shutil.ignore_patterns("output"))
    texts = {name: (folder / name / "lab.yml").read_text(encoding="utf-8") for name in NAMES}
    return {
        name: (folder / name / "lab.yml", text, to_plain(parse(Source(name, text), Problems())))
        for name, text in texts.items()
    }.get


@pytest.mark.parametrize(
    "text",
    [
        "builds: {base: {build: false, imgae: bind, ref: std:auth}, a: {ref: base}}",
        "builds: {a: {x-image: bind}}",
        "builds: {a: {x-image: bind, ref: std:auth}}",
    ],
)
def test_what_a_longer_search_once_found(compile_text, text):
    with pytest.raises(LabError, match=r"lab.yml:1:\d+: error: "):
        compile_text(text)


@seeded(150)
@given(data=st.data())
def test_any_value_swapped_for_another_shape(examples, data):
    lab, _, doc = examples(data.draw(st.sampled_from(NAMES)))
    path = data.draw(st.sampled_from(list(places(doc))))
    compiles_or_points_at_a_line(save(lab, **swapped(doc, path, data.draw(st.sampled_from(SHAPES)))))


@seeded(100)
@given(data=st.data())
def test_any_key_added_with_any_shape(examples, data):
    lab, _, doc = examples(data.draw(st.sampled_from(NAMES)))
    entries = [path for path in places(doc) if len(path) == 2 and path[0] in ("builds", "images")]
    path = (*data.draw(st.sampled_from([(), *entries])), data.draw(st.sampled_from(ALL_KEYS)))
    compiles_or_points_at_a_line(save(lab, **swapped(doc, path, data.draw(st.sampled_from(SHAPES)))))


@seeded(100)
@given(name=st.sampled_from(NAMES), random=st.randoms(use_true_random=True))
def test_any_slip_of_the_keyboard(examples, name, random):
    lab, text, _ = examples(name)
    start = random.randrange(text.index("\nname:"), len(text))
    typed = random.choice(["", "", *" \t\n:-{}[],\"'#&*!|>%@$?\\", "${", "<<: ", "&a ", "!reset ", "\n---\n"])
    lab.write_text(
        text[:start] + typed + text[start + random.choice([0, 1, 5, 40, 9999]) :], encoding="utf-8"
    )
    compiles_or_points_at_a_line(lab)
