"""`link` and `flush`. Both act on a lab that runs, and start nothing."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from dnsb.console.arguments import json_argument, lab_arguments
from dnsb.console.printing import print_json
from dnsb.core.link import MEASURES
from dnsb.core.words import some
from dnsb.interfaces.command import Command, Session
from dnsb.runtime import links


def link_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("nodes", nargs="*", metavar="NODES", help="names or globs of services, or subnets")
    parser.add_argument("--delay", metavar="TIME", help="add this to each round trip, such as 200ms")
    parser.add_argument("--jitter", metavar="TIME", help="vary the delay by up to this, either way")
    parser.add_argument("--loss", metavar="SHARE", help="drop this share of what arrives, such as 30%%")
    parser.add_argument("--rate", metavar="RATE", help="limit each direction, such as 8mbit")
    parser.add_argument(
        "--cut",
        metavar="PEER",
        action="append",
        default=[],
        help="drop all to and from a name, glob or subnet",
    )
    parser.add_argument("--clear", action="store_true", help="lift all, on NODES or else everywhere")
    json_argument(parser)
    parser.set_defaults(usage_error=parser.error)


def link_command(args: Namespace, session: Session) -> int:
    measures = {key: getattr(args, key) for key in MEASURES if getattr(args, key) is not None}
    if not (measures or args.cut or args.clear):
        args.usage_error(
            "give --delay, --jitter, --loss, --rate, --cut or --clear; 'dnsb ps' shows the links"
        )
    if not args.nodes and (measures or args.cut):
        args.usage_error("name the NODES whose link is to change")
    set_links = session.open().link(args.nodes or ["*"], links.LinkChange(measures, args.cut, args.clear))
    if args.json:
        print_json({name: link.as_data() for name, link in set_links.items()})
        return 0
    for text in dict.fromkeys(map(str, set_links.values())):
        print(f"{some([name for name, link in set_links.items() if str(link) == text])}: {text or 'clear'}")
    return 0


def flush_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("nodes", nargs="*", metavar="NODES", help="names or globs (default: every resolver)")
    json_argument(parser)


def flush_command(args: Namespace, session: Session) -> int:
    flushed = session.open().flush(args.nodes)
    if args.json:
        print_json({"flushed": flushed})
    else:
        print(f"flushed {some(flushed) or 'nothing, since no resolver runs'}")
    return 0


LINK = Command(link_arguments, link_command)
FLUSH = Command(flush_arguments, flush_command)
