"""Builders for a subset of JSON Schema, and the check of a lab's values against it.

One description serves both editors (`dnsb schema`) and validation. It is checked here, not by a JSON
Schema library, because a lab's scalars are untyped text and each error must point at a line.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from dnsb.core.problems import Problems, position, suggest
from dnsb.core.values import BOOLEANS, Map, Seq, Text

Schema = dict[str, Any]
_SCALAR = ["string", "number", "boolean"]
_SHAPES = {"object": "a mapping", "array": "a list"}
# Editors see a variable, or `yes`, as a string.
_VARIABLE = r"\$[{<]"


def _schema(description: str, **rest: Any) -> Schema:
    return {"description": description, **rest} if description else rest


def anything(description: str = "") -> Schema:
    return _schema(description)


def text(description: str = "", *, pattern: str = "", means: str = "") -> Schema:
    """A scalar. With `pattern` it must match in full, and `means` says in words what that takes."""
    if not pattern:
        return _schema(description, type=_SCALAR)
    return _schema(description, type=_SCALAR, pattern=f"^(?:{pattern})$|{_VARIABLE}", x_rule=[pattern, means])


def choice(values: Sequence[str], description: str = "") -> Schema:
    either = [{"enum": list(values)}, {"type": "string", "pattern": _VARIABLE}]
    return _schema(description, type=_SCALAR, anyOf=either, x_choices=list(values))


def boolean(description: str = "") -> Schema:
    words = "|".join(form for word in BOOLEANS for form in (word, word.title(), word.upper()))
    rule = [f"(?i:{'|'.join(BOOLEANS)})", "true or false"]
    return _schema(description, type=["boolean", "string"], pattern=f"^({words})$|{_VARIABLE}", x_rule=rule)


def integer(description: str = "", *, minimum: int = 0, maximum: int = 2**31 - 1) -> Schema:
    return _schema(
        description,
        type=["integer", "string"],
        pattern=f"^-?[0-9]+$|{_VARIABLE}",
        minimum=minimum,
        maximum=maximum,
    )


def list_of(item: Schema, description: str = "") -> Schema:
    return _schema(description, type=["array", "null"], items=item)


def map_of(value: Schema, description: str = "", *, empty: bool = False) -> Schema:
    """A mapping with any keys. With `empty`, a key may have no value."""
    if empty:
        value = {**value, "type": [*value["type"], "null"]}
    return _schema(description, type=["object", "null"], additionalProperties=value)


def record(
    keys: dict[str, Schema], description: str = "", *, required: Sequence[str] = (), closed: bool = True
) -> Schema:
    """A mapping with known keys. Any of them may be left empty, which counts as absent."""
    return _schema(
        description,
        type=["object", "null"],
        properties=keys,
        required=list(required),
        additionalProperties=not closed,
    )


def either(*forms: Schema, description: str = "") -> Schema:
    """One of several forms, told apart by shape: at most one scalar, one list and one mapping."""
    return _schema(description, anyOf=list(forms))


def one_or_list(item: Schema, description: str = "") -> Schema:
    return either(item, list_of(item), description=description)


def _shapes(schema: Schema) -> list[str]:
    if "type" not in schema:
        return [shape for form in schema.get("anyOf", ()) for shape in _shapes(form)]
    return [_SHAPES.get(schema["type"][0], "a single value")]


def shape(value: object) -> str:
    if isinstance(value, dict):
        return "a mapping"
    return "a list" if isinstance(value, list) else "empty" if value is None else "a single value"


def conform(value: Any, schema: Schema, name: str, problems: Problems, at: object = None) -> bool:
    """Whether `value`, known to the user as `name`, fits `schema`. Each departure is reported.

    A scalar that still holds a variable passes: it is checked again once that is filled in.
    """
    before = problems.errors
    _conform(value, schema, name, problems, at)
    return problems.errors == before


def _conform(value: Any, schema: Schema, name: str, problems: Problems, at: object) -> None:
    shapes = _shapes(schema)
    if not shapes:
        return
    actual = shape(value)
    if actual not in shapes:
        if value is not None or ("a single value" in shapes and "null" not in schema.get("type", ())):
            wanted = " or ".join(dict.fromkeys(shapes))
            where = value if isinstance(value, Text) or position(at) is None else at
            problems.error(
                f"'{name}' must be {wanted}, but it is {actual}", where, _shape_hint(value, shapes)
            )
    elif "type" not in schema:
        _conform(value, next(form for form in schema["anyOf"] if actual in _shapes(form)), name, problems, at)
    elif isinstance(value, Map):
        _conform_map(value, schema, name, problems, at)
    elif isinstance(value, Seq):
        for index, item in enumerate(value):
            _conform(item, schema["items"], f"{name}[{index}]", problems, item or value)
    elif type(value) is not Text or "$" not in value or not re.search(_VARIABLE, value):
        _conform_scalar(value, schema, name, problems)


def _shape_hint(value: object, shapes: list[str]) -> str | None:
    if isinstance(value, str) and "a mapping" in shapes and ":" in value:
        return "a key needs a space after its colon"
    if isinstance(value, dict) and "a single value" in shapes:
        return "put quotes around text that holds ': '"
    return None


def _conform_map(value: Map, schema: Schema, name: str, problems: Problems, at: object) -> None:
    known = schema.get("properties", {})
    others = schema["additionalProperties"]
    for key, item in value.items() if known or others != {} else ():
        inner = known.get(key, others)
        if inner is False:
            problems.error(f"unknown key '{key}' in '{name}'", key, suggest(key, known))
        elif inner is not True and (item is not None or key not in known):
            _conform(item, inner, f"{name}.{key}" if name else key, problems, key)
    for key in schema.get("required", ()):
        if value.get(key) is None:
            problems.error(f"'{name}' needs the key '{key}'", at if position(at) else value)


def _conform_scalar(value: str, schema: Schema, name: str, problems: Problems) -> None:
    if "x_rule" in schema:
        pattern, means = schema["x_rule"]
        if not re.fullmatch(pattern, value):
            problems.error(f"'{name}' must be {means}, not {str(value)!r}", value)
    elif "x_choices" in schema:
        if value not in schema["x_choices"]:
            problems.error(f"'{name}' cannot be {str(value)!r}", value, suggest(value, schema["x_choices"]))
    elif "minimum" in schema:
        low, high = schema["minimum"], schema["maximum"]
        if not re.fullmatch(r"-?[0-9]{1,18}", value) or not low <= int(value) <= high:
            problems.error(f"'{name}' must be a whole number from {low} to {high}, not {str(value)!r}", value)


def for_editors(schema: Any) -> Any:
    """`schema` as standard JSON Schema: without the `x_` notes, and with every optional key nullable."""
    if isinstance(schema, list):
        return [for_editors(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = {key: for_editors(item) for key, item in schema.items() if not key.startswith("x_")}
    for key, inner in schema.get("properties", {}).items():
        form = result["properties"][key] = for_editors(inner)
        if key not in schema.get("required", ()):
            if "type" in form and "null" not in form["type"]:
                form["type"] = [*form["type"], "null"]
            if "anyOf" in form:
                form["anyOf"] = [*form["anyOf"], {"type": "null"}]
    return result
