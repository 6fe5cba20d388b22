"""`dnsb init`."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
import yaml

from dnsb.core.paths import EXAMPLES
from dnsb.output import atomic
from dnsb.pipeline import compile_lab
from dnsb.report import starter


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "My Lab").mkdir()
    monkeypatch.chdir(tmp_path / "My Lab")


@pytest.mark.parametrize("kind", starter.STARTERS)
def test_a_starter_is_a_valid_isolated_lab_with_checks_and_a_schema(cli, kind):
    status, out, _ = cli("init", kind, "labs/first")
    assert status == 0
    assert "next: dnsb test labs/first/lab.yml" in out
    compiled = compile_lab(Path("labs/first/lab.yml"))
    assert (compiled.lab.name, compiled.lab.isolated, list(compiled.warnings)) == ("first", True, [])
    assert compiled.lab.doc["checks"]
    text = compiled.resolved.job.path.read_text()
    assert text.startswith("# yaml-language-server: $schema=./lab.schema.json\n")
    assert "examples/" not in text
    assert json.loads(Path("labs/first/lab.schema.json").read_text()) == json.loads(cli("schema")[1])


@pytest.mark.parametrize(
    ("args", "name"),
    [
        ([], "my-lab"),
        (["dns", "."], "my-lab"),
        (["Café_2.0"], "cafe-2-0"),
        (["dns", "实验"], "dns-lab"),
        (["dns", "2025"], "2025"),
        (["dns", "null"], "null"),
        (["dns", "a" * 29 + " b" * 40], "a" * 29),
    ],
)
def test_the_lab_is_named_after_its_folder(cli, args, name):
    assert cli("init", *args)[0] == 0
    (lab,) = Path().rglob("lab.yml")
    assert yaml.safe_load(lab.read_bytes())["name"] == name


@pytest.mark.parametrize("there", ["lab.yml", "lab.schema.json", "states", "states/base/top.sls"])
def test_nothing_is_written_if_anything_is_in_the_way(cli, there):
    Path(there).parent.mkdir(parents=True, exist_ok=True)
    Path(there).write_text("mine")
    before = sorted(Path().rglob("*"))
    status, _, said = cli("init", "salt")
    assert (status, sorted(Path().rglob("*")), Path(there).read_text()) == (1, before, "mine")
    assert f"'{there}' exists already" in said


def test_a_failed_write_leaves_nothing(cli, monkeypatch):
    write_new = atomic.write_new

    def write(path, *rest):
        write_new(path, *rest)
        if path.endswith("lab.yml"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

    monkeypatch.setattr(atomic, "write_new", write)
    status, _, said = cli("init", "salt", "a/b")
    assert (status, os.listdir()) == (1, [])
    assert "No space left" in said


def test_an_examples_output_is_not_copied_and_scripts_run(cli, tmp_path, monkeypatch):
    example = shutil.copytree(EXAMPLES / "salt", tmp_path / "examples/salt", copy_function=shutil.copyfile)
    (example / "output/any").mkdir(parents=True)
    (example / "output/any/key.pem").touch()
    monkeypatch.setattr(starter, "EXAMPLES", example.parent)
    assert cli("init", "salt")[0] == 0
    assert not Path("output").exists()
    assert os.access("classify.sh", os.X_OK)


@pytest.mark.parametrize(
    ("args", "hint"), [(["pupet"], "did you mean 'puppet'?"), (["x", "y"], "choose from")]
)
def test_a_wrong_starter_is_wrong_usage(cli, args, hint):
    status, _, said = cli("init", *args)
    assert (status, os.listdir()) == (2, [])
    assert hint in said
