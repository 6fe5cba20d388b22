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

DNSSEC_KEYS = {
    "enable": schema.boolean("Whether to sign. The default is true, but false under compat: DNSB."),
    "algorithm": schema.text(
        "ecdsa (the default), ed25519 or rsa; or a mnemonic or number, such as RSASHA512 or 14.",
        pattern=_ANY_CASE,
        means="ecdsa, ed25519, rsa, RSASHA256, RSASHA512, ECDSAP256SHA256 or ECDSAP384SHA384",
    ),
    "nsec3": schema.boolean("Deny names with NSEC3, not NSEC."),
    "include": schema.one_or_list(schema.text(), "Folders of keys in BIND's format, to sign with."),
    "fault": schema.choice(
        ("expired", "wrong-ds", "missing-ds", "missing-rrsig"), "Breaks the zones, so that validation fails."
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
