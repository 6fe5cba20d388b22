"""Which kind each entry of `checks:` is of, and whether it is sound."""

from __future__ import annotations

from dnsb.core import plugins
from dnsb.core.model import Lab
from dnsb.core.problems import LabError, Problems, error, suggest
from dnsb.core.schema import Schema, conform, one_or_list, record, text
from dnsb.core.values import Map
from dnsb.interfaces.check import CheckKind

KINDS: plugins.PluginTable[CheckKind] = plugins.CHECKS

SECONDS = r"[0-9]{1,6}(\.[0-9]+)?"

COMMON_KEYS = {
    "name": text("What reports call this check."),
    "variant": one_or_list(text(), "The variants that have this check: names or globs. By default all do."),
    "timeout": text("How long one try may take, in seconds.", pattern=SECONDS, means="a number of seconds"),
    "wait": text(
        "For how many seconds to try again until it passes.", pattern=SECONDS, means="a number of seconds"
    ),
}


def check_schema() -> Schema:
    return {"description": "One check.", "anyOf": [_schema(kind) for kind in KINDS.working().values()]}


def _schema(kind: CheckKind) -> Schema:
    return record({**kind.keys, **COMMON_KEYS}, required=[kind.name, *kind.required])


def kind_of(check: Map) -> CheckKind:
    names = [key for key in check if key not in COMMON_KEYS and key in KINDS]
    if len(names) > 1:
        # One kind may have a key that another has as its name.
        taken = {key for name in names for key in _other_keys(name)}
        names = [name for name in names if name not in taken]
    if len(names) != 1:
        hint = suggest(next(iter(check)), KINDS.names()) if check and not names else None
        raise error(f"a check needs exactly one of the keys {', '.join(KINDS.names())}", check, hint)
    return KINDS.get(names[0])


def _other_keys(name: str) -> set[str]:
    try:
        return set(KINDS.get(name).keys) - {name}
    except LabError:
        return set()


def verify(lab: Lab, problems: Problems) -> None:
    for index, check in enumerate(lab.checks):
        with problems.collect():
            kind = kind_of(check)
            with KINDS.naming_package(kind.name, check.key(kind.name)):
                if conform(check, _schema(kind), f"checks[{index}]", problems):
                    _refuse_empty_keys(check)
                    kind.verify(lab, check)


def _refuse_empty_keys(check: Map) -> None:
    """Elsewhere an empty key is an absent one. Here that would drop an expectation."""
    for key, value in check.items():
        if value is None and key not in (*COMMON_KEYS, "ignore", "ignore_units"):
            hint = "YAML takes text after ' #' for a comment, so put it in quotes; an empty list is []"
            raise error(f"'{key}' has no value, so it would check nothing", key, hint)
