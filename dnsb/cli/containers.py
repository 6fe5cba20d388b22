"""`ps`, `logs`, `exec` and `shell`. They look at what is running, and never at the lab file."""

from __future__ import annotations

import os
import sys
from argparse import REMAINDER, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence

from dnsb.cli.console import colourful, note, print_json
from dnsb.cli.options import lab_arguments
from dnsb.cli.session import deployed, json_argument


def ps_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    json_argument(parser)


def ps_command(args: Namespace) -> int:
    lab = deployed(args)
    instances = lab.instances().values()
    ports = {
        one.id: sorted({f"{outer}->{inner}/{protocol}" for _, outer, inner, protocol in one.ports})
        for one in instances
    }
    if args.json:
        fields = ("service", "state", "health", "ready", "exit_code", "address")
        print_json(
            [
                {field: getattr(one, field) for field in fields}
                | {"container": one.name, "ports": ports[one.id]}
                for one in instances
            ]
        )
        return 0
    if not instances:
        note(f"{lab.name} is not up")
        return 0
    rows = [("SERVICE", "STATE", "ADDRESS", "CONTAINER", "PORTS" if any(ports.values()) else "")]
    for one in instances:
        state = one.state if one.exit_code is None else f"{one.state} ({one.exit_code})"
        state = (one.health or state) if one.running else state
        rows.append((one.service, state, one.address or "-", one.name, ", ".join(ports[one.id])))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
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


def logs_command(args: Namespace) -> int:
    import json

    from dnsb.runtime.attach import log_lines

    lab = deployed(args)
    instances = lab.select(args.nodes)
    width = max(len(one.service) for one in instances)
    prefixes = {one.service: f"{one.service:<{width}} | " if len(instances) > 1 else "" for one in instances}
    if colourful(sys.stdout):
        prefixes = {
            name: f"\x1b[{32 + i % 5}m{text}\x1b[0m" for i, (name, text) in enumerate(prefixes.items())
        }
    for line in log_lines(lab, instances, args.tail, args.follow):
        print(
            json.dumps(line._asdict()) if args.json else prefixes[line.service] + line.text, flush=args.follow
        )
    return 0


def _service_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("-u", "--user", help="run as this user")
    parser.add_argument("service", metavar="SERVICE")


def exec_arguments(parser: ArgumentParser) -> None:
    _service_arguments(parser)
    parser.add_argument("command", nargs=REMAINDER, metavar="CMD", help="the command and its arguments")
    parser.set_defaults(usage_error=parser.error)


def exec_command(args: Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        args.usage_error("give a command to run, or use 'dnsb shell'")
    return _become(args, command)


def shell_arguments(parser: ArgumentParser) -> None:
    _service_arguments(parser)
    parser.add_argument("shell", nargs="?", metavar="SHELL", help="default: bash if it has one, else sh")


def shell_command(args: Namespace) -> int:
    best = ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"]
    return _become(args, [args.shell] if args.shell else best)


def _become(args: Namespace, command: Sequence[str]) -> int:
    """Replaces this process, so that signals and the exit status are the command's own."""
    from dnsb.runtime.attach import exec_argv

    terminal = sys.stdin.isatty() and sys.stdout.isatty()
    argv = exec_argv(deployed(args), args.service, command, terminal=terminal, user=args.user)
    os.execv(argv[0], argv)
