"""How Salt's answers are read: classifier output, run results and the reasons for an order."""

import pytest

from dnsb.images.salt.call import errors_in
from dnsb.images.salt.classifier import answer_fault
from dnsb.images.salt.order import explain
from dnsb.images.salt.results import FailureDetails, summarise
from dnsb.interfaces.agent import Change, Run


@pytest.mark.parametrize(
    ("output", "fault"),
    [
        ("classes: [a]", ""),
        ("classes: {a: }\nenvironment: dev", ""),
        ("classes:", ""),
        ("{}", ""),
        ("# only a comment", "printed nothing"),
        ("no such node", "printed YAML that is not a mapping"),
        ("classes: a", "printed 'classes' that is neither a list nor a mapping"),
        ("classes: [{a: 1}]", "printed a class that is not a name"),
        ("classes: [a]\nenvironment:", "printed an 'environment' that is not a name"),
        ("classes: [a]\nclasses: [b]", "printed bad YAML: repeated key 'classes' on line 2"),
    ],
)
def test_classifier_output(output, fault):
    assert answer_fault(output) == fault


def test_a_failed_state_is_not_counted_as_changed():
    results = {
        "cmd_|-b_|-false_|-run": {
            "result": False,
            "changes": {"retcode": 1},
            "comment": ["x", "y"],
            "__run_num__": 2,
        },
        "file_|-a_|-/a_|-managed": {"result": None, "changes": {}, "__run_num__": 1, "__sls__": "s"},
        "test_|-c_|-c_|-nop": {"result": True, "changes": {}, "__run_num__": 0},
    }
    change = Change(("a", "file:a", "/a", "sls:s"), "would change: a (file.managed in SLS s)")
    detail = f"failed: b (cmd.run): x\n  y\n{change.detail}"
    assert summarise(results, dry_run=True) == Run(False, 1, 1, detail, (change,), 3)


@pytest.mark.parametrize(
    ("reply", "errors"),
    [
        ("Passed invalid arguments", ["Passed invalid arguments"]),
        (["Rendering failed", {"odd": 1}], ["Rendering failed", "{'odd': 1}"]),
        ({"name": "It is disabled", "result": "False", "comment": "Disabled"}, ["It is disabled"]),
        ({"result": True, "comment": "Job queued", "queued": True, "changes": {}}, ["Job queued"]),
        ([], ["Salt gave this in place of the results of a run: []"]),
        (False, ["Salt gave this in place of the results of a run: False"]),
        ({"test_|-a_|-a_|-nop": {"result": True}}, []),
    ],
)
def test_replies_that_are_no_results(reply, errors):
    assert errors_in(reply, is_run=True) == errors


def test_a_real_run_that_only_tests_a_state_names_it_as_skipped():
    run = summarise({"file_|-a_|-/a_|-managed": {"result": None, "changes": {"x": 1}, "comment": "would"}})
    assert (run.ok, run.changed, run.skipped) == (True, 0, ("a (file.managed): would",))


def reasons(defined, ran):
    """`defined` gives each id's arguments, in the order written. `ran` is the order of the run."""
    low = [
        {
            "state": "test",
            "fun": "nop",
            "__id__": name,
            "name": name,
            "__sls__": "s",
            "order": 10000 + n,
            **more,
        }
        for n, (name, more) in enumerate(defined.items())
    ]
    high = {chunk["__id__"]: {"test": ["nop", {"order": chunk["order"]}]} for chunk in low}
    run = {f"test_|-{name}_|-{name}_|-nop": {"__run_num__": 2 * n} for n, name in enumerate(ran)}
    return [step.reason for step in explain(high, low, run, False).steps]


@pytest.mark.parametrize(
    "reference", ["b", {"test": "b"}, {"test.nop": "b"}, {"id": "[b]*"}, {"sls": "other"}]
)
def test_each_way_to_name_a_requisite(reference):
    assert reasons({"a": {"onchanges": [reference]}, "b": {"__sls__": "other"}}, "ba") == [
        "onchanges: pulled forward to run before a",
        "definition: in the order written; waits for b (onchanges)",
    ]


def test_a_requisite_that_moves_nothing_is_not_the_reason():
    assert set(reasons({"a": {}, "b": {"require": ["a"]}}, "ab")) == {"definition: in the order written"}


def test_the_earliest_dependant_is_the_one_that_pulls():
    defined = {"a": {"watch": ["c"]}, "b": {"require": ["c"]}, "c": {}}
    assert reasons(defined, "cab")[0] == "watch: pulled forward to run before a"


def test_a_prereq_pulls_what_its_target_requires():
    defined = {"a": {"prereq": ["c"]}, "b": {}, "c": {"require": ["b"]}}
    assert (
        reasons(defined, "bac")[0]
        == "require: pulled forward to run before c, which the prereq of a tries out"
    )


def failed(number, said, **more):
    return {"result": False, "comment": said, "__run_num__": number, **more}


def test_the_cause_comes_first_and_its_dependants_take_one_line():
    results = {
        "file_|-a_|-/a_|-managed": {"result": True, "changes": {"diff": "--- \n+++ \n-x\n+y\n"}},
        "user_|-jo_|-jo_|-present": failed(1, "No user"),
        "test_|-b_|-b_|-nop": failed(2, "One or more requisite failed: s.jo"),
        "test_|-c_|-c_|-nop": failed(3, "One or more requisite failed: s.b"),
    }
    log = (
        "[ERROR   ] stderr: another state's\n[ERROR   ] Other\n[ERROR   ] Command 'useradd' failed\n"
        "[ERROR   ] stderr: UID taken\n[ERROR   ] retcode: 4\n[ERROR   ] No user\n"
        "/lib/x.py:1: DeprecationWarning: old\n  import x\n"
    )
    run = summarise(results, FailureDetails(lambda *_: "s.sls:3", lambda *_: ["the journal"]), log)
    assert run.detail.splitlines() == [
        "failed: jo (user.present) at s.sls:3: No user",
        "  UID taken",
        "  the journal",
        "skipped: 2 states whose requisite failed: b, c",
        "changed: a (file.managed) at s.sls:3",
    ]
    assert (run.failed, run.changes[0].detail) == (3, "changed: a (file.managed) at s.sls:3\n  -x\n  +y")


@pytest.mark.parametrize(
    ("said", "more"), [('Command "echo disk full; false" run', ["  disk full"]), ("Error: disk full", [])]
)
def test_what_a_command_printed_is_shown_once(said, more):
    result = {"result": False, "comment": said, "changes": {"stderr": "disk full"}}
    assert summarise({"cmd_|-a_|-a_|-run": result}).detail.splitlines()[1:] == more


@pytest.mark.parametrize(
    ("changes", "shown"),
    [({"newfile": "/a"}, ["  new file /a"]), ({"/a/b": {"diff": "-x\n+y"}}, ["  /a/b", "  -x", "  +y"])],
)
def test_a_dry_run_shows_what_files_would_become(changes, shown):
    run = summarise({"file_|-a_|-/a_|-recurse": {"result": None, "changes": changes}}, dry_run=True)
    assert run.detail.splitlines()[1:] == shown


@pytest.mark.parametrize(
    ("first", "second", "undoes"),
    [
        (("file_|-a_|-/f_|-comment", "-p\n+#p"), ("file_|-b_|-/f_|-blockreplace", "-#p\n+p"), True),
        (("file_|-a_|-/f_|-comment", "-p\n+#p"), ("file_|-b_|-/f_|-blockreplace", "-#p\n+q"), False),
        (("alias_|-a_|-root_|-present", None), ("alias_|-b_|-root_|-absent", None), True),
        (("alias_|-a_|-root_|-present", None), ("alias_|-b_|-jo_|-absent", None), False),
    ],
)
def test_a_state_that_undoes_another_is_named(first, second, undoes):
    run = summarise({tag: {"result": True, "changes": {"diff": diff}} for tag, diff in (first, second)})
    assert ("it undoes 'a'" in run.detail, "it undoes 'a'" in run.changes[1].detail) == (undoes, undoes)


@pytest.mark.parametrize(
    ("key", "unreadable"), [("PUBLICKEY", True), ("AAAAC3Nz", False), ("schlüssel", True)]
)
def test_a_host_key_that_salt_cannot_read_back_is_named(key, unreadable):
    result = {"result": True, "changes": {"old": None, "new": [{"key": key}]}}
    run = summarise({"ssh_known_hosts_|-a_|-git_|-present": result})
    assert (f"the key '{key}' is not base64" in run.changes[0].detail) == unreadable
