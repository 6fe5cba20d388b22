"""The labs that are proposed for formulas and state trees."""

import re
import subprocess
from textwrap import dedent

import pytest

from dnsb.core.problems import LabError
from dnsb.images import software
from dnsb.images.salt.propose.targets import MinionIdentity, Targets
from dnsb.interfaces.proposal import Existing
from tests.unit.test_served_code import commit

STATE = "a:\n  test.nop\n"
KITCHEN = """
    <% if ENV['CI'] %>
    driver: {name: docker}
    <% end %>
    provisioner:
      name: salt_solo
      formula: <%= ENV['FORMULA'] || 'web' %>
      grains: {role: any}
    platforms:
      - {name: centos-9, provisioner: {grains: {role: rpm}}}
      - {name: debian-12, provisioner: {grains: {site: a}}}
    suites:
      - name: default
        provisioner:
          dependencies:
            - {name: prepare, path: test/states}
            - {name: cron, repo: git, source: "https://git.example/cron-formula.git"}
          state_top: {base: {"*": [prepare, web._mapdata, web]}}
          pillars: {top.sls: {base: {"*": [web]}}}
          pillars_from_files: {web.sls: pillar.example}
"""
FORMULA = {
    ".kitchen.yml": KITCHEN,
    "web/init.sls": STATE,
    "test/states/prepare.sls": STATE,
    "pillar.example": "web: {}",
}


@pytest.fixture
def propose(tmp_path):
    def propose(files, suite=None, name="code", fetch=False):
        folder = tmp_path / name
        folder.mkdir(exist_ok=True)
        for relative, text in files.items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_text(dedent(text))
        return software("salt").propose(Existing(folder, folder, suite, fetch))

    return propose


def salt(proposal, service="host"):
    return proposal.lab["builds"][service]["salt"]


@pytest.mark.parametrize(
    ("file", "root"),
    [
        ("../cron-formula/cron/init.sls", "../cron-formula"),
        ("../salt-formula-cron/cron/server.sls", "../salt-formula-cron"),
        ("../cron/init.sls", "../cron:cron"),
        ("vendor/basics/cron.sls", "./vendor/basics"),
    ],
)
def test_a_dependency_is_found_nearby(propose, file, root):
    proposal = propose(FORMULA | {file: STATE, ".kitchen.yml": re.sub(", repo: git.*}", "}", KITCHEN)})
    assert (salt(proposal)["states"][-1], proposal.missing) == (root, [])


def test_a_dependency_from_git_is_a_clone_of_that_repository_and_branch_or_is_fetched(propose, tmp_path):
    files = FORMULA | {"../cron-formula/cron/init.sls": STATE}
    assert "cron-formula is no clone of that" in propose(files).missing[0]
    assert salt(propose(files, fetch=True))["states"][-1] == "git://git.example/cron-formula.git"
    commit(tmp_path / "cron-formula", ".")
    assert propose(files).missing
    remote = ["git", "remote", "add", "origin", "git@git.example:cron-formula"]
    subprocess.run(remote, cwd=tmp_path / "cron-formula", check=True)
    assert salt(propose(files))["states"][-1] == "../cron-formula"
    files[".kitchen.yml"] = KITCHEN.replace("repo: git", "repo: git, branch: v2")
    assert "git clone --branch v2" in propose(files).missing[0]
    assert salt(propose(files, fetch=True))["states"][-1].endswith(".git?ref=v2")


def test_a_kitchen_file_in_utf_16_is_read_or_refused(propose, tmp_path):
    propose(FORMULA)
    (tmp_path / "code/.kitchen.yml").write_bytes(dedent(KITCHEN).encode("utf-16"))
    assert propose({}).suite == "default"
    (tmp_path / "code/.kitchen.yml").write_bytes(dedent(KITCHEN).encode("utf-16-le"))
    with pytest.raises(LabError, match=r"\.kitchen\.yml is not UTF-8 text"):
        propose({})


@pytest.mark.parametrize(
    ("files", "suite", "message"),
    [
        (FORMULA, "defualt", "has no suite 'defualt'(.|\n)*did you mean 'default'"),
        ({"web/init.sls": STATE}, "x", "has no kitchen.yml"),
        (
            {"kitchen.yml": "provisioner:\n  name: salt_solo\n a: ["},
            None,
            "kitchen.yml:3:2: error: this is not",
        ),
        ({"kitchen.yml": "provisioner: {name: salt_solo, formula: x}"}, None, "no states of the formula 'x'"),
        ({"top.sls": "base:\n  '*': []"}, None, "gives no minion a state"),
    ],
)
def test_bad_input(propose, files, suite, message):
    with pytest.raises(LabError, match=message):
        propose(files, suite)


@pytest.mark.parametrize(
    "files",
    [{}, {"manifests/init.pp": "", "kitchen.yml": "provisioner: {name: puppet_apply}"}, {"docs/a.sls": ""}],
)
def test_other_folders_are_not_salts(propose, files):
    assert propose(files, "default") is None


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"web/init.sls": STATE, "web/map.jinja": "", "pillar.example": ""}, {"states": ".", "top": ["web"]}),
        ({"init.sls": STATE}, {"states": ".:web", "top": ["web"]}),
        ({f"web/{name}.sls": STATE for name in ("server", "clean")}, {"states": ".", "top": ["web.server"]}),
        (
            {"web/init.sls": "{{ pillar['web'] }}: test.nop", "pillar.example": ""},
            {"states": ".", "top": ["web"], "pillar": "./pillar.example:web.sls", "pillar_top": ["web"]},
        ),
    ],
    ids=["defaults", "states at the root", "no init.sls", "no defaults"],
)
def test_a_formula_without_kitchen(propose, files, expected):
    assert salt(propose(files, name="web-formula")) == expected


def test_includes_and_imports_are_followed(propose):
    proposal = propose(
        {
            "web/init.sls": "include:\n{% if x %}\n  - .more\n{% endif %}\n  - users\n",
            "web/more.sls": "{% from 'php/map.jinja' import php %}",
            "web/unused.sls": "include: [never]",
            "../users-formula/users/init.sls": "include: [sudo]",
        }
    )
    assert salt(proposal)["states"] == [".", "../users-formula"]
    assert [line.split("'")[1] for line in proposal.missing] == ["php", "sudo"]


@pytest.mark.parametrize(
    ("text", "image"),
    [
        ("a:\n  alternatives.install:\n    - link: x\n", {"ref": "salt:3007"}),
        ("a:\n  mysql_user:\n    - present\n", {"ref": "salt:3007", "pip": ["PyMySQL"]}),
        ("{{ salt['nginx.version']() }}: test.nop", {"ref": "salt:3007"}),
        ("#!mako|yaml\na: test.nop", {"ref": "salt", "pip": ["Mako"]}),
        ("a:\n  sysrc.managed:\n    - value: x\n{{ salt['pillar.get']('mysql.host') }}: test.nop", None),
    ],
)
def test_the_image_has_the_modules_that_the_code_calls(propose, text, image):
    assert propose({"web/init.sls": text}).lab.get("images", {}).get("salt-host") == image


def test_only_a_state_that_reloads_modules_may_always_change(propose):
    text = """
        reload:
          test.succeed_with_changes:
            - reload_modules: True
        noisy:
          test.succeed_with_changes
        sloppy:
          cmd.run:
            - reload_modules: True
    """
    assert propose({"web/init.sls": text}).lab["checks"] == [{"converge": "host", "ignore": ["reload"]}]


@pytest.mark.parametrize(
    ("states", "pillar"),
    [("salt", "pillar"), ("srv/salt", "srv/pillar"), (".", "pillar"), ("states/base", "pillars/base")],
)
def test_the_usual_layouts(propose, states, pillar):
    top = "base: {'*': [a]}"
    proposal = propose({f"{states}/top.sls": top, f"{states}/a.sls": STATE, f"{pillar}/top.sls": top})
    assert proposal.kind == "a Salt state tree"
    folders = {"states": f"./{states}".removesuffix("/."), "pillar": f"./{pillar}"}
    assert salt(proposal, "salt") == {**folders, "nodes": {"minion": {}}}


def test_a_tree_with_environments_formulas_and_secrets(propose):
    proposal = propose(
        {
            "salt/base/top.sls": """
                base:
                  '*': [common]
                  {% if true %}
                  'web*': [nginx]
                  {% endif %}
                  'os:CentOS': [match: grain, yum]
                  databases: [match: nodegroup, common]
                dev:
                  'G@roles:ci': [tools]
            """,
            "salt/base/common.sls": STATE,
            "salt/base/yum.sls": STATE,
            "salt/dev/tools.sls": STATE,
            "formulas/nginx-formula/nginx/init.sls": STATE,
            "pillar/top.sls": "base: {web7.shop.test: [secret]}",
            "pillar/secret.sls": "#!yaml|gpg",
            "etc/master": "nodegroups: {databases: 'L@db1,db2'}\ninterface: 192.0.2.1",
            "etc/gpgkeys/secring.gpg": "",
        }
    )
    assert {name: keys["salt"] for name, keys in proposal.lab["builds"].items()} == {
        "salt": {
            "states": {"base": ["./salt/base", "./formulas/nginx-formula"], "dev": "./salt/dev"},
            "pillar": "./pillar",
            "gpg_keys": "./etc/gpgkeys",
            "config": {"nodegroups": {"databases": "L@db1,db2"}},
            "nodes": {"minion": {}, "web7.shop.test": {}, "db1": {}, "ci": {"grains": {"roles": ["ci"]}}},
        },
        "db1": {"id": "db1"},
        "ci": {"grains": {"roles": ["ci"]}},
        "web7": {"id": "web7.shop.test"},
    }
    assert not proposal.missing
    assert any("for 'G@os:CentOS': no platform" in line for line in proposal.omitted)


@pytest.mark.parametrize(
    ("target", "minion"),
    [
        ("web[2-4].*", MinionIdentity("web2.test")),
        ("*.shop.test", MinionIdentity("host.shop.test")),
        (r"E@^(db|sql)-\d{2}\.lan$", MinionIdentity("db-11.lan")),
        ("G@os_family:Debian and not web*", MinionIdentity()),
        ("G@os:Ubuntu or ( mail? and G@a:b:c )", MinionIdentity("mail1", {"a:b": ("c",)})),
        ("w* and not ( w1 or x )", MinionIdentity("wa")),
        ("w1 and not w*", None),
        ("I@role:web", None),
    ],
)
def test_a_minion_for_a_target(target, minion):
    assert Targets({}).example(target) == minion


def test_a_top_file_may_name_states_with_slashes(propose):
    files = {"roles/a/init.sls": "include: [.b]", "roles/a/b.sls": "include: [users]"}
    assert "the states 'users'" in propose({"top.sls": "base: {'*': [roles/a]}", **files}).missing[0]


TREE = {"salt/top.sls": "base: {'*': [a]}", "salt/a.sls": "{{ pillar['name'] }}: test.nop"}


def test_each_of_a_masters_settings_is_carried_or_named(propose):
    proposal = propose(
        TREE
        | {
            "etc/master": "{failhard: false, interface: 192.0.2.1, decrypt_pillar: [vault], state_top: x}",
            "etc/master.d/a.conf": "{failhard: true, reactor: [{tag: [salt://r.sls]}]}",
            "etc/master.d/fileserver.conf": "{gitfs_remotes: [{'https://git.example/x.git': []}]}",
            "etc/master.d/jinja.conf": "{% if x %}",
            "etc/minion.d/mine.conf": "mine_interval: 1",
        }
    )
    assert salt(proposal, "salt")["config"] == {
        "failhard": True,
        "decrypt_pillar": ["vault"],
        "reactor": [{"tag": ["salt://r.sls"]}],
    }
    said = "\n".join(proposal.omitted + proposal.missing)
    for name in ("interface, state_top", "git.example/x.git", "master.d/jinja.conf", "minion.d/mine.conf"):
        assert name in said


@pytest.mark.parametrize("place", [".ci/test_pillars", "tests/pillar", "pillar.example"])
def test_a_pillar_for_tests_stands_in_or_the_pillar_is_missing(propose, place):
    assert "a pillar, which salt/a.sls:1 reads" in propose(TREE).missing[0]
    proposal = propose({f"{place}/top.sls": "base: {'*': []}"})
    assert (salt(proposal, "salt")["pillar"], proposal.missing) == (f"./{place}", [])


def test_node_groups_come_from_the_pillar_or_are_missing(propose):
    files = TREE | {"salt/top.sls": "base: {db: [match: nodegroup, a]}", "pillar/top.sls": "base: {}"}
    assert "the node groups db" in propose(files).missing[0]
    proposal = propose(
        {"pillar/master.sls": "{% set a = 1 %}\nsalt:\n  master:\n    nodegroups: {db: L@db1}"}
    )
    assert salt(proposal, "salt")["config"] == {"nodegroups": {"db": "L@db1"}}
    assert (salt(proposal, "db1"), proposal.missing) == ({"id": "db1"}, [])
