"""What Salt only logs fails, what it expects to fail does not, and a look leaves nothing behind."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import pytest

from dnsb.core.events import CodeWarning
from dnsb.core.parallel import in_parallel
from dnsb.core.problems import LabError
from dnsb.images import agent_of
from dnsb.images.agents.run import run_agent
from dnsb.interfaces.agent import Request
from tests.live.helpers import eventually

LAB = """
inet: 10.83.{subnet}.0/24
isolated: true
builds:
  salt:
    image: "{image}"
    ref: std:master
    salt: &code
      states: ./states
      pillar: ./pillar
      config:
        ext_pillar:
          - cmd_yaml: sh /srv/lab/pillar/base/1/external.sh
          - own: []
  web: {{image: "{image}", ref: std:minion}}
  solo:
    image: "{image}"
    ref: std:masterless
    salt: *code
    environment: {{http_proxy: "http://web:3128", no_proxy: salt}}
"""
FILES = {
    "states/top.sls": "base: {'*': [site]}",
    "states/site.sls": "site: test.nop",
    "states/_pillar/own.py": "def ext_pillar(minion_id, pillar):\n    return {'own': 1}\n",
    "states/_runners/team.py": "def hello():\n    return 'greetings'\n",
    "pillar/top.sls": "base: {'*': [data]}",
    "pillar/data.sls": "tier: front\nmine_functions: {addr: {mine_function: network.ip_addrs}}",
    "pillar/external.sh": "echo 'external: 1'",
}
NODES = ("web", "solo")
full = pytest.mark.full


@pytest.fixture(
    scope="module",
    params=[
        ("salt", 44),
        pytest.param(("salt:3007", 45), marks=full),
        pytest.param(("salt:3006", 46), marks=full),
    ],
    ids=["3008", "3007", "3006"],
)
def lab(request, start_lab):
    image, subnet = request.param
    lab = start_lab(LAB.format(image=image, subnet=subnet), FILES, f"test-salt-verdicts-{subnet}")
    lab.first_mine = mine(lab)
    yield lab
    lab.running.down()


@pytest.fixture
def write(lab):
    """Changes files for one test. The nodes get them at once."""
    written = set()

    def write(files):
        written.update(files)
        for name, text in files.items():
            (lab.path.parent / name).parent.mkdir(parents=True, exist_ok=True)
            (lab.path.parent / name).write_text(dedent(text))
        lab.update()

    yield write
    for name in written:
        path = lab.path.parent / name
        path.write_text(FILES[name]) if name in FILES else path.unlink()


def apply(lab, node, *states, dry_run=False):
    run = run_agent(lab.running, lab.running.lab.services[node], dry_run, Request(states))
    return run._replace(detail=run.detail.replace(f"{lab.path.parent}/", ""))


def look(lab, node, question):
    service = lab.running.lab.services[node]
    return getattr(agent_of(service), question)(lab.running, service)


def on_both(work):
    return in_parallel(work, NODES)


def mine(lab):
    listed = lab.run("web", "salt-call --out=json mine.get '*' addr,address,sent")
    return set(json.loads(listed.stdout)["local"])


def test_the_mine_is_filled_once_the_lab_is_up(lab):
    assert lab.first_mine == {"addr"}


def test_a_look_leaves_no_module_behind_and_says_what_a_run_would(lab, write):
    write(
        {
            "states/_grains/rack.py": "def rack():\n    return {'rack': 'r1'}\n",
            "states/top.sls": "base: {'*': [site], 'G@rack:r1': [racked]}",
            "states/site.sls": "site-{{ grains.rack }}: {test.nop: [unless: touch /tmp/asked]}",
            "states/racked.sls": "racked: test.nop",
        }
    )

    def check(node):
        assert look(lab, node, "classes") == {"base": ["site"]}
        assert [names[0] for names in look(lab, node, "order")] == ["site-r1"]
        assert lab.run(node, "test -e /tmp/asked").code == 1
        assert apply(lab, node, "site", dry_run=True).total == 1
        assert lab.run(node, "find /var/cache/salt -name 'rack.py' -o -name '*.look-*'").stdout == ""
        if node == "web":
            assert "r1" not in lab.run("salt", "salt-run cache.grains web").stdout
        # Salt reads the top file before it fetches the grain.
        assert [apply(lab, node).total for _ in range(2)] == [1, 2]

    on_both(check)


BROKEN_TOP = "base:\n  '*':\n    - site\n   'db*':\n    - site\n"
BAD_TARGET = "base:\n  '*': [%s]\n  'web and or db': [%s]\n"
MISTAKES = {
    "top file": ({"states/top.sls": BROKEN_TOP}, "states/top.sls:4", "Unable to render top file"),
    "target": ({"states/top.sls": BAD_TARGET % ("site", "site")}, "states/top.sls:3", "Invalid compound"),
    "pillar target": (
        {"pillar/top.sls": BAD_TARGET % ("data", "data")},
        "pillar/top.sls:3",
        "Invalid compound",
    ),
    "grain": (
        {"states/_grains/g.py": "def g():\n    return 1 / 0\n"},
        "states/_grains/g.py:2",
        "ZeroDivision",
    ),
    "module": ({"states/_modules/m.py": "\ndef m()\n    pass\n"}, "states/_modules/m.py:2", "SyntaxError"),
    "command": ({"pillar/external.sh": "no-such-tool"}, "lab.yml:", "no-such-tool"),
}
RARE_MISTAKES = {
    "Jinja in top": ({"states/top.sls": "base:\n  {{ nope.x }}: [site]"}, "states/top.sls:2", "'nope'"),
    "pillar top": ({"pillar/top.sls": BROKEN_TOP}, "pillar/top.sls:4", "failed to render"),
    "pillar": ({"pillar/data.sls": "a: 1\nb: {{ 'c: d' }}\n"}, "pillar/data.sls:2", "b: c: d"),
    "grain import": ({"states/_grains/g.py": "\nimport nope\n"}, "states/_grains/g.py:2", "'nope'"),
    "state module": ({"states/_states/s.py": "\nnope\n"}, "states/_states/s.py:2", "NameError"),
    "own pillar": (
        {"states/_pillar/own.py": "def ext_pillar(minion_id, pillar):\n    return pillar['nope']\n"},
        "states/_pillar/own.py:2",
        "nope",
    ),
    "pillar module": ({"states/_pillar/own.py": "\nnope\n"}, "states/_pillar/own.py:2", "NameError"),
    "missing SLS": ({"states/top.sls": "base: {'*': [site, nope]}"}, "", "No matching sls found for 'nope'"),
}


@pytest.mark.parametrize("name", [*MISTAKES, *(pytest.param(name, marks=full) for name in RARE_MISTAKES)])
def test_a_mistake_fails_a_look_and_a_run_at_its_line(lab, write, name):
    files, place, words = (MISTAKES | RARE_MISTAKES)[name]
    write(files)

    def check(node):
        with pytest.raises(LabError) as failure:
            look(lab, node, "classes")
        run = apply(lab, node)
        assert not run.ok
        for said in (str(failure.value), run.detail):
            assert place in said and words in said, said

    on_both(check)


def test_failures_that_the_code_expects_pass_with_no_warning(lab, write, monkeypatch):
    site = """\
        {% set absent = salt.cmd.retcode("false") ~ salt.cmd.run("ls /nope") %}
        {% do salt.cmd.run("rm -f /tmp/tried") %}
        unless: {test.nop: [unless: "ls /nope"]}
        onlyif: {cmd.run: [onlyif: "ls /nope"]}
        creates: {cmd.run: [creates: /etc/passwd]}
        onchanges: {cmd.run: [onchanges: [test: unless]]}
        retry: {cmd.run: [name: "rm /tmp/tried || ! touch /tmp/tried", retry: {attempts: 2, interval: 0}]}
        parallel: {cmd.run: [name: "true", parallel: true]}
        prints: {cmd.run: [name: "printf '{\\"local\\": '", use_vt: true]}
        /tmp/file: {file.managed: [source: [salt://nope, salt://top.sls]]}
    """
    guarded = "try:\n    import nope\nexcept ImportError:\n    pass\ndef __virtual__():\n    return False\n"
    modules = {"_modules/guarded.py": guarded, "_modules/tooled.py": "import tool", "_utils/tool.py": ""}
    write({"states/site.sls": site} | {f"states/{name}": text for name, text in modules.items()})
    warnings = []
    monkeypatch.setattr(lab.running, "warn", lambda *warning: warnings.append(warning))
    for run in on_both(lambda node: apply(lab, node)):
        assert (run.ok, run.total, run.skipped, warnings) == (True, 8, (), []), run.detail


def test_warnings_and_deprecations_have_their_line(lab, write, monkeypatch):
    module = """\
        import salt.utils.versions

        def old(name):
            salt.utils.versions.warn_until(3009, "old is going")
            return {"name": name, "result": True, "changes": {}, "comment": "", "warnings": ["mind this"]}
    """
    site = "fine: test.nop\n{% do salt.log.warning('from Jinja') %}\naged: mine_own.old\n"
    write({"states/_states/mine_own.py": module, "states/site.sls": site})
    events = []
    monkeypatch.setattr(lab.running.reporter, "emit", events.append)
    assert apply(lab, "web").ok
    root = f"{lab.path.parent}/states/"
    assert {(e.message, e.place.removeprefix(root)) for e in events if isinstance(e, CodeWarning)} == {
        ("from Jinja", "site.sls:2"),
        ("old is going", "_states/mine_own.py:4"),
        ("mind this", "site.sls:3"),
    }


def test_a_failure_names_its_template_and_what_failhard_left_out(lab, write):
    site = "/tmp/t: {file.managed: [source: salt://t.j2, template: jinja, failhard: true]}\nlater: test.nop"
    write({"states/site.sls": site, "states/t.j2": "one\n{{ nope }}\n"})
    assert [names[0] for names in look(lab, "web", "order")] == ["/tmp/t", "later"]
    run = apply(lab, "web")
    assert "the fault is in the template, at states/t.j2:2" in run.detail
    assert (run.total, len(run.skipped)) == (2, 1)
    assert run.skipped[0].endswith("site.sls:2: failhard ended the run before it")


def test_bad_yaml_from_a_loop_has_the_line_and_what_it_became(lab, write):
    loop = "{% for t in ['a', 'b: c'] %}\ns{{ loop.index }}:\n  test.nop:\n    - name: {{ t }}\n{% endfor %}"
    write({"states/site.sls": loop})
    detail = apply(lab, "solo").detail
    assert detail.startswith("states/site.sls:4:") and "- name: b: c" in detail, detail


def test_globs_are_expanded_and_an_empty_sls_has_no_state(lab, write):
    write(
        {"states/top.sls": "base: {'*': ['apps.*']}", "states/apps/a.sls": "", "states/apps/b.sls": "{# #}"}
    )
    assert look(lab, "web", "classes") == {"base": ["apps.a", "apps.b"]}
    assert [apply(lab, "solo", *sls).total for sls in ([], ["apps.b"])] == [0, 0]


@full
@pytest.mark.parametrize(("what", "words"), [("highstate", "run is disabled"), ("test.nop", "")])
def test_what_is_disabled_fails(lab, what, words):
    lab.update()
    lab.run("solo", f"salt-call state.disable {what}")
    try:
        run = apply(lab, "solo")
    finally:
        lab.run("solo", f"salt-call state.enable {what}")
    assert (run.ok, words in run.detail, len(run.skipped)) == (False, True, int(what == "test.nop")), run


@pytest.mark.parametrize("node", ["web", pytest.param("solo", marks=full)])
def test_a_run_waits_for_another_and_can_be_interrupted(lab, write, node):
    write(
        {"states/slow.sls": "sleep 3 && touch /tmp/ended: cmd.run", "states/stuck.sls": "sleep 987: cmd.run"}
    )
    service = lab.running.lab.services[node]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lab.run, node, "salt-call state.apply slow")
        eventually(lambda: lab.run(node, "pgrep -x sleep -a | grep -w 'sleep 3'").code, 0)
        assert (apply(lab, node).total, lab.run(node, "rm /tmp/ended").code) == (1, 0)
        stuck = pool.submit(apply, lab, node, "stuck")
        eventually(lambda: lab.run(node, "pgrep -f 'sleep [9]87'").code, 0)
        began = time.monotonic()
        agent_of(service).interrupt(lab.running, service)
        assert not stuck.result().ok and time.monotonic() - began < 20
    assert lab.run(node, "pgrep -f 'sleep [9]87'").code == 1
    assert apply(lab, node).ok


def test_an_edit_of_the_pillar_reaches_targets_and_the_mine(lab, write):
    lab.update()
    lab.run("web", "salt-call mine.send sent mine_function=test.ping")
    write({"pillar/data.sls": "tier: back\nmine_functions: {address: {mine_function: network.ip_addrs}}"})
    assert mine(lab) == {"address", "sent"}
    assert lab.run("salt", "salt -t20 -I tier:back test.ping").stdout.split() == ["web:", "True"]


def test_a_function_of_the_mine_that_never_works_fails_the_run(lab, write):
    write({"pillar/data.sls": "mine_functions: {network.ip_adrs: []}"})
    run = apply(lab, "web")
    assert not run.ok and "network.ip_adrs in mine_functions not available" in run.detail


def test_the_trees_runners_are_on_the_master(lab, write):
    assert "greetings" in lab.run("salt", "salt-run team.hello").stdout
    write({"states/_runners/team.py": "def hello():\n    return 'farewell'\n"})
    assert "farewell" in lab.run("salt", "salt-run team.hello").stdout


def test_salt_downloads_through_the_proxy_of_the_environment(lab, write):
    proxy = """\
        import http.server

        class Proxy(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(self.path.encode())

        server = http.server.HTTPServer(("", 3128), Proxy)
        server.timeout = 60
        server.handle_request()
    """
    write(
        {"states/site.sls": "/tmp/got: {file.managed: [source: 'http://files.test/key', skip_verify: true]}"}
    )
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lab.run, "web", ["python3", "-c", dedent(proxy)])
        eventually(lambda: lab.run("web", "netstat -ltn | grep :3128").code, 0)
        run = apply(lab, "solo")
    assert lab.run("solo", "cat /tmp/got").stdout == "http://files.test/key", run.detail
