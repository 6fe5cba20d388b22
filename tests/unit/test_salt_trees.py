"""What a master serves: globs, placed files, top files from the lab, pillar data and GPG keys."""

import pytest
import yaml

from dnsb.images import software
from dnsb.images.salt.settings import HOME
from dnsb.images.salt.sources import Sources, place, state_line
from tests.unit.test_salt import PAIR, files, settings


def served(compiled, setting, name):
    """The first file of that name in `base`, as Salt would pick it."""
    tree = files(compiled, "salt")
    roots = settings(compiled, "salt", "master")[setting]["base"]
    return next(tree[f"{root}/{name}"] for root in roots if f"{root}/{name}" in tree)


def test_a_glob_gives_its_folders_in_order(compile_text):
    given = {"f/b/x.sls": "b", "f/a/x.sls": "a", "f/b/y.sls": "y", "f/README": "", "z/y.sls": "z"}
    compiled = compile_text(PAIR % ("states: ['./f/*', ./z]", ""), given)
    assert len(settings(compiled, "salt", "master")["file_roots"]["base"]) == 3
    assert [served(compiled, "file_roots", name).data for name in ("x.sls", "y.sls")] == [b"a", b"y"]


def test_a_folder_whose_name_looks_special_is_taken_as_written(compile_text):
    compiled = compile_text(PAIR % ("states: ['./[a]', './b:c']", ""), {"[a]/x.sls": "x", "b:c/y.sls": "y"})
    assert [served(compiled, "file_roots", name).data for name in ("x.sls", "y.sls")] == [b"x", b"y"]


def test_files_and_folders_can_be_placed(compile_text):
    keys = "states: './repo:web', pillar: './repo/pillar.example:web/init.sls'"
    compiled = compile_text(PAIR % (keys, ""), {"repo/init.sls": "state", "repo/pillar.example": "data"})
    assert served(compiled, "file_roots", "web/init.sls").data == b"state"
    assert served(compiled, "pillar_roots", "web/init.sls").data == b"data"


@pytest.mark.parametrize(
    ("top", "targets"),
    [
        ("a", {"*": ["a"]}),
        ("[a, 'no']", {"*": ["a", "no"]}),
        ("{'w*': a, db: [no]}", {"w*": ["a"], "db": ["no"]}),
    ],
)
def test_the_labs_top_stands_in_for_the_trees_and_is_live(compile_text, top, targets):
    keys = f"states: ./s, top: {top}, pillar: ./s, pillar_top: {top}"
    compiled = compile_text(PAIR % (keys, ""), {"s/top.sls": "theirs", "s/a.sls": "", "s/no/init.sls": ""})
    for setting in ("file_roots", "pillar_roots"):
        file = served(compiled, setting, "top.sls")
        assert (yaml.safe_load(file.data), file.effect) == ({"base": targets}, "live")


def test_pillar_data_is_live_and_follows_the_users_external_pillars(compile_text):
    keys = "pillar_data: {a: {open: no, mode: '0644', n: 1}}, config: {ext_pillar: [stack: /s]}"
    compiled = compile_text(PAIR % (keys, ""))
    theirs, ours = settings(compiled, "salt", "master")["ext_pillar"]
    file = files(compiled, "salt")[ours["cmd_yaml"].removeprefix("cat ")]
    assert (theirs, file.effect) == ({"stack": "/s"}, "live")
    assert yaml.safe_load(file.data) == {"a": {"open": False, "mode": "0644", "n": 1}}


def test_a_gnupg_folder_is_private_and_stays_on_the_master(compile_text):
    compiled = compile_text(PAIR % ("gpg_keys: ./g", ""), {"g/private-keys-v1.d/A.key": "secret"})
    master = files(compiled, "salt")
    assert master[f"{HOME}/keys/gpg/private-keys-v1.d/A.key"].mode == 0o600
    assert f"cp -R {HOME}/keys/gpg/. /etc/salt/gpgkeys" in master[f"{HOME}/start"].data.decode()
    assert not any("gpg" in path for path in files(compiled, "web"))


def test_each_daemon_is_a_unit_with_a_writable_config(compile_text):
    compiled = compile_text(PAIR % ("", "") + "  solo: {image: salt, ref: std:masterless}\n")
    found = {name: compiled.containers[name] for name in ("salt", "web", "solo")}
    assert {name: sorted(each.units) for name, each in found.items()} == {
        "salt": ["salt-lab-keys", "salt-master"],
        "web": ["salt-minion"],
        "solo": ["salt-minion"],
    }
    assert "/etc/salt/minion" in found["web"].writable


def test_pip_packages_come_after_the_slow_step_and_keep_salts_version(compile_text):
    compiled = compile_text("""
        images: {mine: {ref: "salt:3007", pip: [saltext-mysql, "PyMySQL>=1"]}}
        builds: {solo: {image: mine, ref: std:masterless}}
    """)
    recipe = software("salt").recipe(compiled.lab.services["solo"].image, (), compiled.resolved.context)
    text = recipe["Dockerfile"].data.decode()
    assert text.index("compileall") < text.index("'salt==3007.*' saltext-mysql 'PyMySQL>=1'")


STATES = """\
{% for name in names %}
{{ name }}:
  pkg.installed
{{ name }}:
  service:
    - running
{{ tplroot }}-config-{{ name }}:
  file.managed: []
{% endfor %}
"/etc/a:b": {file.absent: []}
"""


@pytest.mark.parametrize(
    ("name", "function", "line"),
    [
        ("x", "pkg.installed", 2),
        ("x", "service.running", 4),
        ("web-config-x", "file.managed", 7),
        ("/etc/a:b", "file.absent", 10),
        ("from-a-macro", "cmd.run", 0),
    ],
)
def test_the_line_of_a_state(name, function, line):
    assert state_line(STATES.split("\n"), name, function) == line


@pytest.mark.parametrize(
    ("text", "message", "expected"),
    [
        (
            "a\n{{ b }}\n",
            "Jinja variable 'b' is undefined; line 2\n---\n{{ b }}    <===========",
            "s/x.sls:2",
        ),
        (
            "{# a\nb #}\nk: {{ v }}: c\n",
            "not allowed here; line 2\n---\nk: 1: c    <===========",
            "s/x.sls:3",
        ),
        ("{% set a = 1 %}\na: b\n c: d\n", "mapping values are not allowed in this context", "s/x.sls:3"),
        (
            "a: x\n\na: y\n",
            "line 1, column 1\nfound conflicting ID 'a'\n  in x, line 3, column 1",
            "s/x.sls:3",
        ),
        ("a: x\n", "undefined\n/var/cache/salt/minion/files/base/m.jinja(2):\n---", "s/m.jinja:2"),
        ("a: x\n", "something else", "s/x.sls"),
    ],
)
def test_the_line_of_a_render_error(compile_text, text, message, expected):
    compiled = compile_text(PAIR % ("states: ./s", ""), {"s/x.sls": text, "s/m.jinja": "1\n2\n"})
    sources = Sources(compiled.lab.services["salt"], compiled.resolved.context.inputs)
    assert place(sources.render_error("states", ["base"], "x", message)) == expected
