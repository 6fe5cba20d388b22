"""`dnsb ui`."""

from __future__ import annotations

import threading
import webbrowser
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import ExitStack, closing
from functools import partial

from dnsb.cli.checks import WatchTerminal, variant_folder, variant_names
from dnsb.cli.stream import run_workflow, strict_argument
from dnsb.console.arguments import keep_caches_argument, lab_arguments
from dnsb.console.printing import note
from dnsb.core import limits
from dnsb.core.events import CheckResult, Event, Ready
from dnsb.interfaces.command import Command, Session
from dnsb.runtime.progress import Reporter
from dnsb.runtime.running import RunningLab
from dnsb.ui.commands import CommandRunner
from dnsb.ui.feed import Feed
from dnsb.ui.monitor import Monitor
from dnsb.ui.rounds import Rounds
from dnsb.workflow import Workflow


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"'{text}' is not a port")
    return int(text)


def ui_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")
    parser.add_argument(
        "--port", type=_port, default=0, metavar="N", help="of 127.0.0.1 (default: a free one)"
    )
    strict_argument(parser)
    keep_caches_argument(parser)
    parser.set_defaults(events=None, draws=True)


def passed_flags(args: Namespace, command: str, variant: str) -> list[str]:
    """Those by which another command means the same lab, or else this `variant` of it."""
    values = {
        "--variant": variant or args.variant,
        "--output-dir": args.output_dir,
        "--workdir": args.workdir,
        "--script-seconds": args.script_seconds != limits.SCRIPT_SECONDS and f"{args.script_seconds:f}",
        "--script-memory": args.script_memory != limits.SCRIPT_MIB and f"{args.script_memory:f}",
    }
    if variant and args.output_dir:
        values["--output-dir"] = variant_folder(args.output_dir, variant)
    switches = {
        "--trust-scripts": args.trust_scripts,
        "--show-secrets": args.show_secrets,
        "--strict": args.strict and command in ("test", "converge"),
        "--keep-caches": args.keep_caches and command == "test",
    }
    given = [f"{flag}={value}" for flag, value in values.items() if value]
    return [*given, *(flag for flag, is_on in switches.items() if is_on)]


def _open_browser(url: str) -> None:
    if not webbrowser.open(url):
        note("found no browser to open; go to the address above")


def ui_command(args: Namespace, session: Session) -> int:
    from dnsb.ui.server import Api, WebServer

    feed, commands = Feed(), CommandRunner(str(args.lab), partial(passed_flags, args))
    rounds, monitor = Rounds(args.lab.stem, feed, commands), Monitor(Reporter(feed).emit)

    def look(event: Event) -> None:
        if isinstance(event, Ready) or (isinstance(event, CheckResult) and event.kind in ("link", "reboot")):
            monitor.look(with_links=isinstance(event, CheckResult))

    def opened(running: RunningLab) -> None:
        monitor.follow(running)
        rounds.built.set()

    with ExitStack() as stack:

        def serve(workflow: Workflow) -> bool:
            workflow.require_watchable()
            server = stack.enter_context(closing(WebServer(Api(feed, rounds, monitor, commands), args.port)))
            print(server.url, flush=True)
            if not args.no_browser:
                # A browser that runs in the foreground must not hold the lab up.
                threading.Thread(target=_open_browser, args=(server.url,), daemon=True).start()
            with closing(commands), closing(monitor):
                workflow.watch(lambda: rounds.begin(variant_names(workflow)), opened)
            return True

        return run_workflow(args, serve, WatchTerminal(args), look, rounds)


UI = Command(ui_arguments, ui_command)
