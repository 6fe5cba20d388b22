"""The parser of the command line. It knows the arguments of only those commands that it is asked for."""

from __future__ import annotations

from argparse import ArgumentParser, RawDescriptionHelpFormatter

from dnsb import shipped
from dnsb.core.installed import may_have_plugins
from dnsb.version import __version__

# `typing` is not imported: `dnsb --help` comes through here.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Parser(ArgumentParser):
    """Takes `LAB --flag NODE`. Before Python 3.12, argparse leaves an optional argument empty at a flag."""

    _mixing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> tuple[Any, list[str]]:
        parsed = super().parse_known_args(args, namespace)
        if parsed[1] and not self._mixing:
            self._mixing = True
            try:
                return self.parse_known_intermixed_args(args)
            except TypeError:
                # It refuses a parser with subcommands, or one that takes the rest of the line.
                return parsed
            finally:
                self._mixing = False
        return parsed


def summaries() -> dict[str, str]:
    ours = {name: summary for name, (_, summary) in shipped.COMMANDS.items()}
    if not may_have_plugins():
        return ours
    from dnsb.cli import dispatch

    return ours | dispatch.outside_summaries()


def make_parser(detailed: list[str], kind: type[Parser] = Parser) -> ArgumentParser:
    parser = kind(
        prog="dnsb",
        usage="dnsb LAB\n       dnsb COMMAND [ARGUMENTS]",
        description="Turns one YAML file into a Docker Compose lab of real DNS, Salt and Puppet servers.",
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"dnsb {__version__}")
    if not detailed:
        listing = "\n".join(f"  {name:<11} {summary}" for name, summary in summaries().items())
        parser.epilog = f"commands:\n{listing}\n\n'dnsb COMMAND --help' gives a command's arguments."
        return parser
    commands = parser.add_subparsers(prog="dnsb", metavar="COMMAND", required=True)
    from dnsb.cli import dispatch

    for name in detailed:
        dispatch.add_command(name, commands.add_parser)
    return parser
