"""`ps`, `logs`, `exec` and `shell`. They look at what is running, and never at the lab file."""

from __future__ import annotations

import json
import os
import sys
from argparse import REMAINDER, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from itertools import cycle

from dnsb.console.arguments import json_argument, lab_arguments
from dnsb.console.printing import note, painter, print_json, print_table
from dnsb.core.link import Link
from dnsb.core.words import some
from dnsb.interfaces.command import Command, Session
from dnsb.runtime import links
from dnsb.runtime.logs import log_lines

_BEST_SHELL = ("sh", "-c", "command -v bash >/dev/null && exec bash; exec sh")


def ps_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    json_argument(parser)


def ps_command(args: Namespace, session: Session) -> int:
    lab = session.find()
    lab.tidy()
    instances = lab.instances().values()
    ports = {
        container.id: sorted(
            {f"{outer}->{inner}/{protocol}" for _, outer, inner, protocol in container.ports}
        )
        for container in instances
    }
    shaped, lacking = links.survey(lab)
    if lacking:
        note(f"cuts may leak at {some(lacking)}, restarted without dnsb; 'dnsb up' enforces them again")
    subnets = {name: link for name, link in shaped.items() if name not in {one.service for one in instances}}
    if args.json:
        fields = ("service", "state", "health", "ready", "exit_code")
        print_json(
            [
                {field: getattr(container, field) for field in fields}
                | {
                    "address": container.subnet_address or container.address,
                    "container": container.name,
                    "ports": ports[container.id],
                    "machine": container.machine or None,
                }
                | {"link": shaped.get(container.service, Link()).as_data()}
                for container in instances
            ]
            + [{"subnet": name, "link": link.as_data()} for name, link in subnets.items()]
        )
        return 0
    if not instances:
        note(f"{lab.name} is not up")
        return 0
    rows = [("SERVICE", "MACHINE", "STATE", "ADDRESS", "CONTAINER", "PORTS", "LINK")]
    for instance in instances:
        state = instance.state if instance.exit_code is None else f"{instance.state} ({instance.exit_code})"
        state = (instance.health or state) if instance.running else state
        link = str(shaped.get(instance.service, ""))
        published = ", ".join(ports[instance.id])
        rows.append(
            (
                instance.service,
                instance.machine,
                state,
                instance.subnet_address or instance.address or "-",
                instance.name,
                published,
                link,
            )
        )
    rows += [(name, "", "subnet", "", "", "", str(link)) for name, link in subnets.items()]
    print_table(list(zip(*(column for column in zip(*rows, strict=True) if any(column[1:])), strict=True)))
    return 0


def _line_count(text: str) -> int | None:
    if text != "all" and not text.isdecimal():
        raise ArgumentTypeError(f"'{text}' is neither a number of lines nor 'all'")
    return None if text == "all" else int(text)


def logs_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("nodes", nargs="*", metavar="NODES", help="names or globs (default: all)")
    parser.add_argument("-f", "--follow", action="store_true", help="go on printing new lines")
    parser.add_argument("-t", "--tail", type=_line_count, metavar="N", help="only the last N lines of each")
    json_argument(parser, "print each line as a JSON object")


def logs_command(args: Namespace, session: Session) -> int:
    lab = session.find()
    lab.tidy()
    instances = lab.select(args.nodes)
    width = max(len(container.service) for container in instances)
    paint, colours = painter(sys.stdout), cycle(("green", "yellow", "blue", "magenta", "cyan"))
    prefixes = {
        container.service: paint(f"{container.service:<{width}} | ", next(colours))
        if len(instances) > 1
        else ""
        for container in instances
    }
    for line in log_lines(lab, instances, args.tail, args.follow):
        print(
            json.dumps(line._asdict()) if args.json else prefixes[line.service] + line.text, flush=args.follow
        )
    return 0


def _service_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("-u", "--user", help="run as this user")
    parser.add_argument("service", metavar="SERVICE", help="the service's name")


def exec_arguments(parser: ArgumentParser) -> None:
    _service_arguments(parser)
    parser.add_argument(
        "command", nargs=REMAINDER, metavar="CMD", help="the command and its arguments (default: a shell)"
    )


def exec_command(args: Namespace, session: Session) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    return _become(args, session, command or _BEST_SHELL)


def shell_arguments(parser: ArgumentParser) -> None:
    _service_arguments(parser)
    parser.add_argument("shell", nargs="?", metavar="SHELL", help="default: bash if it has one, else sh")


def shell_command(args: Namespace, session: Session) -> int:
    return _become(args, session, [args.shell] if args.shell else _BEST_SHELL)


def _become(args: Namespace, session: Session, command: Sequence[str]) -> int:
    """Replaces this process, so that signals and the exit status are the command's own."""
    terminal = sys.stdin.isatty() and sys.stdout.isatty()
    lab = session.find()
    with lab.visited():
        instance = lab.running(args.service)
        argv = lab.runtime.attach(instance, command, terminal=terminal, user=args.user, alone=True)
        os.execv(argv[0], argv)


PS = Command(ps_arguments, ps_command)
LOGS = Command(logs_arguments, logs_command)
EXEC = Command(exec_arguments, exec_command)
SHELL = Command(shell_arguments, shell_command)
