"""The command line: finds the command, runs it, and turns problems into an exit status.

A command is a pair of functions in its module, `NAME_arguments(parser)` and `NAME_command(args)`; the
second returns the exit status. Only the module of the command that was typed is imported.
"""

from __future__ import annotations

import atexit
import gc
import os
import sys
from argparse import Action, ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib import import_module

from dnsb.version import __version__

COMMANDS = {
    "build": ("build", "generate the lab's Compose project (the default)"),
    "validate": ("build", "run every stage and write nothing"),
    "config": ("inspect", "print the lab, resolved or after a stage"),
    "plan": ("inspect", "show what a build would change, and why"),
    "explain": ("inspect", "show where a value came from"),
    "graph": ("graph", "draw the lab as DOT, Mermaid or HTML"),
    "init": ("init", "write a starter lab"),
    "schema": ("editors", "print the JSON Schema of a lab file"),
    "completion": ("editors", "print a shell's completion script"),
    "up": ("lifecycle", "start or update the lab, and wait until it is ready"),
    "run": ("lifecycle", "the same as up"),
    "down": ("lifecycle", "stop and remove the lab's containers"),
    "restart": ("lifecycle", "restart services"),
    "clean": ("lifecycle", "remove dnsb's images"),
    "ps": ("containers", "list the services and their state"),
    "logs": ("containers", "show the services' logs"),
    "exec": ("containers", "run a command in a service"),
    "shell": ("containers", "open a shell in a service"),
    "test": ("checks", "start the lab and run its checks"),
    "watch": ("checks", "rebuild, update and check on each save"),
    "doctor": ("doctor", "find what would keep a lab from starting"),
    "dig": ("dns", "ask the lab's DNS servers"),
    "capture": ("dns", "capture a service's packets"),
    "converge": ("converge", "run Salt and Puppet agents"),
    "salt": ("salt", "ask Salt what a minion gets, and in what order"),
    "puppet": ("puppet", "ask Puppet for catalogs and facts"),
}


class _Parser(ArgumentParser):
    """Takes `LAB --flag NODE`. Older argparse leaves an optional argument empty at the first flag."""

    def _match_arguments_partial(self, actions: Sequence[Action], arg_strings_pattern: str) -> list[int]:
        counts = super()._match_arguments_partial(actions, arg_strings_pattern)
        while counts and not counts[-1] and arg_strings_pattern[sum(counts) :].startswith("O"):
            counts.pop()
        return counts


def make_parser(detailed: list[str]) -> ArgumentParser:
    """The parser, which knows the arguments of the `detailed` commands only."""
    listing = "\n".join(f"  {name:<12}{summary}" for name, (_, summary) in COMMANDS.items())
    parser = _Parser(
        prog="dnsb",
        usage="dnsb LAB\n       dnsb COMMAND [ARGUMENTS]",
        description="Turns one YAML file into a Docker Compose lab of real DNS, Salt and Puppet servers.",
        epilog=f"commands:\n{listing}\n\n'dnsb COMMAND --help' gives a command's arguments.",
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"dnsb {__version__}")
    if detailed:
        commands = parser.add_subparsers(prog="dnsb", metavar="COMMAND", required=True)
    for name in detailed:
        module_name, summary = COMMANDS[name]
        module = import_module(f"dnsb.cli.{module_name}")
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        command.add_argument("--debug", action="store_true", help="show a traceback with an error")
        getattr(module, f"{name}_arguments")(command)
        command.set_defaults(handler=getattr(module, f"{name}_command"))
    return parser


def _with_command(words: list[str]) -> list[str]:
    """The arguments with their command first: `dnsb LAB` means `dnsb build LAB`."""
    if words[0] == "--debug" and len(words) > 1:
        command, *rest = _with_command(words[1:])
        return [command, "--debug", *rest]
    if words[0] in COMMANDS:
        return words
    if words[0].isalpha() and not os.path.exists(words[0]):
        from dnsb.problems import closest

        match = closest(words[0], COMMANDS)
        hint = f"; did you mean '{match}'?" if match else ""
        make_parser([]).error(f"'{words[0]}' is neither a command nor a file{hint}")
    return ["build", *words]


def _restart_in_utf8() -> None:
    """Docker reads the paths in a Compose file as UTF-8, so dnsb must too, whatever the locale."""
    if sys.getfilesystemencoding() != "utf-8":
        os.environ.setdefault("PYTHONIOENCODING", sys.stdout.encoding)
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def main(argv: list[str] | None = None) -> int:
    # Spares the collector's last passes over a large lab, when the process is ending anyway.
    atexit.register(gc.freeze)
    if argv is None:
        _restart_in_utf8()
    words = sys.argv[1:] if argv is None else argv
    if not words:
        make_parser([]).print_help(sys.stderr)
        return 2
    if words[0] in ("-h", "--help", "--version"):
        make_parser([]).parse_args(words[:1])
    words = _with_command(words)
    args = make_parser(words[:1]).parse_args(words)

    from dnsb.cli.console import guarded

    return guarded(args)
