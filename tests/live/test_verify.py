"""The `verify` check, with each framework, on a sealed node that has neither Ruby nor Python."""

import json
import os
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.live.helpers import container_id, eventually, run_dnsb

LAB = """
name: test-verify-{release}
inet: 10.126.{release}.0/24
isolated: true
builds:
  pc: {{image: "client:{release}"}}
checks:
"""
SETUP = r"""
mkdir /etc/app && cd /etc/app
printf 'top = one # note\n[web]\nport = 80\ncolour = grün\n' > app.ini
chgrp staff app.ini && chmod 640 app.ini && ln -s app.ini link
echo '@daily root backup' > cron
echo 'PermitRootLogin no' > sshd
printf '#!/bin/sh\npgrep -x perl' > /etc/init.d/app && chmod +x /etc/init.d/app
mkdir -p /etc/rc2.d && ln -s ../init.d/app /etc/rc2.d/S01app
perl -MIO::Socket::INET -e '
    $SIG{PIPE} = "IGNORE";
    $s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8080", Listen => 5);
    exit if fork;
    $answer = "HTTP/1.0 200 OK\r\nX-App: yes\r\n\r\nhello";
    while ($c = $s->accept) { sysread $c, $_, 999; print $c $answer; close $c }
' >/dev/null 2>&1
"""
PASSES = "describe(file('/etc')) { it { should exist } }\n"
# Each of these forbids the same mistake, on its line 3.
FORBIDDING = {
    "profile/controls/app.rb": """\
        control 'app' do
          describe file('/etc/app/app.ini') do
            its('mode') { should cmp '0640' }
          end
        end
    """,
    "spec/web/app_spec.rb": """\
        require 'spec_helper'
        describe file('/etc/app/app.ini') do
          it { should be_mode 640 }
        end
        describe(port(8080)) { it { should be_listening } }
    """,
    "tests/test_app.py": """\
        '''testinfra'''

        def test_mode(host):
            assert host.file("/etc/app/app.ini").mode == 0o640
    """,
    "goss.yaml": """\
        file:
          /etc/app/app.ini:
            mode: "{{.Vars.mode}}"
            exists: true
    """,
}
FILES = {
    **FORBIDDING,
    "profile/inspec.yml": "name: app",
    "spec/spec_helper.rb": """
        require 'serverspec'
        require 'net/ssh'
        set :backend, :ssh
        set :host, ENV.fetch('TARGET_HOST')
    """,
    "tests/conftest.py": """
        import os, pytest, testinfra

        @pytest.fixture
        def host():
            return testinfra.get_host("docker://{KITCHEN_CONTAINER_ID}".format(**os.environ))
    """,
    "inputs.yml": "{filed: 'yes', given: 7}",
}
# Tests with a passing example, or none at all, that must not pass; and what the check says.
NO_PASS = {
    "broken/a.rb": ("describe file('/etc') do", "SyntaxError"),
    "exits/a.rb": ("describe(1) { it { exit 0 } }", "did not come to their end"),
    "library/a.rb": ("require 'train'", "lacks the Ruby library 'train'"),
    "rspec/a.rb": ("control 'a' do RSpec.describe(1) { it {} } end", "only its own 'describe'"),
    "remote/inspec.yml": ("depends: [{name: base, supermarket: a/b}]", "'base', which is not a local path"),
    "empty/inspec.yml": ("name: empty", "has no tests"),
    "windows/inspec.yml": ("supports: [{platform: windows}]", "was skipped, so nothing was checked"),
    "hook/a_spec.rb": ("RSpec.configure { |c| c.after(:suite) { raise 'late' } }", "late"),
    "ends/a_spec.rb": ("describe(1) { it { exit! 0 } }", "did not come to their end"),
    "stops/a_spec.rb": (
        "describe(1) { it { RSpec.world.wants_to_quit = true }; it {} }",
        "stopped before it",
    ),
    "quits/test_a.py": (
        "import pytest\ndef test_a(): pass\ndef test_b(): pytest.exit('stop', 0)",
        "did not run it",
    ),
    "imports/test_a.py": ("import ansible", "No module named 'ansible'"),
    "hosts/test_a.py": (
        "testinfra_hosts = ['ssh://a', 'ssh://b']\ndef test_a(host): pass",
        "ssh://a, ssh://b",
    ),
    "skips/goss.yaml": ("file: {/etc: {exists: true, skip: true}}", "was skipped, so nothing was checked"),
    "typo/goss.yaml": ("file: {/etc: {exists: true, mod: '0755'}}", "mod"),
}
INSPEC = f"""#!{sys.executable}
import json, subprocess, sys
words = sys.argv[1:]
container = next(word for word in words if word.startswith("--target=docker://")).rpartition("/")[2]
mode = subprocess.check_output(["docker", "exec", container, "stat", "-c%a", "/etc/app/app.ini"], text=True)
result = {{"status": "passed" if mode == "640\\n" else "failed", "code_desc": container, "message": mode}}
control = {{"id": "app", "source_location": {{"ref": words[1] + "/controls/app.rb", "line": 1}}}}
report = {{"profiles": [{{"status": "loaded", "controls": [control | {{"results": [result]}}]}}]}}
json.dump(report, open(words[words.index("--reporter") + 1].removeprefix("json:"), "w"))
sys.exit(0 if result["status"] == "passed" else 100)
"""


def fixture_files():
    top = Path(__file__).with_name("verify")
    files = {str(path.relative_to(top)): path.read_bytes() for path in top.rglob("*") if path.is_file()}
    for name, (text, _) in NO_PASS.items():
        folder, is_spec = name.partition("/")[0], name.endswith("_spec.rb")
        files[name] = f"require 'serverspec'\n{PASSES}{text}" if is_spec else text
        if name.endswith(("/a.rb", "inspec.yml")) and folder != "empty":
            files[f"{folder}/controls/0.rb"] = PASSES
    return files | FILES | {"bin/cinc-auditor": INSPEC}


@pytest.fixture(scope="module", params=["12", pytest.param("13", marks=pytest.mark.full)])
def lab(request, start_lab):
    lab = start_lab(LAB.format(release=request.param) + "  - {run: date, node: pc}", fixture_files())
    made = lab.run("pc", SETUP)
    assert made.code == 0, made.output
    yield lab
    lab.running.down(volumes=True)


def verified(lab, *checks, env=None):
    """Each check's result, with its cases."""
    head = lab.path.read_text().partition("checks:")[0]
    lab.path.write_text(f"{head}checks:\n" + "".join(f"  - {{{check}, node: pc}}\n" for check in checks))
    done = run_dnsb("test", lab.path, "--reuse", "--json", cwd=lab.path.parent, env=env)
    results = []
    for entry in json.loads(done.stdout)["checks"]:
        if "status" in entry:
            results[-1]["cases"].append(entry)
        else:
            results.append(entry | {"cases": []})
    assert len(results) == len(checks), done.stderr
    return results


@pytest.fixture
def mistake(lab):
    yield lambda: lab.run("pc", "chmod 666 /etc/app/app.ini")
    lab.run("pc", "chmod 640 /etc/app/app.ini")


def test_each_framework_passes_and_then_finds_a_mistake_at_its_line(lab, mistake):
    look = "dpkg -l; ls -A /run /tmp /var/tmp /root"
    before = lab.run("pc", look).stdout
    check = "verify: [profile, spec, tests, goss.yaml], inputs: {mode: '0640'}"
    [result] = verified(lab, check)
    assert (result["ok"], [case["status"] for case in result["cases"]]) == (True, ["passed"] * 6), result
    mistake()
    [result] = verified(lab, check)
    failed = [(case["file"], case["line"]) for case in result["cases"] if case["status"] == "failed"]
    assert (result["ok"], failed) == (False, [(name, 3) for name in FORBIDDING])
    assert lab.run("pc", look).stdout == before


def test_the_adapter_gives_each_test_the_status_that_its_control_names(lab):
    [result] = verified(lab, "verify: test/integration/default, inputs: {given: 8}, input_files: inputs.yml")
    assert [case for case in result["cases"] if not case["name"].startswith(f"{case['status']}: ")] == []
    counts = Counter(case["status"] for case in result["cases"])
    assert counts == {"passed": 66, "failed": 24, "skipped": 3, "not run": 9}
    lacks = " ".join(case["detail"] for case in result["cases"] if case["status"] == "not run")
    named = ("selinux", "immutable?", "selinux_label", ".with", "service", "unset", "aws_s3_bucket", "docker")
    assert [name for name in named if f"'{name}'" not in lacks] == []
    assert all(case["file"].startswith("test/integration/") for case in result["cases"])


def test_controls_can_be_chosen(lab):
    check = "verify: test/integration/default, controls: "
    chosen, unknown = verified(
        lab, check + "['passed: cmp', '/^passed: one/']", check + "['passed: cmp', cpm]"
    )
    assert (chosen["ok"], len(chosen["cases"])) == (True, 9)
    assert (unknown["ok"], unknown["detail"]) == (False, "pc: no control is named 'cpm'")


def test_what_checked_less_than_it_should_is_no_pass(lab):
    results = verified(lab, *(f"verify: {name.partition('/')[0]}" for name in NO_PASS))
    for (name, (_, said)), result in zip(NO_PASS.items(), results, strict=True):
        assert not result["ok"] and said in result["detail"], (name, result)


def test_tests_that_outlast_the_timeout_are_ended_and_cleared_away(lab):
    (lab.path.parent / "slow.rb").write_text(
        "describe(command('sleep 777')) { its('stdout') { should eq '' } }"
    )
    [result] = verified(lab, "verify: slow.rb, timeout: 3")
    assert not result["ok"] and "'timeout' gives them more time" in result["detail"]
    eventually(lambda: lab.run("pc", "pgrep -f 'sleep 77[7]'; ls -d /run/.dnsb-*").stdout, "")


def test_the_users_own_inspec_is_run_against_the_container(lab, mistake):
    """With a stand-in, since InSpec is in no package source that these tests use."""
    env = {"PATH": f"{lab.path.parent}/bin:{os.environ['PATH']}"}
    [result] = verified(lab, "verify: profile, with: inspec", env=env)
    [case] = result["cases"]
    assert (result["ok"], case["name"]) == (True, f"app > {container_id(lab, 'pc')}")
    assert (case["file"], case["line"]) == ("profile/controls/app.rb", 1)
    mistake()
    [result] = verified(lab, "verify: profile, with: inspec", env=env)
    assert (result["ok"], result["cases"][0]["detail"]) == (False, "666")
