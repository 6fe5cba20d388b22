"""What a service has stored is kept, and is removed only by the checkout that it belongs to."""

import shutil

import pytest

from dnsb.targets.compose.engine.client import connect
from tests.live.helpers import compose, deployment, edit, run_dnsb

LAB = """\
name: stored
inet: 10.121.2.0/24
isolated: true
builds:
  db: {image: client, volumes: [/unnamed, "data:/named", "./seed:/copy:rw"]}
"""
FRESH = (
    "checks: [{node: db, run: 'test -z $(find /unnamed /named /copy -name row) && echo 3 >/copy/count'}]\n"
)
EVERYWHERE = ["/copy/row", "/named/row", "/unnamed/row"]


@pytest.fixture
def api():
    return connect()


@pytest.fixture
def place(place_lab, api):
    """Afterwards no volume may be left."""
    folders = []

    def write(text=LAB):
        folders.append(place_lab(text, {"seed/count": "1\n"}).parent)
        return folders[-1] / "lab.yml"

    write.folders = folders
    yield write
    for folder in folders:
        deployment("stored", folder / "output/stored").down(volumes=True)
    assert not api.volumes(filters={"name": "stored_"})["Volumes"]


def dnsb(*args, **options):
    return run_dnsb(*args, check=True, **options)


def fill(lab):
    dnsb("exec", lab, "db", "touch", *EVERYWHERE)


def rows(lab):
    return sorted(
        dnsb("exec", lab, "db", "find", "/unnamed", "/named", "/copy", "-name", "row").stdout.split()
    )


def mounted(api):
    return {mount["Destination"]: mount.get("Name") for mount in api.inspect_container("stored-db")["Mounts"]}


def exists(api, name):
    return any(volume["Name"] == name for volume in api.volumes()["Volumes"] or ())


def test_volumes_pass_from_container_to_container_until_reset(place, api):
    lab = place(LAB + FRESH)
    dnsb("up", lab)
    fill(lab)
    first = mounted(api)["/unnamed"]
    for old, new in (("10.121.2.", "10.121.3."), ("client,", "client, environment: {A: b},")):
        edit(lab, old, new)
        assert "recreated db" in dnsb("up", lab).stdout
    dnsb("down", lab)
    dnsb("test", lab)
    dnsb("up", lab)
    assert rows(lab) == EVERYWHERE
    assert dnsb("exec", lab, "db", "cat", "/copy/count").stdout == "1\n", "the test wrote to its own copy"

    dnsb("reset", lab)
    assert rows(lab) == ["/copy/row", "/named/row"] and not exists(api, first)
    second = mounted(api)["/unnamed"]
    dnsb("down", lab, "-v")
    assert not exists(api, second)


def test_a_second_checkout_touches_nothing_of_the_first_wherever_that_is(place, api, tmp_path):
    first, second = place(), place(LAB + FRESH)
    dnsb(second)
    dnsb("up", first)
    fill(first)
    copy, moved = tmp_path / "copy/lab.yml", tmp_path / "moved/lab.yml"
    place.folders += [copy.parent, moved.parent]
    shutil.copytree(first.parent, copy.parent)
    assert "is left up" in dnsb("down", copy, "-v").stderr
    first.parent.rename(moved.parent)
    assert "another lab named 'stored'" in run_dnsb("reset", second).stderr
    for other in (second, copy):
        dnsb("down", other, "-v")
    assert "removed 1 container" in dnsb("down", moved).stdout

    assert "so this lab gets stored_data-" in dnsb("up", second).stderr
    assert rows(second) == []
    for other in (second, copy):
        assert "the volume stored_data stays" in dnsb("down", other, "-v").stderr
    dnsb("up", moved)
    assert rows(moved) == EVERYWHERE


def test_a_volume_that_the_lab_only_names_stays(place, api):
    lab = place()
    dnsb("up", lab)
    names = {"by-hand-1": {}, "stand-in-cache-1": {"dnsb.shared": "packages"}}
    try:
        for name, labels in names.items():
            api.create_volume(name, labels=labels)
        lab.write_text(LAB + "package_cache: true\nvolumes: {data: {name: by-hand-1}}\n")
        for command in (["build", lab], ["down", lab, "-v"]):
            dnsb(*command, env={"DNSB_PACKAGE_VOLUME": "stand-in-cache-1"})
        assert all(exists(api, name) for name in names) and not exists(api, "stored_data")
    finally:
        for name in names:
            api.remove_volume(name, force=True)


def test_volumes_that_plain_compose_made_go_with_their_own_checkout(place, api):
    first, second = place(), place()
    for lab in (second, first):
        dnsb(lab)
    compose(first.parent / "output/stored", "up", "--detach")
    dnsb("down", first)
    dnsb("down", second, "-v")
    assert exists(api, "stored_data")


@pytest.mark.full
def test_volumes_of_an_earlier_release_go_with_their_own_checkout(place, api, release, tmp_path):
    first, second, moved = place(), place(), tmp_path / "moved"
    dnsb(second)
    release("up", first)
    first.parent.rename(moved)
    place.folders.append(moved)
    assert "removed 1 container" in dnsb("down", moved / "lab.yml").stdout
    dnsb("down", second, "-v")
    assert exists(api, "stored_data")
    dnsb("down", moved / "lab.yml", "-v")

    release("up", moved / "lab.yml")
    release("down", moved / "lab.yml")
    dnsb("down", second, "-v")
    assert exists(api, "stored_data")


@pytest.mark.full
@pytest.mark.parametrize("old_compose", [False, True])
def test_the_volume_that_an_image_declares_is_passed_on_too(place, api, old_compose, tmp_path):
    env = {}
    if old_compose:
        if not shutil.which("docker-compose"):
            pytest.skip("docker-compose is not installed")
        (tmp_path / "docker-compose").symlink_to(shutil.which("docker-compose"))
        env = {"PATH": str(tmp_path)}
    base = api.create_container("debian:12", ["true"], network_disabled=True)["Id"]
    api.commit(base, "stored-database", "1", changes=["VOLUME /unnamed", 'CMD ["sleep", "infinity"]'])
    api.remove_container(base)
    lab = place(
        LAB.replace("image: client", "image: 'stored-database:1', init: true").replace("/unnamed, ", "")
    )
    try:
        dnsb("up", lab, env=env)
        fill(lab)
        for old, new in (
            ("init:", "environment: {A: b}, init:"),
            ("10.121.2.", "10.121.3."),
            ("A: b", "A: c"),
        ):
            edit(lab, old, new)
            assert "recreated db" in dnsb("up", lab, env=env).stdout
        assert rows(lab) == EVERYWHERE
    finally:
        dnsb("down", lab, "-v", env=env)
        api.remove_image("stored-database:1")


def test_compose_1_starts_a_stopped_container_with_its_disk(place, api, tmp_path):
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose is not installed")
    (tmp_path / "docker-compose").symlink_to(shutil.which("docker-compose"))
    lab, env = place(LAB), {"PATH": str(tmp_path)}
    dnsb("up", lab, env=env)
    dnsb("exec", lab, "db", "touch", "/root/work")
    api.kill("stored-db")
    api.wait("stored-db")
    assert "started db" in dnsb("up", lab, env=env).stdout
    dnsb("exec", lab, "db", "test", "-e", "/root/work")
