"""Stage 12, and `plan`, which must agree with it."""

import json
import os
import shutil
from pathlib import Path

import pytest
import yaml

LAB = """
include: resource:/includes/sld.yml
builds:
  sld: {{behavior: example.com master www A {address}}}
  {extra}
"""
PROJECT = Path("output/demo")
ZONE = PROJECT / "sld/contents/zones/db.example.com"


@pytest.fixture
def build(write_lab, cli):
    def run(*flags, address="192.0.2.1", extra=""):
        status, printed, said = cli(write_lab(LAB.format(address=address, extra=extra)), *flags)
        assert status == 0, said
        return printed, said

    return run


def identities():
    return {
        path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in PROJECT.rglob("*") if path.is_file()
    }


def entries():
    return yaml.safe_load((PROJECT / "docker-compose.yml").read_text())["services"]


@pytest.mark.parametrize("flags", [[], ["--force"], ["-i"]])
def test_an_unchanged_rebuild_rewrites_no_file(build, flags):
    build()
    before = identities()
    assert "demo: up to date" in build(*flags)[0]
    assert identities() == before


def test_an_edit_rewrites_only_what_differs_and_relabels_only_its_service(build):
    build()
    before, old = identities(), entries()
    assert "demo: changed sld\n" in build(address="192.0.2.2")[0]
    rewritten = {path for path, identity in identities().items() if before[path] != identity}
    assert {path for path in rewritten if ".dnsb" not in path.parts} == {ZONE, PROJECT / "docker-compose.yml"}
    assert [name for name, entry in entries().items() if entry != old[name]] == ["sld"]


def test_going_back_to_earlier_data_gives_a_new_label(build):
    labels = set()
    for address in ("192.0.2.1", "192.0.2.2", "192.0.2.1"):
        build(address=address)
        labels.add(entries()["sld"]["labels"]["dnsb.data"])
    assert len(labels) == 3


def test_stale_files_go_and_the_users_stay(build):
    build(extra="a: {image: client, files: {/x: x}}\n  b: {image: client, files: {/x: x}}")
    (PROJECT / "b/notes.txt").write_text("mine")
    assert "removed a, b" in build()[0]
    assert not (PROJECT / "a").exists()
    assert [path.name for path in (PROJECT / "b").iterdir()] == ["notes.txt"]


def test_a_file_edited_by_hand_is_restored_with_a_warning_and_a_backup(build):
    build()
    generated = ZONE.read_text()
    for number, text in enumerate(("first", "second"), 1):
        ZONE.write_text(text)
        said = build()[1]
        backup = PROJECT / f".dnsb/backup/{number}" / ZONE.relative_to(PROJECT)
        assert said == f"warning: '{ZONE}' was edited by hand; that version is now '{backup}'\n"
        assert (ZONE.read_text(), backup.read_text()) == (generated, text)
    assert build()[1] == ""


def test_a_path_may_turn_from_file_to_folder_and_back(build):
    for path in ("/x", "/x/y", "/x"):
        assert build(extra=f"a: {{image: client, files: {{{path}: text}}}}")[1] == ""
        assert (PROJECT / f"a/contents/_mounts{path}").read_text() == "text"


def test_a_link_in_the_output_leads_no_write_outside_it(build, tmp_path):
    build()
    outside = tmp_path / "outside"
    shutil.move(PROJECT / "sld", outside)
    (PROJECT / "sld").symlink_to(outside)
    assert "sld" in build(address="192.0.2.2")[1]
    assert "192.0.2.2" in ZONE.read_text()
    assert "192.0.2.1" in (outside / "contents/zones/db.example.com").read_text()


def test_a_failed_build_leaves_the_last_output(build, write_lab, cli):
    build()
    before = identities()
    assert cli(write_lab(LAB.format(address="not-an-address", extra="")))[0] == 1
    assert identities() == before


def test_kept_state_gives_equal_bytes_in_a_moved_folder(build, tmp_path):
    extra = "salt: {image: salt, ref: 'std:master'}"
    build(extra=extra)
    shutil.copytree(PROJECT / ".dnsb", "elsewhere/.dnsb")
    build("-o", "elsewhere", extra=extra)
    caches = ("manifest.json", "blueprint")
    files = [path.relative_to(PROJECT) for path in identities() if path.name not in caches]
    assert all((PROJECT / path).read_bytes() == ("elsewhere" / path).read_bytes() for path in files)
    assert not any(str(tmp_path).encode() in (PROJECT / path).read_bytes() for path in files)


def test_private_keys_are_private_and_the_rest_readable_whatever_the_umask(build):
    old = os.umask(0o077)
    try:
        build(extra="salt: {image: salt, ref: 'std:master'}")
    finally:
        os.umask(old)
    modes = {path.stat().st_mode & 0o777 for path in identities() if b"PRIVATE KEY" in path.read_bytes()}
    assert modes == {0o600}
    assert (ZONE.stat().st_mode & 0o777, ZONE.parent.stat().st_mode & 0o777) == (0o644, 0o755)


def test_a_skipped_rebuild_repeats_the_warnings(build):
    first = build(extra="a: {image: client, address: 192.0.2.9}")[1]
    assert "192.0.2.9 is outside" in first
    assert build(extra="a: {image: client, address: 192.0.2.9}")[1] == first


def test_plan_agrees_with_the_next_build(build, write_lab, cli):
    build(extra="old: {image: client}\n  env: {image: client}")
    (PROJECT / "tld/contents/named.conf").write_text("by hand")
    edited = {
        "address": "192.0.2.2",
        "extra": "new: {image: client}\n  env: {image: client, environment: [A=1]}",
    }
    lab = write_lab(LAB.format(**edited))
    before = identities()

    plan = json.loads(cli("plan", lab, "--json")[1])
    shown = cli("plan", lab, "--diff")[1]

    assert identities() == before
    assert plan["reasons"] == {
        "new": ["new in the lab"],
        "old": ["no longer in the lab"],
        "sld": ["contents/zones/db.example.com changes"],
        "tld": ["contents/named.conf was edited by hand, and is restored"],
        "env": ["Compose keys change: environment"],
    }
    assert "~ env: Compose keys change: environment\n" in shown
    assert "\n-by hand\n" in shown
    built = json.loads(build("--json", **edited)[0])
    assert all(plan[key] == built[key] for key in ("added", "changed", "removed"))
    rewritten = {path for path, identity in identities().items() if before.get(path) != identity}
    rewritten |= before.keys() - identities().keys()
    assert {str(path.relative_to(PROJECT)) for path in rewritten if ".dnsb" not in path.parts} == set(
        plan["files"]
    )
    assert cli("plan", lab)[1] == "demo: up to date\n"


def test_a_diff_shows_no_private_key(write_lab, cli):
    shown = cli("plan", write_lab("builds: {salt: {image: salt, ref: 'std:master'}}"), "--diff")[1]
    assert "Private key salt/" in shown
    assert "PRIVATE KEY" not in shown
