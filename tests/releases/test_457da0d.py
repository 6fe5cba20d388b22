"""What the first release offered goes on working. `457da0d.flags` has each command with every flag."""

import json
import re
import shutil
from importlib import import_module
from pathlib import Path

import pytest

import dnsb
from dnsb.cli.parser import make_parser
from tests.live.helpers import run_dnsb
from tests.unit.projects import snapshot

ROOT = Path(__file__).parents[2]
LINES = Path(__file__).with_name("457da0d.flags").read_text().splitlines()
NAMES = {
    "dnsb": "build validate LabError __version__",
    "dnsb.images.base": "Container Placed Software",
    "dnsb.images.dns_server": "AUTHORITATIVE RESOLVING DnsServer inlined",
    "dnsb.model": "FOLDER Edge File Image Lab Mirror Service Tree",
    "dnsb.schema": "anything boolean choice either integer list_of map_of one_or_list record text",
}
PLUGGED = """
builds:
  web: {image: nginx, ref: std:web, greeting: hi, environment: [A=b]}
  toy: {image: toydns, ref: std:forwarder, behavior: . forward 10.88.0.99}
"""


@pytest.mark.parametrize("line", LINES, ids=lambda line: line.partition(" -")[0])
def test_every_flag_is_taken(line):
    words = line.split()
    assert make_parser(words[:1]).parse_args(words).debug


@pytest.mark.parametrize("module", NAMES)
def test_every_name_is_there(module):
    assert [name for name in NAMES[module].split() if not hasattr(import_module(module), name)] == []


def test_a_containers_fields_keep_their_places():
    fields = ("files", "folders", "compose", "volumes", "probe", "start_seconds", "reload", "flush")
    assert import_module("dnsb.images.base").Container._fields[: len(fields)] == fields


def test_the_functions_and_their_error(write_lab, tmp_path):
    write_lab("builds: {a: {image: client}}")
    assert dnsb.validate(lab="lab.yml") == []
    assert dnsb.build(lab="lab.yml", output=None, force=False) == tmp_path / "output/demo"
    with pytest.raises(dnsb.LabError, match=r"lab.yml:1:29: error: unknown key 'adress'") as caught:
        dnsb.validate(write_lab("builds: {a: {image: client, adress: 1}}"))
    assert caught.value.problems[0].hint == "did you mean 'address'?"


def stored(project):
    return json.loads((project / ".dnsb/state.json").read_bytes())


def issued(files):
    """All but how images are built, and how agents start, run and find packages, which may improve."""
    free = r"^docker-compose.yml$|^_images/|/_host\b|/_mounts\b|/(salt|puppet)/(start$|dnsb\b|warm\.rb$)"
    return {path: file for path, file in files.items() if not re.search(free, path)}


@pytest.mark.parametrize("name", ["full", "dnssec"])
def test_its_state_opens_unchanged_and_gives_the_same_keys_and_zones(first_release, tmp_path, name):
    shutil.copytree(ROOT / "examples" / name, tmp_path / name, ignore=shutil.ignore_patterns("output"))
    lab = tmp_path / name / "lab.yml"
    text = lab.read_text()
    # Twice, so that a serial has risen.
    for version in (re.sub(r"inet: 10\.\d+", "inet: 10.99", text), text):
        lab.write_text(version)
        project = Path(json.loads(first_release(lab, "--json").stdout)["output"])
    files, state = snapshot(project), stored(project)
    assert state["sections"]["keys"] and 2 in [entry[2] for entry in state["sections"]["serials"].values()]

    done = run_dnsb(lab, check=True)

    assert (done.stderr, stored(project)) == ("", state)
    assert issued(snapshot(project)) == issued(files) != {}


def test_a_plugin_written_for_it_gives_the_same_output(first_release, write_lab, tmp_path):
    shutil.copytree(ROOT / "tests/packages/first_release", tmp_path / "site")
    info = tmp_path / "site/first-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: first\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[dnsb.software]\nnginx = dnsb_nginx:SOFTWARE\ntoydns = dnsb_toydns:SOFTWARE\n"
    )
    lab, site = write_lab(PLUGGED), str(tmp_path / "site")
    first_release(lab, "-o", "then", site=site)
    run_dnsb(lab, "-o", "now", env={"PYTHONPATH": site}, check=True)
    for folder in ("now", "then"):
        # How the engine is told to wait for a probe may improve.
        path = Path(folder, "docker-compose.yml")
        path.write_text(re.sub(r"(?m)^    healthcheck:\n(      .*\n)+|dnsb.config: .*", "", path.read_text()))
    assert snapshot("now") == snapshot("then")
    assert "daemon off;" in Path("now/docker-compose.yml").read_text()
