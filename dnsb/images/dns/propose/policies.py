"""Checks for response policy zones (RPZ): what they rewrite, and what they so hide of other zones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from dnsb.images.dns.config.addresses import address_range, covers
from dnsb.images.dns.propose.zones import PLAIN_NAME, Question, ZoneContent
from dnsb.images.dns.zones import names

# What a name resolves to if no policy applies.
UNFILTERED = "192.0.2.99"
# For a policy that goes by the address in the answer.
_LISTED = "listed.outside.example."
_ACTIONS = {"nxdomain": ".", "nodata": "*."}
_OTHER_TRIGGERS = ("rpz-ip.", "rpz-nsdname.", "rpz-nsip.", "rpz-client-ip.")


class Trial(NamedTuple):
    """A question whose answer the policy decides. It needs `address` for its name, from a server behind."""

    action: str
    question: Question
    address: str | None


class PolicyZone:
    def __init__(self, content: ZoneContent, override: str) -> None:
        self.override = override
        servers = content.sets.get((content.zone, "NS"), ())
        # By trigger, its data by type.
        self.rules: dict[str, dict[str, Sequence[str]]] = {}
        for (name, kind), data in content.sets.items():
            if name != content.zone and names.within(name, content.zone) and name not in servers:
                self.rules.setdefault(name.removesuffix(content.zone), {})[kind] = data
        self._networks = [_network(trigger) for trigger in self.rules if trigger.endswith(".rpz-ip.")]

    def applies(self, question: Question) -> bool:
        wildcards = (
            f"*.{above}" if above != names.ROOT else "*." for above in names.ancestors(question.name)
        )
        if any(trigger in self.rules for trigger in (question.name, *wildcards)):
            return True
        addresses = question.data or () if question.kind in ("A", "AAAA") else ()
        return any(covers(network, address) for network in self._networks for address in addresses)

    def trials(self) -> Iterator[Trial]:
        if self.override not in ("", "given", *_ACTIONS):
            return
        for trigger, data in self.rules.items():
            name, address, kind = trigger, UNFILTERED, "name"
            if trigger.endswith(".rpz-ip.") and (span := address_range(_network(trigger))):
                name, address, kind = _LISTED, str(span.last), "address"
            elif trigger.startswith("*."):
                name, kind = f"any{trigger[1:]}", "wildcard"
            if PLAIN_NAME.fullmatch(name) and not name.endswith(_OTHER_TRIGGERS) and ":" not in address:
                trial = self._trial(name, data, address)
                yield from [trial._replace(action=f"{kind} {trial.action}")] if trial else ()

    def _trial(self, name: str, data: Mapping[str, Sequence[str]], address: str) -> Trial | None:
        target = _ACTIONS.get(self.override) or "".join(data.get("CNAME", ())[:1])
        if target == ".":
            return Trial("nxdomain", Question(name, "A", rcode="NXDOMAIN"), address)
        if target == "*.":
            return Trial("nodata", Question(name, "A", []), address)
        if target == "rpz-passthru.":
            return Trial("passthru", Question(name, "A", [address]), address)
        behind = address if name == _LISTED else None
        if target:
            is_plain = PLAIN_NAME.fullmatch(target) and not target.startswith("rpz-") and not behind
            return Trial("alias", Question(name, "CNAME", [target]), None) if is_plain else None
        kind = next((kind for kind in (("A",) if behind else ("A", "AAAA", "TXT")) if kind in data), None)
        return Trial("data", Question(name, kind, data[kind]), behind) if kind else None


def _network(trigger: str) -> str:
    """24.0.2.0.192.rpz-ip. is 192.0.2.0/24, and `zz` stands for IPv6's `::`."""
    length, *labels = trigger.removesuffix(".rpz-ip.").split(".")
    labels.reverse()
    if len(labels) == 4 and "zz" not in labels:
        return f"{'.'.join(labels)}/{length}"
    address = ":".join(labels).replace(":zz:", "::").replace(":zz", "::").replace("zz:", "::")
    return f"{address}/{length}"
