"""`dnsb capture`."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from functools import partial

from dnsb.console.arguments import lab_arguments
from dnsb.console.printing import note
from dnsb.core.problems import error
from dnsb.core.words import plural
from dnsb.images.dns.query.questions import seconds
from dnsb.interfaces.command import Command, Session
from dnsb.runtime.base import Capture


def capture_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-o", dest="file", metavar="FILE", required=True, help="the pcap file; - is stdout")
    lab_arguments(parser, short_output=False)
    parser.add_argument("service", metavar="SERVICE", help="the service's name")
    parser.add_argument("--seconds", metavar="N", type=seconds, help="stop after this long, not at Ctrl-C")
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
        session.start(restart=False, endless=not args.seconds)
        if not to_stdout and os.path.isfile(args.file):
            out.truncate(0)
        expression = [args.filter] if args.filter else []
        listening = partial(note, f"capturing on {service}, {until}")
        count = running.capture(service, Capture(out, args.interface, expression, args.seconds, listening))
    note(f"{plural(count, 'packet')} written to {'stdout' if to_stdout else args.file}")
    return 0


CAPTURE = Command(capture_arguments, capture_command)
