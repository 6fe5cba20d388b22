"""Where the user's config listens and sends from, as far as all servers are alike."""

from __future__ import annotations

import re
from ipaddress import ip_address

from dnsb.core.model import Service
from dnsb.images.dns.config.addresses import single
from dnsb.images.dns.config.user_config import Span, TextSpan, UserConfig

INTERFACE = re.compile(r"[a-z][\w.-]*")
SEVERAL = "on a wildcard it may reply from another address than the one that was asked"


def is_as_written(service: Service) -> bool:
    """On subnets a service can have its production addresses, so to fit its config would hide mistakes."""
    return bool(service.subnets)


def is_foreign(service: Service, word: str) -> bool:
    """Whether it is an address, and one of another machine."""
    if (address := single(word)) is None:
        return False
    parsed = ip_address(address)
    return not (parsed.is_loopback or parsed.is_unspecified or address in service.addresses)


def warn_if_foreign(user_config: UserConfig, word: str, at: Span) -> None:
    """`word` may have a port behind it."""
    service, address = user_config.service, word.partition("@")[0]
    if is_foreign(service, address):
        hint = f"it has {', '.join(service.addresses)}; correct this line, or the service's 'address'"
        user_config.warn(f"'{service.name}' does not have the address {address}", at, hint)


def warn_of_no_listener(user_config: UserConfig, at: Span | None) -> None:
    service = user_config.service
    message = f"this config listens on no address of '{service.name}' at port 53, where the lab asks"
    user_config.warn(message, at or TextSpan(user_config.main or "", 0))


def spread(user_config: UserConfig, address: str, at: Span) -> list[str]:
    """For NSD and Unbound: the addresses that take the place of a wildcard. Any other stands for itself."""
    service, is_ipv6 = user_config.service, ":" in address
    own = [other for other in service.addresses if (":" in other) == is_ipv6]
    if single(address) not in ("0.0.0.0", "::") or len(own) < 2:
        return [address]
    message = f"'{service.name}' has several addresses, so dnsb names each here: {SEVERAL}"
    user_config.warn(message, at, "name them yourself, since production does that too")
    return ["::1" if is_ipv6 else "127.0.0.1", *own]
