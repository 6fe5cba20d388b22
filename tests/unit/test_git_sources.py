import os
import shutil
import subprocess

import pytest

from dnsb import LabError
from dnsb.builder import build_lab
from tests.repositories import Origin
from tests.unit.projects import compose_in

REPO = "git://git.invalid/org/assets.git"


@pytest.fixture
def origin(tmp_path_factory, monkeypatch):
    """The repository that `REPO` leads to, by git's own `insteadOf`."""
    top = tmp_path_factory.mktemp("git")
    monkeypatch.setenv("XDG_CACHE_HOME", str(top / "cache"))
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.file://{top}/.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "https://git.invalid/")
    made = Origin(top / "org/assets.git")
    made.first = made.commit({"motd": "one", "bin/run": "#!/bin/sh\n", "bin/data": "x"})
    made.cache = top / "cache"
    return made


@pytest.fixture(scope="module")
def early_complaint():
    """What a child's git says of a server, before any fixture of a single test is set up."""
    return subprocess.run(["git", "ls-remote", "none://"], capture_output=True, text=True).stderr


def test_no_test_may_ask_a_git_server(early_complaint):
    assert "transport 'none' not allowed" in early_complaint


def volume(source):
    return f"builds: {{a: {{image: client, volumes: ['{source}:/got']}}}}"


def got(lab):
    return (build_lab(lab).project / "a/contents/_mounts/got").read_text()


def test_a_folder_is_copied_with_gits_modes_whatever_the_umask(origin, compile_text):
    before = os.umask(0o077)
    try:
        compile_text(volume(f"{REPO}#bin"))
    finally:
        os.umask(before)
    os.chmod("lab.yml", 0o644)
    compiled = compile_text(volume(f"{REPO}#bin"))
    files = {path: file.mode for path, file in compiled.output.files.items() if "/got/" in path[:-1]}
    assert files == {"a/contents/_mounts/got/run": 0o755, "a/contents/_mounts/got/data": 0o644}
    assert "volumes" not in compose_in(compiled)


@pytest.mark.parametrize(
    "form", ["#motd?ref=v1", "?ref=v1#motd", "#/motd?ref=old/branch", "#motd?ref=SHORT", "#motd?ref=WHOLE"]
)
def test_a_ref_is_a_tag_a_branch_or_a_commit(origin, write_lab, form):
    origin.git("tag", "--annotate", "--message=First", "v1")
    origin.git("branch", "old/branch")
    origin.commit({"motd": "two"})
    lab = write_lab(volume(REPO + form.replace("SHORT", origin.first[:9]).replace("WHOLE", origin.first)))
    assert got(lab) == "one"
    assert lab.with_name("lab.yml.lock").exists() == ("WHOLE" not in form)


def test_a_source_stays_at_its_commit_until_its_pin_is_deleted(origin, write_lab):
    lab = write_lab(volume(f"{REPO}#motd"))
    lock = lab.with_name("lab.yml.lock")
    assert got(lab) == "one"
    assert lock.read_text().endswith(f"\n{REPO}?ref=HEAD {origin.first}\n")
    assert build_lab(lab).compiled is None

    second = origin.commit({"motd": "two"})
    # As on another machine, which has only the lab and its lock file.
    shutil.rmtree(origin.cache)
    shutil.rmtree(lab.parent / "output")
    assert got(lab) == "one"

    lock.write_text(lock.read_text().rpartition("git://")[0])
    assert got(lab) == "two"
    assert second in lock.read_text()


def test_a_pinned_source_needs_no_server(origin, write_lab):
    lab = write_lab(volume(f"{REPO}#motd"))
    build_lab(lab)
    shutil.rmtree(origin.folder)
    assert got(write_lab(volume(f"{REPO}#bin/data"))) == "x"


def test_only_a_build_that_succeeds_pins(origin, write_lab, cli):
    lab = write_lab(volume(f"{REPO}#motd"))
    assert cli("validate", lab)[0] == cli("plan", lab)[0] == 0
    assert cli("build", write_lab(volume(f"{REPO}#mtod")))[0] == 1
    assert os.listdir(lab.parent) == ["lab.yml"]


def test_an_include_finds_its_neighbours_and_an_image_its_dockerfile(origin, compile_text):
    origin.commit(
        {
            "labs/top.yml": "include: inner.yml",
            "labs/inner.yml": volume("../motd"),
            "tool/Dockerfile": "FROM scratch\n",
        }
    )
    compiled = compile_text(f"""
        include: {REPO}#labs/top.yml
        builds:
          b: {{image: "{REPO}#tool", files: {{/read: "${{read.{REPO}#motd}}"}}}}
    """)
    files = compiled.output.files
    assert files["a/contents/_mounts/got"].data == files["b/contents/_mounts/read"].data == b"one"
    assert b"FROM scratch\n" in [file.data for path, file in files.items() if path.endswith("/Dockerfile")]


@pytest.mark.parametrize(
    ("source", "message", "hint"),
    [
        (
            "git://git.invalid/org/gone.git#motd",
            "cannot fetch https://git.invalid/org/gone.git: ",
            "ls-remote",
        ),
        (f"{REPO}#motd?ref=mian", "has no branch, tag or commit 'mian'", "did you mean 'main'?"),
        (f"{REPO}#motd?ref={'1' * 40}", f"has no commit {'1' * 40}", ""),
        (f"{REPO}#mtod", f"no such file or folder: '{REPO}#mtod'", "did you mean 'motd'?"),
        (f"{REPO}#links", "'links/out' is a link that leads out of the repository", "a path without it"),
        (f"{REPO}#links/out/lab.yml", "'links/out' is a link that leads out", "a path without it"),
        (f"{REPO}#vendor", "'vendor' is a submodule", "a git source of its own"),
    ],
)
def test_what_cannot_be_had_is_an_error_at_its_line(origin, compile_text, tmp_path, source, message, hint):
    (origin.folder / "links").mkdir()
    (origin.folder / "links/out").symlink_to(tmp_path)
    (origin.folder / "vendor").mkdir()
    origin.git("update-index", "--add", "--cacheinfo", f"160000,{origin.first},vendor")
    origin.commit({})
    with pytest.raises(LabError) as caught:
        compile_text("\n# A comment.\n" + volume(source))
    (problem,) = caught.value.problems
    assert (problem.pos.source.name, problem.pos.line) == ("lab.yml", 2)
    assert message in problem.message
    assert hint in (problem.hint or "")


def test_a_pin_that_the_repository_lost_is_an_error_in_the_lock_file(origin, compile_text):
    with pytest.raises(LabError, match=r"lab\.yml\.lock:1:1: error: \S+ has no commit"):
        compile_text(volume(f"{REPO}#motd"), {"lab.yml.lock": f"{REPO}?ref=HEAD {'1' * 40}\n"})


def test_a_script_cannot_have_a_repository_fetched_by_reading_it(origin, compile_text):
    with pytest.raises(LabError, match="setup script failed"):
        compile_text(f"auto:\n  setup: fs.read_text('{REPO}#motd')\nbuilds: {{a: {{image: client}}}}")
    assert not origin.cache.exists()


def test_a_state_tree_from_git_is_found_after_a_skipped_build(origin, write_lab):
    lab = write_lab(f"builds: {{a: {{image: salt, ref: std:masterless, salt: {{states: '{REPO}'}}}}}}")
    build_lab(lab)
    skipped = build_lab(lab)
    assert skipped.compiled is None
    assert (skipped.inputs.locate(REPO) / "motd").read_text() == "one"
