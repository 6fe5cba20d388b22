"""One lab for TSIG keys, dynamic updates and TLS, asked with a client's own tools."""

import pytest

from tests.live.helpers import container_id, edit, eventually, run_dnsb

# secondary -> primary
PAIRS = {"nsd": "bind", "knot": "nsd", "pdns": "knot", "bind": "pdns"}
LAB = """\
name: dns-keys
inet: 10.82.42.0/24
isolated: true
builds:
  bind:
    image: bind
    tsig: {transfers: true, updates: changes}
    updates: bind.test
    tls: true
    behavior: |
      bind.test master www A 192.0.2.1
      bind.test master old TXT "goes away"
      fixed.test master www A 192.0.2.1
      pdns.test secondary pdns
  nsd:
    image: nsd
    tsig: true
    tls: true
    behavior: |
      nsd.test master www A 192.0.2.1
      bind.test secondary bind
  knot:
    image: knot
    tsig: knot
    updates: true
    behavior: |
      knot.test master www A 192.0.2.1
      knot.test master old TXT "goes away"
      nsd.test secondary nsd
  pdns:
    image: pdns
    tsig: true
    behavior: |
      pdns.test master www A 192.0.2.1
      knot.test secondary knot
  open: {image: knot, updates: true, behavior: open.test master www A 192.0.2.9}
  unbound: {image: unbound, tls: true, behavior: bind.test stub bind}
  knot-resolver: {image: knot_resolver, tls: true, behavior: bind.test stub bind}
  client:
    image: client
    volumes:
      - key:/ca.pem:/keys/ca.pem
      - key:/tsig/changes.key:/keys/changes
      - key:/tsig/bind.key:/keys/bind
      - key:/tsig/nsd.key:/keys/nsd
      - key:/tsig/knot.key:/keys/knot
      - key:/tsig/pdns.key:/keys/pdns
"""
UPDATE_KEYS = {"bind": "changes", "knot": "knot"}


@pytest.fixture(scope="module")
def lab(start_lab):
    return start_lab(LAB)


def update(lab, server, zone, key=None):
    script = f"server {lab.address(server)}\nzone {zone}\nupdate add new.{zone} 60 A 192.0.2.7\nsend\n"
    return lab.run("client", ["nsupdate", *(["-k", f"/keys/{key}"] if key else [])], stdin=script.encode())


def asks(lab, name, server):
    return lambda: lab.dig(name, via=server).values


@pytest.mark.parametrize(("secondary", "primary"), PAIRS.items())
def test_a_transfer_needs_the_key(lab, secondary, primary):
    eventually(asks(lab, f"www.{primary}.test", secondary), ["192.0.2.1"])
    transfer = f"dig @{lab.address(primary)} {primary}.test AXFR"
    assert "192.0.2.1" in lab.run("client", f"{transfer} -k /keys/{primary}").stdout
    assert "Transfer failed" in lab.run("client", transfer).stdout
    assert "Transfer failed" in lab.run(secondary, transfer).stdout
    assert "192.0.2.1" not in lab.run("client", f"{transfer} -k /keys/changes").stdout


@pytest.mark.parametrize(
    ("server", "protocol"),
    [("nsd", "tls"), *((one, p) for one in ("bind", "unbound", "knot-resolver") for p in ("tls", "https"))],
)
def test_the_labs_ca_vouches_for_a_server(lab, server, protocol):
    ask = f"dig +short +{protocol} +tls-ca=/keys/ca.pem @{lab.address(server)} www.bind.test +tls-hostname="
    eventually(lambda: lab.run("client", ask + server).stdout, "192.0.2.1\n")
    assert "192.0.2.1" not in lab.run("client", ask + "another").stdout


@pytest.mark.parametrize("server", UPDATE_KEYS)
def test_an_update_needs_the_key_and_reaches_the_secondary(lab, server):
    assert update(lab, server, f"{server}.test").code != 0
    assert update(lab, server, f"{server}.test", "nsd").code != 0
    assert update(lab, server, f"{server}.test", UPDATE_KEYS[server]).code == 0
    secondary = next(one for one, primary in PAIRS.items() if primary == server)
    eventually(asks(lab, f"new.{server}.test", secondary), ["192.0.2.7"])


def test_only_the_named_zones_take_updates_and_without_tsig_from_the_whole_lab(lab):
    assert "REFUSED" in update(lab, "bind", "fixed.test", "changes").output
    assert update(lab, "open", "open.test").code == 0
    assert asks(lab, "new.open.test", "open")() == ["192.0.2.7"]


def test_updates_outlast_an_edit_a_reload_and_a_restart(lab):
    for server, key in UPDATE_KEYS.items():
        assert update(lab, server, f"{server}.test", key).code == 0
    before = [container_id(lab, server) for server in PAIRS]
    edit(lab.path, "www A 192.0.2.1", "www A 192.0.2.2")
    edit(lab.path, 'old TXT "goes away"', 'odd TXT "a; \\"b\\"  c"')
    assert sorted(lab.update().reloaded) == sorted(PAIRS)
    assert [container_id(lab, server) for server in PAIRS] == before
    for secondary, primary in PAIRS.items():
        eventually(asks(lab, f"www.{primary}.test", secondary), ["192.0.2.2"])
    for restarted in (False, True):
        if restarted:
            run_dnsb("restart", lab.path, *UPDATE_KEYS, check=True)
        for server in UPDATE_KEYS:
            assert asks(lab, f"www.{server}.test", server)() == ["192.0.2.2"]
            assert asks(lab, f"new.{server}.test", server)() == ["192.0.2.7"]
            assert lab.dig(f"old.{server}.test", "TXT", via=server).rcode == "NXDOMAIN"
            assert lab.dig(f"odd.{server}.test", "TXT", via=server).values == ['"a; \\"b\\"  c"']


@pytest.mark.full
def test_the_newer_series(start_lab):
    text = LAB.replace("dns-keys", "dns-keys-13").replace("10.82.42.", "10.82.43.")
    for name, series in {
        "bind": "9.20",
        "nsd": "4.12",
        "knot": "3.4",
        "pdns": "4.9",
        "unbound": "1.26",
    }.items():
        text = text.replace(f"image: {name}\n", f"image: {name}:{series}\n")
        text = text.replace(f"image: {name},", f"image: '{name}:{series}',")
    lab = start_lab(text.replace("tsig: knot\n", "tsig: knot\n    tls: true\n"))
    for secondary, primary in PAIRS.items():
        test_a_transfer_needs_the_key(lab, secondary, primary)
    for server in ("bind", "nsd", "unbound"):
        test_the_labs_ca_vouches_for_a_server(lab, server, "tls")
    assert lab.dig("www.knot.test", via="knot", over="tls").values == ["192.0.2.1"]
    test_updates_outlast_an_edit_a_reload_and_a_restart(lab)
