"""Checks the keys of the lab and of its services, and sets aside the values that are wrong."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache

from dnsb import images
from dnsb.core.problems import Problems, closest, error
from dnsb.core.schema import Schema, conform
from dnsb.core.values import Map
from dnsb.pipeline.lab_schema import LAB_KEYS, SERVICE_KEYS, software_keys

_MEANT = {"services": "builds", "subnet": "inet", "ip": "address"}
# They say where DNSB runs its signing tools. dnsb signs by itself.
_NEEDLESS = ("util_mode", "util_image", "util_auto_install")
_UNSUPPORTED = {"plugins": "a package adds a server or tool through the entry point 'dnsb.software'"}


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


def check_lab_keys(doc: Map, problems: Problems) -> None:
    for key in doc:
        if key in _UNSUPPORTED:
            problems.error(f"DNSB's '{key}' is not supported", key, _UNSUPPORTED[key])
        elif key not in LAB_KEYS and key not in _NEEDLESS:
            _unknown(key, tuple(LAB_KEYS), problems)


def check_service_keys(
    config: Map, software_options: Mapping[str, Schema], software: str | None, problems: Problems
) -> None:
    """Reports the keys that neither dnsb, Compose nor the service's software reads."""
    for key in config:
        if key in SERVICE_KEYS or key in software_options:
            continue
        others = software_keys()
        if key not in others:
            _unknown(key, (*SERVICE_KEYS, *others), problems)
        elif config[key] is not None:
            takers = ", ".join(name for name, kind in images.working().items() if key in kind.options)
            subject = software or "an image whose software dnsb does not know"
            problems.error(f"'{key}' does not apply to {subject}", key, f"it is for: {takers}")


def misspelling(config: Map, *keys: str) -> bool:
    """Whether `config` has a key that is reported as a misspelling of one of `keys`."""
    return any(key not in keys and not key.startswith("x-") and _meant(str(key), keys) for key in config)


def require(doc: Map, key: str, example: str) -> None:
    if key not in doc:
        raise error(f"the lab has no '{key}'", doc, f"add a line like '{key}: {example}'")


@lru_cache(maxsize=1024)
def _meant(key: str, known: tuple[str, ...]) -> str | None:
    if _MEANT.get(key) in known:
        return _MEANT[key]
    # Short words are all close to each other: `id` is no misspelling of `pid`.
    return closest(key, known, 0.8 if len(key) > 3 else 0.85)


def _unknown(key: str, known: tuple[str, ...], problems: Problems) -> None:
    if key.startswith("x-"):
        return
    if re.match(r"[\w-]+:\S", key):
        problems.error(f"unknown key '{key}'", key, "a key needs a space after its colon")
    elif meant := _meant(str(key), known):
        problems.error(f"unknown key '{key}'", key, f"did you mean '{meant}'?")
    else:
        hint = "scripts and variables can read it; under 'vars' it gives no warning"
        problems.warn(f"unknown key '{key}' is left out of the output", key, hint)
