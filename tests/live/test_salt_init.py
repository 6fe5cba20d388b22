"""`dnsb init --from .` and `dnsb test lab.yml`, in a formula and in a state tree."""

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
        edit(folder / "lab.yml", "image: salt", "image: other")
        edit(folder / "lab.yml", "builds:", f"images: {{other: {{ref: salt, from: '{base}'}}}}\nbuilds:")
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


def test_a_state_tree_converges_on_minions_that_match_its_top_file(adopt):
    """Mako is not among Salt's own libraries, so this needs `pip` too."""
    folder = adopt("test-salt-tree", TREE)
    run_dnsb("test", "lab.yml", "--keep", cwd=folder, check=True)
    assert inside(folder, "web7", "cat", "/tmp/said") == "open\n"
