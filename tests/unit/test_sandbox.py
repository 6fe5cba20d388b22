"""The script sandbox: what a script can do, what it cannot, and how a failure reads."""

import os
import subprocess
import sys
import textwrap
import time

import pytest

from dnsb.core import limits
from dnsb.core.inputs import Inputs
from dnsb.core.paths import RESOURCES
from dnsb.core.problems import LabError, Pos, Source
from dnsb.core.values import Text
from dnsb.sandbox.library import MODULES
from dnsb.sandbox.parent import Sandbox


def block(code, path=None):
    """The script as a `|` block whose first line is line 3 of a lab file."""
    code = textwrap.dedent(code).strip("\n") + "\n"
    source = Source("lab.yml", "auto:\n  setup: |\n" + textwrap.indent(code, "    "), path)
    return Text.at(code, Pos(source, 2, 10, len(source.lines), 1))


class Runner:
    def __init__(self, root, **settings):
        self.root = root
        self.inputs = Inputs(root)
        self.said = []
        settings = {"seconds": 20, "mib": 512, "trusted": False, **settings}
        self.sandbox = Sandbox(self.inputs, say=self.said.append, **settings)

    def __call__(self, code, output_dir=None, **variables):
        return self.sandbox.run(block(code), variables, want=["result"], output_dir=output_dir)["result"]

    def problem(self, code, **options):
        with pytest.raises(LabError) as caught:
            self(code, **options)
        (problem,) = caught.value.problems
        return problem


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    outer = tmp_path_factory.mktemp("sandbox")
    root = outer / "my [lab]"
    (root / "data/deep").mkdir(parents=True)
    (root / "data/a.csv").write_bytes(b"\xef\xbb\xbfname,ip\r\nwww,192.0.2.1\r\n")
    (root / "data/deep/b.csv").write_text("b")
    (root / "data/latin.txt").write_bytes(b"caf\xe9")
    (root / "output/old/.dnsb").mkdir(parents=True)
    (root / "output/old/.dnsb/state.json").write_text("{}")
    (outer / "outside.txt").write_text("outside")
    (outer / "my [lab]2").mkdir()
    (outer / "my [lab]2/near.txt").write_text("outside")
    (root / "file-link").symlink_to(outer / "outside.txt")
    (root / "folder-link").symlink_to(outer / "my [lab]2")
    (root / "inner-link").symlink_to("data/deep/b.csv")
    runner = Runner(root)
    yield runner
    runner.sandbox.close()


@pytest.fixture
def runner(tmp_path):
    made = []

    def make(**settings):
        made.append(Runner(tmp_path, **settings))
        return made[-1]

    yield make
    for each in made:
        each.sandbox.close()


ORDINARY = [
    "d = {'a': [1]}\nd['a'] += [2]\nd['n'] = 1\nd['n'] *= 3\ndel d['a'][0]\nresult = d",
    "n = 7\nresult = f'{n:03d}-{n!r}-{ {1: 2}[1] }' + '%s' % n",
    "result = [[x * y for x in range(3) if x] for y in (1, 2)] + [{k: v for k, v in [('a', 1)]}]",
    "base = 2\ndef f(a, *rest, b=1, **more):\n    return [a, list(rest), b, more, base]\n"
    "result = f(*[1, 2], **{'c': 3})",
    "a, (b, *c) = 1, (2, 3, 4)\nfor _, _x in [(1, 2)]:\n    result = [a, b, c, _x]",
    "items = iter([(1, 2), (3, 4)])\npair = (a, b) = next(items)\nresult = [list(pair), a, b]",
    "try:\n    {}['x']\nexcept KeyError as e:\n    result = type(e).__name__\nfinally:\n    result += '!'",
    "result = sorted(['bb', 'a'], key=lambda s: -len(s))[::-1]",
    "result = ['{} {x[a.b]} {y.real:>{w}}'.format(1, x={'a.b': 2}, y=3, w=4), str.format('{0}', 5)]",
    "result = '{a}'.format_map({'a': 1}) + '{[0]}'.format([2])",
    "def f():\n    n = 0\n    def g():\n        nonlocal n\n        n += 1\n        yield n\n"
    "    return list(g())\nresult = f()",
    "n: int = 3\nwhile (n := n - 1):\n    pass\nassert n == 0\nresult = n",
    "result = [getattr('a', 'upper')(), getattr(1, 'no', 2), hasattr([], 'pop'), type({}) is dict]",
    "def main():\n    global result\n    result = 1\nif __name__ == '__main__':\n    main()",
    "import re\nresult = re.compile('(a)', re.I).sub(r'<\\1>', 'bA')",
    "import json as j\nresult = j.loads(j.dumps({'a': [1.5, None, True]}, indent=2))",
    "from csv import DictReader\nresult = list(DictReader(['a,b', '1,2']))",
    "import math, itertools\nresult = [math.ceil(math.pi), *itertools.islice(itertools.count(), 2)]",
    "from collections import Counter, namedtuple"
    "\nresult = [dict(Counter('aab')), namedtuple('P', 'x')(1)._asdict()]",
    "import ipaddress\nresult = [a.reverse_pointer for a in ipaddress.ip_network('10.0.0.0/30').hosts()]",
    "import hashlib, base64\nresult = base64.b64encode(hashlib.sha256(b'a').digest()).decode()",
    "import textwrap, string\nresult = string.Template(textwrap.dedent('  $a')).substitute(a=string.digits)",
    "import yaml\nresult = yaml.safe_load(yaml.dump({'a': ['é']}))",
    "import copy\na = {'b': []}\nresult = copy.deepcopy(a)\na['b'].append(1)",
    "result = 'bücher.example'.encode('idna').decode() + '\\N{BULLET}'",
]


@pytest.mark.parametrize("code", ORDINARY)
def test_ordinary_python_gives_what_python_gives(run, code):
    scope = {"__name__": "__main__"}
    exec(code, scope)
    assert run(code) == scope["result"]


def test_every_offered_module_imports(run):
    assert run(f"import {', '.join(MODULES)}\nresult = 1") == 1


def test_variables_go_in_and_come_back(run):
    script = block("config['b'] = [service_name, workdir]")
    values = run.sandbox.run(
        script, {"config": {"a": "010"}, "service_name": "web"}, want=["config", "unset"]
    )
    assert values == {"config": {"a": "010", "b": ["web", str(run.root)]}, "unset": None}


def test_print_gives_whole_lines(run):
    run.said.clear()
    run("print('a', 1, end='')\nprint('b\\nc')\ndef f():\n    print('名', end='')\nf()")
    assert run.said == ["a 1b", "c", "名"]


def test_a_flood_of_output_is_cut(run):
    run.said.clear()
    assert run("for n in range(50_000):\n    print(n)\nresult = 1") == 1
    assert len(run.said) < 11_000
    assert "left out" in run.said[-1]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import os", "cannot import 'os'"),
        ("import socket", "cannot import 'socket'"),
        ("from subprocess import run", "cannot import 'subprocess'"),
        ("import json.decoder", "cannot import 'json.decoder'"),
        ("from . import re", "cannot import"),
        ("from re import enum", "no 'enum' in this module"),
        ("import json; json.codecs", "no 'codecs' in this module"),
        ("import string; string.Formatter", "no 'Formatter' in this module"),
        ("import yaml; yaml.unsafe_load", "no 'unsafe_load' in this module"),
        ("import yaml; yaml.load('!!python/name:len')", "could not determine a constructor"),
        ("open('data/a.csv')", "cannot call open(); fs.read_text"),
        ("eval('1')", "cannot call eval()"),
        ("exec('1')", "cannot call exec()"),
        ("globals()", "cannot call globals()"),
        ("__import__('re')", "the name '__import__'"),
        ("__builtins__", "the name '__builtins__'"),
        ("_getattr_ = 1", "the name '_getattr_'"),
        ("def f(_getattr_): pass", "the name '_getattr_'"),
        ("import re as _getattr_", "the name '_getattr_'"),
        ("().__class__", "the attribute '__class__'"),
        ("fs._ask", "the attribute '_ask'"),
        ("f'{fs._ask}'", "the attribute '_ask'"),
        ("(x for x in []).gi_frame", "the attribute 'gi_frame'"),
        ("getattr((), '__class__')", "the attribute '__class__'"),
        ("'{0.__class__}'.format(1)", "the attribute '__class__'"),
        ("'{0:{1.__class__}}'.format(1, 2)", "the attribute '__class__'"),
        ("'{0[0].real.__class__}'.format([1])", "the attribute '__class__'"),
        ("str.format('{0.__class__}', 1)", "the attribute '__class__'"),
        ("getattr('{a.__class__}', 'format_map')({'a': 1})", "the attribute '__class__'"),
        ("type('A', (), {})", "type() only"),
        ("AttributeError().obj", "the attribute 'obj'"),
        ("import copy; copy.deepcopy([], {})", "takes 1 positional argument"),
        ("from re import *", "imports are not allowed"),
        ("type(int)", "type() only"),
        ("import re; re.sub = 1", "cannot set the attribute 'sub'"),
        ("fs.exists += 1", "cannot set the attribute 'exists'"),
        ("class A: pass", "cannot use 'class'"),
        ("match 1:\n    case 1: pass", "cannot use 'match'"),
        ("async def f(): pass", "cannot use 'async def'"),
    ],
)
def test_what_leads_out_of_the_sandbox_is_refused_at_its_line(run, code, message):
    problem = run.problem(f"pass\n{code}")
    assert message in problem.message
    assert problem.pos.line == 4


def test_the_confined_process_has_no_files_sockets_or_programs(tmp_path):
    (tmp_path / "own.txt").write_text("x")
    code = """
        import os, socket, subprocess, sys
        from dnsb.sandbox.confine import bar_the_system
        bar_the_system()
        import colorsys
        for attempt in ("open('own.txt')", "open('new.py', 'w')", "os.remove('own.txt')", "socket.socket()",
                        "subprocess.run([sys.executable, '-V'])"):
            try:
                eval(attempt)
            except PermissionError:
                print("barred")
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(code)], cwd=tmp_path, capture_output=True)
    assert done.stdout.split() == [b"barred"] * 5, done.stderr


def test_fs_reads_the_lab(run):
    assert run("result = fs.read_text('data/a.csv')") == "name,ip\nwww,192.0.2.1\n"
    assert run("result = [fs.read_text(p) for p in ('inner-link', workdir + '/data/deep/b.csv')]") == [
        "b",
        "b",
    ]
    assert run("result = [fs.exists(p) for p in ('data', './data/a.csv', 'none')]") == [True, True, False]
    assert run("result = fs.glob('**/*.csv')") == ["data/a.csv", "data/deep/b.csv"]
    assert run("result = fs.glob('./data/*.csv') + fs.glob('data') + fs.glob('no/*')") == [
        "./data/a.csv",
        "data",
    ]
    assert run("try:\n    fs.read_text('none')\nexcept FileNotFoundError:\n    result = 1") == 1
    assert "not UTF-8" in run.problem("fs.read_text('data/latin.txt')").message
    assert "is a folder" in run.problem("fs.read_text('data')").message
    assert "takes strings" in run.problem("fs.read_text(1)").message
    assert "null" in run.problem("fs.read_text('a\\0')").message


def test_fs_reads_resources(run):
    found = run("result = {p: fs.read_text(p) for p in fs.glob('resource:/includes/*.yml')}")
    assert found["resource:/includes/base.yml"] == (RESOURCES / "includes/base.yml").read_text()


@pytest.mark.parametrize("function", ["read_text", "exists", "glob"])
@pytest.mark.parametrize(
    "path",
    [
        "'../outside.txt'",
        "'data/../../outside.txt'",
        "workdir + '/../outside.txt'",
        "workdir + '2/near.txt'",
        "'file-link'",
        "'folder-link/near.txt'",
        "'resource:/../pyproject.toml'",
        "'output/old/.dnsb/state.json'",
        "'../*.txt'",
    ],
)
def test_fs_stays_inside_the_lab(run, function, path):
    assert "PermissionError" in run.problem(f"fs.{function}({path})").message


def test_glob_lists_nothing_outside(run):
    assert run("result = fs.glob('*-link') + fs.glob('*/near.txt')") == ["inner-link"]
    assert "PermissionError" in run.problem("fs.glob('*/../../*')").message


def test_a_path_is_tried_beside_the_scripts_own_file_first(run):
    script = block("result = [fs.read_text('b.csv'), fs.exists('data')]", run.root / "data/deep/part.yml")
    assert run.sandbox.run(script, {}, want=["result"]) == {"result": ["b", True]}


def test_all_that_is_read_is_noted(runner, tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_SIZE", "3")
    (tmp_path / "a").write_text("1")
    run = runner()
    assert run("result = [env['LAB_SIZE'], env.get('LAB_NONE', 'd')]") == ["3", "d"]
    assert run("result = [fs.read_text('a'), fs.exists('b'), fs.glob('c*')]") == ["1", False, []]

    def stale():
        return sum(not Inputs(tmp_path).unchanged(*key, mark) for key, mark in run.inputs.seen.items())

    monkeypatch.setenv("LAB_UNRELATED", "1")
    assert stale() == 0
    monkeypatch.setenv("LAB_SIZE", "4")
    monkeypatch.setenv("LAB_NONE", "")
    for name in "abc":
        (tmp_path / name).write_text("2")
    assert stale() == 5
    assert run("result = dict(env)['LAB_SIZE']") == "4"


def test_post_writes_under_the_output_only(run, tmp_path):
    out = tmp_path / "out"
    (out / ".dnsb").mkdir(parents=True)
    (out / "link").symlink_to(tmp_path)
    code = """
        fs.write_text('docs/a.txt', 'one')
        first = fs.read_text(output_dir + '/docs/a.txt')
        fs.write_text(output_dir + '/docs/a.txt', 'two')
        fs.write_text('go.sh', '#!/bin/sh')
        result = [first, *[fs.read_text(p) for p in fs.glob(output_dir + '/docs/*')]]
    """
    assert run(code, output_dir=out) == ["one", "two"]
    assert run.sandbox.written == {out / "docs/a.txt", out / "go.sh"}
    assert os.access(out / "go.sh", os.X_OK)
    before = (out / "go.sh").stat()
    run("fs.write_text('go.sh', '#!/bin/sh')", output_dir=out)
    assert (out / "go.sh").stat().st_ino == before.st_ino
    for path in ("../x", "link/x", ".dnsb/x", "docs/../.dnsb/x", str(run.root / "x")):
        assert "PermissionError" in run.problem(f"fs.write_text({path!r}, '')", output_dir=out).message
    assert "is a folder" in run.problem("fs.write_text('docs', '')", output_dir=out).message
    assert "only a 'post' script" in run.problem("fs.write_text('x', '')").message
    assert not [*tmp_path.glob("x"), *out.glob(".dnsb/*"), *run.root.glob("x")]


@pytest.mark.parametrize(
    ("code", "line", "message", "hint"),
    [
        ("a = 1\nif a\n    pass", 4, "SyntaxError: expected ':'", None),
        ("def f():\n    return 1 / 0\n\nf()", 4, "ZeroDivisionError: division by zero", None),
        ("import json\njson.loads('{')", 4, "JSONDecodeError", None),
        ("raise ValueError('too few')", 3, "ValueError: too few", None),
        ("def f():\n    f()\nf()", 4, "RecursionError", None),
        ("workdri", 3, "NameError", "did you mean 'workdir'?"),
        ("re.compile('')", 3, "NameError", "add 'import re'"),
        ("return 1", 3, "'return' outside function", None),
    ],
)
def test_a_failure_points_at_its_line(run, code, line, message, hint):
    problem = run.problem(code)
    assert (problem.pos.line, problem.hint) == (line, hint)
    assert message in problem.message


def test_a_quoted_script_names_its_own_line(run):
    script = Text.at("a = 1\nb", Pos(Source("lab.yml", 'setup: "a = 1\\nb"'), 1, 8, 1, 18))
    with pytest.raises(LabError, match="lab.yml:1:8: error: script, in its line 2, failed"):
        run.sandbox.run(script, {})


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("result = {'a': [{1}]}", "result['a'][0] has the type 'set'"),
        ("result = b''", "the type 'bytes'"),
        ("result = {}.keys()", "the type 'dict_keys'"),
        ("result = len", "a lab cannot hold"),
        ("result = []\nresult.append(result)", "result[0] contains itself"),
        (f"result = []\nfor _ in range({limits.NESTING}):\n    result = [result]", "nested deeper"),
        ("result = ['x' * 2**20] * 100", "64 MiB of text"),
        ("result = [None] * 3_000_000", "2,000,000 values"),
        ("result = 10 ** 5000", "100 digits"),
        ("result = '\\ud800'", "not valid Unicode"),
        ("result = {(1, 2): 3}", "a key must be text"),
        ("result = {1: 1, '1': 2}", "two keys"),
    ],
)
def test_what_a_lab_cannot_hold_is_refused(run, code, message):
    assert message in run.problem(code).message


def test_near_relatives_of_plain_data_are_converted(run):
    code = (
        "import ipaddress\nshared = (1,)\nresult = {53: shared, True: shared, 'ip': ipaddress.ip_address(1)}"
    )
    assert run(code) == {"53": [1], "true": [1], "ip": "0.0.0.1"}


def test_nothing_is_left_for_the_next_script(run):
    run("import re\nleft = 1\nlen = None")
    assert run("result = len('ab')") == 2
    assert "NameError" in run.problem("left").message
    assert "NameError" in run.problem("re").message


def test_one_process_serves_every_script_and_starts_late(runner, monkeypatch):
    started = []
    popen = subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[-1])
    run = runner()
    assert not started
    run.problem("1 / 0")
    assert [run("result = n + 1", n=n) for n in range(1000)] == list(range(1, 1001))
    run.sandbox.close()
    assert [process.poll() is not None for process in started] == [True]


def test_sets_keep_one_order_from_build_to_build(run, runner):
    code = "result = list({str(n) for n in range(30)})"
    assert run(code) == runner()(code)


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        ("a = 1\nwhile True: pass", [4]),
        ("while True:\n    try:\n        while True: pass\n    except: pass", [5]),
        ("while True: fs.exists('a')", [3]),
        ("sum(range(10 ** 15))", [2, 3]),
    ],
)
def test_a_script_that_runs_on_is_stopped(runner, code, lines):
    run = runner(seconds=0.2)
    problem = run.problem(code)
    assert "longer than the limit of 0.2 s" in problem.message
    assert "--script-seconds" in problem.hint
    assert problem.pos.line in lines
    start = time.monotonic()
    assert run.problem(code) == problem
    assert time.monotonic() - start < 0.2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on memory")
@pytest.mark.parametrize("code", ["a = 'x' * 2**32", "a = []\nwhile True: a.append([len(a)] * 9)"])
def test_a_script_that_eats_memory_is_stopped(runner, code):
    run = runner(mib=96)
    problem = run.problem(code)
    assert "more memory than the limit of 96 MiB" in problem.message
    assert "--script-memory" in problem.hint
    assert run("result = 1") == 1


def test_a_trusted_script_is_plain_python(runner, tmp_path):
    (tmp_path / "a.txt").write_text("text")
    run = runner(trusted=True)
    code = """
        import os, sys
        class A:
            text = open('a.txt').read()
        os.write(1, b'not a message\\n')
        print('said')
        result = [A.text, fs.exists('a.txt')]
        sys.exit(0)
    """
    assert run(code) == ["text", True]
    assert run.said == ["said"]
    assert "SystemExit: no" in run.problem("raise SystemExit('no')").message
    assert "ended its process (exit status 3)" in run.problem("import os\nos._exit(3)").message


def test_the_lab_in_the_manual_does_what_it_says(write_lab, cli, monkeypatch):
    manual = (RESOURCES.parent / "docs/guides/scripts.md").read_text(encoding="utf-8")
    lab = write_lab(manual.split("```")[1].removeprefix("yaml"))
    project = lab.parent / "output/sites"
    monkeypatch.setenv("SITES", "21")
    assert "at most 20 servers" in cli(lab)[2]
    assert not project.exists()
    monkeypatch.setenv("SITES", "2")
    assert cli(lab)[0] == 0
    assert (project / "hosts.txt").read_text() == "10.80.0.3 site-1\n10.80.0.4 site-2\n"
    assert (project / "docker-compose.yml").read_text().count("256m") == 2
