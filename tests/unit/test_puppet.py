"""What a build makes for Puppet: certificates, code and settings."""

import json
import subprocess
import sys
from configparser import ConfigParser

import pytest
from cryptography import x509

from dnsb.builder import build_lab
from dnsb.core.options import Options
from tests.unit.projects import compose_in

HOME = "/etc/dnsb/puppet"
LAB = """
include: resource:/includes/puppet.yml
builds:
  puppet: {puppet: {code: env, static_catalogs: true, classifier: {"*": [base]}}}
  web: {ref: agent, puppet: {facts: {rack: 7, zip: "007"}}}
"""
FILES = {"env/manifests/site.pp": "notify { 'a': }"}


def build(path):
    return build_lab(path, Options(force=True))


def file(compiled, service, path):
    return compiled.containers[service].files[path]


def certificate(compiled, service, name="ssl/cert.pem"):
    return x509.load_pem_x509_certificate(file(compiled, service, f"{HOME}/{name}").data)


def settings(compiled, service):
    parser = ConfigParser(interpolation=None)
    parser.read_string(file(compiled, service, f"{HOME}/puppet.conf").data.decode())
    return parser


def test_one_ca_signs_every_certificate_and_only_the_server_has_names(compile_text):
    compiled = compile_text(LAB + "domain: lab.test\n", FILES)
    ca = certificate(compiled, "web", "ssl/ca.pem")
    server, agent = certificate(compiled, "puppet"), certificate(compiled, "web")
    for issued in (server, agent, certificate(compiled, "puppet", "admin/cert.pem")):
        issued.verify_directly_issued_by(ca)
    assert x509.load_pem_x509_crl(file(compiled, "web", f"{HOME}/ssl/crl.pem").data).is_signature_valid(
        ca.public_key()
    )
    assert agent.subject.rfc4514_string() == "CN=web.lab.test"
    names = server.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert names.get_values_for_type(x509.DNSName) == ["demo-puppet", "puppet", "puppet.lab.test"]
    with pytest.raises(x509.ExtensionNotFound):
        agent.extensions.get_extension_for_class(x509.SubjectAlternativeName)


def test_keys_are_private_and_the_ca_key_is_in_no_container(compile_text):
    compiled = compile_text(LAB, FILES)
    keys = {path: f for path, f in compiled.output.files.items() if b"PRIVATE KEY" in f.data}
    assert {path: f.mode for path, f in keys.items()} == {
        "puppet/contents/puppet/admin/key.pem": 0o600,
        "puppet/contents/puppet/ssl/key.pem": 0o600,
        "web/contents/puppet/ssl/key.pem": 0o600,
    }
    ca = compiled.resolved.context.keys({"puppet-ca": "rsa-2048"})["puppet-ca"]
    assert ca.private.encode() not in [f.data for f in keys.values()]


def test_a_certificate_is_reissued_only_when_its_names_change(write_lab):
    first = build(write_lab(LAB, FILES)).compiled
    second = build(write_lab(LAB.replace("{puppet: {code", "{container_name: boss, puppet: {code"))).compiled
    assert certificate(second, "puppet") != certificate(first, "puppet")
    assert certificate(second, "puppet").public_key() == certificate(first, "puppet").public_key()
    assert certificate(second, "web") == certificate(first, "web")


def test_agents_code_facts_and_rules_change_no_container(write_lab):
    def entries(built):
        return {name: compose_in(built.compiled)["services"][name] for name in ("puppet", "web")}

    before = entries(build(write_lab(LAB, FILES)))
    edited = LAB.replace("[base]", "[other]").replace("rack: 7", "rack: 8") + "  db: {ref: agent}\n"
    assert entries(build(write_lab(edited, {"env/manifests/more.pp": "notify { 'b': }"}))) == before


def test_a_rebuild_with_everything_kept_does_not_import_cryptography(write_lab):
    path = write_lab(LAB, FILES)
    build(path)
    script = "import sys, dnsb.cli as c; c.main(['lab.yml', '--force']); print('cryptography' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("False\n")


def test_the_code_id_follows_the_environment_and_shared_modules_only(compile_text):
    lab = LAB.replace("code: env", "code: {production: env, next: next}, modules: shared")

    def code_id(files):
        return file(compile_text(lab, files), "puppet", f"{HOME}/code-ids/production").data

    first = code_id({**FILES, "next/manifests/site.pp": "", "shared/a/manifests/init.pp": "class a {}"})
    assert code_id({"next/manifests/site.pp": "include a"}) == first
    second = code_id({"shared/a/files/new": ""})
    assert len({first, second, code_id({"env/manifests/site.pp": ""})}) == 3


def test_modules_come_from_folders_or_checkouts_and_the_first_wins(write_lab):
    files = {
        "site/apt/manifests/init.pp": "mine",
        "vendor/apt/manifests/init.pp": "theirs",
        "vendor/apt/files/only-theirs": "",
        "acme-ntp/manifests/init.pp": "ntp",
    }
    path = write_lab(LAB.replace("code: env", "modules: [site, vendor, acme-ntp]"), files)
    (path.parent / "site/apt/manifests/init.pp").chmod(0o600)
    placed = build(path).compiled.containers["puppet"].files
    modules = {p: (f.data, f.mode) for p, f in placed.items() if "/modules/" in p and not p.endswith("/")}
    assert modules == {
        "/etc/puppet/code/modules/apt/manifests/init.pp": (b"mine", 0o644),
        "/etc/puppet/code/modules/ntp/manifests/init.pp": (b"ntp", 0o644),
    }


@pytest.mark.parametrize(
    ("domain", "resolver", "expected"),
    [(True, True, "puppet.lab.test"), (True, False, None), (False, True, None)],
)
def test_an_agent_names_its_server_as_its_resolver_can_find_it(compile_text, domain, resolver, expected):
    lab = LAB.replace("ref: agent", "ref: agent, resolver: dns" if resolver else "ref: agent")
    lab += "  dns: {image: client}\n" + ("domain: lab.test\n" if domain else "")
    compiled = compile_text(lab, FILES)
    address = compiled.lab.services["puppet"].rip
    assert settings(compiled, "web")["agent"]["server"] == (expected or "puppet")
    assert compiled.containers["web"].compose.get("extra_hosts", {}).get("puppet") == (
        None if expected else address
    )


def test_native_settings_win_and_facts_keep_their_types(compile_text):
    config = "config: {usecacheonfailure: true, tags: [a, b], agent: {noop: yes}}, facts:"
    compiled = compile_text(LAB.replace("facts:", config), FILES)
    found = settings(compiled, "web")
    assert (found["agent"]["usecacheonfailure"], found["main"]["tags"]) == ("true", "a,b")
    assert found["agent"]["noop"] == "yes"
    assert json.loads(file(compiled, "web", f"{HOME}/facts.json").data) == {"rack": 7, "zip": "007"}


def test_edges_lead_from_agent_to_server_to_the_only_db(compile_text):
    compiled = compile_text(LAB + "  store: {image: puppet, ref: std:db}\n", FILES)
    assert {edge[:3] for edge in compiled.resolved.edges} == {
        ("agent", "web", "puppet"),
        ("database", "puppet", "store"),
    }


def test_an_agents_image_has_no_java_and_blocks_cloud_facts_before_installing(compile_text):
    files = compile_text(LAB, FILES).output.files
    recipes = [f.data.decode() for path, f in files.items() if path.endswith("Dockerfile")]
    assert sorted("default-jre" in recipe for recipe in recipes) == [False, True]
    assert all(recipe.index("ec2_metadata") < recipe.index("puppet-agent") for recipe in recipes)
