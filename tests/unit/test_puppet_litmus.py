"""What `dnsb init --from` makes of a module's own tests, and of Litmus's and Beaker's files."""

import pytest

from dnsb.core.options import Options
from dnsb.core.problems import LabError
from dnsb.pipeline import compile_lab
from tests.unit.test_puppet_propose import WORK, metadata, propose, server

__all__ = ["propose"]

SPEC = "code/spec/acceptance/a_spec.rb"


def module(files=None, systems=None, *needs, **keys):
    support = [
        {"operatingsystem": name, "operatingsystemrelease": releases}
        for name, releases in (systems or {}).items()
    ]
    return {
        "code/metadata.json": metadata("acme-a", *needs, operatingsystem_support=support, **keys),
        "code/manifests/init.pp": f"class a {{ {WORK} }}",
        **(files or {}),
    }


def test_acceptance_specs_are_the_check_and_the_rest_is_named(propose):
    files = {
        SPEC: "describe service('a') do\nend",
        "code/examples/init.pp": "include a",
        "code/spec/classes/a_spec.rb": "",
        "code/tasks/init.json": "{}",
    }
    found = propose(module(files))
    assert found.lab["checks"] == [{"verify": "code/spec/acceptance", "node": "node"}]
    assert list(found.lab["builds"]) == ["node"] and found.lab["builds"]["node"]["ref"] == "std:masterless"
    assert found.systemd == {"node": f"{SPEC}:1 tests a service"}
    assert found.omitted == [
        "the examples init.pp",
        "the unit tests, in spec/classes",
        "Bolt's tasks and plans, in tasks",
    ]


def test_specs_get_what_they_take_for_granted_on_a_host(propose):
    found = propose(module({SPEC: "describe file('/etc/pam.d/sshd')"}))
    assert found.lab["images"]["host"]["util"] == ["openssh-server"]


def test_without_specs_each_example_is_a_variant(propose):
    files = {"code/examples/init.pp": "include a", "code/examples/b.pp": WORK, "code/examples/none.pp": "# x"}
    found = propose(module(files))
    assert found.lab["matrix"] == [
        {"name": name, "example": f"./code/examples/{name}.pp"} for name in ("init", "b")
    ]
    assert (server(found)["manifest"], found.lab["checks"]) == ("${vars.example}", [{"converge": "node"}])


def test_only_code_that_exports_gets_a_server(propose):
    other = {"code/manifests/peer.pp": "class a::peer { @@file { '/b': } }"}
    assert list(propose(module(other)).lab["builds"]) == ["node"]
    found = propose({"code/examples/init.pp": "include a::peer"})
    assert [keys["ref"] for keys in found.lab["builds"].values()] == ["std:server", "std:db", "std:agent"]


@pytest.mark.parametrize(
    ("files", "systems", "series"),
    [
        ({}, {"Debian": ["11", "12", "13"]}, "7"),
        ({}, {"Debian": ["13"]}, "8"),
        ({"code/provision.yaml": "default: {images: ['litmusimage/debian:13']}"}, {}, "8"),
        ({"code/provision.yaml": "default: {images: ['litmusimage/debian:13']}"}, {"Debian": ["12"]}, "7"),
        (
            {"code/spec/acceptance/nodesets/a.yml": "HOSTS: {a: {platform: debian-13-amd64, ip: <%= x %>}}"},
            {},
            "8",
        ),
    ],
)
def test_the_node_runs_a_debian_that_the_module_names(propose, files, systems, series):
    images = propose(module(files, systems)).lab.get("images", {})
    assert images.get("host", {"ref": "puppet:7"})["ref"] == f"puppet:{series}"


def test_puppet_7_is_made_strict_for_code_that_asks_for_8_on_debian_12(propose):
    asked = [{"name": "puppet", "version_requirement": ">= 8.0.0"}]
    found = propose(module({}, {"Debian": ["12"]}, requirements=asked))
    assert server(found)["config"]["strict_variables"] and "asks for puppet >= 8.0.0" in found.guessed[0]


def test_all_platforms_adds_the_releases_that_can_run_and_names_the_others(propose, tmp_path):
    systems = {"Debian": ["11", "12", "13"], "Ubuntu": ["22.04", "24.04"], "RedHat": ["9"]}
    files = module({}, systems, "puppetlabs/stdlib >= 8.0.0")
    others = ["Ubuntu 22.04: it has no Puppet 7 or 8", "the systems that dnsb lacks: Debian 11, RedHat"]
    assert propose(files).omitted == ["Debian 13, Ubuntu 24.04: add --all-platforms", *others]
    found = propose(files, all_platforms=True)
    assert (found.variants, found.omitted) == (["debian-12", "debian-13", "ubuntu-24.04"], others)
    for variant, base in zip(found.variants, ("debian:12", "debian:13", "ubuntu:24.04"), strict=True):
        compiled = compile_lab(tmp_path / "lab.yml", Options(variant=variant))
        assert not compiled.warnings
        assert compiled.containers["node"].recipe.files["Dockerfile"].data.startswith(f"FROM {base}".encode())


def test_fixtures_give_the_modules_that_the_specs_use(propose):
    files = {
        SPEC: "apply_manifest('include helper, apt')\nshell('puppet module install acme-far')\n"
        "apply_manifest(\"class { 'apt': }\")",
        "code/spec/fixtures/helper/manifests/init.pp": "class helper {}",
        "code/.fixtures.yml": """
            fixtures:
              symlinks: {a: "#{source_dir}", helper: "#{source_dir}/spec/fixtures/helper"}
              repositories:
                provision: https://git.test/puppetlabs/provision.git
                apt: {repo: "https://git.test/puppetlabs/puppetlabs-apt.git", ref: v1}
              forge_modules: {idle: acme/idle}
        """,
    }
    found = propose(module(files))
    assert server(found)["modules"] == ["./code", "./code/spec/fixtures/helper"]
    assert server(found)["stand_ins"] == ["apt"]
    unused, pins, far = found.omitted
    assert unused.endswith(": idle") and pins.endswith(": apt at v1") and far.startswith("the module far,")


def test_what_a_node_list_says_beyond_its_system_is_named(propose):
    files = {
        "code/provision.yaml": "ha: {images: {lb: a, web: b}, vars: 'role: x'}",
        "code/spec/acceptance/nodesets/two.yml": "HOSTS: {a: {}, b: {}}",
        "code/spec/acceptance/nodesets/old.yml": "HOSTS: [",
    }
    hosts, variables, broken, nodesets = propose(module(files)).omitted
    assert "'ha'" in hosts and "vars" in variables and "old.yml:1" in broken and "two.yml" in nodesets
    with pytest.raises(LabError, match="not YAML"):
        propose({"code/.fixtures.yml": "fixtures: ["})
