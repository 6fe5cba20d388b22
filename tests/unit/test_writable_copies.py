"""A build leaves what a service made of a `:rw` volume, and says so where the source overrides it."""

import shutil
from pathlib import Path

import pytest

from dnsb.output import writable

LAB = "builds: {a: {image: client, volumes: ['./data:/data:rw', './single:/single:rw', './fixed:/fixed']}}"
FILES = dict.fromkeys(("data/changed", "data/deleted", "data/deep/inner", "single", "fixed/file"), "1")
PROJECT = Path("output/demo")
COPY = PROJECT / "a/contents/_mounts"


def texts(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def build(write_lab, cli):
    """Returns the warnings. The service has worked on the first build's copies."""
    lab = write_lab(LAB, FILES)

    def run():
        status, _, said = cli(lab)
        assert status == 0, said
        return said

    run()
    for name in ("data/changed", "data/added", "single"):
        (COPY / name).write_text("service")
    (COPY / "data/deleted").unlink()
    shutil.rmtree(COPY / "data/deep")
    return run


def test_changed_deleted_and_added_files_stay_so(build, cli):
    written = texts(COPY)
    (COPY / "fixed/file").write_text("by hand")
    said = build()
    assert texts(COPY) == written and said.count("warning") == 1 and "fixed/file" in said
    assert "restored" not in cli("plan", "lab.yml")[1]


def test_a_change_of_the_source_arrives_and_nothing_is_lost_in_silence(build):
    for name in ("changed", "deleted", "added", "deep/new"):
        Path("data", name).write_text("2")
    said = build()
    assert texts(COPY / "data") == dict.fromkeys(("changed", "deleted", "added", "deep/new"), "2")
    assert (COPY / "single").read_text() == "service"
    backup = PROJECT / ".dnsb/backup/1/a/contents/_mounts/data"
    assert texts(backup) == {"changed": "service", "added": "service"}
    assert said.count("was written by its service") == 2 and "deleted' was deleted by its service" in said
    assert build() == ""


def test_a_file_that_leaves_the_source_is_backed_up(build):
    Path("data/changed").unlink()
    assert "changed' was written by its service" in build()
    assert list(texts(PROJECT / ".dnsb/backup").values()) == ["service"]


def test_nothing_is_written_through_a_link_that_the_service_made(build, tmp_path):
    (tmp_path / "outside").mkdir()
    (COPY / "data/deep").symlink_to(tmp_path / "outside")
    Path("data/deep/inner").write_text("2")
    build()
    assert texts(tmp_path / "outside") == {} and (COPY / "data/deep/inner").read_text() == "2"


def test_a_deleted_copy_is_made_again(build):
    shutil.rmtree(COPY)
    assert build() == "" and texts(COPY).items() >= FILES.items()


def test_the_originals_are_there_for_a_test(build, tmp_path):
    writable.unpack(PROJECT / "a" / writable.ORIGINALS, tmp_path / "fresh")
    assert texts(tmp_path / "fresh/a/contents/_mounts") == {
        n: t for n, t in FILES.items() if "fixed" not in n
    }
