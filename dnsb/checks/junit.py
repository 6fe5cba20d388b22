"""Verdicts as the JUnit XML that CI systems read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dnsb.checks.runner import Verdict

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def _text(text: str) -> str:
    """XML cannot hold most control characters, not even escaped, and commands do print them."""
    return _NOT_XML.sub(lambda found: ascii(found[0]).strip("'"), text)


def junit(lab: str, verdicts: Sequence[Verdict]) -> bytes:
    totals = {
        "tests": str(len(verdicts)),
        "failures": str(sum(not verdict.ok for verdict in verdicts)),
        "errors": "0",
        "time": f"{sum(verdict.seconds for verdict in verdicts):.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", {"name": _text(lab), **totals})
    for verdict in verdicts:
        case = SubElement(
            suite, "testcase", classname=_text(f"{lab}.{verdict.kind}"), name=_text(verdict.name)
        )
        case.set("time", f"{verdict.seconds:.3f}")
        if verdict.pos:
            case.attrib.update(file=_text(verdict.pos.source.name), line=str(verdict.pos.line))
        if not verdict.ok:
            summary = " ".join(verdict.detail.split())[:200]
            SubElement(case, "failure", message=_text(summary)).text = _text(verdict.detail)
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"
