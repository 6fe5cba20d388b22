"""`dnsb init`."""

from __future__ import annotations

import os
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from dnsb.core.problems import closest, suggest
from dnsb.core.words import plural
from dnsb.interfaces.command import Command, Session
from dnsb.report.starter import LAB_FILE, STARTERS, write_starter


def init_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "starter", nargs="?", metavar="|".join(STARTERS), help="the kind of lab (default: dns)"
    )
    parser.add_argument("folder", nargs="?", metavar="DIR", help="where to write it (default: this folder)")
    parser.set_defaults(usage_error=parser.error)


def init_command(args: Namespace, session: Session) -> int:
    starter, folder = args.starter or STARTERS[0], args.folder
    if starter not in STARTERS:
        # A word by itself is the folder, unless it looks like a mistyped starter.
        if folder or ("/" not in starter and closest(starter, STARTERS, 0.75)):
            args.usage_error(f"no starter named '{starter}'; {suggest(starter, STARTERS)}")
        starter, folder = STARTERS[0], starter
    folder = Path(os.path.normpath(folder or "."))
    written = write_starter(starter, folder)
    lab = shlex.quote(str(folder / LAB_FILE))
    print(f"wrote {lab} and {plural(len(written) - 1, 'more file')}")
    print(f"next: dnsb test {lab}")
    return 0


INIT = Command(init_arguments, init_command)
