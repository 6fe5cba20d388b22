"""One lab for verbatim zones, hooks that edit files, `key:/` and `temp:/`, and DNSB's way of signing."""

from hashlib import sha1

import dns.dnssec
import dns.zone
import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519

from dnsb.core.yaml_writer import dump
from tests.live.dns_matrix import AUTHORITIES, RECURSORS, assert_answers, service_name
from tests.live.helpers import edit

ZONE = "$TTL 60\n@ SOA ns hostmaster 7 60 60 600 60\n@ NS ns\nns A {address}\nwww A 192.0.2.1\n"
WWW = ["192.0.2.1"]
ADDRESSES = {software: f"10.122.1.{number}" for number, software in enumerate(AUTHORITIES, 50)}
# Unbound exits on a zone that it cannot read.
LENIENT = [software for software in AUTHORITIES if software != "unbound"]
RESOLVERS = [*(service_name(software, "rec") for software in RECURSORS), "anchored"]

SETUP = """\
import dns.zone
zone = dns.zone.from_file(workdir / "bind.test", "bind.test")
fs.write_text("temp:/notes/serial", str(zone.get_soa().serial))
"""
FILE = 'path = f"temp:/services/{service_name}/zones/{zone.filename}"\n'
HOOKS = {
    "pre": FILE + "fs.append_text(path + '.unsigned', f'{zone / \"added\"} 60 IN A 192.0.2.2')",
    "mid": 'if zone == "island.test": fs.remove(f"key:/{service_name}/{zone.label}.ds")',
    "post": FILE + 'fs.write_text(path, fs.read_text(path).replace("192.0.2.3", "192.0.2.4"))',
}


def signed(name, address):
    """With a key that dnsb never sees, and with relative names, which it never writes."""
    zone = dns.zone.from_text(ZONE.format(address=address), name, relativize=False)
    key = ed25519.Ed25519PrivateKey.generate()
    dns.dnssec.sign_zone(
        zone, keys=[(key, dns.dnssec.make_dnskey(key.public_key(), 15, 257))], lifetime=86400
    )
    # PowerDNS needs the signer's name in full.
    text = zone.to_text(relativize=name != "pdns.test", want_origin=True)
    return f"; signed elsewhere\n{text}"


FILES = {
    **{f"{software}.test": signed(f"{software}.test", address) for software, address in ADDRESSES.items()},
    "stale.test": signed("stale.test", ADDRESSES["nsd"]).replace("192.0.2.1", "192.0.2.9"),
    "broken.test": ZONE.format(address="10.122.1.50") + "bad A 192.0.2.300\n",
}


def lab_text():
    builds = {}
    cuts = {"hooked": "hooked", "island": "hooked", "stale": "nsd"}
    for software, address in ADDRESSES.items():
        zones = [software, *["broken"] * (software in LENIENT), *["stale"] * (software == "nsd")]
        rules = [f"{zone}.test verbatim {zone}.test" for zone in zones]
        builds[software] = {"image": software, "address": address, "behavior": "\n".join(rules)}
        builds[software]["allow"] = ["refused-zones"] * (software in LENIENT)
        cuts[software] = software
    # PowerDNS makes its own NSEC3 records, so it must be told the salt.
    builds["pdns"].update(dnssec=True, behavior=builds["pdns"]["behavior"] + "\nsalted.test master @ TXT a,b")
    cuts["salted"] = "pdns"
    delegations = "\n".join(f". master {zone}.test NS {server}" for zone, server in cuts.items())
    builds["root"] = {"image": "nsd", "dnssec": True, "behavior": delegations}
    builds["hooked"] = {
        "image": "bind",
        "dnssec": {"enable": True, "hooks": HOOKS},
        "behavior": "hooked.test master changed A 192.0.2.3\nisland.test master www A 192.0.2.1",
    }
    for software in RECURSORS:
        builds[service_name(software, "rec")] = {"image": software, "dnssec": True, "behavior": ". hint root"}
    builds["anchored"] = {
        "image": "unbound",
        "dnssec": False,
        "behavior": ". hint root",
        "volumes": ["key:/root.key:/etc/root.key", "temp:/notes:/notes"],
        "extra_conf": 'module-config: "validator iterator"\ntrust-anchor-file: "/etc/root.key"',
    }
    top = {"name": "hooks-and-verbatim", "inet": "10.122.1.0/24", "isolated": True, "compat": "DNSB"}
    return dump({**top, "auto": {"setup": SETUP}, "builds": builds})


@pytest.fixture(scope="module")
def lab(start_lab):
    return start_lab(lab_text(), FILES)


@pytest.mark.parametrize("software", AUTHORITIES)
def test_a_server_has_the_files_own_bytes_and_serial(lab, software):
    zone = f"{software}.test"
    assert lab.run(software, f"cat /usr/local/etc/zones/db.{zone}").stdout == FILES[zone]
    assert lab.dig(zone, "SOA", via=software).values[0].split()[2] == "7"


@pytest.mark.parametrize("software", LENIENT)
def test_the_server_finds_the_mistake_in_a_broken_file(lab, software):
    assert lab.dig("bad.broken.test", via=software).rcode in ("SERVFAIL", "REFUSED")
    # PowerDNS reads a record's data only when it is asked for it.
    assert lab.dig("www.broken.test", via=software).values == (WWW if software == "pdns" else [])
    assert "broken.test" in lab.logs(software)


@pytest.mark.parametrize("via", RESOLVERS)
def test_what_a_validator_makes_of_each_zone(lab, via):
    expected = {
        **{(f"www.{software}.test", "A"): ("NOERROR", WWW, True) for software in AUTHORITIES},
        **{(f"none.{zone}.test", "A"): ("NXDOMAIN", [], True) for zone in (*AUTHORITIES, "salted", "hooked")},
        ("www.stale.test", "A"): ("SERVFAIL", [], False),
        ("salted.test", "TXT"): ("NOERROR", ['"a" "b"'], True),
        ("added.hooked.test", "A"): ("NOERROR", ["192.0.2.2"], True),
        ("www.island.test", "A"): ("NOERROR", WWW, False),
        ("changed.hooked.test", "A"): ("SERVFAIL", [], False),
    }
    assert_answers(lab, via, expected)


def test_bogus_data_is_served_as_it_is(lab):
    assert lab.dig("www.stale.test", via="nsd").values == ["192.0.2.9"]
    assert lab.dig("changed.hooked.test", via="hooked").values == ["192.0.2.4"]


def test_the_salt(lab):
    salt = sha1(b"salted.test.").hexdigest()[:16]
    assert lab.dig("salted.test", "NSEC3PARAM", via="pdns").values == [f"1 0 0 {salt}"]


def test_a_volume_from_a_script(lab):
    assert lab.run("anchored", "cat /notes/serial").stdout == "7"


def test_a_mended_file_is_served_though_its_serial_stays(lab):
    edit(lab.path.parent / "broken.test", "192.0.2.300", "192.0.2.1")
    lab.update()
    for software in LENIENT:
        assert lab.dig("bad.broken.test", via=software).values == WWW, software
