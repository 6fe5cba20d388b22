"""The merge rule, seen through both of its users: includes and refs."""

from textwrap import indent

import pytest

from dnsb.core.merge import volume_parts
from dnsb.core.values import to_plain
from dnsb.pipeline import lab_after
from tests.unit.projects import compose_in


@pytest.fixture(params=["include", "ref"])
def merged(request, write_lab):
    def merge(parent, child):
        parent, child = indent(parent, "    "), indent(child, "    ")
        if request.param == "include":
            lab = write_lab(f"include: p.yml\nbuilds:\n  a:\n{child}", {"p.yml": f"builds:\n  a:\n{parent}"})
        else:
            lab = write_lab(f"builds:\n  p:\n{parent}\n  a:\n    ref: p\n{child}")
        return to_plain(lab_after("refs", lab)[0]["builds"]["a"])

    return merge


@pytest.mark.parametrize(
    ("key", "parent", "child", "expected"),
    [
        ("vars", "{a: {x: 1, y: 1}}", "{a: {y: 2}, b: 3}", {"a": {"x": 1, "y": 2}, "b": 3}),
        ("cap_add", "[A, B]", "[C, A]", ["A", "B", "C"]),
        ("hostname", "one", "two", "two"),
        ("hostname", "one", "", "one"),
        ("behavior", ". hint a", ". hint b", ". hint b"),
        ("command", "[a, b]", "[c, c]", ["c", "c"]),
        ("entrypoint", "[a]", "[b]", ["b"]),
        (
            "healthcheck",
            "{test: [CMD, a], retries: 2}",
            "{test: [CMD, b]}",
            {"test": ["CMD", "b"], "retries": 2},
        ),
        ("environment", "[A=1, B=1]", "[B=2, C=x=y]", ["A=1", "B=2", "C=x=y"]),
        ("environment", "[A=1, B=1, D]", "{B: two}", {"A": "1", "B": "two", "D": None}),
        ("vars", "{A: one}", "[B=2]", {"A": "one", "B": "2"}),
        ("volumes", "[/a:/x, /b:/y]", "['/c:/x/:ro']", ["/c:/x/:ro", "/b:/y"]),
        ("volumes", "['resource:/a:/x']", "[{type: tmpfs, target: /x}]", [{"type": "tmpfs", "target": "/x"}]),
        (
            "auto",
            "{post: one}",
            "{post: [two, {content: three}]}",
            {"post": ["one", "two", {"content": "three"}]},
        ),
        ("auto", "{post: same}", "{post: same}", {"post": ["same", "same"]}),
        ("vars", "{command: [a]}", "{command: [b]}", {"command": ["a", "b"]}),
        ("cap_add", "[A]", "!override [B]", ["B"]),
        ("vars", "{a: 1, b: 1}", "{a: !reset null}", {"b": 1}),
        ("cap_add", "[A]", "!reset []", None),
    ],
)
def test_rule(merged, key, parent, child, expected):
    assert merged(f"{key}: {parent}", f"{key}: {child}").get(key) == expected


def test_the_including_file_wins_and_then_the_earlier_include(compile_text):
    files = {
        "one.yml": "include: deep.yml\nvars: {a: one, b: one}\nbuilds: {first: {image: client}}",
        "two.yml": "vars: {a: two, b: two, c: two, d: two}\nbuilds: {second: {image: client}}",
        "deep.yml": "vars: {b: deep, c: deep}",
    }
    lab = compile_text(
        "include: [one.yml, two.yml]\nvars: {a: main}\nbuilds: {third: {image: client}}", files
    ).lab
    assert lab.doc["vars"] == {"a": "main", "b": "one", "c": "deep", "d": "two"}
    assert list(lab.services) == ["first", "second", "third"]


def test_an_absolute_include_and_one_named_by_a_variable(compile_text, tmp_path):
    files = {"a.yml": "builds: {a: {image: client}}", "b.yml": "builds: {b: {image: client}}"}
    lab = compile_text(f"vars: {{which: b}}\ninclude: ['{tmp_path}/a.yml', '${{vars.which}}.yml']", files).lab
    assert list(lab.services) == ["a", "b"]


def test_a_path_is_tried_beside_its_own_file_and_then_beside_the_main_one(compile_text):
    included = """
        builds:
          a:
            image: client
            volumes: [./both:/both, ./main-only:/main-only]
            files: {/read: "${read.both}"}
    """
    files = {"lib/a.yml": included, "lib/both": "lib", "both": "main", "main-only": "main"}
    output = compile_text("include: lib/a.yml", files).output.files
    found = {name: output[f"a/contents/_mounts/{name}"].data for name in ("both", "main-only", "read")}
    assert found == {"both": b"lib", "main-only": b"main", "read": b"lib"}


def test_a_file_that_is_included_twice_runs_its_script_once(compile_text):
    files = {
        "a.yml": "include: shared.yml",
        "b.yml": "include: shared.yml",
        "shared.yml": "vars: {runs: 0}\nauto: {setup: \"config['vars']['runs'] += 1\"}",
    }
    assert (
        compile_text("include: [a.yml, b.yml]\nbuilds: {a: {image: client}}", files).lab.doc["vars"]["runs"]
        == "1"
    )


def test_tags_also_act_on_what_is_generated(compile_text):
    lab = compile_text(
        "builds:\n  a: {image: bind, cap_add: !reset [], healthcheck: !override {test: 'true'}}"
    )
    entry = compose_in(lab)["services"]["a"]
    assert "cap_add" not in entry
    assert entry["healthcheck"] == {"test": "true"}


@pytest.mark.parametrize(
    "parts",
    [
        ["/data"],
        ["temp", "/data"],
        ["temp", "/data", "ro"],
        ["file", "/data", "ro,z"],
        ["key", "/data"],
        ["resource", "/data"],
        ["git", "/data"],
        ["resource:/a", "/x", "ro"],
        ["temp:/a", "/x"],
        ["key:/root.key", "/x", "ro"],
        ["file:a.conf", "/x"],
        ["file:///a", "/x"],
        ["git://git.test/o/r.git#a/b?ref=v1", "/x"],
        ["git://git.test:8443/o/r.git#a", "/x", "rw"],
        ["git://[::1]:8443/o/r.git", "/x"],
        ["./a", "/etc/x.conf#options"],
        ["./a", "/etc/x.conf?name=fd00::1#server", "ro"],
    ],
    ids=":".join,
)
def test_a_volume_keeps_the_colons_of_its_parts(parts):
    assert volume_parts(":".join(parts)) == parts
