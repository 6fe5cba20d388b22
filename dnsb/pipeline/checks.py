"""The shape of the entries of `checks:`, and the services that they name."""

from __future__ import annotations

from typing import Any

from dnsb.doc import Map, listed
from dnsb.model import Lab
from dnsb.problems import Problems, error, suggest
from dnsb.schema import (
    Schema,
    anything,
    boolean,
    conform,
    integer,
    list_of,
    map_of,
    one_or_list,
    record,
    text,
)

_COMMON = {
    "name": text("What reports call this check."),
    "timeout": text(
        "How long to retry, in seconds.", pattern=r"[0-9]{1,6}(\.[0-9]+)?", means="a number of seconds"
    ),
}
_NODE = text("The services to check: a name or a glob.")


def _kind(keys: dict[str, Schema], *required: str) -> Schema:
    return record({**keys, **_COMMON}, required=[next(iter(keys)), *required])


KINDS = {
    "dns": _kind(
        {
            "dns": text("The question: NAME TYPE."),
            "via": text("The service to ask."),
            "expect": one_or_list(text(), "The data of all the answer's records, in any order."),
            "rcode": text("The reply's code, such as NXDOMAIN."),
            "secure": boolean("Whether the reply carries the AD flag."),
        },
        "via",
    ),
    "run": _kind(
        {
            "run": one_or_list(text(), "A shell command, or a list of arguments."),
            "node": _NODE,
            "exit": integer("The exit status; 0 by default.", maximum=255),
            "contains": text("Text that the output holds."),
            "matches": text("A regular expression that the output holds."),
        },
        "node",
    ),
    "converge": _kind({"converge": text("Agents whose run succeeds, and whose second run changes nothing.")}),
    "classes": _kind(
        {
            "classes": list_of(text(), "Exactly what the node gets; in this order for Salt."),
            "node": _NODE,
            "environment": text("The environment that they come from."),
        },
        "node",
    ),
    "order": _kind(
        {"order": list_of(text(), "Salt state ids or Puppet resources, in running order."), "node": _NODE},
        "node",
    ),
    "catalog": _kind(
        {
            "catalog": text("A resource in the node's catalog, such as File[/etc/motd]."),
            "node": _NODE,
            "params": map_of(anything(), "Parameters that the resource has."),
        },
        "node",
    ),
}
CHECK: Schema = {"description": "One check.", "anyOf": list(KINDS.values())}


def kind_of(check: Any) -> str:
    kinds = [kind for kind in KINDS if kind in (check or ())]
    if len(kinds) != 1:
        hint = suggest(next(iter(check)), KINDS) if check and not kinds else None
        raise error(f"a check needs exactly one of the keys {', '.join(KINDS)}", check, hint)
    return kinds[0]


def verify(lab: Lab, problems: Problems) -> None:
    checks = lab.doc.get("checks")
    for index, check in enumerate(listed(checks)):
        with problems.collect():
            kind = kind_of(check or Map(pos=checks.pos))
            if conform(check, KINDS[kind], f"checks[{index}]", problems):
                if kind == "dns":
                    lab.service(check["via"])
                else:
                    lab.select([check["converge" if kind == "converge" else "node"]])
