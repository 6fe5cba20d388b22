"""`dnsb capture`."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from dnsb.console.arguments import lab_arguments
from dnsb.console.printing import note
from dnsb.core.model import Lab, Service
from dnsb.core.problems import error
from dnsb.core.routing import BGP_PORT, PROBE_SOURCE, VXLAN_PORT, Routing
from dnsb.core.words import plural, some
from dnsb.images.dns.query.questions import seconds
from dnsb.images.subnets.routes import gateways
from dnsb.interfaces.command import Command, Session
from dnsb.runtime.base import Capture
from dnsb.runtime.running import RunningLab


def capture_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-o", dest="file", metavar="FILE", required=True, help="the pcap file; - is stdout")
    lab_arguments(parser, short_output=False)
    parser.add_argument("service", metavar="SERVICE", help="the service's name")
    parser.add_argument("--seconds", metavar="N", type=seconds, help="stop after this long, not at Ctrl-C")
    parser.add_argument("--filter", metavar="TEXT", help="a tcpdump filter, such as 'udp port 53'")
    parser.add_argument(
        "--interface",
        metavar="NAME",
        help="such as a subnet; 'any' includes loopback (default: eth0, or its subnets)",
    )
    parser.add_argument("--all", action="store_true", help="with the packets by which dnsb runs subnets")


def capture_command(args: Namespace, session: Session) -> int:
    to_stdout = args.file == "-"
    if to_stdout and sys.stdout.isatty():
        raise error("a capture is not text", hint="name a file with -o, or pipe it into 'wireshark -k -i -'")
    running = session.open()
    service = running.lab.service(args.service).name
    host = running.lab.stack_owner(running.lab.services[service])
    subnets = [place.network for place in host.subnets]
    if args.interface in running.lab.subnets and args.interface not in subnets:
        hint = f"it is on {some(subnets)}" if subnets else None
        raise error(f"'{service}' is not on the subnet '{args.interface}'", hint=hint)
    if args.all and not subnets:
        raise error(f"'{service}' is on no subnet, so --all has nothing to add")

    until = f"for {args.seconds:g} s" if args.seconds else "until Ctrl-C"
    with ExitStack() as stack:
        # Opened first, so that a bad path fails early; emptied only once the lab is up.
        out = sys.stdout.buffer if to_stdout else stack.enter_context(open(args.file, "ab"))
        session.start(restart=False, endless=not args.seconds)
        if not to_stdout and os.path.isfile(args.file):
            out.truncate(0)
        interface = args.interface or ("any" if subnets[1:] else subnets[0] if subnets else "eth0")
        filters = [args.filter] if args.filter else []
        if subnets[1:] and not args.interface:
            filters.append(_only(running, service, subnets))
        # Whoever names the engine's interface wants to see what it carries.
        if subnets and not args.all and interface in ("any", "lo", *subnets):
            filters += [f"not ({own})" for own in _own_packets(running.lab, host)]
        expression = [" and ".join(f"({text})" for text in filters)] if filters[1:] else filters
        listening = partial(note, f"capturing on {service}, {until}")
        count = running.capture(service, Capture(out, interface, expression, args.seconds, listening))
    note(f"{plural(count, 'packet')} written to {'stdout' if to_stdout else args.file}")
    return 0


def _only(running: RunningLab, service: str, subnets: Sequence[str]) -> str:
    """tcpdump listens on one interface or on all, and its filter knows them only by number."""
    result = running.run_tool(
        service, ["cat", *(f"/sys/class/net/{name}/ifindex" for name in subnets)], timeout=30
    )
    if result.code:
        raise error(f"cannot find the subnets of '{service}': {result.output.strip()}")
    return " or ".join(f"ifindex {number}" for number in result.stdout.split())


def _own_packets(lab: Lab, service: Service) -> Iterator[str]:
    """A filter for each kind of packet by which dnsb runs the subnets."""
    yield f"udp port {VXLAN_PORT}"
    # The complaint about such a packet.
    yield f"icmp and icmp[0] = 3 and icmp[17] = 17 and icmp[28:2] = {VXLAN_PORT}"
    yield f"tcp port {BGP_PORT}"
    # Hosts ask their routers twice a second whether they are there.
    yield from (f"arp host {gateway.place.address}" for gateway in gateways(service, Routing(lab)))
    for address in service.anycast:
        yield f"host {address} and host {'::1' if ':' in address else PROBE_SOURCE}"


CAPTURE = Command(capture_arguments, capture_command)
