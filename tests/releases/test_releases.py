"""What earlier releases promised goes on working. `flags.txt` has every flag of the last."""

import json
import re
import shutil
from pathlib import Path

import pytest

import dnsb
from dnsb.cli.parser import make_parser
from tests.live.helpers import run_dnsb
from tests.unit.projects import snapshot

ROOT = Path(__file__).parents[2]
LINES = Path(__file__).with_name("flags.txt").read_text().splitlines()


@pytest.mark.parametrize("line", LINES, ids=lambda line: line.partition(" -")[0])
def test_every_flag_is_taken(line):
    words = line.split()
    assert make_parser(words[:1]).parse_args(words).debug


def test_the_functions_and_their_error(write_lab, tmp_path):
    write_lab("builds: {a: {image: client}}")
    assert dnsb.validate(lab="lab.yml") == []
    assert dnsb.build(lab="lab.yml", output=None, force=False) == tmp_path / "output/demo"
    with pytest.raises(dnsb.LabError, match=r"lab.yml:1:29: error: unknown key 'adress'") as caught:
        dnsb.validate(write_lab("builds: {a: {image: client, adress: 1}}"))
    assert caught.value.problems[0].hint == "did you mean 'address'?"


def issued(files):
    """The zones, with their serials and signatures, and the keys and certificates."""
    return {path: file for path, file in files.items() if re.search(r"/zones/|/keys/|/ssl/", path)}


def stored(project):
    return json.loads((project / ".dnsb/state.json").read_bytes())


@pytest.mark.parametrize("name", ["full", "dnssec"])
def test_a_releases_state_opens_unchanged_and_gives_the_same_keys_and_zones(release, tmp_path, name):
    shutil.copytree(ROOT / "examples" / name, tmp_path / name, ignore=shutil.ignore_patterns("output"))
    lab = tmp_path / name / "lab.yml"
    text = lab.read_text()
    # Twice, so that a serial has risen.
    for version in (re.sub(r"inet: 10\.\d+", "inet: 10.99", text), text):
        lab.write_text(version)
        project = Path(json.loads(release(lab, "--json").stdout)["output"])
    files, state = snapshot(project), stored(project)
    assert state["sections"]["keys"] and 2 in [entry[2] for entry in state["sections"]["serials"].values()]

    done = run_dnsb(lab, check=True)

    assert (done.stderr, stored(project)) == ("", state)
    assert issued(snapshot(project)) == issued(files) != {}
