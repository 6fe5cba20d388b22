import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import dnsb
from dnsb.cli.parser import make_parser
from dnsb.core.keys import stand_in
from dnsb.shipped import COMMANDS

LAB = "vars: {h: host}\nbuilds:\n  a: {image: client, count: 1, hostname: '${vars.h}'}"


def test_a_build_says_what_changed_where_it_is_and_what_is_next(write_lab, cli):
    write_lab(LAB)
    expected = "demo: added a-1\noutput: output/demo\n"
    expected += "next:   dnsb up lab.yml, or cd output/demo && docker compose up -d\n"
    assert cli("lab.yml") == (0, expected, "")


def test_version_and_help(cli):
    assert cli("--version")[:2] == (0, f"dnsb {dnsb.__version__}\n")
    assert all(f"\n  {name} " in cli("--help")[1] for name in COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_is_in_the_manual(cli, command):
    status, printed, _ = cli(command, "--help")
    assert (status, printed.split()[:3]) == (0, ["usage:", "dnsb", command])
    assert f"dnsb {command}" in (Path(__file__).parents[2] / "docs/reference/commands.md").read_text(
        encoding="utf-8"
    )


@pytest.mark.parametrize(
    "args", [[], ["build"], ["lab.yml", "--nope"], ["config", "lab.yml", "--stage", "x"]]
)
def test_wrong_usage_exits_2(cli, args):
    assert cli(*args)[:2] == (2, "")


def test_a_mistyped_command_gets_a_suggestion(cli):
    assert "did you mean 'validate'?" in cli("validat", "lab.yml")[2]


@pytest.mark.parametrize("args", [["validate"], ["config"], ["plan"], ["--vfs"], ["build", "--vfs"]])
def test_these_write_nothing(write_lab, cli, tmp_path, args):
    lab = write_lab(LAB)
    assert cli(*args, lab)[0] == 0
    assert list(tmp_path.iterdir()) == [lab]


def test_output_and_workdir(write_lab, cli):
    lab = "name: demo\ninet: 10.88.0.0/24\nbuilds: {a: {image: client, volumes: [./f:/f]}}"
    write_lab("", {"labs/lab.yml": lab, "f": "here"})
    assert cli("labs/lab.yml", "-w", "@config")[0] == 1
    assert cli("labs/lab.yml", "-w", "@cwd")[0] == 0
    assert cli("labs/lab.yml", "-w", ".", "-o", "out")[0] == 0
    assert all(
        Path(project, "a/contents/_mounts/f").read_text() == "here" for project in ("output/demo", "out")
    )


def test_a_graph_is_drawn_even_if_the_lab_is_up_to_date(write_lab, cli):
    lab = write_lab("include: resource:/includes/sld.yml")
    cli(lab)
    assert cli(lab, "-g", "lab.dot")[0] == 0
    assert '"root" -> "tld"' in Path("lab.dot").read_text()


def test_config_prints_the_lab_after_a_stage(write_lab, cli):
    lab = write_lab(LAB)
    resolved = {"image": "client", "hostname": "host", "index": 1, "address": "10.88.0.3"}
    assert yaml.safe_load(cli("config", lab)[1])["builds"] == {"a-1": resolved}
    assert list(json.loads(cli("config", lab, "--stage", "load", "--json")[1])["builds"]) == ["a"]
    assert (
        json.loads(cli("config", lab, "--stage", "6", "--json")[1])["builds"]["a-1"]["hostname"]
        == "${vars.h}"
    )


def test_validate_as_json(write_lab, cli):
    status, printed, _ = cli("validate", write_lab("builds:\n  a: {image: client, adress: x}"), "--json")
    problem = {
        "severity": "error",
        "message": "unknown key 'adress'",
        "file": "lab.yml",
        "line": 2,
        "column": 22,
    }
    assert (status, json.loads(printed)) == (
        1,
        {"ok": False, "problems": [{**problem, "hint": "did you mean 'address'?"}]},
    )


def test_only_debug_shows_a_traceback(write_lab, cli):
    lab = write_lab("builds: x")
    assert "Traceback" not in cli(lab)[2]
    with pytest.raises(dnsb.LabError):
        cli("--debug", lab)


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_needs_a_terminal_and_respects_no_color(write_lab, cli, monkeypatch, no_color, coloured):
    lab = write_lab("builds: x")
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm")
    assert "\x1b[" not in cli(lab)[2]
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert ("\x1b[" in cli(lab)[2]) == coloured


def test_explain_traces_a_value_through_an_include_a_ref_and_scripts(write_lab, cli):
    lab = write_lab(
        """
        include: base.yml
        builds:
          base:
            hostname: main
          web:
            ref: base
            count: 1
        auto:
          setup: |
            config["builds"]["web"]["hostname"] = "${name}"
          modify: |
            config["builds"]["web-1"]["hostname"] += "-x"
        """,
        {"base.yml": "builds:\n  base: {image: client, build: false, hostname: included}"},
    )
    assert cli("explain", lab, "builds.web-1.hostname")[1].splitlines() == [
        "builds.web-1.hostname: web-1-x",
        "  1. base.yml:2:49: ref 'base', in an included file: \"included\"",
        "  2. lab.yml:4:15: ref 'base', in the lab file: \"main\"",
        '  3. lab.yml:10:5: a setup script: "${name}"',
        '  4. lab.yml:10:5: variables filled in: "web-1"',
        '  5. lab.yml:12:5: a modify script: "web-1-x"',
    ]
    found = json.loads(cli("explain", lab, "builds.web-1.address", "--json")[1])
    assert found["steps"] == [{"by": "the address plan", "file": "lab.yml", "line": 5, "value": "10.88.0.3"}]


def test_the_public_api(write_lab, tmp_path):
    lab = write_lab("builds: {a: {image: client, address: 192.0.2.9}}")
    assert dnsb.validate(lab)[0].startswith("lab.yml:1:38: warning: 192.0.2.9 is outside")
    assert dnsb.build(lab) == tmp_path / "output/demo"
    assert (dnsb.build("lab.yml", output="out", force=True) / "docker-compose.yml").is_file()
    with pytest.raises(dnsb.LabError, match="no such lab file"):
        dnsb.build("missing.yml")


def test_a_command_imports_only_what_it_uses(write_lab):
    def imported(*args):
        code = "import sys, atexit, dnsb.cli; atexit.register(lambda: print(*sys.modules)); dnsb.cli.main()"
        return set(
            subprocess.run([sys.executable, "-c", code, *args], capture_output=True, text=True)
            .stdout.splitlines()[-1]
            .split()
        )

    lab = write_lab("include: resource:/includes/sld.yml")
    assert not imported("--help") & {"yaml", "dnsb.core.problems"}
    first = imported(lab)
    assert "jinja2" in first
    assert not first & {"docker", "dns", "cryptography", "importlib.metadata", "RestrictedPython"}
    assert not imported(lab) & {"yaml", "jinja2", "dnsb.pipeline"}


@pytest.mark.parametrize("args", [["validate"], ["plan"], ["--vfs"], ["config", "--stage", "restrict"]])
def test_these_make_no_keys(write_lab, cli, monkeypatch, args):
    monkeypatch.delattr("dnsb.core.keys.make_key")
    signed = "".join(
        f"  {kind}: {{image: bind, dnssec: {{algorithm: {kind}}}, behavior: {kind} master www A 192.0.2.1}}\n"
        for kind in ("rsa", "ecdsa", "ed25519", "ecdsap384sha384")
    )
    agents = "  salt: {image: salt, ref: std:master}\n  puppet: {image: puppet, ref: std:server}\n"
    lab = write_lab(f"builds:\n{signed}{agents}  web: {{image: salt, ref: std:minion, count: 3}}")
    assert cli(*args, lab)[::2] == (0, "")


def test_a_stand_in_is_never_written(write_lab, cli):
    lab = write_lab("builds: {salt: {image: salt, ref: std:master}, web: {image: salt, ref: std:minion}}")
    assert [cli(command, lab)[0] for command in ("validate", "plan", "build")] == [0, 0, 0]
    written = {path.read_text() for path in Path("output").rglob("*.pem")}
    assert len(written) == 2 and stand_in("rsa-2048").private not in written
    assert cli("plan", lab, "--force")[1] == "demo: up to date\n"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("logs lab.yml -f a -t 2 b", {"nodes": ["a", "b"], "follow": True, "tail": 2}),
        ("dig lab.yml www --via a AAAA", {"name": "www", "type": "AAAA", "via": "a"}),
        ("salt --debug order lab.yml web --json top", {"node": "web", "sls": "top", "debug": True}),
        (
            "puppet catalog lab.yml --fact a=1 web --fact b=2",
            {"node": "web", "fact": [("a", "1"), ("b", "2")]},
        ),
        ("exec -u me lab.yml web ls -u --json", {"user": "me", "command": ["ls", "-u", "--json"]}),
        ("shell lab.yml web -u me zsh", {"user": "me", "shell": "zsh"}),
        ("clean --json lab.yml", {"lab": Path("lab.yml")}),
    ],
)
def test_flags_may_stand_between_arguments(line, expected):
    words = line.split()
    assert vars(make_parser(words[:1]).parse_args(words)).items() >= expected.items()
