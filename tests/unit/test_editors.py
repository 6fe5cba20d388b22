"""`dnsb schema` and `dnsb completion`."""

import json
import re
import shutil
import subprocess

import pytest
from jsonschema import Draft7Validator

from dnsb.core.paths import EXAMPLES, RESOURCES
from dnsb.core.problems import LabError, Problems, Source
from dnsb.core.values import to_plain
from dnsb.pipeline.lab_schema import LAB_KEYS, SERVICE_KEYS, software_keys
from dnsb.pipeline.load import parse
from dnsb.report.starter import schema_text

SCHEMA = json.loads(schema_text())
VALIDATOR = Draft7Validator(SCHEMA)
LAB_FILES = sorted([*EXAMPLES.glob("*/*.yml"), *RESOURCES.glob("includes/*.yml")])


def faults(text):
    # An editor reads YAML 1.2, where `no` and `53:53` are text, as dnsb does and PyYAML does not.
    return [fault.message for fault in VALIDATOR.iter_errors(to_plain(parse(Source("", text), Problems())))]


def test_the_schema_is_valid_and_describes_every_key(cli):
    assert json.loads(cli("schema")[1]) == SCHEMA
    Draft7Validator.check_schema(SCHEMA)
    service = SCHEMA["properties"]["builds"]["anyOf"][0]["additionalProperties"]["properties"]
    assert {*SCHEMA["properties"]} >= {*LAB_KEYS}
    assert {*service} == {*SERVICE_KEYS, *software_keys()}
    assert not [key for key, form in {**SCHEMA["properties"], **service}.items() if "description" not in form]


@pytest.mark.parametrize("path", LAB_FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_it_accepts_every_example_and_include(path):
    assert faults(path.read_text(encoding="utf-8")) == []


def service(keys, image="client"):
    return f"builds:\n  a: {{image: {image}, {keys}}}\n"


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        (service("count: 2"), True),
        (service("count: '2'"), True),
        (service("count: '${vars.n}'") + "vars: {n: 2}", True),
        (service("count: many"), False),
        (service("count: 10001"), False),
        (service("count: [1]"), False),
        (service("privileged: yes"), True),
        (service("privileged: maybe"), False),
        (service("environment: {A: 1, B: }"), True),
        (service("environment: [A=1]"), True),
        (service("environment: A=1"), False),
        (service("files: [a]"), False),
        (service("files: , volumes: , vars: "), True),
        (service("volumes: ./a:/a"), False),
        (service("x-note: [anything]"), True),
        (service("auto: {setup: [pass, {content: pass}]}"), True),
        (service("auto: {start: pass}"), False),
        (service("auto: {setup: [{type: python}]}"), False),
        (service("ref: std:auth, behavior: {a: b}", "bind"), False),
        (service("ref: std:auth, behavior: a master b A 192.0.2.1, dnssec: {nsec3: true}", "bind"), True),
        (service("ref: std:auth, behavior: a master b A 192.0.2.1, dnssec: {fault: odd}", "bind"), False),
        (service("ref: std:master, salt: {stats: x}", "salt"), False),
        (service("ref: std:server, puppet: [x]", "puppet"), False),
        (service("") + "isolated: sometimes", False),
        (service("") + "name: my lab", False),
        (service("") + "images: {b: {ref: bind, util: vim}}", False),
        (service("") + "images: {b: {software: bind, version: 9.18}}", True),
        (service("") + "checks: [{run: 'true', node: a, exit: 1}]", True),
        (service("") + "checks: [{run: 'true', node: a, exit: bad}]", False),
        (service("") + "checks: [{run: 'true', nodes: a}]", False),
        (service("") + "checks: {run: 'true'}", False),
        ("builds: [{name: a, image: client}]", True),
        ("builds: a", False),
    ],
)
def test_it_agrees_with_validation(compile_text, text, valid):
    assert (faults(text) == []) == valid
    if valid:
        compile_text(text)
    else:
        with pytest.raises(LabError):
            compile_text(text)


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("dnsb va", ["validate"]),
        ("dnsb up la", ["lab.yml"]),
        ("dnsb build lab.yml --tr", ["--trust-scripts"]),
        ("dnsb graph lab.yml --format m", ["mermaid"]),
        ("dnsb graph lab.yml -o la", ["lab.yml"]),
        ("dnsb init pu", ["puppet"]),
        ("dnsb salt or", ["order"]),
        ("dnsb puppet catalog la", ["lab.yml"]),
    ],
)
def test_bash_completes(cli, write_lab, line, expected):
    write_lab("")
    script = cli("completion", "bash")[1]
    function = re.search(r"(?m)^complete .*-F (\S+) dnsb$", script)[1]
    ask = f'COMP_WORDS=({line}); COMP_CWORD={line.count(" ")}; {function}; echo "${{COMPREPLY[@]}}"'
    done = subprocess.run(["bash"], input=f"{script}\n{ask}", capture_output=True, text=True, check=True)
    assert done.stdout.split() == expected


@pytest.mark.parametrize(("shell", "mark"), [("/bin/zsh", "#compdef dnsb"), ("/bin/other", "-o default -F")])
def test_the_users_shell_is_the_default(cli, monkeypatch, shell, mark):
    monkeypatch.setenv("SHELL", shell)
    assert mark in cli("completion")[1]
