"""State trees and modules reach the output as they are, and bring no other file of this computer."""

import io
import os
import shutil
import subprocess
import tarfile

import pytest

from dnsb.core.files import archive_of, link_to
from dnsb.core.inputs import Inputs
from dnsb.core.problems import LabError
from dnsb.diff.checkout import Checkout
from dnsb.diff.git import Repository
from dnsb.runtime.watch import Watcher
from tests.unit.projects import build

SALT = "builds: {host: {image: salt, ref: std:masterless, salt: {states: code}}}"
LABS = {
    "states": SALT,
    "pillar": SALT.replace("states", "pillar"),
    "environment": "builds: {puppet: {image: puppet, ref: std:server, puppet: {code: code}}}",
    "module": "builds: {puppet: {image: puppet, ref: std:server, puppet: {modules: code}}}",
}
SCRIPT = b"\xef\xbb\xbf#!/bin/sh\r\necho\r\n"
FILES = {"code/manifests/init.pp": "", "code/files/mark": "", "outside/secret": "of this computer"}


def copy_of(project):
    return next(project.rglob("mark")).parents[1]


def holds(project, text):
    paths = (os.path.join(folder, name) for folder, _, names in os.walk(project) for name in names)
    return any(text in (project / path).read_bytes() for path in paths if not os.path.islink(path))


def commit(folder, *paths):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init", "-q"], ["add", *paths], ["commit", "-qm", "one"]):
        subprocess.run([*git, *step], cwd=folder, check=True)


@pytest.mark.parametrize("kind", LABS)
def test_bytes_modes_links_and_empty_folders_are_kept(write_lab, tmp_path, kind):
    lab = write_lab(LABS[kind], {**FILES, "code/files/run": SCRIPT, "code/top": SCRIPT})
    links = {
        "files/near": "run",
        "files/gone": "nowhere",
        "files/loop": "..",
        "files/file": str(tmp_path / "outside/secret"),
        "files/folder": "../../outside",
        "root": "/",
        "beside": "../outside/secret",
    }
    for name, target in links.items():
        (tmp_path / "code" / name).symlink_to(target)
    (tmp_path / "code/files/empty").mkdir()
    (tmp_path / "code/files/run").chmod(0o4750)
    project = build(lab).project
    copy = copy_of(project)
    assert {name: os.readlink(copy / name) for name in links} == links
    assert (copy / "files/run").read_bytes() == (copy / "top").read_bytes() == SCRIPT
    assert (copy / "files/run").stat().st_mode & 0o7777 == 0o4750
    assert (copy / "files/empty").is_dir()
    assert not holds(project, b"of this computer")
    assert build(lab).compiled is None


def test_a_change_of_line_ends_or_of_a_link_is_seen_by_the_build_and_by_watch(write_lab, tmp_path):
    lab = write_lab(SALT, {**FILES, "code/run": b"#!/bin/sh\n"})
    (tmp_path / "code/link").symlink_to("/")

    def turn():
        (tmp_path / "code/link").unlink()
        (tmp_path / "code/link").symlink_to("other")

    for edit in (turn, lambda: (tmp_path / "code/run").write_bytes(b"#!/bin/sh\r\n")):
        build(lab)
        inputs = Inputs(tmp_path)
        inputs.code_tree(tmp_path / "code")
        watcher = Watcher(lab, inputs)
        assert watcher.folders() == {
            str(tmp_path / name) for name in ("", "code", "code/files", "code/manifests")
        }
        assert not watcher.changed()
        edit()
        assert watcher.changed()
        assert build(lab).compiled is not None


def test_a_link_and_a_folder_take_each_others_place_and_nothing_is_written_through(write_lab, tmp_path):
    lab, place = write_lab(SALT, FILES), tmp_path / "code/place"
    for _ in range(2):
        place.symlink_to(tmp_path / "outside")
        assert (copy_of(build(lab).project) / "place").is_symlink()
        place.unlink()
        place.mkdir()
        (place / "secret").write_text("of the code")
        built = build(lab)
        assert (copy_of(built.project) / "place/secret").read_text() == "of the code"
        assert not built.warnings
        shutil.rmtree(place)
    assert (tmp_path / "outside/secret").read_text() == "of this computer"


@pytest.mark.parametrize("kind", LABS)
def test_a_link_out_of_the_folder_is_followed_only_to_what_its_repository_tracks(write_lab, tmp_path, kind):
    lab = write_lab(LABS[kind], {**FILES, "shared/a": "more code"})
    for name in ("shared", "outside"):
        (tmp_path / "code" / name).symlink_to(f"../{name}")
    (tmp_path / "shared/back").symlink_to("../code")
    assert len(build(lab).warnings) == 2
    commit(tmp_path, "code", "shared")
    built = build(lab)
    assert (copy_of(built.project) / "shared/a").read_text() == "more code"
    assert not holds(built.project, b"of this computer")
    assert "the link 'code/outside' leads out of the code" in built.warnings[0].message


def test_the_hint_for_a_link_out_of_a_state_tree_works(write_lab, tmp_path):
    lab = write_lab(SALT, FILES)
    (tmp_path / "code/more").symlink_to("../outside")
    assert "add 'outside:more' to 'states'" in build(lab).warnings[0].hint
    assert not build(write_lab(SALT.replace("code", "[code, 'outside:more']"))).warnings


def test_a_folder_of_modules_may_link_to_modules_only(write_lab, tmp_path):
    lab = write_lab(
        LABS["module"].replace("code", "code/spec/modules"), {**FILES, "code/spec/modules/.keep": ""}
    )
    (tmp_path / "code/spec/modules/ntp").symlink_to(tmp_path / "code")
    (tmp_path / "code/spec/modules/home").symlink_to(tmp_path / "outside")
    built = build(lab)
    assert copy_of(built.project).name == "ntp"
    assert not holds(built.project, b"of this computer")


def test_an_earlier_commit_has_the_users_links_and_not_those_that_lend_files(
    write_lab, tmp_path, tmp_path_factory
):
    lab = write_lab(SALT, {**FILES, ".gitignore": "lent*", "code/lent": "kept", "code/lent.d/a": "too"})
    for name in ("absolute", "lent.link"):
        (tmp_path / "code" / name).symlink_to(tmp_path / "outside")
    commit(tmp_path, ".")
    earlier = Checkout(Repository(tmp_path), "HEAD", tmp_path_factory.mktemp("earlier"), tmp_path)
    earlier.fill("HEAD", lab, [tmp_path / "code"])
    assert earlier.code_tree(earlier.root / "code") == Inputs(tmp_path).code_tree(tmp_path / "code")


def test_a_mount_may_hold_generated_files_but_not_lie_behind_a_link(write_lab, tmp_path):
    text = SALT.replace("salt: {", "mounts: ['./outside:%s'], salt: {")
    build(write_lab(text % "/srv/lab/states/base/1/files", FILES))
    (tmp_path / "code/link").symlink_to(tmp_path / "outside")
    with pytest.raises(LabError, match="both a file and a folder"):
        build(write_lab(text % "/srv/lab/states/base/1/link/a"))


def test_an_archive_holds_a_link():
    with tarfile.open(fileobj=io.BytesIO(archive_of({"/a": link_to("../b")}))) as archive:
        assert [(entry.issym(), entry.linkname) for entry in archive] == [(True, "../b")]
