"""Whether a lab's packets between machines are encrypted."""

import json
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from dnsb.runtime.base import EngineState
from dnsb.runtime.decide import decide
from dnsb.targets.compose.engine.versions import EngineVersion
from dnsb.targets.compose.machines.packets import blocked

LAB = "machines: {one: {engine: first}, two: {engine: second}}\nbuilds: {pc: {image: client, count: 2}}\n"


@pytest.mark.parametrize(
    ("more", "options"),
    [
        ("", {"encrypted": "true"}),
        ("compat: DNSB", {"encrypted": "true"}),
        ("networks: {app_net: {driver_opts: {a: b}}}", {"encrypted": "true", "a": "b"}),
        ("networks: {app_net: {driver_opts: {encrypted: ''}}}", {"encrypted": ""}),
        ("encrypted: false", None),
    ],
)
def test_the_overlay_is_encrypted_unless_the_lab_says_otherwise(compile_text, more, options):
    layout = json.loads(compile_text(LAB + more).output.files["_machines.json"].data)
    assert layout["overlay"].get("driver_opts") == options


@pytest.mark.parametrize(("old", "new"), [("true", "false"), ("false", "true")])
def test_a_running_lab_gets_a_new_network_when_the_setting_changes(compile_text, old, new):
    before, after = (compile_text(f"{LAB}encrypted: {value}").output.wanted for value in (old, new))

    def replaced(wanted):
        actions = decide(wanted, EngineState([], before.networks, [], {}, False, []), {})
        return [action.subject for action in actions if action.verb == "remove network"]

    assert (replaced(before), replaced(after)) == ([], ["demo_app_net"])


def test_an_engine_that_may_not_encrypt_is_refused(compile_text):
    versions = {"a": (20, 10, 23), "b": (20, 10, 24), "c": (23, 0, 2), "d": (23, 0, 3), "e": (28, 5, 2)}
    members = [
        SimpleNamespace(machine=name, version=EngineVersion(False, version), naming_machine=nullcontext)
        for name, version in versions.items()
    ]
    problems = blocked(members, None, None, compile_text(LAB).blueprint)
    assert [problem.message.split()[0] for problem in problems] == ["'a'", "'c'"]
    assert "'encrypted: false'" in problems[0].hint
