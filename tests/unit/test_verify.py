"""The `verify` check without Docker: what it finds at a path, what it sends, and its verdict."""

import json
import subprocess
from pathlib import Path

import pytest

from dnsb.builder import build_lab
from dnsb.checks.verify.check import faults
from dnsb.checks.verify.documents import goss_line
from dnsb.checks.verify.own_inspec import run_own_inspec
from dnsb.checks.verify.runs import Settings, SuiteResult, shortened
from dnsb.checks.verify.suites import VerifySuite, find_suites
from dnsb.core.events import Case
from dnsb.core.inputs import Inputs
from dnsb.core.options import Options
from dnsb.core.problems import LabError
from dnsb.core.secrets import SECRETS
from dnsb.core.values import Text
from dnsb.diff.checkout import Checkout
from dnsb.diff.git import Repository
from dnsb.pipeline import compile_lab
from dnsb.runtime.base import Instance
from dnsb.runtime.watch import Watcher
from tests.live.diff_lab import Checkout as DiffCheckout

CONTROL = "control 'a' do\n  describe(file('/')) { it { should exist } }\nend\n"
SPEC = "describe(file('/')) { it { should exist } }\n"
GOSS = "file: {/etc: {exists: true}}\n"
PROFILE = {"p/inspec.yml": "name: p", "p/controls/a.rb": CONTROL}


def lab(check, more=""):
    return f"builds: {{pc: {{image: client}}}}\nchecks:\n  - {{{check}, node: pc}}\n{more}"


@pytest.fixture
def suites(write_lab, tmp_path):
    def find(files, *paths):
        write_lab("builds: {}", files)
        return find_suites([Text.at(path, None) for path in paths], Inputs(tmp_path))

    return find


def relative(paths):
    return sorted(str(Path(path).relative_to(Path.cwd())) for path in paths if not str(path).endswith("/"))


@pytest.mark.parametrize(
    ("files", "path", "found"),
    [
        (PROFILE, "p", [("inspec", ["p"])]),
        (PROFILE, "p/inspec.yml", [("inspec", ["p"])]),
        (PROFILE, "p/controls/a.rb", [("inspec", ["p/controls/a.rb"])]),
        ({"t/a_spec.rb": SPEC}, "t", [("inspec", ["t/a_spec.rb"])]),
        ({"t/a_spec.rb": f"require 'serverspec'\n{SPEC}"}, "t", [("rspec", ["t/a_spec.rb"])]),
        ({"spec/spec_helper.rb": "", "spec/w/a_spec.rb": SPEC}, "spec/w", [("rspec", ["spec/w/a_spec.rb"])]),
        ({"t/test_a.py": "", "t/helper.py": ""}, "t", [("testinfra", ["t/test_a.py"])]),
        ({"web.yml": GOSS}, "web.yml", [("goss", ["web.yml"])]),
        (
            {"t/goss.yaml": "gossfile:\n  goss.d/*.yaml: {}", "t/goss.d/a.yaml": GOSS, "t/goss_b.yaml": GOSS},
            "t",
            [("goss", ["t/goss.yaml"]), ("goss", ["t/goss_b.yaml"])],
        ),
        (
            {"t/inspec/a.rb": SPEC, "t/serverspec/b_spec.rb": "require 'serverspec'", "t/bats/c.bats": ""},
            "t",
            [
                ("inspec", ["t/inspec/a.rb"]),
                ("rspec", ["t/serverspec/b_spec.rb"]),
                ("bats", ["t/bats/c.bats"]),
            ],
        ),
    ],
)
def test_the_framework_is_told_by_the_files(suites, files, path, found):
    assert [(suite.framework, relative(suite.paths)) for suite in suites(files, path)] == found


def test_specs_of_one_module_run_together_with_the_files_that_they_name(suites):
    sent = {
        "m/spec/acceptance/a_spec.rb": "require_relative '../../util/x'",
        "m/spec/acceptance/tests/b_spec.rb": "File.read('data.txt')",
        **dict.fromkeys(["m/util/x.rb", "m/data.txt", "m/examples/a.pp", "m/spec/fixtures/cert.pem"], ""),
    }
    left = dict.fromkeys(["m/private.key", "m/vendor/big", "m/spec/fixtures/modules/stdlib/a.pp"], "")
    [suite] = suites(sent | left, "m/spec/acceptance/a_spec.rb", "m/spec/acceptance/tests/b_spec.rb")
    assert (suite.root.name, len(suite.paths), relative(suite.files)) == ("m", 2, sorted(sent))


@pytest.mark.parametrize(("path", "from_root"), [("../share", False), ("test/share", True)])
def test_a_dependency_is_found_from_the_profile_or_from_the_projects_top(suites, path, from_root):
    files = {
        "f/test/a/inspec.yml": f"depends:\n  - {{name: s, path: {path}}}\n  - {{name: far, git: x}}",
        "f/test/share/inspec.yml": "name: <%= 'share' %>",
    }
    [suite] = suites(files | {"f/test/pillar.sls": ""}, "f/test/a")
    assert relative(suite.profiles) == ["f/test/a", "f/test/share"]
    assert (suite.root.name, suite.depends_from_root) == ("f", from_root)
    assert [(name.split("'")[1], pos.line) for name, pos in suite.lacks] == [("far", 3)]
    assert not from_root or relative(suite.files) == sorted(files)


def test_an_edit_to_a_test_is_a_change_to_the_lab(write_lab):
    path = write_lab(lab("verify: p"), PROFILE)
    watcher = Watcher(path, build_lab(path).inputs)
    assert build_lab(path).compiled is None and not watcher.changed()
    before = (path.parent / "output/demo/_checks.sum").read_text()
    (path.parent / "p/controls/b.rb").write_text(CONTROL)
    assert watcher.changed() and build_lab(path).compiled
    assert (path.parent / "output/demo/_checks.sum").read_text() != before


def test_the_tests_of_an_earlier_commit_are_not_looked_for(write_lab, tmp_path_factory):
    path = write_lab(lab("verify: p"))
    DiffCheckout(path)
    write_lab(lab("verify: p"), PROFILE)
    repository = Repository.around(path.parent)
    subprocess.run(["git", "add", "p"], check=True)
    then = Checkout(repository, "main", tmp_path_factory.mktemp("commit"), path.parent)
    old = then.fill(repository.commit("main"), path, [])
    assert compile_lab(old, Options(workdir=then.root, inputs=then)).output.wanted.tools == {}


def test_only_the_tools_in_use_are_built_and_from_the_labs_mirror(compile_text):
    more = "  - {verify: goss.yaml, node: pc}\nmirror: {apt: 'http://mirror.test'}"
    output = compile_text(lab("verify: p, with: inspec", more), PROFILE | {"goss.yaml": GOSS}).output
    assert list(output.wanted.tools) == ["goss"] and output.wanted.tools["goss"] in output.wanted.images
    [dockerfile] = [file for name, file in output.files.items() if Path(name).match("goss-*/Dockerfile")]
    assert b"http://mirror.test" in dockerfile.data


def test_a_secret_among_the_inputs_is_hidden(write_lab):
    path = write_lab(lab("verify: p, input_files: in.yml"), PROFILE | {"in.yml": "db_password: tr0ub4dor-3"})
    build_lab(path, Options())
    assert "tr0ub4" not in shortened(f"{'x' * 140}tr0ub4dor-3{'x' * 300}") + SECRETS.hide("tr0ub4dor-3")


def result(*statuses, **more):
    return SuiteResult([Case("pc", "a", status) for status in statuses], **more)


@pytest.mark.parametrize(
    ("results", "controls", "said"),
    [
        ([result("passed", "skipped")], [], []),
        ([result("passed"), result()], [], ["p has no tests for this node"]),
        ([result("skipped")], [], ["every test of p was skipped, so nothing was checked"]),
        ([result("passed", fault="it ended")], [], ["p: it ended"]),
        ([result("passed", chosen=["a"]), result()], ["a"], []),
        ([result("passed", chosen=["a"])], ["a", "b"], ["no control is named 'b'"]),
    ],
)
def test_what_fails_a_node_though_no_case_has_failed(results, controls, said):
    suite = VerifySuite("inspec", Path(), [], {}, "p")
    assert list(faults([suite] * len(results), results, controls)) == said


@pytest.mark.parametrize(
    ("test", "line"),
    [
        (("service", "web", "running"), 5),
        (("user", "web", "exists"), 7),
        (("user", "web", "uid"), 7),
        (("user", "jo", "uid"), None),
    ],
)
def test_a_goss_test_is_found_at_its_line(test, line):
    text = "package:\n  web: {}\nservice:\n  'web':\n    running: true\nuser:\n  web: {exists: true}"
    assert goss_line(text, *test) == line


class Container:
    """As much of a running lab as the user's own InSpec needs."""

    runtime = property(lambda self: self)

    def route(self, instance):
        return []

    def running(self, node):
        return Instance("abc", "demo-pc", node, "running")


@pytest.mark.parametrize(
    ("status", "code", "is_whole"),
    [
        ("passed", 0, True),
        ("skipped", 101, True),
        ("failed", 100, True),
        ("passed", 100, False),
        ("passed", 1, False),
        (None, 0, False),
    ],
)
def test_the_report_and_the_status_of_the_users_inspec_must_agree(
    suites, monkeypatch, status, code, is_whole
):
    report = json.dumps({"profiles": [{"controls": [{"id": "a", "results": [{"status": status}]}]}]})
    report = report if status else "a licence is needed"
    script = f"""#!/bin/sh
        echo "$@" > arguments
        for word; do case $word in json:*) echo '{report}' > ${{word#json:}}; esac; done
        exit {code}
    """
    [suite] = suites(PROFILE | {"bin/inspec": script}, "p")
    monkeypatch.setenv("PATH", str(Path("bin").absolute()))
    done = run_own_inspec(Container(), "pc", suite, Settings({"a": 1}, [], ["a"], 30))
    assert (not done.fault, [case.status for case in done.cases]) == (is_whole, [status] if status else [])
    words = Path("arguments").read_text().split()
    assert {"--target=docker://abc", "--input-file"} < set(words) and words[-2:] == ["--controls", "a"]


def test_without_an_inspec_of_the_users_the_check_says_so(suites, monkeypatch):
    [suite] = suites(PROFILE, "p")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(LabError, match="neither 'inspec' nor 'cinc-auditor'"):
        run_own_inspec(Container(), "pc", suite, Settings({}, [], [], 30))
