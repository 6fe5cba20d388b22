"""Which labels make a container this checkout's."""

import shutil
from pathlib import Path

import pytest

from dnsb.output.places import owner
from dnsb.targets.compose.engine.listing import Listing


@pytest.fixture
def project(write_lab, cli):
    assert cli(write_lab("builds: {a: {image: client}}"))[0] == 0
    return Path("output/demo").resolve()


def test_another_computer_with_the_same_path_is_another_checkout(project):
    lab = Listing("demo", project)
    assert lab.is_here(str(project), owner()) and lab.is_here(str(project), None)
    assert not lab.is_here(str(project), "1000@another-job")


def test_a_computer_that_was_renamed_keeps_its_lab(project, monkeypatch):
    Listing("demo", project)
    monkeypatch.setattr("dnsb.output.places.owner", lambda: "0@new-name")
    assert Listing("demo", project).is_here(str(project), owner())


def test_a_moved_output_keeps_its_earlier_places_through_a_build(project, cli):
    second, third = project.with_name("second"), project.with_name("third")
    for old, new in ((project, second), (second, third)):
        old.rename(new)
        assert cli("lab.yml", "-o", new)[0] == 0
    assert all(Listing("demo", third).is_here(str(folder), None) for folder in (project, second, third))


def test_a_copy_gets_nothing_of_the_original_even_once_that_is_gone(project):
    note = project / ".dnsb/running/aside-local.json"
    note.parent.mkdir()
    note.write_text("{}")
    copy = shutil.copytree(project, project.with_name("copy"))
    assert not Listing("demo", copy).is_here(str(project), None)
    assert note.exists() and not (copy / ".dnsb/running").exists()
    shutil.rmtree(project)
    assert not Listing("demo", copy).is_here(str(project), None)
