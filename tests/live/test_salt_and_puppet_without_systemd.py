"""The services for which `init --from` grants no systemd do work without it."""

import pytest

from dnsb.images.agents.needs_systemd import WITH_SCRIPT
from tests.live.helpers import run_dnsb

pytestmark = pytest.mark.full
LAB = """
name: without-systemd
inet: 10.123.5.0/24
isolated: true
package_cache: true
builds:
  minion: {image: salt, ref: std:masterless, salt: {states: ./states, top: [all]}}
  puppet: {image: puppet, ref: std:server, puppet: {manifest: ./site.pp}}
  agent: {image: puppet, ref: std:agent}
checks: [{converge: minion}, {converge: agent}]
"""
STATE = "{0}:\n  pkg.installed: []\n  service.running: [{{name: {1}}}, {{enable: true}}]\n"
RESOURCES = "package {{ '{0}': }} -> service {{ '{1}': ensure => running, enable => true }}\n"


# Both want port 80.
@pytest.mark.parametrize("without", ["apache2", "nginx"])
def test_each_is_started_and_enabled(place_lab, without):
    pairs = [({"ssh": "openssh-server"}.get(name, name), name) for name in WITH_SCRIPT if name != without]
    files = {
        "states/all.sls": "".join(STATE.format(*pair) for pair in pairs),
        "site.pp": "".join(RESOURCES.format(*pair) for pair in pairs),
    }
    run_dnsb("test", place_lab(LAB, files), check=True)
