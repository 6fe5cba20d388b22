"""The command line: arguments in, printing out. Only the module of the command that was typed is imported."""

from __future__ import annotations

import atexit
import gc
import os
import sys

from dnsb import shipped
from dnsb.cli.parser import make_parser


def _with_command(words: list[str]) -> list[str]:
    """The arguments with their command first: `dnsb LAB` means `dnsb build LAB`."""
    from dnsb.cli import dispatch

    if words[0] == "--debug" and len(words) > 1:
        command, *rest = _with_command(words[1:])
        return [command, "--debug", *rest]
    # A file comes before an outside command, so that installing a package never changes what a line means.
    if words[0] in shipped.COMMANDS or (not os.path.isfile(words[0]) and words[0] in dispatch.COMMANDS):
        return words
    if words[0].isalpha() and not os.path.exists(words[0]):
        make_parser([]).error(dispatch.mistyped(words[0]))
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
        # With Python's own threshold of 700, the collector takes a tenth of the time of the imports.
        gc.set_threshold(100_000)
    words = sys.argv[1:] if argv is None else argv
    if "DNSB_LOG_LEVELS" in os.environ or any(word.startswith(("-f", "-l", "--log-")) for word in words[:2]):
        from dnsb.cli import log

        words = log.without_log_flags(words)
    if not words:
        make_parser([]).print_help(sys.stderr)
        return 2
    if words[0] in ("-h", "--help", "--version"):
        make_parser([]).parse_args(words[:1])
    from dnsb.cli import dispatch

    words = _with_command(words)
    return dispatch.run(words[0], lambda: make_parser(words[:1]).parse_args(words))
