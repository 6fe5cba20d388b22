"""DNSB's two flags for its log, which stand before the command."""

from __future__ import annotations

import os
from argparse import REMAINDER, ArgumentParser

from dnsb.console import printing


def without_log_flags(words: list[str]) -> list[str]:
    """Acts on the flags, and returns the other words."""
    parser = ArgumentParser(prog="dnsb", add_help=False, allow_abbrev=False)
    parser.add_argument("-f", "--log-file", metavar="FILE")
    parser.add_argument("-l", "--log-levels", metavar="LEVELS", default=os.environ.get("DNSB_LOG_LEVELS"))
    parser.add_argument("--debug", action="store_true")
    parser.add_argument("command", nargs=REMAINDER)
    args, others = parser.parse_known_args(words)
    if args.log_file:
        try:
            printing.log_to(args.log_file)
        except OSError as failure:
            parser.error(f"cannot write '{args.log_file}': {failure.strerror}")
    if args.log_levels:
        instead = "'dnsb config --stage' and 'dnsb explain' show what each stage did"
        printing.note(f"warning: dnsb has no log levels; {instead}")
    return [*(["--debug"] if args.debug else []), *others, *args.command]
