"""What the manual lists is what the code has."""

import re
import runpy
from typing import get_args

import pytest

from dnsb.core import events
from dnsb.core.event_json import type_of
from dnsb.core.paths import PACKAGE, TEMPLATES
from tests.manual import DOCS, code_blocks


def test_the_generated_reference_is_up_to_date():
    pages = runpy.run_path(DOCS.parent / "scripts/reference.py")["pages"]()
    assert {path: path.read_text() for path in pages} == pages, "run 'make reference'"


@pytest.mark.parametrize(
    "kind", [kind for kind in get_args(events.Event) if kind is not events.InVariant], ids=type_of
)
def test_each_event_is_documented_with_its_fields(kind):
    row = re.search(rf"(?m)^\| `{type_of(kind)}` .*", (DOCS / "reference/events.md").read_text())[0]
    assert [field for field in kind._fields if f"`{field}`" not in row] == []


def test_troubleshooting_quotes_real_messages():
    source = "\n".join(path.read_text() for path in (*PACKAGE.rglob("*.py"), *TEMPLATES.rglob("*.j2")))
    messages = re.findall(r"(?m)^\| `([^`]+)`", (DOCS / "troubleshooting.md").read_text())
    pieces = [piece.strip() for message in messages for piece in message.split("…")]
    assert len(messages) > 20
    assert [piece for piece in pieces if piece not in source] == []


def test_the_first_lab_of_the_guide_to_subnets_is_valid(compile_text):
    compiled = compile_text(code_blocks("guides/subnets.md")["yaml"][0])
    assert (compiled.warnings, compiled.lab.services["desk"].ip) == ([], "192.168.1.20")


def test_the_lab_of_the_concepts_is_valid(compile_text):
    compiled = compile_text(code_blocks("concepts.md")["yaml"][0], {"states/top.sls": ""})
    assert (compiled.warnings, list(compiled.lab.services)) == ([], ["ns", "salt", "web-1", "web-2"])
