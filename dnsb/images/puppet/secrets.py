"""What a catalog marks as secret, with `Sensitive` or `show_diff => false`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from dnsb.core.secrets import SECRETS
from dnsb.core.values import listed

Resource = Mapping[str, Any]
_CONTENT = re.compile(r"content( of .*)?|value|line|changes")


def marked(resources: Collection[Resource]) -> Iterator[tuple[Resource, list[str]]]:
    """Each resource, with the names of its parameters that are not to be shown."""
    # A fragment has no `show_diff` of its own, and names its file in any of these ways.
    quiet_files = {
        name
        for resource in resources
        if resource["type"] == "Concat_file" and _is_quiet(values := resource.get("parameters", {}))
        for name in (resource["title"], values.get("path"), values.get("tag"))
        if isinstance(name, str)
    }
    for resource in resources:
        values, sensitive = resource.get("parameters", {}), resource.get("sensitive_parameters", ())
        targets = (*listed(values.get("target")), *listed(values.get("tag")))
        quiet = _is_quiet(values) or any(
            isinstance(target, str) and target in quiet_files for target in targets
        )
        yield resource, [key for key in values if key in sensitive or (quiet and _CONTENT.fullmatch(key))]


def _is_quiet(values: Mapping[str, Any]) -> bool:
    return values.get("show_diff", True) in (False, "false", "no", "md5")


def learn(resources: Collection[Resource], compile_log: Iterable[Mapping[str, Any]] = ()) -> None:
    """The log has what the compiler marked or decrypted, even where the code then unwrapped it."""
    SECRETS.add(entry["message"] for entry in compile_log if entry["level"] == "secret")
    for resource, names in marked(resources):
        values = resource.get("parameters", {})
        SECRETS.add_named(values)
        SECRETS.add(values[name] for name in names if isinstance(values[name], str))
