"""`dnsb init --from`, then `test` and `dig`, on BIND's and Unbound's folders and on zone files."""

from textwrap import dedent

import pytest
import yaml

from tests.live.diff_lab import Checkout
from tests.live.helpers import edit, run_dnsb

HEAD = "$TTL 60\n@ SOA ns1 root 1 60 60 600 60\n@ NS ns1\nns1 A 192.0.2.53\n"
ZONE = (
    HEAD + 'www A 192.0.2.80\nwww AAAA 2001:db8::80\nftp CNAME www\n@ MX 10 www\n@ TXT "a; b" "${c}"\n'
    "_sip._udp SRV 1 1 5060 www\n"
)
BIND = {
    "etc/bind/named.conf": """
        include "/etc/bind/named.conf.options";
        include "/etc/bind/named.conf.local";
        include "/etc/bind/named.conf.default-zones";
    """,
    "etc/bind/named.conf.options": """
        acl office { 192.168.7.0/24; };
        options {
            directory "/var/cache/bind";
            listen-on { 127.0.0.1; 192.168.7.2; };
            query-source address 192.168.7.2;
            allow-query { office; };
            allow-query-on { 192.168.7.2; };
            allow-recursion-on { 192.168.7.2; };
            forwarders { 203.0.113.1; };
            dnssec-validation auto;
        };
    """,
    "etc/bind/named.conf.local": """
        include "/etc/bind/transfer.key";
        zone "shop.example" {
            type master; file "/etc/bind/zones/db.shop"; allow-transfer { key transfer; };
        };
        zone "2.0.192.in-addr.arpa" { type master; file "/var/lib/bind/db.192"; };
        zone "branch.example" { type slave; masters { 203.0.113.2 key transfer; }; file "db.branch"; };
        zone "depot.example" { type slave; masters { 203.0.113.4; }; };
        zone "corp.example" { type forward; forward only; forwarders { 203.0.113.3; }; };
    """,
    "etc/bind/zones/db.shop": ZONE,
    "var/lib/bind/db.192": HEAD + "$INCLUDE /etc/bind/zones/pointers\n",
    "etc/bind/zones/pointers": "80 PTR www.shop.example.\n",
    "var/cache/bind/db.branch": HEAD + "till A 192.0.2.81\n",
}
UNBOUND = {
    "unbound.conf": 'include-toplevel: "/etc/unbound/unbound.conf.d/*.conf"\n',
    "unbound.conf.d/home.conf": """
        server:
            interface: 127.0.0.1
            interface: 192.168.7.2
            port: 5335
            access-control: 192.168.7.0/24 allow
            auto-trust-anchor-file: "/var/lib/unbound/root.key"
            local-data: "nas.home. A 192.168.7.9"
        forward-zone:
            name: "."
            forward-tls-upstream: yes
            forward-addr: 203.0.113.1@853#dns.example
        auth-zone:
            name: shop.example
            zonefile: shop.zone
    """,
    "shop.zone": ZONE,
}
ZONES = {"db.shop.example": ZONE, "reverse/db.192.0.2": HEAD + "80 PTR www.shop.example.\n"}
OCTODNS = {
    "config.yaml": """
        providers:
          config: {class: octodns.provider.yaml.YamlProvider, directory: ./zones, escaped_semicolons: false}
          cloud: {class: octodns_cloud.Provider, token: env/TOKEN}
        zones:
          '*': {sources: [config], targets: [cloud]}
    """,
    "zones/shop.example.yaml": "'': {type: TXT, value: v=spf1 -all; x}\n",
}

_SOA = "$TTL 60\n@ SOA ns root 1 60 60 600 60\n@ NS ns\n"
_HINT = 'zone "." { type hint; file "/etc/bind/db.root"; };\n'
MACHINES = {
    "root/etc/bind/named.conf": "options { recursion no; };\n"
    'zone "." { type master; file "/etc/bind/db.root"; };\n',
    "root/etc/bind/db.root": f"{_SOA}ns A 198.51.100.1\nshop.example. NS ns.shop.example.\n"
    "ns.shop.example. A 203.0.113.2\n",
    "root.startup": "ip address add 198.51.100.1/24 dev eth0\n",
    "shop/etc/bind/named.conf": _HINT + 'zone "shop.example" { type master; file "/etc/bind/db.shop"; };\n',
    "shop/etc/bind/db.shop": f"{_SOA}ns A 203.0.113.2\nwww A 192.0.2.80\n",
    "shop.startup": "ifconfig eth0 203.0.113.2 netmask 255.255.255.252 up\n",
    "local/etc/bind/named.conf": _HINT
    + "options { allow-recursion { 192.168.8.0/24; }; dnssec-validation no; };\n",
    "local.startup": "ip address add 192.168.7.3/24 dev eth0\n",
    **{f"{name}/etc/bind/db.root": ". 60 NS ns.\nns. 60 A 198.51.100.1\n" for name in ("shop", "local")},
}
# Two servers that share an address, and a resolver on two subnets that finds them by the stand-in.
_SHARED = "$TTL 60\n@ SOA ns root 1 60 60 600 60\n@ NS ns\nns A 192.0.2.53\nwww A 192.0.2.80\n"
ANYCAST = {
    "east/nsd.conf": """
        server:
            ip-address: 198.51.100.1
            ip-address: 192.0.2.53
            ip-address: 2001:db8:e::1
        zone:
            name: shop.example
            zonefile: shop.example.zone
    """,
    "west/knot.conf": """
        server:
            listen: [203.0.113.1, 192.0.2.53]
        zone:
          - domain: shop.example
            storage: /etc/knot
    """,
    **{f"{name}/shop.example.zone": _SHARED for name in ("east", "west")},
    "cache/unbound.conf": """
        server:
            interface: 192.168.7.2
            interface: 192.168.8.2
            access-control: 0.0.0.0/0 deny
            access-control: 192.168.7.0/24 allow
            access-control: 192.168.8.0/24 allow
    """,
}
_OPTIONS, _LOCAL = "etc/bind/named.conf.options", "etc/bind/named.conf.local"
_WWW, _OUTSIDE = "www.shop.example A via", "outside.example TXT via"
# For each site: a file, what a mistake replaces there and with what, and a check that then fails.
MISTAKES = {
    "bind": [
        (_OPTIONS, "127.0.0.1; 192.168.7.2", "127.0.0.1; 192.168.7.3", f"{_WWW} bind"),
        (_OPTIONS, "query-on { 192.168.7.2", "query-on { 192.168.7.3", f"{_WWW} bind"),
        (_OPTIONS, "recursion-on { 192.168.7.2", "recursion-on { 192.168.7.3", f"{_OUTSIDE} bind"),
        (_OPTIONS, "{ office; }", "{ any; }", f"{_OUTSIDE} bind from outsider"),
        (_LOCAL, "203.0.113.3", "203.0.113.33", "corp.example TXT via bind"),
        (_LOCAL, "203.0.113.4", "203.0.113.44", "depot.example TXT via bind"),
    ],
    "machines": [
        ("root/etc/bind/db.root", "A 203.0.113.2", "A 203.0.113.20", f"{_WWW} local"),
        ("local/etc/bind/db.root", "198.51.100.1", "198.51.100.11", f"{_WWW} local"),
        # BIND's own list has only the server's subnets.
        ("local/etc/bind/named.conf", "allow-recursion { 192.168.8.0/24; };", "", f"{_WWW} local"),
    ],
    "anycast": [
        ("west/knot.conf", ", 192.0.2.53", "", "shop.example SOA via 192.0.2.53 from west"),
        ("east/nsd.conf", "ip-address: 2001:db8:e::1", "", "shop.example SOA via 2001:db8:e::1"),
        ("cache/unbound.conf", "interface: 192.168.8.2", "", f"{_WWW} 192.168.8.2"),
        ("cache/unbound.conf", "192.168.8.0/24", "192.168.80.0/24", f"{_WWW} cache from client-2"),
        ("cache/unbound.conf", "0/0 deny", "0/0 allow", f"{_OUTSIDE} cache from outsider"),
    ],
}


@pytest.fixture
def adopt(tmp_path):
    """Writes files, and starts the lab that is proposed for them. Returns a way to run dnsb on it."""

    def dnsb(command, *args):
        return run_dnsb(command, "lab.yml", *args, cwd=tmp_path, check=True).stdout

    def adopt(name, files):
        for relative, text in files.items():
            (tmp_path / name / relative).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / relative).write_text(dedent(text))
        run_dnsb("init", "--from", name, cwd=tmp_path, check=True)
        assert "\nisolated: true\n" in (tmp_path / "lab.yml").read_text()
        dnsb("up")
        assert {path: (tmp_path / name / path).read_text() for path in files} == {
            path: dedent(text) for path, text in files.items()
        }
        return dnsb

    yield adopt
    run_dnsb("down", "lab.yml", "-v", cwd=tmp_path)


def test_a_bind_server(adopt, tmp_path):
    dnsb = adopt("test-init-bind", BIND)
    said = dnsb("test")
    for question in ("80.2.0.192.in-addr.arpa PTR", "till.branch.example A", "corp.example TXT", "outside"):
        assert f"ok    dns {question}" in said
    edit(tmp_path / "test-init-bind/etc/bind/zones/db.shop", "192.0.2.80", "192.0.2.88")
    dnsb("up")
    assert "IN A 192.0.2.88\n" in dnsb("dig", "www.shop.example")
    edit(tmp_path / "test-init-bind" / _OPTIONS, "192.168.7.0/24", "192.168.70.0/24")
    lab = yaml.safe_load((tmp_path / "lab.yml").read_text())
    lab["checks"] = [lab["checks"][0] | {"wait": 0}]
    (tmp_path / "lab.yml").write_text(yaml.safe_dump(lab))
    done = run_dnsb("test", "lab.yml", cwd=tmp_path)
    assert done.returncode == 1 and "REFUSED" in done.stdout, done.stdout + done.stderr


def test_an_unbound_server(adopt):
    dnsb = adopt("test-init-unbound", UNBOUND)
    said = dnsb("test")
    for question in ("nas.home A", "shop.example MX", "outside.example TXT"):
        assert f"ok    dns {question}" in said
    assert "IN A 192.168.7.9\n" in dnsb("dig", "nas.home")


def test_zone_files(adopt):
    dnsb = adopt("test-init-zones", ZONES)
    assert dnsb("test").endswith("10 checks passed\n")
    assert "IN PTR www.shop.example.\n" in dnsb("dig", "192.0.2.80")


def test_octodns(adopt, tmp_path):
    dnsb = adopt("test-init-octodns", OCTODNS)
    assert 'ok    dns shop.example TXT via bind: NOERROR ["v=spf1 -all; x"]' in dnsb("test")
    (tmp_path / "test-init-octodns/zones/new.example.yaml").write_text("www: {type: A, value: 192.0.2.88}\n")
    dnsb("up")
    assert "IN A 192.0.2.88\n" in dnsb("dig", "www.new.example")


def test_several_machines(adopt, tmp_path):
    dnsb = adopt("test-init-machines", MACHINES)
    said = dnsb("test")
    assert f"ok    dns {_WWW} local" in said and "ok    dns shop.example NS via root" in said
    assert "203.0.113.2" in dnsb("ps")
    assert "from local" in dnsb("dig", "www.shop.example", "--from", "client")
    assert "referral to shop.example" in dnsb("dig", "www.shop.example", "--trace")
    # With no resolver, only the servers themselves can tell which one has the zone.
    lab = yaml.safe_load((tmp_path / "lab.yml").read_text())
    del lab["builds"]["local"], lab["checks"]
    (tmp_path / "lab.yml").write_text(yaml.safe_dump(lab))
    assert "NOERROR from shop" in dnsb("dig", "www.shop.example")


@pytest.mark.full
@pytest.mark.parametrize(("site", "files"), [("bind", BIND), ("machines", MACHINES), ("anycast", ANYCAST)])
def test_each_mistake_fails_the_test_and_shows_in_the_diff(adopt, tmp_path, site, files):
    dnsb = adopt(f"test-init-{site}", files)
    dnsb("test")
    dnsb("down")
    lab = yaml.safe_load((tmp_path / "lab.yml").read_text())
    # Each check that fails would be tried for ten seconds.
    names = {question.partition(" via")[0] for *_, question in MISTAKES[site]}
    lab["checks"] = [check | {"wait": 0} for check in lab["checks"] if check["dns"] in names]
    (tmp_path / "lab.yml").write_text(yaml.safe_dump(lab))
    (tmp_path / ".gitignore").write_text("output/\n")
    checkout = Checkout(tmp_path / "lab.yml")
    for file, old, new, question in MISTAKES[site]:
        checkout.edit(f"test-init-{site}/{file}", old, new)
        broken = run_dnsb("test", "lab.yml", cwd=tmp_path)
        assert broken.returncode == 1 and f"FAIL  dns {question}" in broken.stdout, (old, broken)
        changes = checkout.diff("--exit-code")
        assert changes.returncode and "from main" in changes.stdout, (old, changes)
        # At an IPv6 address, only the changed line shows.
        assert "::" in old or "    rcode: " in changes.stdout, (old, changes.stdout)
        checkout.restore()
