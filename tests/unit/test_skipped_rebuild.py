"""A rebuild is skipped only while no input has changed."""

import os
import shutil
from pathlib import Path

import pytest

from dnsb.output import skip
from tests.unit.projects import NOW, build, snapshot

LAB = """
include: parts/more.yml
builds:
  web:
    image: ./image
    environment: {SIZE: "${env.LAB_SIZE}", COLOUR: "${env.LAB_COLOUR:red}"}
    files: {/motd: "${read.motd.txt} ${read.later.txt::none}"}
    volumes: [./one.conf:/one.conf, ./site:/site]
  ns: {image: bind, ref: std:auth, behavior: test file test.zone}
"""
FILES = {
    "parts/more.yml": "builds: {web: {labels: {a: '${read.label.txt}'}}}",
    "label.txt": "far",
    "image/Dockerfile": "FROM debian:12\nCOPY tool /tool",
    "image/tool": "tool",
    "motd.txt": "hello",
    "one.conf": "one",
    "site/deep/index.html": "index",
    "test.zone": "www 60 A 192.0.2.1\n",
}
SCRIPT = """
builds: {web: {image: client}}
auto:
  setup: |
    seen = [fs.read_text("motd.txt"), fs.exists("later.txt"), fs.glob("site/**/*.html"), env.get("LAB_SIZE")]
    config["builds"]["web"]["files"] = {"/seen": repr(seen)}
  post: |
    fs.write_text("notes.txt", fs.read_text("one.conf"))
"""
CODE = """
builds:
  salt: {image: salt, ref: std:masterless, salt: {states: ./site}}
"""
SIGNED = "builds: {ns: {image: bind, ref: std:auth, dnssec: true, behavior: test master www A 192.0.2.1}}"


def edit(name, old, new):
    """An edit that keeps the file's size and time, as a quick save or a restored backup may."""

    def change(patch):
        before = os.stat(name)
        Path(name).write_text(Path(name).read_text().replace(old, new))
        os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))

    return change


def add(name):
    return lambda patch: Path(name).write_text("new")


CHANGES = {
    "the lab": (LAB, edit("lab.yml", ":red", ":tan")),
    "an include": (LAB, edit("parts/more.yml", "{a:", "{b:")),
    "a read file": (LAB, edit("motd.txt", "hello", "howdy")),
    "a read file that appears": (LAB, add("later.txt")),
    "a nearer file of the same name": (LAB, add("parts/label.txt")),
    "a mounted file": (LAB, edit("one.conf", "one", "two")),
    "a mounted file's mode": (LAB, lambda patch: os.chmod("one.conf", 0o755)),
    "a file in a mounted folder": (LAB, edit("site/deep/index.html", "index", "other")),
    "a new file in a mounted folder": (LAB, add("site/deep/new")),
    "a new, empty folder in one": (LAB, lambda patch: os.mkdir("site/empty")),
    "a file renamed in one": (LAB, lambda patch: os.rename("site/deep/index.html", "site/deep/a.html")),
    "an image's folder": (LAB, edit("image/tool", "tool", "TOOL")),
    "a zone file": (LAB, edit("test.zone", "2.1", "2.2")),
    "a variable of the environment": (LAB, lambda patch: patch.setenv("LAB_SIZE", "2")),
    "a variable that becomes empty": (LAB, lambda patch: patch.setenv("LAB_COLOUR", "")),
    "the build network": (LAB, lambda patch: patch.setenv("DNSB_BUILD_NETWORK", "host")),
    "a code folder": (CODE, add("site/new.sls")),
    "a file that a script read": (SCRIPT, edit("motd.txt", "hello", "howdy")),
    "a file that a script looked for": (SCRIPT, add("later.txt")),
    "a script's pattern": (SCRIPT, add("site/deep/new.html")),
    "a script's variable": (SCRIPT, lambda patch: patch.setenv("LAB_SIZE", "2")),
    "a file that a post script read": (SCRIPT, edit("one.conf", "one", "two")),
}
DAMAGE = {
    "edited": edit("output/demo/docker-compose.yml", "web", "wob"),
    "deleted": lambda patch: os.remove("output/demo/.env"),
    "mode": lambda patch: os.chmod("output/demo/.env", 0o600),
    "folder deleted": lambda patch: shutil.rmtree("output/demo/web"),
    "a post script's file": lambda patch: os.remove("output/demo/notes.txt"),
}


@pytest.fixture
def built(write_lab, monkeypatch):
    """Builds a lab, and sees that the next build is skipped."""
    monkeypatch.setenv("LAB_SIZE", "1")
    # Not the checkout's own files, which someone may be editing while the tests run.
    for name in ("PACKAGE", "TEMPLATES", "RESOURCES"):
        monkeypatch.setattr(skip, name, Path("program"))

    def build_twice(text):
        lab = write_lab(text, {**FILES, "program/template": "one"})
        project = build(lab).project
        assert build(lab).compiled is None
        return lab, project

    return build_twice


@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_input_changes_the_output(built, monkeypatch, name):
    text, change = CHANGES[name]
    lab, project = built(text)
    before = snapshot(project)
    change(monkeypatch)
    build(lab)
    assert snapshot(project) != before
    assert build(lab).compiled is None


@pytest.mark.parametrize("name", DAMAGE)
def test_damaged_output_is_restored(built, monkeypatch, name):
    lab, project = built(SCRIPT)
    before = snapshot(project)
    DAMAGE[name](monkeypatch)
    build(lab)
    assert snapshot(project) == before


def test_what_the_lab_does_not_use_is_no_reason_to_build(built, monkeypatch):
    lab, project = built(LAB)
    monkeypatch.setenv("LAB_OTHER", "1")
    Path("README").touch()
    (project / "mine.txt").touch()
    os.utime(lab, (1, 1))
    assert build(lab, now=NOW + 10**8).compiled is None


@pytest.mark.parametrize(
    "change", [lambda patch: patch.setattr(skip, "__version__", "99"), add("program/new")]
)
def test_another_dnsb_builds_again(built, monkeypatch, change):
    lab, _ = built(LAB)
    change(monkeypatch)
    assert build(lab).compiled is not None


def test_due_signatures_are_renewed(built):
    lab, _ = built(SIGNED)
    due = build(lab, force=True).compiled.resolved.context.due
    assert build(lab, now=due - 1).compiled is None
    assert build(lab, now=due).plan.changed == ["ns"]


def test_a_trusted_script_always_runs(built):
    lab, _ = built(SCRIPT)
    assert all(build(lab, trust_scripts=True).compiled for _ in range(2))
