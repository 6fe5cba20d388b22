"""Each example's whole output, in one golden file. `pytest --update-golden` rewrites them."""

import re
from pathlib import Path

import pytest

from dnsb.core.options import Options
from dnsb.core.paths import TEMPLATES
from dnsb.pipeline import compile_lab

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*/lab.yml"))
NOW = 1_800_000_000
PROGRAMS = (
    "salt/warm/**/*.py",
    "puppet/warm.rb",
    "link/image/*.py",
    "scripted/image/*.py",
    "host/clock.c",
    "subnets/*.p[ly]",
)
# Keys are new in each lab, and so is all that is derived from them.
RANDOM = [
    (r"(?s)-----BEGIN ([A-Z0-9 ]+)-----.*?-----END \1-----", r"<\1>"),
    (r"(?:[0-9a-f]{2}:){31}[0-9a-f]{2}", "<fingerprint>"),
    (r'(dnsb\.(?:config|data)): "?[0-9a-f-]+"?', r"\1: <hash>"),
    (r"(?m)(\sRRSIG\s+\S+) .*$", r"\1 <signature>"),
    (r"\b(25[67] 3 \d+) \"?[A-Za-z0-9+/= ]{40,}", r"\1 <key>"),
    (r"\b\d+[ ,](\d+[ ,]2)[ ,]\"?[0-9A-Fa-f]{64}", r"<tag> \1 <digest>"),
]


def listing(files):
    """Each file's text, but for one that equals an earlier one, or a program that is copied as it is."""
    programs = [path for glob in PROGRAMS for path in TEMPLATES.glob(glob)]
    seen = {path.read_text(): f"templates/{path.relative_to(TEMPLATES)}" for path in programs}
    for path, file in sorted(files.items()):
        text = file.data.decode()
        for pattern, mask in RANDOM:
            text = re.sub(pattern, mask, text)
        if not path.endswith("/"):
            first = seen.setdefault(text, path)
            yield (
                f"=== {path} {file.mode:o}\n{text if first == path else f'(as {first})'}".rstrip("\n") + "\n"
            )


@pytest.mark.parametrize("lab", EXAMPLES, ids=lambda lab: lab.parent.name)
def test_output(lab, request, tmp_path):
    compiled = compile_lab(lab, Options(output=tmp_path, now=NOW), makes_keys=True)
    golden = Path(__file__).with_name(f"{lab.parent.name}.txt")
    found = "".join(listing(compiled.output.files))
    if request.config.getoption("--update-golden"):
        golden.write_text(found, encoding="utf-8")
    assert found == golden.read_text(encoding="utf-8")
    assert compiled.lab.isolated
    assert compiled.lab.doc["checks"]
    assert [warning.render() for warning in compiled.warnings] == []
