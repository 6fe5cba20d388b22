"""A zone's DNSSEC keys: made and kept by dnsb, or read from BIND's key files."""

from __future__ import annotations

import re
import warnings
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import dns.rdata
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from dns.rdtypes.ANY.DNSKEY import DNSKEY

from dnsb.context import Context
from dnsb.core.inputs import display
from dnsb.core.keys import Algorithm
from dnsb.core.problems import error, suggest
from dnsb.core.values import Map, Text, listed
from dnsb.images.dns.dnssec_options import ALGORITHMS
from dnsb.images.dns.zones import zonefile
from dnsb.images.dns.zones.names import plain
from dnsb.images.dns.zones.published import Anchor
from dnsb.images.dns.zones.rdata import as_object
from dnsb.images.dns.zones.zone import Zone

with warnings.catch_warnings():
    # dnspython loads DSA, which dnsb never uses, and which cryptography warns of.
    warnings.filterwarnings("ignore", "DSA is deprecated")
    import dns.dnssec
    from dns.dnssecalgs import get_algorithm_cls
    from dns.dnssecalgs.base import GenericPrivateKey

_ZONE_KEY, _ENTRY_POINT = 256, 1
_KINDS: dict[int, Algorithm] = {13: "ecdsa-p256", 14: "ecdsa-p384", 15: "ed25519"}
_RSA = (5, 7, 8, 10)
_RSA_KINDS: dict[int, Algorithm] = {1024: "rsa-1024", 2048: "rsa-2048", 3072: "rsa-3072", 4096: "rsa-4096"}
_RSA_FIELDS = (
    *("Modulus", "PublicExponent", "PrivateExponent"),
    *("Prime1", "Prime2", "Exponent1", "Exponent2", "Coefficient"),
)


class Key(NamedTuple):
    dnskey: DNSKEY
    # None for a key that is only published, as during a rollover.
    private: GenericPrivateKey | None

    @property
    def is_ksk(self) -> bool:
        return bool(self.dnskey.flags & _ENTRY_POINT)


class ZoneKeys(NamedTuple):
    published: list[Key]
    # Those that get a DS. During a rollover, one may not be published yet.
    trusted: list[Key]

    @classmethod
    def of(cls, keys: list[Key]) -> ZoneKeys:
        """Trusts those that sign the key set. Of keys that cannot sign here, those that are flagged so."""
        return cls(keys, signers(keys, ksk=True) or [key for key in keys if key.is_ksk] or keys)


class WantedKey(NamedTuple):
    """A key for dnsb to make and keep. It belongs to the zone's name, so all primaries share it."""

    zone: str
    algorithm: int
    is_ksk: bool
    name: str = ""
    # Of an RSA key.
    bits: int = 2048

    @property
    def kind(self) -> Algorithm | None:
        """None if dnsb cannot make it."""
        return _RSA_KINDS.get(self.bits) if self.algorithm in _RSA else _KINDS.get(self.algorithm)

    @property
    def label(self) -> str:
        return f"dnssec {self.zone} {self.algorithm} {'ksk' if self.is_ksk else 'zsk'} {self.name}".rstrip()


def signers(keys: list[Key], ksk: bool) -> list[Key]:
    """The keys for one job. Each algorithm must sign everything, so a lone key does both jobs."""
    usable = [key for key in keys if key.private]
    chosen = [key for key in usable if key.is_ksk == ksk]
    covered = {key.dnskey.algorithm for key in chosen}
    return chosen + [key for key in usable if key.dnskey.algorithm not in covered]


def anchors(zone: str, keys: list[Key]) -> list[Anchor]:
    ds_records = (dns.dnssec.make_ds(zone, key.dnskey, "SHA256") for key in keys)
    return [Anchor(zone, ds.key_tag, int(ds.algorithm), 2, ds.digest.hex().upper()) for ds in ds_records]


def public_keys(texts: Iterable[str]) -> list[Key]:
    """From the data of DNSKEY records."""
    dnskeys = (as_object("DNSKEY", data) for data in texts)
    return [Key(key, None) for key in dnskeys if isinstance(key, DNSKEY) and key.flags & _ZONE_KEY]


def keys_for(zones: Mapping[Zone, Map], context: Context) -> dict[Zone, ZoneKeys]:
    named = [
        (folder, folder.pos) for settings in zones.values() for folder in listed(settings.get("include"))
    ]
    imported = {
        (folder, pos): _read_folder(folder, context) for folder, pos in dict.fromkeys(named) if folder
    }
    keys: dict[Zone, ZoneKeys] = {}
    public: dict[Zone, list[Key]] = {}
    for zone, settings in zones.items():
        folders = {
            folder: held
            for folder in listed(settings.get("include"))
            if (held := imported.get((folder, folder.pos))) is not None
        }
        own = distinct(key for held in folders.values() for key in held.get(zone.name, ()))
        if any(key.private for key in own):
            keys[zone] = _chosen(own, settings)
            continue
        public[zone] = own
        for folder in folders:
            message = f"'{folder}' has no private key for {plain(zone.name)}"
            if not context.lab.like_dnsb:
                hint = (
                    f"add one with dnssec-keygen; without 'include', dnsb makes the keys of '{zone.server}'"
                )
                raise error(message, folder, hint)
            context.problems.warn(f"{message}, so dnsb makes keys for it", folder)

    wanted = {zone: _wanted(zone.name, zones[zone]) for zone in public}
    made = make((key for groups in wanted.values() for group in groups for key in group), context)
    for zone, groups in wanted.items():
        ksks, (zsk, *waiting), trusted = ([made[key] for key in group] for group in groups)
        published = [*public[zone], *ksks, zsk, *(Key(key.dnskey, None) for key in waiting)]
        keys[zone] = ZoneKeys(published, trusted)
    return {zone: keys[zone] for zone in zones}


def distinct(keys: Iterable[Key]) -> list[Key]:
    """A key that several folders hold counts once, with its private part if any has that."""
    private: dict[DNSKEY, GenericPrivateKey | None] = {}
    for key in keys:
        private[key.dnskey] = key.private or private.get(key.dnskey)
    return [Key(*pair) for pair in private.items()]


def _names(settings: Map, key: str) -> list[str] | None:
    """A list, or words in one text, as a variable gives them."""
    if settings.get(key) is None:
        return None
    return list(dict.fromkeys(word for text in listed(settings[key]) for word in text.split()))


def _wanted(zone: str, settings: Map) -> tuple[list[WantedKey], ...]:
    """The key-signing keys, the zone-signing keys, and those that get a DS."""
    algorithm = ALGORITHMS[(settings.get("algorithm") or "ecdsa").lower()]
    ksks, zsks, trusted = (_names(settings, key) for key in ("ksk", "zsk", "ds"))
    for key in (key for key, given in (("ksk", ksks), ("zsk", zsks)) if given == []):
        raise error(
            f"'{key}' names no key", settings.key(key), f"for a zone without one: 'fault: missing-{key}'"
        )
    if trusted and not ksks:
        raise error(
            "'ds' names keys, but 'ksk' gives none a name", settings["ds"], f"add 'ksk: {trusted[0]}'"
        )
    ksks = ksks or [""]
    groups = ((ksks, True), (zsks or [""], False), (ksks if trusted is None else trusted, True))
    return tuple([WantedKey(zone, algorithm, is_ksk, name) for name in group] for group, is_ksk in groups)


def _chosen(own: list[Key], settings: Map) -> ZoneKeys:
    """Of the user's own keys."""
    for key in (key for key in ("ksk", "zsk") if settings.get(key) is not None):
        raise error(f"'{key}' names keys for dnsb to make, but 'include' gives the keys", settings.key(key))
    if (tags := _names(settings, "ds")) is None:
        return ZoneKeys.of(own)
    by_tag = {str(dns.dnssec.key_id(key.dnskey)): key for key in own}
    for tag in (tag for tag in tags if tag.lstrip("0") not in by_tag):
        raise error(f"'include' gives no key with the tag {tag}", settings["ds"], suggest(tag, by_tag))
    return ZoneKeys(own, [by_tag[tag.lstrip("0")] for tag in tags])


def make(wanted: Iterable[WantedKey], context: Context) -> dict[WantedKey, Key]:
    kinds = {key: key.kind for key in wanted if key.kind}
    pairs = context.keys({key.label: kind for key, kind in kinds.items()})
    made = {}
    for key in kinds:
        pem = pairs[key.label].private.encode()
        # Checking an RSA key takes 50 ms, and this one is our own.
        private = _wrap(key.algorithm, load_pem_private_key(pem, None, unsafe_skip_rsa_key_validation=True))
        flags = _ZONE_KEY | _ENTRY_POINT if key.is_ksk else _ZONE_KEY
        made[key] = Key(private.public_key().to_dnskey(flags), private)
    return made


def _wrap(algorithm: int, key: object) -> GenericPrivateKey:
    return get_algorithm_cls(algorithm)(key=key)


def _read_folder(folder: Text, context: Context) -> dict[str, list[Key]] | None:
    """The keys in a folder of NAME.key and NAME.private files, by zone. None if it is missing."""
    inputs = context.inputs
    path = inputs.find(folder)
    if path is None and context.lab.like_dnsb:
        hint = "dnsb makes keys for each zone that no other folder has them for"
        context.problems.warn(f"no such folder of keys: '{folder}'", folder, hint)
        return None
    if path is None:
        raise error(f"no such folder of keys: '{folder}'", folder, "without 'include', dnsb makes the keys")
    if inputs.kind(path) != "folder":
        raise error(f"'{folder}' is not a folder", folder, "name the folder that holds the K*.key files")
    files = inputs.tree(path, folder)
    by_zone: dict[str, list[Key]] = {}
    for name in (name for name in files if name.endswith(".key")):
        for record in zonefile.read(inputs.source(path / name, folder), ".", context):
            if record.kind != "DNSKEY":
                continue
            dnskey = dns.rdata.from_text("IN", "DNSKEY", record.data)
            assert isinstance(dnskey, DNSKEY)
            secret = f"{name.removesuffix('.key')}.private"
            private = None
            if secret in files:
                try:
                    private = _private(inputs.source(path / secret, folder).text, dnskey)
                except ValueError as failure:
                    raise error(f"cannot use '{display(path / secret)}': {failure}", folder) from None
            by_zone.setdefault(record.name, []).append(Key(dnskey, private))
    return by_zone


def as_files(zone: str, keys: list[Key]) -> dict[str, str]:
    """The text of BIND's key files, by their ending. A `.private` file has the first key that signs."""
    files = {}
    for job, ksk in (("ksk", True), ("zsk", False)):
        chosen = signers(keys, ksk) or [key for key in keys if key.is_ksk == ksk] or keys
        files[f"{job}.key"] = "".join(
            f"{zone} IN DNSKEY {key.dnskey.to_text(chunksize=0)}\n" for key in chosen
        )
        if chosen and chosen[0].private:
            files[f"{job}.private"] = private_text(chosen[0])
    return files


def private_text(key: Key) -> str:
    secret: Any = getattr(key.private, "key", None)
    if isinstance(secret, rsa.RSAPrivateKey):
        n = secret.private_numbers()
        numbers = (n.public_numbers.n, n.public_numbers.e, n.d, n.p, n.q, n.dmp1, n.dmq1, n.iqmp)
        fields = {
            name: number.to_bytes((number.bit_length() + 7) // 8)
            for name, number in zip(_RSA_FIELDS, numbers, strict=True)
        }
    elif isinstance(secret, ec.EllipticCurvePrivateKey):
        fields = {"PrivateKey": secret.private_numbers().private_value.to_bytes(secret.key_size // 8)}
    else:
        fields = {"PrivateKey": secret.private_bytes_raw()}
    algorithm = key.dnskey.algorithm
    head = f"Private-key-format: v1.3\nAlgorithm: {algorithm:d} ({algorithm.name})\n"
    return head + "".join(f"{name}: {b64encode(value).decode()}\n" for name, value in fields.items())


def _private(text: str, dnskey: DNSKEY) -> GenericPrivateKey:
    fields = dict(re.findall(r"^(\w+):[ \t]*(\S+)", text, re.M))

    def field(name: str) -> bytes:
        if name not in fields:
            raise ValueError(f"it has no '{name}' line")
        return b64decode(fields[name])

    code = int(dnskey.algorithm)
    key: Any
    if code in (8, 10):
        n, e, d, p, q, dp, dq, inverse = (int.from_bytes(field(name)) for name in _RSA_FIELDS)
        key = rsa.RSAPrivateNumbers(p, q, d, dp, dq, inverse, rsa.RSAPublicNumbers(e, n)).private_key()
    elif code in (13, 14):
        curve = ec.SECP256R1() if code == 13 else ec.SECP384R1()
        key = ec.derive_private_key(int.from_bytes(field("PrivateKey")), curve)
    elif code == 15:
        key = ed25519.Ed25519PrivateKey.from_private_bytes(field("PrivateKey"))
    elif code == 16:
        key = ed448.Ed448PrivateKey.from_private_bytes(field("PrivateKey"))
    else:
        raise ValueError(f"algorithm {code} is not one of 8, 10, 13, 14, 15 and 16")
    private = _wrap(code, key)
    if private.public_key().to_dnskey(dnskey.flags).key != dnskey.key:
        raise ValueError("it does not belong to the public key beside it")
    return private
