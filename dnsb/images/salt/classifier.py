"""Finds a broken classifier. Salt only logs one, and goes on as if it had named no states."""

from __future__ import annotations

import shlex
from textwrap import indent
from typing import TYPE_CHECKING, Any

import yaml

from dnsb.core.model import Service
from dnsb.core.problems import LabError, error
from dnsb.images.salt.errors import file_server
from dnsb.images.salt.options import minion_id
from dnsb.images.salt.settings import classifier_command

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_SECONDS = 30
_MOST_SHOWN = 4000


def check_classifier(running: RunningLab, minion: Service) -> None:
    """Calls the classifier where and as Salt does. Raises, with its output, if Salt could not use that."""
    server = file_server(running, minion)
    command = classifier_command(server)
    if command is None:
        return
    node = minion_id(minion)
    result = running.exec(server.name, ["timeout", str(_SECONDS), *_words(command), node])
    if failure := classifier_error(server, node, result.code, result.stdout, result.stderr):
        raise failure


def classifier_error(
    server: Service, node: str | None, code: int, stdout: str, stderr: str
) -> LabError | None:
    """What is wrong with one run of it. `node` is the id that the message is to name."""
    if code == 124:
        fault = f"did not finish in {_SECONDS} seconds"
    else:
        fault = f"exited with status {code}" if code else answer_fault(stdout)
    if not fault:
        return None
    shown = [
        f"{name}:\n{indent(text.rstrip()[-_MOST_SHOWN:], '  ')}"
        for name, text in {"stdout": stdout, "stderr": stderr}.items()
        if text.strip()
    ]
    hint = None if code or stdout.strip() else "print 'classes: []' for a node with no classes"
    about = f", asked about '{node}'," if node else ""
    return error("\n".join([f"the classifier on '{server.name}'{about} {fault}", *shown]), hint=hint)


def _words(command: str) -> list[str]:
    """The command line as `ext_nodes` makes it. It quotes each word, though no shell takes the quotes off."""
    try:
        return [shlex.quote(word) for word in shlex.split(command)]
    except ValueError as failure:
        raise error(f"Salt cannot split the classifier command {command!r}: {failure}") from None


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, as Salt's loader does."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"repeated key '{key.value}'", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def answer_fault(output: str) -> str:
    """What is wrong with a classifier's output, or ""."""
    try:
        answer = yaml.load(output, _Loader)
    except yaml.MarkedYAMLError as failure:
        line = f" on line {failure.problem_mark.line + 1}" if failure.problem_mark else ""
        return f"printed bad YAML: {failure.problem}{line}"
    except (yaml.YAMLError, ValueError, RecursionError) as failure:
        return f"printed bad YAML: {failure}"
    if answer is None:
        return "printed nothing"
    if not isinstance(answer, dict):
        return "printed YAML that is not a mapping"
    classes = answer.get("classes")
    if classes is None:
        return ""
    if not isinstance(classes, list | dict):
        return "printed 'classes' that is neither a list nor a mapping"
    if not all(isinstance(name, str) for name in classes):
        return "printed a class that is not a name"
    if not isinstance(answer.get("environment", ""), str):
        return "printed an 'environment' that is not a name"
    return ""
