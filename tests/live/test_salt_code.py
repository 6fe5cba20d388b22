"""Code as others write it: with no top file, with secrets, and with mistakes."""

import json

import pytest

from dnsb.core.values import from_plain
from dnsb.images.agents.run import run_agent
from dnsb.images.salt.orchestrate import ORCHESTRATE
from dnsb.interfaces.agent import Request
from tests.live.helpers import open_lab

LAB = """
inet: 10.83.11.0/24
isolated: true
builds:
  salt:
    image: salt
    ref: std:master
    salt:
      states: ./formulas/*
      top: {"w*": [motd], other: [ticker]}
      pillar: [./pillar, "./pillar.example:site.sls"]
      pillar_top: [site, secret]
      pillar_data: {site: {open: no}}
      gpg_keys: ./secret.asc
  web: {image: salt, ref: std:minion}
  solo:
    image: salt
    ref: std:masterless
    salt: {states: ./formulas/*, top: [ticker], pillar_data: {seconds: 999}}
"""
FILES = {
    "formulas/a/motd/init.sls": """\
        /tmp/motd:
          file.managed:
            - contents: {{ pillar.site.name }} {{ pillar.site.open }} {{ pillar.password }}
    """,
    "formulas/b/ticker/init.sls": """\
        /etc/init.d/ticker:
          file.managed: [source: salt://ticker/script, mode: "0755", template: jinja]
        ticker:
          service.running: [enable: true]
    """,
    "formulas/b/ticker/script": """\
        #!/bin/sh
        ### BEGIN INIT INFO
        # Provides: ticker
        # Required-Start: $remote_fs mountkernfs
        # Required-Stop:
        # Default-Start: 2 3 4 5
        # Default-Stop: 0 1 6
        ### END INIT INFO
        case "$1" in
        start) start-stop-daemon -S -b -m -p /run/ticker.pid -x /bin/sleep -- {{ pillar.seconds }};;
        status) start-stop-daemon -T -p /run/ticker.pid;;
        esac
    """,
    "formulas/b/broken.sls": """\
        {% set name = "jo" %}
        {{ name }}-account:
          user.present: [name: {{ name }}, uid: 0]
        {% for n in (1, 2) %}
        after-{{ n }}: {test.nop: [require: [user: jo]]}
        {% endfor %}
        editor: alternatives.auto
    """,
    "formulas/b/imports.sls": "{% from 'lib/map.jinja' import x %}",
    "formulas/b/lib/map.jinja": "\n\n{% set x = nowhere.port %}\n",
    "pillar.example": "site: {name: shop, open: true}",
    "pillar/secret.sls": "password: none yet",
}


@pytest.fixture(scope="module")
def lab(start_lab):
    """The key is made in a container, as the host need not have GnuPG."""
    lab = start_lab(LAB.replace("      gpg_keys: ./secret.asc\n", ""), FILES, "test-salt-code")

    def gpg(words, text="hush"):
        done = lab.run("solo", f"echo -n {text} | gpg --batch --quiet --armor --passphrase '' {words}")
        assert done.code == 0, done
        return done.stdout

    gpg("--quick-generate-key lab future-default default never")
    cipher = json.dumps(gpg("--encrypt --recipient lab"))
    (lab.path.parent / "secret.asc").write_text(gpg("--export-secret-keys"))
    (lab.path.parent / "pillar/secret.sls").write_text(f"#!yaml|gpg\npassword: {cipher}\n")
    in_orchestration = json.dumps(gpg("--encrypt --recipient lab", "whispered-words"))
    (lab.path.parent / "formulas/b/orch.sls").write_text(
        f"#!yaml|gpg\nsay: {{cmd.run: [name: 'echo said $A; false', env: {{A: {in_orchestration}}}]}}\n"
    )
    lab.without_key = apply(lab, "web").detail
    lab.path.write_text(f"name: test-salt-code{LAB}")
    lab.update()
    return lab


def apply(lab, node, *states, dry_run=False, **pillar):
    running = open_lab(lab.path)
    running.up()
    return run_agent(running, running.lab.services[node], dry_run, Request(states, pillar))


def test_an_orchestration_hides_what_it_decrypts(lab):
    running = open_lab(lab.path)
    with running.reporter.collected() as events:
        ORCHESTRATE.run(running, from_plain({"orchestrate": "orch", "node": "salt"}, None))
    assert events[-1].detail.endswith("said (sensitive)")


def test_top_and_pillar_from_the_lab_with_a_gpg_secret(lab):
    assert apply(lab, "web").changed == 1
    assert lab.run("web", "cat /tmp/motd").stdout == "shop False hush\n"
    assert "No secret key" in lab.without_key
    assert "salt.gpg_keys" in lab.without_key


def test_a_dry_run_of_named_states_with_more_pillar_shows_the_diff(lab):
    lab.run("solo", "echo old > /tmp/motd")
    run = apply(lab, "solo", "motd", dry_run=True, site={"name": "inn", "open": True}, password="x")
    assert run.detail.splitlines()[-2:] == ["  -old", "  +inn True x"], run.detail
    assert lab.run("solo", "cat /tmp/motd").stdout == "old\n"


def test_a_service_is_enabled_without_systemd(lab):
    run = apply(lab, "solo")
    assert (run.ok, run.changed) == (True, 2), run.detail
    assert lab.run("solo", "ls /etc/rc2.d/S*ticker && pgrep -f 'sleep [9]99'").code == 0


def test_failures_have_the_users_line_and_the_programs_reason(lab):
    run = apply(lab, "solo", "broken")
    first, *rest = run.detail.splitlines()
    assert first.startswith("failed: jo-account (user.present in SLS broken) at "), run.detail
    assert "formulas/b/broken.sls:2: " in first
    assert "UID 0 is not unique" in run.detail
    assert "Salt 3008 has no 'alternatives' of its own" in run.detail
    assert rest[-1] == "skipped: 2 states whose requisite failed: after-1, after-2"


def test_a_render_error_points_into_the_imported_file(lab):
    detail = apply(lab, "web", "imports").detail
    assert "formulas/b/lib/map.jinja:3:" in detail.splitlines()[0], detail
    assert "'nowhere' is undefined" in detail


@pytest.mark.parametrize("node", ["web", "solo"])
def test_links_modes_and_line_ends_reach_the_node(lab, node):
    folder = lab.path.parent / "formulas/b"
    (folder / f"{node}/empty").mkdir(parents=True)
    (folder / node / "run").write_bytes(b"#!/bin/sh\r\necho\r\n")
    (folder / node / "run").chmod(0o750)
    (folder / node / "link").symlink_to("run")
    (folder / f"{node}.sls").write_text(
        f"/opt/a: {{file.recurse: [source: salt://{node}, keep_symlinks: true, file_mode: keep, "
        "include_empty: true]}\n"
        f"/opt/a/run: cmd.run\nsalt://{node}/run: cmd.script\n"
    )
    lab.update()
    detail = apply(lab, node, node).detail
    assert f"hint: CRLF line ends keep /opt/a/run, salt://{node}/run from" in detail, detail
    assert (
        lab.run(node, "cd /opt/a; readlink link; stat -c %a run; ls -d empty").stdout == "run\n750\nempty\n"
    )


def test_a_pillar_that_fails_to_render(lab):
    path = lab.path.parent / "pillar.example"
    path.write_text("site:\n  name: {{ grains.nope }}\n")
    try:
        first = apply(lab, "web").detail
    finally:
        path.write_text(FILES["pillar.example"])
    assert "pillar.example:2:1: the pillar of 'web' failed to render" in first
    assert "no attribute 'nope'" in first


@pytest.mark.full
def test_a_master_tops_module_that_raises_fails_the_run(lab):
    module, before = lab.path.parent / "formulas/a/_tops/own.py", lab.path.read_text()
    module.parent.mkdir()
    module.write_text("def top(**given):\n    return given['nope']\n")
    lab.path.write_text(before.replace("gpg_keys:", "config: {master_tops: {own: true}}\n      gpg_keys:"))
    try:
        lab.update()
        run = apply(lab, "web")
    finally:
        module.unlink()
        lab.path.write_text(before)
    assert not run.ok and "_tops/own.py:2: Top function own failed" in run.detail, run.detail


def test_an_ext_pillar_that_salt_lacks(lab):
    lab.path.write_text(lab.path.read_text().replace("999}", "999}, config: {ext_pillar: [saltclass: []]}"))
    run = apply(lab, "solo")
    assert not run.ok
    assert "Salt 3008 on 'solo' has no ext_pillar module 'saltclass'" in run.detail
