"""See the package `agreement`."""

import pytest

from tests.live.agreement import assert_agreement, programs

HEAD = "name: salt-agreement\ninet: 10.85.2.0/24\nisolated: true\n"
CHECKED = f"{HEAD}checks: [{{converge: web}}]\nbuilds:\n"
CODE = "salt: {states: ./code/states, pillar: ./code/pillar}"
DEFAULTS = {"states/top.sls": "base: {'*': [app]}\n", "pillar/top.sls": "base: {}\n"}


@pytest.fixture(scope="module")
def lab(place_lab):
    return place_lab(HEAD)


@pytest.mark.parametrize("program", programs("salt"))
def test_the_verdict_is_the_bare_agents(lab, program):
    program.write(lab.parent / "code", DEFAULTS)
    node = f"  web: {{image: salt, systemd: {'systemd' in program.flags}, "
    if "master" in program.flags:
        lab.write_text(
            f"{CHECKED}{node}ref: std:minion}}\n  salt: {{image: salt, ref: std:master, {CODE}}}\n"
        )
    else:
        lab.write_text(f"{CHECKED}{node}ref: std:masterless, {CODE}}}\n")
    assert_agreement("salt", program, lab)
