"""Runs octoDNS's own dry run, in a process of its own, and prints what it would create as JSON.

Of the user's config it keeps the YAML sources and octoDNS's own processors. Each target is replaced by an
empty one of the same name, so no other provider is loaded, and no secret is looked up.
"""

from __future__ import annotations

import json
import logging
import sys
import warnings
from typing import Any

from octodns.manager import Manager
from octodns.provider.yaml import YamlProvider
from octodns.record import Record
from octodns.yaml import safe_load

_YAML_PROVIDERS = ("octodns.provider.yaml.YamlProvider", "octodns.provider.yaml.SplitYamlProvider")
# The first asks the real DNS, and the second writes the time.
_UNFIT = ("octodns.processor.spf.", "octodns.processor.meta.")
_MANAGER_KEYS = ("auto_arpa", "processors", "post_processors", "validators")
_CONFIG = "dnsb-config"
_zones: dict[str, list[Any]] = {}


class EmptyTarget(YamlProvider):  # type: ignore[misc]
    """Like YAML, it takes every kind of record."""

    def populate(self, zone: Any, target: bool = False, lenient: bool = False) -> bool:
        _zones[zone.name] = []
        return False


class Collector:
    """To octoDNS, a way to show its plans."""

    def __init__(self, name: str) -> None:
        self.name = name

    def run(self, plans: list[Any], **others: Any) -> None:
        for _, plan in plans:
            _zones[plan.desired.name] = [_row(record) for record in sorted(c.new for c in plan.changes)]


def _row(record: Any) -> list[Any]:
    data = [] if "/" in record._type else record.to_rrset().rdatas
    is_dynamic = bool(getattr(record, "dynamic", None) or getattr(record, "geo", None))
    return [record.fqdn, record._type, record.ttl, data, is_dynamic, f", {record.context}"]


class _Pruned:
    """The user's config, without what leads outside."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.unused: list[str] = []
        self.lacking: list[str] = []
        self._providers = config["providers"]
        self._yaml = {
            name: keys for name, keys in self._providers.items() if keys.get("class") in _YAML_PROVIDERS
        }
        self._targets: dict[str, Any] = {}
        self._dropped: set[str] = set()
        self.config = {key: self._own(config.get(key) or {}, key) for key in ("processors", "validators")}
        manager = {key: value for key, value in (config.get("manager") or {}).items() if key in _MANAGER_KEYS}
        self.config["manager"] = {
            **self._with_own_processors(manager),
            "plan_outputs": {"lab": {"class": f"{__name__}.Collector"}},
        }
        zones = {name: self._zone(name, keys) for name, keys in config["zones"].items()}
        gone = [name for name, keys in zones.items() if keys is None]
        self.config["zones"] = {
            name: keys for name, keys in zones.items() if keys is not None and keys.get("alias") not in gone
        }
        self.lacking += (
            f"{name} is not served, as it is an alias of a zone that is not"
            for name, keys in zones.items()
            if keys and keys.get("alias") in gone
        )
        self.config["providers"] = self._yaml | self._targets
        self.unused += (
            f"the provider '{name}' ({keys.get('class')}) is neither loaded nor asked"
            for name, keys in self._providers.items()
            if name not in self._yaml
        )

    def _own(self, entries: dict[str, Any], key: str) -> dict[str, Any]:
        kept = {}
        for name, keys in entries.items():
            kind = str(keys.get("class", "octodns."))
            if kind.startswith("octodns.") and not kind.startswith(_UNFIT):
                kept[name] = keys
            else:
                self._dropped.add(name)
                self.lacking.append(f"the {key[:-1]} '{name}' ({kind}) is not run")
        return kept

    def _with_own_processors(self, keys: dict[str, Any]) -> dict[str, Any]:
        lists = (key for key in ("processors", "post_processors") if keys.get(key))
        return keys | {key: [name for name in keys[key] if name not in self._dropped] for key in lists}

    def _zone(self, name: str, keys: dict[str, Any]) -> dict[str, Any] | None:
        """What is wrong in it stays, for octoDNS to name."""
        keys = self._with_own_processors(dict(keys))
        if "sources" not in keys or "targets" not in keys:
            return keys
        sources, targets = keys["sources"] or [], keys["targets"] or []
        outside = [source for source in sources if source in self._providers and source not in self._yaml]
        keys["sources"] = [source for source in sources if source not in outside]
        if not keys["sources"]:
            self.lacking.append(f"{name} is not served, as none of its sources is YAML")
            return None
        self.lacking += (f"{name} lacks the records of '{source}', which is not YAML" for source in outside)
        if any(target not in self._providers for target in targets):
            keys["targets"] = [target for target in targets if target not in self._providers]
            return keys
        # A record may be meant for some targets only, by their names.
        target = next((target for target in targets if target not in self._yaml), "dnsb-lab")
        self._targets[target] = {"class": f"{__name__}.EmptyTarget", "directory": "."}
        if len(targets) > 1:
            self.unused.append(f"{name} has several targets; the lab has what '{target}' would get")
        return keys | {"targets": [target]}


def main() -> None:
    """The arguments are the config, and the types of records that belong to a provider."""
    path, *types = sys.argv[1:]
    logging.disable()
    warnings.simplefilter("ignore")
    for kind in types:
        Record.register_type(type("ProvidersRecord", (Record,), {"_type": kind}))
    result: dict[str, Any]
    try:
        with open(path) as stream:
            pruned = _Pruned(safe_load(stream, enforce_order=False))
        with open(_CONFIG, "w") as stream:
            json.dump(pruned.config, stream, ensure_ascii=False)
        Manager(_CONFIG).sync(dry_run=True, force=True)
        result = {"zones": dict(sorted(_zones.items())), "unused": pruned.unused, "lacking": pruned.lacking}
    # octoDNS raises plain exceptions too.
    except Exception as failure:
        result = {"error": f"{failure} is missing" if isinstance(failure, KeyError) else str(failure)}
    json.dump(result, sys.stdout)
