"""A server runs the modules and the Hiera data that the code asks for, or says that it cannot."""

import json
import subprocess

import pytest

from dnsb.core.problems import LabError
from dnsb.images.puppet.code import CODE, REFUSAL
from dnsb.images.puppet.software import SOFTWARE
from dnsb.images.puppet.versions import satisfies
from tests.unit.test_puppet_code import recipe, repository
from tests.unit.test_served_code import commit

ENV = f"{CODE}/environments/production"
STDLIB, CONCAT = "puppet-module-puppetlabs-stdlib", "puppet-module-puppetlabs-concat"


@pytest.fixture
def server(compile_text):
    def server(settings, files, util="", keys=""):
        text = f"""
            images: {{own: {{ref: puppet, util: [{util}]}}}}
            builds: {{puppet: {{image: own, ref: std:server, puppet: {{{settings}}}, {keys}}}}}
        """
        return compile_text(text, {"env/manifests/site.pp": "", **files})

    return server


def placed(compiled):
    return compiled.containers["puppet"].files


def refuses(compiled):
    conf = placed(compiled).get(f"{ENV}/environment.conf")
    return bool(conf) and f"manifest = {REFUSAL}" in conf.data.decode()


def stand_ins(compiled):
    return list(SOFTWARE.stand_ins(compiled.lab.services["puppet"], compiled.resolved.context))


def about(name, version, **needs):
    dependencies = [{"name": key.replace("_", "/"), "version_requirement": needs[key]} for key in needs]
    return json.dumps({"name": name, "version": version, "dependencies": dependencies})


@pytest.mark.parametrize(
    ("wanted", "inside", "outside"),
    [
        ("1.2.3", "1.2.3", "1.2.4"),
        (">= 1.2.0 < 2.0.0", "1.10.0", "2.0.0"),
        (">=4.13.1 <9", "8.5.0", "4.13.0"),
        ("1.x", "1.9.0", "2.0.0"),
        ("1.2.x", "1.2.9", "1.3.0"),
        ("<= 1.2", "1.2.9", "1.3.0"),
        ("~1.2.3", "1.2.9", "1.3.0"),
        ("^1.2.3", "1.9.0", "1.2.2"),
        ("1.0.0 - 2.0.0", "2.0.0", "2.0.1"),
        ("1.x || >= 3.0.0", "3.1.0", "2.0.0"),
        ("1.0.0-rc1", "1.0.0-rc1", "1.0.0"),
        (">= 1.0.0", "1.0.0", ""),
    ],
)
def test_ranges_of_versions(wanted, inside, outside):
    assert (satisfies(inside, wanted), satisfies(outside, wanted)) == (True, False)


@pytest.mark.parametrize(
    ("line", "agrees"),
    [
        ("mod 'puppetlabs-stdlib', '8.5.0'", True),
        ("mod 'puppetlabs/stdlib', :latest", True),
        ("mod 'stdlib', git: 'https://git.test/puppetlabs/puppetlabs-stdlib.git', tag: 'v8.5.0'", True),
        ("mod 'puppetlabs-stdlib', '8.4.0'", False),
        ("mod 'acme-stdlib', '8.5.0'", False),
        ("mod 'puppetlabs-stdlib', git: 'https://git.test/acme/puppetlabs-stdlib.git', tag: 'v8.5.0'", False),
        ("mod 'stdlib', git: 'https://git.test/puppetlabs/puppetlabs-stdlib.git', branch: 'main'", False),
        ("mod 'puppetlabs-stdlib', VERSION", False),
    ],
)
@pytest.mark.parametrize("where", ["debian", "brought", "modules", "left by r10k"])
def test_a_module_serves_only_if_it_is_the_one_in_the_puppetfile(server, where, line, agrees):
    folder = {"modules": "checkout", "left by r10k": "env/modules/stdlib"}.get(where, "unused")
    files = {"env/Puppetfile": line, f"{folder}/metadata.json": about("puppetlabs-stdlib", "8.5.0")}
    settings = "code: env" + ", modules: checkout" * (where == "modules")
    util = {"debian": STDLIB, "brought": CONCAT}.get(where, "")
    compiled = server(settings, files, util)
    assert (refuses(compiled), bool(compiled.warnings), stand_ins(compiled)) == (not agrees, not agrees, [])
    if not agrees:
        named = server(f"{settings}, stand_ins: [stdlib]", files, util)
        assert not refuses(named)
        (said,) = stand_ins(named)
        assert "8.5.0" in said.partition(" stands in for ")[0]


def test_a_clone_serves_at_the_ref_of_the_puppetfile_only(server, tmp_path):
    def refused(url, ref):
        files = {"env/Puppetfile": f"mod 'ntp', git: '{url}', ref: '{ref}'", "ntp/manifests/init.pp": ""}
        return refuses(server("code: env, modules: ntp", files))

    assert refused("https://git.test/ops/ntp", "v1")
    commit(tmp_path / "ntp", ".")
    for step in (["tag", "v1"], ["remote", "add", "origin", "git@git.test:ops/ntp.git"]):
        subprocess.run(["git", *step], cwd=tmp_path / "ntp", check=True)
    assert not refused("https://git.test/ops/ntp", "v1")
    assert refused("https://git.test/ops/ntp", "v2")
    assert refused("https://git.test/other/ntp", "v1")


def test_a_fetched_module_replaces_what_an_earlier_r10k_left(server):
    files = {
        "env/Puppetfile": "mod 'acme-a', '2.0.0'",
        "env/modules/a/metadata.json": about("acme-a", "1.0.0"),
    }
    compiled = server("code: env, puppetfile: {fetch: true}", files)
    assert not compiled.warnings
    assert f"{ENV}/modules/a/metadata.json" not in placed(compiled)
    assert placed(compiled)[f"{ENV}/modules/a"].link.startswith("/usr/share/puppet/r10k/")


def test_debian_may_not_bring_what_the_puppetfile_forgot(server):
    line = "mod 'puppetlabs-concat', '7.3.1'\n"
    assert refuses(server("code: env", {"env/Puppetfile": line}, CONCAT))
    assert not refuses(server("code: env", {"env/Puppetfile": line + "mod 'puppetlabs-stdlib'"}, CONCAT))


def test_a_puppetfiles_forge_line_is_not_obeyed(server):
    compiled = server(
        "code: env, puppetfile: {fetch: true}", {"env/Puppetfile": "forge 'http://f.test'\nmod 'a-b'"}
    )
    (settings,) = (file.data for name, file in recipe(compiled).items() if name.endswith("r10k.yaml"))
    assert b"f.test" not in settings


def test_dependencies_in_metadata_must_agree_too_but_for_a_sites_own_folder(server):
    files = {
        "all/a/metadata.json": about("acme-a", "1.0.0", acme_b="1.x"),
        "all/b/metadata.json": about("acme-b", "1.1.0"),
    }
    assert not refuses(server("modules: [all/a, all/b]", files))
    files["all/b/metadata.json"] = about("acme-b", "2.0.0")
    assert refuses(server("modules: [all/a, all/b]", files))
    assert not refuses(server("modules: all", files))
    files["all/a/metadata.json"] = about("acme-a", "1.0.0", puppetlabs_stdlib="4.x")
    assert refuses(server("modules: all/a", files, STDLIB))
    fetching = server("modules: all/a, dependencies: {fetch: true}", files, STDLIB)
    assert not refuses(fetching)
    (script,) = (file.data for name, file in recipe(fetching).items() if name.endswith("/install"))
    assert script.endswith(b" --version 4.x -- puppetlabs-stdlib\n")


def test_a_stand_in_that_is_none_is_not_accepted(server):
    with pytest.raises(LabError, match="no module 'stdlib' that could stand in"):
        server("code: env, stand_ins: stdlib", {})
    (warning,) = server(
        "code: env, stand_ins: stdlib", {"env/Puppetfile": "mod 'puppetlabs-stdlib'"}, STDLIB
    ).warnings
    assert "no stand-in" in warning.message


def levels(datadir):
    return {
        "env/hiera.yaml": f"version: 5\nhierarchy: [{{name: all, datadir: '{datadir}', path: common.yaml}}]"
    }


DATA = {"env/hieradata/common.yaml": "a: 1"}
OLD = {
    "env/hiera.yaml": """
        :backends: [yaml]
        :yaml:
          :datadir: /etc/puppetlabs/code/environments/%{::environment}/hieradata
    """
}
FROM_GIT = {"env/Puppetfile": "mod 'site', git: '../data', install_path: ''", **repository("data/.git")}


@pytest.mark.parametrize(
    ("files", "settings", "keys", "expected"),
    [
        (DATA | levels("hieradata"), "", "", None),
        (DATA | levels("hieradata/%{facts.site}"), "", "", None),
        (DATA, "", "", "no hiera.yaml names it"),
        (
            DATA | {"h": levels(f"{ENV}/hieradata")["env/hiera.yaml"]},
            "",
            "volumes: [./h:/etc/puppet/hiera.yaml]",
            None,
        ),
        (
            DATA | {"h": levels("data")["env/hiera.yaml"]},
            "",
            "volumes: [./h:/etc/puppet/hiera.yaml]",
            "no data in 'data'",
        ),
        (DATA | OLD, "", "", "version 3"),
        (DATA | OLD, f"config: {{hiera_config: {ENV}/hiera.yaml}}", "", None),
        (OLD, f"config: {{hiera_config: {ENV}/hiera.yaml}}", "", "no data in"),
        ({}, "config: {hiera_config: /nowhere}", "", "has no '/nowhere'"),
        (DATA | levels("../shared"), "", "", "no data in '../shared'"),
        (DATA | levels("/srv/data"), "", "", "no data in '/srv/data'"),
        (DATA | levels("/srv/data"), "", "volumes: [./env/hieradata:/srv/data]", None),
        (DATA | levels("/srv/data"), "", "mounts: [./env:/srv]", None),
        (FROM_GIT | levels("site"), "", "", None),
        (FROM_GIT | levels("modules/site"), "", "", "no data in"),
    ],
)
def test_hiera_data_is_read_or_the_build_says_so(server, files, settings, keys, expected):
    messages = [warning.message for warning in server(f"code: env, {settings}", files, keys=keys).warnings]
    assert [expected in message for message in messages] == ([True] if expected else []), messages
