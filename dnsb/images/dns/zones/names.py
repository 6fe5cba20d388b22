"""Domain names, as text in one form: absolute, lower case, and with `\\DDD` for each unusual byte.

A dot in such text always ends a label, so plain string operations suffice, and it is safe in a zone file.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from ipaddress import IPv6Address

ROOT = "."
_SIMPLE = re.compile(r"(?:[A-Za-z0-9_*/-]{1,63}\.)+")
_LABEL = re.compile(r"((?:[^.\\]|\\.)*)\.", re.S)
_ESCAPE = re.compile(rb"\\([0-9]{1,3}|.|$)", re.S)
_UNUSUAL = re.compile(rb"[^A-Za-z0-9_*/-]")
_NOT_IN_HOST = re.compile(r"[^a-z0-9-]")


class Invalid(Exception):
    """Bad DNS text. Whoever knows the line turns it into an error that points at `word`."""

    def __init__(self, message: str, word: str = "", hint: str | None = None) -> None:
        super().__init__(message)
        self.message, self.word, self.hint = message, word, hint


class Cased(str):
    """Text in lower case, which is how it is compared, with the spelling that a zone file gave it."""

    spelling: str


def cased(spelling: str, lower: str | None = None) -> str:
    lower = spelling.lower() if lower is None else lower
    if lower == spelling:
        return lower
    text = Cased(lower)
    text.spelling = spelling
    return text


def spelled(text: str) -> str:
    return text.spelling if type(text) is Cased else text


def shown(word: str) -> str:
    """A user's word, quoted and cut for a message."""
    word = word if len(word) <= 70 else f"{word[:67]}..."
    return f"'{word}'" if word.isprintable() else repr(word)


def plain(name: str) -> str:
    """A name without its final dot, as people and most config files write it."""
    return name[:-1] or ROOT


def join(labels: str, zone: str) -> str:
    return f"{labels}." if zone == ROOT else f"{labels}.{zone}"


def absolute(word: str, origin: str = ROOT) -> str:
    """The name that `word` stands for in a zone file with this origin."""
    return in_full(word, origin).lower()


def in_full(word: str, origin: str) -> str:
    """As `absolute`, but in the letter case that it was written in."""
    if word == "@":
        return origin
    if word == ROOT:
        return ROOT
    name = word if word.endswith(".") else join(word, origin)
    if len(name) < 255 and word.isascii() and _SIMPLE.fullmatch(name):
        return name
    return _unusual(word, origin)


def _unusual(word: str, origin: str) -> str:
    if '"' in word.replace('\\"', ""):
        raise Invalid(f"a name takes no quotes: {shown(word)}", word)
    if control := re.search(r"[\0-\x1f\x7f]", word):
        hint = f"if you mean it, write \\{ord(control[0]):03d}"
        raise Invalid(f"the name {shown(word)} holds a control character", word, hint)
    text = re.sub("[\u3002\uff0e\uff61]", ".", word)
    backslashes = len(text[:-1]) - len(text[:-1].rstrip("\\"))
    if text.endswith("\\") and backslashes % 2 == 0:
        raise Invalid(f"{shown(word)} ends in a backslash", word)
    if not text.endswith(".") or backslashes % 2:
        text = join(text, origin)
    labels = [_label(label, word) for label in _LABEL.findall(text)]
    if not all(labels):
        raise Invalid(f"the name {shown(word)} has an empty label", word)
    if max(map(len, labels)) > 63:
        raise Invalid(f"the name {shown(word)} has a label of more than 63 bytes", word)
    if sum(map(len, labels)) + len(labels) > 254:
        raise Invalid(f"the name {shown(word)} is longer than 255 bytes", word)
    return "".join(_UNUSUAL.sub(lambda m: b"\\%03d" % m[0][0], label).decode() + "." for label in labels)


def _label(label: str, word: str) -> bytes:
    if label.isascii():
        return unescape(label, word)
    import idna

    try:
        return idna.alabel(idna.uts46_remap(label, std3_rules=False))
    except (idna.IDNAError, ValueError) as failure:
        raise Invalid(f"{shown(word)} is not a valid international name", word, str(failure)) from None


def escaped(word: str) -> str:
    """With `\\DDD` for each byte that is not ASCII. A surrogate stands for a byte that was no UTF-8."""

    def escape(match: re.Match[str]) -> str:
        return match[1] or "".join(f"\\{byte:03d}" for byte in match[2].encode(errors="surrogateescape"))

    return word if word.isascii() else re.sub(r"(\\[\0-\x7f])|\\?([^\0-\x7f])", escape, word)


def unescape(text: str, word: str) -> bytes:
    """The bytes that zone-file text stands for."""

    def byte(match: re.Match[bytes]) -> bytes:
        code = match[1]
        if code and not code.isdigit():
            return code
        if len(code) != 3 or int(code) > 255:
            hint = "write \\\\ for a backslash, or \\DDD for a byte from 000 to 255"
            raise Invalid(f"bad escape in {shown(word)}", word, hint)
        return bytes([int(code)])

    try:
        return _ESCAPE.sub(byte, text.encode())
    except UnicodeEncodeError:
        raise Invalid(f"{shown(word)} is not valid Unicode", word) from None


def within(name: str, zone: str) -> bool:
    return zone in (ROOT, name) or name.endswith(f".{zone}")


def ancestors(name: str) -> Iterator[str]:
    """The names above `name`, nearest first."""
    while name != ROOT:
        name = name.partition(".")[2] or ROOT
        yield name


def host(prefix: str, target: str, zone: str) -> str:
    """The name in `zone` that is made for a service or an address, such as ns-root.example.com."""
    return absolute((prefix + _NOT_IN_HOST.sub("-", target.lower()))[:63], zone)


def reverse(address: str) -> str:
    """The reverse name of an address, or of the first octets of an IPv4 one."""
    if ":" in address:
        return f"{IPv6Address(address).reverse_pointer}."
    return ".".join(reversed(address.split("."))) + ".in-addr.arpa."
