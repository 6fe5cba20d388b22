"""A server that answers from the user's Python. `templates/scripted/` has the program that calls it."""

from __future__ import annotations

import json
import os
import symtable
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from dnsb.core.container import ContainerSpec
from dnsb.core.files import File
from dnsb.core.model import Edge, Service
from dnsb.core.problems import Pos, error
from dnsb.core.schema import text
from dnsb.images.base import Placed
from dnsb.images.dns.config.view import ETC
from dnsb.images.dns.options import dns_options
from dnsb.images.dns.servers.base import DnsServer
from dnsb.images.platforms.debian import BOOKWORM, TRIXIE

if TYPE_CHECKING:
    from dnsb.context import Context

_FILE = f"{ETC}/scripted/script.json"
# The program answers these by itself: with "ok", or with why it cannot load the script.
_ASK = (
    """said=$(dig +time=20 +tries=1 +short @127.0.0.1 CH TXT {}.dnsb); echo "$said"; [ "$said" = '"ok"' ]"""
)


class _Script(NamedTuple):
    """`code` starts with empty lines if that gives it the line numbers of the file that it is in."""

    code: str
    pos: Pos | None
    indent: int = 0


class Scripted(DnsServer):
    name = "scripted"
    # The series is dnspython's.
    releases = {"2.3": BOOKWORM, "2.7": TRIXIE}
    options = {"script": text("A Python file that defines answer(query), or the code itself.")}
    scripted = True

    def edges(self, service: Service, context: Context) -> Iterable[Edge]:
        _check(_script(service, context), service)
        return super().edges(service, context)

    def render(self, service: Service, context: Context, placed: Placed) -> ContainerSpec:
        script, services = _script(service, context), context.lab.services.values()
        path = script.pos.source.path if script.pos else None
        settings = {
            "code": script.code,
            "file": os.path.relpath(path, context.inputs.root) if path else "script",
            "services": {other.name: other.addresses for other in services if other.rip},
        }
        caches = not {"recursor", "forwarder"}.isdisjoint(service.roles)
        return ContainerSpec(
            files={_FILE: File(json.dumps(settings, indent=1).encode(), effect="reload")},
            folders={ETC: ""},
            command=["python3", "-uB", "/usr/local/bin/scripted.py", _FILE],
            probe=_ASK.format("status"),
            reload=["sh", "-c", _ASK.format("status")],
            flush=["sh", "-c", _ASK.format("load")] if caches else (),
            caches=caches,
            cached=True,
            stateful=True,
        )


def _script(service: Service, context: Context) -> _Script:
    written = dns_options(service).script
    if not service.image.generated:
        raise error(
            "a script runs only on dnsb's own image", service.value_pos("image"), "'from' sets its base"
        )
    if not written:
        hint = "add 'script: FILE.py', with a function answer(query)"
        raise error(f"'{service.name}' has no 'script'", service.pos, hint)
    if "\n" not in written and "(" not in written and "=" not in written:
        source = context.inputs.source(context.inputs.locate(written), written)
        return _Script(source.text, Pos(source, 1))
    if (first := written.line_pos(1)) is None:
        return _Script(str(written), None)
    return _Script("\n" * (first.line - 1) + written, first, first.column - 1)


def _check(script: _Script, service: Service) -> None:
    """The code is only compiled here. It runs nowhere but in its container."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(script.code, "script", "exec", dont_inherit=True)
            defined = symtable.symtable(script.code, "script", "exec").get_identifiers()
    except (SyntaxError, ValueError, RecursionError, MemoryError) as failure:
        at = script.pos
        if at and isinstance(failure, SyntaxError) and failure.lineno:
            at = Pos(at.source, failure.lineno, script.indent + max(1, failure.offset or 1))
        raise error(f"this is not valid Python: {getattr(failure, 'msg', failure)}", at) from None
    if "answer" not in defined:
        raise error(
            "this script does not define 'answer'", dns_options(service).script, "write: def answer(query):"
        )


SOFTWARE = Scripted()
