"""See the package `agreement`."""

import pytest

from tests.live.agreement import assert_agreement, programs

LAB = """\
name: puppet-agreement
inet: 10.85.3.0/24
isolated: true
builds:
  puppet: {{image: puppet, ref: std:server, puppet: {{code: ./code}}}}
  web: {{image: puppet, ref: std:agent, systemd: {systemd}}}
checks: [{{converge: web}}]
"""
MASTERLESS = """\
name: puppet-agreement-masterless
inet: 10.127.3.0/24
isolated: true
builds:
  web: {{image: puppet, ref: std:masterless, systemd: {systemd}, puppet: {{code: ./code}}}}
checks: [{{converge: web}}]
"""


@pytest.fixture(
    scope="module",
    params=[LAB, pytest.param(MASTERLESS, marks=pytest.mark.full)],
    ids=["agent", "masterless"],
)
def text(request):
    return request.param


@pytest.fixture(scope="module")
def lab(place_lab, text):
    return place_lab(text.format(systemd=False), {"code/manifests/site.pp": ""})


@pytest.mark.parametrize("program", programs("puppet"))
def test_the_verdict_is_the_bare_agents(lab, text, program):
    has_site = any(name.startswith("manifests/") for name in program.files)
    program.write(lab.parent / "code", {} if has_site else {"manifests/site.pp": "include app\n"})
    lab.write_text(text.format(systemd="systemd" in program.flags))
    assert_agreement("puppet", program, lab)
