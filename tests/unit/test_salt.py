"""What a Salt lab generates."""

import subprocess
import sys

import pytest
import yaml

from dnsb.core.problems import LabError
from dnsb.images import software
from dnsb.images.salt.agent import find_minion
from dnsb.images.salt.settings import HOME, classifier_command

PAIR = """
builds:
  salt: {image: salt, ref: std:master, salt: {%s}}
  web: {image: salt, ref: std:minion, salt: {%s}}
"""


def files(compiled, service):
    return compiled.containers[service].files


def settings(compiled, service, role="minion"):
    """The file lies aside, and is copied into place at the start."""
    (file,) = (file for path, file in files(compiled, service).items() if path.endswith(f"/etc/salt/{role}"))
    return yaml.safe_load(file.data)


def test_roots_keep_their_order_and_are_live(compile_text):
    compiled = compile_text(
        PAIR % ("states: {base: [./b, ./a], dev: ./a}, pillar: ./a", ""),
        {"a/x.sls": "from a", "b/x.sls": "from b"},
    )
    master = settings(compiled, "salt", "master")
    copies = {
        name: [files(compiled, "salt")[f"{root}/x.sls"] for root in roots]
        for name, roots in master["file_roots"].items()
    }
    assert {name: [file.data for file in found] for name, found in copies.items()} == {
        "base": [b"from b", b"from a"],
        "dev": [b"from a"],
    }
    assert {file.effect for file in copies["base"]} == {"live"}
    assert master["pillar_roots"] == {"base": [f"{HOME}/pillar/base/1"]}


def test_native_settings_merge_last_and_read_as_in_salt(compile_text):
    native = "{worker_threads: 5, state_auto_order: no, renderer: 'no', master_tops: {reclass: {a: b}}}"
    compiled = compile_text(
        PAIR % (f"classifier: {{'*': a}}, config: {native}", "grains: {country: no, v: 1.10}")
    )
    master = settings(compiled, "salt", "master")
    assert (master["worker_threads"], master["state_auto_order"], master["renderer"]) == (5, False, "no")
    assert master["master_tops"] == {"ext_nodes": f"{HOME}/classify", "reclass": {"a": "b"}}
    assert classifier_command(compiled.lab.services["salt"]) == f"{HOME}/classify"
    assert settings(compiled, "web")["grains"] == {"country": False, "v": 1.1}


@pytest.mark.parametrize(("own", "expected"), [("", True), ("tops_first: false", False)])
def test_tops_first_is_set_on_the_minion(compile_text, own, expected):
    compiled = compile_text(PAIR % ("tops_first: yes", own))
    assert settings(compiled, "web")["master_tops_first"] is expected
    assert "master_tops_first" not in settings(compiled, "salt", "master")


def test_no_role_asks_a_cloud_for_metadata_or_accepts_strangers(compile_text):
    compiled = compile_text(PAIR % ("", "") + "  solo: {image: salt, ref: std:masterless}\n")
    for service, role in (("salt", "master"), ("web", "minion"), ("solo", "minion")):
        assert settings(compiled, service, role)["metadata_server_grains"] is False
        assert not {"auto_accept", "open_mode"} & set(settings(compiled, service, role))


def test_how_a_minion_finds_its_master(compile_text):
    compiled = compile_text("""
        domain: lab.test
        builds:
          dns: {image: bind, ref: std:auth, behavior: lab.test hosts}
          salt: {image: salt, ref: std:master}
          floating: {image: salt, ref: std:master, address: ""}
          plain: {image: salt, ref: std:minion, salt: {master: salt}}
          named: {ref: plain, resolver: dns}
          other: {image: salt, ref: std:minion, salt: {master: floating}}
    """)
    found = [settings(compiled, name)["master"] for name in ("plain", "named", "other")]
    assert found == [compiled.lab.services["salt"].rip, "salt.lab.test", "floating"]
    assert settings(compiled, "plain")["id"] == "plain.lab.test"
    assert {(edge.source, edge.target) for edge in compiled.resolved.edges if edge.kind == "agent"} == {
        ("plain", "salt"),
        ("named", "salt"),
        ("other", "floating"),
    }


def test_keys_match_and_each_side_has_only_its_own_secret(compile_text):
    compiled = compile_text(PAIR % ("", "id: web.example"))
    master, minion = files(compiled, "salt"), files(compiled, "web")
    public = minion[f"{HOME}/keys/minion/minion.pub"].data
    assert master[f"{HOME}/keys/issued"].data == b"web.example " + public.replace(b"\n", b"\\n") + b"\n"
    assert minion[f"{HOME}/keys/minion/minion_master.pub"] == master[f"{HOME}/keys/master/master.pub"]
    for tree, role in ((master, "master"), (minion, "minion")):
        secrets = {path: file.mode for path, file in tree.items() if b"PRIVATE KEY" in file.data}
        assert secrets == {f"{HOME}/keys/{role}/{role}.pem": 0o600}


def test_a_rebuild_with_kept_keys_does_not_import_cryptography(write_lab):
    path = write_lab(PAIR % ("", ""), {})
    script = "import sys, dnsb.cli; dnsb.cli.main(sys.argv[1:]); print('cryptography' in sys.modules)"
    command = [sys.executable, "-c", script, "build", "--force", path]
    assert [subprocess.check_output(command, text=True).split()[-1] for _ in range(2)] == ["True", "False"]


@pytest.mark.parametrize(
    ("version", "requirement"), [("3007", "'salt==3007.*'"), ("3006.9", "salt==3006.9 ")]
)
def test_util_packages_come_after_the_slow_step(compile_text, version, requirement):
    compiled = compile_text(f"""
        images: {{mine: {{ref: "salt:{version}", util: [nginx]}}}}
        builds: {{solo: {{image: mine, ref: std:masterless}}}}
    """)
    recipe = software("salt").recipe(compiled.lab.services["solo"].image, (), compiled.resolved.context)
    text = recipe["Dockerfile"].data.decode()
    assert text.index(requirement) < text.rindex("\nRUN ") < text.index("nginx")


def test_the_shipped_include(compile_text):
    compiled = compile_text("include: resource:/includes/salt.yml\nbuilds: {minion: {count: 3}}")
    assert [(edge.source, edge.target) for edge in compiled.resolved.edges] == [
        (f"minion-{n}", "salt") for n in (1, 2, 3)
    ]


def test_a_minion_is_found_by_name_glob_or_id(compile_text):
    lab = compile_text(PAIR % ("", "id: shop") + "  db: {image: salt, ref: std:minion}\n").lab
    assert {find_minion(lab, name).name for name in ("web", "w*", "shop")} == {"web"}
    for name, message in (("salt", "not a Salt minion"), ("*", "matches 2 minions"), ("x", "no service")):
        with pytest.raises(LabError, match=message):
            find_minion(lab, name)


def classify(compile_text, table, *nodes):
    compiled = compile_text(PAIR % (f"classifier: {table}", ""))
    program = files(compiled, "salt")[f"{HOME}/classify"].data
    return [yaml.safe_load(subprocess.check_output(["sh", "-c", program, "sh", node])) for node in nodes]


def test_the_first_rule_of_a_table_wins(compile_text):
    long_form = "{classes: {c: {n: 1}, e: }, environment: dev, parameters: {p: x}}"
    table = f"{{web-1: one, 'web-[!3]': [a, 1.5], 'd?': {long_form}}}"
    assert classify(compile_text, table, "web-1", "web-2", "web-3", "db") == [
        {"classes": ["one"]},
        {"classes": ["a", "1.5"]},
        {"classes": []},
        {"classes": {"c": {"n": 1}, "e": None}, "environment": "dev", "parameters": {"p": "x"}},
    ]


def test_a_tables_text_stays_text_in_the_shell(compile_text):
    table = r"""{esac: [x], "a|b) $(echo c)": ["it's `echo d` %s\\n"]}"""
    assert classify(compile_text, table, "esac", "a", "a|b) $(echo c)") == [
        {"classes": ["x"]},
        {"classes": []},
        {"classes": ["it's `echo d` %s\\n"]},
    ]


def test_the_proxy_of_the_environment_becomes_salts_own(compile_text):
    compiled = compile_text(
        """
        domain: lab.test
        builds:
          web:
            image: salt
            ref: std:masterless
            environment: {HTTPS_PROXY: "http://jo:a%40b@proxy:3128", no_proxy: ".lab.test, other"}
        """
    )
    given = {key: value for key, value in settings(compiled, "web").items() if "proxy" in key}
    assert given == {
        "proxy_host": "proxy",
        "proxy_port": 3128,
        "proxy_username": "jo",
        "proxy_password": "a@b",
        "no_proxy": ["lab.test", "other", "web.lab.test"],
    }


@pytest.mark.parametrize(("config", "runner"), [("{}", "live"), ("{reactor: [a: [b]]}", "recreate")])
def test_a_master_is_recreated_for_the_modules_that_it_keeps(compile_text, config, runner):
    kinds = ("modules", "runners", "tops")
    compiled = compile_text(
        PAIR % (f"states: ./s, config: {config}", ""), {f"s/_{kind}/own.py": "" for kind in kinds}
    )
    effects = [files(compiled, "salt")[f"{HOME}/states/base/1/_{kind}/own.py"].effect for kind in kinds]
    assert effects == ["live", runner, "recreate"]
