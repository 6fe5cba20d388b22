"""A test's results as the JUnit XML that CI systems read."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dnsb.core.events import Case, CheckResult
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
    root = Element("testsuites")
    for part in test.parts:
        suite = SubElement(root, "testsuite", name=_text(part.variant or part.name))
        _fill(suite, part)
        _count(suite, part.results)
    _count(root, [result for part in test.parts for result in part.results])
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _fill(suite: Element, test: Recording) -> None:
    # GitLab keeps only the first test case of a name.
    uses = Counter(result.name for result in test.results)
    for result in test.results:
        name = result.name if uses[result.name] == 1 else f"{result.name} (check {result.number})"
        group = f"{test.variant or test.name}.{result.kind}"
        if result.compiles:
            _add_compiles(suite, f"{group}.{result.number}", result)
            # Its cases stand for it, unless it has failed for a reason of its own, as by --strict.
            if result.ok == all(each.ok for each in result.compiles):
                continue
        element = _test_case(suite, group, name, result.seconds)
        if result.location:
            element.attrib.update(file=_text(result.location.file), line=str(result.location.line))
        if not result.ok:
            _explain(element, "failure", result.account)
        _say(element, [remarks.marks(result), *remarks.skipped(result), *remarks.warnings(result)])
        _add_cases(suite, f"{group}.{result.number}", result.cases)
    _say(suite, test.remarks())


def _add_compiles(suite: Element, group: str, result: CheckResult) -> None:
    for case, compiled in zip(remarks.all_cases(result), result.compiles, strict=True):
        _say(_add_case(suite, group, case.name, case), [f"warning: {text}" for text in compiled.warnings])


def _add_cases(suite: Element, group: str, cases: Sequence[Case]) -> None:
    uses: Counter[tuple[str, str]] = Counter()
    for case in cases:
        uses[case.node, case.name] += 1
        name = case.name if (number := uses[case.node, case.name]) == 1 else f"{case.name} ({number})"
        _add_case(suite, group, name, case)


def _add_case(suite: Element, group: str, name: str, case: Case) -> Element:
    element = _test_case(suite, f"{group}.{case.node}", name, case.seconds)
    place = zip(("file", "line"), remarks.file_and_line(case), strict=True)
    element.attrib.update({key: _text(str(value)) for key, value in place if value})
    if case.status != "passed":
        detail = f"not run: {case.detail}" if case.status == "not run" else case.detail
        _explain(element, "skipped" if case.ok else "failure", detail)
    return element


def _test_case(suite: Element, group: str, name: str, seconds: float) -> Element:
    return SubElement(suite, "testcase", classname=_text(group), name=_text(name), time=f"{seconds:.3f}")


def _explain(test_case: Element, tag: str, detail: str) -> None:
    SubElement(test_case, tag, message=_text(" ".join(detail.split())[:200])).text = _text(detail)


def _count(parent: Element, results: Sequence[CheckResult]) -> None:
    for key, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")):
        parent.set(key, str(len(list(parent.iter(tag)))))
    parent.attrib.update(errors="0", time=f"{sum(result.seconds for result in results):.3f}")
