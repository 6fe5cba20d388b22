"""The process that runs scripts: `python -m dnsb.sandbox.child MIB confined|trusted`."""

from __future__ import annotations

import ast
import builtins
import io
import json
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import product
from types import CodeType, FrameType, ModuleType
from typing import Any

from dnsb.core.problems import closest
from dnsb.sandbox import confine, files, library, values, zones
from dnsb.sandbox.policy import Refused, compile_confined

_FILENAME = "<script>"
_MOST_PRINTED = 1 << 20
_MOST_MESSAGE = 2000
_IMPORTED_FROM = {"Path": "pathlib", "DNSBPath": "dnsbuilder.io", "Zone": "dnsbuilder"}


class _Parent:
    """The pipes to the parent, moved off the standard streams, which a trusted script may use."""

    def __init__(self) -> None:
        self._from = os.fdopen(os.dup(0), "rb")
        self._to = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def send(self, *message: object) -> None:
        data = json.dumps(message).encode() + b"\n"
        # The alarm sends a message too, which must not land inside this one.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
        try:
            self._to.write(data)
            self._to.flush()
        except BrokenPipeError:
            os._exit(1)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])

    def receive(self) -> Any:
        line = self._from.readline()
        if not line.endswith(b"\n"):
            os._exit(0)
        return json.loads(line)

    def ask(self, request: str, *arguments: object) -> Any:
        self.send("ask", request, arguments)
        failure, answer = self.receive()
        if failure:
            raise getattr(builtins, failure, OSError)(answer)
        return answer


class _Stdout(io.TextIOBase):
    """A script's standard output, which goes to the parent in whole lines."""

    def __init__(self, parent: _Parent) -> None:
        self._parent = parent
        self._line: list[str] = []
        self._room = _MOST_PRINTED

    def write(self, text: str) -> int:
        if self._room > 0:
            *whole, rest = text[: self._room].split("\n")
            for piece in whole:
                self._parent.send("print", "".join([*self._line, piece]))
                self._line = []
            self._line.append(rest)
            # A line costs the reader more than its characters do.
            self._room -= len(text) + 100 * len(whole)
            if self._room <= 0:
                self.finish()
                self._parent.send("print", "(the rest of this script's output is left out)")
        return len(text)

    def finish(self) -> None:
        if any(self._line):
            self._parent.send("print", "".join(self._line))
        self._line = []


class Environment(Mapping[str, str]):
    """`env`. Each variable is asked for by name, so that a rebuild depends on those alone."""

    def __init__(self, ask: Callable[..., Any]) -> None:
        self._ask = ask

    def __getitem__(self, name: str) -> str:
        if not isinstance(name, str):
            raise TypeError(f"env takes strings, not '{type(name).__name__}'")
        value: str | None = self._ask("env", name)
        if value is None:
            raise KeyError(name)
        return value

    def __iter__(self) -> Iterator[str]:
        yield from self._ask("env_names")

    def __len__(self) -> int:
        return len(self._ask("env_names"))


@cache
def _compile(source: str, trusted: bool) -> CodeType:
    tree = ast.parse(source, _FILENAME)
    return (
        compile(tree, _FILENAME, "exec", dont_inherit=True) if trusted else compile_confined(tree, _FILENAME)
    )


def _failing_line(failure: BaseException) -> int:
    """The innermost line of the script that the exception passed through."""
    line, entry = 0, failure.__traceback__
    while entry:
        if entry.tb_frame.f_code.co_filename == _FILENAME:
            line = entry.tb_lineno
        entry = entry.tb_next
    return line


def _describe(failure: BaseException, names: list[str]) -> tuple[int, str, str | None]:
    """The line, the message and a hint."""
    line = _failing_line(failure)
    if isinstance(failure, Refused):
        return (
            failure.line or line,
            str(failure),
            "if you trust this lab, --trust-scripts allows all of Python",
        )
    if isinstance(failure, values.NotLabData):
        return 0, str(failure), failure.hint
    if isinstance(failure, SyntaxError) and not line:
        return failure.lineno or 0, f"{type(failure).__name__}: {failure.msg}", None
    hint = None
    if isinstance(failure, NameError) and failure.name:
        if failure.name in library.MODULES:
            hint = f"add 'import {failure.name}'"
        elif failure.name in _IMPORTED_FROM:
            hint = f"add 'from {_IMPORTED_FROM[failure.name]} import {failure.name}'"
        elif match := closest(failure.name, [name for name in names if not name.startswith("_")], 0.75):
            hint = f"did you mean '{match}'?"
    text = str(failure)
    text = text if len(text) <= _MOST_MESSAGE else f"{text[:_MOST_MESSAGE]}..."
    return line, f"{type(failure).__name__}: {text}" if text else type(failure).__name__, hint


def _scope(job: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The script's variables. Paths and zones arrive as text."""
    scope = {**job["variables"], **given}
    kinds: dict[str, Callable[[str], str]] = {
        **dict.fromkeys(("workdir", "output_dir"), files.LabPath),
        "zone": zones.spelled,
    }
    scope.update((name, kind(scope[name])) for name, kind in kinds.items() if name in scope)
    for name, entry in scope.get("zone_graph", {}).items():
        entry["zone"] = zones.ZoneName(name)
    if "config" in job["want"]:
        scope["zone_from_file"] = zones.zone_adder(scope)
    if "yaml" in job["source"]:
        import yaml

        # It would not take them for the text that they are.
        dumpers: tuple[Any, ...] = (yaml.SafeDumper, yaml.Dumper)
        for dumper, kind in product(dumpers, (files.LabPath, zones.ZoneName)):
            dumper.add_representer(kind, lambda dumper, text: dumper.represent_str(str(text)))
    return scope


def _offer_dnsbuilder() -> None:
    for name, members in library.DNSBUILDER.items():
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(members)
    vars(sys.modules["dnsbuilder"])["io"] = sys.modules["dnsbuilder.io"]


def _run(job: dict[str, Any], given: dict[str, Any], trusted: bool) -> tuple[Any, ...]:
    """The message that ends the job."""
    scope = _scope(job, given)
    try:
        try:
            code = _compile(job["source"], trusted)
            signal.setitimer(signal.ITIMER_REAL, min(job["seconds"], 1e8))
            exec(code, scope)
        except SystemExit as leaving:
            if leaving.code:
                raise
        return "done", {name: values.plain(name, scope.get(name)) for name in job["want"]}
    except MemoryError as failure:
        scope.clear()
        return "memory", _failing_line(failure), "", None
    except BaseException as failure:
        return "failed", *_describe(failure, [*scope, *library.BUILTINS])
    finally:
        scope.clear()


def main(mib: int, trusted: bool) -> None:
    parent = _Parent()

    def out_of_time(_signal: int, frame: FrameType | None) -> None:
        while frame and frame.f_code.co_filename != _FILENAME:
            frame = frame.f_back
        parent.send("time", frame.f_lineno if frame else 0, "", None)
        # An exception could be caught by the script.
        os._exit(1)

    signal.signal(signal.SIGALRM, out_of_time)
    # Ctrl-C reaches the parent too, which reports it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    warnings.simplefilter("ignore")
    files.connect(parent.ask)
    given = {"env": Environment(parent.ask), "fs": files.FS, "__name__": "__main__"}
    confine.limit_memory(mib)
    if trusted:
        _offer_dnsbuilder()
    else:
        given["__builtins__"] = library.BUILTINS
        confine.bar_the_system()
    try:
        while True:
            job = parent.receive()
            printer = sys.stdout = _Stdout(parent)
            parent.send("started")
            confine.limit_processor(job["seconds"])
            ending = _run(job, given, trusted)
            signal.setitimer(signal.ITIMER_REAL, 0)
            printer.finish()
            parent.send(*ending)
    except MemoryError:
        parent.send("memory", 0, "", None)
        os._exit(1)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "trusted")
