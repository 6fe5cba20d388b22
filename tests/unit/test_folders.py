"""Users' folders as they are: with links, editors' files, odd names and modes, and a `.dockerignore`."""

import glob
import os

import pytest

from dnsb.core import walk
from dnsb.core.ignore import Ignored
from dnsb.core.inputs import Inputs
from tests.unit.dns_labs import content
from tests.unit.projects import build, snapshot

SITE = "builds: {a: {image: client, volumes: [./site:/site]}}"
DROPPINGS = [
    *(".a.swp", ".a.swo", ".swp", "a~", ".#a", "#a#", ".a.kate-swp", "a___jb_tmp___", ".goutputstream-X1"),
    *(".DS_Store", "._a", "Thumbs.db", "a:Zone.Identifier", "4913", ".idea/workspace.xml", ".git/HEAD"),
]


def copied(project):
    return sorted(snapshot(project / "a/contents/_mounts/site"))


def test_links_that_loop_or_lead_up_are_left_out_and_others_followed(write_lab, tmp_path):
    lab = write_lab(SITE, {"site/x/file": "", "site/y/other": "", "beside/more": ""})
    links = {"me": "me", "top": ".", "x/up": "..", "x/lab": "../..", "root": "/", "gone": "nowhere"}
    for name, target in (links | {"x/y": "../y", "y/x": "../x", "b": "../beside"}).items():
        (tmp_path / "site" / name).symlink_to(target)
    assert copied(build(lab).project) == [
        *("b", "b/more", "x", "x/file", "x/y", "x/y/other", "y", "y/other", "y/x", "y/x/file")
    ]


def test_editors_files_change_nothing_and_lookalikes_are_kept(write_lab):
    kept = ["a.swf", ".gitkeep", ".vscode", "a.orig", "#a", "_a", "output"]
    lab = write_lab(SITE, {f"site/{name}": "" for name in kept})
    assert copied(build(lab).project) == sorted(kept)
    write_lab(SITE, {f"site/{name}": "" for name in DROPPINGS})
    assert build(lab).compiled is None


def test_any_name_and_an_empty_folder_are_copied(write_lab, tmp_path):
    names = [
        "a b",
        "$HOME",
        "a:b",
        "two\nlines",
        "ü" * 127,
        os.fsdecode(b"caf\xe9"),
        "-rf",
        "[x]*",
        ".dnsb-tmp",
    ]
    lab = write_lab(SITE, {f"site/{name}": "one" for name in names})
    for name in ("empty", "output"):
        (tmp_path / "site" / name).mkdir()
    assert copied(build(lab).project) == sorted([*names, "empty", "output"])
    assert build(lab).compiled is None
    write_lab(SITE, {f"site/{name}": "two" for name in names})
    project = build(lab).project
    assert {(project / "a/contents/_mounts/site" / name).read_text() for name in names} == {"two"}


def test_dots_after_a_link_lead_where_the_system_goes(compile_text, tmp_path):
    (tmp_path / "lib").symlink_to("shared/lib")
    files = {
        "shared/lib/inc.yml": "builds: {a: {image: client, volumes: [../site:/site, ../only:/only]}}",
        "shared/site/a": "right",
        "site/a": "wrong",
        "only/a": "still found",
    }
    lab = compile_text("include: lib/inc.yml", files)
    assert [content(lab, "a", f"_mounts/{name}/a") for name in ("site", "only")] == ["right", "still found"]


@pytest.mark.parametrize(
    "pattern", ["**", "**/", "**/*.csv", "a/**/c/*", "*/**/*.csv", "**/**/x.csv", "**/.h"]
)
def test_a_glob_is_pythons_until_links_loop(write_lab, tmp_path, pattern):
    write_lab(SITE, dict.fromkeys(["x.csv", "a/x.csv", "a/b/c/y.csv", "a/.h/z.csv", "d/e"], ""))
    (tmp_path / "d/link").symlink_to("../a/b")
    expected = sorted(set(glob.glob(f"{tmp_path}/{pattern}", recursive=True)))
    assert sorted(walk.matches(f"{tmp_path}/{pattern}")) == expected != []
    for folder in ("a/b", "a/b/c"):
        (tmp_path / folder / "up").symlink_to(tmp_path)
    assert len(Inputs(tmp_path).glob(f"{tmp_path}/{pattern}")) <= len(expected) + 1


def test_a_strict_umask_closes_nothing_but_keys(write_lab):
    text = """
        auto: {post: "fs.write_text('a/contents/made/file', '')"}
        builds: {a: {image: ./img, volumes: [./site:/site]}}
    """
    files = {"site/page": "", "site/key": "-----BEGIN PRIVATE KEY-----", "img/Dockerfile": "FROM debian:12"}
    before = os.umask(0o077)
    try:
        project = build(write_lab(text, files)).project
    finally:
        os.umask(before)
    closed = [name for name, (_, mode) in snapshot(project).items() if mode not in (0o644, 0o755)]
    assert closed == ["a/contents/_mounts/site/key"]


@pytest.mark.parametrize(
    ("rules", "left_out", "kept"),
    [
        ("*.iso", ["a.iso", "a.iso/b"], ["b/a.iso", "a.ISO"]),
        ("**/*.iso\n# a\n", ["a.iso", "b/c/a.iso"], ["# a", "iso"]),
        ("/build/\n./x/../y", ["build", "build/a", "y"], ["x", "a/build"]),
        ("*\n!src\nsrc/t?st", ["a", "src/test/a"], ["src/a", "Dockerfile"]),
        ("[a-c]1\n[^a]2\n\\*\na/**", ["b1", "b2", "*", "a/b/c"], ["d1", "a2", "x"]),
    ],
)
def test_dockers_patterns(rules, left_out, kept):
    ignored = Ignored(rules, ("Dockerfile",))
    assert [path for path in (*left_out, *kept) if path in ignored] == left_out


@pytest.mark.parametrize("name", [".dockerignore", "Dockerfile.dockerignore"])
def test_what_docker_ignores_is_neither_read_nor_a_change(write_lab, tmp_path, name):
    text = "builds: {a: {image: ./img}}"
    rules = "*\r\n!data/keep*\r\n"
    files = {"Dockerfile": "FROM debian:12", name: rules, "data/keep": "", "data/log": "", "cache/a": ""}
    lab = write_lab(text, {f"img/{path}": data for path, data in files.items()})
    with open(tmp_path / "img/big.iso", "wb") as big:
        big.truncate(600 << 20)
    (context,) = build(lab).project.glob("_images/*")
    assert sorted(snapshot(context)) == sorted(["Dockerfile", name, "data", "data/keep"])
    write_lab(text, {"img/data/log": "more"})
    assert build(lab).compiled is None
    write_lab(text, {"img/data/keep": "more"})
    assert build(lab).plan.changed == ["a"]
