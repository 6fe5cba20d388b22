"""One suite of a kitchen.yml, as kitchen-salt would run it on Debian."""

from __future__ import annotations

import re
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from dnsb.core.problems import error, suggest
from dnsb.core.values import listed
from dnsb.images.salt.propose.reading import mapping, parse, read
from dnsb.images.salt.settings import merge_settings

_FILES = ("kitchen.yml", ".kitchen.yml", "kitchen.yaml", ".kitchen.yaml")
_SERIES = re.compile(r"\b30[0-9]{2}\b")
_ERB = re.compile(r"<%(=?)(.*?)%>", re.DOTALL)
# The fallback in `ENV['X'] || 'a'` and in `ENV.fetch('X', 'a')`.
_FALLBACK = re.compile(r"""(?:\|\||,)\s*(?:'([^']*)'|"([^"]*)"|([\w.]+))\s*\)?\s*-?$""")


class Suite(NamedTuple):
    name: str
    file: Path
    provisioner: dict[str, Any]
    driver: dict[str, Any]
    others: list[str]
    has_erb: bool
    # The newest series of Salt that a platform names, or "".
    series: str


def read_suite(folder: Path, wanted: str | None) -> Suite | None:
    """None if the folder has no Kitchen file, or one that is not for Salt."""
    path = next((folder / name for name in _FILES if (folder / name).is_file()), None)
    if path is None:
        return None
    if "\0" in (text := read(path)):
        raise error(f"{path.name} is not UTF-8 text", hint="save it with the encoding UTF-8")
    if not re.search(r"""name:\s*['"]?salt_solo""", text):
        return None
    whole = mapping(parse(_ERB.sub(_without_ruby, text), path))
    suites = {
        str(suite["name"]): suite for suite in map(mapping, listed(whole.get("suites"))) if "name" in suite
    }
    suites = suites or {"default": {}}
    if wanted and wanted not in suites:
        raise error(f"{path.name} has no suite '{wanted}'", hint=suggest(wanted, suites))
    name = wanted or min(suites, key=lambda name: (not _for_debian(suites[name]), name != "default"))
    platforms = [mapping(each) for each in listed(whole.get("platforms"))]
    platform = next((each for each in platforms if "debian" in str(each.get("name"))), {})
    provisioner, driver = (
        reduce(merge_settings, (mapping(layer.get(key)) for layer in (whole, platform, suites[name])))
        for key in ("provisioner", "driver")
    )
    named = [each.get("name") for each in platforms]
    series = max(_SERIES.findall(str(named)), default="")
    others = [other for other in suites if other != name]
    return Suite(name, path, provisioner, driver, others, "<%" in text, series)


def _without_ruby(tag: re.Match[str]) -> str:
    fallback = _FALLBACK.search(tag[2].strip()) if tag[1] else None
    return ("".join(fallback.groups("")) if fallback else "") + "\n" * tag[0].count("\n")


def _for_debian(suite: dict[str, Any]) -> bool:
    platforms = listed(suite.get("includes"))
    return not platforms or any("debian" in str(name) for name in platforms)
