"""Puppet 8, and exported resources through PuppetDB. Each starts servers of its own."""

import json

import pytest

from dnsb.checks.steps import check_steps, run_steps
from tests.live import puppet_lab
from tests.live.helpers import edit, eventually, run_dnsb
from tests.live.puppet_lab import MOTTO, SITE, ask

EIGHT = f"""
name: test-puppet8
inet: 10.84.11.0/24
isolated: true
images:
  eight: {{ref: "puppet:8"}}
builds:
  puppet: {{image: eight, ref: std:server, puppet: {{code: production}}}}
  one: {{image: eight, ref: std:agent, puppet: {{facts: {{motto: "{MOTTO}"}}}}}}
  two: {{image: eight, ref: std:agent}}
checks:
  - {{order: ["Exec[pack]", "Package[ticker]", "File[/etc/ticker]", "Service[ticker]"], node: one}}
  - {{classes: [demo], node: one}}
"""
WITH_DB = """
name: test-puppetdb
inet: 10.84.12.0/24
isolated: true
images:
  chosen: {ref: "puppet:VERSION"}
builds:
  puppet: {image: chosen, ref: std:server, puppet: {code: production, db: the_db}}
  the_db: {image: chosen, ref: std:db}
  one: {image: chosen, ref: std:agent, puppet: {facts: {word: hello}}}
  two: {image: chosen, ref: std:agent}
checks:
  - {converge: "*"}
"""
EXPORTS = """
    node one { @@file { '/tmp/from-one': content => $facts['word'] } file { '/tmp/own': content => '' } }
    node two { File <<| |>> }
"""
MUTUAL = """
    @@file { "/tmp/peer-${trusted['certname']}": content => 'here' }
    File <<| |>>
"""
# PostgreSQL cannot index this title, and no agent is told.
TOO_LONG = "$long = Integer[1, 200].map |$n| { sha256(String($n)) }.join\n@@notify { $long: }"
# The first resource waits for the second, which comes too late.
TWO_RUNS = """
    exec { '/bin/touch /tmp/late': onlyif => '/bin/test -e /tmp/early', creates => '/tmp/late' }
    -> file { '/tmp/early': content => '' }
"""


@pytest.mark.full
def test_puppet_8_converges(start_lab):
    lab = start_lab(EIGHT, puppet_lab.FILES)
    assert lab.run("one", "puppet --version").stdout.startswith("8.")
    puppet_lab.assert_converges(lab)
    assert len(lab.check()) == 2
    puppet_lab.assert_converges_after_recreation(lab)
    puppet_lab.assert_edit_needs_no_restart(lab)
    assert "second rack 7" in run_dnsb("puppet", "catalog", lab.path, "one", "--fact", "motto=rack 7").stdout
    assert ask("puppet", "facts", lab.path, "one")["values"]["motto"] == MOTTO

    init = lab.path.parent / puppet_lab.DEMO / "manifests/init.pp"
    edit(init, "ensure => running", "ensure => running, require => Package['none']")
    assert "init.pp:3:" in run_dnsb("puppet", "catalog", lab.path, "one").stderr
    lab.running.down(volumes=True)


@pytest.mark.parametrize("version", ["7", pytest.param("8", marks=pytest.mark.full)])
def test_one_agent_collects_what_another_exports(start_lab, version):
    lab = start_lab(WITH_DB.replace("VERSION", version), {SITE: EXPORTS})

    def queued():
        status = lab.run("the_db", "curl -s localhost:8080/status/v1/services/puppetdb-status").stdout
        return json.loads(status)["status"]["queue_depth"]

    assert ask("converge", lab.path, "one")["one"]["ok"]
    # A what-if must not reach PuppetDB.
    ask("puppet", "catalog", lab.path, "one", "--fact", "word=what-if")
    eventually(queued, 0)
    assert ask("converge", lab.path, "two") == {"two": {"ok": True, "changed": 1, "failed": 0}}
    assert lab.run("two", "cat /tmp/from-one").stdout == "hello"
    assert ask("puppet", "facts", lab.path, "one")["values"]["word"] == "hello"

    (lab.path.parent / SITE).write_text(f"{MUTUAL} if $trusted['certname'] == 'two' {{ {TWO_RUNS} }}")
    lab.update()
    (verdict,) = run_steps(check_steps(lab.running.lab), lab.running)
    assert verdict.detail.replace(" (corrective)", "").splitlines() == [
        "two: expected a second run with 0 changes, got 1",
        "Exec[/bin/touch /tmp/late]: executed successfully",
        "hint: code that needs two runs is a fault to fix; "
        """for what must change in every run, give the check 'ignore: ["Exec[/bin/touch /tmp/late]"]'""",
    ]
    assert lab.run("one", "cat /tmp/peer-two").stdout == lab.run("two", "cat /tmp/peer-one").stdout == "here"

    (lab.path.parent / SITE).write_text(TOO_LONG)
    lab.update()
    (verdict,) = run_steps(check_steps(lab.running.lab), lab.running)
    assert verdict.detail.startswith("the PuppetDB 'the_db' discarded what it was sent")
    assert "catalog of one: " in verdict.detail
    lab.running.down(volumes=True)
