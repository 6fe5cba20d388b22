"""Listed nodes with the real Puppet. No lab is started, and one compile tries many mistakes."""

import json

import pytest

from dnsb.images.agents.compiling import compile_listed
from dnsb.images.agents.listed import PLATFORMS, listed_nodes
from dnsb.images.puppet import compile_script
from tests.live.diff_lab import Checkout, pairs
from tests.live.helpers import open_lab, run_dnsb

LAB = """\
inet: 10.130.1.0/24
isolated: true
builds:
  puppet:
    image: "puppet:{version}"
    ref: std:{role}
    puppet: {puppet}
"""
DEBIAN, ROCKY, WINDOWS = THREE = ["debian-12", "rocky-9", "windows-2022"]
LINUX = [DEBIAN, ROCKY]
# By class: its body, the platforms on which it fails, and what is then said.
CASES = {
    "cycle": ("notify { 'a': before => Notify['b'] } notify { 'b': before => Notify['a'] }", THREE, "cycle"),
    "automatic": (
        "file { ['/a', '/a/b']: } File['/a/b'] -> notify { 'n': } -> File['/a']",
        THREE,
        ("dependency cycle: File[/a/b] => Notify[n] => File[/a] => File[/a/b]", "must be fully qualified"),
    ),
    "automatic_windows": (
        r"file { ['C:\a', 'C:/a/b']: } File['C:/a/b'] -> notify { 'n': } -> File['C:\a']",
        THREE,
        ("dependency cycle", "must be fully qualified"),
    ),
    "target": ("notify { 'a': require => Package['absent'] }", THREE, "Package[absent]"),
    "parameter": ("notify { 'a': colour => 1 }", THREE, "no parameter named 'colour'"),
    "value": ("service { 'a': ensure => sleeping }", THREE, 'Invalid value "sleeping"'),
    "source": ("file { \"${top}/a\": source => 'puppet:///modules/bad/absent' }", THREE, "no such source"),
    "logged": ("err('only logged') notify { 'a': }", THREE, "logged error: only logged"),
    "typed": ("class { 'bad::number': n => 'a' }", THREE, "expects an Integer"),
    "typed_in_site": ("class { 'number': n => 'a' }", THREE, "expects an Integer"),
    "unknown": ("include absent", THREE, "Could not find class ::absent"),
    "posix_path": ("file { '/etc/a': ensure => file }", [WINDOWS], "must be fully qualified"),
    "windows_path": (r"file { 'C:\a': ensure => file, owner => 'SYSTEM' }", LINUX, "must be fully qualified"),
    "held": ("package { 'a': ensure => installed, provider => apt }", [ROCKY, WINDOWS], "provider 'apt'"),
    "purged": ("package { 'a': ensure => purged }", [WINDOWS], "purgeable"),
    "masked": ("service { 'a': enable => mask }", [WINDOWS], "maskable"),
    "delayed": ("service { 'a': enable => delayed }", LINUX, "delayed_startable"),
    "other_user": ("exec { 'a': path => $facts['path'], user => 'b' }", [WINDOWS], "as other users"),
    "deferred": ("notify { 'a': message => Deferred('absent', []) }", THREE, "Unknown function 'absent'"),
    "sound": (
        "group { 'g': } user { 'u': groups => ['g'], managehome => true, password => Sensitive('PLANTED-x') }"
        " package { 'p': ensure => '1.2', install_options => ['-x'] } ~> service { 's': enable => true }"
        " file { \"${top}/f\": content => Deferred('join', [['a']]), mode => Deferred('join', [['0644']]) }"
        ' file { "${top}/l": ensure => link, target => "${top}/f" } exec { "${top}/run": cwd => "${top}/" }',
        [],
        "",
    ),
}
FUNCTION = "Puppet::Functions.create_function(:'bad::{0}') {{ def {0}; {1}; end }}\n"
FILES = {
    "code/manifests/site.pp": "$top = if $facts['kernel'] == 'windows' { 'C:' } else { '' }\n"
    "class number (Integer $n) {}\n",
    "code/modules/bad/manifests/number.pp": "class bad::number (Integer $n) {}\n",
    **{
        f"code/modules/bad/manifests/{name}.pp": f"class bad::{name} {{\n{body}\n}}\n"
        for name, body in {
            **{name: case[0] for name, case in CASES.items()},
            "erb": "notify { 'a': message => template('bad/a.erb') }",
            "epp": "notify { 'a': message => epp('bad/a.epp') }",
            "exits": "bad::exits()",
            "crashes": "bad::crashes()",
            "hangs": "bad::hangs()",
            "asks": "notify { [generate('/bin/echo', 'a'), file('/etc/debian_version'), bad::asks()]: }",
            "warns": "warning('take care') notify { 'a': }",
            "empty": "",
            "legacy": "notify { $::osfamily: }",
        }.items()
    },
    "code/modules/bad/templates/a.erb": "fine\n<%= @absent.upcase %>\n",
    "code/modules/bad/templates/a.epp": "fine\nfine\n<%= 1 + [] %>\n",
    "code/modules/bad/templates/unused.epp": "",
    "code/modules/bad/lib/puppet/functions/bad/exits.rb": FUNCTION.format("exits", "exit 0"),
    "code/modules/bad/lib/puppet/functions/bad/crashes.rb": FUNCTION.format("crashes", "Process.kill(9, $$)"),
    "code/modules/bad/lib/puppet/functions/bad/hangs.rb": FUNCTION.format("hangs", "sleep"),
    "code/modules/bad/lib/puppet/functions/bad/asks.rb": FUNCTION.format("asks", "Facter.value(:kernel)"),
}


@pytest.fixture(scope="module", params=["7 server", pytest.param("8 masterless", marks=pytest.mark.full)])
def site(request, place_lab):
    version, role = request.param.split()

    def place(name, files, **puppet):
        text = LAB.format(version=version, role=role, puppet=json.dumps({"code": "./code", **puppet}))
        return place_lab(text, files, f"test-puppet-compile-{name}-{version}")

    place.version = version
    return place


def compiled(lab, *globs):
    done = run_dnsb("compile", lab.name, *globs, "--json", cwd=lab.parent)
    assert done.stdout, done.stderr
    return {(row["node"], row["platform"]): row for row in json.loads(done.stdout)}


def catalogs(lab, order=list):
    running = open_lab(lab)
    with running.copies() as revision:
        return compile_listed(revision, order(listed_nodes(running.lab)), in_full=True)


@pytest.fixture(scope="module")
def mistakes(site):
    singles = ("erb", "epp", "exits", "crashes", "asks", "warns", "empty", "legacy")
    nodes = {name: {"classes": f"bad::{name}"} for name in CASES}
    nodes |= {name: {"classes": f"bad::{name}", "platforms": DEBIAN} for name in singles}
    nodes |= {"nothing": {"platforms": DEBIAN}, "meant": {"classes": [], "platforms": DEBIAN}}
    nodes["everywhere"] = {"classes": "bad::sound", "platforms": list(PLATFORMS)}
    lab = site("mistakes", FILES, platforms=THREE, nodes=nodes)
    return lab, compiled(lab)


@pytest.mark.parametrize("name", CASES)
def test_what_no_agent_could_apply_fails_on_just_those_platforms(mistakes, name):
    _, failing, said = CASES[name]
    rows = {platform: mistakes[1][name, platform] for platform in THREE}
    assert [platform for platform, row in rows.items() if not row["ok"]] == failing, rows
    details = {rows[platform]["detail"] for platform in failing}
    for words in [said] if isinstance(said, str) and failing else said:
        assert any(words in detail for detail in details), details
    assert all(detail.startswith(f"code/modules/bad/manifests/{name}.pp:2: ") for detail in details), details
    assert not any(row["warnings"] for row in rows.values()), rows


def test_every_platform_has_its_providers(mistakes):
    rows = [mistakes[1]["everywhere", platform] for platform in PLATFORMS]
    assert [(row["detail"], row["warnings"], row["resources"]) for row in rows] == [("", [], 7)] * len(rows)


def test_a_template_a_crash_and_an_empty_catalog_fail_that_node_alone(mistakes):
    said = {name: row["detail"] for (name, _), row in mistakes[1].items()}
    assert said["erb"].startswith("code/modules/bad/templates/a.erb:2: ") and "upcase" in said["erb"]
    assert said["epp"].startswith("code/modules/bad/templates/a.epp:3: ")
    assert "exit(0)" in said["exits"] and "SIGKILL" in said["crashes"]
    assert "gives it a resource" in said["nothing"] and (said["meant"], said["empty"]) == ("", "")


def test_warnings_say_where_the_container_answered(mistakes, site):
    said = {name: row["warnings"] for (name, _), row in mistakes[1].items()}
    assert [line.partition(": ")[2].partition(" is answered by")[0] for line in said["asks"]] == [
        "the command /bin/echo",
        "the file /etc/debian_version",
        "Facter's 'kernel'",
    ]
    assert said["warns"] == ["code/modules/bad/manifests/warns.pp:2: take care"]
    assert said["empty"] == ["its code gives it no resource to apply"]
    legacy = mistakes[1]["legacy", DEBIAN]
    assert legacy["ok"] if site.version == "7" else "include_legacy_facts" in legacy["detail"]


def test_coverage_names_what_no_node_reached(mistakes):
    done = run_dnsb("compile", "lab.yml", "erb", "warns", "--coverage", cwd=mistakes[0].parent)
    for unreached in ("bad::hangs", "bad/unused.epp", "bad/a.epp"):
        assert unreached in done.stdout
    assert "bad::warns" not in done.stdout and "template bad/a.erb" not in done.stdout.split("reached")[-1]


@pytest.mark.full
def test_a_compile_that_hangs_fails_that_node_alone(site, monkeypatch):
    monkeypatch.setattr(compile_script, "SECONDS", 10)
    lab = site("hangs", FILES, nodes={name: {"classes": f"bad::{name}"} for name in ("hangs", "warns")})
    hangs, warns = catalogs(lab).values()
    assert "did not end" in hangs.errors[0].message and warns.size == 1
    assert hangs.errors[0].place.endswith("hangs.pp:2")


def _leaky(version):
    lib = "modules/m/lib/puppet/functions/m"
    counts = "$n = ($n || 0) + 1; @@n = (defined?(@@n) ? @@n : 0) + 1; @n = (@n || 0) + 1; [$n, @@n, @n]"
    return {
        "environment.conf": "environment_timeout = 0\n",
        "manifests/site.pp": "class top {}\nnode default { include \"m::${facts['kind']}\" }\n",
        "hiera.yaml": "version: 5\nhierarchy: [{name: all, path: all.yaml}]\n",
        "data/all.yaml": "list: [a]\n",
        "modules/m/manifests/count.pp": "class m::count { thing { String(m::count(lookup('list'))): } }\n",
        "modules/m/manifests/loads.pp": "class m::loads { notify { m::loads(): } include other }\n",
        "modules/other/manifests/init.pp": "class other {}\n",
        "modules/other/manifests/twice.pp": 'class other::twice { notify { "\\q": } }\n',
        "modules/m/manifests/peeks.pp": "class m::peeks { notify { m::peeks(): } include other::twice }\n",
        f"{lib}/count.rb": "class Counter; def self.next; " + counts + "; end; end\n"
        "Puppet::Functions.create_function(:'m::count') { def count(list); [Counter.next, list]; end }\n",
        f"{lib}/loads.rb": "$loaded = true\n" + FUNCTION.format("loads", "'a'").replace("bad", "m"),
        f"{lib}/peeks.rb": FUNCTION.format("peeks", "$loaded.inspect").replace("bad", "m"),
        "modules/m/lib/puppet/type/thing.rb": "Puppet::Type.newtype(:thing) do\n"
        f"  newparam(:name)\n  validate {{ raise 'version {version}' }}\nend\n",
    }


def test_results_equal_those_of_cold_compiles_in_any_order(site):
    files = {f"{name}/{path}": text for name in ("code", "next") for path, text in _leaky(name).items()}
    kinds = ("count", "peeks", "loads")
    nodes = {f"{kind}{n}": {"facts": {"kind": kind}} for n in range(4) for kind in kinds}
    nodes |= {
        "moved": {"facts": {"kind": "count"}},
        "asks": {"facts": {"kind": "count"}, "environment": "next"},
    }
    code, table = {"production": "./code", "next": "./next"}, {"moved": {"environment": "next"}}
    lab = site("leaks", files, code=code, classifier=table, nodes=nodes)
    running = open_lab(lab)
    every = listed_nodes(running.lab)
    with running.copies() as revision:
        forwards, backwards = (
            compile_listed(revision, order, in_full=True) for order in (every, every[::-1])
        )
        for node in every[-4:-1]:
            assert compile_listed(revision, [node], in_full=True) == {node.label: forwards[node.label]}
    assert forwards == backwards and not any(catalog.errors for catalog in forwards.values())
    by_name = {label.partition("@")[0]: catalog for label, catalog in forwards.items()}
    assert "Thing[[[1, 1, 1], ['a']]]" in by_name["count3"].resources
    assert "Notify[nil]" in by_name["peeks3"].resources and len(by_name["peeks3"].warnings) == 1
    versions = [by_name[name].faults[0].message.split()[-1] for name in ("count3", "moved", "asks")]
    assert versions == ["code", "next", "next"]


SITE = {
    "code/manifests/site.pp": "node default { include site }\n"
    "stage { 'last': }\nStage['main'] -> Stage['last']\n",
    "code/hiera.yaml": """\
        version: 5
        hierarchy:
          - {name: all, paths: ["%{trusted.extensions.pp_role}.yaml", "%{facts.os.family}.yaml", all.yaml]}
        """,
    "code/data/all.yaml": "site::data: {a: 1}\nport: 1\n",
    "code/data/RedHat.yaml": "port: 2\n",
    "code/data/db.yaml": "port: 3\n",
    "code/Puppetfile": "mod 'own', local: true\nmod 'puppetlabs-absent', '1.0.0'\n",
    "code/modules/site/README.md": "Words\n",
    "code/modules/site/manifests/init.pp": """\
        class site (Hash $data) {
          contain site::inner
          file { '/run.sh': source => 'puppet:///modules/site/run.sh', source_permissions => use }
          notify { 'port': message => lookup('port') }
          notify { 'last': require => Class['site::inner'] }
        }
        """,
    "code/modules/site/manifests/inner.pp": "class site::inner {\n  notify { 'inner': }\n}\n",
    "code/modules/site/manifests/unused.pp": "class site::unused {}\n",
    "code/modules/site/files/run.sh": "true\n",
    "code/modules/site/lib/puppet/provider/notify/own.rb": "# one\n",
    "code/modules/site/lib/puppet/functions/site/f.rb": "# one\n",
    "enc": """\
        #!/bin/sh
        facts=/var/lib/puppetserver/server_data/facts/$1.json
        ! grep -qs Rocky "$facts" || echo 'classes: [site::unused]'
        echo 'parameters: {}'
        """,
    "old.json": json.dumps({"name": "x", "values": {"operatingsystem": "CentOS", "osfamily": "RedHat"}}),
}


@pytest.fixture(scope="module")
def committed(site):
    nodes = {
        "web.example.test": {"trusted": {"pp_role": "web"}, "facts": {"os": {"release": {"major": "7"}}}}
    }
    return Checkout(site("diff", SITE, classifier="./enc", platforms=[*LINUX, "./old.json"], nodes=nodes))


@pytest.fixture
def checkout(committed):
    yield committed
    committed.restore()


def test_the_puppet_command_takes_listed_nodes(checkout, site):
    def ask(status, question, node, *words):
        return checkout.printed(status, "puppet", question, "lab.yml", f"web.example.test{node}", *words)

    facts = ask(0, "facts", "@rocky-9")
    assert 'networking.hostname = "web"' in facts and 'os.release.major = "7"' in facts
    assert ('operatingsystemmajrelease = "7"' in facts) == (site.version == "7")
    assert "port = 2" in ask(0, "lookup", "@old", "port")
    assert "port = 3" in ask(0, "lookup", "", "port", "--fact=trusted.extensions.pp_role=db")
    (checkout.folder / "code/modules/site/files/run.sh").unlink()
    catalog = ask(1, "catalog", "", "--fact=osfamily=RedHat")
    assert "message => 2" in catalog and "init.pp:3: File[/run.sh]: no such source" in catalog
    assert "--static needs a server that runs" in ask(1, "catalog", "", "--static")


def test_diff_shows_all_that_a_run_would_apply(checkout, site):
    modules = "code/modules/site"
    checkout.edit(f"{modules}/manifests/init.pp", "contain", "include")
    checkout.edit("code/data/all.yaml", "a: 1", "a: 1, b: ~")
    checkout.edit("code/Puppetfile", "1.0.0", "2.0.0")
    checkout.edit("code/manifests/site.pp", "Stage['main'] -> Stage['last']", "")
    checkout.edit(f"{modules}/lib/puppet/provider/notify/own.rb", "one", "two")
    checkout.edit(f"{modules}/lib/puppet/functions/site/f.rb", "one", "two")
    (checkout.folder / modules / "files/run.sh").chmod(0o755)
    found, printed = checkout.json()
    changed = {name: pairs(values) for name, values in found["web.example.test@debian-12"]["changed"].items()}
    assert changed["Class[Site::Inner]"] == {"contained in": ("Class[Site]", None)}
    assert changed["Class[Site]"] == {"data": ({"a": 1}, {"a": 1, "b": None})}
    assert changed["File[/run.sh]"] == {"mode of source": ("0644", "0755")}
    assert "Module[absent]" in changed and found["web.example.test@debian-12"]["removed"] == ["Stage[main]"]
    assert f"Plugin[{modules}/lib/puppet/provider/notify/own.rb]" in printed and "f.rb" not in printed


def test_moved_and_unused_code_is_no_difference(checkout, site):
    modules = "code/modules/site"
    port = "  notify { 'port': message => lookup('port') }\n"
    checkout.edit(f"{modules}/manifests/init.pp", port, "")
    checkout.edit("code/manifests/site.pp", "include site", f"\n{port}include site")
    checkout.write(f"{modules}/README.md", "Other words\n")
    checkout.write(f"{modules}/spec/site_spec.rb", "# new\n")
    checkout.edit(f"{modules}/manifests/unused.pp", "{}", "{ notify { 'unused': } }")
    done = checkout.diff("--json")
    differing = [name for name, parts in json.loads(done.stdout).items() if any(parts.values())]
    # Only a server stores the facts that the classifier reads.
    assert differing == ["web.example.test@rocky-9"] * (site.version == "7"), done.stdout


BROKEN = {
    "syntax": ({"manifests/site.pp": "\nnotify { 'a' b }"}, "syntax/manifests/site.pp:2: Syntax error"),
    "twice": ({"manifests/site.pp": "class a {}\nclass a {}\nnotify { 'a': }"}, "is already defined"),
    "provider": (
        {"manifests/site.pp": "package { 'a': }", "modules/m/lib/puppet/provider/package/m.rb": "raise 'no'"},
        "Could not autoload puppet/provider/package/m",
    ),
    "unmet": (
        {
            "manifests/site.pp": "notify { 'a': }",
            "Puppetfile": "mod 'one-m', '1.0.0'",
            "modules/m/metadata.json": '{"name": "other-m", "version": "2.0.0"}',
        },
        "the module one-m 1.0.0 is missing",
    ),
}


def test_an_environment_that_does_not_load_fails_each_of_its_nodes(site):
    files = {f"{name}/{path}": text for name, case in BROKEN.items() for path, text in case[0].items()}
    files["warns/manifests/site.pp"] = 'notify { "\\q": }'
    names = [*BROKEN, "warns"]
    nodes = {name: {"environment": name} for name in names}
    rows = compiled(site("broken", files, code={name: f"./{name}" for name in names}, nodes=nodes))
    for name, (_, said) in BROKEN.items():
        assert said in rows[name, DEBIAN]["detail"]
    assert rows["warns", DEBIAN]["ok"] and "Unrecognized escape" in rows["warns", DEBIAN]["warnings"][0]


WITH_DB = """\
    inet: 10.130.3.0/24
    isolated: true
    images:
      server: {ref: "puppet:8", util: [puppet-module-puppetlabs-stdlib]}
      db: {ref: "puppet:8"}
    builds:
      puppet: {image: server, ref: std:server, puppet: {code: ./code, nodes: {lb: , web2: }}}
      puppetdb: {image: db, ref: std:db}
      web1: {image: puppet, ref: std:agent}
    """
EXPORTS = """\
    node /^web/ { @@notify { "of ${trusted['hostname']}": } }
    node 'lb' { Notify <<| |>> notify { 'own': } }
    """


@pytest.mark.full
def test_a_collector_asks_the_labs_puppetdb_or_else_an_empty_one(place_lab, dnsb_lab):
    lab = place_lab(WITH_DB, {"code/manifests/site.pp": EXPORTS}, "test-puppet-compile-db")
    lb, web = compiled(lab).values()
    assert lb["resources"] == 1 and "an empty PuppetDB" in lb["warnings"][0]
    assert web["warnings"] == ["its code gives it no resource to apply"]
    dnsb_lab(lab)
    run_dnsb("converge", lab, "web1", check=True)
    # Twice, since nothing of web2 may have been stored.
    for _ in range(2):
        lb, web = compiled(lab).values()
        assert (lb["resources"], lb["warnings"], web["ok"]) == (2, [], True)


def test_the_catalog_and_classes_checks_take_listed_nodes(site):
    code = "class a { notify { 'a': before => [Notify[c], Notify[b]], tag => [x]; ['b', 'c']: } }"
    lab = site("checks", {"code/modules/a/manifests/init.pp": code}, nodes={"web": {"classes": "a"}})
    checks = [
        {"classes": ["a"], "node": "web"},
        {
            "catalog": "Notify[a]",
            "node": "web",
            "params": {"before": ["Notify[c]", "Notify[b]"], "tag": ["x"]},
        },
        {"catalog": "Notify[a]", "node": "web@debian-12", "params": {"before": "Notify[b]"}},
    ]
    lab.write_text(f"{lab.read_text()}checks: {json.dumps(checks)}\n")
    report = json.loads(run_dnsb("test", lab, "--json").stdout)
    assert [check["ok"] for check in report["checks"]] == [True, True, False], report
