"""Random zone files: every record type that BIND knows, in many spellings, with some that are wrong."""

import base64
import re

# A word in capitals and braces stands for a random value of that sort.
TYPES = {
    "A": ["{IP4}"],
    "AAAA": ["{IP6}"],
    "A6": ["0 {IP6}", "64 ::1:2 {NAME}", "128 {NAME}"],
    "AFSDB": ["{U16} {NAME}"],
    "AMTRELAY": ["{U8} 0 0 .", "{U8} 1 1 {IP4}", "{U8} 0 2 {IP6}", "{U8} 1 3 {NAME}"],
    "APL": ["1:192.0.2.0/24 !2:2001:db8::/32", "", "1:0.0.0.0/0", "1:10.0.0.0/8"],
    "ATMA": ["+1.2345", "{HEX}"],
    "CAA": ["{U8} issue {QUOTED}", "0 IssueWild {TEXT}", '0 iodef ""'],
    "CERT": ["{U16} {U16} {U8} {B64}", "PGP 0 RSASHA256 {B64}"],
    "CSYNC": ["{U32} 3 {TYPES}", "1 0"],
    "DHCID": ["{B64}"],
    "DOA": ["{U32} {U32} {U8} {QUOTED} {B64}", '0 1 2 "" -'],
    "EUI48": ["00-00-5E-00-53-2a"],
    "EUI64": ["00-00-5e-ef-10-00-00-2A"],
    "GPOS": ["-32.6882 116.8652 10.0", '"1" "2" "3"'],
    "HINFO": ["{TEXT} {TEXT}"],
    "HIP": ["2 200100107B1A74DF365639CC39F1D578 AwEAAQ== {NAME}", "2 2001 AwEAAQ=="],
    "IPSECKEY": ["{U8} 0 2 . {B64}", "{U8} 1 2 {IP4} {B64}", "1 2 2 {IP6} {B64}", "1 3 2 {NAME} {B64}"],
    "ISDN": ["{TEXT}", "{TEXT} {TEXT}"],
    "L32": ["{U16} {IP4}"],
    "LOC": [
        "52 22 23.000 N 4 53 32.000 E -2.00m 1m 10000m 10m",
        "42 S 71 W 24m",
        "0 0 0.001 N 179 59 59.999 W 42849672.95m 90000000m 0.01m 0m",
        "42 21 54 N 71 06 18 W -24 30 15.5",
    ],
    "NAPTR": [
        '{U16} {U16} "u" "sip+E2U" "!^(.*)$!sip:\\\\1@a.test!" .',
        '1 2 S {TEXT} "" {NAME}',
        '1 2 "" "" {TEXT} .',
    ],
    "NSAP": ["0x47.0005.80.005a00"],
    "NSEC": ["{NAME} {TYPES}"],
    "NSEC3PARAM": ["1 0 {U8} -", "1 0 0 {HEX}"],
    "NXT": ["{NAME} A MX"],
    "PX": ["{U16} {NAME} {NAME}"],
    "SINK": ["{U8} {U8} {U8} {B64}"],
    "SRV": ["{U16} {U16} {U16} {NAME}"],
    "SSHFP": ["4 2 {SHA256}", "1 1 {HEX}", "{U8} 9 {HEX}"],
    "URI": ["{U16} {U16} {QUOTED}"],
    "WKS": ["{IP4} 6 25 {U8}", "{IP4} udp 53"],
    "X25": ["311061700956", "{TEXT}"],
    "ZONEMD": ["{U32} 1 1 " + "ab" * 48, "1 241 241 " + "ab" * 12],
    "TYPE65280": ["\\# 0", "\\# 2 ab CD"],
    "NULL": ["\\# 3 010203"],
    **{kind: ["\\# 4 00000001"] for kind in ("UID", "GID", "UINFO", "UNSPEC")},
    **{
        kind: ["{NAME}"] for kind in ("NS", "CNAME", "DNAME", "PTR", "MB", "MD", "MF", "MG", "MR", "NSAP-PTR")
    },
    **{kind: ["{NAME} {NAME}"] for kind in ("RP", "MINFO", "TALINK")},
    **{kind: ["{U16} {NAME}"] for kind in ("MX", "KX", "RT", "LP")},
    **{kind: ["{U16} 0014:4fff:ff20:EE64"] for kind in ("NID", "L64")},
    **{kind: ["{HEX}"] for kind in ("EID", "NIMLOC")},
    **{kind: ["{B64}"] for kind in ("OPENPGPKEY", "HHIT", "BRID")},
    **{kind: ["3 1 1 {SHA256}", "{U8} {U8} 0 {HEX}"] for kind in ("TLSA", "SMIMEA")},
    **{
        kind: ["{TEXT}", "{TEXT} {TEXT} {TEXT}", 'key="value"']
        for kind in ("TXT", "SPF", "NINFO", "AVC", "RESINFO", "WALLET")
    },
    **{
        kind: ["{U16} 13 2 {SHA256}", "1 RSASHA256 SHA-256 {SHA256}", "1 8 {U8} {HEX}"]
        for kind in ("DS", "CDS", "DLV", "TA")
    },
    **{
        kind: ["256 3 {U8} {B64}", "257 3 ECDSAP256SHA256 {B64}", "0 3 8 {B64}"]
        for kind in ("DNSKEY", "CDNSKEY", "KEY", "RKEY")
    },
    **{kind: ["A 13 2 {U16} 20370101000000 1700000000 {U16} {NAME} {B64}"] for kind in ("RRSIG", "SIG")},
    **{
        kind: ["0 {NAME}", "1 . {PARAMETER}", "{U8} {NAME} alpn=h2 {PARAMETER} {PARAMETER}"]
        for kind in ("SVCB", "HTTPS")
    },
    "DSYNC": ["CDS NOTIFY {U16} {NAME}"],
}
_CHOICES = {
    "NAME": ["Host.Example.", "ns", "NS", "@", ".", "a\\.b.c\\032d.", "_x._Y", "caf\\233.test.", "a/b.test."],
    "OWNER": [
        "x",
        "x",
        "x",
        "Mixed.Case",
        "*.wild",
        "_s._tcp",
        "a\\.b",
        "a\\ b\\;",
        '"q r"',
        "\\200",
        "\\$",
        "@",
    ],
    "TTL": ["", "", "IN", "300 IN", "in 1h30M", "0", "CLASS1 2147483647", "4000000000"],
    "IP4": ["192.0.2.1", "0.0.0.0", "255.255.255.255"],
    "IP6": ["2001:DB8::1", "::", "::ffff:192.0.2.1"],
    "TYPES": ["A", "a MX TYPE65280", "NS HTTPS EID CAA", "MB AMTRELAY"],
    "PARAMETER": [
        *(
            "port={U16}",
            'port="53"',
            "ipv4hint={IP4},{IP4}",
            "ipv6hint={IP6}",
            "ech=AAQBAgME",
            "key65280={QUOTED}",
        ),
        *("dohpath=/q{?dns}", "key9", "no-default-alpn", "mandatory=alpn", 'alpn="h2,h3"', "key7=/{?dns}"),
        *('alpn="a\\\\,b,c\\200"', "ohttp", "key3=\\000\\053", "key65281=plain", "dohpath=/plain"),
    ],
    "TEXT": ["{QUOTED}", "{QUOTED}", "word", "a\\;b", "1234"],
}
_LETTERS = [
    "a",
    "B",
    " ",
    ";",
    "(",
    "\\\\",
    '\\"',
    "\\000",
    "\\200",
    "\u00e9",
    "\udce9",
    "$",
    "@",
    "\t",
    "#",
    ",",
]
_HEADS = [
    "$TTL 1h\n@ IN SOA ns Host\\.Master 7 1w 2d 2147483647 1m\n  NS ns\nns A 192.0.2.53\n",
    "; caf\udce9\r\n$ORIGIN Z.Test.\r\n@ SOA (NS root\r\n 1 ; serial\r\n 2 3 4 5)\r\n"
    "@ NS NS\r\nNS 9 A 192.0.2.53\r\n",
]
# What is not about one record's data.
SHAPES = [
    "$GENERATE 10-11 ${0,3,n} PTR Host$.Example.\n$GENERATE 250-260/5 ${-1,6,N}x 5 IN A 192.0.2.${-200}",
    '$GENERATE 1-2 m${16,4,X} MX "$ mail${0,0,o}"',
    '$GENERATE 1-2 t$ TXT "a$ \\"b $$\\""\n$GENERATE 0-0 \\$$ TXT $',
    "$GENERATE 1-150 pool A 192.0.2.$",
    "".join(f"many TYPE{65280 + number} \\# 0\n" for number in range(120)),
    f"$GENERATE 1-300 huge TXT ${'x' * 250}",
    "x 5 A 192.0.2.1\n 6 A 192.0.2.2\ny A 192.0.2.1\nx 7 TXT a\nX 8 TXT b",
    "x A 192.0.2.1\n$ORIGIN Sub\n TXT still-x\ny CNAME @\n$DATE 20200101000000",
    "b\u00fccher TXT a\nshop CNAME b\u00fccher",
    "x CNAME a\nx TXT b",
    "x CNAME a\nx CNAME b",
    "x DNAME a.\nx DNAME b.",
    "x DNAME a.\ny.x A 192.0.2.1",
    "x DNAME a.\nx NS ns",
    "x NS ns.x\nns.x A 192.0.2.1\nx DS 1 13 2 " + "ab" * 32 + "\nx TXT hidden\ndeep.x TXT hidden",
    "x NS ns.x",
    "@ NS alias\nalias CNAME ns",
    "@ NS ns.sub\nsub NS ns",
    "@ NS a.wild\n*.wild A 192.0.2.1",
    "@ MX 1 alias\nalias CNAME ns\n_a._b SRV 0 0 0 none",
    "x A 192.0.2.1\nx A 192.0.2.1\nx TYPE1 \\# 4 c0000202",
    "0123456789abcdefghijklmnopqrstuv NSEC3 1 0 0 - 0123456789ABCDEFGHIJKLMNOPQRSTUV A",
    "x NSEC3 1 1 0 ab 0123456789abcdefghijklmnopqrstuv",
    "x TXT " + " ".join(["x" * 255] * 200),
    "x TYPE65280 \\# 20000 " + "ab" * 20000,
]


def _value(sort, random):
    data = random.randbytes(random.choice([1, 3, 20, 33]))
    if sort in _CHOICES:
        return _filled(random.choice(_CHOICES[sort]), random)
    if sort[0] == "U":
        return str(random.choice([0, 1, 2 ** int(sort[1:]) - 1, random.getrandbits(int(sort[1:]))]))
    if sort == "QUOTED":
        return '"' + "".join(random.choices(_LETTERS[: random.choice([3, 99])], k=random.randint(0, 6))) + '"'
    text = {"HEX": data.hex(), "SHA256": random.randbytes(32).hex().upper()}.get(sort)
    text = text or base64.b64encode(data).decode()
    return f"( {text[:4]}\n {text[4:]} )" if random.random() < 0.3 else text


def _filled(form, random):
    return re.sub(r"\{([A-Z0-9]+)\}", lambda found: _value(found[1], random), form)


def zones(random, rounds):
    """Each has a sound head, and then one record or one of `SHAPES`."""
    bodies = list(SHAPES)
    for kind, forms in [*TYPES.items()] * rounds:
        noise = random.randbytes(random.choice([0, 1, 2, 4, 6, 9]))
        for form in (*forms, f"\\# {len(noise)} {noise.hex()}"):
            bodies.append(_filled(f"{{OWNER}} {{TTL}} {kind} {form}", random))
    return [f"{random.choice(_HEADS)}{body}\n" for body in bodies]
