"""`dnsb schema` and `dnsb completion`: help for editors and shells."""

from __future__ import annotations

import os
from argparse import Action, ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import shtab

from dnsb.cli.parser import Parser, make_parser, summaries
from dnsb.interfaces.command import Command, Session
from dnsb.report.starter import STARTERS, schema_text

_SHELLS = ("bash", "zsh", "tcsh")


def schema_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "An editor uses it for a file that starts with: # yaml-language-server: $schema=./FILE.json"
    )


def schema_command(args: Namespace, session: Session) -> int:
    print(schema_text(), end="")
    return 0


def completion_arguments(parser: ArgumentParser) -> None:
    current = os.path.basename(os.environ.get("SHELL", ""))
    default = current if current in _SHELLS else _SHELLS[0]
    parser.add_argument("shell", nargs="?", choices=_SHELLS, default=default, help="(default: your shell)")
    parser.epilog = 'For bash, add this to ~/.bashrc: eval "$(dnsb completion bash)"'


def completion_command(args: Namespace, session: Session) -> int:
    parser = make_parser(list(summaries()), _HintingParser)
    # Where bash has no other match it offers files, as `dnsb LAB` needs.
    print(shtab.complete(parser, args.shell).replace(" -F _shtab_dnsb ", " -o default -F _shtab_dnsb "))
    return 0


class _Hinted(Action):
    """An argument that tells shtab whether it is a path. It is only described, never parsed."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        if self.dest == "starter":
            self.choices = STARTERS
        elif self.type is Path or self.metavar in ("LAB", "FILE", "DIR"):
            self.complete = shtab.DIRECTORY if self.metavar == "DIR" else shtab.FILE


class _HintingParser(Parser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.register("action", None, _Hinted)


SCHEMA = Command(schema_arguments, schema_command)
COMPLETION = Command(completion_arguments, completion_command)
