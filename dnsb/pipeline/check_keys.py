"""Checks the keys of the lab and of its services, and sets aside the values that are wrong."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

from dnsb.core.problems import Problems, closest, error
from dnsb.core.schema import Schema, conform
from dnsb.core.values import Map
from dnsb.pipeline.lab_schema import LAB_KEYS

_MEANT = {
    **{"services": "builds", "ip": "address", "encryption": "encrypted"},
    **dict.fromkeys(("isolation", "sealed"), "isolated"),
    "tests": "checks",
}


def valid_keys(config: Map, keys: Mapping[str, Schema], problems: Problems) -> Map:
    """`config` without those of `keys` whose value is empty or wrong. The wrong ones are reported."""
    wrong = [
        key
        for key, value in config.items()
        if key in keys and (value is None or not conform(value, keys[key], key, problems, key))
    ]
    if wrong:
        config = config.copy()
        for key in wrong:
            del config[key]
    return config


def check_lab(doc: Map) -> Map:
    """The lab without its empty keys. A wrong outline stops the build, since no later stage could read it."""
    problems = Problems()
    doc = valid_keys(doc, LAB_KEYS, problems)
    problems.check()
    return doc


def misspelling(config: Map, *keys: str) -> bool:
    """Whether `config` has a key that is reported as a misspelling of one of `keys`."""
    return any(key not in keys and not key.startswith("x-") and meant_by(str(key), keys) for key in config)


def require(doc: Map, key: str, example: str) -> None:
    if key not in doc:
        raise error(f"the lab has no '{key}'", doc, f"add a line like '{key}: {example}'")


@lru_cache(maxsize=1024)
def meant_by(key: str, known: tuple[str, ...]) -> str | None:
    if key.lower() == "subnet":
        # At the top, it is most often what another tool calls `inet`.
        return next((meant for meant in ("inet", "subnets") if meant in known), None)
    if _MEANT.get(key.lower()) in known:
        return _MEANT[key.lower()]
    # Short words are all close to each other: `id` is no misspelling of `pid`.
    return closest(key, known, 0.8 if len(key) > 3 else 0.85)
