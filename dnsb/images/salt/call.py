"""Runs salt-call in a minion. It goes to the master for files, pillar and top data, as the daemon does."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from dnsb.core.model import Service
from dnsb.core.paths import TEMPLATES
from dnsb.core.problems import error
from dnsb.images.salt.errors import compile_error

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_WITH_MODULE = 'd=$(mktemp -d) && cat > "$d/dnsb.py" && salt-call -m "$d" "$@"; s=$?; rm -rf "$d"; exit $s'


def call(running: RunningLab, minion: Service, function: str, **arguments: Any) -> Any:
    """What a Salt function returns. Those named `dnsb.*` are in templates/salt/questions.py."""
    return call_with_log(running, minion, function, **arguments)[0]


def call_with_log(running: RunningLab, minion: Service, function: str, **arguments: Any) -> tuple[Any, str]:
    """The same, and the errors that Salt logged meanwhile."""
    words = ["--out=json", "--out-indent=-1", "--log-level=error", function]
    # Salt reads each value as YAML, so JSON keeps an SLS named `no` or `1.10` as text.
    words += [f"{name}={json.dumps(value)}" for name, value in arguments.items() if value is not None]
    if function.startswith("dnsb."):
        module = (TEMPLATES / "salt" / "questions.py").read_bytes()
        result = running.exec(minion.name, ["sh", "-c", _WITH_MODULE, "sh", *words], stdin=module)
    else:
        result = running.exec(minion.name, ["salt-call", *words])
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
