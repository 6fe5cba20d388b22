"""A test's results as the JUnit XML that CI systems read."""

from __future__ import annotations

import re
from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dnsb.report import remarks
from dnsb.report.recording import Recording

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def _text(text: str) -> str:
    """XML cannot hold most control characters, not even escaped, and commands do print them."""
    return _NOT_XML.sub(lambda match: ascii(match[0]).strip("'"), text)


def _say(parent: Element, lines: list[str]) -> None:
    if text := "\n".join(filter(None, lines)):
        SubElement(parent, "system-out").text = _text(text)


def junit(test: Recording) -> bytes:
    lab, results = test.name, test.results
    # GitLab keeps only the first case of a name.
    uses = Counter(result.name for result in results)
    totals = {
        "tests": str(len(results)),
        "failures": str(sum(not result.ok for result in results)),
        "errors": "0",
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", {"name": _text(lab), **totals})
    for result in results:
        name = result.name if uses[result.name] == 1 else f"{result.name} (check {result.number})"
        case = SubElement(suite, "testcase", classname=_text(f"{lab}.{result.kind}"), name=_text(name))
        case.set("time", f"{result.seconds:.3f}")
        if result.location:
            case.attrib.update(file=_text(result.location.file), line=str(result.location.line))
        if not result.ok:
            summary = " ".join(result.detail.split())[:200]
            SubElement(case, "failure", message=_text(summary)).text = _text(result.detail)
        _say(case, [remarks.marks(result), *remarks.skipped(result), *remarks.warnings(result)])
    _say(suite, test.remarks())
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"
