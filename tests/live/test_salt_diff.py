"""`dnsb diff` with a real master, minions and a masterless host."""

import json
import re

import pytest

from tests.live.diff_lab import Checkout, pairs, planted

LAB = """\
    inet: 10.91.11.0/24
    isolated: true
    builds:
      salt:
        image: salt
        ref: std:master
        salt:
          states: ./states
          pillar: ./pillar
          pillar_data: {port: 80}
          #gpg_keys: ./secret.asc
          classifier: {"*": []}
      web: {image: salt, ref: std:minion, count: 2, salt: {grains: {rack: a}}}
      solo: {image: salt, ref: std:masterless, salt: {states: ./states, top: [tools]}}
    """
FILES = {
    ".gitignore": "secret.asc\n",
    "pillar/top.sls": "base: {'*': [site, secret]}",
    "pillar/site.sls": "banner: Hello from {{ grains.rack }}\n",
    "pillar/secret.sls": "dsn: none\n",
    "states/top.sls": "base: {'*': [web, tools]}",
    "states/_modules/site.py": "def workers():\n    return 2\n",
    "states/_grains/tier.py": "def tier():\n    return {'tier': 'gold'}\n",
    "states/tools.sls": """\
        tools: {pkg.installed: [{names: [curl, wget]}]}
        first: {test.nop: [{require_in: [{pkg: tools}]}]}
        second: {test.nop: [{require_in: [{pkg: tools}]}]}
        """,
    "states/extra.sls": "extra: {cmd.script: [{source: 'salt://files/extra.sh'}]}",
    "states/web.sls": """\
        /etc/site.conf:
          file.managed:
            - source: [salt://files/absent, salt://files/site.conf]
            - template: jinja
            - defaults: {user: www, level: info}
            - context: {level: warn}
        /etc/banner: {file.managed: [{contents_pillar: banner}]}
        /srv/www: {file.recurse: [{source: 'salt://files/www'}, {exclude_pat: '*.bak'}]}
        /etc/quiet: {file.managed: [{contents: quiet-one}, {show_changes: False}]}
        /etc/dsn: {file.managed: [{contents: 'url={{ pillar.dsn }}'}]}
        jo: {user.present: [{password: hash-one}]}
        """,
    "states/files/site.conf": """\
        listen {{ pillar.port }}
        user {{ user }} {{ level }}
        workers {{ salt['site.workers']() }}
        tier {{ grains.tier }}
        peers {{ salt['mine.get']('*', 'test.echo').values() | list }}
        from {{ source }} in {{ opts.cachedir }}
        """,
    "states/files/extra.sh": "echo extra\n",
    "states/files/www/index.html": "one\n",
    "states/files/www/logo.png": b"\x89PNG\0one",
}


@pytest.fixture(scope="module")
def lab(start_lab):
    lab = start_lab(LAB, FILES, "test-salt-diff")

    def gpg(words, text=""):
        done = lab.run("solo", f"printf '{text}' | gpg --batch --quiet --armor --passphrase '' {words}")
        assert done.code == 0, done
        return done.stdout

    gpg("--quick-generate-key lab future-default default never")
    ciphers = [json.dumps(gpg("--encrypt --recipient lab", text)) for text in ("gpg-one", "gpg-two")]
    lab.pillars = [f"#!yaml|gpg\ndsn: {cipher}\n" for cipher in ciphers]
    (lab.path.parent / "secret.asc").write_text(gpg("--export-secret-keys"))
    (lab.path.parent / "pillar/secret.sls").write_text(lab.pillars[0])
    lab.path.write_text(lab.path.read_text().replace("#gpg_keys", "gpg_keys"))
    assert lab.run("web-1", "salt-call mine.send test.echo text=ready").code == 0
    lab.checkout = Checkout(lab.path)
    return lab


@pytest.fixture
def checkout(lab):
    yield lab.checkout
    lab.checkout.restore()


def test_each_kind_of_change_shows_and_nothing_is_touched(lab, checkout):
    checkout.edit("lab.yml", "port: 80", "port: 81")
    checkout.edit("lab.yml", "rack: a", "rack: b")
    checkout.edit("lab.yml", '"*": []', '"*": [extra]')
    checkout.edit("states/_modules/site.py", "2", "4")
    checkout.edit("states/_grains/tier.py", "gold", "iron")
    checkout.edit("states/tools.sls", "wget", "jq")
    checkout.edit("states/web.sls", "-one", "-two")
    checkout.edit("states/files/www/index.html", "one", "two")
    checkout.write("states/files/www/new/page.html", "new\n")
    checkout.write("states/files/www/old.bak", "left out\n")
    checkout.write("states/files/www/logo.png", b"\x89PNG\0two")
    checkout.write("pillar/secret.sls", lab.pillars[1])
    traces = "find /etc/salt /var/cache/salt/minion/extmods /var/cache/salt/minion/files /var/tmp /srv/www"
    before = checkout.files(), lab.running.instances(), lab.run("web-1", traces).output

    found, printed = checkout.json("web-1", "solo")

    assert (checkout.files(), lab.running.instances(), lab.run("web-1", traces).output) == before
    for node in ("solo", "web-1"):
        for module in ("_modules/site.py", "_grains/tier.py"):
            assert found[node]["changed"].pop(f"Plugin[states/{module}]")
    # No state copies it, but an orchestration could.
    found["solo"]["added"].remove("File[states/files/www/old.bak]")
    tools = {"added": ["pkg.installed[tools: jq]"], "removed": ["pkg.installed[tools: wget]"], "changed": {}}
    assert found["solo"] == tools
    assert sorted(found["web-1"]["added"]) == ["cmd.script[extra]", *tools["added"]]
    changed = {name: pairs(changes) for name, changes in found["web-1"]["changed"].items()}
    site = "listen {}\nuser www warn\nworkers {}\ntier {}\npeers ['ready']\n"
    site += "from salt://files/site.conf in /var/cache/salt/minion\n"
    hidden = ("(sensitive)", "(sensitive)")
    assert changed == {
        "file.managed[/etc/site.conf]": {
            "contents": (site.format(80, 2, "gold"), site.format(81, 4, "iron"))
        },
        "file.managed[/etc/banner]": {"contents": ("Hello from a\n", "Hello from b\n")},
        "file.recurse[/srv/www]": {
            "contents of index.html": ("one\n", "two\n"),
            "contents of logo.png": ("(binary, 8 bytes)", "(binary, 8 bytes)"),
            "contents of new/page.html": (None, "new\n"),
        },
        "file.managed[/etc/quiet]": {"contents": hidden},
        "file.managed[/etc/dsn]": {"contents": hidden},
        "user.present[jo]": {"password": hidden},
    }
    # Each secret ends so. So does a removed line of index.html.
    assert re.findall(r"\\?\w*-(?:one|two)", printed) == ["\\n-one"]
    assert "not in main, so the same on both sides: secret.asc" in printed


def test_moved_states_are_no_change(checkout):
    checkout.write("states/tools.sls", "\n".join(reversed(FILES["states/tools.sls"].split("\n"))))
    checkout.edit("states/top.sls", "web, tools", "tools, web")
    done = checkout.diff("web-*", "--exit-code")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "web-1, web-2: no difference"), done


def test_code_that_compiles_on_one_side_only(checkout):
    checkout.edit("states/web.sls", "pillar.dsn", "pillar.nothing.here")
    done = checkout.diff("web-1", "--exit-code")
    assert done.returncode == 2
    assert "web-1: the code compiles at main, but not in the working tree:\nstates/web.sls:10:" in done.stderr


SECRETS = {
    ".gitignore": "secret.asc\nlocal.sls\n",
    "pillar/top.sls": "base: {'*': [site, secret, local, made]}",
    "pillar/local.sls": "ignored: PLANTED-ignored\n",
    # Only the run can know this one.
    "pillar/made.sls": "db: {clientSecret: {a: [{{ 'PLANTED-' ~ 'named' }}]}, host: plain-host}\n",
    "states/top.sls": "base: {'*': [app]}",
    "states/quiet.txt": "PLANTED-quiet\n",
    "states/app.sls": """\
        {% set all = [pillar.dsn, pillar.ignored, pillar.db.clientSecret.a[0], pillar.note] | join(' ') %}
        /etc/app.conf: {file.managed: [{contents: ["{{ pillar.db.host }}", "uses {{ all }}"]}]}
        /etc/app.quiet: {file.managed: [{source: 'salt://quiet.txt'}, {show_changes: False}]}
        silent:
          cmd.run: [{name: echo PLANTED-silent > /etc/app.silent}, {creates: /etc/app.silent}, {no_log: True}]
        """,
}
CHECKS = """\
checks:
  - {converge: web-1}
  - {run: "cat /etc/app.conf /etc/app.quiet; exit 1", node: web-1}
  - {run: "grep -v ^- /etc/salt/pki/minion/minion.pem; exit 1", node: web-1}
"""


def test_no_output_holds_a_secret(lab, checkout, monkeypatch):
    monkeypatch.setenv("NOTE", "PLANTED-env")
    for name, text in SECRETS.items():
        checkout.write(name, text)
    checkout.edit("lab.yml", "{port: 80}", "{port: 80, note: '${env.NOTE}'}")
    checkout.write("lab.yml", lab.path.read_text() + CHECKS)
    lab.run("web-1", "echo before > /etc/app.conf")
    commands = [
        (0, "diff", "lab.yml", "web-1", "--against=main", "--markdown"),
        (0, "converge", "lab.yml", "web-1", "--dry-run"),
        (1, "test", "lab.yml", "--reuse", "--json"),
        (0, "salt", "highstate", "lab.yml", "web-1"),
        (0, "salt", "lowstate", "lab.yml", "web-1", "--json"),
    ]
    key = lab.run("web-1", "tail -n 3 /etc/salt/pki/minion/minion.pem").stdout.split()[0]
    for command in commands:
        printed = checkout.printed(*command)
        assert (planted(printed), key in printed, "plain-host" in printed) == (set(), False, True), printed
    shown = "".join(checkout.printed(*command, "--show-secrets") for command in commands[2:4])
    sources = ("ignored", "named", "quiet", "silent", "env")
    assert planted(shown) == {"gpg-one", *(f"PLANTED-{source}" for source in sources)}
    assert key in shown

    # The node still has the old values, which no file holds any more.
    checkout.write("pillar/secret.sls", lab.pillars[1])
    printed = checkout.printed(0, "converge", "lab.yml", "web-1", "--dry-run")
    assert not planted(printed) and "-uses (sensitive)" in printed, printed

    checkout.write("pillar/local.sls", "a: PLANTED-before\nb: {{ nowhere.name }}\nc: PLANTED-after\n")
    checkout.write("states/app.sls", "a: {x.y: [{rootpass: PLANTED-inline}]}\nb: {{ nowhere.name }}\n")
    for _ in range(2):
        printed = checkout.printed(2, "diff", "lab.yml", "web-1", "--against=main", "--markdown")
        printed += checkout.printed(1, "test", "lab.yml", "--reuse")
        assert not planted(printed) and "nowhere" in printed, printed
        checkout.write("pillar/local.sls", "")


def test_a_lab_that_was_down_is_left_down_and_a_removed_node_loses_all(lab, checkout):
    checkout.edit("lab.yml", "  web: ", "  #web: ")
    checkout.edit("lab.yml", "top: [tools]", "top: [tools, extra]")
    lab.running.down()
    done = checkout.diff("solo", "web-2")
    assert done.returncode == 0, done.stderr
    assert "+ cmd.script[extra]\n" in done.stdout and "      +echo extra\n" in done.stdout
    assert "web-2: 10 removed\n" in done.stdout and "      -Hello from a\n" in done.stdout
    assert "web-2: a node only at main" in done.stderr
    assert not lab.running.instances()
