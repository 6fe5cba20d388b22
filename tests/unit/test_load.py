import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from dnsb.core import yaml_writer
from dnsb.core.problems import Problems, Source
from dnsb.core.values import Text, from_plain, to_plain
from dnsb.pipeline.load import parse
from tests.unit.projects import compose_in


@pytest.fixture(params=[True, False], ids=["libyaml", "pure Python"])
def read(request, monkeypatch):
    monkeypatch.setattr(yaml, "__with_libyaml__", request.param)

    def read_(text):
        problems = Problems()
        value = parse(Source("lab.yml", text), problems)
        problems.check()
        return value

    return read_


@pytest.mark.parametrize("typed", ["53:53", "no", "on", "010", "1.20", "0x10", "1e3", "2024-01-01", "1_000"])
def test_a_scalar_stays_the_text_that_was_typed(read, typed):
    assert to_plain(read(f"a: {typed}")) == {"a": typed}


def test_scripts_see_numbers_and_booleans_where_nothing_is_lost(read):
    found = to_plain(read("[53, -1, 1.5, true, False, '53', !!str 1, ~, null, '']"))
    assert repr(found) == repr([53, -1, 1.5, True, False, "53", "1", None, None, ""])


def test_anchors_and_merge_keys(read):
    doc = read("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}\nd: *a")
    assert to_plain(doc["c"]) == {"x": 3, "y": 1, "z": 2}
    assert doc["d"] == doc["a"]


def test_values_and_words_in_them_know_their_place(read):
    doc = read("a:\n  b: [x, yy]\n  c: |  # tld\n    one tld\n    two tld tld\n")
    assert str(doc["a"]["b"][1].pos) == "lab.yml:2:10"
    block = doc["a"]["c"]
    assert str(block.part(block.rindex("tld"), block.rindex("tld") + 3).pos) == "lab.yml:5:13"
    assert str(block.line_pos(2)) == "lab.yml:5:5"


def test_document_markers_are_harmless(read):
    assert read("---\na: x\n...\n---\n") == {"a": "x"}


def test_chinese_text_is_not_taken_for_a_typo(read):
    assert read("a: 注意：你好，世界\nb: note：x") == {"a": "注意：你好，世界", "b": "note：x"}


def test_what_a_script_leaves_alone_keeps_its_place(read):
    old = read("a: 010\nb: [x, y]\nc: z")
    script = Text.at("", old["c"].pos._replace(line=9)).pos
    new = from_plain({**to_plain(old), "b": ["new", "y"], "c": 5}, script, old)
    assert [value.pos.line for value in (new["a"], *new["b"], new["c"])] == [1, 9, 2, 9]


def test_yes_and_no_work_where_a_boolean_is_expected(compile_text):
    lab = compile_text("""
        isolated: yes
        builds:
          base: {image: client, build: no}
          a:
            ref: base
            privileged: on
            restart: no
            isolated: no
            ports: [53:53]
            user: 1000
            environment: {A: yes, B: true, C: 010, D: 1}
            healthcheck: {disable: yes, retries: 3}
    """)
    entry = compose_in(lab)["services"]["a"]
    assert lab.lab.isolated
    assert list(lab.lab.services) == ["a"]
    assert (entry["privileged"], entry["restart"], entry["ports"], entry["user"]) == (
        True,
        "no",
        ["127.0.0.1:53:53"],
        "1000",
    )
    assert entry["environment"] == {"A": "yes", "B": "true", "C": "010", "D": "1"}
    assert entry["healthcheck"] == {"disable": True, "retries": 3}


def test_list_forms(compile_text):
    lab = compile_text("""
        images:
          - {name: one, ref: client}
          - two: {ref: one}
        builds:
          - {name: a, image: one}
          - b: {image: two}
          - name: "n{{ value }}"
            for_each: {range: [1, 6, 2]}
            template: {image: one, address: "10.88.0.{{ i + 20 }}"}
          - name: "{{value.id}}"
            for_each: [{id: x}]
            template: {image: one, files: {/t: "{{ value.id }} {{ grains.id }}"}}
    """).lab
    assert {name: service.ip for name, service in lab.services.items()} == {
        "a": "10.88.0.3",
        "b": "10.88.0.4",
        "n1": "10.88.0.20",
        "n3": "10.88.0.21",
        "n5": "10.88.0.22",
        "x": "10.88.0.5",
    }
    assert lab.services["x"].config["files"] == {"/t": "x {{ grains.id }}"}


TEXT = st.text() | st.text("ab:#-'\" \n\t.0$~&*,y")
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(TEXT | st.just("k" * 1100), inner, max_size=3)
    ),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(DATA)
def test_written_yaml_reads_back_the_same(data):
    assert yaml.safe_load(yaml_writer.dump(data)) == data


@pytest.mark.parametrize("text", ["0o7", "1e3", "53:53", "No", ".inf", "2024-01-01", "="])
def test_text_that_some_parser_would_retype_is_quoted(text):
    assert yaml_writer.dump({"a": text}) == f'a: "{text}"\n'
