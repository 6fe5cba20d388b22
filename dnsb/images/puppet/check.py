"""The `catalog` check."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from dnsb.core.difference import Hidden
from dnsb.core.model import Service
from dnsb.core.schema import anything, map_of, text
from dnsb.core.secrets import SECRETS
from dnsb.core.values import Map, listed, to_plain
from dnsb.images.agents.run import AgentCheck, unknown
from dnsb.images.puppet.agent import PuppetAgent
from dnsb.images.puppet.catalog import RELATIONSHIPS, redacted
from dnsb.images.puppet.options import puppet_data
from dnsb.interfaces.agent import Agent
from dnsb.interfaces.check import NODE
from dnsb.interfaces.compiler import Catalog

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab


class CatalogCheck(AgentCheck):
    name = "catalog"
    keys = {
        "catalog": text("A resource in the node's catalog, such as File[/etc/motd]."),
        "node": NODE,
        "params": map_of(anything(), "Parameters that the resource has."),
    }
    takes_listed = True

    def fits(self, agent: Agent) -> bool:
        return isinstance(agent, PuppetAgent)

    def fault(self, running: RunningLab, check: Map, service: Service, agent: Agent) -> str:
        assert isinstance(agent, PuppetAgent)
        return self._compare(check, agent.catalog(running, service))

    def fault_in(self, catalog: Catalog, check: Map, agent: Agent) -> str:
        resources = {name.removeprefix("@@"): values for name, values in catalog.resources.items()}
        params = check.get("params") or Map()
        for name in {*RELATIONSHIPS, "tag"}.intersection(params):
            # As the catalog has these for `diff`, to which their order is nothing.
            items = sorted(listed(params[name]), key=str)
            params = params.put(name, items[0] if len(items) == 1 else items or params[name])
        return self._compare(check.put("params", params), resources)

    def _compare(self, check: Map, resources: Mapping[str, Mapping[str, Any]]) -> str:
        reference = _canonical(check["catalog"])
        if reference not in resources:
            return f"expected {reference}, got a catalog without {unknown(reference, resources)}"
        wrong = []
        for name, expected in (check.get("params") or {}).items():
            value = resources[reference].get(name)
            actual = redacted(value.value) if isinstance(value, Hidden) else value
            if _comparable(actual) in (_comparable(expected), _comparable(puppet_data(expected))):
                continue
            if isinstance(value, Hidden) and not SECRETS.shown:
                # A near miss would tell most of it.
                SECRETS.add_marked(to_plain(expected))
                wrong.append(f"expected another {name}: it differs, and is sensitive")
            else:
                got = "no such parameter" if actual is None else repr(SECRETS.hide(actual, name))
                wrong.append(f"expected {name} = {SECRETS.hide(to_plain(expected), name)!r}, got {got}")
        return "\n".join(wrong)


def _canonical(reference: str) -> str:
    """`file['/x']` as a catalog spells it: `File[/x]`."""
    kind, bracket, title = reference.removesuffix("]").partition("[")
    if len(title) > 1 and title[0] == title[-1] and title[0] in "'\"":
        title = title[1:-1]
    return f"{'::'.join(part.capitalize() for part in kind.split('::'))}[{title}]" if bracket else reference


def _comparable(value: Any) -> Any:
    """Scalars as text, since a lab file does not say whether `80` is a number."""
    if isinstance(value, dict):
        return {str(key): _comparable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_comparable(item) for item in value]
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)


CATALOG = CatalogCheck()
