"""Asks one server for a whole zone: by a transfer, or question by question."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import dns.message
import dns.tsig

from dnsb.core.problems import error
from dnsb.core.words import quoted
from dnsb.images.dns.query.dig import address_of, perl_program
from dnsb.images.dns.query.packets import make_query, records_in
from dnsb.images.dns.query.questions import Question
from dnsb.runtime.base import Result

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

_MOST_SECONDS = 3600
_TRANSFER_SECONDS = 120


class Channel(NamedTuple):
    """A way to a server. `run` runs a program where the questions start, and takes `stdin` and `timeout`."""

    server: str
    run: Callable[..., Result]
    address: str
    source: str = ""
    key: dns.tsig.Key | None = None

    def ask(
        self, questions: Sequence[Question], recurse: bool, timeout: float = 10, sources: Sequence[str] = ()
    ) -> list[bytes]:
        """The replies, in order. One that did not come is empty. With `sources`, each of those asks all."""
        if not questions:
            return []
        lines = "".join(f"{self._query(question, recurse).hex()}\n" for question in questions)
        program = perl_program(["bulk"], self.address, timeout, self.source)
        result = self.run([*program, *sources], stdin=lines.encode(), timeout=_MOST_SECONDS)
        if result.code:
            raise error(f"cannot ask '{self.server}'{quoted(result.stderr.splitlines()[-5:])}")
        return list(map(bytes.fromhex, result.stdout.splitlines()))

    def transfer(self, zone: str) -> set[Question]:
        """The names and types of a zone. None if the server does not send it."""
        program = perl_program(["relay"], self.address, _TRANSFER_SECONDS, self.source)
        query = self._query((zone, "AXFR"), recurse=False).hex()
        result = self.run([*program, "tcp", "AXFR", query], timeout=2 * _TRANSFER_SECONDS)
        messages = [] if result.code else list(map(bytes.fromhex, result.stdout.splitlines()[:-1]))
        if not messages or messages[-1][3] & 15:
            return set()
        pairs = {(record.name, record.kind) for message in messages for record in records_in(message)}
        return {(name, kind) for name, kind in pairs if kind not in ("OPT", "TSIG")}

    def _query(self, question: Question, recurse: bool) -> bytes:
        wire = make_query(question, recurse)
        if not self.key:
            return wire
        message = dns.message.from_wire(wire)
        message.use_tsig(self.key)
        return message.to_wire()


def channel_to(running: RunningLab, server: str, ipv6: bool = False) -> Channel:
    """From the server's own container."""
    return Channel(
        server, lambda argv, **how: running.run_tool(server, argv, **how), address_of(running, server, ipv6)
    )
