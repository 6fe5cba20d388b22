"""Has the user's BIND listen on, and send from, the address that its container has."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_address

from dnsb.images.dns.config import addresses
from dnsb.images.dns.config.bind_parser import Statement, named
from dnsb.images.dns.config.merge import NO_ADDRESS
from dnsb.images.dns.config.user_config import UserConfig
from dnsb.images.dns.config.view import ServerView

_SOURCES = ("query-source", "transfer-source", "notify-source", "parental-source")


def fit_sources(user_config: UserConfig, statements: Sequence[Statement]) -> None:
    """`statements` are those at every depth."""
    service = user_config.service
    for setting in named(statements, *_SOURCES):
        foreign = next((word for word in setting.words if _is_foreign(word, service.rip)), None)
        if service.rip and foreign:
            text = " ".join(setting.words).replace(foreign, service.rip)
            user_config.replace(setting, f"{text};", why=NO_ADDRESS)
            if foreign not in service.stands_for:
                message = f"the container does not have the address {foreign}, so it sends from {service.rip}"
                user_config.warn(message, setting)


def _is_foreign(word: str, own: str | None) -> bool:
    with suppress(ValueError):
        address = ip_address(word)
        return not (address.is_loopback or address.is_unspecified or word == own)
    return False


def added(
    user_config: UserConfig, view: ServerView, options: Sequence[Statement], top: Sequence[Statement]
) -> list[str]:
    """The addresses on which to listen besides, at port 53."""
    service = user_config.service
    given, port = list(named(options, "listen-on")), next(named(options, "port"), None)
    if not given and not port:
        return ["any"] if view.protocols else []
    acls = {acl.value: acl.children for acl in named(top, "acl")}

    def listens(address: str) -> bool:
        plain = (statement for statement in given if _port(statement, port) == "53")
        return any(_covers(statement.children, address, acls) for statement in plain)

    if not service.rip or listens(service.rip) or (not given and _port(None, port) == "53"):
        return ["127.0.0.1" if given else "any"]
    if not any(map(listens, service.stands_for)):
        message = f"this leaves out the service's address, so dnsb adds {service.rip}, port 53"
        user_config.warn(message, given[0] if given else port or options[0])
    return ["127.0.0.1", service.rip]


def _port(listen: Statement | None, default: Statement | None) -> str:
    words = listen.words if listen else ()
    if "tls" in words or "http" in words:
        return ""
    return words[words.index("port") + 1] if "port" in words[:-1] else default.value if default else "53"


def _covers(elements: Sequence[Statement], address: str, acls: Mapping[str, Sequence[Statement]]) -> bool:
    """As named reads a list: the first element that matches decides."""
    for element in elements:
        word = "".join(element.words)
        name = word.lstrip("!")
        if name in acls:
            # Without itself, so that a circle ends.
            matches = _covers(acls[name], address, {key: acl for key, acl in acls.items() if key != name})
        elif not name:
            matches = _covers(element.children, address, acls)
        else:
            matches = name in ("any", "localhost", "localnets") or addresses.covers(name, address)
        if matches:
            return not word.startswith("!")
    return False
