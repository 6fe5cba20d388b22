"""The JSON form of events, as `--events` and `dnsb ui` give it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, get_args, get_origin, get_type_hints

from dnsb.core.events import Event, InVariant, VariantResult


def type_of(kind: type[Event]) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", kind.__name__).lower()


def as_data(value: Any) -> Any:
    """An event, or a part of one, as JSON holds it."""
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: as_data(item) for key, item in value.items()}
    return list(map(as_data, value)) if isinstance(value, list | tuple) else value


def event_as_data(event: Event) -> dict[str, Any]:
    """As a line of `--events` has it."""
    head = {"type": "", "time": datetime.now(UTC).isoformat(timespec="milliseconds")}
    if isinstance(event, InVariant):
        head["variant"], event = event
    return {**head, "type": type_of(type(event)), **as_data(event)}


def event_from_data(data: Mapping[str, Any]) -> Event:
    def typed(value: Any, hint: Any) -> Any:
        if isinstance(value, list):
            return [typed(item, get_args(hint)[0]) for item in value]
        kind = hint if get_origin(hint) is None else get_args(hint)[0]
        if isinstance(value, dict) and hasattr(kind, "_fields"):
            return kind(**{name: typed(value[name], part) for name, part in get_type_hints(kind).items()})
        return value

    kind = next(kind for kind in get_args(Event) if type_of(kind) == data["type"])
    event: Event = typed(data, kind)
    return InVariant(data["variant"], event) if "variant" in data and kind is not VariantResult else event
