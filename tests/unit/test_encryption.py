"""Whether a lab's packets between machines are encrypted."""

import json

import pytest

from dnsb.runtime.base import EngineState
from dnsb.runtime.decide import decide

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
