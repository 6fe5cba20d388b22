"""Calls a Salt function on a minion, and turns Salt's errors into dnsb's."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from dnsb.core.model import Service
from dnsb.core.problems import error
from dnsb.images.salt.errors import compile_error
from dnsb.images.salt.warm import salt_call

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab


def call(running: RunningLab, minion: Service, function: str, **arguments: Any) -> Any:
    """What a Salt function returns. Those named `dnsb.*` are in templates/salt/warm/extensions."""
    return call_with_log(running, minion, function, **arguments)[0]


def call_with_log(running: RunningLab, minion: Service, function: str, **arguments: Any) -> tuple[Any, str]:
    """The same, and the errors that Salt logged meanwhile."""
    # Salt reads each value as YAML, so JSON keeps an SLS named `no` or `1.10` as text.
    words = [f"{name}={json.dumps(value)}" for name, value in arguments.items() if value is not None]
    result = salt_call(running, minion, function, words)
    try:
        # A state or a renderer may have printed something first.
        answer = json.loads(result.stdout[result.stdout.rfind('\n{"local": ') + 1 :])["local"]
    except (ValueError, KeyError, TypeError):
        said = (result.stderr + result.stdout).strip()
        raise error(f"salt-call failed on '{minion.name}' with status {result.code}:\n{said}") from None
    # In place of data, Salt gives its errors as a list of strings, or as one.
    messages = [answer] if isinstance(answer, str) else answer
    if isinstance(messages, list) and messages and all(isinstance(message, str) for message in messages):
        raise compile_error(running, minion, messages)
    return answer, result.stderr
