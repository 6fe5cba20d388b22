"""`dnsb init`."""

from __future__ import annotations

import os
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from dnsb.console.printing import show
from dnsb.core.paths import absolute
from dnsb.core.problems import closest, suggest
from dnsb.core.words import plural
from dnsb.interfaces.command import Command, Session
from dnsb.interfaces.proposal import Existing
from dnsb.report.init_from import write_lab_for
from dnsb.report.starter import LAB_FILE, STARTERS, write_starter


def init_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "starter", nargs="?", metavar="|".join(STARTERS), help="the kind of lab (default: dns)"
    )
    parser.add_argument("folder", nargs="?", metavar="DIR", help="where to write it (default: this folder)")
    parser.add_argument(
        "--from",
        dest="code",
        metavar="PATH",
        help="write lab.yml here, for the DNS files, or Salt or Puppet code, in PATH",
    )
    parser.add_argument("--suite", help="with --from: take only this suite of kitchen.yml")
    parser.add_argument(
        "--all-platforms",
        action="store_true",
        help="with --from: add the other Debian and Ubuntu releases and Salt series that the code names",
    )
    parser.add_argument(
        "--fetch",
        action="store_true",
        help="with --from: let the lab download dependencies from where the code says",
    )
    parser.set_defaults(usage_error=parser.error)


def init_command(args: Namespace, session: Session) -> int:
    if args.code is not None:
        if args.starter:
            args.usage_error("--from writes lab.yml in this folder, and takes no starter or DIR")
        code = absolute(Path(args.code))
        return _from_code(Existing(code, Path.cwd(), args.suite, args.fetch, args.all_platforms))
    flags = {"--fetch": args.fetch, "--suite": args.suite is not None, "--all-platforms": args.all_platforms}
    if flag := next(filter(flags.get, flags), None):
        args.usage_error(f"{flag} needs --from")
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


def _from_code(existing: Existing) -> int:
    proposal = write_lab_for(existing)
    print(f"wrote {LAB_FILE}, for {proposal.kind}")
    for word, sentences in (
        ("found", proposal.found),
        ("guessed", proposal.guessed),
        ("granted", proposal.granted),
        ("omitted", proposal.omitted),
        ("missing", proposal.missing),
    ):
        for sentence in dict.fromkeys(sentences):
            show(f"  {word + ':':<9}{sentence}")
    print(f"next: dnsb test {LAB_FILE}")
    return 0


INIT = Command(init_arguments, init_command)
