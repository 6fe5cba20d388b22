"""One lab in which each server has a config of the user's, and rules too."""

import pytest

from tests.live.helpers import container_id, edit, eventually, run_dnsb

LAB = """\
name: own-config
inet: 10.82.40.0/24
isolated: true
builds:
  root:
    image: knot
    dnssec: true
    behavior: |
      . master www.rooted A 192.0.2.9
      . master www.far A 192.0.2.9
  far: {image: nsd, behavior: far master www A 192.0.2.10}
  debian:
    image: bind
    behavior: ruled.test master www A 192.0.2.1
    volumes: [./bind:/etc/bind]
  views:
    image: bind
    behavior: ruled.test master www A 192.0.2.1
    updates: true
    volumes: [./views.conf:/usr/local/etc/named.conf, ./db.own:/usr/local/etc/db.own]
  parts:
    image: bind
    behavior: ruled.test master www A 192.0.2.1
    volumes: [./db.own:/etc/bind/db.own, ./closed.conf:/usr/local/etc/closed.conf]
    files:
      /etc/krb5.conf: "[libdefaults]\\n"
      /etc/bind/named.conf.options: |
        options { version "parts"; allow-query { internal-network; }; allow-update { localhost; }; };
      /usr/local/etc/a.conf?name=own.test#zone: 'type primary; file "/etc/bind/db.own";'
      /usr/local/etc/a.conf.logging: |
        channel asked { file "/var/log/named/asked"; };
        category queries { asked; };
      /usr/local/etc/a.conf.controls: inet 127.0.0.1 port 1953 allow { localhost; };
  unbound:
    image: unbound
    behavior: |
      ruled.test master www A 192.0.2.1
      far stub far
    volumes: [./unbound.conf:/etc/unbound/unbound.conf]
  unbound-parts:
    image: unbound
    ref: std:recursor
    files:
      /usr/local/etc/a.conf?name=own.test#stub-zone: 'stub-addr: ${services.debian.ip}'
      /usr/local/etc/a.conf.server: 'domain-insecure: "own.test"'
  nsd:
    image: nsd
    behavior: ruled.test master www A 192.0.2.1
    volumes: [./db.own:/etc/nsd/db.own]
    files:
      /usr/local/etc/nsd/nsd.conf: |
        server:
          ip-address: 198.51.100.7
          log-only-syslog: yes
          version: mine
        zone:
          name: own.test
          zonefile: /etc/nsd/db.own
  knot:
    image: knot
    behavior: ruled.test master www A 192.0.2.1
    volumes: [./db.own:/etc/knot/db.own]
    files:
      /usr/local/etc/knot/knot.conf: |
        server:
          listen: 127.0.0.1@53
          rundir: /run/knot
          user: knot:knot
          version: mine
        template:
          - id: default
            storage: /var/lib/knot
        zone:
          - domain: own.test
            file: /etc/knot/db.own
  pdns:
    image: pdns
    behavior: ruled.test master www A 192.0.2.1
    volumes: [./db.own:/etc/powerdns/db.own]
    files:
      /etc/powerdns/named.conf: 'zone "own.test" { type master; file "/etc/powerdns/db.own"; };'
      /usr/local/etc/pdns/pdns.conf: |
        include-dir=/etc/powerdns/pdns.d
        launch=
        bind-config=/etc/powerdns/named.conf
        version-string=mine
  pdns-recursor:
    image: pdns_recursor
    behavior: far stub far
    files:
      /usr/local/etc/pdns/recursor.conf: |
        dnssec=validate
        local-address=127.0.0.1
        hint-file=/usr/share/dns/root.hints
        lua-config-file=/etc/powerdns/recursor.lua
        forward-zones=own.test=${services.debian.ip}
  knot-resolver:
    image: knot_resolver
    behavior: far stub far
    files:
      /usr/local/etc/knot-resolver/kresd.conf: |
        net.listen('127.0.0.1', 53)
        policy.add(policy.suffix(policy.STUB('${services.debian.ip}'), { todname('own.test') }))
  dnsmasq:
    image: dnsmasq
    dnssec: false
    behavior: . forward unbound
    files: {/usr/local/etc/dnsmasq.conf: "address=/own.test/192.0.2.5\\n"}
"""

ZONE = "$TTL 60\n@ SOA ns root 1 1 1 1 1\n@ NS ns\nns A 192.0.2.5\n"
KEY = 'key mine { algorithm hmac-sha256; secret "bWluZSwgYW5kIG9ubHkgZm9yIGEgdGVzdA=="; };\n'
FILES = {
    "db.own": ZONE,
    "closed.conf": KEY.replace("\n", "\r\n").encode(),
    "bind/db.own": ZONE,
    "bind/mine.key": KEY,
    "bind/unused.conf": "zone unused { nonsense; };\n",
    "bind/named.conf": """\
        include "/etc/bind/named.conf.options";
        include "/etc/bind/named.conf.local";
        include "/etc/bind/named.conf.default-zones";
        include "/etc/bind/rndc.key";
        controls { inet 127.0.0.1 allow { localhost; } keys { rndc-key; }; };
        logging { channel asked { file "asked.log"; }; category queries { asked; }; };
        """,
    "bind/named.conf.options": """\
        options {
            directory "/var/cache/bind";
            listen-on { 198.51.100.7; };
            dnssec-validation auto;
            version "mine";
        };
        """,
    "bind/named.conf.local": """\
        include "/etc/bind/mine.key";
        zone "own.test" { type primary; file "/etc/bind/db.own"; allow-update { key mine; }; };
        """,
    "views.conf": """\
        options { directory "/usr/local/var/bind"; recursion no; version "mine"; };
        view near {
            match-clients { 127.0.0.1; };
            zone "near.test" { type primary; file "/usr/local/etc/db.own"; };
        };
        view others {
            zone "own.test" { type primary; file "/usr/local/etc/db.own"; };
        };
        """,
    "unbound.conf": """\
        include-toplevel: "/etc/unbound/unbound.conf.d/*.conf"
        server:
            interface: 198.51.100.7
            local-data: "ns.own.test. A 192.0.2.5"
            version: mine
        """,
}
PRIMARIES = ["debian", "views", "parts", "unbound", "nsd", "knot", "pdns"]
RESOLVERS = ["unbound", "pdns-recursor", "knot-resolver", "dnsmasq"]


@pytest.fixture(scope="module")
def lab(place_lab, dnsb_lab):
    path = place_lab(LAB, FILES)
    for name in ("closed.conf", "bind/mine.key", "bind/named.conf.local", "bind/db.own", "views.conf"):
        (path.parent / name).chmod(0o600)
    return dnsb_lab(path)


def data(lab, name, via):
    return lab.dig(name, via=via).values


def update(lab, node, record, options=""):
    script = f"server 127.0.0.1\\nupdate add {record}\\nsend\\n"
    done = lab.run(node, f"printf '{script}' | nsupdate {options}")
    assert done.code == 0, done.output


@pytest.mark.parametrize("server", PRIMARIES)
def test_the_users_zones_and_the_labs_are_both_served(lab, server):
    assert data(lab, "ns.own.test", server) == ["192.0.2.5"]
    assert data(lab, "www.ruled.test", server) == ["192.0.2.1"]
    version = lab.run(server, "dig +short @127.0.0.1 version.bind CH TXT").stdout
    assert version == ('"parts"\n' if server == "parts" else '"mine"\n')


@pytest.mark.parametrize("server", RESOLVERS)
def test_a_resolver_follows_the_labs_rules_and_root(lab, server):
    assert data(lab, "www.far", server) == ["192.0.2.10"]
    assert data(lab, "www.rooted", server) == ["192.0.2.9"]


@pytest.mark.parametrize("server", ["unbound-parts", "knot-resolver", "dnsmasq"])
def test_a_resolver_keeps_the_users_routes(lab, server):
    assert data(lab, "ns.own.test", server) == ["192.0.2.5"]


@pytest.mark.parametrize("server", ["debian", "unbound", "pdns-recursor"])
def test_a_config_that_validates_starts_from_the_labs_root(lab, server):
    assert "ad" in lab.dig("www.rooted", via=server, dnssec=True).flags


def test_each_view_gets_the_labs_zones(lab):
    asked = lab.run("views", "dig +short @127.0.0.1 www.ruled.test ns.near.test ns.own.test")
    assert asked.stdout.split() == ["192.0.2.1", "192.0.2.5"]


@pytest.mark.parametrize(
    ("server", "log"), [("debian", "/var/cache/bind/asked.log"), ("parts", "/var/log/named/asked")]
)
def test_logging_takes_effect_and_the_rest_is_in_the_containers_log(lab, server, log):
    lab.dig("logged.ruled.test", via=server)
    assert "logged.ruled.test" in lab.run(server, f"cat {log}").stdout
    assert "all zones loaded" in lab.logs(server)


def test_controls_work_as_written(lab):
    assert "up and running" in lab.run("debian", "rndc status").stdout
    assert "up and running" in lab.run("parts", "rndc -p 1953 status").stdout
    assert {"debian", "unbound", "pdns-recursor", "knot-resolver", "dnsmasq"} <= set(lab.flush())


def test_updates_that_the_config_allows_outlast_an_edit(lab):
    update(lab, "debian", "new.own.test 60 A 192.0.2.7", "-k /etc/bind/mine.key")
    update(lab, "parts", "new.ruled.test 60 A 192.0.2.7")
    update(lab, "views", "new.ruled.test 60 A 192.0.2.7")
    added = {"debian": "new.own.test", "views": "new.ruled.test", "parts": "new.ruled.test"}
    before = [container_id(lab, name) for name in added]
    edit(
        lab.path,
        "bind\n    behavior: ruled.test master www A ",
        "bind\n    behavior: ruled.test master www A 192.0.2.2, ",
    )
    assert lab.update().reloaded == list(added)
    assert [container_id(lab, name) for name in added] == before
    for server, name in added.items():
        assert data(lab, name, server) == ["192.0.2.7"]
        eventually(lambda server=server: len(data(lab, "www.ruled.test", server)), 2)


WRONG = {
    "bind": ("/etc/bind/named.conf", 'options {\n  recursion no;\n  nonsense "x";\n};\n'),
    "unbound": ("/usr/local/etc/a.conf?name=a.test#stub-zone", "# mine\nstub-addr: 192.0.2.1\nnonsense: 1\n"),
    "nsd": ("/usr/local/etc/a.conf", "server:\n  version: a\n  nonsense: 1\n"),
    "knot": ("/usr/local/etc/a.conf.server", "version: a\nidentity: b\nnonsense: 1\n"),
    "pdns": ("/usr/local/etc/a.conf", "version-string=a\n\nnonsense=1\n"),
    "pdns_recursor": ("/usr/local/etc/a.conf", "version-string=a\n\nnonsense=1\n"),
    "knot_resolver": ("/usr/local/etc/a.conf", "cache.max_ttl(9)\n\nnonsense(1)\n"),
    "dnsmasq": ("/usr/local/etc/a.conf", "no-poll\n\nnonsense=1\n"),
}
MISTAKEN = "inet: 10.82.41.0/24\nisolated: true\nbuilds:\n  ns:\n    image: {}\n"


@pytest.mark.parametrize(
    "image", [pytest.param(image, marks=[pytest.mark.full] * (n > 1)) for n, image in enumerate(WRONG)]
)
def test_a_rejected_config_is_shown_in_the_users_file(place_lab, image):
    target, text = WRONG[image]
    volume = f"    volumes: ['./mine.txt:{target}']\n"
    path = place_lab(MISTAKEN.format(image) + volume, {"mine.txt": text}, "own-mistake")
    done = run_dnsb("up", "lab.yml", cwd=path.parent)
    run_dnsb("down", path, check=True)
    assert done.returncode == 1
    assert "mine.txt:3:" in done.stderr and "error: 'ns' rejects this" in done.stderr, done.stderr


def test_mistakes_in_extra_conf_and_in_a_zone_file_are_shown_where_they_stand(place_lab):
    more = "    volumes: [./db.own:/etc/bind/db.own]\n    extra_conf: |\n"
    more += '      zone "own.test" { type primary; file "/etc/bind/db.own"; };\n      nonsense;\n'
    path = place_lab(MISTAKEN.format("bind") + more, {"db.own": ZONE + "www A 1.2.3\n"}, "own-mistake")
    assert "lab.yml:10:7: error: 'ns' rejects this" in run_dnsb("up", "lab.yml", cwd=path.parent).stderr
    edit(path, "      nonsense;\n", "")
    done = run_dnsb("up", "lab.yml", cwd=path.parent, check=True)
    assert "db.own:5:1: warning: 'ns' refuses the zone own.test" in done.stderr
