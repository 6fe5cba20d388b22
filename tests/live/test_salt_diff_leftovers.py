"""`dnsb diff` leaves a lab as it found it, and the next command clears up after one that was killed."""

import os
import subprocess

import pytest

from tests.live.diff_lab import Checkout
from tests.live.helpers import deployment, eventually, run_dnsb, spawn_dnsb

LAB = """\
name: diff-leftovers
inet: 10.121.5.0/24
isolated: true
package_cache: false
builds:
  solo: {image: salt, ref: "std:masterless", salt: {states: ./salt}}
"""
FILES = {"salt/top.sls": "base: {'*': [site]}\n", "salt/site.sls": "/etc/first: file.managed\n"}


@pytest.fixture(scope="module")
def checkout(place_lab):
    checkout = Checkout(place_lab(LAB, FILES))
    run_dnsb("up", checkout.lab, check=True)
    return checkout


@pytest.fixture
def lab(checkout):
    checkout.restore()
    return deployment("diff-leftovers", checkout.folder / "output/diff-leftovers")


def test_the_next_command_clears_what_a_killed_diff_left(checkout, lab, tmp_path):
    checkout.write("salt/site.sls", "{% do salt['cmd.run']('sleep 60') %}\n")
    env = {"TMPDIR": str(tmp_path)}
    diff = spawn_dnsb("diff", checkout.lab, "--against", "main", env=os.environ | env)
    try:
        eventually(lambda: bool(lab.runtime.helpers("compile")))
        run_dnsb("up", checkout.lab, env=env, check=True)
        assert lab.runtime.helpers("compile") and any(tmp_path.glob("dnsb-diff-*")), "it still lives"
    finally:
        diff.kill()
        diff.wait()
    run_dnsb("ps", checkout.lab, env=env, check=True)
    assert not lab.runtime.helpers("compile") and not any(tmp_path.glob("dnsb-*.tmp"))


def test_a_stopped_lab_stays_stopped_with_its_disks_though_the_lab_file_changed(checkout, lab):
    lab.exec("solo", ["touch", "/root/work"])
    before = lab.instances()["solo"]
    subprocess.run(["docker", "stop", before.id], check=True)
    checkout.edit("lab.yml", "image: salt,", "image: salt, environment: {A: b},")
    checkout.edit("salt/site.sls", "first", "second")
    assert "/etc/second" in checkout.json()[1]
    after = lab.instances()["solo"]
    assert (after.id, after.name, after.state) == (before.id, before.name, "exited")
    assert not lab.runtime.tested_containers()
