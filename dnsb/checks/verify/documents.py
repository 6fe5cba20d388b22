"""What dnsb itself reads of an inspec.yml or a goss file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dnsb.core.problems import Pos, Source, error, suggest

_GOSS_TYPES = (
    *("addr", "command", "dns", "file", "gossfile", "group", "http", "interface", "kernel-param"),
    *("matching", "mount", "package", "port", "process", "service", "user"),
)
_INCLUDES = re.compile(r"^gossfile:(.*(?:\n[ \t].*)*)", re.M)


def dependencies(source: Source) -> Iterator[tuple[str, str | None, Pos]]:
    """Those of a profile: the name, the path if it is local, and where it is written."""
    import yaml

    def pos(mark: Any) -> Pos:
        return Pos(source, mark.line + 1, mark.column + 1) if mark else Pos(source, 1, 1)

    def entries(node: Any, what: str) -> dict[str, Any]:
        if not isinstance(node, yaml.MappingNode):
            raise error(f"{what} must be a mapping", pos(node and node.start_mark))
        return {str(key.value): value for key, value in node.value}

    try:
        # InSpec fills in ERB first. The runner does so too.
        top = yaml.compose(re.sub(r"<%(=?).*?%>", lambda tag: tag[1] and "erb", source.text))
    except yaml.YAMLError as failure:
        problem = getattr(failure, "problem", None) or failure
        raise error(f"this is not YAML: {problem}", pos(getattr(failure, "problem_mark", None))) from None
    depends = entries(top, "a profile's inspec.yml").get("depends")
    if depends is None or not depends.value:
        return
    if not isinstance(depends, yaml.SequenceNode):
        raise error("'depends' must be a list", pos(depends.start_mark))
    for item in depends.value:
        keys = {key: str(node.value) for key, node in entries(item, "a dependency").items()}
        name = keys.get("name") or ("" if "path" in keys else next(iter(keys.values()), ""))
        yield name, keys.get("path"), pos(item.start_mark)


def first_gossfiles(sources: Sequence[Source]) -> Iterator[Path]:
    """The goss files among these, but for those that another includes."""
    gossfiles = {source.path: source.text for source in sources if source.path and _is_gossfile(source)}
    sections = ((path, _INCLUDES.search(text)) for path, text in gossfiles.items())
    included = [
        os.path.normpath(path.parent / name)
        for path, section in sections
        for name in re.findall(r"[\w./*?-]+", section[1] if section else "")
    ]
    return (path for path in gossfiles if not any(map(path.match, included)))


def _is_gossfile(source: Source) -> bool:
    """It may be a template, so it is not parsed."""
    if source.text.lstrip().startswith("{") and not source.text.lstrip().startswith("{{"):
        return any(f'"{kind}"' in source.text for kind in _GOSS_TYPES)
    keys = list(re.finditer(r"^[\"']?([\w-]+)[\"']?\s*:", source.text, re.M))
    if not any(key[1] in _GOSS_TYPES for key in keys):
        return False
    for key in keys:
        # goss itself passes over what it does not know. A key with an anchor is there to be referred to.
        if key[1] not in _GOSS_TYPES and not re.match(r" *&", source.text[key.end() :]):
            at = Pos(source, source.text.count("\n", 0, key.start()) + 1, 1)
            raise error(f"goss has no kind of test named '{key[1]}'", at, suggest(key[1], _GOSS_TYPES))
    return True


def goss_line(text: str, kind: str, subject: str, attribute: str) -> int | None:
    """Where a test is written: at its attribute, or else at its subject."""
    start, line = 0, None
    for word in (kind, subject, attribute):
        if not (match := re.compile(rf"(?<![^\s{{,])[\"']?{re.escape(word)}[\"']?\s*:").search(text, start)):
            break
        start = match.end()
        line = None if word is kind else text.count("\n", 0, start) + 1
    return line
