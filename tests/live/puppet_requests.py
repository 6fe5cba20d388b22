"""Tags, a manifest, debug output and lookups, which must work alike with a server and without one."""

import json

from dnsb.images.agents.run import run_agent
from dnsb.interfaces.agent import ManifestCode, Request
from tests.live.helpers import run_dnsb

SITE = "code/manifests/site.pp"
DEMO = "code/modules/demo"
FILES = {
    SITE: "node default { $role = 'web' include demo }\n",
    "code/hiera.yaml": """\
        version: 5
        hierarchy:
          - {name: node, path: "nodes/%{trusted.certname}.yaml"}
          - {name: role, path: "roles/%{role}.yaml"}
          - {name: common, path: common.yaml}
    """,
    "code/data/roles/web.yaml": "names: [a]\ndemo::port: 80\n",
    "code/data/common.yaml": """\
        demo::port: 1
        names: [b]
        login: quietly-kept
        lookup_options: {names: {merge: unique}, login: {convert_to: Sensitive}}
    """,
    f"{DEMO}/manifests/init.pp": """\
        class demo ($port) {
          warning('careful')
          file { '/etc/demo/served': source => 'puppet:///modules/demo/served', tag => 'first' }
          file { '/etc/demo': ensure => directory, tag => 'first' }
          file { '/etc/demo/port': content => "${port} ${facts['greeting']} ${facts['tier']}" }
        }
    """,
    f"{DEMO}/manifests/extra.pp": "class demo::extra { file { '/etc/extra': ensure => file } }\n",
    f"{DEMO}/files/served": "served\n",
    f"{DEMO}/lib/facter/greeting.rb": "Facter.add(:greeting) { setcode { 'hello' } }\n",
}


def _run(lab, node, **asked):
    return run_agent(lab.running, lab.running.lab.services[node], False, Request(**asked))


def assert_tags(lab, node):
    lab.run(node, "rm -rf /etc/demo")
    run = _run(lab, node, tags=["first"], verbose=True)
    assert (run.ok, run.total, list(run.skipped)) == (True, 2, [])
    assert "Debug: " in run.log
    assert lab.run(node, "ls /etc/demo").stdout == "served\n"
    run = _run(lab, node, tags=["first", "frist"])
    assert not run.ok and "no resource has the tag 'frist'" in run.detail and not run.log


def assert_manifest(lab, node):
    lab.run(node, "rm -f /etc/extra /etc/demo/port")
    run = _run(lab, node, manifest=ManifestCode("$role = 'db' include demo"))
    assert run.ok, run.detail
    assert lab.run(node, "cat /etc/demo/port; ls /etc/extra").stdout == "1 hello gold"
    run = _run(lab, node, manifest=ManifestCode("\nexec { '/bin/false': }", "examples/a.pp"))
    assert not run.ok and "Exec[/bin/false] failed (examples/a.pp:2)" in run.detail
    run = _run(lab, node, manifest=ManifestCode("include nothing"), verbose=True)
    assert not run.ok and "<manifest>:1:1: Could not find class" in run.detail and "Debug: " in run.log


def assert_lookup(lab, node):
    def lookup(*words):
        return run_dnsb("puppet", "lookup", "lab.yml", node, *words, cwd=lab.path.parent)

    answer = json.loads(lookup("names", "--json").stdout)
    assert answer["value"] == ["a", "b"]
    sources = [(source["file"], source["line"]) for source in answer["sources"]]
    assert sources == [("code/data/roles/web.yaml", 1), ("code/data/common.yaml", 2)]
    shown = lookup("login").stdout
    assert "code/data/common.yaml:3" in shown and "quietly-kept" not in shown
    missing = lookup("demo::prot")
    assert missing.returncode == 1 and f"no such file  code/data/nodes/{node}.yaml" in missing.stderr
