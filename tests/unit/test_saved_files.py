"""Lab files as people really save them give the same lab, or a message that names the cause."""

import codecs
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from dnsb.core.paths import PACKAGE
from tests.unit.projects import build, snapshot

LAB = """\
name: demo
inet: 10.85.0.0/24
# 实验
builds:
  ns:
    image: bind
    ref: "std:auth"
    behavior: |
      test master www A 192.0.2.1
      test master note TXT "café"
  web:
    image: client
    cap_add: [NET_RAW, NET_ADMIN]
    environment:
      - GREETING=你好
    volumes:
      - "./我的 文件/run.sh:/run.sh"
    files:
      /start.sh: |
        #!/bin/sh
        echo ${name}
auto:
  setup: |
    if fs.exists("我的 文件"):
        config["builds"]["web"]["labels"] = {"名": fs.read_text("我的 文件/run.sh")}
"""
SCRIPT = "#!/bin/sh\necho ok\n"
SAME = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16 from Notepad": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "UTF-16 big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "--- and ...": lambda text: f"%YAML 1.2\n---\n{text}...\n".encode(),
    "a last ---": lambda text: f"---\n{text}---\n".encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "all indented": lambda text: re.sub("(?m)^", "  ", text).encode(),
    "trailing blanks": lambda text: re.sub(r"(?m)^( {0,4}\w+:.*)$", "\\1 \t", text).encode(),
    "a tab after a colon": lambda text: text.replace("image: ", "image:\t").encode(),
    "empty sections": lambda text: (
        text.replace("    image: bind\n", "    image: bind\n    volumes:\n    files:\n    environment:\n")
        + "  post:\ninclude:\nimages:\nvars:\nchecks:\nmirror:\nvolumes:\nnetworks:\n"
    ).encode(),
}
REFUSED = {
    "indented with a tab": ("    image: bind", "\timage: bind", "tab"),
    "a tab after spaces": ("    image: client", "  \timage: client", "tab"),
    "indented with no-break spaces": ("    image: bind", "\xa0\xa0\xa0\xa0image: bind", "no-break"),
    "a no-break space after a colon": ("image: bind", "image:\xa0bind", "no-break"),
    "a no-break space at the end": ("image: bind", "image: bind\xa0", "no-break"),
    "a no-break space after a dash": ("- GREETING", "-\xa0GREETING", "no-break"),
    "a no-break space in a rule": ("www A", "www\xa0A", "no-break"),
    "a no-break space in a script": ("if fs", "if\xa0fs", "U+00A0"),
    "an ideographic space": ("  web:", "\u3000web:", "special space"),
    "curly quotes": ('"std:auth"', "“std:auth”", "curly quote"),
    "curly single quotes": ('"std:auth"', "‘std:auth’", "curly quote"),
    "curly quotes in a script": ('["builds"]', "[“builds”]", "U+201C"),
    "a full-width colon": ("image: bind", "image：bind", "full-width colon"),
    "a full-width colon and a space": ("name: demo", "name： demo", "full-width colon"),
    "a full-width colon after a section": ("builds:", "builds：", "full-width colon"),
    "a full-width colon in a ref": ('"std:auth"', "std：auth", "full-width colon"),
    "a full-width comma": ("NET_RAW, ", "NET_RAW，", "full-width comma"),
    "a long dash": ("- GREETING", "– GREETING", "long dash"),
    "a Markdown fence": ("name: demo", "```yaml name: demo", "code fence"),
    "a full stop after a word": ("image: bind", "image: bind.", "did you mean 'bind'?"),
    "two documents": ("auto:", "---\nauto:", "one YAML document"),
    "a Windows path": ('"./我的 文件/run.sh:/run.sh"', ".\\我的 文件\\run.sh:/run.sh", "with '/'"),
}


def put(folder, data, script=SCRIPT.encode()):  # noqa: B008
    (folder / "我的 文件").mkdir(parents=True)
    (folder / "我的 文件/run.sh").write_bytes(script)
    (folder / "lab.yml").write_bytes(data)
    return folder / "lab.yml"


@pytest.fixture
def expected(tmp_path):
    found = snapshot(build(put(tmp_path / "plain", LAB.encode())).project)
    assert found["web/contents/_mounts/start.sh"] == (b"#!/bin/sh\necho web\n", 0o755)
    assert "GREETING=你好" in found["docker-compose.yml"][0].decode()
    return found


def test_these_give_the_same_output(tmp_path, expected):
    for name, saved in SAME.items():
        built = build(put(tmp_path / name, saved(LAB)))
        assert (name, built.warnings, snapshot(built.project)) == (name, [], expected)


def test_a_script_from_windows_still_runs(tmp_path, expected):
    lab = put(tmp_path / "windows", LAB.encode(), SCRIPT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert snapshot(build(lab).project) == expected


@pytest.mark.parametrize("folder", ["my labs", "实验 室", "a$b [1] #'\"%s", "-x", "a:b"])
def test_the_labs_folder_may_have_any_name(tmp_path, expected, folder):
    assert snapshot(build(put(tmp_path / folder, LAB.encode())).project) == expected


@pytest.mark.parametrize("name", REFUSED)
def test_these_are_refused_at_their_line_with_the_cause(tmp_path, cli, name):
    old, new, cause = REFUSED[name]
    status, _, said = cli("validate", put(tmp_path, LAB.replace(old, new, 1).encode()))
    line = LAB[: LAB.index(old)].count("\n") + 1 + new.count("\n")
    assert status == 1
    assert re.search(rf"(?s)lab\.yml:{line}:\d+: error: .*{re.escape(cause)}", said), said


@pytest.mark.parametrize("encoding", ["gbk", "utf-16-le"])
def test_another_encoding_is_named_as_the_cause(tmp_path, cli, encoding):
    status, _, said = cli("validate", put(tmp_path, LAB.encode(encoding)))
    assert status == 1
    assert "save it with the encoding UTF-8" in said or "save the file with the encoding UTF-8" in said


def dnsb(*args, python=sys.executable, **options):
    return subprocess.run([python, "-m", "dnsb", *args], capture_output=True, **options)


def as_another_user(folder):
    """How root runs dnsb as nobody. Root's own Python may be out of reach; then the system's is tried."""
    for path in (folder, *folder.rglob("*")):
        os.chown(path, 65534, 65534)
    packages = os.pathsep.join([str(PACKAGE.parent), sysconfig.get_path("purelib")])
    user = {"user": 65534, "group": 65534, "extra_groups": [], "env": {"PYTHONPATH": packages}}
    for python in (sys.executable, f"/usr/bin/python{sysconfig.get_python_version()}"):
        with suppress(OSError, subprocess.CalledProcessError):
            dnsb("schema", check=True, python=python, cwd=folder, **user)
            return {"python": python, **user}
    pytest.skip("only root can run this copy of dnsb")


def test_a_locale_that_is_not_utf8(tmp_path, expected, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    lab = put(tmp_path / "实验", LAB.encode())
    done = dnsb(lab)
    assert done.returncode == 0, done.stderr
    assert snapshot(lab.parent / "output/demo")["web/contents/_mounts/run.sh"][0] == SCRIPT.encode()
    assert "GREETING=你好" in (lab.parent / "output/demo/docker-compose.yml").read_text(encoding="utf-8")
    lab.write_bytes(LAB.replace("image: bind", "image：bind").encode())
    assert b"full-width colon" in dnsb(lab).stderr


def test_a_user_who_is_not_root(request):
    folder = Path(tempfile.mkdtemp())
    request.addfinalizer(lambda: shutil.rmtree(folder))
    lab = put(folder, LAB.encode())
    script = folder / "我的 文件/run.sh"
    script.chmod(0o444)
    user = {"cwd": folder, "umask": 0o077, **(as_another_user(folder) if os.getuid() == 0 else {})}
    assert dnsb(lab, **user).returncode == 0
    assert snapshot(folder / "output/demo")["web/contents/_mounts"] == (None, 0o755)
    script.chmod(0)
    assert re.search(rb"lab.yml:\d+:\d+: error: .*Permission denied", dnsb(lab, **user).stderr)
    script.chmod(0o644)
    (folder / "locked").mkdir(0o555)
    assert re.search(rb"error: cannot write .*Permission denied", dnsb(lab, "-o", "locked/a", **user).stderr)
    assert dnsb(lab, **user).stdout.startswith(b"demo: changed web")
