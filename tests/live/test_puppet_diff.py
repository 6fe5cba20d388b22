"""`dnsb diff` with a real Puppet server and agents, on the images of examples/puppet."""

import pytest

from tests.live.diff_lab import Checkout, pairs, planted
from tests.live.test_puppet_existing import eyaml

LAB = """\
    inet: 10.91.12.0/24
    isolated: true
    images:
      server: {ref: puppet, util: [puppet-module-puppetlabs-inifile]}
      webhost: {ref: puppet, util: [nginx-light]}
    builds:
      puppet:
        image: server
        ref: std:server
        puppet: {code: ./production, modules: ./modules, eyaml: ./keys, classifier: {"*": [site]}}
      web:
        image: webhost
        ref: std:agent
        count: 2
        puppet: {facts: {rack: a, legacy: here}, trusted: {pp_role: web}}
    """
FILES = {
    ".gitignore": "/keys\n",
    "production/manifests/site.pp": "node default {}\n",
    "production/hiera.yaml": """\
        version: 5
        hierarchy:
          - name: common
            path: common.yaml
            lookup_key: eyaml_lookup_key
            options:
              pkcs7_private_key: /etc/eyaml/private_key.pkcs7.pem
              pkcs7_public_key: /etc/eyaml/public_key.pkcs7.pem
        """,
    "modules/site/manifests/init.pp": """\
        class site (Integer $port, String $dsn) {
          file { '/etc/site.conf': content => epp('site/site.epp', {port => $port}) }
          file { '/etc/rack': content => template('site/rack.erb') }
          file { '/etc/motd': source => ['puppet:///modules/site/absent', 'puppet:///modules/site/motd'] }
          file { '/srv/www': source => 'puppet:///modules/site/www', recurse => true, ignore => '*.bak' }
          file { '/etc/dsn': content => "url=${dsn}" }
          file { '/etc/quiet': content => 'quiet-one', show_diff => false }
          file { '/etc/whole': content => Sensitive('whole-one') }
          file { '/etc/unwrapped': content => "x ${Sensitive('open-one').unwrap}" }
          notify { 'nested': message => {'a' => [Sensitive('nested-one'), 1]} }
          notify { 'moving': message => "${facts['system_uptime']['seconds']} ${facts['memory']}" }
          notify { 'one': before => Notify['last'] }
          notify { 'two': }
          notify { 'last': require => [Notify['one'], Notify['two']] }
          ini_setting { 'x': path => '/etc/x.ini', setting => 'x', value => 'y' }
        }
        """,
    "modules/site/manifests/extra.pp": "class site::extra { package { 'jq': } }\n",
    "modules/site/templates/site.epp": """\
        listen <%= $port %>
        workers <%= site::workers() %>
        <%= $trusted['extensions']['pp_role'] %> in <%= $server_facts['environment'] %>
        """,
    "modules/site/templates/rack.erb": "<%= @facts.values_at('rack', 'legacy', 'tier').join(',') %>\n",
    "modules/site/lib/facter/tier.rb": "Facter.add(:tier) { setcode { 'gold' } }\n",
    "modules/site/lib/puppet/functions/site/workers.rb": """\
        Puppet::Functions.create_function(:'site::workers') { def workers; 2; end }
        """,
    "modules/site/files/motd": "Hello\n",
    "modules/site/files/www/index.html": "one\n",
    "modules/site/files/www/logo.png": b"\x89PNG\0one",
}


@pytest.fixture(scope="module")
def lab(start_lab):
    keys, secret = eyaml("eyaml-one")

    data = {"production/data/common.yaml": f"site::port: 80\nsite::dsn: {secret}\n"}
    lab = start_lab(LAB, FILES | keys | data, "test-puppet-diff")
    lab.checkout = Checkout(lab.path)
    return lab


@pytest.fixture
def checkout(lab):
    yield lab.checkout
    lab.checkout.restore()


def test_each_kind_of_change_shows_and_nothing_is_stored(lab, checkout):
    checkout.edit("lab.yml", "rack: a, legacy: here", "rack: b")
    checkout.edit("lab.yml", "[site]", "[site, site::extra]")
    checkout.edit("production/data/common.yaml", "port: 80", "port: 81")
    checkout.edit("modules/site/manifests/init.pp", "-one", "-two")
    checkout.edit("modules/site/manifests/init.pp", "url=", "uri=")
    checkout.edit("modules/site/lib/facter/tier.rb", "gold", "iron")
    checkout.edit("modules/site/lib/puppet/functions/site/workers.rb", "2", "4")
    checkout.write("modules/site/files/motd", "Goodbye\n")
    checkout.write("modules/site/files/www/new/page.html", "new\n")
    checkout.write("modules/site/files/www/old.bak", "left out\n")
    checkout.write("modules/site/files/www/logo.png", b"\x89PNG\0two")

    def traces():
        stores = "find /var/lib/puppetserver/server_data /var/cache/puppet /var/tmp /srv"
        return checkout.files(), lab.running.instances(), [lab.run(x, stores) for x in ("puppet", "web-1")]

    before = traces()
    found, printed = checkout.json("web-1")

    assert traces() == before
    assert (found["web-1"]["added"], found["web-1"]["removed"]) == (["Class[Site::Extra]", "Package[jq]"], [])
    tier = FILES["modules/site/lib/facter/tier.rb"]
    site, hidden = "listen {}\nworkers {}\nweb in production\n", ("(sensitive)", "(sensitive)")
    assert {name: pairs(changes) for name, changes in found["web-1"]["changed"].items()} == {
        "Class[Site]": {"port": (80, 81)},
        "File[/etc/site.conf]": {"content": (site.format(80, 2), site.format(81, 4))},
        "File[/etc/rack]": {"content": ("a,here,gold\n", "b,,iron\n")},
        "File[/etc/motd]": {"content": ("Hello\n", "Goodbye\n")},
        "File[/srv/www]": {
            "content of logo.png": ("(binary, 8 bytes)", "(binary, 8 bytes)"),
            "content of new/page.html": (None, "new\n"),
        },
        **{f"File[/etc/{name}]": {"content": hidden} for name in ("dsn", "quiet", "whole", "unwrapped")},
        "Notify[nested]": {"message": ({"a": ["(sensitive)", 1]},) * 2},
        "Plugin[modules/site/lib/facter/tier.rb]": {"content": (tier, tier.replace("gold", "iron"))},
    }
    assert "-one" not in printed and "-two" not in printed


def test_moved_resources_are_no_change_and_equal_nodes_are_grouped(checkout):
    checkout.edit("modules/site/manifests/init.pp", "  notify { 'two': }\n", "")
    checkout.edit("modules/site/manifests/init.pp", "$dsn) {\n", "$dsn) {\n  notify { 'two': }\n\n")
    checkout.edit("modules/site/manifests/init.pp", "['one'], Notify['two']", "['two'], Notify['one']")
    checkout.write("modules/site/files/motd", "```\n")
    done = checkout.diff("--markdown")
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith(
        "**`web-1`, `web-2`**: 1 changed\n\n"
        "````diff\n~ File[/etc/motd]\n    content:\n      @@ -1 +1 @@\n-      Hello\n+      ```\n````\n"
    )


def test_a_changed_pin_shows_whether_or_not_a_stand_in_is_named(checkout):
    checkout.write("production/Puppetfile", "mod 'puppetlabs-stdlib'\nmod 'puppetlabs-inifile', '6.0.0'\n")
    done = checkout.diff("web-1")
    assert done.returncode == 2
    assert (
        "but not in the working tree" in done.stderr and "puppetlabs-inifile 6.0.0 is missing" in done.stderr
    )
    checkout.edit("lab.yml", "eyaml: ./keys", "eyaml: ./keys, stand_ins: inifile")
    assert checkout.json("web-1")[0]["web-1"]["added"] == ["Module[inifile]"]


def test_code_that_compiles_on_one_side_only(checkout):
    checkout.edit("modules/site/manifests/init.pp", "notify { 'two': }", "notify { 'two' a => b }")
    checkout.git("commit", "--quiet", "--all", "--message=broken")
    checkout.git("checkout", "--quiet", "main~", "--", ".")
    done = checkout.diff("web-1")
    checkout.git("reset", "--quiet", "--hard", "main~")
    assert done.returncode == 2
    assert "web-1: the code compiles in the working tree, but not at main:\n" in done.stderr
    assert "\nmain:modules/site/manifests/init.pp:13:" in done.stderr


MANIFEST = """\
    class site (Integer $port, String $dsn, String $login, Hash $secrets) {
      $open = Sensitive('PLANTED-unwrapped').unwrap
      $all = "plain-text ${dsn} ${login} ${secrets['a'][0]} ${open}"
      file { '/etc/app.conf': content => $all }
      file { '/etc/app.whole': content => Sensitive('PLANTED-whole') }
      file { '/etc/app.quiet': content => 'PLANTED-quiet', show_diff => false }
      exec { "/bin/echo ${all} > /etc/app.once": creates => '/etc/app.once' }
      #fail($all)
    }
    """
CHECKS = """\
checks:
  - {converge: web-1}
  - {run: "cat /etc/app.*; exit 1", node: web-1}
  - {catalog: "File[/etc/app.whole]", params: {content: other}, node: web-1}
  - {catalog: "File[/etc/app.conf]", params: {content: other}, node: web-1}
"""


def test_no_output_holds_a_secret(lab, checkout):
    checkout.write("modules/site/manifests/init.pp", MANIFEST)
    checkout.edit("production/hiera.yaml", "path: common.yaml", "paths: [common.yaml, closed.yaml]")
    checkout.edit(
        "production/data/common.yaml", "site::port", "site::secrets: {a: [PLANTED-named]}\nsite::port"
    )
    checkout.write("production/data/closed.yaml", "site::login: PLANTED-closed\n")
    (checkout.folder / "production/data/closed.yaml").chmod(0o600)
    checkout.write("lab.yml", lab.path.read_text() + CHECKS)
    commands = [
        (1, "test", "lab.yml", "--reuse"),
        (0, "puppet", "catalog", "lab.yml", "web-1", "--json", "--graph=graph.dot"),
        (0, "diff", "lab.yml", "web-1", "--against=main"),
    ]
    for command in commands:
        printed = checkout.printed(*command)
        assert not planted(printed) and "plain-text" in printed, printed
        assert command[0] != "test" or "content: it differs, and is sensitive" in printed
    assert not planted((checkout.folder / "graph.dot").read_text())
    assert not planted(checkout.printed(0, "puppet", "catalog", "lab.yml", "web-1"))
    shown = checkout.printed(0, "puppet", "catalog", "lab.yml", "web-1", "--show-secrets")
    sources = ("unwrapped", "whole", "quiet", "named", "closed")
    assert planted(shown) == {"eyaml-one", *(f"PLANTED-{source}" for source in sources)}

    checkout.edit("modules/site/manifests/init.pp", "#fail", "fail")
    for command in (["converge"], ["puppet", "catalog"]):
        printed = checkout.printed(1, *command, "lab.yml", "web-1")
        assert not planted(printed) and "plain-text" in printed, printed


def test_an_agents_catalog_fails_if_it_could_not_be_applied(checkout):
    checkout.edit(
        "modules/site/manifests/init.pp", "notify { 'two': }", "notify { 'two': require => Notify['last'] }"
    )
    printed = checkout.printed(
        1, "puppet", "catalog", "lab.yml", "web-1", "--fact=trusted.extensions.pp_role=db"
    )
    assert "dependency cycle: Notify[last] => Notify[two] => Notify[last]" in printed
    assert "db in production" in printed
