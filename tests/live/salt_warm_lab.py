"""A state whose result draws on all that a Salt process could remember, and the steps that edit each part."""

import json

from dnsb.images.agents.run import run_agent
from tests.live.helpers import edit

LAB = """
inet: 10.83.{subnet}.0/24
isolated: true
images:
  tried: {{ref: "{image}"}}
builds:
  salt: {{image: tried, ref: std:master, salt: {{states: ./states, pillar: ./pillar}}}}
  web: {{image: tried, ref: std:minion}}
  solo: {{image: tried, ref: std:masterless, salt: {{states: ./states, pillar: ./pillar}}}}
"""
NODES = ("web", "solo")
FILES = {
    "states/top.sls": "base: {'*': [seen]}",
    "states/seen.sls": """\
        /tmp/seen:
          file.managed: [source: salt://seen.j2, template: jinja, context: {state: state-0}]
        /tmp/own: own.written
    """,
    "states/seen.j2": """\
        {% from "map.jinja" import word %}
        template-0 {{ state }} {{ word }} {{ pillar.word }} {{ grains.own }} {{ salt.own.word() }}
        {{ grains.get("given") }} {{ salt.config.get("setting") }}
        {% if "extra.word" in salt %}{{ salt.extra.word() }}{% endif %}
        {% if "tool.word" in salt %}{{ salt.tool.word() }}{% endif %}
        {{ salt.pkg.version("tool") }}
    """,
    "states/map.jinja": '{% set word = "import-0" %}',
    "states/_grains/own.py": 'def own():\n    return {"own": "grain-0"}\n',
    "states/_utils/helper.py": 'def word():\n    return "util-0"\n',
    "states/_modules/own.py": 'def word():\n    return "module-0 " + __utils__["helper.word"]()\n',
    "states/_states/own.py": """\
        def written(name):
            return __states__["file.managed"](name, contents="function-0")
    """,
    # Each of these two loads only once a package is there.
    "states/_modules/extra.py": """\
        try:
            import lab_extra
        except ImportError:
            lab_extra = None

        def __virtual__():
            return bool(lab_extra)

        def word():
            return lab_extra.WORD
    """,
    "states/_modules/tool.py": """\
        import shutil

        def __virtual__():
            return bool(shutil.which("tool"))

        def word():
            return __salt__["cmd.run"]("tool")
    """,
    # An isolated lab cannot download, so the node makes the package that it installs.
    "states/install.sls": """\
        /tmp/tool/DEBIAN/control:
          file.managed:
            - makedirs: true
            - contents: ["Package: tool", "Version: {{ pillar.version }}", "Architecture: all"]
        /tmp/tool/usr/bin/tool:
          file.managed: [makedirs: true, mode: 755, contents: ["#!/bin/sh", "echo tool-{{ pillar.version }}"]]
        /tmp/tool{{ salt.file.dirname(grains.saltpath) }}/lab_extra.py:
          file.managed: [makedirs: true, contents: "WORD = 'library-{{ pillar.version }}'"]
        dpkg-deb -b /tmp/tool /tmp/tool.deb && dpkg -i /tmp/tool.deb: cmd.run
    """,
    "pillar/top.sls": "base: {'*': [data]}",
    "pillar/data.sls": "word: pillar-0",
}
EDITS = {
    "state": "states/seen.sls",
    "template": "states/seen.j2",
    "import": "states/map.jinja",
    "pillar": "pillar/data.sls",
    "grain": "states/_grains/own.py",
    "util": "states/_utils/helper.py",
    "module": "states/_modules/own.py",
    "function": "states/_states/own.py",
}


def converge(lab, node, request=None):
    run = run_agent(lab.running, lab.running.lab.services[node], False, request)
    assert run.ok, run.detail
    return run


def seen(lab, node):
    return lab.run(node, "cat /tmp/seen /tmp/own").stdout.split()


def assert_fresh_run_agrees(lab, node):
    results = json.loads(lab.run(node, "salt-call --out=json state.apply").stdout)["local"]
    assert [(one["result"], one["changes"]) for one in results.values()] == [(True, {})] * 2


def workers(lab, node):
    return lab.run(node, ["pgrep", "--full", "dnsb/local.py"]).stdout.split()


def assert_edit_is_seen(lab, part):
    before = {node: workers(lab, node) for node in NODES}
    edit(lab.path.parent / EDITS[part], f"{part}-0", f"{part}-1")
    lab.update()
    for node in NODES:
        assert converge(lab, node).changed == 1
        assert f"{part}-1" in seen(lab, node)
        assert workers(lab, node) == before[node]
