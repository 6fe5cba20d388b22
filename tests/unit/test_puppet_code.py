"""Modules' names, Puppetfiles, gems, eyaml keys, and what goes into a certificate."""

import json
import subprocess

import pytest
from cryptography import x509

from dnsb.core.problems import LabError, Source
from dnsb.images.puppet import puppetfile
from tests.unit.test_puppet import HOME, build, certificate, file

CODE = "/etc/puppet/code"
CONF = f"{CODE}/environments/production/environment.conf"


def lab(settings, more=""):
    return f"builds:\n  puppet: {{image: puppet, ref: std:server, puppet: {{{settings}}}}}\n{more}"


def named(name):
    return json.dumps({"name": name})


def repository(path):
    return {f"{path}/HEAD": "ref: refs/heads/main", f"{path}/objects/ab/cd": "", f"{path}/index": "changes"}


def recipe(compiled):
    return compiled.containers["puppet"].recipe.files


def chosen(compiled):
    (found,) = (json.loads(f.data) for name, f in recipe(compiled).items() if name.endswith("choice.json"))
    return found


@pytest.mark.parametrize(
    ("folder", "given", "metadata", "manifest", "expected"),
    [
        ("acme-cron-core", "acme-cron-core", "acme-cron_core", "", "cron_core"),
        ("all/acme-cron-core", "all", "acme/cron_core", "", "cron_core"),
        ("all/checkout", "all", "acme-ntp", "class ntp {}", "ntp"),
        ("puppet-ntp-main", "puppet-ntp-main", None, "class ntp {}", "ntp"),
        # A renamed fork's classes load only under its folder's name.
        ("all/clock", "all", "acme-ntp", "class clock {}", "clock"),
        ("my-clock", "my-clock", "acme-ntp", "class clock {}", "clock"),
    ],
)
def test_a_modules_name(compile_text, folder, given, metadata, manifest, expected):
    files = {f"{folder}/manifests/init.pp": manifest}
    files |= {f"{folder}/metadata.json": named(metadata)} if metadata else {}
    placed = compile_text(lab(f"modules: {given}"), files).containers["puppet"].files
    assert [path for path in placed if path.endswith(".pp")] == [
        f"{CODE}/modules/{expected}/manifests/init.pp"
    ]


def test_a_lab_inside_a_module_copies_neither_its_output_nor_the_fixtures(write_lab):
    path = write_lab(lab("modules: ."), {"manifests/init.pp": "class ntp {}", "spec/fixtures/modules/a": ""})
    (path.parent / "spec/fixtures/modules/ntp").symlink_to(path.parent)
    build(path)
    placed = build(path).compiled.containers["puppet"].files
    inside = {name.removeprefix(f"{CODE}/modules/ntp/") for name in placed if "/modules/" in name}
    assert inside == {"lab.yml", "manifests/", "manifests/init.pp"}


def test_a_puppetfile_is_read_in_each_of_its_spellings():
    text = """forge "https://forge.test" # a mirror
        moduledir 'vendor'
        mod 'acme/a'
        mod "acme-b", :latest
        mod 'c',
          # why
          :git => 'git@host:c.git#1',
          :branch => :control_branch
        mod('d', git: '../d', install_path: 'site'); mod 'e', local: true
        %w[f g].each { |name| mod name }
        mod 'h', git: "#{base}/h"
    """
    found = puppetfile.parse(Source("Puppetfile", text))
    assert [(str(one.wanted), one.source, one.pos.line, found.folder_of(one)) for one in found.entries] == [
        ("acme-a", None, 3, "vendor"),
        ("acme-b", None, 4, "vendor"),
        ("c", "git@host:c.git#1", 5, "vendor"),
        ("d", "../d", 9, "site"),
        ("e", None, 9, "vendor"),
    ]
    assert (found.settings["forge"], [pos.line for pos in found.unread]) == ("https://forge.test", [10, 11])


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("mod 'a',\nmod 'b'", "1:8"),
        ("mod 'a'\nmod 'b', '1.0', # last\n", "2:15"),
        ("mod 'a'\n  :git => 'x'", "1:5"),
        ("mod 'a',\n  git: 'x'\n  tag: 'v1'", "2:8"),
    ],
)
def test_a_comma_too_many_or_too_few_is_a_syntax_error(text, place):
    with pytest.raises(LabError, match="comma") as raised:
        puppetfile.parse(Source("Puppetfile", text))
    assert str(raised.value.problems[0].pos) == f"Puppetfile:{place}"


def test_the_control_branch_is_the_one_checked_out_or_else_the_environments_name(compile_text, tmp_path):
    files = {
        **repository("near/.git"),
        "env/Puppetfile": "mod 'near', git: '../near', branch: :control_branch",
    }
    assert chosen(compile_text(lab("code: {staging: env}"), files))["control_branch"] == "staging"
    subprocess.run(["git", "init", "-q", "--initial-branch=topic", tmp_path / "env"], check=True)
    assert chosen(compile_text(lab("code: env")))["control_branch"] == "topic"


PUPPETFILE = {
    "env/Puppetfile": """
        mod 'acme-forged', '1.0.0'
        mod 'hosted', git: 'https://git.test/acme/hosted.git'
        mod 'near', git: '../near'
        mod 'acme-kept'
    """,
    "env/modules/kept/metadata.json": named("acme-kept"),
    **repository("near/.git"),
    **repository("mirror/acme/hosted"),
}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", {}),
        ("forge: 'http://forge.test'", {"forged": None}),
        ("mirrors: {'https://git.test/': mirror}", {"hosted": "sources/hosted"}),
        ("mirrors: {'https://git.test/': 'http://m.test/'}", {"hosted": "http://m.test/acme/hosted.git"}),
        ("fetch: true", {"forged": None, "hosted": "https://git.test/acme/hosted.git"}),
    ],
)
def test_r10k_gets_local_sources_and_only_the_hosts_that_the_lab_allows(compile_text, settings, expected):
    compiled = compile_text(lab(f"code: env, puppetfile: {{{settings}}}"), PUPPETFILE)
    assert chosen(compiled) == {"sources": {"near": "sources/near", **expected}, "skip": None}
    copied = {name.partition("/sources/near/")[2] for name in recipe(compiled)}
    assert "objects/ab/cd" in copied
    assert "index" not in copied
    installed, identity, base = file(compiled, "puppet", CONF).data.decode().split()[2].split(":")
    assert (identity, base) == ("modules", "$basemodulepath")
    assert f"{installed.removeprefix('/usr/share/puppet/').removesuffix('modules')}Puppetfile" in recipe(
        compiled
    )


def test_a_puppetfile_that_the_lab_satisfies_needs_no_r10k(compile_text):
    files = {
        "env/Puppetfile": "mod 'puppetlabs-stdlib'\nmod 'puppetlabs-cron_core'\nmod 'acme-a'",
        "env/environment.conf": "modulepath = site:modules\nconfig_version = git rev-parse HEAD",
        "a/metadata.json": named("acme-a"),
    }
    images = "images: {full: {ref: puppet, util: [puppet-module-puppetlabs-stdlib]}}"
    compiled = compile_text(
        lab("code: env, modules: a", images).replace("image: puppet", "image: full"), files
    )
    assert b"r10k" not in recipe(compiled)["Dockerfile"].data
    assert file(compiled, "puppet", CONF).data.strip() == b"modulepath = site:modules:$basemodulepath"


def test_an_edit_of_the_code_keeps_the_image_and_a_commit_to_a_source_does_not(compile_text):
    first = recipe(compile_text(lab("code: env"), PUPPETFILE))
    assert recipe(compile_text(lab("code: env"), {"env/manifests/a.pp": "", "near/.git/index": "b"})) == first
    assert recipe(compile_text(lab("code: env"), {"near/.git/objects/ef/01": ""})) != first


def test_gems_go_to_the_ruby_of_each_role(compile_text):
    text = """
        images: {rich: {ref: puppet, gems: [toml:0.3.0, mine-1.0.gem]}}
        builds: {puppet: {image: rich, ref: std:server}, web: {image: rich, ref: std:agent}}
    """
    compiled = compile_text(text, {"mine-1.0.gem": "packed"})
    server, agent = (compiled.containers[name].recipe.files for name in ("puppet", "web"))
    assert b"puppetserver gem install --no-document toml --version 0.3.0" in server["Dockerfile"].data
    assert b" && gem install --no-document --conservative --local mine-1.0.gem" in agent["Dockerfile"].data
    assert agent["gems/mine-1.0.gem"].data == b"packed"


def test_eyaml_keys_are_private_and_go_where_hiera_looks(compile_text):
    files = {
        "env/manifests/site.pp": "",
        "env/hiera.yaml": "options:\n  pkcs7_private_key: '/etc/keys/site.pem'\n  # pkcs7_public_key: /old",
        "keys/private_key.pkcs7.pem": "secret",
    }
    compiled = compile_text(lab("code: env, eyaml: keys"), files)
    assert file(compiled, "puppet", f"{HOME}/eyaml/0")[:2] == (b"secret", 0o600)
    assert b"/eyaml/0 /etc/keys/site.pem\n" in file(compiled, "puppet", f"{HOME}/start").data


def test_trusted_facts_reissue_a_certificate_for_the_same_key(write_lab):
    agent = "  web: {image: puppet, ref: std:agent, puppet: {%s}}"
    first = build(write_lab(lab("", agent % ""))).compiled
    second = build(write_lab(lab("", agent % f"trusted: {{pp_role: mail, pp_zone: {'z' * 300}}}"))).compiled
    values = {one.oid.dotted_string: one.value for one in certificate(second, "web").extensions}
    assert values["1.3.6.1.4.1.34380.1.1.13"].value == b"\x0c\x04mail"
    assert values["1.3.6.1.4.1.34380.1.1.20"].value == b"\x0c\x82\x01\x2c" + b"z" * 300
    assert certificate(second, "web").public_key() == certificate(first, "web").public_key()
    assert certificate(second, "puppet") == certificate(first, "puppet")


def test_alternative_names_and_aliases_are_on_the_certificate(compile_text):
    text = lab("config: {dns_alt_names: 'a.test, DNS:B.test', server: {dns_alt_names: ['IP:10.0.0.1']}}")
    compiled = compile_text(text.replace("ref:", "networks: {app_net: {aliases: [compile]}}, ref:"))
    names = (
        certificate(compiled, "puppet").extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    )
    assert {str(name.value) for name in names} == {
        "a.test",
        "b.test",
        "10.0.0.1",
        "compile",
        "demo-puppet",
        "puppet",
    }


def test_with_systemd_the_server_is_a_unit_and_an_agent_runs_nothing(compile_text):
    more = "  web: {image: puppet, ref: std:agent, files: {/etc/puppet/puppet.conf: '[main]'}}"
    server, agent = (compile_text(lab("", more)).containers[name] for name in ("puppet", "web"))
    assert (list(server.units), list(agent.units)) == (["puppetserver"], [])
    assert "/etc/puppet/puppet.conf" in agent.writable


def test_only_ruby_that_the_server_keeps_loaded_has_it_reload(compile_text):
    kept = ["lib/puppet/type/a.rb", "lib/puppet/provider/a/b.rb", "lib/puppet_x/a.rb", "lib/facter/util/a.rb"]
    live = [
        "lib/facter/a.rb",
        "lib/puppet/functions/a/b.rb",
        "lib/puppet/parser/functions/a.rb",
        "files/a.rb",
    ]
    declares = "Facter.add(:a) {}\nmodule Puppet::Parser::Functions\nnewfunction(:a) {}\nend"
    files = {f"mine/{name}": declares for name in (*kept, *live, "manifests/init.pp")}
    more = {
        "lib/puppet/functions/a/helper.rb": "def helper; end",
        "lib/puppet/functions/a/c.rb": "module Helpers; end\nPuppet::Functions.create_function(:c) {}",
        "lib/puppet_x/table.json": "{}",
        "ruby/words.rb": "",
    }
    kept += more
    files |= {f"mine/{name}": text for name, text in more.items()}
    placed = compile_text(lab("modules: mine"), files).containers["puppet"].files
    effects = {name: placed[f"{CODE}/modules/mine/{name}"].effect for name in (*kept, *live)}
    assert effects == dict.fromkeys(kept, "reload") | dict.fromkeys(live, "live")
