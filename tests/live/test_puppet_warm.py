"""A run in a process that has Puppet loaded gives what a new `puppet agent -t` gives."""

import pytest

from dnsb.images.agents.run import run_agent
from tests.live import puppet_warm_lab
from tests.live.helpers import edit
from tests.live.puppet_warm_lab import EDITS, OWN, assert_fresh_run_agrees, converge, seen

LAB = """
inet: 10.84.{subnet}.0/24
isolated: true
builds:
  puppet: {{image: "{image}", ref: std:server, puppet: {{code: production}}}}
  one: {{image: "{image}", ref: std:agent}}
"""
# An isolated lab cannot download, so the agent makes the package that it installs.
INSTALL = """
  file {{ ['/tmp/t', '/tmp/t/DEBIAN', '/tmp/t/usr', '/tmp/t/usr/bin', '/tmp/t/usr/lib', '/tmp/t/usr/lib/ruby',
          '/tmp/t/usr/lib/ruby/vendor_ruby']: ensure => directory }}
  -> file {{
    '/tmp/t/DEBIAN/control': content => "Package: tool\\nVersion: {0}\\nArchitecture: all\\n";
    '/tmp/t/usr/bin/tool': mode => '0755', content => "#!/bin/sh\\necho tool-{0}\\n";
    '/tmp/t/usr/lib/ruby/vendor_ruby/lab_extra.rb': content => "LAB_EXTRA = 'extra-{0}'";
  }}
  ~> exec {{ '/usr/bin/dpkg-deb -b /tmp/t /tmp/tool.deb': refreshonly => true }}
  -> package {{ 'tool': ensure => latest, provider => dpkg, source => '/tmp/tool.deb' }}
"""
SITE = "production/manifests/site.pp"


def warmed(start_lab, image, subnet):
    files = {**puppet_warm_lab.FILES, SITE: "include own\n"}
    lab = start_lab(LAB.format(image=image, subnet=subnet), files, f"test-puppet-warm-{subnet}")
    assert converge(lab, "one").changed == 2
    return lab


@pytest.fixture(scope="module")
def lab(start_lab):
    return warmed(start_lab, "puppet", 40)


@pytest.mark.parametrize("part", EDITS)
def test_an_edit_is_seen_by_the_next_run(lab, part):
    puppet_warm_lab.assert_edit_is_seen(lab, "one", part)


def test_after_those_edits_a_fresh_run_changes_nothing(lab):
    assert_fresh_run_agrees(lab, "one")


def test_the_server_learns_a_types_new_parameter(lab):
    edit(lab.path.parent / EDITS["type"], "newparam(:name", "newparam(:note)\n  newparam(:name")
    edit(lab.path.parent / OWN / "manifests/init.pp", "'/tmp/mark':", "'/tmp/mark': note => 'new',")
    assert lab.update().reloaded == ["puppet"]
    assert converge(lab, "one").changed == 0


def test_a_package_that_the_run_before_installed_or_upgraded_is_seen(lab):
    for version in (7, 8):
        (lab.path.parent / SITE).write_text("include own\n" + INSTALL.format(version))
        lab.update()
        converge(lab, "one")
        assert converge(lab, "one").changed == 2
        assert {f"tool-{version}", f"extra-{version}"} <= set(seen(lab, "one"))
    assert_fresh_run_agrees(lab, "one")


def test_settings_written_on_the_node_are_seen(lab):
    lab.run("one", "rm /tmp/seen && puppet config set --section agent noop true")
    assert "noop = true" in run_agent(lab.running, lab.running.lab.services["one"]).detail
    assert lab.run("one", "test -e /tmp/seen").code == 1
    lab.run("one", "puppet config delete --section agent noop")
    assert converge(lab, "one").changed == 1


def test_a_puppet_that_comes_first_in_the_path_is_the_one_that_runs(lab):
    script = b'#!/bin/sh\ntouch /tmp/wrapped\nexec /usr/bin/puppet "$@"\n'
    lab.run("one", "install /dev/stdin /usr/local/bin/puppet", stdin=script)
    assert converge(lab, "one").changed == 0
    assert lab.run("one", "rm /tmp/wrapped /usr/local/bin/puppet").code == 0


@pytest.mark.full
def test_so_it_is_in_puppet_8(start_lab):
    lab = warmed(start_lab, "puppet:8", 41)
    for part in EDITS:
        puppet_warm_lab.assert_edit_is_seen(lab, "one", part)
    assert_fresh_run_agrees(lab, "one")
    lab.running.down(volumes=True)
