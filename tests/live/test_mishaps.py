"""What happens to a running lab behind dnsb's back, and the files that Compose's keys name."""

import json
import shutil

import pytest

from dnsb.targets.compose.engine.client import connect
from tests.live.helpers import compose, edit, run_dnsb

LAB = """
    name: mishap
    inet: 100.64.81.0/24
    isolated: true
    networks: {side: }
    secrets: {token: {file: ./token.txt}}
    builds:
      ns: {image: bind, behavior: test master www A 192.0.2.1}
      copy: {image: nsd, behavior: test secondary ns}
      rec: {image: unbound, behavior: test stub copy}
      pc:
        image: client
        resolver: rec
        networks: [side, default]
        env_file: app.env
        secrets: [token]
        volumes: [{type: bind, source: ./note.txt, target: /note}]
        mounts: [./live:/live]
"""
FILES = {"token.txt": "first\n", "app.env": "WORD=first\n", "note.txt": "first\n", "live/a": "first\n"}


@pytest.fixture(scope="module")
def lab(place_lab):
    path = place_lab(LAB, FILES)
    run_dnsb("up", path, check=True)
    return path


@pytest.fixture
def api():
    return connect()


def up(lab):
    return json.loads(run_dnsb("up", lab, "--json", check=True).stdout)["reasons"]


def on_pc(lab, command):
    return run_dnsb("exec", lab, "pc", "sh", "-c", command, check=True).stdout.split()


def assert_works(lab, address="192.0.2.1"):
    assert on_pc(lab, "dig +short www.test; getent hosts ns") == [address, "100.64.81.3", "ns"]
    assert up(lab) == {}


def test_no_network_has_a_way_out(lab, api):
    internal = [api.inspect_network(f"mishap_{name}")["Internal"] for name in ("app_net", "side", "default")]
    assert internal == [True] * 3
    assert_works(lab)


@pytest.mark.parametrize(
    ("name", "command"),
    [("token.txt", "cat /run/secrets/token"), ("app.env", "echo $WORD"), ("note.txt", "cat /note")],
)
def test_a_file_that_is_saved_by_rename_arrives(lab, name, command):
    assert on_pc(lab, command) == ["first"]
    edit(lab.parent / name, "first", "second")
    assert list(up(lab)) == ["pc"]
    assert on_pc(lab, command) == ["second"]


def test_a_mounted_folder_is_followed_in_place_and_when_it_is_replaced(lab):
    edit(lab.parent / "live/a", "first", "second")
    assert up(lab) == {}
    (lab.parent / "live").rename(lab.parent / "old")
    shutil.copytree(lab.parent / "old", lab.parent / "live")
    edit(lab.parent / "live/a", "second", "third")
    shutil.rmtree(lab.parent / "output/mishap/ns")
    assert up(lab) == {"ns": "its mounted 'contents' was replaced", "pc": "its mounted 'live' was replaced"}
    assert on_pc(lab, "cat /live/a") == ["third"]


def test_attachments_are_put_right(lab, api):
    for name in ("ns", "copy", "rec"):
        api.disconnect_container_from_network(f"mishap-{name}", "mishap_app_net")
    api.connect_container_to_network("mishap-ns", "mishap_app_net", ipv4_address="100.64.81.3")
    api.connect_container_to_network("mishap-copy", "mishap_app_net", ipv4_address="100.64.81.99")
    api.disconnect_container_from_network("mishap-pc", "mishap_side")
    assert up(lab).keys() == {"ns", "copy", "rec", "pc"}
    api.connect_container_to_network("mishap-ns", "mishap_side")
    assert "the lab is isolated" in up(lab)["ns"]
    assert_works(lab)


def test_a_network_gets_its_new_options(lab):
    edit(lab, "{side: }", "{side: {driver_opts: {com.docker.network.driver.mtu: 1400}}}")
    assert up(lab) == {"pc": "its network is replaced", "mishap_side": "its settings changed"}
    assert "1400" in on_pc(lab, "cat /sys/class/net/*/mtu")


def test_a_stranger_on_a_services_address_is_named(lab, api):
    api.stop("mishap-ns")
    endpoint = {"mishap_app_net": api.create_endpoint_config(ipv4_address="100.64.81.3")}
    stranger = api.create_container(
        "debian:12",
        ["sleep", "600"],
        name="squatter",
        networking_config=api.create_networking_config(endpoint),
    )["Id"]
    try:
        api.start(stranger)
        assert "'squatter' holds 100.64.81.3, the address of 'ns'" in run_dnsb("up", lab).stderr
    finally:
        api.remove_container(stranger, force=True)
    assert list(up(lab)) == ["ns"]


def test_a_server_that_hangs_is_not_called_ready(lab):
    run_dnsb("exec", lab, "ns", "pkill", "-STOP", "named", check=True)
    assert up(lab) == {"ns": "it fails its probe"}
    assert "192.0.2.1" in run_dnsb("dig", lab, "www.test", "--via", "ns", check=True).stdout


def test_a_removed_network_is_made_again(lab, api):
    compose(lab.parent / "output/mishap", "stop")
    api.remove_network("mishap_app_net")
    assert set(up(lab).values()) == {"its network was removed"}
    assert_works(lab)


def test_with_the_kept_serials_lost_a_secondary_still_gets_the_zone(lab):
    edit(lab, "192.0.2.1", "192.0.2.2")
    up(lab)
    shutil.rmtree(lab.parent / "output/mishap/.dnsb")
    edit(lab, "192.0.2.2", "192.0.2.1")
    assert "copy" in up(lab)
    assert_works(lab)


def test_compose_run_works_for_a_service_that_is_stopped(lab):
    project = lab.parent / "output/mishap"
    run = ["run", "--rm", "-T", "pc", "dig", "+short", "www.test"]
    assert "already in use" in compose(project, *run, check=False).stderr
    compose(project, "stop", "pc")
    assert compose(project, *run).stdout == "192.0.2.1\n"


def test_a_renamed_lab_takes_its_own_place_and_goes_down_whole(lab, api):
    edit(lab, "name: mishap", "name: mishap-2")
    try:
        assert "so the containers of mishap are removed" in run_dnsb("up", lab, check=True).stderr
    finally:
        edit(lab, "name: mishap-2", "name: mishap")
        (lab.parent / "output/mishap-2/docker-compose.yml").write_text("not: [yaml")
        said = run_dnsb("down", lab, check=True).stdout
    assert said.startswith("mishap-2, this lab's earlier name, is down: removed 4 containers")
    assert not api.containers(all=True, filters={"name": "mishap"}) and not api.networks(names=["mishap"])
