"""Names the cause when a file fails to load, or would be misread, for a reason that is hard to see."""

from __future__ import annotations

import re

import yaml

from dnsb.core import limits
from dnsb.core.problems import LabError, Pos, Problem, Problems, Source, error
from dnsb.core.values import Text

_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_SPACES = "\u00a0\u2002-\u200b\u202f\u2060\u3000\ufeff"
_LOOKALIKES = {
    f"[{_SPACES}]": ("a no-break or other special space", "replace it with an ordinary space"),
    "：": ("a full-width colon", "replace it with ':' and a space"),
    "，": ("a full-width comma", "replace it with ','"),
    "[“”‘’„]": ("a curly quote", "replace it with a straight quote"),
    "[–—]": ("a long dash", "replace it with '-'"),
}
# Where in a scalar without quotes a lookalike must have been meant as YAML's own punctuation.
_MISREAD = re.compile(
    rf"^([{_SPACES}])|([{_SPACES}])$|^[\w./-]+:([{_SPACES}])|^-([{_SPACES}])"
    r"|^([“‘„]).*[”’“]$|^[\w./*-]+(，)[\w./*-]|^([–—]) ",
    re.ASCII,
)
_KEY_WITH_WIDE_COLON = re.compile(r"[\w./-]+(：)", re.ASCII)


def _at(source: Source, line: int, column: int) -> Pos:
    return Pos(source, line, column, line, column + 1)


def _describe(character: str) -> tuple[str, str]:
    return next(words for pattern, words in _LOOKALIKES.items() if re.fullmatch(pattern, character))


def refuse_control_characters(source: Source) -> None:
    if match := _CONTROL.search(source.text):
        before = source.text[: match.start()]
        pos = _at(source, before.count("\n") + 1, len(before) - before.rfind("\n"))
        hint = "save the file with the encoding UTF-8" if match[0] == "\0" else "remove it"
        raise error(f"YAML does not allow the control character U+{ord(match[0]):04X}", pos, hint)


def check_scalar(text: Text, problems: Problems) -> None:
    if text.isascii() or text.pos is None:
        return
    match = _MISREAD.search(text)
    before = text.pos.source.line(text.pos.line)[: text.pos.column - 1]
    if match is None and not before.rstrip().endswith(":"):
        match = _KEY_WITH_WIDE_COLON.match(text)
    if match and match.lastindex:
        what, remedy = _describe(match[match.lastindex])
        hint = f"{remedy}; if you mean it, put straight quotes around the whole text"
        problems.error(
            f"this is {what}, which YAML reads as text", text.part(*match.span(match.lastindex)), hint
        )


def with_lookalike(problem: Problem) -> Problem:
    """The problem, with a word on what may be its cause: an odd space on its line, or a lookalike in it."""
    pos = problem.pos
    if pos is None or problem.severity != "error":
        return problem
    line = pos.source.line(pos.line).partition(" #")[0]
    end = pos.end_column - 1 if pos.end_line == pos.line else 0
    match = re.search(f"[{_SPACES}]", line) or re.compile("|".join(_LOOKALIKES)).search(
        line, pos.column - 1, end
    )
    if match is None:
        return problem
    what, remedy = _describe(match[0])
    if what in problem.message:
        return problem
    return problem._replace(hint=f"column {match.end()} holds {what}; {remedy}")


def syntax_error(source: Source, failure: yaml.MarkedYAMLError) -> LabError:
    mark = failure.problem_mark or failure.context_mark
    line, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
    opened = failure.context_mark
    problem = failure.problem or "the YAML is malformed"
    # The parser often notices a line late, so the line before is searched too.
    earlier = next((n for n in range(line - 1, 0, -1) if source.line(n).strip()[:1] not in ("", "#")), line)
    for number in (line, earlier):
        text = source.line(number).partition(" #")[0]
        if tab := re.match(r" *(\t)", text):
            pos = _at(source, number, tab.end())
            return error("this line is indented with a tab, which YAML forbids", pos, "indent with spaces")
        if match := re.search("|".join(_LOOKALIKES), text):
            what, remedy = _describe(match[0])
            return error(f"invalid YAML: this is {what}", _at(source, number, match.end()), remedy)
    hint = None
    if "nesting depth" in problem:
        # The parser reads ahead, so on one line it meets its own limit before dnsb's is checked.
        return error(
            f"values are nested deeper than the limit of {limits.NESTING}", _at(source, line, column)
        )
    if source.line(line).startswith("```"):
        hint = "this is Markdown's code fence; remove it"
    elif "${" in source.line(line) and "flow" in (failure.context or ""):
        hint = "inside {...} and [...], put quotes around text that holds ${...}"
    elif "mapping values" in problem:
        hint = "check the indentation, and put quotes around text that holds ': '"
    elif opened and re.search("quoted|flow|simple key", failure.context or ""):
        line, column = opened.line + 1, opened.column + 1
        problem = f"{problem} {failure.context}"
    elif "expected key" in problem or "block end" in problem:
        hint = "check that this line is indented like its neighbours"
    return error(f"invalid YAML: {problem}", _at(source, line, column), hint)
