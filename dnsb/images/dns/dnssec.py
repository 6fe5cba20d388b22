"""DNSSEC across the lab: the chain of DS records, trust anchors, hooks, faults and renewal."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import dns.dnssec

from dnsb.context import Context
from dnsb.core.doc import Map, Text, flag
from dnsb.core.problems import Source, error
from dnsb.images.dns import names, zonefile
from dnsb.images.dns.dnskeys import Key, anchors, keys_for, published_keys
from dnsb.images.dns.names import plain
from dnsb.images.dns.published import Anchor, Published, ZoneFile, serial_of, with_serial
from dnsb.images.dns.rdata import DEFAULT_TTL
from dnsb.images.dns.records import RecordMaker
from dnsb.images.dns.signing import nsec3_parameters, sign
from dnsb.images.dns.zone import Hierarchy, Record, Zone, as_text

DAY = 86400
LIFETIME = 730 * DAY
RENEWAL = 365 * DAY
_MADE_BY_SIGNING = ("RRSIG", "NSEC", "NSEC3", "NSEC3PARAM")
# An NSEC3 owner is a label of 32 characters in front of the zone's name.
_LONGEST_NSEC3_ZONE = 221


def sign_zones(
    zones: Mapping[Zone, Map], hierarchy: Hierarchy, context: Context, published: Published
) -> None:
    """A verbatim zone among `zones` came signed, and only takes its place in the chain."""
    ours = {zone: settings for zone, settings in zones.items() if zone.verbatim is None}
    keys = {zone: published_keys(zone) for zone in zones if zone not in ours} | keys_for(ours, context)
    delegations: dict[Zone, list[Record]] = {zone: [] for zone in zones}
    withheld: dict[Zone, set[str]] = {zone: set() for zone in zones}
    for zone, settings in zones.items():
        published.secured.update((zone.name, *names.ancestors(zone.name)))
        fault = settings.get("fault")
        found = [_spoil(ds) if fault == "wrong-ds" else ds for ds in anchors(zone.name, keys[zone])]
        parents = [parent for parent in _parents(zone, hierarchy) if parent in zones]
        for parent in parents:
            if parent not in ours:
                _compare_with_fixed(parent, zone, keys[zone], context)
            elif not parent.get(zone.name, "DS"):
                delegations[parent] += (Record(zone.name, "DS", DEFAULT_TTL, ds.data) for ds in found)
            if fault == "missing-ds":
                withheld[parent].add(zone.name)
        if parents:
            continue
        if fault == "missing-ds":
            context.problems.warn(
                f"no signed zone delegates {plain(zone.name)}, so it has no DS to lose", fault
            )
        if gap := _gap(zone, hierarchy, zones):
            message = (
                f"{plain(zone.name)} is signed, but resolvers cannot validate it: {plain(gap.name)} is not"
            )
            context.problems.warn(message, settings, f"add 'dnssec: true' to '{gap.server}'")
        else:
            published.anchors.extend(found)
    published.anchors[:] = sorted(set(published.anchors))

    for zone, settings in ours.items():
        with context.problems.collect():
            unsigned = _prepared(zone, delegations[zone], settings, hierarchy, context)
            published.files[zone] = _signed(unsigned, keys[zone], withheld[zone], settings, context)
    context.problems.check()


def _compare_with_fixed(parent: Zone, zone: Zone, keys: list[Key], context: Context) -> None:
    """A verbatim parent cannot be given a DS."""
    tags = {str(dns.dnssec.key_id(key.dnskey)) for key in keys}
    if tags.isdisjoint(data.split()[0] for data in parent.get(zone.name, "DS")):
        message = f"{plain(parent.name)} is verbatim, and has no DS for the keys of {plain(zone.name)}"
        context.problems.warn(message, zone.at, "sign with the keys that its DS names: see 'dnssec.include'")


def _spoil(ds: Anchor) -> Anchor:
    return ds._replace(digest=ds.digest[::-1])


def _parents(zone: Zone, hierarchy: Hierarchy) -> list[Zone]:
    """The zones whose delegation leads to this copy of the zone."""
    family = {member.ip for member in hierarchy.family(zone)}
    alone = len(hierarchy.zones[zone.name]) == 1
    return [
        parent
        for parent in hierarchy.parents.get(zone.name, ())
        if alone or not parent.cuts[zone.name] or not family.isdisjoint(parent.cuts[zone.name])
    ]


def _gap(zone: Zone, hierarchy: Hierarchy, signed: Mapping[Zone, Map]) -> Zone | None:
    """An unsigned zone between this one and a signed one further up."""
    parents = _parents(zone, hierarchy)
    if parents and parents[0] not in signed:
        above = _parents(parents[0], hierarchy)
        if any(parent in signed for parent in above) or _gap(parents[0], hierarchy, signed):
            return parents[0]
    return None


def _prepared(zone: Zone, added: list[Record], settings: Map, hierarchy: Hierarchy, context: Context) -> Zone:
    """A copy of the zone, with its children's DS records, as the `pre` hook leaves it."""
    records: Iterable[Record] = [*zone.records(), *added]
    hook = (settings.get("hooks") or {}).get("pre")
    if hook:
        text = _run_hook(hook, zone, as_text(records), context)
        source = Source(f"<{plain(zone.name)} after the hook at {hook.pos}>", text)
        records = zonefile.read(source, zone.name, context)
    copy = Zone(zone.name, zone.server, zone.at)
    copy.sound = zone.sound and not hook
    maker = RecordMaker(hierarchy, context)
    for record in records:
        if record.kind not in _MADE_BY_SIGNING:
            maker.add(copy, record)
    if not copy.get(zone.name, "SOA"):
        raise error(f"this hook leaves {plain(zone.name)} without an SOA record", hook)
    servers = (hierarchy.servers[member.name] for member in hierarchy.family(zone))
    if not _nsec3(zone, settings, context) and any(server.spoils_wildcard_nsec for server in servers):
        _pad_wildcards(copy)
    return copy


def _nsec3(zone: Zone, settings: Map, context: Context) -> str:
    if not flag(settings.get("nsec3"), context.lab.like_dnsb):
        return ""
    if len(zone.name) > _LONGEST_NSEC3_ZONE:
        message = f"the zone name {names.shown(plain(zone.name))} is too long for NSEC3"
        raise error(message, settings.get("nsec3") or zone.at)
    return nsec3_parameters(zone.name, salted=context.lab.like_dnsb)


def _pad_wildcards(zone: Zone) -> None:
    """Puts a name right after each wildcard, so that its NSEC record, not the wildcard's, is the proof."""
    for name in [name for name in zone.nodes if name.startswith("*.") and len(name) < 252]:
        zone.add(Record(f"_.{name}", "TXT", DEFAULT_TTL, '"keeps the proof of a wildcard answer valid"'))


def _signed(zone: Zone, keys: list[Key], withheld: set[str], settings: Map, context: Context) -> ZoneFile:
    fault, nsec3 = settings.get("fault"), _nsec3(zone, settings, context)
    hook = (settings.get("hooks") or {}).get("post")
    moment = _signing_time(zone, context)
    # Validators forgive up to a day of clock skew.
    period = (
        (moment - 30 * DAY, moment - 7 * DAY) if fault == "expired" else (moment - DAY, moment + LIFETIME)
    )

    soa, *rest = zone.records()
    key_texts = [(key.dnskey.to_text(), bool(key.private)) for key in keys]
    # Unsalted, it is spelled as in kept fingerprints.
    denial = nsec3 if context.lab.like_dnsb else bool(nsec3)
    inputs = f"{key_texts} {period} {denial} {fault} {sorted(withheld)} {hook}\n{as_text(rest)}"
    soa = with_serial(zone, soa, inputs, context)
    zone.nodes[zone.name]["SOA"] = {soa.data: soa}

    def lost(record: Record) -> bool:
        covered = record.data.partition(" ")[0] if record.kind == "RRSIG" else None
        if fault == "missing-rrsig" and covered not in (None, "DNSKEY"):
            return True
        # The NSEC record still promises a DS. Without that, the child would be insecure, not bogus.
        return record.name in withheld and "DS" in (record.kind, covered)

    text = as_text(record for record in sign(zone, keys, nsec3, *period) if not lost(record))
    if hook:
        text = _run_hook(hook, zone, text, context)
    serial = serial_of(soa) if zone.sound and not hook else None
    return ZoneFile(text, serial, True, nsec3)


def _signing_time(zone: Zone, context: Context) -> int:
    """When the zone counts as signed. It is kept, so that signatures stay the same until they are due."""
    kept = context.state.section("signed")
    moment: int = kept.get(zone.name, 0)
    if not moment - DAY < context.now < moment + RENEWAL:
        moment = kept[zone.name] = context.now
    context.rebuild_by(moment + RENEWAL)
    return moment


def _run_hook(hook: Text, zone: Zone, text: str, context: Context) -> str:
    values = {"zone_text": text, "zone": plain(zone.name), "service_name": str(zone.server)}
    result = context.sandbox().run(hook, values, want=["zone_text"]).get("zone_text")
    if not isinstance(result, str):
        raise error(f"this hook must leave text in 'zone_text', not {type(result).__name__}", hook)
    return result if result.endswith("\n") else f"{result}\n"
