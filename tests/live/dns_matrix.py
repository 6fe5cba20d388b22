"""Labs that hold every DNS server at once, and the questions to put to them."""

from __future__ import annotations

import json
import re

AUTHORITIES = ("bind", "unbound", "nsd", "knot", "pdns")
RECURSORS = ("bind", "unbound", "pdns_recursor", "knot_resolver")
FAULTS = ("expired", "wrong-ds", "missing-ds", "missing-rrsig")
# A service has one `dnssec` key, so each way of signing takes a server of its own.
SIGNING = {"plain": None, "nsec": {}, "nsec3": {"nsec3": True}}
ALGORITHMS = ("ecdsa", "ed25519", "rsa", "ECDSAP384SHA384", "RSASHA512")

RECORDS = f"""\
www A 192.0.2.1, 192.0.2.2
www AAAA 2001:db8::1
@ MX 10 mail
mail A 300 192.0.2.25
_sip._udp SRV 0 5 5060 www
spaces TXT "two words, and a comma"
quotes TXT "say \\"hi\\"; (twice) # \\\\ caf\u00e9"
long TXT "{"0123456789" * 30}"
alias CNAME www
*.wild A 192.0.2.9
b\u00fccher A 192.0.2.7
@ CAA 0 issue "ca.test"
"""
# question -> rcode and the data of the type asked for
ANSWERS = {
    ("www", "A"): ("NOERROR", ["192.0.2.1", "192.0.2.2"]),
    ("www", "AAAA"): ("NOERROR", ["2001:db8::1"]),
    ("", "MX"): ("NOERROR", ["10 mail.{zone}."]),
    ("_sip._udp", "SRV"): ("NOERROR", ["0 5 5060 www.{zone}."]),
    ("spaces", "TXT"): ("NOERROR", ['"two words, and a comma"']),
    ("quotes", "TXT"): ("NOERROR", ['"say \\"hi\\"; (twice) # \\\\ caf\\195\\169"']),
    ("long", "TXT"): ("NOERROR", [f'"{("0123456789" * 30)[:255]}" "{("0123456789" * 30)[255:]}"']),
    ("alias", "A"): ("NOERROR", ["192.0.2.1", "192.0.2.2"]),
    ("any.wild", "A"): ("NOERROR", ["192.0.2.9"]),
    ("xn--bcher-kva", "A"): ("NOERROR", ["192.0.2.7"]),
    ("", "CAA"): ("NOERROR", ['0 issue "ca.test"']),
    ("nothing", "A"): ("NXDOMAIN", []),
    ("www", "MX"): ("NOERROR", []),
    ("_udp", "A"): ("NOERROR", []),
    ("any.wild", "MX"): ("NOERROR", []),
}

EVERY_TYPE = [
    "AFSDB 1 db.test.",
    "APL 1:192.0.2.0/24 !2:2001:db8::/32",
    'CAA 128 issue "ca.test; account=1"',
    "CERT 1 2 8 AQID",
    "CSYNC 1 3 A NS",
    "DHCID AAIBY2/AuCccgoJbsaxcQc9TUapptP69lOjxfNuVAA2kjEA=",
    "DNAME other.test.",
    "EUI48 00-00-5e-00-53-2a",
    "EUI64 00-00-5e-ef-10-00-00-2a",
    'HINFO "a cpu" "an os"',
    'HTTPS 1 . alpn="h2,h3" port=8443 ipv4hint=192.0.2.1',
    "IPSECKEY 10 1 2 192.0.2.38 AQID",
    "KX 10 kx.test.",
    "L32 10 10.1.2.0",
    "L64 10 2001:0db8:1140:1000",
    "LOC 52 22 23.000 N 4 53 32.000 E -2.00m 1m 10000m 10m",
    "LP 10 l64.test.",
    'NAPTR 100 10 "u" "sip+E2U" "!^(.*)$!sip:\\\\1@a.test!" .',
    "NID 10 0014:4fff:ff20:ee64",
    "OPENPGPKEY AQIDBA==",
    "RP admin.test. info.test.",
    f"SMIMEA 3 1 1 {'ab' * 32}",
    'SPF "v=spf1 -all"',
    f"SSHFP 4 2 {'ab' * 32}",
    "SVCB 0 svc.test.",
    f"TLSA 3 1 1 {'ab' * 32}",
    'TXT "" "a\\000b" "(x;y)"',
    'URI 10 1 "https://a.test/?q=1"',
    "TYPE65280 \\# 3 010203",
    'X25 "311061700956"',
    "AMTRELAY 10 0 1 192.0.2.1",
]


def service_name(software: str, suffix: str) -> str:
    return f"{software.replace('_', '-')}-{suffix}"


def reverse_zone(software: str, mode: str) -> str:
    return f"{AUTHORITIES.index(software)}.{list(SIGNING).index(mode)}.10.in-addr.arpa"


def matrix_lab(name: str, inet: str, modes, faults=(), versions=None) -> str:
    """The zone `SOFTWARE-MODE.test` on each server. The root is signed if any zone is."""
    signed = any(SIGNING[mode] is not None for mode in modes)
    builds, top = {}, []
    for index, software in enumerate(AUTHORITIES):
        for mode in modes:
            server, reverse = service_name(software, mode), reverse_zone(software, mode)
            rules = [f"{server}.test master {record}" for record in RECORDS.splitlines()]
            builds[server] = {
                "image": software,
                "behavior": "\n".join([*rules, f"{reverse} master 1 PTR www.test."]),
            }
            if SIGNING[mode] is not None:
                builds[server]["dnssec"] = {"algorithm": ALGORITHMS[index], **SIGNING[mode]}
            top += [f". master {server}.test NS {server}", f". master {reverse} NS {server}"]
    for software, fault in faults:
        server = service_name(software, fault)
        behavior = f"{server}.test master www A 192.0.2.1"
        builds[server] = {"image": software, "dnssec": {"fault": fault}, "behavior": behavior}
        top.append(f". master {server}.test NS {server}")
    for zone in ("home.arpa", "lab.invalid", "lab.onion", "lab.local", "2.0.192.in-addr.arpa"):
        top += [f". master {zone} NS root", f"{zone} master 1 TXT special"]
    builds["root"] = {"image": "bind", "dnssec": signed, "behavior": "\n".join(top)}
    for software in RECURSORS:
        builds[service_name(software, "rec")] = {
            "image": software,
            "ref": "std:recursor",
            "behavior": ". hint root",
        }
    for software in (*RECURSORS, "dnsmasq"):
        behavior = ". forward unbound-rec"
        builds[service_name(software, "fwd")] = {
            "image": software,
            "ref": "std:forwarder",
            "behavior": behavior,
        }
    images = {software: {"ref": f"{software}:{version}"} for software, version in (versions or {}).items()}
    lab = {"name": name, "inet": inet, "isolated": True, "images": images, "builds": builds}
    return json.dumps(lab, ensure_ascii=False)


def ask_all(lab, via: str, questions) -> dict:
    """question -> (rcode, sorted data, AD). One dig asks them all, which is far quicker than one each."""
    words = [word for name, kind in questions for word in ("-q", name, "-t", kind)]
    output = lab.run(
        via, ["dig", "@127.0.0.1", "+adflag", "+time=10", "+tries=1", "+noauthority", *words]
    ).stdout
    replies = output.split(";; Got answer:")[1:]
    assert len(replies) == len(questions), output
    found = {}
    for (name, kind), reply in zip(questions, replies, strict=True):
        answer = reply.partition(";; ANSWER SECTION:")[2].partition("\n\n")[0]
        data = sorted(re.findall(rf"^\S+\s+\d+\s+IN\s+{kind}\s+(.*)", answer, re.M))
        secure = "ad" in re.search(r";; flags:(.*?);", reply)[1].split()
        found[name, kind] = (re.search(r"status: (\w+)", reply)[1], data, secure)
    return found


def assert_answers(lab, via: str, expected: dict) -> None:
    found = ask_all(lab, via, list(expected))
    wrong = [
        f"{key}: expected {expected[key]}, got {found[key]}" for key in found if found[key] != expected[key]
    ]
    assert not wrong, "\n".join([f"via {via}:", *wrong])


def assert_resolves(lab, via: str, software: str, mode: str) -> None:
    zone, secure = f"{service_name(software, mode)}.test", SIGNING[mode] is not None
    expected = {
        (f"{name}.{zone}".lstrip("."), kind): (rcode, [item.replace("{zone}", zone) for item in data], secure)
        for (name, kind), (rcode, data) in ANSWERS.items()
    }
    expected[f"1.{reverse_zone(software, mode)}", "PTR"] = ("NOERROR", ["www.test."], secure)
    if (software, mode) == ("unbound", "nsec"):
        # Unbound's proof that a wildcard lacks a type is one that BIND and Knot Resolver reject.
        del expected[f"any.wild.{zone}", "MX"]
    assert_answers(lab, via, expected)


def assert_special_names_resolve(lab, via: str, secure: bool) -> None:
    zones = ("home.arpa", "lab.invalid", "lab.onion", "lab.local", "2.0.192.in-addr.arpa")
    expected = {(f"1.{zone}", "TXT"): ("NOERROR", ['"special"'], secure) for zone in zones}
    assert_answers(lab, via, expected)


ETC = "/usr/local/etc"
_PDNS = f"--config-dir={ETC}/pdns"
_EACH_ZONE = f'for file in {ETC}/zones/db.*; do zone="${{file##*/db.}}"; %s || exit 1; done'
CHECKERS = {
    "bind": f"named-checkconf -z {ETC}/named.conf",
    "unbound": f"unbound-checkconf {ETC}/unbound/unbound.conf",
    "nsd": f"nsd-checkconf {ETC}/nsd/nsd.conf && " + _EACH_ZONE % 'nsd-checkzone "$zone" "$file"',
    "knot": f"knotc -c {ETC}/knot/knot.conf conf-check && " + _EACH_ZONE % 'kzonecheck -o "$zone" "$file"',
    "pdns": f"pdns_server {_PDNS} --config=check && pdnsutil {_PDNS} check-all-zones",
    "pdns_recursor": f"run-recursor {_PDNS} --config=check",
    "dnsmasq": f"dnsmasq --test --conf-file={ETC}/dnsmasq.conf",
}


def assert_checker_accepts(lab, software: str) -> None:
    services = [name for name, service in lab.running.lab.services.items() if service.software == software]
    services = [name for name in services if not name.endswith(FAULTS)]
    assert services
    for name in services:
        result = lab.run(name, CHECKERS[software])
        assert result.code == 0, f"{name}: {result.stdout}{result.stderr}"
