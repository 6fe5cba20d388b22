"""The external node classifier, which Salt and Puppet share: the user's executable, or a rule table."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb.core import schema
from dnsb.core.files import File, Tree
from dnsb.core.problems import error
from dnsb.core.values import Map, Text, listed
from dnsb.core.yaml_writer import dump

if TYPE_CHECKING:
    from dnsb.context import Context
    from dnsb.images.base import Software

_CLASS = schema.text("A Salt SLS or a Puppet class.")
_PARAMETERS = schema.map_of(schema.anything())
CLASSES = schema.either(
    _CLASS,
    schema.list_of(_CLASS),
    schema.map_of(_PARAMETERS),
    description="A list of classes, or a mapping from class to its parameters.",
)
_ANSWER = schema.record(
    {
        "classes": CLASSES,
        "environment": schema.text("The environment that the node is put in."),
        "parameters": schema.map_of(schema.anything(), "Top-scope variables for Puppet. Salt ignores them."),
    }
)
SCHEMA = schema.either(
    schema.text(),
    schema.map_of(schema.either(_CLASS, schema.list_of(_CLASS), _ANSWER)),
    description="The external node classifier: the path of an executable that takes a node's id and prints "
    "YAML, or a table from glob to classes in which the first match wins.",
)
_WILDCARD = re.compile(r"([*?]|\[!?[A-Za-z0-9_.-]+\])")
# Reads the lab's values as the software would read them.
_Data = Callable[[Any], Any]


class Classifier(NamedTuple):
    """`files` are by path in the container. `command` is a path, to be called with the node's id."""

    files: Tree
    command: str


def install(value: Text | Map, folder: str, software: Software, context: Context, data: _Data) -> Classifier:
    """The classifier as a live file in `folder`, which must lie in one of the container's `folders`.

    The command is the same for any value, so that a change of classifier restarts nothing.
    """
    program = (
        _table(value, software, context, data) if isinstance(value, dict) else _executable(value, context)
    )
    return Classifier({command(folder): File(program, 0o755, "live")}, command(folder))


def command(folder: str) -> str:
    return f"{folder}/classify"


def environments(value: Text | Map | None) -> list[Text]:
    """The environments that a table names."""
    answers = value.values() if isinstance(value, dict) else ()
    return [rule["environment"] for rule in answers if isinstance(rule, dict) and rule.get("environment")]


def gives_nothing(value: Text | Map | None, node: str) -> bool:
    """Whether a table has a rule for the node that lists no class, as `[]`."""
    rules = value.items() if isinstance(value, dict) else ()
    rule = next((rule for glob, rule in rules if fnmatchcase(node, glob)), None)
    return (rule.get("classes") if isinstance(rule, dict) else rule) in ([], {})


def _executable(name: Text, context: Context) -> bytes:
    program = context.inputs.code_file(context.inputs.locate(name), name).data
    if not program.startswith((b"#!", b"\x7fELF")):
        hint = "start it with a line such as '#!/bin/sh'"
        raise error(f"the classifier '{name}' is neither a script nor a Linux program", name, hint)
    return program


def _table(table: Map, software: Software, context: Context, data: _Data) -> bytes:
    globs = list(table)
    if "*" in globs[:-1]:
        dead = globs[globs.index("*") + 1]
        hint = "the first match wins, so put '*' last"
        context.problems.warn(f"the classifier rule '{dead}' is never reached", dead, hint)
    rules = [(_pattern(glob), dump(_answer(rule, data))) for glob, rule in table.items()]
    return software.template("common/classifier.sh.j2", rules=rules).encode()


def _pattern(glob: str) -> str:
    """The glob as a pattern for sh's `case`: all but its wildcards is quoted."""
    pieces = _WILDCARD.split(glob)
    # The empty quotes keep a node named `esac` from ending the statement.
    return "''" + "".join(shlex.quote(p) if i % 2 == 0 and p else p for i, p in enumerate(pieces))


def _answer(rule: Any, data: _Data) -> dict[str, Any]:
    given = rule if isinstance(rule, dict) else {"classes": rule}
    classes = given.get("classes")
    answer = {"classes": data(classes) if isinstance(classes, dict) else list(map(str, listed(classes)))}
    if given.get("environment"):
        answer["environment"] = str(given["environment"])
    if given.get("parameters"):
        answer["parameters"] = data(given["parameters"])
    return answer
