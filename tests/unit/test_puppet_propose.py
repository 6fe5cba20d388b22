"""The labs that `dnsb init --from` offers for Puppet code."""

import json
import re
from textwrap import dedent

import pytest
import yaml

from dnsb.core.problems import LabError
from dnsb.images.puppet.propose.main_manifest import names_matching
from dnsb.images.puppet.software import SOFTWARE
from dnsb.interfaces.proposal import Existing

WORK = "file { '/a': }"
ROLES = {
    "code/environment.conf": "modulepath = site:$basemodulepath",
    "code/site/role/manifests/base.pp": f"class role::base {{ {WORK} }}",
    "code/site/role/manifests/db.pp": "class role::db { include role::base }",
    "code/site/role/manifests/web.pp": "class role::web { include role::base }",
}


@pytest.fixture
def propose(tmp_path, compile_text):
    def propose(files, folder="code", **options):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(dedent(text))
        found = SOFTWARE.propose(Existing(tmp_path / folder, tmp_path, **options))
        if found:
            # Whatever is offered must build, and on the right modules unless it says otherwise.
            warnings = compile_text(yaml.safe_dump(json.loads(json.dumps(found.lab)))).warnings
            assert found.missing or not warnings
        return found

    return propose


def metadata(name, *needs, **keys):
    dependencies = [
        dict(zip(("name", "version_requirement"), need.split(" ", 1), strict=False)) for need in needs
    ]
    return json.dumps({"name": name, "dependencies": dependencies, **keys})


def server(proposal):
    """The `puppet:` block of the service that holds the code, but for its listed nodes."""
    block = next(iter(proposal.lab["builds"].values()))["puppet"]
    return {key: value for key, value in block.items() if key != "nodes"}


def agents(proposal):
    builds = proposal.lab["builds"].items()
    return {
        name: keys.get("hostname") or keys.get("puppet")
        for name, keys in builds
        if keys["ref"] == "std:agent"
    }


@pytest.mark.parametrize(
    "files",
    [
        {"code/README": ""},
        {"code/metadata.json": '{"name": "cookbook"}', "code/recipes/default.rb": ""},
        {"code/manifests/deployment.yaml": "kind: Deployment"},
    ],
)
def test_other_folders_are_not_puppets(propose, files):
    assert propose(files) is None


def test_dependencies_are_found_beside_then_in_debian_and_in_turn(propose):
    found = propose(
        {
            "code/metadata.json": metadata(
                "acme-web", "acme/lib", "puppetlabs/cron_core", "acme/gone >= 2.0"
            ),
            "code/manifests/init.pp": "class web { concat { '/a': } }",
            "a-fork/metadata.json": metadata("other-lib"),
            "a-fork/manifests/init.pp": "",
            "checkout/metadata.json": metadata("acme-lib", "puppetlabs-stdlib >= 4.0.0 < 9.0.0", "acme/web"),
            "checkout/manifests/init.pp": "",
            "broken/metadata.json": "{",
        }
    )
    assert server(found) == {
        "modules": ["./code", "./checkout"],
        "classifier": {"*": ["web"]},
        "stand_ins": ["concat"],
    }
    packages = ["puppet-module-puppetlabs-concat", "puppet-module-puppetlabs-stdlib"]
    assert found.lab["images"] == {"host": {"ref": "puppet", "util": packages}}
    (missing,) = found.missing
    assert re.match(r"the module acme-gone >= 2.0, which web needs: .*--fetch.* a checkout", missing)


def test_an_unpacked_package_is_a_module_and_finds_its_like(propose):
    inner = "usr/share/puppet/modules.available"
    files = {
        f"a/{inner}/acme-a/metadata.json": metadata("acme-a", "acme/b_c"),
        f"a/{inner}/acme-a/manifests/init.pp": f"class a {{ {WORK} }}",
        f"b/{inner}/acme-b-c/metadata.json": metadata("acme-b_c"),
        f"b/{inner}/acme-b-c/manifests/init.pp": "class b_c {}",
    }
    for folder in ("a", f"a/{inner}/acme-a"):
        assert server(propose(files, folder))["modules"] == [f"./a/{inner}/acme-a", f"./b/{inner}/acme-b-c"]


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        (metadata("acme-a", "puppetlabs/stdlib >= 9.0.0"), {"host": "puppet:8"}),
        (
            metadata("acme-a", requirements=[{"name": "puppet", "version_requirement": ">= 8.0.0"}]),
            {"host": "puppet:8"},
        ),
        (
            metadata(
                "acme-a", requirements=[{"name": "openvox", "version_requirement": ">= 8.19.0 < 9.0.0"}]
            ),
            {"host": "puppet:8"},
        ),
    ],
)
def test_puppet_8_is_chosen_where_7_would_not_do(propose, said, expected):
    found = propose({"code/metadata.json": said, "code/manifests/init.pp": f"class a {{ {WORK} }}"})
    assert {name: image["ref"] for name, image in found.lab["images"].items()} == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"manifests/init.pp": f"class a (Hash $h = {{'k' => [1, 2]}}, $s = 'x,$y') {{ {WORK} }}"}, "a"),
        ({"manifests/init.pp": f"class a ($port) {{ {WORK} }}", "data/common.yaml": "a::port: 1"}, "a"),
        ({"manifests/init.pp": "class a {}"}, "a::server"),
        ({"README.md": "Use it:\n\n    include a::client"}, "a::client"),
        ({"manifests/server.pp": f"class a::server {{ assert_private() {WORK} }}"}, "a::client"),
    ],
)
def test_the_main_class(propose, files, expected):
    parts = {f"manifests/{name}.pp": f"class a::{name} {{ {WORK} }}" for name in ("client", "server")}
    found = propose({f"code/{name}": text for name, text in (parts | files).items()})
    assert (server(found)["classifier"], found.missing) == ({"*": [expected]}, [])


def test_a_class_that_needs_values_gets_them_from_an_example_or_asks(propose):
    files = {"code/manifests/init.pp": f"class a (\n  Enum['x', 'y'] $mode, # which\n) {{ {WORK} }}"}
    assert "{a: {mode: VALUE}}" in propose(files).missing[0]
    found = propose({"code/examples/init.pp": "class { 'a': mode => 'x' }"})
    assert (server(found), found.missing) == (
        {"modules": ["./code"], "manifest": "./code/examples/init.pp"},
        [],
    )


@pytest.mark.parametrize(
    "files",
    [{"code/manifests/rule.pp": "define a::rule {}"}, {"code/manifests/site.pp": "node default {}"}],
)
def test_no_lab_is_offered_that_would_apply_nothing(propose, files):
    with pytest.raises(LabError, match="apply"):
        propose(files)


def by(block, key, prefix=""):
    return {name: {block: {key: prefix + name}} for name in ("db", "web")}


@pytest.mark.parametrize(
    ("site", "expected"),
    [
        (
            "node 'a.corp.test', 'b' { include role::db }\nnode /^web\\d{2}$/ { include role::web }",
            {"a": None, "web11": "web11"},
        ),
        ("include \"role::${trusted['extensions']['pp_role']}\"", by("trusted", "pp_role")),
        ("include $trusted['extensions']['pp_role']", by("trusted", "pp_role", "role::")),
        ("node default {\n include \"role::${facts['role']}\" }", by("facts", "role")),
        ('include "role::${::server_role}"', by("facts", "server_role")),
        ("node default { include role::web }", {"node": None}),
    ],
)
def test_nodes_are_those_that_the_main_manifest_gives_code(propose, site, expected):
    found = propose({**ROLES, "code/manifests/site.pp": site})
    assert (agents(found), server(found), found.missing) == (expected, {"code": "./code"}, [])


def test_roles_that_nothing_assigns_get_a_classifier(propose):
    found = propose(
        {**ROLES, "code/manifests/site.pp": "File { backup => false }\nnode default {\n # include a\n}"}
    )
    assert server(found)["classifier"] == {"db.*": ["role::db"], "web.*": ["role::web"]}


@pytest.mark.parametrize(
    ("variable", "expected"),
    [("facts.role", {"mail": {"facts": {"role": "mail"}}}), ("trusted.certname", {"mail": "mail"})],
)
def test_hiera_may_assign_the_classes(propose, variable, expected):
    files = {
        "code/manifests/site.pp": "include(lookup('classes'))",
        "code/hiera.yaml": f"hierarchy:\n  - path: 'by/%{{{variable}}}.yaml'",
        "code/data/by/mail.yaml": "classes: [role::web]",
    }
    found = propose(ROLES | files)
    assert (agents(found), found.missing) == (expected, [])


def test_a_puppetfile_is_met_without_any_outside_host(propose):
    found = propose(
        {
            "code/Puppetfile": """
                mod 'puppetlabs-stdlib', '8.5.0'
                mod 'beside', git: 'https://git.test/acme/beside', tag: 'v1.0.0'
                mod 'acme-far', '1.0.0'
            """,
            "code/manifests/site.pp": "@@file { '/a': }",
            "beside/metadata.json": metadata("acme-beside", version="1.0.0"),
            "beside/manifests/init.pp": "class beside {}",
        }
    )
    assert server(found) == {"modules": ["./beside"], "code": "./code"}
    assert found.lab["images"]["server"]["util"] == ["puppet-module-puppetlabs-stdlib"]
    assert found.lab["builds"]["puppetdb"]["ref"] == "std:db"
    (missing,) = found.missing
    assert "acme-far" in missing
    assert "--fetch" in missing


@pytest.mark.parametrize(
    ("files", "key"),
    [
        ({"Puppetfile": "mod 'puppetlabs-stdlib', '4.25.1'"}, "puppetfile"),
        ({"Puppetfile": "mod 'acme-stdlib'"}, "puppetfile"),
        ({"Puppetfile": "mod 'apache', git: 'git@git.test:ops/apache.git', tag: 'v5.5.0'"}, "puppetfile"),
        # Debian's package would bring stdlib along, which production lacks.
        ({"Puppetfile": "mod 'puppetlabs-concat', '7.3.1'"}, "puppetfile"),
        ({"metadata.json": metadata("acme-a", "puppetlabs/stdlib >= 4.0.0 < 5.0.0")}, "dependencies"),
        ({"metadata.json": metadata("acme-a", "acme/lib")}, "dependencies"),
    ],
)
def test_another_module_of_the_name_is_not_taken(propose, files, key):
    main = "site" if "Puppetfile" in files else "init"
    files = {
        f"code/{name}": text
        for name, text in {**files, f"manifests/{main}.pp": f"class a {{ {WORK} }} include a"}.items()
    }
    files |= {"fork/metadata.json": metadata("other-lib"), "fork/manifests/init.pp": ""}
    found = propose(files)
    assert "images" not in found.lab
    assert "./fork" not in server(found).get("modules", ())
    (missing,) = found.missing
    assert re.search("--fetch.*checkout.*stand_ins", missing)
    found = propose(files, fetch=True)
    assert (server(found)[key], found.missing) == ({"fetch": True}, [])


def test_installed_modules_that_puppet_would_not_load_are_missing(propose):
    files = {
        "code/Puppetfile": "moduledir 'vendored'\nmod 'acme-lib'",
        "code/vendored/lib/metadata.json": metadata("acme-lib"),
        "code/manifests/site.pp": WORK,
    }
    assert propose(files).missing[0].startswith("the folder vendored on the module path")
    assert not propose({"code/environment.conf": "modulepath = ./vendored"}).missing


def test_a_module_that_the_puppetfile_lacks_is_not_taken_from_debian(propose):
    found = propose({"code/Puppetfile": "", "code/manifests/site.pp": "include ntp"})
    assert "images" not in found.lab
    assert found.missing == ["the module ntp, which the code includes: list it in the Puppetfile"]


@pytest.mark.parametrize(
    "pattern", [r"^web\d+", r"^(db|pg)[0-9]{2}\.corp\.test$", r"\.dmz\.", r"^a-.*$", r"mail(-\w+)?\z", "^x.+"]
)
def test_a_name_is_made_up_for_a_node_pattern(pattern):
    name = next(names_matching(pattern))
    assert re.search(pattern.replace(r"\z", "$"), name)
    assert re.fullmatch(r"[a-z0-9][a-z0-9.-]*[a-z0-9]", name)


@pytest.mark.parametrize("role", ["site::roles::web", "acme_role::web", "site::linux::role::web"])
def test_roles_are_found_in_any_module(propose, role):
    name, *inner = role.split("::")
    files = {
        "code/manifests/site.pp": "node default {}",
        f"code/modules/{name}/manifests/{'/'.join(inner)}.pp": f"class {role} {{ {WORK} }}",
        "code/fileserver.conf": "[files]",
    }
    found = propose(files)
    assert server(found)["classifier"] == {"web.*": [role]}
    assert [line.partition(":")[0] for line in found.omitted] == ["fileserver.conf"]


def test_the_nodes_that_are_left_out_are_named(propose):
    files = {f"code/data/by/{name}.yaml": "classes: [role::web]" for name in "abcdef"}
    files["code/manifests/site.pp"] = "include(lookup('classes'))"
    files["code/hiera.yaml"] = "hierarchy:\n  - path: 'by/%{trusted.certname}.yaml'"
    assert propose(ROLES | files).omitted[-1].endswith("these only compile: e, f")


def test_a_control_repository_is_not_the_module_that_its_metadata_names(propose):
    files = {
        "Puppetfile": "mod 'acme-base'",
        "metadata.json": metadata("acme-base"),
        "manifests/site.pp": "include base",
    }
    found = propose({f"code/{name}": text for name, text in files.items()})
    assert server(found) == {"code": "./code"} and "acme-base" in found.missing[0]
