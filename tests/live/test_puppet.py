"""One real Puppet server and two agents. A start is costly, so all cases share them."""

import json
from hashlib import md5, sha256

import pytest

from dnsb.checks.steps import check_steps, run_steps
from dnsb.core.problems import LabError
from dnsb.images.puppet.client import CatalogQuery
from dnsb.images.puppet.facts import document
from dnsb.images.puppet.node import find_node
from tests.live import puppet_lab
from tests.live.helpers import run_dnsb
from tests.live.puppet_lab import DEMO, MOTTO, SITE, ask

LAB = f"""
name: test-puppet
inet: 10.84.10.0/24
isolated: true
include: resource:/includes/puppet.yml
builds:
  puppet:
    puppet:
      code: {{production: production, canary: canary}}
      modules: shared
      classifier: classify
      static_catalogs: true
  one: {{ref: agent, puppet: {{facts: {{motto: "{MOTTO}"}}}}}}
  two: {{ref: agent, puppet: {{trusted: {{pp_role: "mail é", 1.3.6.1.4.1.34380.1.2.7: seven}}}}}}
"""
FACT = "shared/tier/lib/facter/oops.rb"
FILES = {
    **puppet_lab.FILES,
    "canary/manifests/site.pp": "notify { 'facts': message => 'canary' } notify { 'new': }",
    "shared/tier/manifests/init.pp": 'class tier (Integer $size) { notify { "tier ${size} ${::zone}": } }',
    FACT: "Facter.add(:oops) { setcode { 'sound' } }",
    "classify": """\
        #!/usr/bin/env python3
        import sys, yaml
        if sys.argv[1] == "guest-crash":
            sys.exit("the inventory is down")
        answer = {"classes": {"tier": {"size": 3}}, "environment": "canary", "parameters": {"zone": "east"}}
        print(yaml.safe_dump(answer if sys.argv[1] == "guest-pinned" else {"classes": []}))
    """,
}
CORE_TYPES = """
cron { 'tick': command => '/bin/true', minute => 5 }
host { 'db': ip => '10.0.0.9', target => '/tmp/hosts' }
sshkey { 'db': type => 'ssh-rsa', key => 'AAAA' }
mount { '/mnt/x': ensure => defined, device => 'tmpfs', fstype => 'tmpfs', options => 'defaults' }
augeas { 'size': incl => '/etc/default/lab', lens => 'Shellvars.lns', changes => 'set SIZE 3' }
$given = $trusted['extensions']
file { '/tmp/trusted': content => "${given['pp_role']}/${given['1.3.6.1.4.1.34380.1.2.7']}" }
$header = "### BEGIN INIT INFO\\n# Provides: beat\\n# Default-Start: 2 3 4 5\\n# Default-Stop: 0 1 6"
file { '/etc/init.d/beat': mode => '0755', content => "#!/bin/sh\\n${header}\\n### END INIT INFO\\n" }
-> service { 'beat': enable => true }
"""
FAILING = """\
exec { 'migrate': command => '/bin/ls /no-schema' }
-> notify { ['a', 'b']: }
package { 'left': provider => rpm }
"""


@pytest.fixture(scope="module")
def lab(start_lab):
    return start_lab(LAB, FILES)


@pytest.fixture
def write(lab):
    """Changes a file of the lab for one test."""
    before = {}

    def write(name, text):
        path = lab.path.parent / name
        before.setdefault(path, path.read_text())
        path.write_text(text)

    yield write
    for path, text in before.items():
        path.write_text(text)
    lab.update()


def parameters(catalog):
    return {f"{r['type']}[{r['title']}]": r.get("parameters") for r in catalog["resources"]}


def message(lab, *args):
    return parameters(ask("puppet", "catalog", lab.path, *args))["Notify[facts]"]["message"]


def failure(lab, question, *args):
    done = run_dnsb("puppet", question, "lab.yml", *args, cwd=lab.path.parent)
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr


def test_before_any_run_a_catalog_uses_the_agents_own_facts_and_stores_none(lab):
    node = find_node(lab.running, "one")
    assert parameters(node.catalog())["File[/etc/motd]"]["content"] == f"first {MOTTO}"
    assert node.server.stored_facts("one") is None


def test_two_agents_converge_and_then_change_nothing(lab):
    puppet_lab.assert_converges(lab)


def test_that_holds_after_recreation(lab):
    puppet_lab.assert_converges_after_recreation(lab)


def test_a_manifest_edit_needs_no_restart(lab):
    puppet_lab.assert_edit_needs_no_restart(lab)


def test_post_and_get_give_the_same_catalog(lab):
    post, get = (ask("puppet", "catalog", lab.path, "one", "--method", method) for method in ("POST", "GET"))
    assert (post["resources"], post["edges"]) == (get["resources"], get["edges"])
    assert parameters(get)["File[/etc/motd]"]["content"].endswith(MOTTO)
    log = lab.run("puppet", "cat /var/log/puppetserver/puppetserver-access.log").stdout
    assert "GET /puppet/v3/catalog/one?" in log


def test_a_static_catalog_has_checksums_and_a_code_id_that_follows_the_code(lab, write):
    files = lab.path.parent / DEMO / "files"
    catalog = ask("puppet", "catalog", lab.path, "two", "--static", "--job-id", "7")
    checksum = catalog["metadata"]["/etc/ticker"]["checksum"]["value"]
    assert checksum == "{sha256}" + sha256((files / "ticker.conf").read_bytes()).hexdigest()

    node = find_node(lab.running, "two")
    by_md5 = node.catalog(query=CatalogQuery(static=True, checksum_types=["nonsense", "md5", "sha256"]))
    entries = by_md5["recursive_metadata"]["/tmp/src"]["puppet:///modules/demo/src"]
    assert {e["relative_path"]: e["checksum"]["value"] for e in entries if e["type"] == "file"} == {
        name: "{md5}" + md5((files / "src" / name).read_bytes()).hexdigest()
        for name in ("DEBIAN/control", "etc/init.d/ticker")
    }
    assert by_md5["code_id"] == catalog["code_id"]

    write(f"{DEMO}/files/ticker.conf", "interval = 2\n")
    code_id = ask("puppet", "catalog", lab.path, "two", "--static")["code_id"]
    assert code_id not in (None, catalog["code_id"])
    assert ask("converge", lab.path, "two")["two"]["ok"]
    assert lab.run("two", "cat /etc/ticker").stdout == "interval = 2\n"
    log = lab.run("puppet", "grep static_file_content /var/log/puppetserver/puppetserver-access.log").stdout
    assert f"modules/demo/files/ticker.conf?environment=production&code_id={code_id}" in log


def test_uploaded_facts_show_in_the_next_catalog_and_outlast_a_what_if(lab, tmp_path):
    values = {"motto": MOTTO, "os": {"family": "Debian", "name": "Debian"}}
    (tmp_path / "facts.json").write_text(json.dumps(values))
    stored = ask("puppet", "facts", lab.path, "guest.example", "--put", tmp_path / "facts.json")
    assert (stored["name"], stored["values"]) == ("guest.example", values)
    assert message(lab, "guest.example") == ["guest.example", MOTTO, values["os"]]

    what_if = message(lab, "guest.example", "--fact", "os.family=RedHat", "--fact", f"motto=={MOTTO}")
    assert what_if[1:] == [f"={MOTTO}", {"family": "RedHat", "name": "Debian"}]
    assert ask("puppet", "facts", lab.path, "guest.example") == stored


def test_the_classifier_gives_parameters_and_an_environment(lab):
    node = find_node(lab.running, "guest-pinned")
    catalog = node.catalog()
    assert catalog["environment"] == "canary"
    assert "Notify[tier 3 east]" in parameters(catalog)
    assert catalog["code_id"] == lab.run("puppet", "puppet-code-id canary").stdout.strip()


def test_diff_compares_environments_even_for_a_node_that_the_classifier_pins(lab):
    found = ask("puppet", "diff", lab.path, "guest-pinned", "--from", "production", "--to", "canary")
    assert found == {
        "added": ["Notify[new]"],
        "removed": ["Node[__node_regexp__guest]"],
        "changed": {"Notify[facts]": {"message": {"from": ["guest-pinned", None, None], "to": "canary"}}},
    }


def test_a_catalog_prints_with_the_users_paths_and_draws(lab):
    done = run_dnsb(
        "puppet", "catalog", "lab.yml", "one", "--graph", "one.dot", cwd=lab.path.parent, check=True
    )
    assert f'Service[ticker]  # {DEMO}/manifests/init.pp:3\n    ensure => "running"\n' in done.stdout
    assert '"Package[ticker]" -> "Service[ticker]"' in (lab.path.parent / "one.dot").read_text()


@pytest.mark.parametrize(
    ("name", "facts_of", "query", "expected"),
    [
        ("one", "two", CatalogQuery(), "the facts are those of 'two', but the catalog is for 'one'"),
        ("stranger", "stranger", CatalogQuery(), "no 'node' block in the manifests matches 'stranger'"),
        ("one", "one", CatalogQuery("canery"), "no environment 'canery'\n   hint: did you mean 'canary'?"),
        (
            "one",
            "one",
            CatalogQuery(static=True, checksum_types=["crc"]),
            "knows none of the checksum types 'crc'",
        ),
        ("guest-crash", "guest-crash", CatalogQuery(), "status 1 for 'guest-crash': the inventory is down"),
    ],
)
def test_the_servers_errors_are_plain(lab, name, facts_of, query, expected):
    with pytest.raises(LabError) as raised:
        find_node(lab.running, name).catalog(document(facts_of, {}), query)
    assert expected in str(raised.value)


def test_a_syntax_error_points_at_the_users_manifest(lab, write):
    write(SITE, "node default {\n  file { '/a' ensure => file }\n}\n")
    assert failure(lab, "catalog", "one").endswith(
        f"{SITE}:2:15: error: Syntax error at 'ensure'\n"
        "    2 |   file { '/a' ensure => file }\n"
        "      |               ^^^^^^^^^^^^^^^^\n"
    )
    done = run_dnsb("converge", "lab.yml", "one", cwd=lab.path.parent)
    assert done.returncode == 1
    assert f"{SITE}:2:15: Syntax error at 'ensure'" in done.stdout


def test_an_agent_may_ask_for_its_own_catalog_only(lab):
    def status(path):
        ssl = "/var/lib/puppet/ssl"
        identity = f"--cacert {ssl}/certs/ca.pem --cert {ssl}/certs/one.pem --key {ssl}/private_keys/one.pem"
        options = "-s -o /dev/null -w '%{http_code}' -H 'Accept: application/json'"
        return lab.run("one", f"curl {options} {identity} 'https://puppet:8140/{path}'").stdout

    assert status("puppet/v3/catalog/one?environment=production") == "200"
    assert status("puppet/v3/catalog/two?environment=production") == "403"
    assert status("puppet-ca/v1/certificate_request/three") == "404"


def test_the_core_types_work_and_a_service_is_enabled_without_systemd(lab, write):
    write(SITE, CORE_TYPES)
    assert ask("converge", lab.path, "two")["two"]["ok"]
    assert ask("converge", lab.path, "two") == {"two": {"ok": True, "changed": 0, "failed": 0}}
    files = "/tmp/hosts /etc/ssh/ssh_known_hosts /etc/fstab /etc/default/lab /tmp/trusted"
    state = lab.run("two", f"crontab -l; cat {files}; ls /etc/rc2.d").stdout
    for expected in ("5 * * * * /bin/true", "10.0.0.9\tdb", "db ssh-rsa AAAA", "/mnt/x", "SIZE=3", "S01beat"):
        assert expected in state
    # The agent's certificate and the preview agree.
    assert "mail é/seven" in state
    assert (
        parameters(ask("puppet", "catalog", lab.path, "two"))["File[/tmp/trusted]"]["content"]
        == "mail é/seven"
    )


def test_a_failure_gives_its_cause_first(lab, write):
    write(SITE, FAILING)
    said = run_dnsb("converge", "lab.yml", "two", cwd=lab.path.parent).stdout
    lines = [line.strip() for line in said.splitlines()]
    at = lines.index(
        f"Exec[migrate] failed ({SITE}:1): '/bin/ls /no-schema' returned 2 instead of one of [0]"
    )
    assert lines[at + 1 :] == [
        "/bin/ls: cannot access '/no-schema': No such file or directory",
        f"Package[left] failed ({SITE}:3): Provider rpm is not functional on this host",
        "the provider 'rpm' lacks: rpm",
        "skipped 2 dependent resources: Notify[a], Notify[b]",
    ]


def test_the_error_that_stopped_a_run_is_not_a_broken_facts(lab, write):
    write(SITE, "nosuchtype { 'x': }")
    write(FACT, "Facter.add(:oops) { setcode { nil.lines } }")
    said = run_dnsb("converge", "lab.yml", "two", cwd=lab.path.parent).stdout
    assert f"{SITE}:1:1: Unknown resource type: 'nosuchtype'" in said
    assert "oops" not in said


def test_a_typo_fails_each_check_at_its_first_try_and_shows_on_the_page(lab, write, tmp_path):
    def compiles():
        log = "/var/log/puppetserver/puppetserver-access.log"
        return lab.run("puppet", f"cat {log}").stdout.count("/puppet/v3/catalog/one")

    write(SITE, "node default {\n  file { '/a' ensure => file }\n}\n")
    checks = """
checks:
  - {converge: "*"}
  - {classes: [demo], node: one}
  - {run: "echo >> /tmp/tries; false", node: one}
"""
    write("lab.yml", LAB + checks)
    before = compiles()
    done = run_dnsb("test", "lab.yml", "--keep", "--html", tmp_path / "page.html", cwd=lab.path.parent)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "3 of 3 checks failed")
    assert "one, two: expected a run that succeeds" in done.stdout
    assert (compiles() - before, lab.run("one", "cat /tmp/tries").stdout) == (2, "\n")
    assert f"{SITE}:2:15: Syntax error at &#39;ensure&#39;" in (tmp_path / "page.html").read_text()


def test_each_kind_of_check_passes_and_fails(lab, write):
    write(SITE, "include demo\nif $trusted['certname'] == 'two' { exec { '/bin/true': } }")
    checks = """
checks:
  - {classes: [demo], node: one, environment: production}
  - {catalog: "Service[ticker]", node: one, params: {ensure: running}}
  - {order: ["File[/tmp/src]", "Package[ticker]", "File['/etc/ticker']", "Service[ticker]"], node: one}
  - {classes: [demo, tier], node: one}
  - {catalog: "Service[ticker]", node: one, params: {ensure: stopped}}
  - {order: ["Service[ticker]", "Package[ticker]"], node: one}
  - {converge: "*"}
"""
    write("lab.yml", LAB + checks)
    lab.update()
    verdicts = run_steps(check_steps(lab.running.lab), lab.running)
    assert [verdict.ok for verdict in verdicts] == [True] * 3 + [False] * 4
    classes, catalog, order, converge = (verdict.detail for verdict in verdicts[3:])
    assert classes == "one: expected [demo, tier], got [demo] in production"
    assert catalog == "one: expected ensure = 'stopped', got 'running'"
    assert order == "one: expected [Service[ticker], Package[ticker]], got [Package[ticker], Service[ticker]]"
    assert converge.startswith("two: expected a second run with 0 changes, got 1\nExec[/bin/true]")
