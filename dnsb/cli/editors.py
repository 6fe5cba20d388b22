"""`dnsb schema` and `dnsb completion`: help for editors and shells."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from dnsb.cli import COMMANDS, make_parser
from dnsb.report.starter import STARTERS, schema_text

_SHELLS = ("bash", "zsh", "tcsh")


def schema_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "An editor uses it for a file that starts with: # yaml-language-server: $schema=./FILE.json"
    )


def schema_command(args: Namespace) -> int:
    print(schema_text(), end="")
    return 0


def completion_arguments(parser: ArgumentParser) -> None:
    current = os.path.basename(os.environ.get("SHELL", ""))
    default = current if current in _SHELLS else _SHELLS[0]
    parser.add_argument("shell", nargs="?", choices=_SHELLS, default=default, help="(default: your shell)")
    parser.epilog = 'For bash, add this to ~/.bashrc: eval "$(dnsb completion bash)"'


def completion_command(args: Namespace) -> int:
    import shtab

    parser = make_parser(list(COMMANDS))
    _add_hints(parser)
    # Where bash has no other match it offers files, as `dnsb LAB` needs.
    print(shtab.complete(parser, args.shell).replace(" -F _shtab_dnsb ", " -o default -F _shtab_dnsb "))
    return 0


def _add_hints(parser: ArgumentParser) -> None:
    """Tells shtab which arguments are paths."""
    import shtab

    for action in parser._actions:
        if isinstance(action.choices, dict):
            for command in action.choices.values():
                _add_hints(command)
        elif action.dest == "starter":
            action.choices = STARTERS
        elif action.type is Path or action.metavar in ("LAB", "FILE", "DIR"):
            vars(action)["complete"] = shtab.DIRECTORY if action.metavar == "DIR" else shtab.FILE
