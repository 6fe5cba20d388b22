"""What `compile`, the checks and `diff` make of listed nodes, whatever compiles them."""

import json
from itertools import count
from xml.etree import ElementTree

import pytest
import yaml

from dnsb import images
from dnsb.interfaces.compiler import Catalog, CodeItem, Compiler, Remark
from tests.live.diff_lab import Checkout
from tests.unit.fake_runtime import FakeRuntime

LAB = """
builds:
  salt:
    image: salt
    ref: std:master
    salt:
      states: ./states
      platforms: [debian-12, rocky-9]
      nodes:
        web1:
        web2: {}
        db1: {platforms: windows-2022}
  real: {image: salt, ref: std:minion}
"""
WEB = {"resources": {"pkg[web]": {"version": 1}}, "plugins": {"Plugin[_states/a.py]": {"content": "a"}}}


class Answers(Compiler):
    """Answers with what `answers.yml` of each revision says, by label, by platform, or else for '*'."""

    def __init__(self):
        self.asked, self.clock = [], count(1000)

    def compile_listed(self, revision, server, nodes, in_full):
        self.asked.append([node.label for node in nodes])
        for node in nodes:
            text = self._read(revision).replace("NOW", str(next(self.clock))).replace("NODE", node.name)
            answers = yaml.safe_load(text)
            said = answers.get(node.label) or answers.get(node.platform) or answers["*"]
            remarks = {
                key: [Remark(*x) for x in said.get(key, ())] for key in ("errors", "faults", "warnings")
            }
            yield Catalog(**{"resources": {}, "size": 3, **said, **remarks})

    def holds_code(self, service):
        return "master" in service.roles

    def code(self, revision, server):
        return {name: CodeItem("SLS", name, f"states/{name}.sls") for name in ("web", "old")}

    def unreached(self, revision, server, reached):
        return yaml.safe_load(self._read(revision)).get("unreached", {})

    def _read(self, revision):
        return (revision.context.inputs.root / "answers.yml").read_text()


@pytest.fixture
def site(write_lab, monkeypatch):
    compiler, runtime = Answers(), FakeRuntime()
    monkeypatch.setattr(images.software("salt"), "compiler", compiler)
    monkeypatch.setattr("dnsb.targets.engines.connect", runtime.connect)

    def write(answers, checks=""):
        return write_lab(LAB + checks, {"states/top.sls": "{}", "answers.yml": yaml.safe_dump(answers)})

    write.compiler, write.runtime = compiler, runtime
    return write


BROKEN = {
    "*": {"warnings": [["asks the container", "a.sls:1"]]},
    "rocky-9": {"errors": [["no package for 'NODE'", "web.sls:4"]]},
    "db1@windows-2022": {"faults": [["a cycle", "db.sls:2"]]},
}


def test_a_table_with_equal_errors_folded(site, cli):
    status, out, _ = cli("compile", site(BROKEN))
    assert (status, out.splitlines()) == (
        1,
        [
            "NODE  debian-12          rocky-9  windows-2022",
            "web1  ok (3, 1 warning)  FAIL     -",
            "web2  ok (3, 1 warning)  FAIL     -",
            "db1   -                  -        FAIL",
            "",
            "warning on *@debian-12:",
            "  a.sls:1: asks the container",
            "",
            "error on *@rocky-9:",
            "  web.sls:4: no package for 'web1'",
            "error on db1@windows-2022:",
            "  db.sls:2: a cycle",
            "",
            "2 of 5 compiles passed",
        ],
    )


def test_json_and_junit_have_an_entry_for_each(site, cli, tmp_path):
    status, out, _ = cli("compile", site(BROKEN), "web1", "--json", "--junit=j.xml", "--html=page.html")
    first, second = json.loads(out)
    assert (status, second["detail"]) == (1, "web.sls:4: no package for 'web1'")
    warnings = ["a.sls:1: asks the container"]
    assert first == {
        "node": "web1",
        "platform": "debian-12",
        "ok": True,
        "resources": 3,
        "warnings": warnings,
        "detail": "",
    }
    cases = ElementTree.parse(tmp_path / "j.xml").iter("testcase")
    assert [(case.get("name"), case.get("line"), case.find("failure") is None) for case in cases] == [
        ("web1@debian-12", None, True),
        ("web1@rocky-9", "4", False),
    ]
    assert ">FAIL</td>" in (tmp_path / "page.html").read_text()


def test_a_nodes_name_is_no_secret(site, cli):
    lab = site({"*": {"size": 1}}, "vars: {password: webserver1}")
    lab.write_text(lab.read_text().replace("web1:", "webserver1:"))
    assert "webserver1  ok (1)" in cli("compile", lab)[1]


def test_strict_fails_on_a_warning(site, cli, tmp_path):
    lab = site(BROKEN)
    assert cli("compile", lab, "*@debian-12")[0] == 0
    status, out, _ = cli("compile", lab, "*@debian-12", "--strict", "--junit=j.xml")
    assert (status, "--strict" in out) == (1, True)
    assert ElementTree.parse(tmp_path / "j.xml").getroot().get("failures") == "1"


def test_checks_on_listed_nodes_start_nothing_and_share_their_compiles(site, cli):
    checks = """checks:
  - {compile: "web*"}
  - {classes: [web], node: web1}
  - {classes: [web], node: "db1@*"}
"""
    answers = {"*": {"classes": {"base": ["web"]}}, "windows-2022": {"classes": {"base": ["db"]}}}
    status, out, _ = cli("test", site(answers, checks), "--json")
    results = json.loads(out)["checks"]
    assert (status, [result["ok"] for result in results]) == (1, [True, True, False])
    assert results[2]["detail"] == "db1@windows-2022: expected [web], got [db] in base"
    assert (len(results[0]["compiles"]), len(site.compiler.asked), site.runtime.calls) == (4, 2, [])


def test_coverage_lists_what_no_node_has_reached(site, cli):
    lab = site({"*": {"reached": ["web"]}}, 'checks: [{compile: "*"}]')
    assert cli("compile", lab, "--coverage")[1].splitlines()[-1] == "  SLS old (states/old.sls)"
    unreached = json.loads(cli("test", lab, "--coverage", "--json")[1])["unreached"]
    assert unreached == [{"kind": "SLS", "name": "old", "place": "states/old.sls"}]


def diff(cli, checkout, answers, *words):
    checkout.write("answers.yml", yaml.safe_dump(answers))
    return cli("diff", checkout.lab, "web*", *words, "--against=main", "--exit-code")


def test_a_diff_folds_the_nodes_and_starts_nothing(site, cli):
    changed = WEB | {"resources": {"pkg[web]": {"version": 2}}}
    status, out, _ = diff(cli, Checkout(site({"*": WEB})), {"*": WEB, "rocky-9": changed})
    assert (status, site.runtime.calls) == (1, [])
    assert out.startswith("web1@rocky-9, web2@rocky-9: 1 changed\n~ pkg[web]\n    version: 1 -> 2\n")
    assert "2 of 4 nodes differ" in out


def test_what_main_has_gained_since_is_not_the_branchs(site, cli):
    checkout = Checkout(site({"*": WEB}))
    checkout.git("branch", "topic")
    checkout.edit("answers.yml", "version: 1", "version: 2")
    checkout.git("commit", "--all", "--message=second")
    checkout.git("checkout", "topic")
    status, out, _ = diff(cli, checkout, {"*": WEB})
    assert (status, "from main (merge base " in out) == (0, True)
    assert diff(cli, checkout, {"*": WEB}, "--no-merge-base")[0] == 1


def test_noise_is_left_out_with_a_note(site, cli):
    noisy = {"*": {"resources": {"file[a]": {"contents": "made at NOW", "mode": 1}}}}
    checkout = Checkout(site(noisy))
    status, _, err = diff(cli, checkout, noisy)
    assert (status, "two compiles of the same code is left out: file[a]" in err) == (0, True)
    noisy["*"]["resources"]["file[a]"]["mode"] = 2
    changed = json.loads(diff(cli, checkout, noisy, "--json")[1])["web1@rocky-9"]["changed"]
    assert changed == {"file[a]": {"mode": {"from": 1, "to": 2}}}


@pytest.mark.parametrize(("pattern", "status"), [("pkg[web]", 0), ("web", 0), ("pkg[*]", 0), ("pkg[db]", 1)])
def test_ignore_leaves_a_resource_out(site, cli, pattern, status):
    changed = {"*": WEB | {"resources": {"pkg[web]": {"version": 2}}}}
    done = diff(cli, Checkout(site({"*": WEB})), changed, "--ignore", pattern)
    assert (done[0], "left out by --ignore: pkg[web]" in done[2]) == (status, not status)


def test_code_whose_effect_is_unknown_is_a_difference(site, cli):
    checkout = Checkout(site({"*": WEB}))
    plugins = {"Plugin[_states/a.py]": {"content": "b"}}
    answers = {"*": WEB | {"plugins": plugins}, "unreached": {"File[react.sls]": {}}}
    status, out, err = diff(cli, checkout, answers, "salt", "--json")
    nodes = json.loads(out)
    assert (status, nodes["salt"]["added"]) == (1, ["File[react.sls]"])
    assert list(nodes["web1@debian-12"]["changed"]) == list(plugins)
    assert "no compile or answer shows the effect" in err


def test_a_new_fault_fails_a_diff_and_one_that_has_only_moved_does_not(site, cli):
    checkout = Checkout(site({"*": WEB | {"faults": [["a cycle", "a.sls:1"]]}}))
    assert diff(cli, checkout, {"*": WEB | {"faults": [["a cycle", "a.sls:5"]]}})[0] == 0
    status, _, err = diff(cli, checkout, {"*": WEB | {"faults": [["no such source", "a.sls:5"]]}})
    assert (status, "a.sls:5: no such source" in err) == (2, True)
