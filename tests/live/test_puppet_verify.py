"""Puppet's acceptance specs, with Litmus's and Beaker's helpers, on a node with systemd."""

import json
import re

import pytest

from tests.live.helpers import edit, run_dnsb

LAB = """
inet: 10.126.20.0/24
isolated: true
builds:
  node: {image: puppet, ref: std:masterless, systemd: true, puppet: {modules: [banner]}}
checks:
  - {verify: banner/spec/acceptance, node: node}
"""
FILES = {
    "banner/manifests/init.pp": """
        class banner (String $text = 'hello') {
          file { '/etc/banner': content => $text, mode => '0644' }
        }
    """,
    "banner/examples/init.pp": "include banner",
    "banner/spec/setup_acceptance_node.pp": "file { '/etc/prepared': content => $facts['tier'] }",
    "banner/spec/acceptance/hieradata/common.yaml": "banner::text: from hiera",
    "banner/spec/spec_helper_acceptance.rb": """
        require 'voxpupuli/acceptance/spec_helper_acceptance'
        require 'puppet'
        ENV['BEAKER_FACTER_TIER'] = 'gold'
        configure_beaker { |host| install_puppet_module_via_pmt_on(host, 'me-banner') }
    """,
    "banner/spec/acceptance/banner_spec.rb": """\
        require 'spec_helper_acceptance'
        describe 'banner' do
          it_behaves_like 'the example', 'init.pp'
          describe(file('/etc/banner')) { its(:content) { is_expected.to eq 'from hiera' } }
          it { assert_equal 'gold', shell('cat /etc/prepared; exit 3', acceptable_exit_codes: [3]).stdout }
        end
    """,
    "litmus/spec/spec_helper_acceptance.rb": """
        require 'puppet_litmus'
        class LitmusHelper
          include Singleton
          include PuppetLitmus
        end
        RSpec.configure { |c| c.before(:suite) { LitmusHelper.instance.write_file('ready', '/etc/state') } }
        PuppetLitmus.configure!
    """,
    "litmus/spec/acceptance/a_spec.rb": """
        require 'spec_helper_acceptance'
        describe 'Litmus', if: os[:family] == 'debian' do
          it('passed') { expect(run_shell('cat /etc/state').stdout).to eq 'ready' }
          it('passed') { apply_manifest('include missing', expect_failures: true) }
          it('failed') { idempotent_apply("exec { '/bin/true': }") }
          it('failed') { apply_manifest("exec { '/bin/false': }", catch_failures: true) }
          it('failed') { run_shell('false') }
          it('not run') { expect { run_bolt_task('banner') }.to raise_error(Exception) }
          it('not run') { expect { provision_more }.to raise_error(NameError) }
          it('not run') { run_shell('puppet module install other-module', expect_failures: true) }
          it('for another system', if: os[:family] == 'redhat') { raise }
        end
    """,
    "units.rb": """
        control 'passed' do
          describe(service('cron')) { it { should be_installed.and be_enabled.and be_running } }
          describe(systemd_service('cron')) { its('params.ActiveState') { should eq 'active' } }
        end
        control 'failed' do
          describe(service('missing')) { it { should be_installed.or be_enabled.or be_running } }
        end
    """,
}


@pytest.fixture(scope="module")
def lab(start_lab):
    return start_lab(LAB, FILES, "test-puppet-verify")


def cases(lab, tests="banner/spec/acceptance"):
    lab.path.write_text(re.sub(r"verify: [^,]+", f"verify: {tests}", lab.path.read_text()))
    done = run_dnsb("test", lab.path, "--reuse", "--json", cwd=lab.path.parent)
    _, *cases = json.loads(done.stdout)["checks"]
    assert cases, done.stdout + done.stderr
    assert done.returncode == int(not all(case["ok"] for case in cases))
    return cases


def test_vox_pupulis_specs_pass_and_then_find_a_run_that_never_settles(lab):
    assert [(case["status"], case["detail"]) for case in cases(lab)] == [("passed", "")] * 4
    edit(lab.path.parent / "banner/manifests/init.pp", "  file {", "  exec { '/bin/date': }\n  file {")
    [failed] = [case for case in cases(lab) if not case["ok"]]
    assert (failed["file"], failed["line"]) == ("banner/spec/acceptance/banner_spec.rb", 3)
    assert "catch_changes exited with 2" in failed["detail"] and "Exec[/bin/date]" in failed["detail"]


def test_litmuss_helpers_give_each_example_the_status_that_it_names(lab):
    found = cases(lab, "litmus/spec/acceptance")
    assert [case["name"] for case in found] == [f"Litmus {case['status']}" for case in found]
    assert len(found) == 8


def test_inspecs_service_asks_systemd(lab):
    found = [(case["name"].split()[0], case["status"]) for case in cases(lab, "units.rb")]
    assert found == [("passed", "passed"), ("passed", "passed"), ("failed", "failed")]
