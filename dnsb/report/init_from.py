"""A new lab for code that the user already has. Each software is asked whether the folder is its own."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dnsb import images
from dnsb.core import yaml_writer
from dnsb.core.inputs import display
from dnsb.core.problems import error
from dnsb.interfaces.proposal import Existing, OnePerLine, Proposal, VariableText
from dnsb.output import atomic
from dnsb.report.starter import LAB_FILE, lab_name

_MOST_LINES = 20
_WIDTH = 110
_ANY_DEPTH = 99
_SECTIONS = ("matrix", "images", "builds", "checks")


def write_lab_for(existing: Existing) -> Proposal:
    """Writes the lab file, and nothing else."""
    path = existing.home / LAB_FILE
    if not existing.folder.is_dir():
        what = "is not a folder" if existing.folder.exists() else "does not exist"
        raise error(f"'{display(existing.folder)}' {what}", hint="name the folder that holds the code")
    if os.path.lexists(path):
        hint = "move it away, or run this in another folder"
        raise error(f"'{display(path)}' exists already, so nothing was written", hint=hint)
    proposal = _proposal(existing)
    head = {"name": lab_name(existing.folder, "my"), "inet": str(existing.inet), "isolated": True}
    atomic.write_new(str(path), lab_text(head | _escaped(proposal.lab), proposal).encode(), 0o644)
    return proposal


def _proposal(existing: Existing) -> Proposal:
    # An agent's code may hold the config of a server that it sets up, often as a template.
    answers = _offers(existing, agents=True) or _offers(existing, agents=False)
    # One without a service only names the files that no software reads.
    offers = [answer for answer in answers if "builds" in answer.lab or not answer.omitted]
    unused = [sentence for answer in answers if answer not in offers for sentence in answer.omitted]
    shown = display(existing.folder)
    if not offers:
        known = [kind for software in images.working().values() for kind in software.recognises]
        message = "; ".join([f"'{shown}' holds no code that dnsb recognises", *unused])
        raise error(message, hint=f"it knows {'; '.join(known)}")
    first, *others = offers
    first.omitted += unused
    if existing.suite is not None and first.suite is None:
        raise error(f"'{shown}' is {first.kind} with no test suites", hint="leave out --suite")
    if existing.all_platforms and not first.variants:
        raise error(f"'{shown}' is {first.kind} that names no platforms", hint="leave out --all-platforms")
    if existing.fetch and not first.fetches:
        first.found.append("nothing that --fetch could download")
    first.guessed += (f"it also looks like {other.kind}, which this lab leaves out" for other in others)
    return first


def _offers(existing: Existing, *, agents: bool) -> list[Proposal]:
    offers: list[Proposal] = []
    for name, software in images.working().items():
        if bool(software.agent) == agents:
            with images.SOFTWARE.naming_package(name):
                offers += filter(None, [software.propose(existing)])
    return offers


def _escaped(value: Any) -> Any:
    if isinstance(value, Mapping):
        escaped = {_escaped(key): _escaped(item) for key, item in value.items()}
        return OnePerLine(escaped) if isinstance(value, OnePerLine) else escaped
    if isinstance(value, list | tuple):
        return [_escaped(item) for item in value]
    if isinstance(value, str) and not isinstance(value, VariableText):
        return value.replace("${", "$${").replace("$<", "$$<")
    return value


def lab_text(lab: Mapping[str, Any], proposal: Proposal) -> str:
    """As roomy as fits the limit of lines. Each variant, check and listed node gets its own lines."""
    layouts = [(3, False), (2, True), (2, False), (1, False), (0, False)]
    is_long = "matrix" in lab or _has_listing(lab)
    for depth, wrap in [(_ANY_DEPTH, False)] if proposal.roomy else layouts[: 1 if is_long else None]:
        blocks = [
            list(_matrix_lines(value, depth) if key == "matrix" else _lines(key, value, "", depth, wrap))
            for key, value in lab.items()
        ]
        if sum(map(len, blocks)) + sum(key in _SECTIONS for key in lab) <= _MOST_LINES:
            break
    notes = [f"A lab for {proposal.kind}. Run it with: dnsb test {LAB_FILE}"]
    notes += [f"Granted: {text}" for text in proposal.granted]
    notes += [f"Missing: {text}" for text in dict.fromkeys(proposal.missing)]
    comments = [f"# {line}".rstrip() for note in notes for line in note.splitlines()]
    body = [
        line for key, block in zip(lab, blocks, strict=True) for line in [*[""] * (key in _SECTIONS), *block]
    ]
    return "\n".join([*comments, *body]) + "\n"


def _has_listing(value: Any) -> bool:
    return isinstance(value, OnePerLine) or (
        isinstance(value, dict) and any(map(_has_listing, value.values()))
    )


def _matrix_lines(rows: Sequence[dict[str, Any]], depth: int) -> Iterator[str]:
    """A variant that is long, and much like an earlier one, merges that one and says only what differs."""
    whole: list[int] = []
    models: dict[int, int] = {}
    for number, row in enumerate(rows):
        model = min(whole, key=lambda each: len(yaml_writer.flow(_changes(rows[each], row))), default=None)
        size = len(yaml_writer.flow(row))
        if model is not None and size > _WIDTH - 4 > len(yaml_writer.flow(_changes(rows[model], row))):
            models[number] = model
        else:
            whole.append(number)
    yield "matrix:"
    for number, row in enumerate(rows):
        anchor = f" &v{number + 1}" if number in models.values() else ""
        if number in models:
            changes = yaml_writer.flow(_changes(rows[models[number]], row))
            yield f"  - {{<<: *v{models[number] + 1}, {changes[1:]}"
        elif len(line := f"  -{anchor} {yaml_writer.flow(row)}") <= _WIDTH:
            yield line
        else:
            first, *rest = (line for key, value in row.items() for line in _lines(key, value, "    ", depth))
            yield from [f"  -{anchor}", first] if anchor else [f"  - {first.lstrip()}"]
            yield from rest


def _changes(model: Mapping[str, Any], row: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if repr(model[key]) != repr(value)}


def _lines(key: str, value: Any, indent: str, depth: int, wrap: bool = False) -> Iterator[str]:
    """Below `depth`, a value is in flow style. With `wrap`, a long mapping there goes on in more lines."""
    lead = f"{indent}{yaml_writer.flow(key)}:"
    whole = f"{lead} {yaml_writer.flow(value)}"
    if isinstance(value, OnePerLine):
        yield lead
        yield from (line for name, item in value.items() for line in _lines(name, item, indent + "  ", 0))
        return
    fits = len(whole) <= _WIDTH and (indent or key not in _SECTIONS) and not _has_listing(value)
    if depth > 3 and "\\n" in whole:
        if isinstance(value, str):
            yield from (
                indent + line for line in yaml_writer.dump({key: value}).removesuffix("\n").split("\n")
            )
            return
        fits = False
    if wrap and not (fits or depth) and isinstance(value, dict):
        line, *pairs = (yaml_writer.flow({name: item})[1:-1] for name, item in value.items())
        line = f"{lead} {{{line}"
        for pair in pairs:
            if len(line) + len(pair) + 3 > _WIDTH:
                yield f"{line},"
                line = " " * (len(lead) + 2) + pair
            else:
                line += f", {pair}"
        yield line + "}"
        return
    if fits or not depth or not value or not isinstance(value, dict | list):
        yield whole
        return
    yield lead
    if isinstance(value, list):
        yield from (f"{indent}  - {yaml_writer.flow(item)}" for item in value)
    else:
        for name, item in value.items():
            yield from _lines(name, item, indent + "  ", depth - 1, wrap)
