"""Signs the lab's zones: with their keys, hooks and faults, and anew when the signatures are due."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import groupby
from operator import itemgetter

from dnsb.context import Context
from dnsb.core.problems import error
from dnsb.core.values import Map, Text
from dnsb.images.dns.dnssec.cache import SignatureCache
from dnsb.images.dns.dnssec.chain import Chain
from dnsb.images.dns.dnssec.denial import Nsec3, add_chain, nsec3_of, own_names
from dnsb.images.dns.dnssec.faults import DAY, Faults, period_under, report_unfound
from dnsb.images.dns.dnssec.hooks import Edit, Hooks, ds_files, hooks_of, key_path
from dnsb.images.dns.dnssec.keys import Key, ZoneKeys, anchors, as_files, keys_for, public_keys
from dnsb.images.dns.dnssec.signatures import SetSigner
from dnsb.images.dns.zones import names, zonefile
from dnsb.images.dns.zones.names import ROOT, Invalid, plain
from dnsb.images.dns.zones.published import Published, ServerKeys, ZoneFile, serial_of, with_serial
from dnsb.images.dns.zones.rdata import DEFAULT_TTL, seconds
from dnsb.images.dns.zones.records import RecordMaker
from dnsb.images.dns.zones.zone import Hierarchy, Record, Zone, as_text
from dnsb.sandbox.memory import KEY, MemoryFiles

LIFETIME = 730 * DAY
_LONGEST_LIFETIME = 3650 * DAY
_MADE_BY_SIGNING = ("RRSIG", "NSEC", "NSEC3", "NSEC3PARAM")
# What has an effect only where dnsb signs.
_FOR_SIGNING = ("validity", "dnskey_ttl", "ksk", "zsk", "ds")


def sign_zones(
    zones: Mapping[Zone, Map],
    hierarchy: Hierarchy,
    context: Context,
    published: Published,
    by_server: Mapping[Zone, ServerKeys],
) -> None:
    """Some of `zones` only take their place in the chain: the verbatim ones, and those of `by_server`."""
    ours = {
        zone: settings for zone, settings in zones.items() if zone.verbatim is None and zone not in by_server
    }
    faults = {zone: Faults(zone, settings) for zone, settings in zones.items()}
    _warn_of_idle_settings(zones, ours, faults, context)
    keys = {
        zone: ZoneKeys.of(
            public_keys(by_server[zone].keys if zone in by_server else zone.get(zone.name, "DNSKEY"))
        )
        for zone in zones
        if zone not in ours
    }
    keys |= keys_for(ours, context)
    taking_ds = [zone for zone, server_keys in by_server.items() if server_keys.takes_ds]
    chain = Chain(zones, {*ours, *taking_ds}, faults, hierarchy, context)
    ds = {zone: _ds_records(zone, keys[zone], faults[zone], settings) for zone, settings in zones.items()}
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
    published.anchors.extend(chain.anchors(ds, by_server))
    published.secured.update(name for zone in zones for name in (zone.name, *names.ancestors(zone.name)))

    for parent in taking_ds:
        for child in (child for child in chain.children[parent] if not parent.get(child.name, "DS")):
            for fault in faults[child].among(["missing-ds"]):
                message = (
                    f"{plain(parent.name)} is signed by its server, so no DS can be taken out afterwards"
                )
                context.problems.error(message, fault, "'no-ds' leaves it out before")
            for record in ds[child]:
                parent.add(record)

    cache = SignatureCache(context.state)
    for zone, settings in ours.items():
        with context.problems.collect():
            nsec3 = nsec3_of(zone, settings, context.lab.like_dnsb)
            faults[zone].require(hierarchy.family(zone), nsec3=bool(nsec3))
            unsigned = _prepared(zone, records[zone], edited.get(zone), nsec3, maker)
            signing = _Signing(unsigned, keys[zone].published, settings, nsec3, faults[zone], context)
            published.files[zone] = signing.file(chain.withheld(zone), cache)
    context.problems.check()
    cache.save()
    report_unfound(zones, faults, context.problems)
    context.problems.check()
    if hooks.any:
        signed = {zone: published.files[zone].text for zone in ours}
        for zone, edit in hooks.edit_zones("post", signed).items():
            published.files[zone] = published.files[zone]._replace(text=edit.text, serial=None)
    published.key_files.update(_key_files(store, keys))


def _warn_of_idle_settings(
    zones: Mapping[Zone, Map], ours: Iterable[Zone], faults: Mapping[Zone, Faults], context: Context
) -> None:
    signing = {zone.server for zone in ours}
    for zone in (zone for zone in zones if zone not in ours):
        settings = zones[zone]
        idle: list[Text] = []
        if zone.server not in signing:
            idle += [*hooks_of(settings, "pre"), *hooks_of(settings, "post")]
            keys = _FOR_SIGNING if zone.came_signed else (*_FOR_SIGNING, "algorithm", "nsec3", "include")
            idle += [settings[key] for key in keys if settings.get(key) is not None]
        if zone.server not in signing or isinstance(settings.get("fault"), Map):
            idle += faults[zone].in_the_zone()
        for setting in idle:
            if zone.came_signed:
                message = f"this has no effect on {plain(zone.name)}, which is verbatim"
                context.problems.warn(message, setting, "use the rule 'file' to have it signed again")
            else:
                context.problems.warn(
                    f"this has no effect on {plain(zone.name)}, which its server signs", setting
                )


def _seconds(settings: Map, key: str, default: int, most: int = 2**31 - 1) -> int:
    try:
        return default if settings.get(key) is None else seconds(settings[key], most)
    except Invalid as failure:
        raise error(failure.message, settings[key]) from None


def _ds_records(zone: Zone, keys: ZoneKeys, faults: Faults, settings: Map) -> list[Record]:
    ttl = _seconds(settings, "ds_ttl", DEFAULT_TTL)
    return [
        Record(zone.name, "DS", ttl, ds.data)
        for sound in anchors(zone.name, keys.trusted)
        for ds in faults.ds(sound)
    ]


def _key_store(keys: Mapping[Zone, ZoneKeys], ds: Mapping[Zone, list[Record]]) -> MemoryFiles:
    store = MemoryFiles(KEY)
    for zone in keys:
        # With no TTL, as `dnssec-dsfromkey` writes it.
        text = "".join(f"{record.name} IN DS {record.data}\n" for record in ds[zone])
        for ending, content in {"ds": text, **as_files(zone.name, keys[zone].published)}.items():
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
    zone: Zone, records: list[Record], edit: Edit | None, nsec3: Nsec3 | None, maker: RecordMaker
) -> Zone:
    """A copy of the zone that has these records, and is fit to be signed."""
    hierarchy = maker.hierarchy
    copy = Zone(zone.name, zone.server, zone.at)
    copy.sound = zone.sound and not edit
    # What no hook has touched was checked when it was read.
    add = partial(maker.add, copy) if edit else copy.add
    for record in records:
        if record.kind not in _MADE_BY_SIGNING:
            add(record)
    if not copy.get(zone.name, "SOA"):
        raise error(f"this hook leaves {plain(zone.name)} without an SOA record", edit and edit.hook)
    servers = (hierarchy.servers[member.name] for member in hierarchy.family(zone))
    if not nsec3 and any(server.spoils_wildcard_nsec for server in servers):
        _pad_wildcards(copy)
    return copy


def _pad_wildcards(zone: Zone) -> None:
    """Puts a name right after each wildcard, so that its NSEC record, not the wildcard's, is the proof."""
    for name in [name for name in zone.nodes if name.startswith("*.") and len(name) < 252]:
        zone.add(Record(f"_.{name}", "TXT", DEFAULT_TTL, '"keeps the proof of a wildcard answer valid"'))


class _Signing:
    """Of one zone, to which it adds the keys and the chain."""

    def __init__(
        self,
        zone: Zone,
        keys: list[Key],
        settings: Map,
        nsec3: Nsec3 | None,
        faults: Faults,
        context: Context,
    ) -> None:
        self._zone, self._keys, self._settings = zone, keys, settings
        self._nsec3, self._faults, self._context = nsec3, faults, context
        lifetime = _seconds(settings, "validity", LIFETIME, _LONGEST_LIFETIME)
        if lifetime < 2:
            raise error(
                "signatures must be valid for 2 seconds or more", settings["validity"], "try 'fault: expired'"
            )
        self._moment = _signing_time(zone.name, lifetime // 2, context)
        # Validators with a slow clock accept it too.
        period = (self._moment - DAY, self._moment + lifetime)
        self._period = period_under(faults.of_zone, period, self._moment)

    def file(self, withheld: set[str], cache: SignatureCache) -> ZoneFile:
        """`withheld` are the children whose DS is taken out after signing."""
        zone = self._zone
        soa, *rest = zone.records()
        ttl = _seconds(self._settings, "dnskey_ttl", soa.ttl)
        soa = with_serial(
            zone, soa, f"{self._inputs(withheld, ttl != soa.ttl)}\n{as_text(rest)}", self._context
        )
        zone.nodes[zone.name]["SOA"] = {soa.data: soa}
        for data in self._faults.dnskeys(self._keys):
            zone.add(Record(zone.name, "DNSKEY", ttl, data))
        text = "".join(self._lines(withheld, SetSigner(zone.name, self._keys, cache)))
        return ZoneFile(text, serial_of(soa) if zone.sound else None, True, str(self._nsec3 or ""))

    def _inputs(self, withheld: set[str], has_ttl: bool) -> str:
        """All but the records that the signed zone depends on, spelled as in kept fingerprints."""
        keys = [(key.dnskey.to_text(), bool(key.private)) for key in self._keys]
        denial = bool(self._nsec3) if self._nsec3 in (None, Nsec3()) else self._nsec3
        hook = (self._settings.get("hooks") or {}).get("post")
        ttl = f" {self._settings['dnskey_ttl']}" if has_ttl else ""
        return f"{keys} {self._period} {denial} {self._faults} {sorted(withheld)} {hook}{ttl}"

    def _lines(self, withheld: set[str], signer: SetSigner) -> Iterator[str]:
        """Each set is followed by its signatures."""
        zone, faults, period = self._zone, self._faults, self._period
        own = own_names(zone)
        hidden = zone.nodes.keys() - own
        add_chain(zone, own, self._nsec3)
        is_sound = not (faults.in_the_zone() or faults.of_sets)
        for (name, kind), group in groupby(zone.records(), itemgetter(0, 1)):
            records = list(group)
            if name in hidden or (name in zone.cuts and kind not in ("DS", "NSEC")):
                yield as_text(records)
            elif kind == "DS" and name in withheld:
                # The NSEC record still promises a DS. Without that, the child would be insecure, not bogus.
                continue
            elif is_sound:
                yield from signer.signed(records, period)
            else:
                yield faults.signed(records, signer, period, self._moment)


def _signing_time(zone: str, renewal: int, context: Context) -> int:
    """When the zone counts as signed. It is kept, so that signatures stay the same until they are due."""
    kept = context.state.section("signed")
    moment: int = kept.get(zone, 0)
    if not moment - DAY < context.now < moment + renewal:
        moment = kept[zone] = context.now
    context.rebuild_by(moment + renewal)
    return moment
