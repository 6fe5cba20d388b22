"""What dnsb makes of an agent's report."""

import pytest

from dnsb.images.puppet import logs, report
from dnsb.images.puppet.code import Code
from dnsb.images.puppet.errors import explain

SERVED = "/etc/puppet/code/environments/production"


def status(reference, *events, **keys):
    kind, _, title = reference[:-1].partition("[")
    return reference, {
        "resource": reference,
        "resource_type": kind,
        "title": title,
        "containment_path": ["Stage[main]", "Web", reference],
        "events": [{"status": state, "message": message} for state, message in events],
        "failed": False,
        "failed_to_restart": False,
        "file": None,
        **keys,
    }


def run(*statuses, logs=(), state="failed", **keys):
    entries = [
        {"level": level, "source": source, "message": message, "places": []}
        for level, source, message in logs
    ]
    return {
        "status": state,
        "exit_status": {"failed": 4, "changed": 2, "unchanged": 0}[state],
        "transaction_completed": True,
        "said": "",
        "noop": False,
        "resource_statuses": dict(statuses),
        "declared": {reference: {} for reference, _ in statuses},
        "skipped": {},
        "logs": entries,
        **keys,
    }


def test_a_daemons_reason_follows_its_resource_and_dependants_share_a_line():
    said = (
        "change from 'stopped' to 'running' failed: Systemd start for web failed!\njournalctl log for web:\n"
        "Jan 05 10:00:00 a.test systemd[1]: Starting web.service...\n"
        "Jan 05 10:00:01 a.test webd[77]: unknown directive 'lisen'\n"
    )
    skipped = [status(f"File[/{n}]") for n in range(9)]
    scheduled = status("Exec[nightly]")
    broken = status("Service[web]", ("failure", said), failed=True, file="web.pp", line="4")
    why = {"Exec[nightly]": "schedule", **{name: "dependency" for name, _ in skipped}}
    found = report.summarize(run(broken, scheduled, *skipped, skipped=why))
    assert found.skipped == ["Exec[nightly]: it is outside its schedule"]
    assert (found.ok, found.failed) == (False, 1)
    assert found.detail.splitlines() == [
        "Service[web] failed (file: web.pp, line: 4): Systemd start for web failed!",
        "  webd: unknown directive 'lisen'",
        "skipped 9 dependent resources: File[/0], File[/1], File[/2] and 6 more",
    ]


def test_a_reason_that_only_the_log_has_is_found():
    logs = [
        ("err", "Facter", "Error while resolving custom fact"),
        ("err", "Puppet", "Could not find a suitable provider for mysql_user"),
        ("err", "/Stage[main]/Web/Service[a]", "Could not restart Service[a]: no such unit"),
    ]
    given = run(status("Mysql_user[u]", failed=True), status("Service[a]", failed_to_restart=True), logs=logs)
    assert report.unsuitable(given) == {"Mysql_user[u]": ("mysql_user", "")}
    assert report.summarize(given, {"Mysql_user[u]": "it lacks mysql"}).detail.splitlines() == [
        "Mysql_user[u] failed: Could not find a suitable provider for mysql_user",
        "  it lacks mysql",
        "Service[a] failed: Could not restart Service[a]: no such unit",
    ]


def test_long_output_keeps_its_start_and_its_end():
    said = "\n".join(["apt-get returned 100:", *(f"line {n}" for n in range(100)), "E: the reason"])
    lines = report.summarize(run(status("Package[a]", ("failure", said), failed=True))).detail.splitlines()
    assert (len(lines), lines[1], lines[-1]) == (18, "  line 0", "  E: the reason")


def test_each_change_has_the_names_that_ignore_may_give():
    found = report.summarize(
        run(status("Notify[a]", ("success", "said")), status("File[/b]"), state="changed")
    )
    ((names, detail),) = found.changes
    assert (found.ok, found.changed, detail) == (True, 1, "Notify[a]: said")
    assert {"Notify[a]", "Notify['a']", "Class[Web]"} <= set(names)


def test_the_error_that_stopped_a_run_wins_over_those_around_it():
    fatal = "Could not retrieve catalog from remote server: Error 500"
    messages = [
        "Error while resolving custom fact",
        "a plugin's own",
        fatal,
        "Could not retrieve catalog; skipping run",
    ]
    assert report.stopper(run(logs=[("err", "Puppet", message) for message in messages])) == fatal


def test_an_unknown_class_hints_at_its_module_unless_the_lab_has_that(tmp_path):
    message = "Could not find class ::apt::update for web"
    assert "puppet-module-puppetlabs-apt" in explain(message, Code({}, {})).hint
    assert explain(message, Code({}, {"apt": tmp_path})).hint is None
    (tmp_path / "metadata.json").write_text('{"name": "a-apt", "version": "1.0.0", "dependencies": []}')
    assert explain(message, Code({}, {"apt": tmp_path})).hint.endswith("lacks: source, author, license")


def test_an_exit_status_fails_a_run_whose_report_is_clean():
    found = report.summarize(run(status("File[/a]"), state="unchanged", exit_status=1))
    assert (found.ok, found.detail) == (False, "the agent exited with status 1")


def test_a_change_that_is_held_back_counts_only_in_a_dry_run():
    held = status("File[/a]", ("noop", "should be 'file'"))
    real, dry = (report.summarize(run(held, state="unchanged", noop=noop)) for noop in (False, True))
    assert (real.changed, real.total, len(real.skipped)) == (0, 1, 1)
    assert (dry.changed, dry.skipped) == (1, [])


def test_the_total_leaves_out_what_puppet_adds_and_what_it_never_tries():
    statuses = [status(name) for name in ("File[/a]", "File[/a/b]", "Schedule[daily]", "Exec[x]", "Exec[y]")]
    declared = {name: {} for name, _ in statuses if name != "File[/a/b]"}
    why = {"Exec[x]": "tags", "Exec[y]": "period"}
    assert report.summarize(run(*statuses, state="unchanged", declared=declared, skipped=why)).total == 2


@pytest.mark.parametrize(
    ("message", "places", "expected"),
    [
        (f"Unknown variable: 'a'. (file: {SERVED}/a.pp, line: 3, column: 9)", [], "code/a.pp:3"),
        ("Unknown variable: 'a'.", ["/usr/share/puppet/b.pp:1", f"{SERVED}/a.pp:4"], "code/a.pp:4"),
        (f"Unknown variable: 'a'.\n   (location: {SERVED}/f.rb:7:in `f')", [], "code/f.rb:7"),
        (f"Unknown variable: 'a'.\n   (file: {SERVED}/hiera.yaml)", [], "code/hiera.yaml"),
        ("Unknown variable: 'a'.\n   (file & line not available)", ["/usr/b.pp:1"], "/usr/b.pp:1"),
    ],
)
def test_a_warning_is_placed_at_the_users_nearest_line(tmp_path, monkeypatch, message, places, expected):
    monkeypatch.chdir(tmp_path)
    code = Code({"production": tmp_path / "code"}, {})
    assert logs.located({"message": message, "places": places}, code) == ("Unknown variable: 'a'.", expected)
