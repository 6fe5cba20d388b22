"""The arguments that every command on a lab takes."""

from __future__ import annotations

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from dnsb.console.printing import note, show_progress
from dnsb.core import limits
from dnsb.core.options import Options


def _positive(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < 1e7:
        raise ArgumentTypeError(f"'{text}' is not a positive number")
    return float(text)


def json_argument(parser: ArgumentParser, meaning: str = "print the result as JSON") -> None:
    parser.add_argument("--json", action="store_true", help=meaning)


def keep_caches_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--keep-caches", action="store_true", help="do not empty DNS caches after a change")


def lab_arguments(parser: ArgumentParser, *, optional: bool = False, short_output: bool = True) -> None:
    """LAB, and the flags that say how to build it. Without `short_output`, `-o` is left to the command."""
    parser.add_argument("lab", metavar="LAB", nargs="?" if optional else None, type=Path, help="the lab file")
    parser.add_argument("--variant", metavar="GLOB", help="which variant of the lab's matrix to use")
    parser.add_argument("--show-secrets", action="store_true", help="print passwords and keys as they are")
    group = parser.add_argument_group("building")
    group.add_argument(
        *(["-o", "--output-dir"] if short_output else ["--output-dir"]),
        dest="output_dir",
        metavar="DIR",
        type=Path,
        help="the project's folder (default: output/NAME beside the lab file)",
    )
    group.add_argument(
        "-w",
        "--workdir",
        metavar="DIR",
        help="where relative paths start: a folder, @config (default) or @cwd",
    )
    group.add_argument("--force", action="store_true", help="run every stage even if no input changed")
    group.add_argument("--trust-scripts", action="store_true", help="run scripts as plain Python, unconfined")
    group.add_argument(
        "--script-seconds",
        metavar="N",
        type=_positive,
        default=limits.SCRIPT_SECONDS,
        help="time limit of a script (default: %(default)s)",
    )
    group.add_argument(
        "--script-memory",
        metavar="MIB",
        type=_positive,
        default=limits.SCRIPT_MIB,
        help="memory limit of scripts (default: %(default)s)",
    )
    # DNSB's switch for its cache, which here is always on.
    group.add_argument("-i", "--incremental", action="store_true", help=SUPPRESS)


def lab_options(args: Namespace) -> Options:
    workdir = {None: None, "@config": None, "@cwd": "."}.get(args.workdir, args.workdir)
    return Options(
        output=args.output_dir,
        workdir=Path(workdir) if workdir else None,
        variant=args.variant,
        force=args.force,
        trust_scripts=args.trust_scripts,
        script_seconds=args.script_seconds,
        script_mib=int(args.script_memory),
        say=note,
        progress=show_progress,
    )
