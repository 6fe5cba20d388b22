"""Has the user's BIND listen on, and send from, an address that its container has."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from dnsb.images.dns.config import addresses, listening
from dnsb.images.dns.config.bind_parser import Statement, named
from dnsb.images.dns.config.merge import NO_ADDRESS
from dnsb.images.dns.config.user_config import UserConfig
from dnsb.images.dns.config.view import ServerView

SOURCES = ("query-source", "transfer-source", "notify-source", "parental-source")
SOURCES_V6 = tuple(f"{name}-v6" for name in SOURCES)


def fit_sources(user_config: UserConfig, statements: Sequence[Statement]) -> None:
    """`statements` are those at every depth."""
    service = user_config.service
    if listening.is_as_written(service):
        items = (item for rule in named(statements, "listen-on", "listen-on-v6") for item in rule.children)
        for setting in (*named(statements, *SOURCES, *SOURCES_V6), *items):
            for word in setting.words:
                listening.warn_if_foreign(user_config, word, setting)
        return
    for setting in named(statements, *SOURCES):
        foreign = next((word for word in setting.words if listening.is_foreign(service, word)), None)
        if service.rip and foreign:
            text = " ".join(setting.words).replace(foreign, service.rip)
            user_config.replace(setting, f"{text};", why=NO_ADDRESS)
            message = f"the container does not have the address {foreign}, so it sends from {service.rip}"
            user_config.warn(message, setting)


def added(
    user_config: UserConfig, view: ServerView, options: Sequence[Statement], top: Sequence[Statement]
) -> list[str]:
    """The addresses on which to listen besides, at port 53."""
    service = user_config.service
    given, port = list(named(options, "listen-on")), next(named(options, "port"), None)
    if not given and not port:
        return ["any"] if view.protocols else []

    def listens(address: str) -> bool:
        return listens_at(address, options, top)

    if not service.rip or listens(service.rip):
        return ["127.0.0.1" if given else "any"]
    if listening.is_as_written(service):
        if not any(map(listens, service.addresses)):
            listening.warn_of_no_listener(user_config, given[0] if given else port)
        if port and not given:
            why = "named takes that for granted only without dnsb's own 'listen-on'"
            user_config.insert(port.path, port.end, "listen-on { any; };", why=why)
        return ["127.0.0.1"]
    message = f"this leaves out the service's address, so dnsb adds {service.rip}, port 53"
    user_config.warn(message, given[0] if given else port or options[0])
    return ["127.0.0.1", service.rip]


def listens_at(address: str, options: Sequence[Statement], top: Sequence[Statement]) -> bool:
    """Whether named takes plain DNS at this address of its own."""
    given = list(named(options, "listen-on-v6" if ":" in address else "listen-on"))
    default = next(named(options, "port"), None)
    acls = {acl.value: acl.children for acl in named(top, "acl")}
    plain = (statement for statement in given if _port(statement, default) == "53")
    return (
        any(_covers(rule.children, address, acls) for rule in plain)
        if given
        else _port(None, default) == "53"
    )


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
