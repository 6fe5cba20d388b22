"""The keys under `dnssec`."""

from __future__ import annotations

from dnsb.core import schema

ALGORITHMS = {
    **{"ecdsa": 13, "ed25519": 15, "rsa": 8},
    **{"rsasha256": 8, "rsasha512": 10, "ecdsap256sha256": 13, "ecdsap384sha384": 14},
    **{str(code): code for code in (8, 10, 13, 14, 15)},
}
# Spelled out for both cases, since an editor's regular expressions have no flags.
_ANY_CASE = "|".join(
    form for name in ALGORITHMS for form in dict.fromkeys((name, name.upper(), name.title()))
)

DS_FAULTS = (
    *("wrong-ds", "wrong-ds-tag", "wrong-ds-algorithm", "missing-ds", "no-ds"),
    *("unassigned-ds-algorithm", "reserved-ds-algorithm", "unassigned-ds-digest"),
)
# These also apply to one set of records.
SIGNATURE_FAULTS = ("expired", "not-yet-valid", "expired-before-valid", "missing-rrsig", "wrong-rrsig")
_KEY_FAULTS = (
    *("missing-ksk", "wrong-ksk", "ksk-without-zone-flag", "missing-dnskey-rrsig", "wrong-dnskey-rrsig"),
    *("missing-zsk", "wrong-zsk", "zsk-without-zone-flag"),
    *("wrong-zsk-algorithm", "unassigned-zsk-algorithm", "reserved-zsk-algorithm"),
)
DENIAL_FAULTS = ("missing-nsec", "missing-nsec-rrsig", "wrong-nsec-rrsig")
NSEC3_FAULTS = ("wrong-nsec3-hash", "wrong-nsec3-next", "wrong-nsec3-salt", "missing-nsec3param")
FAULTS = (*DS_FAULTS, *SIGNATURE_FAULTS, *_KEY_FAULTS, *DENIAL_FAULTS, *NSEC3_FAULTS)
_FAULT = schema.choice(FAULTS)


def _time(description: str) -> schema.Schema:
    return schema.text(description, pattern="[0-9]+|([0-9]+[smhdw])+", means="a time such as 300, 12h or 14d")


def _key_names(description: str) -> schema.Schema:
    words = schema.text(pattern="[A-Za-z0-9_ -]*", means="names of letters and digits, such as 'old new'")
    return schema.one_or_list(words, description)


DNSSEC_KEYS = {
    "enable": schema.boolean("Whether to sign. The default is true, but false under compat: DNSB."),
    "algorithm": schema.text(
        "ecdsa (the default), ed25519 or rsa; or a mnemonic or number, such as RSASHA512 or 14.",
        pattern=_ANY_CASE,
        means="ecdsa, ed25519, rsa, RSASHA256, RSASHA512, ECDSAP256SHA256 or ECDSAP384SHA384",
    ),
    "nsec3": schema.either(
        schema.boolean(),
        schema.record(
            {
                "iterations": schema.integer("Extra rounds of the hash; none by default.", maximum=2500),
                "salt": schema.text(
                    "In hex; none by default.",
                    pattern="-|([0-9A-Fa-f]{2}){1,255}",
                    means="pairs of hex digits",
                ),
                "opt_out": schema.boolean("Leaves unsigned delegations out of the chain."),
            }
        ),
        description="Deny names with NSEC3, not NSEC.",
    ),
    "validity": _time("For how long a signature is valid; 730d by default."),
    "dnskey_ttl": _time("The TTL of the DNSKEY records; by default the SOA record's."),
    "ds_ttl": _time("The TTL of the DS records in the parent; 1h by default."),
    "ksk": _key_names("Names of key-signing keys for dnsb to make. Each signs the key set."),
    "zsk": _key_names("Names of zone-signing keys. The first signs, and the others are only published."),
    "ds": _key_names("The keys that get a DS: by name, or with `include` by key tag."),
    "include": schema.one_or_list(schema.text(), "Folders of keys in BIND's format, to sign with."),
    "fault": schema.either(
        _FAULT,
        schema.list_of(_FAULT),
        schema.map_of(schema.one_or_list(_FAULT)),
        description="Breaks the zones on purpose. A mapping has them by zone, or by name and type.",
    ),
    "hooks": schema.record(
        {
            "pre": schema.one_or_list(schema.text(), "Python that edits `zone_text` before it is signed."),
            "mid": schema.one_or_list(schema.text(), "Python that edits DS records under key:/."),
            "post": schema.one_or_list(schema.text(), "Python that edits `zone_text` after it is signed."),
        },
        "Scripts that run for each zone.",
    ),
    **{
        key: schema.anything("Where DNSB runs its signing tools. dnsb signs by itself, and needs none.")
        for key in ("util_mode", "util_image", "util_auto_install")
    },
}
