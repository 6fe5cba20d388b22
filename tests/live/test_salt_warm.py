"""A run in a process that has Salt loaded gives what a new salt-call gives."""

import json

import pytest

from dnsb.core.problems import error
from dnsb.interfaces.agent import Request
from tests.live import salt_warm_lab
from tests.live.salt_warm_lab import EDITS, NODES, assert_fresh_run_agrees, converge, seen, workers


def warmed(start_lab, image, subnet):
    text = salt_warm_lab.LAB.format(image=image, subnet=subnet)
    lab = start_lab(text, salt_warm_lab.FILES, f"test-salt-warm-{subnet}")
    assert [converge(lab, node).changed for node in NODES] == [2, 2]
    return lab


@pytest.fixture(scope="module")
def lab(start_lab):
    return warmed(start_lab, "salt", 40)


def test_a_minion_runs_a_job_of_its_master_and_one_without_a_master_has_a_worker(lab):
    jobs = json.loads(lab.run("salt", "salt-run --out=json jobs.list_jobs").stdout).values()
    assert "state.apply" in [job["Function"] for job in jobs]
    assert [len(workers(lab, node)) for node in NODES] == [0, 1]


def test_dnsbs_programs_are_not_taken_for_modules(lab):
    modules = set(json.loads(lab.run("web", "salt-call --out=json sys.list_modules").stdout)["local"])
    assert modules & {"dnsb", "forked", "local", "publisher"} == {"dnsb"}


def test_dates_in_words_are_understood(lab):
    """That takes Salt's one package that the image compiles."""
    code = "import salt.utils.dateutils as d; print(d.strftime('3 Feb 2001 +2 weeks', '%F'))"
    assert lab.run("web", ["/opt/salt/bin/python", "-c", code]).stdout == "2001-02-17\n"


@pytest.mark.parametrize("part", EDITS)
def test_an_edit_is_seen_by_the_next_run(lab, part):
    salt_warm_lab.assert_edit_is_seen(lab, part)


@pytest.mark.parametrize("node", NODES)
def test_after_those_edits_a_fresh_run_changes_nothing(lab, node):
    assert_fresh_run_agrees(lab, node)


@pytest.mark.parametrize("node", NODES)
def test_grains_and_settings_written_on_the_node_are_seen(lab, node):
    lab.run(node, "cd /etc/salt; echo 'given: rack-7' > grains; echo 'setting: set-7' > minion.d/z.conf")
    assert converge(lab, node).changed == 1
    assert {"rack-7", "set-7"} <= set(seen(lab, node))
    assert_fresh_run_agrees(lab, node)


def test_a_minion_whose_daemon_is_stopped_still_converges_once(lab):
    daemon = "pkill -%s --full 'salt-minio[n]'"
    lab.run("web", f"rm /tmp/own; {daemon % 'STOP'}")
    try:
        assert converge(lab, "web").changed == 1
        lab.run("web", "rm /tmp/own")
    finally:
        lab.run("web", daemon % "CONT")
    # The daemon now gets the job that it missed, and must not run it.
    assert lab.run("salt", "salt --timeout=30 web test.ping").code == 0
    assert converge(lab, "web").changed == 1


def test_without_the_docker_command_each_run_starts_anew(lab, monkeypatch):
    def missing(*_, **more):
        raise error("the 'docker' command is not installed")

    monkeypatch.setattr(lab.running.runtime, "attach", missing)
    for node in NODES:
        lab.run(node, "rm /tmp/own")
        assert converge(lab, node).changed == 1


@pytest.mark.parametrize("node", NODES)
def test_a_package_that_the_run_before_installed_or_upgraded_is_seen(lab, node):
    for version in (7, 8):
        converge(lab, node, Request(["install"], {"version": version}))
        assert converge(lab, node).changed == 1
        assert {f"library-{version}", f"tool-{version}", str(version)} <= set(seen(lab, node))
    assert_fresh_run_agrees(lab, node)


@pytest.mark.full
@pytest.mark.parametrize(("image", "subnet"), [("salt:3006", 41), ("salt:3007.16", 42)])
def test_so_it_is_in_other_versions(start_lab, image, subnet):
    lab = warmed(start_lab, image, subnet)
    assert [len(workers(lab, node)) for node in NODES] == [0, 1]
    for part in EDITS:
        salt_warm_lab.assert_edit_is_seen(lab, part)
    for node in NODES:
        assert_fresh_run_agrees(lab, node)
    lab.running.down()


@pytest.mark.full
def test_a_run_outlives_its_restart_of_the_minions_daemon(start_lab):
    lab = start_lab(
        """
        inet: 10.83.43.0/24
        isolated: true
        builds:
          salt: {image: salt, ref: std:master, salt: {states: ./states, top: [again]}}
          web: {image: salt, ref: std:minion, systemd: true}
        """,
        {
            "states/again.sls": """\
                systemctl restart salt-minion && sleep 2: {cmd.run: [creates: /tmp/after]}
                /tmp/after: {file.managed: [contents: after]}
            """,
            "states/watched.sls": """\
                /etc/salt/minion.d/own.conf: {file.managed: [contents: "log_level: warning"]}
                salt-minion: {service.running: [watch: [file: /etc/salt/minion.d/own.conf]]}
            """,
        },
        "test-salt-restart",
    )
    assert [converge(lab, "web").changed for _ in range(2)] == [2, 0]
    assert [converge(lab, "web", Request(["watched"])).changed for _ in range(2)] == [2, 0]
