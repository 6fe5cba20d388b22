"""Golden messages. Each `*.cases` file here holds cases of this form:

    === what is wrong
    the text of lab.yml (`name` and `inet` are added at its end unless it has them)
    --- file other.yml
    more files, if any
    --- args build lab.yml --force
    --- says
    all that dnsb prints on stderr

Without `args`, the command is `validate lab.yml`. `pytest --update-golden` rewrites what follows `says`.
"""

import re
import shlex
from pathlib import Path

import pytest

CASE = re.compile(r"^=== ([^\n]*)\n(.*?)(?=^=== |\Z)", re.MULTILINE | re.DOTALL)
CASES = [
    pytest.param(path, match[1], match[2], id=f"{path.stem}: {match[1]}")
    for path in sorted(Path(__file__).parent.glob("*.cases"))
    for match in CASE.finditer(path.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize(("path", "title", "body"), CASES)
def test_message(path, title, body, write_lab, cli, request, tmp_path):
    given, _, expected = body.partition("--- says\n")
    text, *parts = re.split(r"(?m)^--- (file|args) (.*)\n", given)
    sections = list(zip(parts[::3], parts[1::3], parts[2::3], strict=True))
    write_lab(text, {name: content for kind, name, content in sections if kind == "file"})
    args = next((shlex.split(line) for kind, line, _ in sections if kind == "args"), ["validate", "lab.yml"])

    status, _, said = cli(*args)

    said = said.replace(str(tmp_path), "TMP")
    if request.config.getoption("--update-golden"):
        old = f"=== {title}\n{body}"
        new = f"=== {title}\n{given.rstrip()}\n--- says\n{said}\n"
        path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
        expected = said
    assert said.strip()
    assert "internal error" not in said
    assert said.rstrip("\n") == expected.rstrip("\n")
    assert status == (1 if re.search(r"(?m)(^|: )error: ", said) else 0)
