"""`dnsb salt render`, `dnsb salt pillar` and `converge --verbose`, on a minion and without a master."""

import json

import pytest

from tests.live.helpers import run_dnsb

LAB = """
name: test-salt-debugging
inet: 10.128.10.0/24
isolated: true
builds:
  salt:
    image: SALT
    ref: std:master
    salt: &trees
      states: ./states
      pillar: ./pillar
      pillar_sls: {inline: {web: {name: "{{ grains['id'] }}"}}}
      pillar_data: {web: {tls: true}}
      config: {pillar_merge_lists: true}
  minion: {image: SALT, ref: std:minion}
  solo: {image: SALT, ref: std:masterless, salt: *trees}
"""
FILES = {
    "pillar/top.sls": "base: {'*': [common, web, inline]}",
    "pillar/common.sls": "web:\n  port: 80\n  users: [jo]\n  password: swordfish-123\n",
    "pillar/web/init.sls": """\
        include:
          - web.limits: {key: "web:limits"}
        {% set base = 8000 %}
        web:
          users: [al]
          port: {{ base + 80 }}
    """,
    "pillar/web/limits.sls": "# per process\nfiles: 64\n",
    "states/top.sls": "base: {'*': [web]}",
    "states/web/init.sls": """\
        {% import_yaml tpldir ~ "/defaults.yaml" as defaults -%}
        {{ defaults.path }}:
          file.managed:
            - contents: {{ sls }} on {{ pillar.web.port }} with {{ pillar.web.password }}
        /tmp/quiet:
          file.managed: [contents: unspoken-words, show_changes: false]
    """,
    "states/web/defaults.yaml": "path: /tmp/web",
    "states/bad_yaml.sls": "a:\n  test.nop:\n    - name: {{ 'x: y: z' }}\n",
    "states/bad_jinja.sls": "a: test.nop\nb: {{ nowhere }}\n",
    "states/python.sls": "#!py\ndef run():\n    return {'a': 'test.nop'}\n",
}
NODES = pytest.mark.parametrize("node", ["minion", "solo"])


@pytest.fixture(scope="module", params=["salt", pytest.param("salt:3006", marks=pytest.mark.full)])
def dnsb(request, place_lab):
    name = f"debugging-{request.param.replace(':', '-')}"
    path = place_lab(LAB.replace("SALT", f'"{request.param}"').replace("salt-debugging", name), FILES)
    run_dnsb("up", path, check=True)
    yield lambda *words: run_dnsb(*(path.name if word == "LAB" else word for word in words), cwd=path.parent)
    run_dnsb("down", path, "-v")


@NODES
def test_render_shows_the_text_without_its_secrets(dnsb, node):
    done = dnsb("salt", "render", "LAB", node, "web")
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("/tmp/web:\n  file.managed:\n    - contents: web on 8080 with ")
    assert "swordfish" not in done.stdout
    assert "unspoken" not in done.stdout


def test_render_shows_text_that_is_no_yaml_and_places_a_fault_of_jinjas(dnsb):
    done = dnsb("salt", "render", "LAB", "minion", "bad_yaml")
    assert (done.returncode, done.stdout.splitlines()[2]) == (0, "    - name: x: y: z")
    assert "as YAML at line 3: mapping values are not allowed" in done.stderr
    assert (
        json.loads(dnsb("salt", "render", "LAB", "solo", "bad_yaml", "--json").stdout)["yaml_error"]["line"]
        == 3
    )
    done = dnsb("salt", "render", "LAB", "minion", "bad_jinja")
    assert (done.returncode, done.stdout) == (1, "")
    assert "states/bad_jinja.sls:2" in done.stderr
    assert "No matching sls found for 'nothing'" in dnsb("salt", "render", "LAB", "solo", "nothing").stderr
    assert dnsb("salt", "render", "LAB", "solo", "python").stdout == "a: test.nop\n"


@NODES
def test_pillar_gives_each_value_with_its_file_and_line(dnsb, node):
    done = dnsb("salt", "pillar", "LAB", node, "--json")
    assert "swordfish" not in done.stdout
    answer = json.loads(done.stdout)
    assert (answer["value"]["web"]["name"], answer["value"]["web"]["users"]) == (node, ["jo", "al"])
    assert {row["key"]: [f"{o['file']}:{o['line']}" for o in row["origins"]] for row in answer["values"]} == {
        "web:port": ["pillar/web/init.sls:6"],
        "web:users": ["pillar/common.sls:3", "pillar/web/init.sls:5"],
        "web:password": ["pillar/common.sls:4"],
        "web:limits:files": ["pillar/web/limits.sls:2"],
        "web:name": ["lab.yml:12"],
        "web:tls": ["lab.yml:13"],
    }


def test_one_key_of_the_pillar(dnsb):
    assert dnsb("salt", "pillar", "LAB", "minion", "web:port").stdout == (
        "web:port = 8080\n  from pillar/web/init.sls:6 (web)\n  overrides pillar/common.sls:2 (common)\n"
    )
    done = dnsb("salt", "pillar", "LAB", "solo", "web:password")
    assert (done.returncode, "swordfish" in done.stdout) == (0, False)
    done = dnsb("salt", "pillar", "LAB", "solo", "web:prot")
    assert (done.returncode, "did you mean 'web:port'" in done.stderr) == (1, True)


@NODES
def test_verbose_shows_salts_debug_output_also_for_code_that_does_not_compile(dnsb, node):
    for sls, status in (("web", 0), ("bad_yaml", 1)):
        done = dnsb("converge", "LAB", node, "--sls", sls, "--verbose")
        said = done.stdout + done.stderr
        assert (done.returncode, "[DEBUG   ] compile template: states/" in said) == (status, True), said
        assert "swordfish" not in said
        assert "unspoken" not in said
