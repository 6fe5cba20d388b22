"""`dnsb dig` and `dnsb capture`."""

from __future__ import annotations

import math
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import ExitStack, suppress
from functools import partial
from ipaddress import ip_address
from typing import Any

from dnsb.console.arguments import json_argument, lab_arguments
from dnsb.console.printing import note, print_json
from dnsb.core.problems import error
from dnsb.core.words import plural
from dnsb.images.dns import names
from dnsb.images.dns.dig import NO_REPLY, Reply, query
from dnsb.images.dns.rdata import type_name
from dnsb.images.dns.trace import default_server, trace
from dnsb.interfaces.command import Command, Session
from dnsb.runtime.base import Capture
from dnsb.runtime.running import RunningLab


def dig_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("name", metavar="NAME", help="a name, or an address to look up in reverse")
    parser.add_argument("type", metavar="TYPE", nargs="?", help="a record type (default: A)")
    parser.add_argument("--via", metavar="SERVICE", help="whom to ask (default: the lab's first recursor)")
    parser.add_argument("--trace", action="store_true", help="follow the referrals down from the root")
    parser.add_argument("--dnssec", action="store_true", help="ask for signatures too")
    parser.add_argument("--cd", action="store_true", help="ask the resolver not to validate")
    json_argument(parser)


def _question(args: Namespace) -> tuple[str, str]:

    name, kind = args.name, (args.type or "A").upper()
    with suppress(ValueError):
        name, kind = ip_address(name).reverse_pointer, (args.type or "PTR").upper()
    try:
        return names.absolute(name), kind if kind in ("ANY", "AXFR") else type_name(kind)
    except names.Invalid as failure:
        raise error(failure.message, hint=failure.hint) from None


def dig_command(args: Namespace, session: Session) -> int:
    name, kind = _question(args)
    running = session.open()

    via = running.lab.service(args.via).name if args.via else None
    if args.trace:
        session.start()
        return _trace(running, name, kind, via, args)
    via = via or default_server(running, name)
    session.start()
    reply = query(running, via, name, kind, dnssec=args.dnssec, validate=not args.cd, timeout=10)
    if args.json:
        print_json({"name": name, "type": kind, "service": via, **_as_data(reply)})
    elif reply.rcode == NO_REPLY:
        raise error(f"'{via}' did not reply: {reply.failure}")
    else:
        print(f";; {reply.rcode} from {via}, flags: {' '.join(sorted(reply.flags))}, {reply.milliseconds} ms")
        for reason in reply.errors:
            print(f";; extended error {reason}")
        for record in reply.answer or reply.authority:
            print(record)
    return int(reply.rcode == NO_REPLY)


def _trace(running: RunningLab, name: str, kind: str, via: str | None, args: Namespace) -> int:

    hops = []
    for hop in trace(running, name, kind, via, args.dnssec):
        hops.append(hop)
        if not args.json:
            who = f"{hop.service} ({hop.address})" if hop.service else hop.address
            print(f"{who} for {names.plain(hop.zone)}: {hop.summary}", flush=True)
            for record in hop.reply.answer or hop.reply.authority:
                print(f"    {record}")
    ok = hops[-1].outcome == "answer"
    if args.json:
        fields = ("name", "zone", "service", "address", "outcome", "summary")
        steps = [{field: getattr(hop, field) for field in fields} | _as_data(hop.reply) for hop in hops]
        print_json({"name": name, "type": kind, "ok": ok, "hops": steps})
    elif not ok:
        note("the aliases do not end" if hops[-1].outcome == "alias" else "the trace ends without an answer")
    return int(not ok)


def _as_data(reply: Reply) -> dict[str, Any]:
    sections = {
        section: [
            {"name": str(record.name), "ttl": record.ttl, "type": record.type, "data": str(record.data)}
            for record in getattr(reply, section)
        ]
        for section in ("answer", "authority", "additional")
    }
    return {"rcode": reply.rcode, "flags": sorted(reply.flags), "errors": list(reply.errors), **sections}


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(text)) and 0 < value < 1e8:
            return value
    raise ArgumentTypeError(f"'{text}' is not a positive number of seconds")


def capture_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-o", dest="file", metavar="FILE", required=True, help="the pcap file; - is stdout")
    lab_arguments(parser, short_output=False)
    parser.add_argument("service", metavar="SERVICE")
    parser.add_argument("--seconds", metavar="N", type=_seconds, help="stop after this long, not at Ctrl-C")
    parser.add_argument("--filter", metavar="TEXT", help="a tcpdump filter, such as 'udp port 53'")
    parser.add_argument("--interface", metavar="NAME", default="eth0", help="'any' includes loopback")


def capture_command(args: Namespace, session: Session) -> int:
    to_stdout = args.file == "-"
    if to_stdout and sys.stdout.isatty():
        raise error("a capture is not text", hint="name a file with -o, or pipe it into 'wireshark -k -i -'")
    running = session.open()
    service = running.lab.service(args.service).name

    until = f"for {args.seconds:g} s" if args.seconds else "until Ctrl-C"
    with ExitStack() as stack:
        # Opened first, so that a bad path fails early; emptied only once the lab is up.
        out = sys.stdout.buffer if to_stdout else stack.enter_context(open(args.file, "ab"))
        session.start()
        if not to_stdout and os.path.isfile(args.file):
            out.truncate(0)
        expression = [args.filter] if args.filter else []
        listening = partial(note, f"capturing on {service}, {until}")
        count = running.capture(service, Capture(out, args.interface, expression, args.seconds, listening))
    note(f"{plural(count, 'packet')} written to {'stdout' if to_stdout else args.file}")
    return 0


DIG = Command(dig_arguments, dig_command)
CAPTURE = Command(capture_arguments, capture_command)
