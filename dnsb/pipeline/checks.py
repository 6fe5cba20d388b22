"""The shape of the entries of `checks:`, and the services that they name."""

from __future__ import annotations

import re
from ipaddress import IPv4Address
from typing import Any

from dnsb.doc import Map, Text, listed
from dnsb.model import Lab
from dnsb.problems import Problems, error, position, suggest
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
_NODE = one_or_list(text(), "The services to check: names or globs.")
_RCODES = (
    "NOERROR",
    "FORMERR",
    "SERVFAIL",
    "NXDOMAIN",
    "NOTIMP",
    "REFUSED",
    "YXDOMAIN",
    "NOTAUTH",
    "BADVERS",
)
# The commonest types, which spare a build the import of dnspython.
_USUAL_TYPES = {"A", "AAAA", "CAA", "CNAME", "DNSKEY", "DS", "MX", "NS", "PTR", "SOA", "SRV", "TXT"}


def _kind(keys: dict[str, Schema], *required: str) -> Schema:
    return record({**keys, **_COMMON}, required=[next(iter(keys)), *required])


KINDS = {
    "dns": _kind(
        {
            "dns": text("The question: NAME TYPE. The type is A by default."),
            "via": text("The service to ask."),
            "expect": one_or_list(text(), "The data of all the answer's records, in any order."),
            "rcode": text("The reply's code, such as NXDOMAIN; NOERROR by default."),
            "secure": boolean("Whether the reply carries the AD flag."),
        },
        "via",
    ),
    "run": _kind(
        {
            "run": one_or_list(text(), "A shell command, or a list of arguments."),
            "node": _NODE,
            "exit": integer("The exit status; 0 by default.", maximum=255),
            "contains": one_or_list(text(), "Text that the output holds."),
            "matches": one_or_list(text(), "Regular expressions that match in the output."),
        },
        "node",
    ),
    "converge": _kind(
        {"converge": one_or_list(text(), "Agents whose run succeeds, and whose second run changes nothing.")}
    ),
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
    checks: Any = lab.doc.get("checks")
    for index, check in enumerate(listed(checks)):
        with problems.collect():
            kind = kind_of(check or Map(pos=position(checks)))
            if conform(check, KINDS[kind], f"checks[{index}]", problems):
                {"dns": _verify_dns, "run": _verify_run}.get(kind, _verify_nodes)(lab, check)


def _verify_nodes(lab: Lab, check: Map) -> None:
    key = "converge" if "converge" in check else "node"
    if not lab.select(listed(check[key])):
        raise error(f"'{key}' is empty, so this check would check nothing", check.key(key))


def _verify_run(lab: Lab, check: Map) -> None:
    _verify_nodes(lab, check)
    if not "".join(listed(check["run"])).strip():
        raise error("'run' needs a command", check.key("run"))
    for rule in listed(check.get("matches")):
        try:
            re.compile(rule)
        except (re.error, OverflowError, RecursionError) as failure:
            hint = "to look for plain text, use 'contains'"
            raise error(f"'matches' is not a regular expression: {failure}", rule, hint) from None


def _verify_dns(lab: Lab, check: Map) -> None:
    lab.service(check["via"])
    question = check["dns"]
    words = question.split()
    if len(words) not in (1, 2):
        raise error("'dns' must be a name and a type", question, "for example: www.example.com A")
    if len(words) == 2 and words[1].upper() not in _USUAL_TYPES:
        import dns.exception
        import dns.rdatatype

        try:
            dns.rdatatype.from_text(words[1])
        except (dns.exception.DNSException, ValueError):
            at = Text.at(question, position(question)).part(question.rindex(words[1]), len(question.rstrip()))
            raise error(
                f"unknown record type '{words[1]}'", at, suggest(words[1], sorted(_USUAL_TYPES))
            ) from None
    rcode = check.get("rcode")
    if rcode is not None and rcode.upper() not in _RCODES:
        raise error(f"unknown reply code '{rcode}'", rcode, suggest(rcode, _RCODES))
    if words[1:] in ([], ["A"], ["a"]):
        for data in listed(check.get("expect")):
            if data not in lab.services and not _is_address(data):
                hint = "write several as a list: [192.0.2.1, 192.0.2.2]" if re.search("[, ]", data) else None
                raise error(f"'{data}' is neither an IPv4 address nor a service", data, hint)


def _is_address(data: str) -> bool:
    try:
        return bool(IPv4Address(data))
    except ValueError:
        return False
