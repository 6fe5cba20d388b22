"""The facts of Puppet's listed nodes, and the mistakes in them that a build finds."""

import json
import re
from pathlib import Path

import pytest

from dnsb.core.options import Options
from dnsb.core.problems import LabError
from dnsb.images.agents.listed import PLATFORMS, listed_nodes
from dnsb.images.puppet import legacy_facts, listed_facts
from dnsb.images.puppet.code import Code
from dnsb.images.puppet.platforms import platform_facts
from dnsb.images.puppet.remarks import Remarks
from dnsb.interfaces.compiler import Remark
from dnsb.pipeline import compile_lab

LAB = """\
name: listed
inet: 10.130.2.0/24
builds:
  puppet: {{image: puppet, ref: "std:server"}}
  other:
    image: puppet
    ref: std:{role}
    puppet:
      nodes:
        {node}
"""
OLD = {"operatingsystem": "CentOS", "osfamily": "RedHat", "fqdn": "foo.example.com", "puppetversion": "4.0.0"}


@pytest.fixture
def facts(tmp_path):
    def build(node, role="masterless", **files):
        for name, text in files.items():
            (tmp_path / name.replace("_", ".")).write_text(text)
        (tmp_path / "lab.yml").write_text(LAB.format(node=node, role=role))
        compiled = compile_lab(tmp_path / "lab.yml", Options())
        (entry,) = listed_nodes(compiled.lab)
        assert not entry.file or tmp_path / entry.file in compiled.resolved.job.inputs.paths()
        platform = listed_facts.of_platform(entry.platform, entry.file, compiled.resolved.context.inputs)
        return listed_facts.of_node(platform, entry.name, listed_facts.own_facts(entry.settings))

    return build


@pytest.mark.parametrize("name", PLATFORMS)
def test_each_platform_has_both_forms_of_its_facts(name):
    structured = platform_facts(name)
    legacy = legacy_facts.derived(structured)
    assert legacy["operatingsystemmajrelease"] == name.partition("-")[2]
    assert legacy["operatingsystem"].lower().startswith(name.partition("-")[0])
    assert all(re.fullmatch(legacy_facts.PATTERN, fact) for fact in legacy)
    assert not any(re.fullmatch(legacy_facts.PATTERN, fact) for fact in structured)


def test_names_come_from_the_certname(facts):
    web = facts("web.example.test:")
    assert (web["hostname"], web["networking"]["domain"]) == ("web", "example.test")
    assert web["fqdn"] == web["networking"]["fqdn"] == web["clientcert"] == "web.example.test"
    assert "domain" not in facts("web:")
    assert facts("web.a: {facts: {domain: b}}")["networking"]["fqdn"] == "web.b"


def test_each_form_of_a_fact_follows_the_other(facts):
    own = "{osfamily: Suse, os: {release: {full: 8.10}}, memorysize_mb: 2, networking: {ip: ~}}"
    web = facts(f"web: {{facts: {own}}}")
    assert (web["os"]["family"], web["os"]["name"], web["operatingsystemrelease"]) == (
        "Suse",
        "Debian",
        "8.10",
    )
    assert web["memory"]["system"]["total_bytes"] == 2 << 20
    assert "ipaddress" not in web and "ip" not in web["networking"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("old_json", json.dumps({"name": "foo", "values": OLD})),
        ("old_facts", json.dumps(OLD)),
        ("old_yaml", f"--- !ruby/object:Puppet::Node::Facts\nname: foo\nvalues: {json.dumps(OLD)}\n"),
    ],
)
def test_a_platform_may_be_a_file(facts, name, text):
    web = facts(f"web.test: {{platforms: {name.replace('_', '.')}}}", **{name: text})
    assert web["os"] == {"name": "CentOS", "family": "RedHat"}
    assert web["fqdn"] == "web.test" and "puppetversion" not in web


@pytest.mark.parametrize(
    ("node", "said"),
    [
        ("Web:", "lab.yml:10:9: error: a certname must be"),
        ("web: {environment: next}", "has no environment 'next'"),
        ("web: {trusted: {pp_rule: a}}", "knows no certificate extension 'pp_rule'"),
        ("web: {classes: role/web}", "cannot be the name of a class"),
        ("web: {facts: {trusted: {}}}", "'trusted' cannot be a fact"),
        ("web: {facts: {os.family: Suse}}", "a dot in its name"),
        ("web: {facts: {osfamily: Suse, os: {family: RedHat}}}", "'osfamily' and 'os.family' disagree"),
        ("web: {platforms: absent.json}", "no such file"),
        ("web: {platforms: bad.json}", "bad.json:1:2: error: this is not JSON"),
        ("web: {platforms: bad.yml}", "this is not YAML"),
        ("web: {platforms: grains.yml}", "has neither the fact 'os.name'"),
    ],
)
def test_a_mistake_is_found_by_the_build(facts, node, said):
    with pytest.raises(LabError, match=re.escape(said)):
        facts(node, bad_json="{a", bad_yml="a: [", grains_yml="os: Debian")


def test_an_agent_lists_no_nodes(facts):
    with pytest.raises(LabError, match="is for a Puppet server"):
        facts("web:", role="agent")


def test_an_error_in_another_module_is_at_the_users_line_and_names_no_node():
    remarks = Remarks(Code({"production": Path.cwd() / "code"}, {}))
    inner = "/usr/share/puppet/modules/ntp/manifests/init.pp"
    error = {
        "message": f"Evaluation Error: no way (file: {inner}, line: 7, column: 1) on node web",
        "places": [f"{inner}:7", "/etc/puppet/code/environments/production/manifests/site.pp:2"],
    }
    assert remarks.errors({"error": error}, "web") == [
        Remark("no way (in ntp/manifests/init.pp)", "code/manifests/site.pp:2")
    ]
