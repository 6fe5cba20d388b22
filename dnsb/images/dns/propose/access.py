"""Judges BIND's address match lists, to tell whether they let a lab's question in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from ipaddress import IPv4Network

from dnsb.images.dns.conf.named import Statement

# A question comes from the server's own address, which these all match.
_ITSELF = ("any", "localhost", "localnets")


def admits(rule: Statement | None, acls: Mapping[str, Statement], inet: IPv4Network) -> bool:
    """No rule at all admits it."""
    return rule is None or bool(_verdict(rule.children, acls, inet))


def _verdict(items: Sequence[Statement], acls: Mapping[str, Statement], inet: IPv4Network) -> bool | None:
    """That of the first item that matches, or None."""
    for item in items:
        text = "".join(item.words)
        word = text.lstrip("!")
        if not word:
            matches = bool(_verdict(item.children, acls, inet))
        elif word in acls:
            # Without itself, so that a list that names itself comes to an end.
            others = {name: acl for name, acl in acls.items() if name != word}
            matches = bool(_verdict(acls[word].children, others, inet))
        else:
            matches = word in _ITSELF or _covers(word, inet)
        if matches:
            return word == text
    return None


def _covers(word: str, inet: IPv4Network) -> bool:
    """BIND lets a prefix leave out its last octets, as in 10/8."""
    address, _, length = word.partition("/")
    padded = address + ".0" * (3 - address.count("."))
    try:
        return inet.subnet_of(IPv4Network(f"{padded}/{length or 32}", strict=False))
    except ValueError:
        return False
