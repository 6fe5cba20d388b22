"""Loads a command, runs it, and turns problems into an exit status."""

from __future__ import annotations

import io
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING

from dnsb import shipped
from dnsb.console.printing import note, show_problems
from dnsb.core import plugins
from dnsb.core.problems import as_problems, closest
from dnsb.core.secrets import SECRETS
from dnsb.interfaces.command import Command

if TYPE_CHECKING:
    from dnsb.runtime.deployment import Deployment
    from dnsb.runtime.running import RunningLab
    from dnsb.workflow import Workflow

COMMANDS: plugins.PluginTable[Command] = plugins.COMMANDS


def outside_summaries() -> dict[str, str]:
    return {name: command.summary for name, command in COMMANDS.outside().items()}


def add_command(name: str, add_parser: Callable[..., ArgumentParser]) -> None:
    command = COMMANDS.get(name)
    summary = shipped.COMMANDS[name][1] if name in shipped.COMMANDS else command.summary
    parser = add_parser(name, help=summary, description=summary and f"{summary[0].upper()}{summary[1:]}.")
    parser.add_argument("--debug", action="store_true", help="show a traceback with an error")
    with COMMANDS.naming_package(name):
        command.arguments(parser)


def mistyped(word: str) -> str:
    match = closest(word, COMMANDS.names())
    return f"'{word}' is neither a command nor a file" + (f"; did you mean '{match}'?" if match else "")


def run(name: str, parse: Callable[[], Namespace]) -> int:
    """Runs the command. Only `--debug` lets a traceback through."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    args = Namespace(debug=False)
    broken = 1
    try:
        args = parse()
        SECRETS.reset(shown=getattr(args, "show_secrets", False))
        with COMMANDS.naming_package(name):
            command = COMMANDS.get(name)
            broken = command.broken
            with closing(LabSession(args)) as session:
                status = command.run(args, session)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        note("interrupted")
        return 130
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as failure:
        if args.debug:
            raise
        show_problems(as_problems(failure))
        return broken


class LabSession:
    def __init__(self, args: Namespace) -> None:
        self._args = args
        self._running: RunningLab | None = None
        self._held = ExitStack()

    def close(self) -> None:
        self._held.close()

    def open(self) -> RunningLab:
        self._running = self._running or self._workflow.open()
        return self._running

    def start(self, *, endless: bool = False, restart: bool = True) -> RunningLab:
        running = self.open()
        running.may_restart = restart
        running.adopt()
        with ExitStack() as starting:
            (starting if endless else self._held).enter_context(running.in_use())
            self._workflow.up(running)
            if endless:
                self._held.enter_context(running.visited())
        return running

    def find(self) -> Deployment:
        return self._workflow.find()

    @cached_property
    def _workflow(self) -> Workflow:
        from dnsb.cli.stream import workflow_for

        return workflow_for(self._args)
