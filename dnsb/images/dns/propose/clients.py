"""Works out whom a config lets in, so that the lab can have a client that it does."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from ipaddress import IPv4Network
from typing import NamedTuple

from dnsb.images.dns.config.addresses import address_range, covers, covers_network, is_neighbour
from dnsb.images.dns.config.bind_parser import Statement

# For a view that is meant for everyone else.
_STRANGERS = ("203.0.113.77", "198.51.100.77", "192.0.2.77")
# Far enough into a network to be none of its servers.
_OFFSET = 77


def candidates(words: Iterable[str]) -> Iterator[str]:
    """An address in each of the networks that these words name, and then some strangers."""
    for span in filter(None, map(address_range, words)):
        if not (span.first.is_loopback or span.first.is_unspecified):
            yield str(span.first + min(_OFFSET, (int(span.last) - int(span.first) + 1) // 2))
    yield from _STRANGERS


class BindClient(NamedTuple):
    """Whoever asks from `address`. Without one it is the server itself, somewhere in `inet`."""

    acls: Mapping[str, Statement]
    inet: IPv4Network
    address: str = ""
    # The server's addresses in production.
    own: Sequence[str] = ()

    def passes(self, rule: Statement | None) -> bool:
        """No rule at all lets everyone in."""
        return rule is None or bool(self._verdict(rule.children))

    def _verdict(self, items: Sequence[Statement]) -> bool | None:
        """That of the first item that matches, or None."""
        for item in items:
            text = "".join(item.words)
            word = text.lstrip("!")
            if not word:
                matches = bool(self._verdict(item.children))
            elif word in self.acls:
                # Without itself, so that a list that names itself comes to an end.
                others = {name: acl for name, acl in self.acls.items() if name != word}
                matches = bool(self._replace(acls=others)._verdict(self.acls[word].children))
            else:
                matches = word == "any" or self._is(word)
            if matches:
                return word == text
        return None

    def _is(self, word: str) -> bool:
        if not self.address:
            return word in ("localhost", "localnets") or covers_network(word, self.inet)
        return is_neighbour(self.address, self.own) if word == "localnets" else covers(word, self.address)
