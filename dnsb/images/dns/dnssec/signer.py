"""Signs the lab's zones: with their keys, hooks and faults, and anew when the signatures are due."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from dnsb.context import Context
from dnsb.core.problems import error
from dnsb.core.values import Map, Text, flag
from dnsb.images.dns.dnssec.chain import Chain
from dnsb.images.dns.dnssec.hooks import Edit, Hooks, ds_files, hooks_of, key_path
from dnsb.images.dns.dnssec.keys import Key, anchors, as_files, keys_for, published_keys
from dnsb.images.dns.dnssec.signatures import nsec3_parameters, sign
from dnsb.images.dns.zones import names, zonefile
from dnsb.images.dns.zones.names import ROOT, plain
from dnsb.images.dns.zones.published import Published, ZoneFile, serial_of, with_serial
from dnsb.images.dns.zones.rdata import DEFAULT_TTL
from dnsb.images.dns.zones.records import RecordMaker
from dnsb.images.dns.zones.zone import Hierarchy, Record, Zone, as_text
from dnsb.sandbox.memory import KEY, MemoryFiles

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
    _warn_of_idle_settings(zones, context)
    keys = {zone: published_keys(zone) for zone in zones if zone not in ours} | keys_for(ours, context)
    chain = Chain(zones, hierarchy, context)
    ds = {zone: _ds_records(zone, keys[zone], settings) for zone, settings in zones.items()}
    store = _key_store(keys, ds)
    hooks = Hooks(zones, store, context)
    maker = RecordMaker(hierarchy, context)

    records = {zone: [*zone.records()] for zone in ours}
    for parent in ours:
        for child in chain.children[parent]:
            records[parent] += () if parent.get(child.name, "DS") else ds[child]
    edited: dict[Zone, Edit] = {}
    if hooks.any:
        edited = hooks.edit_zones("pre", {zone: as_text(records[zone]) for zone in ours})
        for zone, edit in edited.items():
            with context.problems.collect():
                records[zone] = list(zonefile.read(edit.source(plain(zone.name)), zone.name, context))
        for zone, edit in hooks.edit_ds().items():
            ds[zone] = list(zonefile.read(edit.source(key_path(zone, "ds")), ROOT, context))
            for parent in (parent for parent in ours if zone in chain.children[parent]):
                others = (
                    record for record in records[parent] if (record.name, record.kind) != (zone.name, "DS")
                )
                records[parent] = [*others, *ds[zone]]
                edited.setdefault(parent, edit)
    published.anchors.extend(chain.anchors(ds))
    published.secured.update(name for zone in zones for name in (zone.name, *names.ancestors(zone.name)))

    for zone, settings in ours.items():
        with context.problems.collect():
            unsigned = _prepared(zone, records[zone], edited.get(zone), settings, maker)
            published.files[zone] = _signed(unsigned, keys[zone], chain.withheld(zone), settings, context)
    context.problems.check()
    if hooks.any:
        signed = {zone: published.files[zone].text for zone in ours}
        for zone, edit in hooks.edit_zones("post", signed).items():
            published.files[zone] = published.files[zone]._replace(text=edit.text, serial=None)
    published.key_files.update(_key_files(store, keys))


def _warn_of_idle_settings(zones: Mapping[Zone, Map], context: Context) -> None:
    signing = {zone.server for zone in zones if zone.verbatim is None}
    for zone, settings in zones.items():
        idle: list[Text] = [*hooks_of(settings, "pre"), *hooks_of(settings, "post")]
        idle += [settings["fault"]] if settings.get("fault") in ("expired", "missing-rrsig") else []
        for setting in () if zone.server in signing else idle:
            message = f"this has no effect on {plain(zone.name)}, which is verbatim"
            context.problems.warn(message, setting, "use the rule 'file' to have it signed again")


def _ds_records(zone: Zone, keys: list[Key], settings: Map) -> list[Record]:
    ds_records = anchors(zone.name, keys)
    if settings.get("fault") == "wrong-ds":
        ds_records = [ds._replace(digest=ds.digest[::-1]) for ds in ds_records]
    return [Record(zone.name, "DS", DEFAULT_TTL, ds.data) for ds in ds_records]


def _key_store(keys: Mapping[Zone, list[Key]], ds: Mapping[Zone, list[Record]]) -> MemoryFiles:
    store = MemoryFiles(KEY)
    for zone in keys:
        # With no TTL, as `dnssec-dsfromkey` writes it.
        text = "".join(f"{record.name} IN DS {record.data}\n" for record in ds[zone])
        for ending, content in {"ds": text, **as_files(zone.name, keys[zone])}.items():
            store.put(key_path(zone, ending), content.encode())
    return store


def _key_files(store: MemoryFiles, zones: Iterable[Zone]) -> dict[str, str]:
    files = {path: file for path, file in store.tree(KEY).items() if path[-1] != "/"}
    texts = {path: file.data.decode(errors="surrogateescape") for path, file in files.items()}
    texts["all.ds"] = "".join(dict.fromkeys(ds_files(store).values()))
    paths = (key_path(zone, "ksk.key").removeprefix(f"{KEY}/") for zone in zones if zone.name == ROOT)
    if root := "".join(dict.fromkeys(texts.get(path, "") for path in paths)):
        texts["root.key"] = root
    return texts


def _prepared(
    zone: Zone, records: list[Record], edit: Edit | None, settings: Map, maker: RecordMaker
) -> Zone:
    """A copy of the zone that has these records, and is fit to be signed."""
    hierarchy = maker.hierarchy
    copy = Zone(zone.name, zone.server, zone.at)
    copy.sound = zone.sound and not edit
    for record in records:
        if record.kind not in _MADE_BY_SIGNING:
            maker.add(copy, record)
    if not copy.get(zone.name, "SOA"):
        raise error(f"this hook leaves {plain(zone.name)} without an SOA record", edit and edit.hook)
    servers = (hierarchy.servers[member.name] for member in hierarchy.family(zone))
    if not _nsec3(zone, settings, maker.context) and any(server.spoils_wildcard_nsec for server in servers):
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
    serial = serial_of(soa) if zone.sound else None
    return ZoneFile(text, serial, True, nsec3)


def _signing_time(zone: Zone, context: Context) -> int:
    """When the zone counts as signed. It is kept, so that signatures stay the same until they are due."""
    kept = context.state.section("signed")
    moment: int = kept.get(zone.name, 0)
    if not moment - DAY < context.now < moment + RENEWAL:
        moment = kept[zone.name] = context.now
    context.rebuild_by(moment + RENEWAL)
    return moment
