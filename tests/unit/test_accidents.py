"""A kill, a full disk, a second build, a damaged state: none may cost a lab its keys or addresses."""

import errno
import json
import os
import shutil
import subprocess
import sys
from itertools import count

import pytest

from dnsb.core.problems import LabError
from dnsb.output.atomic import locked
from tests.unit.projects import build, kept, restore, save, snapshot

SIGNED = {"image": "bind", "ref": "std:auth", "dnssec": True, "behavior": "test master www A 192.0.2.1"}
FIRST = {
    "ns": SIGNED,
    "old": {"image": "debian:12", "files": {"/a": "1"}},
    "web": {"image": "debian:12", "files": {"/b": "1", "/c": "file"}},
}
# Against the first: a service goes, one comes, a zone gets keys, files change, and one becomes a folder.
SECOND = {
    "new": {"image": "debian:12", "files": {"/a": "1"}},
    "web": {"image": "debian:12", "files": {"/b": "2", "/c/d": "folder"}},
    "ns": {**SIGNED, "behavior": "test master www A 192.0.2.2\nlab master www A 192.0.2.3"},
}
CHANGES = ("open", "write", "fchmod", "chmod", "mkdir", "replace", "rename", "unlink", "rmdir")


@pytest.fixture
def lab(tmp_path):
    return save(tmp_path / "lab.yml", builds=FIRST)


@pytest.fixture
def project(tmp_path):
    return tmp_path / "output/demo"


def intercept(patch, names, before):
    """Calls `before(name)` ahead of each of these functions of `os` that may change the disk."""

    def wrapped(name, real):
        def call(*args, **kwargs):
            if name != "open" or args[1] & os.O_CREAT:
                before(name)
            if name == "write" and len(args[1]) > 1:
                # A short write, so that there is a moment at which the file is there in part.
                return real(args[0], args[1][:-1])
            return real(*args, **kwargs)

        return call

    for name in names:
        patch.setattr(os, name, wrapped(name, getattr(os, name)))


def moments(lab, project):
    """Each state that the project passes through during a build: all that a kill can leave."""
    seen = []

    def look(_name):
        if (now := snapshot(project, state=True)) not in seen[-1:]:
            seen.append(now)

    with pytest.MonkeyPatch.context() as patch:
        intercept(patch, CHANGES, look)
        build(lab)
    return seen


def complaints(built):
    return [warning.message for warning in built.warnings if "intact copy" not in warning.message]


def holds(state, earlier):
    return all(state[part].items() >= earlier[part].items() for part in ("keys", "addresses"))


def test_a_first_build_killed_at_any_write_is_mended(lab, project):
    seen = moments(lab, project)
    finished = snapshot(project)
    assert len(seen) > len(finished)
    for moment in seen:
        restore(project, moment)
        had_files = bool(snapshot(project))
        assert complaints(build(lab)) == []
        # Once any file has been written, its keys must be the ones that stay.
        assert snapshot(project) == finished if had_files else snapshot(project).keys() == finished.keys()
        assert sorted(os.listdir(project / ".dnsb")) == [
            "blueprint",
            "manifest.json",
            "secrets.json",
            "signatures",
            "state.copy.json",
            "state.json",
        ]


def test_a_rebuild_killed_at_any_write_is_mended(lab, project):
    build(lab)
    first, earlier = snapshot(project), kept(project)
    seen = moments(save(lab, builds=SECOND), project)
    finished = snapshot(project)
    for moment in seen:
        restore(project, moment)
        touched = snapshot(project) != first
        assert complaints(build(lab)) == []
        assert holds(kept(project), earlier)
        assert snapshot(project) == finished if touched else snapshot(project).keys() == finished.keys()


def test_after_a_kill_the_edit_can_be_taken_back(lab, project):
    build(lab)
    first, earlier = snapshot(project), kept(project)
    seen = moments(save(lab, builds=SECOND), project)
    save(lab, builds=FIRST)
    for moment in seen[::2]:
        restore(project, moment)
        assert complaints(build(lab)) == []
        assert holds(kept(project), earlier)
        assert snapshot(project).keys() == first.keys()


def test_a_disk_that_fills_at_any_write_leaves_a_whole_output(lab, project):
    build(lab)
    start, first, earlier = snapshot(project, state=True), snapshot(project), kept(project)
    save(lab, builds=SECOND)
    for room in count():
        restore(project, start)
        used = count()

        def take(_name, used=used, room=room):
            if next(used) >= room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with pytest.MonkeyPatch.context() as patch:
            intercept(patch, ("open", "write", "mkdir"), take)
            try:
                build(lab)
                break
            except LabError as failure:
                assert "No space left on device" in str(failure)
        left = snapshot(project)
        assert complaints(build(lab)) == []
        assert holds(kept(project), earlier)
        assert left in (first, snapshot(project))
    assert room > 20


def test_a_first_build_that_filled_the_disk_makes_room_for_the_next(lab, project):
    def full(_name):
        if sum(path.stat().st_size for path in project.rglob("*") if path.is_file()) > 100_000:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.MonkeyPatch.context() as patch:
        intercept(patch, ("open", "write", "mkdir"), full)
        with pytest.raises(LabError, match="No space left"):
            build(save(lab, builds={"web": {"image": "debian:12", "files": {"/b": "x" * 200_000}}}))
        assert complaints(build(save(lab, builds=FIRST))) == []


def test_without_its_records_a_build_sets_aside_what_no_longer_belongs(lab, project):
    build(lab)
    (project / "notes").write_text("mine")
    shutil.rmtree(project / ".dnsb")
    (said,) = complaints(build(save(lab, builds=SECOND)))
    assert said.startswith("the record of the last build is lost")
    assert (project / ".dnsb/backup/1/old/contents/_mounts/a").read_text() == "1"
    assert snapshot(project).keys() - snapshot(build(lab, output=lab.parent / "new").project) == {
        "notes",
        "old",
    }


def test_wrong_modes_are_mended_but_for_a_folder_that_a_container_writes(write_lab):
    lab = write_lab("builds: {a: {image: bind, volumes: ['./data:/data:rw']}}", {"data/a": ""})
    project = build(lab).project
    right = snapshot(project)
    for path in project.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    assert complaints(build(lab)) == []
    assert [path for path, found in snapshot(project).items() if found != right[path]] == [
        "a/contents/_mounts/data",
        "a/contents/_mounts/data/a",
    ]
    (project / "a/contents").chmod(0o700)
    build(lab)
    assert snapshot(project)["a/contents"] == right["a/contents"]


def start_build(lab):
    command = [sys.executable, "-m", "dnsb", lab]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_two_builds_at_once_agree_on_one_set_of_keys(lab, project):
    # Both have made keys of their own by the time that they wait for the lock.
    (project / ".dnsb").mkdir(parents=True)
    with locked(project / ".dnsb", print):
        builds = [start_build(lab), start_build(lab)]
        for process in builds:
            assert "waiting for another build" in process.stderr.readline()
    said = [process.communicate() for process in builds]
    assert [process.returncode for process in builds] == [0, 0], said
    assert sorted(out.partition("\n")[0] for out, _ in said) == [
        "demo: added ns, old, web",
        "demo: up to date",
    ]
    assert build(lab, force=True, now=None).plan.write == []


DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "zeros": lambda data: bytes(len(data)),
    "one digit changed": lambda data: data.replace(b"10.85.0.3", b"10.85.0.9").replace(b"644:", b"600:"),
    "other JSON": lambda data: b'[{"format": 1}]',
    "deep JSON": lambda data: b"[" * 100_000,
    "not UTF-8": lambda data: b"\xff" + data,
}


@pytest.mark.parametrize(
    "name", ["state.json", "state.copy.json", "manifest.json", "blueprint", "secrets.json"]
)
def test_one_damaged_or_missing_file_loses_nothing(lab, project, name):
    build(lab)
    whole = snapshot(project, state=True)
    path = project / ".dnsb" / name
    for damage in (*DAMAGE.values(), None):
        path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
        assert complaints(build(lab)) == []
        assert snapshot(project, state=True) == whole


@pytest.mark.parametrize("damage", [DAMAGE["cut short"], DAMAGE["one digit changed"], None])
def test_with_both_copies_damaged_nothing_is_replaced(lab, project, damage):
    build(lab)
    for path in project.glob(".dnsb/state*"):
        path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    before = snapshot(project, state=True)
    with pytest.raises(LabError, match="(?s)addresses and keys .* damaged.*restore the file .* or delete"):
        build(lab)
    assert snapshot(project, state=True) == before


def test_a_newer_state_is_left_alone(lab, project):
    build(lab)
    (project / ".dnsb/state.json").write_text(json.dumps({"format": 2, "anything": []}))
    before = snapshot(project, state=True)
    with pytest.raises(LabError, match="(?s)from a newer dnsb.*upgrade dnsb"):
        build(lab, force=True)
    assert snapshot(project, state=True) == before
