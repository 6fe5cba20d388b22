"""`dnsb init --from .` and `dnsb test lab.yml`, in a formula and in a state tree."""

import json
import re
from textwrap import dedent

import pytest

from tests.live.helpers import edit, run_dnsb

FORMULA = {
    "kitchen.yml": """
        provisioner: {name: salt_solo, formula: store}
        suites:
          - name: default
            provisioner:
              dependencies: [{name: accounts, path: ../accounts-formula}]
              state_top: {base: {"*": [accounts, store]}}
              pillars: {top.sls: {base: {"*": [store]}}}
              pillars_from_files: {store.sls: pillar.example}
    """,
    "pillar.example": "store: {options: -p 11311}",
    "../accounts-formula/accounts/init.sls": "keeper: user.present",
    "store/init.sls": """\
        memcached:
          pkg.installed: []
          file.managed:
            - name: /etc/memcached.conf
            - contents: [-u keeper, "{{ pillar.store.options }}"]
          service.running: [enable: true, init_delay: 3, watch: [file: memcached]]
        salt-minion: service.running
    """,
}
SUITES = {
    "kitchen.yml": """
        <% name = "banner" %>
        driver: {name: docker, hostname: kitchen.test}
        provisioner:
          name: salt_solo
          formula: <%= name %>
          dependencies: [{name: stage, path: test/salt}]
          state_top: {base: {"*": [stage, <%= name %>]}}
          pillars:
            top.sls: {base: {"*": [second, first], "G@os_family:RedHat": [rpm]}}
            first.sls: {until: 2031-05-01, source: /tmp/kitchen/srv/salt/stage/text}
            second.sls: {until: never, host: "{{ grains['id'] }}"}
            rpm.sls: {until: rpm}
        verifier: {name: inspec}
        lifecycle: {pre_converge: [remote: echo hooked > /etc/hook]}
        platforms: [{name: rocky-9}, {name: debian-12}]
        suites:
          - name: default
          - {name: later, provisioner: {pillars: {first.sls: {until: later}}}}
    """,
    "test/salt/stage/init.sls": "/etc/banner.old: {file.managed: [contents: old]}",
    "test/salt/stage/text": "authorised use only",
    "banner/init.sls": """\
        /etc/banner.old: file.absent
        /etc/banner: {file.managed: [source: {{ pillar.source }}, mode: "0644"]}
        /etc/until: {file.managed: [contents: "{{ pillar.until }} on {{ pillar.host }}"]}
    """,
    **{
        f"test/integration/{suite}/controls/banner.rb": f"""
            control 'banner' do
              describe(file('/etc/banner')) {{ its('mode') {{ should cmp '0644' }} }}
              describe(file('/etc/until')) {{ its('content') {{ should include '{until} on kitchen.test' }} }}
              describe(file('/etc/hook')) {{ it {{ should exist }} }}
            end
        """
        for suite, until in (("default", "2031-05-01"), ("later", "later"))
    },
}
TREE = {
    "salt/top.sls": "base: {'*': [common], 'web* and G@roles:shop': [shop]}",
    "salt/common.sls": "salt-minion: {service.running: [enable: true]}",
    "salt/shop.sls": """\
        #!mako|yaml
        hello: pkg.installed
        /etc/systemd/system/shop.service:
          file.managed:
            - contents: ["[Service]", "ExecStart=sh -c 'hello -g ${pillar['word']} >/tmp/said; sleep 1d'"]
        shop: service.running
    """,
    "pillar/top.sls": "base: {web7: [shop]}",
    "pillar/shop.sls": "word: open",
}


@pytest.fixture
def adopt(tmp_path):
    """Writes code and makes its lab. Returns the folder, and takes the lab down afterwards."""
    folders = []

    def adopt(name, files):
        folder = tmp_path / name
        folder.mkdir()
        for relative, text in files.items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_text(dedent(text))
        run_dnsb("init", "--from", ".", cwd=folder, check=True)
        assert "\nisolated: true\n" in (folder / "lab.yml").read_text()
        folders.append(folder)
        return folder

    yield adopt
    for folder in folders:
        run_dnsb("down", "lab.yml", "-v", cwd=folder)


def inside(folder, node, *argv):
    return run_dnsb("exec", "lab.yml", node, "--", *argv, cwd=folder, check=True).stdout


@pytest.mark.parametrize("base", [None, pytest.param("debian:13", marks=pytest.mark.full)])
def test_a_formula_converges_and_a_daemon_that_refuses_says_why(adopt, base):
    folder = adopt("test-salt-store-formula", FORMULA)
    if base:
        edit(folder / "lab.yml", "debian:12", base)
    run_dnsb("test", "lab.yml", "--keep", cwd=folder, check=True)
    assert ":11311" in inside(folder, "host", "ss", "-ltn")
    assert inside(folder, "host", "cat", "/etc/debian_version").startswith("13" if base else "12")
    argv = ["converge", "lab.yml", "--pillar", "store: {options: --nonsense}"]
    # Salt may count the restart as a success, before the daemon dies. Only the next run finds it dead.
    done = run_dnsb(*argv, cwd=folder)
    assert (done.returncode, "unrecognized option '--nonsense'" in done.stdout) == (1, True), done.stdout
    done = run_dnsb(*argv, cwd=folder)
    assert done.returncode == 1
    assert "failed: memcached (service.running in SLS store) at store/init.sls:1" in done.stdout
    assert "unrecognized option '--nonsense'" in done.stdout


def test_each_suite_runs_with_its_own_pillar_and_tests_and_these_catch_a_mistake(adopt):
    folder = adopt("test-salt-banner-formula", SUITES)
    done = run_dnsb("test", "lab.yml", "--json", cwd=folder, check=True)
    cases = [
        (check["variant"], check["status"])
        for check in json.loads(done.stdout)["checks"]
        if "status" in check
    ]
    assert cases == [("default", "passed")] * 3 + [("later", "passed")] * 3
    edit(folder / "banner/init.sls", "0644", "0666")
    done = run_dnsb("test", "lab.yml", "--variant", "later", cwd=folder)
    assert (done.returncode, "later/controls/banner.rb:3" in done.stdout) == (1, True), done.stdout


def test_a_state_tree_converges_on_minions_that_match_its_top_file(adopt):
    """Mako is not among Salt's own libraries, so this needs `pip` too."""
    folder = adopt("test-salt-tree", TREE)
    run_dnsb("test", "lab.yml", "--keep", cwd=folder, check=True)
    assert inside(folder, "web7", "cat", "/tmp/said") == "open\n"


def test_salt_itself_gives_each_target_of_a_kitchen_tree_to_a_listed_node(adopt):
    targets = [
        ("web* and *.prod", "compound"),
        (r"db\d+\.(eu|us)", "pcre"),
        ("a,b", "list"),
        ("site:New York", "grain"),
        ("tier:(gold|tin)", "grain_pcre"),
        ("10.1.0.0/16", "ipcidr"),
        ("edge", "nodegroup"),
        ("os_family:RedHat", "grain"),
        ("G@os:Windows and not web*", "compound"),
        ("shop:open:true", "pillar"),
    ]
    top = {target: [{"match": kind}, f"s{number}"] for number, (target, kind) in enumerate(targets)}
    files = {f"salt/s{number}.sls": f"s{number}: test.nop" for number in range(len(targets))} | {
        "salt/top.sls": json.dumps({"base": top}),
        "salt/unused.sls": "unused:\n  test.nop: []",
        "master": "nodegroups: {edge: 'lb* and G@dc:a'}",
        "pillar/top.sls": "base: {till: [shop]}",
        "pillar/shop.sls": "shop: {open: True}",
        "kitchen.yml": """
            provisioner: {name: salt_solo, is_file_root: true, state_top: {base: {"*": [salt.s0]}}}
            platforms: [name: debian-12, name: almalinux-9]
        """,
    }
    folder = adopt("test-salt-targets", files)
    said = run_dnsb("compile", "lab.yml", "--coverage", cwd=folder, check=True).stdout
    assert ("alma-9" in said, re.findall(r"salt/(\w+)\.sls", said)) == (True, ["unused"]), said
