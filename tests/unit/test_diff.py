"""What `dnsb diff` says before it needs an engine, how it prints, and what it hides."""

import json
from base64 import b64encode

import pytest

from dnsb.core.difference import FileText, Hidden, Opaque
from dnsb.core.redacted_resources import hide
from dnsb.core.secrets import SECRETS
from dnsb.diff import render
from dnsb.diff.changes import LabDiff
from dnsb.diff.git import Repository
from tests.live.diff_lab import Checkout

LAB = """
name: diff
inet: 10.9.0.0/24
isolated: true
builds:
  web: {image: salt, ref: std:masterless, salt: {states: ./states}}
"""
STATES = {"states/top.sls": "base: {'*': [a]}", "states/a.sls": "a: test.nop"}
MOTD = {"File[/etc/motd]": {"content": FileText("one\ntwo\n"), "mode": "0644"}, "User[old]": {}}
EDITED = {"File[/etc/motd]": {"content": FileText("one\n2\n"), "mode": "0600"}, "User[new]": {"uid": 7}}


def refusal(cli, lab, *words):
    status, out, err = cli("diff", lab, *words)
    assert (status, out) == (2, "")
    return err


def test_a_folder_outside_git(write_lab, cli):
    assert "is not in a git repository" in refusal(cli, write_lab(LAB, STATES), "--against", "main")


@pytest.mark.parametrize(
    ("ref", "hint"), [("mian", "did you mean 'main'"), ("next", "did you mean 'origin/next'"), ("^main", "")]
)
def test_an_unknown_ref(write_lab, cli, ref, hint):
    checkout = Checkout(write_lab(LAB, STATES))
    checkout.git("update-ref", "refs/remotes/origin/next", "main")
    said = refusal(cli, checkout.lab, "--against", ref)
    assert f"git knows no commit '{ref}'" in said
    assert hint in said


def test_an_unknown_node(write_lab, cli):
    lab = Checkout(write_lab(LAB, STATES)).lab
    assert "no Salt minion, Puppet agent or DNS server matches 'wbe'" in refusal(
        cli, lab, "wbe", "--against", "main"
    )


def test_a_lab_that_did_not_build_then(write_lab, cli):
    checkout = Checkout(write_lab(LAB.replace("std:masterless", "std:nothing"), STATES))
    checkout.edit(checkout.lab.name, "std:nothing", "std:masterless")
    assert "builds in the working tree, but not at main" in refusal(cli, checkout.lab, "--against", "main")


def test_an_export_has_every_file_of_the_commit_and_leaves_the_checkout_alone(write_lab, tmp_path_factory):
    checkout = Checkout(write_lab(LAB, STATES | {".gitattributes": "states export-ignore"}))
    checkout.write("states/a.sls", "staged")
    checkout.git("add", "--all")
    before, target = checkout.files(), tmp_path_factory.mktemp("export")
    repository = Repository.around(checkout.folder / "states")
    repository.export(repository.commit("main"), target)
    assert (target / "states/a.sls").read_text() == "a: test.nop"
    assert checkout.files() == before


def comparison(**nodes):
    return LabDiff("main", "abcdef0123", nodes, [], [])


def test_text_groups_equal_nodes_and_puts_those_that_differ_first():
    found = comparison(db=(MOTD, MOTD), a=(MOTD, EDITED), b=(MOTD, EDITED))
    assert render.as_text(found).splitlines() == [
        "a, b: 1 added, 1 removed, 1 changed",
        "- User[old]",
        "+ User[new]",
        "    uid => 7",
        "~ File[/etc/motd]",
        "    content:",
        "      @@ -1,2 +1,2 @@",
        "       one",
        "      -two",
        "      +2",
        '    mode: "0644" -> "0600"',
        "",
        "db: no difference",
        "",
        "2 of 3 nodes differ from main (abcdef0)",
    ]


def test_json_has_both_values_and_the_diff_of_a_file():
    content = {"from": "one\ntwo\n", "to": "one\n2\n", "diff": "@@ -1,2 +1,2 @@\n one\n-two\n+2\n"}
    changed = {"File[/etc/motd]": {"content": content, "mode": {"from": "0644", "to": "0600"}}}
    assert json.loads(render.as_json(comparison(a=(MOTD, EDITED)))) == {
        "a": {"added": ["User[new]"], "removed": ["User[old]"], "changed": changed}
    }


def test_a_files_text_cannot_leave_its_block_or_steer_a_terminal():
    found = comparison(a=({}, {"f": {"content": FileText("```\n<b>@all\x1b[2J\n")}}))
    assert render.as_markdown(found).endswith("\n+      ```\n+      <b>@all\\x1b[2J\n````")
    assert "\x1b" not in render.as_text(found)


def test_markdown_fits_a_comment_and_says_what_it_left_out():
    nodes = {f"n{n}": ({}, {"f": {"content": FileText(f"line {n}\n" * 9000)}}) for n in range(200)}
    text = render.as_markdown(comparison(**nodes))
    assert len(text) < 65_536
    assert "more lines did not fit" in text
    assert text.endswith("more nodes did not fit.")


def test_binary_files_of_one_size_differ():
    old, new = ({"f": {"content": Opaque("binary", 4, digest)}} for digest in "ab")
    assert "content: the files differ" in render.as_text(comparison(a=(old, new)))


def printed(old, new, secrets=(), data=None):
    SECRETS.add(secrets)
    SECRETS.add_named([old, new, data])
    SECRETS.add(
        value.value for values in new.values() for value in values.values() if isinstance(value, Hidden)
    )
    hidden = hide(old, new)
    found = comparison(a=hidden)
    assert render.differing(found) == 1
    return render.as_text(found) + render.as_markdown(found) + render.as_json(found)


@pytest.mark.parametrize(
    ("values", "more"),
    [
        ({"content": Hidden("hunter 2")}, {}),
        ({"a": Hidden("hunter 2"), "command": "login hunter 2"}, {}),
        ({"db_password": "hunter 2"}, {}),
        ({"context": {"users": [{"api_key": "hunter 2"}]}}, {}),
        ({"content": FileText("BEGIN PRIVATE KEY\nhunter 2\n")}, {}),
        ({"content": FileText("pw = hunter 2\n")}, {"secrets": ["hunter 2"]}),
        ({"content": FileText("pw = hunter 2\n")}, {"data": {"db": {"password": "hunter 2"}}}),
        ({"url": "db://root:hunter%202@db"}, {"secrets": ["hunter 2"]}),
        ({"auth": b64encode(b"hunter 2").decode()}, {"secrets": ["hunter 2"]}),
    ],
)
def test_a_sensitive_value_is_in_no_format(values, more):
    for old in ({}, {"r": {}}):
        text = printed(old, {"r": values}, **more)
        assert "(sensitive)" in text
        assert "hunter" not in text
        assert "aHVudGVy" not in text


def test_what_is_sensitive_on_one_side_is_hidden_on_both():
    assert "hunter" not in printed({"r": {"content": "hunter 1"}}, {"r": {"content": Hidden("hunter 2")}})


def test_a_value_that_was_shown_once_is_hidden_when_it_becomes_a_secret():
    old, new = {"r": {"text": "before"}}, {"r": {"text": "hunter2"}}
    assert "hunter2" in printed(old, new)
    assert "hunter2" not in printed(old, new, secrets=["hunter2"])


def test_a_secret_is_taken_out_of_titles_and_messages():
    assert "hunter" not in printed({}, {"Exec[login hunter2]": {}}, secrets=["hunter2"])
    assert SECRETS.hide("bad value 'hunter2'") == "bad value '(sensitive)'"


def test_a_setting_that_only_mentions_passwords_is_shown():
    old, new = ({"r": {"password_max_age": days, "password": False}} for days in (30, 90))
    assert "password_max_age: 30 -> 90" in printed(old, new)
