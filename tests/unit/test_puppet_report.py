"""What dnsb makes of an agent's report."""

from dnsb.images.puppet import report
from dnsb.images.puppet.code import Code
from dnsb.images.puppet.errors import explain


def status(reference, *events, **keys):
    kind, _, title = reference[:-1].partition("[")
    return reference, {
        "resource": reference,
        "resource_type": kind,
        "title": title,
        "containment_path": ["Stage[main]", "Web", reference],
        "events": [{"status": state, "message": message} for state, message in events],
        "failed": "false",
        **keys,
    }


def run(*statuses, logs=(), state="failed"):
    entries = [{"level": level, "source": source, "message": message} for level, source, message in logs]
    return {"status": state, "resource_statuses": dict(statuses), "logs": entries}


def test_a_daemons_reason_follows_its_resource_and_dependants_share_a_line():
    said = (
        "change from 'stopped' to 'running' failed: Systemd start for web failed!\njournalctl log for web:\n"
        "Jan 05 10:00:00 a.test systemd[1]: Starting web.service...\n"
        "Jan 05 10:00:01 a.test webd[77]: unknown directive 'lisen'\n"
    )
    skipped = [status(f"File[/{n}]", skipped="true") for n in range(9)]
    scheduled = status("Exec[nightly]", skipped="true")
    broken = status("Service[web]", ("failure", said), failed="true", file="web.pp", line="4")
    logs = [
        ("warning", f"/Stage[main]/{name}", "Skipping because of failed dependencies") for name, _ in skipped
    ]
    found = report.summarize(run(broken, scheduled, *skipped, logs=logs))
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
    given = run(
        status("Mysql_user[u]", failed="true"), status("Service[a]", failed_to_restart="true"), logs=logs
    )
    assert report.unsuitable(given) == {"Mysql_user[u]": ("mysql_user", "")}
    assert report.summarize(given, {"Mysql_user[u]": "it lacks mysql"}).detail.splitlines() == [
        "Mysql_user[u] failed: Could not find a suitable provider for mysql_user",
        "  it lacks mysql",
        "Service[a] failed: Could not restart Service[a]: no such unit",
    ]


def test_long_output_keeps_its_start_and_its_end():
    said = "\n".join(["apt-get returned 100:", *(f"line {n}" for n in range(100)), "E: the reason"])
    lines = report.summarize(run(status("Package[a]", ("failure", said), failed="true"))).detail.splitlines()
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
