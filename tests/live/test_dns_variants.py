"""Compiled versions, Debian 13's series, other images, and the rarer settings."""

import json
import shutil
import subprocess

import dns.dnssec
import dns.rdata
import pytest

from dnsb import images
from tests.live.dns_matrix import (
    AUTHORITIES,
    CHECKERS,
    EVERY_TYPE,
    FAULTS,
    RECURSORS,
    SIGNING,
    ask_all,
    assert_checker_accepts,
    assert_resolves,
    assert_special_names_resolve,
    matrix_lab,
    service_name,
)
from tests.live.helpers import edit


def fetch_tarball(folder, package, suite):
    """The maker's tarball, which Debian's source package holds unchanged, and its version."""
    (folder / "lists/partial").mkdir(parents=True)
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (folder / "own.list").write_text(
        f"deb-src [signed-by={keyring}] http://deb.debian.org/debian {suite} main\n"
    )
    settings = {
        "Etc::SourceList": "own.list",
        "Etc::SourceParts": "none",
        "State::Lists": "lists",
        "Cache": "",
    }
    apt = ["apt-get", "-qq", *(f"-oDir::{key}={folder / path}" for key, path in settings.items())]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "source", "--download-only", package], cwd=folder, check=True)
    (tarball,) = (path for path in folder.glob(f"{package}_*.orig.tar.*") if path.suffix != ".asc")
    return tarball, tarball.name.partition("_")[2].partition(".orig")[0]


@pytest.mark.skipif(not shutil.which("apt-get"), reason="the tarballs come from Debian's source packages")
@pytest.mark.parametrize(
    ("software", "package"), [("unbound", "unbound"), pytest.param("bind", "bind9", marks=pytest.mark.full)]
)
def test_compiled_from_source(start_lab, tmp_path, software, package):
    tarball, version = fetch_tarball(tmp_path, package, "bookworm")
    lab = start_lab(f"""
        name: dns-compiled-{software}
        inet: 10.82.{13 + (software == "bind")}.0/24
        isolated: true
        images:
          exact: {{ref: "{software}:{version}", source: "{tarball}"}}
        builds:
          root: {{image: exact, dnssec: true, behavior: . master www.test A 192.0.2.1}}
          recursor: {{image: exact, tls: {software == "bind"}, behavior: . hint root}}
    """)
    reported = lab.run("recursor", "dig @127.0.0.1 +short version.bind CH TXT").stdout
    assert reported in (f'"{version}"\n', f'"unbound {version}"\n')
    assert lab.dig("www.test", via="recursor").secure
    if software == "bind":
        assert lab.run("recursor", "dig @127.0.0.1 +https +short www.test").stdout == "192.0.2.1\n"

    edit(lab.path, "192.0.2.1", "192.0.2.2")
    lab.update()
    assert lab.dig("www.test", via="recursor").values == ["192.0.2.2"]
    lab.running.down()


@pytest.mark.full
def test_the_newer_series_pass_the_matrix(start_lab):
    newer = {name: list(images.software(name).releases)[-1] for name in (*AUTHORITIES, *RECURSORS, "dnsmasq")}
    broken = list(zip(("pdns", "knot", "nsd", "bind"), FAULTS, strict=True))
    lab = start_lab(matrix_lab("dns-newer", "10.82.15.0/24", SIGNING, broken, newer))
    assert '"9.20.' in lab.run("bind-rec", "dig @127.0.0.1 +short version.bind CH TXT").stdout
    faulty = [(f"www.{service_name(*pair)}.test", "A") for pair in broken]
    for recursor in (service_name(software, "rec") for software in RECURSORS):
        for authority in AUTHORITIES:
            for mode in SIGNING:
                assert_resolves(lab, recursor, authority, mode)
        assert_special_names_resolve(lab, recursor, secure=True)
        assert ask_all(lab, recursor, faulty) == dict.fromkeys(faulty, ("SERVFAIL", [], False)), recursor
    for forwarder in (*RECURSORS, "dnsmasq"):
        assert_resolves(lab, service_name(forwarder, "fwd"), "nsd", "nsec")
    for software in CHECKERS:
        assert_checker_accepts(lab, software)
    lab.running.down()


@pytest.mark.full
def test_a_series_is_kept_when_a_security_update_brings_a_later_one(start_lab):
    lab = start_lab("""
        name: dns-superseded
        inet: 10.82.20.0/24
        isolated: true
        builds:
          root: {image: bind, dnssec: true, behavior: . master www.test A 192.0.2.1}
          recursor: {image: "pdns_recursor:5.2", behavior: . hint root}
    """)
    assert "Recursor 5.2." in lab.run("recursor", "dig @127.0.0.1 +short version.bind CH TXT").stdout
    reply = lab.dig("www.test", via="recursor")
    assert (reply.values, reply.secure) == (["192.0.2.1"], True)
    lab.running.down()


@pytest.mark.full
def test_the_matrix_with_nothing_signed(start_lab):
    lab = start_lab(matrix_lab("dns-unsigned", "10.82.16.0/24", ["plain"]))
    for recursor in RECURSORS:
        for authority in AUTHORITIES:
            assert_resolves(lab, service_name(recursor, "rec"), authority, "plain")
        assert_special_names_resolve(lab, service_name(recursor, "rec"), secure=False)
    for forwarder in (*RECURSORS, "dnsmasq"):
        assert_resolves(lab, service_name(forwarder, "fwd"), "nsd", "plain")
        assert_special_names_resolve(lab, service_name(forwarder, "fwd"), secure=False)
    lab.running.down()


def test_every_server_gives_every_type_and_can_be_the_root(start_lab):
    rules = "\n".join(f". master t{index}.test {record}" for index, record in enumerate(EVERY_TYPE))
    builds = {software: {"image": software, "dnssec": True, "behavior": rules} for software in AUTHORITIES}
    builds |= {f"via-{name}": {"image": "unbound", "behavior": f". hint {name}"} for name in AUTHORITIES}
    lab = start_lab(
        json.dumps({"name": "dns-types", "inet": "10.82.17.0/24", "isolated": True, "builds": builds})
    )
    wrong = []
    for software in AUTHORITIES:
        for index, record in enumerate(EVERY_TYPE):
            kind, data = record.split(" ", 1)
            reply = lab.dig(f"t{index}.test", kind, via=f"via-{software}")
            if (reply.data, reply.secure) != ([dns.rdata.from_text("IN", kind, data)], True):
                wrong.append((software, kind, reply.rcode, reply.values))
    assert wrong == []
    lab.running.down()


def test_a_resolver_with_no_root_sends_nothing_out(start_lab):
    """Even a packet that has no route is counted, so the count shows whether a real root was tried."""
    builds = {service_name(name, "rec"): {"image": name, "ref": "std:recursor"} for name in RECURSORS}
    lab = start_lab(
        json.dumps({"name": "dns-rootless", "inet": "10.82.18.0/24", "isolated": True, "builds": builds})
    )
    for service in builds:
        assert lab.dig("www.test", via=service, timeout=15).rcode == "SERVFAIL", service
        names, counts = lab.run(service, "grep ^Ip: /proc/net/snmp").stdout.splitlines()
        assert dict(zip(names.split(), counts.split(), strict=True))["OutNoRoutes"] == "0", service
        assert lab.run(service, "ip neighbour").stdout == "", service
    lab.running.down()


def test_keys_from_bind_hooks_a_replaced_config_and_a_registry_image(start_lab):
    lab = start_lab("""
        name: dns-own
        inet: 10.82.19.0/24
        isolated: true
        builds:
          maker: {image: bind}
    """)
    keys = lab.path.parent / "keys"
    keys.mkdir()
    makers = ("RSASHA256 rsa.test", "ECDSAP256SHA256 .", "ECDSAP256SHA256 -f KSK .", "ED25519 -f KSK ed.test")
    for arguments in makers:
        stem = lab.run("maker", f"dnssec-keygen -q -K /tmp -a {arguments}").stdout.strip()
        for name in (f"{stem}.key", f"{stem}.private"):
            (keys / name).write_text(lab.run("maker", ["cat", f"/tmp/{name}"]).stdout)
    api, tag = lab.running.runtime.api, "dnsb-test/bind9:9.18"
    api.tag(lab.running.specs["maker"].image, *tag.split(":"))
    added = f"""\
  root:
    image: {tag}
    pull_policy: never
    ref: std:auth
    dnssec: {{include: keys}}
    behavior: |
      . master rsa.test NS child
      . master ed.test NS child
  child:
    image: knot
    dnssec:
      include: keys
      hooks:
        pre: zone_text += f"added.{{zone}}. 60 IN A 192.0.2.3"
        post: zone_text = zone_text.replace("192.0.2.2", "192.0.2.66")
    behavior: |
      rsa.test master forged A 192.0.2.2
      ed.test master www A 192.0.2.1
  recursor: {{image: unbound, behavior: . hint root}}
  replaced:
    image: unbound
    ref: std:auth
    files:
      /usr/local/etc/unbound/unbound.conf: |
        server:
          interface: 0.0.0.0
          use-syslog: no
          access-control: 0.0.0.0/0 refuse_non_local
          local-data: "own.test. A 192.0.2.4"
"""
    try:
        lab.path.write_text(lab.path.read_text() + added)
        lab.update()
        expected = {
            ("added.rsa.test", "A"): ("NOERROR", ["192.0.2.3"], True),
            ("www.ed.test", "A"): ("NOERROR", ["192.0.2.1"], True),
            ("forged.rsa.test", "A"): ("SERVFAIL", [], False),
        }
        assert ask_all(lab, "recursor", list(expected)) == expected
        tags = {dns.dnssec.key_id(key) for key in lab.dig(".", "DNSKEY", via="root").data}
        assert tags == {int(path.stem[-5:]) for path in keys.glob("K.+*.key")}
        assert lab.dig("own.test", via="replaced").values == ["192.0.2.4"]
    finally:
        lab.running.down()
        api.remove_image(tag)
