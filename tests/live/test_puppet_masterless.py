"""`puppet apply` on a node with no server. One lab serves all, and needs no Java."""

import json
import subprocess

import pytest

from dnsb.images.agents.run import run_agent
from dnsb.interfaces.agent import Request
from tests.live import puppet_requests
from tests.live.helpers import container_id, run_dnsb
from tests.live.puppet_requests import FILES, SITE

LAB = """
name: test-puppet-masterless-{series}
inet: 10.127.{series}.0/24
isolated: true
images:
  chosen: {{ref: "puppet:{series}"}}
builds:
  node:
    image: chosen
    ref: std:masterless
    puppet: {{code: code, facts: {{tier: gold}}, classifier: {{"*": [demo::extra]}}}}
checks:
  - {{converge: node}}
  - {{classes: [demo, demo::extra], node: node}}
  - {{order: ["File[/etc/demo]", "File[/etc/demo/served]"], node: node}}
  - {{catalog: "File[/etc/demo/port]", node: node, params: {{content: 80 hello gold}}}}
"""
full = pytest.mark.full


@pytest.fixture(scope="module", params=["7", pytest.param("8", marks=full)])
def lab(request, start_lab):
    lab = start_lab(LAB.format(series=request.param), FILES)
    yield lab
    lab.running.down(volumes=True)


@pytest.fixture
def site(lab):
    """Replaces the main manifest for one test."""

    def write(text):
        (lab.path.parent / SITE).write_text(text)
        lab.update()

    yield write
    write(FILES[SITE])


def run(lab):
    return run_agent(lab.running, lab.running.lab.services["node"], False, Request())


def test_the_checks_pass_with_no_server_and_warnings_are_located(lab):
    tested = run_dnsb("test", "lab.yml", cwd=lab.path.parent, check=True)
    assert "4 checks passed" in tested.stdout
    assert "code/modules/demo/manifests/init.pp:2: warning: careful" in tested.stderr
    assert lab.run("node", "command -v java python3 eyaml").stdout == ""


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("\nfile { '/a' ensure => file }", "site.pp:2:13: Syntax error at 'ensure'"),
        ("exec { '/bin/false': }", "site.pp:1): '/bin/false' returned 1"),
        ("err('bad')", "site.pp:1): bad"),
        ("\n@@file { '/a': }", "site.pp:2:1: exported resources need a PuppetDB"),
        pytest.param("File <<| |>>", "site.pp:1:1: exported resources need a PuppetDB", marks=full),
        pytest.param("puppetdb_query('nodes {}')", "give the lab a 'std:server' and a 'std:db'", marks=full),
        pytest.param("file { '/a': mode => 9 }", "site.pp:1:1: Parameter mode failed", marks=full),
    ],
)
def test_a_mistake_fails_at_its_line(lab, site, code, said):
    before = container_id(lab, "node")
    site(code)
    result = run(lab)
    assert not result.ok and said in result.detail
    assert container_id(lab, "node") == before


def test_a_failed_compile_shows_no_secret(lab, site):
    site("$key = Sensitive('zebra-crossing') fail(\"no ${key.unwrap}\")")
    converged = run_dnsb("converge", lab.path)
    assert converged.returncode == 1 and "no (sensitive)" in converged.stdout + converged.stderr


def test_a_plain_apply_has_the_modules_and_hiera_but_not_the_classifier(lab):
    code = "$role = 'web' include demo notice(defined(Class['demo::extra']))"
    applied = lab.run("node", ["puppet", "apply", "--color=false", "-e", code])
    assert "Scope(Class[main]): false" in applied.output
    assert lab.run("node", "cat /etc/demo/port").stdout == "80 hello gold"


def test_settings_that_replace_the_vendors_file_are_read(lab):
    edit = "cp /etc/puppet/puppet.conf /new; echo 'strict = off' >> /new"
    replace = f"{edit}; mv /new /etc/puppetlabs/puppet/puppet.conf"
    assert lab.run("node", f"{replace}; puppet config print strict").stdout == "off\n"


def test_a_catalog_for_other_facts_leaves_the_node_alone(lab):
    asked = run_dnsb("puppet", "catalog", lab.path, "node", "--fact", "tier=tin", "--json", check=True)
    contents = {each["title"]: each.get("parameters") for each in json.loads(asked.stdout)["resources"]}
    assert contents["/etc/demo/port"]["content"] == "80 hello tin"
    assert "tin" not in lab.run("node", "cat /etc/demo/port").stdout
    refused = run_dnsb("puppet", "catalog", lab.path, "node", "--static")
    assert refused.returncode and "only a server makes static catalogs" in refused.stderr


def test_tags_and_a_manifest(lab):
    puppet_requests.assert_tags(lab, "node")
    puppet_requests.assert_manifest(lab, "node")


def test_lookup(lab):
    puppet_requests.assert_lookup(lab, "node")


def test_diff(lab, site):
    git = ["git", "-C", lab.path.parent, "-c", "user.name=t", "-c", "user.email=t@lab.test"]
    for words in (["init", "-q"], ["add", "lab.yml", "code"], ["commit", "-qm", "first"]):
        subprocess.run([*git, *words], check=True)
    site(FILES[SITE].replace("web", "db"))
    assert "port: 80 -> 1" in run_dnsb("diff", lab.path, "--against", "HEAD").stdout
