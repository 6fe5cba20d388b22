"""Options that older configs have, and with which no BIND from 9.18 on starts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from dnsb.images.dns.config.bind_parser import Statement
from dnsb.images.dns.config.user_config import UserConfig
from dnsb.images.dns.options import RETIRED_OPTIONS, allows
from dnsb.images.old_base_images import release

_GONE_IN = (9, 18)
_NAMES = """
    acache-cleaning-interval acache-enable additional-from-auth additional-from-cache allow-v6-synthesis
    cache-file cleaning-interval deallocate-on-exit dnssec-enable dnssec-lookaside fake-iquery
    fetch-glue filter-aaaa filter-aaaa-on-v4 filter-aaaa-on-v6 geoip-use-ecs has-old-clients
    host-statistics host-statistics-max ixfr-base ixfr-tmp-file lwres maintain-ixfr-base max-acache-size
    max-ixfr-log-size min-roots multiple-cnames named-xfer nosit-udp-size pubkey queryport-pool-ports
    queryport-pool-updateinterval request-sit rfc2308-type1 serial-queries sit-secret
    statistics-interval support-ixfr topology treat-cr-as-space use-id-pool use-ixfr use-queryport-pool
"""
_RETIRED = frozenset(_NAMES.split())
# In other blocks such a word may be the name of an ACL or a key.
_SCOPES = ("options", "view", "zone", "server")


def retired(statements: Iterable[Statement]) -> Iterator[Statement]:
    for statement in statements:
        if statement.name in _RETIRED:
            yield statement
        elif statement.name in _SCOPES:
            yield from retired(statement.children)


def leave_out(user_config: UserConfig, statements: Iterable[Statement]) -> None:
    """Only for a release that is known to refuse them, and if the lab allows them."""
    image = user_config.service.image
    if not image.generated or release(image.version) < _GONE_IN:
        return
    for option in retired(statements):
        message = f"BIND {image.version} does not start with the retired option '{option.name}'"
        if allows(user_config.service, RETIRED_OPTIONS):
            user_config.replace(option, why=f"{message}, and the service has 'allow: {RETIRED_OPTIONS}'")
        else:
            hint = f"remove it; or to have it left out, give the service 'allow: {RETIRED_OPTIONS}'"
            user_config.context.problems.error(message, user_config.pos(option.path, option.start), hint)
