"""What manifests declare and use, by patterns: a guide for choices, and no parser of Puppet's language."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from dnsb.core.files import Tree

NAME = r"[a-z][a-z0-9_]*(?:::[a-z][a-z0-9_]*)*"
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_STRING_OR_COMMENT = re.compile(rf"(?s)({_STRING})|#[^\n]*|(?<!\S)/\*.*?\*/")
DEFINITION = re.compile(rf"(?m)^\s*(class|define)\s+(?:::)?({NAME})\s*")
_TOKEN = re.compile(rf"(?s){_STRING}|.")
_BRACE = re.compile(rf"(?s){_STRING}|[{{}}]")
_INCLUDED = re.compile(
    rf"""\b(?:(?:include|contain|require)[\s(\[]+|class\s*{{\s*)['"]?(?:::)?({NAME})(?![\w$(]|::)"""
)
_NAMESPACE = re.compile(r"(?<![\w:$/-])(?:::)?([A-Za-z]\w*)::[A-Za-z][\w:]*(?![\w:])")
_CALLED = re.compile(r"(?<![\w:$])([a-z]\w*)\s*[{(]")


class Definition(NamedTuple):
    """A class or a defined type. `required` are its parameters without a default."""

    kind: str
    name: str
    required: list[str]
    body: str


def bare(text: str) -> str:
    """Without comments. Each line keeps its number."""
    return _STRING_OR_COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)


def texts(tree: Tree, folder: str = "manifests/") -> Iterator[str]:
    for name, file in tree.items():
        if name.startswith(folder) and name.endswith(".pp"):
            yield bare(file.data.decode("utf-8", "replace"))


def definitions(text: str) -> Iterator[Definition]:
    starts = list(DEFINITION.finditer(text))
    for match, after in zip(starts, [*starts[1:], None], strict=False):
        parameters, body = _signature(text[match.end() : after.start() if after else None])
        required = [
            name[1] for parameter in parameters if (name := re.fullmatch(r"[^=$]*\$(\w+)\s*", parameter))
        ]
        yield Definition(match[1], match[2], required, body)


def _signature(text: str) -> tuple[list[str], str]:
    """Each parameter, without what it has in brackets and quotes; and the text after them."""
    if not text.startswith("("):
        return [], text
    parameters, depth = [""], 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth == 0:
            return parameters, text[token.end() :]
        if depth == 1 and token[0] == ",":
            parameters.append("")
        elif depth == 1 and len(token[0]) == 1:
            parameters[-1] += token[0]
    return [], text


def closing(text: str, start: int) -> int:
    """The offset behind the brace that closes one just before `start`."""
    depth = 1
    for token in _BRACE.finditer(text, start):
        depth += (token[0] == "{") - (token[0] == "}")
        if depth == 0:
            return token.end()
    return len(text)


def end_of_definition(text: str, start: int) -> int:
    """`start` is behind its name."""
    body = len(text) - len(_signature(text[start:])[1])
    return closing(text, text.find("{", body) + 1 or len(text))


def included(text: str) -> list[str]:
    """The classes that `text` declares by name, in its order."""
    return list(dict.fromkeys(_INCLUDED.findall(text)))


def modules_used(text: str) -> set[str]:
    """The modules whose classes, types or functions `text` names."""
    names = {name.partition("::")[0] for name in included(text)}
    return names | {name.lower() for name in _NAMESPACE.findall(re.sub(_STRING, "''", text))}


def called(text: str) -> set[str]:
    """The words that stand where an unqualified type or function would."""
    return set(_CALLED.findall(re.sub(_STRING, "''", text)))
