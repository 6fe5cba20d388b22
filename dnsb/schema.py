"""What an outside package describes its keys with."""

from dnsb.core.schema import (
    Schema,
    anything,
    boolean,
    choice,
    either,
    integer,
    list_of,
    map_of,
    one_or_list,
    record,
    text,
)

__all__ = [
    "Schema",
    "anything",
    "boolean",
    "choice",
    "either",
    "integer",
    "list_of",
    "map_of",
    "one_or_list",
    "record",
    "text",
]
