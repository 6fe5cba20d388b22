"""The listed nodes and platforms that `dnsb init --from` writes."""

import json
from textwrap import dedent

import pytest
import yaml

from dnsb.images.agents.example_names import compiled, examples
from dnsb.images.agents.named_platforms import platforms_for
from dnsb.interfaces.proposal import Existing, Proposal
from dnsb.pipeline import compile_lab

WORK = "file { '/a': }"
ROLES = {
    "environment.conf": "modulepath = site:$basemodulepath",
    "site/role/manifests/db.pp": f"class role::db {{ {WORK} }}",
    "site/role/manifests/web.pp": f"class role::web {{ {WORK} }}",
}
STATE = "a:\n  test.nop\n"


@pytest.fixture
def init(tmp_path, monkeypatch, cli):
    """Returns the server's block, and what was printed."""
    monkeypatch.chdir(tmp_path)

    def init(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(dedent(text))
        status, said, failure = cli("init", "--from", ".")
        assert status == 0, failure
        compile_lab(tmp_path / "lab.yml")
        lab = yaml.safe_load((tmp_path / "lab.yml").read_text())
        assert lab["checks"][0]["compile"] == "*"
        assert any("converge" in check for check in lab["checks"])
        name = "puppet" if "puppet" in lab["builds"] else "salt"
        return lab["builds"][name][name], said

    return init


def short(block):
    return {name.removesuffix(".lab.test"): entry for name, entry in block["nodes"].items()}


def test_each_of_many_roles_is_one_line_and_a_few_are_real(init, tmp_path):
    names = [f"a_role_with_a_name_that_is_rather_long_{number}" for number in range(60)]
    files = {f"site/role/manifests/{name}.pp": f"class role::{name} {{ {WORK} }}" for name in names}
    block, _ = init({**ROLES, **files, "manifests/site.pp": "include \"role::${facts['role']}\""})
    assert {entry["facts"]["role"] for entry in block["nodes"].values()} == {*names, "db", "web"}
    text = (tmp_path / "lab.yml").read_text()
    assert (text.count("std:agent"), "platforms" in block) == (4, False)
    assert "\n        db.lab.test: {facts: {role: db}}\n" in text
    assert len(text.splitlines()) < 62 + 40


DB, WEB = ({"classes": [f"role::{name}"]} for name in ("db", "web"))
HIERA = {"hiera.yaml": "version: 5\nhierarchy: [{name: a, path: 'by/%{facts.role}.yaml'}]"}


@pytest.mark.parametrize(
    ("site", "more", "expected"),
    [
        ("", {}, {"db": DB, "web": WEB}),
        (
            "include $trusted['extensions']['pp_role']",
            {},
            {name: {"trusted": {"pp_role": f"role::{name}"}} for name in ("db", "web")},
        ),
        (
            "case $facts['role'] { 'front', 'www': { include role::web } default: {} }",
            {},
            {"front": {"facts": {"role": "front"}}, "db": DB},
        ),
        (
            "if $::role == 'front' { include role::web }",
            {},
            {"front": {"facts": {"role": "front"}}, "db": DB},
        ),
        (
            "include(lookup('classes', Array, 'unique', []))",
            {**HIERA, "data/by/shop.yaml": "classes: [role::web]\n# - role::db"},
            {"shop": {"facts": {"role": "shop"}}, "db": DB},
        ),
        (
            "$motd = lookup('motd')\ninclude \"role::${facts['role']}\"",
            {**HIERA, "data/by/web.yaml": "motd: a"},
            {name: {"facts": {"role": name}} for name in ("db", "web")},
        ),
        ("", {**HIERA, "data/by/web.yaml": "a: 1"}, {"db": DB, "web": {"facts": {"role": "web"}, **WEB}}),
        (
            "node /^db/ { role(web) }\nnode default { notify { 'a': } }",
            {},
            {"db": {}, "node": {}, "role-db": DB},
        ),
        (
            "node 'w1' { include role::db }\nnode /^w\\d$/ { include role::web }\nnode /^w[3-4]$/ { }",
            {},
            {"w1": {}, "w2": {}},
        ),
        (
            "node /^w\\d+\\.corp\\.test$/ { include role::web, role::db }",
            {"hieradata/hosts/w17.yaml": "a: 1"},
            {"w17.corp.test": {}},
        ),
    ],
)
def test_a_role_is_reached_as_the_repository_classifies_or_else_by_classes(init, site, more, expected):
    block, _ = init({**ROLES, "manifests/site.pp": site or "node default {}", **more})
    assert short(block) == expected


@pytest.mark.parametrize(
    ("files", "sentence"),
    [
        (
            {"manifests/site.pp": "node a { include role::web }"},
            "role::db, which nothing assigns, as there is",
        ),
        ({"manifests/site.pp": "node a { }\nnode /^a$/ { }"}, "node /^a$/, as no name was found"),
        ({"site/role/manifests/db.pp": f"class role::db ($size) {{ {WORK} }}"}, "role::db, as Hiera has no"),
        ({"site/role/manifests/db.pp": "class role::db {\n}"}, "the roles that are empty: role::db"),
    ],
)
def test_what_gets_no_node_is_named(init, files, sentence):
    block, said = init(ROLES | files)
    assert (sentence in said, len(block["nodes"])) == (True, 1), said


def supporting(**systems):
    support = [{"operatingsystem": name, "operatingsystemrelease": each} for name, each in systems.items()]
    return json.dumps({"name": "acme-role", "operatingsystem_support": support})


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("metadata.json", supporting(RedHat=["7", "9"], Ubuntu=["24.04"], AIX=["7"])),
        ("site/role/metadata.json", supporting(Rocky=["9"], Ubuntu=["24.04"], AIX=["7"])),
        (
            ".kitchen.yml",
            "platforms: [name: centos-9, {name: a, driver: {image: 'ubuntu:noble'}}, name: AIX 7]",
        ),
    ],
)
def test_a_control_repositorys_platforms(init, file, text):
    block, said = init({**ROLES, file: text})
    assert (block["platforms"], "AIX 7 of" in said) == (["rocky-9", "ubuntu-24.04"], True)


def test_a_role_that_is_named_for_another_system_gets_no_container(init, tmp_path):
    names = ("a_osx", "a_windows", "twin2")
    files = {f"site/role/manifests/{name}.pp": f"class role::{name} {{ {WORK} }}" for name in names}
    block, said = init(ROLES | files)
    chosen = {name: entry["platforms"] for name, entry in short(block).items() if "platforms" in entry}
    assert (chosen, "missing: a platform for a-osx," in said) == ({"a-windows": ["windows-2022"]}, True)
    assert set(yaml.safe_load((tmp_path / "lab.yml").read_text())["builds"]) == {
        "puppet",
        "db",
        "twin2",
        "web",
    }


def test_onceover_gives_each_class_its_platforms(init):
    config = """
        classes: [/^role::/, profile::base, /^gone/]
        nodes: [Debian-12-64, ours, Windows_Server-2022-64, solaris-11.2-sparc-64]
        node_groups:
          foreign: [Windows_Server-2022-64, solaris-11.2-sparc-64]
          linux: {include: all_nodes, exclude: foreign}
        class_groups: {special: [/iis/, role::zone]}
        test_matrix:
          - linux: {classes: {include: all_classes, exclude: special}, tests: spec}
          - Windows_Server-2022-64: {classes: /iis/, tests: spec}
          - solaris-11.2-sparc-64: {classes: "role::zone", tests: spec}
        functions: {vault: {returns: a}}
    """
    facts = {"os": {"name": "CentOS", "family": "RedHat"}, "kernel": "Linux"}
    files = {f"site/role/manifests/{name}.pp": f"class role::{name} {{ {WORK} }}" for name in ("iis", "zone")}
    files["site/profile/manifests/base.pp"] = f"class profile::base {{ {WORK} }}"
    files["spec/factsets/ours.json"] = json.dumps({"name": "a", "values": facts})
    block, said = init({**ROLES, **files, "spec/onceover.yaml": config})
    assert block["platforms"] == ["debian-12", "./spec/factsets/ours.json"]
    assert short(block) == {
        "db": DB,
        "web": WEB,
        "iis": {"classes": ["role::iis"], "platforms": ["windows-2022"]},
        "base": {"classes": ["profile::base"]},
    }
    for words in ("solaris-11.2-sparc-64 of", "compiles of zone", "/^gone/ in", "mocks of vault"):
        assert words in said


@pytest.mark.parametrize(
    ("name", "platform", "is_guess"),
    [
        ("debian-12-3007-py3", "debian-12", False),
        ("Ubuntu-22.04-64", "ubuntu-22.04", False),
        ("rockylinux:9", "rocky-9", False),
        ("AlmaLinux 8", "alma-8", False),
        ("opensuse-leap-155", "opensuse-15", False),
        ("Windows Server 2019", "windows-2019", False),
        ("Fedora", "fedora-43", False),
        ("centos-stream9", "rocky-9", True),
        ("CentOS-7.0-64", "rocky-8", True),
        ("SLES 15 SP4", "opensuse-15", True),
        ("Debian 9", "debian-11", True),
        ("Darwin 20", None, False),
        ("opensuse-tumbleweed", None, False),
    ],
)
def test_the_platform_for_a_name(tmp_path, name, platform, is_guess):
    proposal = Proposal(Existing(tmp_path, tmp_path), "a thing")
    assert platforms_for([name], "a file", proposal).get(name) == platform
    assert (bool(proposal.guessed), bool(proposal.omitted)) == (is_guess, not platform)


@pytest.mark.parametrize(
    "pattern", [r"^(a|b(c|d))+\d{2,}$", r"(?i)^web(?<n>[[:digit:]]+)\z", r"[^a-z]x{,3}", r"(?!a)\w\.b"]
)
def test_a_name_is_made_up_for_a_pattern(pattern):
    assert any(map(compiled(pattern).fullmatch, examples(pattern)))


def tree(top, **more):
    return {"salt/top.sls": yaml.safe_dump({"base": top}, sort_keys=False), "salt/a.sls": STATE, **more}


@pytest.mark.parametrize(
    ("target", "match", "expected"),
    [
        ("web*", "glob", {"web1": {}}),
        (r"db\d+.(eu|us).test", "pcre", {"db1.eu.test": {}}),
        ("a,b", "list", {"a": {}}),
        ("roles:mail", "grain", {"mail": {"grains": {"roles": ["mail"]}}}),
        ("site:New York", "grain", {"new-york": {"grains": {"site": "New York"}}}),
        ("tier:(?:gold|tin)", "grain_pcre", {"gold": {"grains": {"tier": "gold"}}}),
        ("10.1.0.0/16", "ipcidr", {"minion-10-1-0-1": {"grains": {"ipv4": ["10.1.0.1"]}}}),
        ("web* and *.prod and not web1", "compound", {"web1host.prod": {}}),
        ("edge", "nodegroup", {"lb1": {"grains": {"dc": "a"}}}),
        ("os_family:RedHat", "grain", {"rocky-9": {"platforms": ["rocky-9"]}}),
        ("G@osfinger:Ubuntu-22.04 and ci*", "compound", {"ci1": {"platforms": ["ubuntu-22.04"]}}),
        ("not G@kernel:Linux", "compound", {"windows-2022": {"platforms": ["windows-2022"]}}),
        ("shop:open:true", "pillar", {"till": {}}),
    ],
)
def test_each_kind_of_target_gets_a_node(init, target, match, expected):
    files = {
        "master": "nodegroups: {edge: 'lb* and G@dc:a'}",
        "pillar/top.sls": "base: {other: [b], till: [shop]}",
        "pillar/shop.sls": "shop: {open: True}",
    }
    block, _ = init(tree({"*": ["a"], target: [{"match": match}, "a"]}, **files))
    assert (block["nodes"], "platforms" in block) == ({"minion": {}, **expected}, False)


def test_targets_that_need_one_id_share_it_and_others_get_their_own(init):
    targets = ["web*", "web1", "web1 and G@roles:a", "web1 and G@roles:b and G@os:Fedora"]
    block, _ = init(tree({target: ["a"] for target in targets}))
    shared = {"grains": {"roles": ["a", "b"]}, "platforms": ["debian-12", "fedora-43"]}
    assert block["nodes"] == {"web1": shared, "weba": {}}


def test_a_target_that_gets_no_node_is_named(init):
    top = """
        include: [more]
        base:
          'G@os:FreeBSD': [a]
          'I@nothing:here': [a]
          '{{ grains.id }}': [a]
          '*': ['roles.{{ grains.role }}']
    """
    block, said = init({"salt/top.sls": top, "salt/more.sls": "base: {db: [a]}", "salt/a.sls": STATE})
    assert set(block["nodes"]) == {"db", "minion"}
    for words in (
        "'G@os:FreeBSD': no platform",
        "'I@nothing:here': no node",
        "'...': Jinja",
        "picks for '*'",
    ):
        assert words in said


@pytest.mark.parametrize(
    "provisioner", ["shell", "salt_solo, is_file_root: true, state_top: {base: {'*': [a]}}"]
)
def test_kitchen_gives_a_tree_its_platforms_and_a_target_picks_among_them(init, provisioner):
    kitchen = f"""
        provisioner: {{name: {provisioner}}}
        platforms: [name: debian-13, name: almalinux-9, name: rockylinux-8, name: freebsd-14]
        suites: [name: default, name: other]
    """
    top = "base: {'*': [a], 'web*': [a], 'G@os_family:RedHat': [a]}"
    block, said = init({"kitchen.yml": kitchen, "top.sls": top, "a.sls": STATE})
    assert (block["platforms"], "freebsd-14 of" in said) == (["debian-13", "alma-9", "rocky-8"], True)
    assert block["nodes"] == {"minion": {}, "web1": {}, "alma-9": {"platforms": ["alma-9", "rocky-8"]}}
