"""Questions as users write them: on the command line, and in a file with one a line."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from ipaddress import ip_address
from math import isfinite
from typing import Any

from dnsb.console.arguments import json_argument, keep_caches_argument
from dnsb.core.problems import Pos, Problems, Source, error
from dnsb.core.values import Text
from dnsb.images.dns.zones import names
from dnsb.images.dns.zones.rdata import type_name

Question = tuple[str, str]


def question(name: str, kind: str | None = None) -> Question:
    """An address is looked up in reverse. An error points at the word, if that has a place."""
    usual = "A"
    with suppress(ValueError):
        name, usual = ip_address(name).reverse_pointer, "PTR"
    word = name
    try:
        name, word = names.absolute(name), kind or usual
        return name, word.upper() if word.upper() in ("ANY", "AXFR") else type_name(word.upper())
    except names.Invalid as failure:
        raise error(failure.message, word, failure.hint) from None


def listed_in(source: Source) -> list[Question]:
    """NAME [TYPE] on each line. A word that starts with `#` or `;` starts a comment."""
    problems, questions = Problems(), []
    for number, line in enumerate(source.lines, 1):
        words = [
            Text.at(word[0], Pos(source, number, word.start() + 1, number, word.end() + 1))
            for word in re.finditer(r"\S+", re.sub(r"(?<!\S)[#;].*", "", line))
        ]
        with problems.collect():
            if len(words) > 2 or (words and (set(words[0]) & set(",;"))):
                raise error(
                    "a line must be a name, and a type unless that is A",
                    words[-1],
                    "for example: example.com MX",
                )
            questions += [question(*words)] if words else []
    problems.check()
    if not questions:
        raise error(f"'{source.name}' has no questions", hint="write one a line, such as: example.com MX")
    return questions


def seconds(text: str) -> float:
    with suppress(ValueError):
        if isfinite(value := float(text)) and 0 < value < 1e8:
            return value
    raise ArgumentTypeError(f"'{text}' is not a positive number of seconds")


def switches(args: Namespace, timeout: float = 10) -> dict[str, Any]:
    """What `asking_arguments` say, for `query`."""
    return {
        "dnssec": args.dnssec,
        "validate": not args.cd,
        "ipv6": args.ipv6,
        "timeout": args.timeout or timeout,
    }


def asking_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--dnssec", action="store_true", help="ask for signatures too")
    parser.add_argument("--cd", action="store_true", help="ask the resolver not to validate")
    parser.add_argument("--ipv6", action="store_true", help="ask at the server's IPv6 address")
    parser.add_argument("--timeout", metavar="N", type=seconds, help="seconds to wait for a reply")
    keep_caches_argument(parser)
    json_argument(parser)
