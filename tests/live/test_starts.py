"""The manual's starts, done as written: each file is saved, and each command prints what is shown."""

import re
import shlex

import pytest

from tests.live.helpers import run_dnsb
from tests.manual import DOCS, fenced


def run_session(text, folder):
    for part in re.split(r"(?m)^\$ ", text)[1:]:
        command, *shown = part.splitlines()
        program, *arguments = shlex.split(command)
        assert program == "dnsb"
        done = run_dnsb(*arguments, cwd=folder)
        assert done.returncode == ("FAIL" in part), done.stdout + done.stderr
        pattern = "".join(r"(?:.*\n)*" if line == "..." else re.escape(line) + r"\n" for line in shown)
        # How many tries fit into a wait depends on the machine.
        pattern = re.sub(r"\d+(?=\\ tries)", r"\\d+", pattern)
        assert not shown or re.fullmatch(pattern, done.stdout), done.stdout


@pytest.mark.parametrize("page", sorted(path.name for path in DOCS.glob("start/*.md")))
def test_a_start_goes_as_it_says(page, tmp_path):
    try:
        for name, language, text in fenced(f"start/{page}"):
            if name:
                assert name != "lab.yml" or "\nisolated: true\n" in text
                (tmp_path / name).parent.mkdir(exist_ok=True)
                (tmp_path / name).write_text(text)
            else:
                assert language == "console", "every example is saved or run"
                run_session(text, tmp_path)
    finally:
        run_dnsb("down", "lab.yml", "--volumes", cwd=tmp_path)
