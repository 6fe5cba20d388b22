"""`dnsb init --from`, then `test` and `dig`, on BIND's and Unbound's folders and on zone files."""

from textwrap import dedent

import pytest
import yaml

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


def machines(network):
    soa = "$TTL 60\n@ SOA ns root 1 60 60 600 60\n@ NS ns\n"
    hint = 'zone "." { type hint; file "/etc/bind/db.root"; };\n'
    quiet = "options { recursion no; };\n"
    return {
        "root/etc/bind/named.conf": quiet + 'zone "." { type master; file "/etc/bind/db.root"; };\n',
        "root/etc/bind/db.root": f"{soa}ns A {network}.1\nshop.example. NS ns.shop.example.\n"
        f"ns.shop.example. A {network}.2\n",
        "shop/etc/bind/named.conf": hint
        + 'zone "shop.example" { type master; file "/etc/bind/db.shop"; };\n',
        "shop/etc/bind/db.shop": f"{soa}ns A {network}.2\nwww A 192.0.2.80\n",
        "local/etc/bind/named.conf": hint
        + f"options {{ allow-recursion {{ {network}/24; }}; dnssec-validation no; }};\n",
        **{f"{name}/etc/bind/db.root": f". 60 NS ns.\nns. 60 A {network}.1\n" for name in ("shop", "local")},
        **{
            f"{name}.startup": f"ip address add {network}.{number}/24 dev eth0\n"
            for number, name in enumerate(("root", "shop", "local"), 1)
        },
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
    assert_fails_for_its_clients(tmp_path / "test-init-bind/etc/bind/named.conf.options", tmp_path)


def assert_fails_for_its_clients(config, folder):
    """The access list is edited to name the wrong network."""
    edit(config, "192.168.7.0/24", "192.168.70.0/24")
    lab = yaml.safe_load((folder / "lab.yml").read_text())
    lab["checks"] = [lab["checks"][-1] | {"wait": 0}]
    (folder / "lab.yml").write_text(yaml.safe_dump(lab))
    done = run_dnsb("test", "lab.yml", cwd=folder)
    assert done.returncode == 1 and "REFUSED" in done.stdout, done.stdout + done.stderr


def test_an_unbound_server(adopt, tmp_path):
    dnsb = adopt("test-init-unbound", UNBOUND)
    said = dnsb("test")
    for question in ("nas.home A", "shop.example MX", "outside.example TXT"):
        assert f"ok    dns {question}" in said
    assert "IN A 192.168.7.9\n" in dnsb("dig", "nas.home")
    assert_fails_for_its_clients(tmp_path / "test-init-unbound/unbound.conf.d/home.conf", tmp_path)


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


@pytest.mark.parametrize("network", ["10.124.1", pytest.param("20.0.0", marks=pytest.mark.full)])
def test_several_machines(adopt, tmp_path, network):
    dnsb = adopt("test-init-machines", machines(network))
    assert "ok    dns www.shop.example A via local" in dnsb("test")
    assert ("10.124.1.1" in dnsb("ps")) == (network == "10.124.1")
    assert "from local" in dnsb("dig", "www.shop.example")
    if network == "10.124.1":
        assert "referral to shop.example" in dnsb("dig", "www.shop.example", "--trace")
    # With no resolver, only the servers themselves can tell which one has the zone.
    lab = yaml.safe_load((tmp_path / "lab.yml").read_text())
    del lab["builds"]["local"], lab["checks"]
    (tmp_path / "lab.yml").write_text(yaml.safe_dump(lab))
    assert "NOERROR from shop" in dnsb("dig", "www.shop.example")
