"""`dnsb init --from` reads a project as Test Kitchen and its plugins do."""

from textwrap import dedent

import pytest
import yaml

from dnsb import LabError
from dnsb.images import software
from dnsb.images.salt.propose.erb import UNREAD, expand
from dnsb.interfaces.proposal import Existing
from dnsb.pipeline import compile_lab

STATE = "a:\n  test.nop\n"
BASE = {
    "provisioner": {"name": "salt_solo", "formula": "web", "state_top": {"base": {"*": ["web"]}}},
    "platforms": [{"name": "debian-12"}],
    "suites": [{"name": "default"}],
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes a formula. The keys are YAML, and those of `provisioner` add to the usual ones."""
    monkeypatch.chdir(tmp_path)

    def project(keys="{}", files={}, suite=None, all_platforms=False):  # noqa: B006
        given = yaml.safe_load(dedent(keys))
        whole = BASE | given | {"provisioner": BASE["provisioner"] | given.get("provisioner", {})}
        for name, text in {
            "kitchen.yml": yaml.dump(whole, sort_keys=False),
            "web/init.sls": STATE,
            **files,
        }.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
        return software("salt").propose(Existing(tmp_path, tmp_path, suite, all_platforms=all_platforms))

    return project


def salt(proposal):
    return proposal.lab["builds"]["host"]["salt"]


def said(proposal):
    return "\n".join(proposal.guessed + proposal.omitted + proposal.missing)


def variants(proposal):
    image = proposal.lab["images"]["salt-host"]
    rows = proposal.lab.get("matrix") or [{"name": proposal.suite}]
    return [(r["name"], r.get("os", image["from"]), r.get("salt", image["ref"][5:])) for r in rows]


def platforms(*names):
    return f"platforms: {[{'name': name} for name in names]}\n"


def test_a_suite_wins_over_its_platform_and_that_over_the_file_and_the_local_file_over_all(project):
    keys = """
        provisioner: {grains: {a: file, b: file, c: file, d: file, list: [1]}}
        platforms:
          - {name: rocky-9, provisioner: {grains: {a: rocky}}}
          - name: debian-12
            provisioner: {grains: {b: platform, c: platform}}
            driver_config: {hostname: a.test}
        suites: [{name: default, provisioner: {grains: {c: suite, list: [2]}}}]
    """
    proposal = project(
        keys, {".kitchen.local.yml": "{driver: docker, provisioner: {grains: {c: local, d: local}}}"}
    )
    assert salt(proposal)["grains"] == {"a": "file", "b": "platform", "c": "suite", "d": "local", "list": [2]}
    assert proposal.lab["builds"]["host"]["hostname"] == "a.test"


def test_each_suite_that_runs_on_debian_is_a_variant_and_the_others_are_named(project):
    keys = """
        suites:
          - {name: rpm, excludes: [debian-12, ubuntu-24.04]}
          - {name: both, includes: [/^DEB/i], excludes: [debian-12], provisioner: {grains: {a: 1}}}
          - {name: default}
          - {name: snap, includes: [ubuntu-24.04]}
          - {name: stale, includes: [debian]}
    """
    keys = dedent(keys) + platforms("rocky-9", "debian-12", "ubuntu-24.04")
    proposal = project(keys)
    assert proposal.lab["matrix"] == [
        {"name": "default", "grains": None},
        {"name": "both", "grains": {"a": 1}},
    ]
    assert all(f"the suite '{name}'" in said(proposal) for name in ("rpm", "snap", "stale"))
    assert [name for name, _, _ in variants(project(keys, all_platforms=True))] == [
        *("default", "both", "default-ubuntu-24.04-3008", "snap-ubuntu-24.04-3008")
    ]
    assert variants(project(keys, suite="stale")) == [("stale", "debian:12", "3008")]


@pytest.mark.parametrize(
    ("keys", "release", "series", "words"),
    [
        (platforms("debian-12-master", "debian-12-3006-9", "debian-12-3007-1"), "12", "3007", "3006-9"),
        (platforms("debian-11-3007", "debian-13-3006"), "13", "3006", "debian-11-3007"),
        (platforms("debian-9-2019-2-py3", "debian-10-3002"), "12", "3006", "to the debian:10"),
        (platforms("debian-9-2019-2-py3"), "12", "3006", "to the 2019"),
        (platforms("ubuntu-2004-3007"), "12", "3007", "no such platform is tried"),
        (platforms("rocky-9"), "12", "3008", "is for rocky-9"),
        ("platforms: [{name: a, driver: {image: 'x/salt-3007:debian-13'}}]", "13", "3007", ""),
        ("provisioner: {salt_version: 3006.5}", "12", "3006", ""),
        ("provisioner: {salt_version: 3006, salt_bootstrap_options: stable 3007}", "12", "3007", ""),
        (
            platforms("debian-12-3007") + "provisioner: {salt_install: none, salt_version: 3006}",
            "12",
            "3007",
            "",
        ),
    ],
)
def test_the_default_is_what_the_file_names_or_the_nearest(project, keys, release, series, words):
    proposal = project(keys)
    assert variants(proposal) == [("default", f"debian:{release}", series)]
    assert words in said(proposal)


@pytest.mark.parametrize(
    ("names", "series"), [([""], "3007"), (["3008", "3006"], "3006"), (["3008"], "3008")]
)
def test_code_that_needs_a_dropped_module_gets_an_older_salt_that_the_file_allows(project, names, series):
    keys = platforms(*(f"debian-12-{name}" for name in names))
    assert variants(project(keys, {"web/init.sls": "a:\n  alternatives.install: []\n"}))[0][2] == series


def test_all_platforms_adds_each_release_and_series_that_dnsb_has(project):
    names = ["debian-12-3007", "debian-12-master", "debian-11-3006", "ubuntu-2404-3007", "ubuntu-2204-3004"]
    proposal = project(platforms(*names, "ubuntu-2004-3007", "rocky-9-3008"), all_platforms=True)
    assert [variant[1:] for variant in variants(proposal)] == [
        *(("debian:12", "3007"), ("ubuntu:24.04", "3007"), ("debian:12", "3006"), ("ubuntu:22.04", "3007"))
    ]
    assert "the platforms debian-12-master, ubuntu-2004-3007, rocky-9-3008" in proposal.omitted


PILLARS = """
    provisioner:
      name: salt_solo
      formula: web
      pillars:
        top.sls: {base: {"*": [b, a, c], "G@os_family:RedHat": [rpm]}}
        a.sls:
          web: {day: 2031-05-01, mode: "0644", 80: yes, none: , id: "{{ grains['id'] }}", n: "${HOME}"}
        b.sls: {web: {port: 1}}
        c.sls: {web: loses}
        rpm.sls: {web: {port: 2}}
      pillars_from_files: {c.sls: c.example}
      pillars_from_directories: [first, second]
    suites: [{name: default}, {name: plain, provisioner: {pillars: ~}}]
"""


@pytest.mark.parametrize("encode", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_inline_pillars_are_sls_files_with_their_targets_and_order(project, cli, tmp_path, encode):
    files = {"kitchen.yml": encode(dedent(PILLARS)), "c.example": "", "first/top.sls": "", "second/b.sls": ""}
    project(files=files)
    assert cli("init", "--from", ".")[0] == 0
    made = compile_lab(tmp_path / "lab.yml").containers["host"].files
    sls = {name.removeprefix("/srv/lab/pillar/"): file.data for name, file in made.items()}
    top = {"*": ["b", "a", "c"], "G@os_family:RedHat": ["rpm"]}
    assert yaml.safe_load(sls[".top/top.sls"]) == {"base": top}
    web = {"day": "2031-05-01", "mode": "0644", 80: True, "none": None, "id": "{{ grains['id'] }}"}
    assert yaml.safe_load(sls["base/0/a.sls"]) == {"web": web | {"n": "${HOME}"}}
    assert b"{{ grains['id'] }}" in sls["base/0/a.sls"]
    assert {"base/1/c.sls", "base/2/b.sls", "base/3/top.sls"} <= set(sls)
    assert "base/0/c.sls" not in sls
    assert cli("validate", "lab.yml", "--variant", "plain")[0] == 0


def test_variants_share_the_inline_pillars_that_are_the_same(project):
    keys = """
        provisioner: {pillars: {top.sls: {base: {"*": [a, b.c]}}, a.sls: {x: 1}, b/c.sls: {y: 1}}}
        suites: [{name: one}, {name: One, provisioner: {pillars: {b/c.sls: {y: 2}}}}]
    """
    proposal = project(keys)
    assert proposal.lab["matrix"] == [
        {"name": "one", "sls_b/c": {"y": 1}},
        {"name": "One-2", "sls_b/c": {"y": 2}},
    ]
    assert salt(proposal)["pillar_sls"] == {"a": {"x": 1}, "b.c": "${vars.sls_b/c}"}


def test_a_top_file_stays_the_users_own(project):
    files = {"top.sls": "base: {'*': [{{ 'web' }}, web]}", "web/top.sls": "base: {'*': [web]}"}
    assert salt(project("provisioner: {state_top_from_file: true}", files)) == {"states": "."}
    keys = "provisioner: {state_top_from_file: true, state_collection: web}"
    assert salt(project(keys)) == {"states": ["./web/top.sls:top.sls", "./web:web"]}


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ('<% name = "a" %><%= name %>-<%= "#{name}.sls" %><%# no %>', "a-a.sls"),
        ("<%= ENV['X'] || 'a' %> <%= ENV.fetch('X', 3) %> <%=ENV['X']%>.", "a 3 ."),
        ("<% if ENV['CI'] %>a<% elsif 1 == 1 %>b<% else %>c<% end %>", "b"),
        ("<% unless ENV.key?('X') %>a<% end %><%= ENV['X'].nil? ? 'y' : 'n' %>", "ay"),
        (
            "<% %w(a b).each do |x| %><% [1, 2].each { |n| %><%= x + n.to_s %> <% } %><% end %>",
            "a1 a2 b1 b2 ",
        ),
        ("<% [['a', '1.2']].each do |x, y| -%><%= x %><%= y.gsub('.', '') %><% end %>", "a12"),
        (
            "<%\n  # a; b\n  require 'yaml'\n  @a = ['x',\n 'y']; b = 'p;q'\n%><%= @a.join('-') + b %> <%%",
            "x-yp;q <%",
        ),
    ],
)
def test_plain_ruby_is_read(text, result):
    assert expand(text)[::2] == (result, {})


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("<%= `hostname` %>", UNREAD),
        ("<% a = File.read('x') %><%= a %>", UNREAD),
        ("<%= ENV.fetch('X') %>", UNREAD),
        ("<% if File.exist?('x') %>a<% else %>b<% end %>", "b"),
        ("<% Dir['*'].each do |x| %>a<% end %>b", "b"),
        ("<% case 1 %><% when 1 %>a<% end %>b", "b"),
        ("<% a = 1 if ENV['X'] %>", ""),
    ],
)
def test_other_ruby_is_named_with_its_line(project, text, result):
    assert (expand(text).text, list(expand(text).unread)) == (result, [1])
    kitchen = f"provisioner:\n  name: salt_solo\n  grains:\n    a: x{text}\n"
    assert "kitchen.yml:4 " in project(files={"kitchen.yml": kitchen}).missing[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "<% [1, 2, 3].each do |n| %>\n# <%= n %>\n<% end %>\na: b: c",
            r"kitchen.yml:5:5: error: this is not",
        ),
        ("suites: [{provisioner: {}}]", "one of the suites in kitchen.yml has no name"),
        ("suites: [{name: a, includes: [/(/]}]", "cannot read the platform filter /\\(/"),
        ("a: &a [*a]", "this is not YAML"),
    ],
)
def test_bad_input(project, text, message):
    with pytest.raises(LabError, match=message):
        project(files={"kitchen.yml": f"provisioner: salt_solo\n{text}"})


SUITE = "./test/integration/default"


@pytest.mark.parametrize(
    ("verifier", "files", "check"),
    [
        ("inspec", [f"{SUITE}/a.rb"], {"verify": SUITE}),
        ("inspec", [f"{SUITE}/inspec/a.rb", f"{SUITE}/serverspec/a.rb"], {"verify": f"{SUITE}/inspec"}),
        ("inspec", [f"{SUITE}/a.rb", "test/recipes/default/a.rb"], {"verify": "./test/recipes/default"}),
        (
            f"{{name: inspec, inspec_tests: [more, path: {SUITE}], controls: [a], attributes: {{b: 1}}}}",
            [f"{SUITE}/a.rb", "more/a.rb"],
            {"verify": [SUITE, "./more"], "controls": ["a"], "inputs": {"b": 1}},
        ),
        ("~", [f"{SUITE}/serverspec/a_spec.rb"], {"verify": f"{SUITE}/serverspec"}),
        (
            "{name: serverspec, patterns: [spec/*_spec.rb]}",
            ["spec/a_spec.rb"],
            {"verify": "./spec/a_spec.rb"},
        ),
        (
            "{name: shell, command: 'python -m pytest -c a.ini -v --hosts=x test/$KITCHEN_SUITE >log'}",
            ["test/default/test_a.py", "a.ini", "log"],
            {"verify": "./test/default"},
        ),
        ("{name: shell, command: cd t && goss -g a.yaml validate}", ["t/a.yaml"], {"verify": "./t/a.yaml"}),
        ("{name: shell, command: test -f /x, remote_exec: true}", [], {"run": "test -f /x"}),
    ],
)
def test_the_verifiers_tests_are_a_check(project, verifier, files, check):
    proposal = project(f"verifier: {verifier}", dict.fromkeys(files, ""))
    assert (proposal.lab["checks"][1:], proposal.missing) == ([check | {"node": "host"}], [])


@pytest.mark.parametrize(
    ("verifier", "words"),
    [
        ("busser", "default/bats"),
        ("nox", "its verifier 'nox'"),
        ("{name: shell, command: make check}", "make check"),
        ("{name: inspec, inspec_tests: [git: 'https://git.example/p']}", "git.example/p"),
        ("{name: inspec, inspec_tests: [path: gone]}", "the tests gone"),
    ],
)
def test_tests_that_cannot_run_are_missing(project, verifier, words):
    assert words in project(f"verifier: {verifier}", {f"{SUITE}/bats/a.bats": ""}).missing[0]


def test_a_stored_result_for_the_release_that_stands_in_is_missing(project):
    files = {f"{SUITE}/a.rb": "", f"{SUITE}/files/debian-11.yaml": ""}
    assert project("verifier: inspec", files).missing[0].startswith(f"{SUITE[2:]}/files/debian-12.yaml, as")
    assert not project("verifier: inspec", {f"{SUITE}/files/debian-12.yaml": ""}).missing


def test_a_test_of_a_service_needs_systemd(project):
    proposal = project("verifier: inspec", {f"{SUITE}/a.rb": "# service('x')\ndescribe service('cron')"})
    assert proposal.systemd == {"host": "test/integration/default/a.rb:2 tests a service"}


def test_commands_run_in_kitchens_order_and_the_rest_is_named(project):
    proposal = project(
        """
        driver: {provision_command: [curl -o a https://x.example, sh a], privileged: true, forward: [80]}
        provisioner: {init_environment: init, salt_copy_filter: [a]}
        verifier: {name: dummy, waiver_files: [w]}
        lifecycle:
          pre_create: [remote: early]
          post_converge: [remote: same, echo mine, {remote: rpm, includes: [rocky-9]}]
          pre_converge: [remote: same]
        suites: [{name: default, lifecycle: {pre_converge: [remote: suite]}, attributes: {}}]
        """
    )
    assert [c.get("run") for c in proposal.lab["checks"]] == ["same", "suite", "init", None, "same"]
    for word in (
        "provision_command",
        "privileged",
        "forward",
        "salt_copy_filter",
        "waiver_files",
        "pre_create",
    ):
        assert word in said(proposal)
    assert "echo mine" in said(proposal)
    assert "attributes in kitchen.yml" in said(proposal)


ONCE = {"converge": "host", "sls": ["stage"], "once": True}
WITHIN = [{"converge": "host", "ignore": ["sls:stage"]}]


@pytest.mark.parametrize(
    ("top", "files", "checks"),
    [
        ("web._mapdata, stage, web", {}, [ONCE, {"converge": "host"}]),
        ("web, stage", {}, [{"converge": "host"}, ONCE]),
        ("stage, web", {"web/init.sls": "a:\n  test.nop:\n    - require:\n      - file: old"}, WITHIN),
        ("stage, web", {"web/init.sls": "a: {test.nop: [require: [sls: stage]]}"}, WITHIN),
        ("stage, web", {"pillar.sls": "requires:\n  file: /etc/old"}, WITHIN),
        ("stage, web", {"test/stage.sls": "b:\n  test.nop:\n    - require_in:\n      - test: a"}, WITHIN),
    ],
)
def test_states_among_the_tests_are_applied_once_unless_a_requisite_ties_them(project, top, files, checks):
    keys = f"""
        provisioner:
          dependencies: [{{name: stage, path: test}}]
          state_top: {{base: {{"*": [{top}]}}}}
          pillars_from_files: {{web.sls: pillar.sls}}
    """
    usual = {"test/stage.sls": "old:\n  file.managed:\n    - name: /etc/old", "pillar.sls": ""}
    proposal = project(keys, usual | {"web/_mapdata.sls": STATE} | files)
    assert proposal.lab["checks"] == checks
    assert ("stage" in salt(proposal)["top"]) == (checks == WITHIN)


def test_paths_below_kitchens_root_are_given_or_named(project):
    keys = "provisioner: {data_path: stuff, grains: {a: /tmp/kitchen/srv/salt/web/x, b: /tmp/kitchen/etc/y}}"
    proposal = project(keys, {"web/init.sls": "/tmp/kitchen/data/z: file.exists", "stuff/z": ""})
    volumes = ["./stuff:/tmp/kitchen/data", "./web:/tmp/kitchen/srv/salt/web"]
    assert proposal.lab["builds"]["host"]["volumes"] == volumes
    assert [line.partition(",")[0] for line in proposal.missing] == ["/tmp/kitchen/etc/y"]


def test_the_minions_settings(project):
    keys = """
        provisioner:
          salt_minion_config_dropin_files: [a.conf]
          salt_minion_extra_config: {failhard: true, id: one, file_roots: {base: [/x]}}
    """
    proposal = project(keys, {"a.conf": "{failhard: false, hash_type: md5}"})
    assert (salt(proposal)["config"], salt(proposal)["id"]) == ({"failhard": True, "hash_type": "md5"}, "one")
    assert "the minion's file_roots" in said(proposal)
