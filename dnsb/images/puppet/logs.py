"""The warnings and errors that a compiler or an agent logged, each at the user's own file and line."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from dnsb.images.puppet.code import Code
from dnsb.images.puppet.errors import users_paths

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

# `level`, `message`, and `places`: each a FILE:LINE, from the innermost call outwards.
Entry = Mapping[str, Any]
ERRORS = ("err", "alert", "emerg", "crit")

_FILE = re.compile(r"\s*\(file: ([^\n]+?)(?:, line: (\d+))?(?:, column: \d+)?\)$")
# The line of Ruby that gave a deprecation.
_LOCATION = re.compile(r"\s*\(location: ([^\n]+?:\d+):in .*\)$")
_NO_PLACE = re.compile(r"\s*\((file & line not available|file: unknown, line: unknown)\)$")
_NOT_THE_USERS = re.compile(
    # These follow from a failure, which is reported itself.
    r"Skipping (because|resources in class because)|Not using cache on failed"
    # Facter's, on any node that is a container with systemd.
    r"|Container runtime, '\w+', is unsupported"
)


def pass_on_warnings(running: RunningLab, node: str, entries: Iterable[Entry], code: Code) -> None:
    warnings = (entry for entry in entries if entry["level"] == "warning")
    for message, place in dict.fromkeys(located(entry, code) for entry in warnings):
        if not _NOT_THE_USERS.match(message):
            running.warn(node, message, place)


def error_lines(entries: Iterable[Entry], code: Code) -> list[str]:
    errors = dict.fromkeys(located(entry, code) for entry in entries if entry["level"] in ERRORS)
    return [f"logged error{f' ({place})' if place else ''}: {message}" for message, place in errors]


def located(entry: Entry, code: Code) -> tuple[str, str]:
    """The message, and the nearest place in the user's folders; else the nearest of all."""
    message, places = _NO_PLACE.sub("", entry["message"].strip()), list(entry["places"])
    if match := _FILE.search(message):
        places.insert(0, ":".join(filter(None, match.groups())))
    elif match := _LOCATION.search(message):
        places.append(match[1])
    message = message[: match.start()] if match else message
    # An agent's line about a resource does not name it.
    if resource := re.search(r"/([A-Z][\w:]*\[[^]]*\])(/\w+)?$", entry.get("source", "")):
        message = f"{resource[1]}: {message}"
    users = [known for place in places if (known := users_paths(place, code)) != place]
    return users_paths(message, code), next(iter(users or places), "")
