"""`dnsb init --from` for BIND's and Unbound's folders, and for zone files."""

from ipaddress import IPv4Network
from textwrap import dedent
from types import SimpleNamespace

import pytest
import yaml

from dnsb.core import routes
from dnsb.images.dns.config import bind_parser
from dnsb.images.dns.propose.for_bind import admits
from dnsb.pipeline import compile_lab

HEAD = "$TTL 60\n@ SOA ns1 root 1 60 60 60 60\n@ NS ns1\nns1 A 192.0.2.53\n"
ZONE = HEAD + "www A 192.0.2.80\n"
SHOP = 'zone "shop.example" { type master; file "/etc/bind/db.shop"; };\n'
QUIET = "options { recursion no; };\n"


@pytest.fixture
def adopt(tmp_path, monkeypatch, cli):
    """Writes files into `theirs`, and gives the lab that is proposed for them, which has to build."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(routes, "host_routes", list)

    def adopt(files, path="theirs"):
        for name, text in files.items():
            (tmp_path / "theirs" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "theirs" / name).write_text(dedent(text))
        status, said, failure = cli("init", "--from", path)
        if status:
            return SimpleNamespace(failure=failure)
        assert compile_lab(tmp_path / "lab.yml").lab.isolated
        lab = yaml.safe_load((tmp_path / "lab.yml").read_text())
        checks = {(check["via"], check["dns"]): check.get("expect") for check in lab["checks"]}
        return SimpleNamespace(lab=lab, builds=lab["builds"], checks=checks, said=said)

    return adopt


def test_checks_ask_only_what_the_zone_answers(adopt):
    odd = "* A 192.0.2.9\nsub NS ns.sub\nns.sub AAAA ::9\nin.deep MX 1 a\nout.side. TXT x\n"
    deep = 'zone "deep.shop.example" { type master; file "/etc/bind/db.deep"; };'
    zone = HEAD + odd + 'www A 192.0.2.80\nwww A 192.0.2.81\nt TXT "${a} b"\n'
    made = adopt({"named.conf": QUIET + SHOP + deep, "db.shop": zone, "db.deep": HEAD})
    assert made.builds == {"bind": {"image": "bind", "volumes": ["./theirs:/etc/bind"]}}
    assert {question: data for (_, question), data in made.checks.items()} == {
        "shop.example SOA": None,
        "www.shop.example A": ["192.0.2.80", "192.0.2.81"],
        "t.shop.example TXT": ['"$${a} b"'],
        "deep.shop.example SOA": None,
        "ns1.deep.shop.example A": ["192.0.2.53"],
    }


def test_files_are_mounted_where_the_config_names_them(adopt):
    conf = """
        options { directory "/var/named"; recursion no; };
        include "zones.conf";
    """
    files = {
        "etc/named.conf": conf,
        "etc/passwd": "",
        "var/named/zones.conf": 'zone "shop.example" { type master; file "data/shop"; };',
        "var/named/data/shop": HEAD + "$INCLUDE hosts.inc\n",
        "elsewhere/hosts.inc": "www A 192.0.2.7\n",
    }
    made = adopt(files)
    assert sorted(made.builds["bind"]["volumes"]) == [
        "./theirs/elsewhere/hosts.inc:/var/named/hosts.inc",
        "./theirs/etc/named.conf:/etc/bind/named.conf",
        "./theirs/var/named/data/shop:/var/named/data/shop",
        "./theirs/var/named/zones.conf:/var/named/zones.conf",
    ]
    assert made.checks["bind", "www.shop.example A"] == ["192.0.2.7"]


def test_debians_parts_get_a_main_config(adopt):
    made = adopt({"named.conf.local": SHOP, "db.shop": ZONE})
    assert 'include "/etc/bind/named.conf.local";' in made.builds["bind"]["files"]["/etc/bind/named.conf"]
    assert ("bind", "www.shop.example A") in made.checks


def test_what_lies_outside_gets_a_stand_in_and_is_named_with_its_line(adopt):
    conf = """\
        options {
          forwarders { 192.0.2.1; };
          listen-on { 192.0.2.2; };
          allow-recursion { 192.168.7.0/24; };
        };
        primaries hq { 192.0.2.3 key xfer; };
        zone "copy.example" { type secondary; primaries { hq; }; file "db.copy"; };
        zone "lost.example" { type primary; file "db.lost"; };
        include "/etc/bind/xfer.key";
    """
    made = adopt({"named.conf": conf, "db.copy": ZONE})
    service = made.builds["bind"]
    assert service["behavior"] == ". forward stand-in\ncopy.example secondary stand-in\n"
    assert "copy.example file ./theirs/db.copy\n" in made.builds["stand-in"]["behavior"]
    assert service["files"]["/etc/bind/xfer.key"].startswith('key "xfer" {')
    assert " SOA " in service["files"]["/etc/bind/db.lost"]
    assert made.checks == {
        ("bind", "outside.example TXT"): ["stand-in"],
        ("bind", "www.copy.example A"): ["192.0.2.80"],
    }
    words = {2: "192.0.2.1", 3: "192.0.2.2", 4: "allow-recursion", 7: "192.0.2.3", 8: "db.lost", 9: "xfer"}
    for line, word in words.items():
        assert word in made.said.partition(f"missing: theirs/named.conf:{line}: ")[2].partition("\n")[0]


def test_options_that_bind_has_dropped_are_named(adopt):
    conf = """\
        acl topology { any; };
        options { allow-query { topology; };
          dnssec-enable no; filter-aaaa { any; }; };
    """
    said = adopt({"named.conf": conf}).said
    assert "named.conf:3: BIND no longer has dnssec-enable, filter-aaaa, so" in said


def test_checks_come_from_the_view_that_the_lab_sees(adopt):
    view = 'view %s { match-clients { %s; }; zone "shop.example" { type master; file "%s"; }; };\n'
    conf = QUIET + view % ("office", "192.168/16", "in") + view % ("world", "any", "out")
    made = adopt({"named.conf": conf, "in": HEAD + "www A 10.0.0.1\n", "out": ZONE})
    assert made.checks["bind", "www.shop.example A"] == ["192.0.2.80"]
    assert "named.conf:2: the lab does not see the view office" in made.said


@pytest.mark.parametrize(
    ("items", "admitted"),
    [
        ("10/8;", True),
        ("10.1.2.3;", False),
        ("!10.1/16; any;", False),
        ("! 192.0.2.1; localhost;", True),
        ("key k; none; ::/0;", False),
        ("ours;", True),
        ("!ours; any;", False),
        ("{ !10/8; any; }; none;", False),
        ("!{ !10/8; any; }; localnets;", True),
    ],
)
def test_address_match_lists(items, admitted):
    acl, rule = bind_parser.read("", f"acl ours {{ ours; 10.1.0.0/16; }}; allow-query {{ {items} }};")
    assert admits(rule, {"ours": acl}, IPv4Network("10.1.2.0/24")) is admitted


def test_unbound(adopt):
    local = """
        server:
          interface: 127.0.0.1
          port: 5335
          local-data: "nas.home. 60 IN A 192.168.1.9"
          local-data-ptr: "192.168.1.9 nas.home"
        forward-zone:
          name: corp.example
          forward-addr: 192.0.2.1@853#dns.example
        stub-zone:
          name: hidden.test
          stub-addr: 192.0.2.2
    """
    made = adopt({"unbound.conf": 'include: "/etc/unbound/d/*.conf"', "d/a.conf": local, "d/off.txt": "?"})
    assert made.checks == {
        ("unbound", "nas.home A"): ["192.168.1.9"],
        ("unbound", "9.1.168.192.in-addr.arpa PTR"): ["nas.home."],
        ("unbound", "corp.example TXT"): ["stand-in"],
        ("unbound", "outside.example TXT"): ["stand-in"],
    }
    assert f"access-control: {made.lab['inet']} allow" in made.builds["unbound"]["extra_conf"]
    assert "d/a.conf:3: the lab cannot ask at 127.0.0.1" in made.said


@pytest.mark.parametrize("includes", [False, True])
def test_a_secondary_gets_the_file_of_the_machine_that_has_its_zone(adopt, includes):
    copy = 'zone "shop.example" { type slave; masters { 192.0.2.1; }; };'
    zone = ZONE + "$INCLUDE /var/lib/bind/more\n" * includes
    files = {"a/named.conf": QUIET + SHOP, "a/db.shop": zone, "a/x/more": "", "b/named.conf": QUIET + copy}
    made = adopt(files)
    assert ("b", "shop.example TXT" if includes else "www.shop.example A") in made.checks


def teaching_lab(network):
    return {
        "ns/etc/bind/named.conf": SHOP + 'zone "." { type master; file "/etc/bind/db.root"; };',
        "ns/etc/bind/db.shop": ZONE,
        "ns/etc/bind/db.root": HEAD + "shop.example. NS ns1\n",
        "ns.startup": f"ip address add {network}.1/24 dev eth0\n",
        "res/etc/unbound/unbound.conf": "server:\n",
        "res.startup": f"ifconfig eth0 {network}.9 up\n",
    }


def test_machines_keep_private_addresses(adopt):
    made = adopt(teaching_lab("10.7.7"))
    assert (made.lab["inet"], made.lab["gateway"]) == ("10.7.7.0/24", "10.7.7.254")
    assert [(name, one["address"]) for name, one in made.builds.items()] == [
        ("res", "10.7.7.9"),
        ("ns", "10.7.7.1"),
    ]
    assert "behavior" not in made.builds["res"] and ("res", "www.shop.example A") in made.checks


@pytest.mark.parametrize("network", ["20.0.0", "10.7.7"])
def test_but_not_public_ones_or_those_that_the_host_uses(adopt, cli, monkeypatch, network):
    monkeypatch.setattr(routes, "host_routes", lambda: [routes.HostRoute(IPv4Network("10.7.0.0/16"), "eth0")])
    made = adopt(teaching_lab(network))
    assert "address" not in made.builds["ns"] and "cannot keep their addresses" in made.said
    assert "shop.example stub ns\n" in made.builds["res"]["behavior"]
    assert "does not serve" not in cli("validate", "lab.yml")[2]


@pytest.mark.parametrize(
    ("name", "start", "zone"),
    [
        ("db.shop.example", "@ SOA ns", "shop.example"),
        ("Shop.Example.zone", "; a comment\n\n@ 1h IN SOA ( ns", "shop.example"),
        ("db.example.shop", "@ SOA ns.shop.example.", "shop.example"),
        ("db.shop", "@ SOA ns.shop.example.", "shop.example"),
        ("any name", "$ORIGIN example.\nshop SOA ns", "shop.example"),
        ("db.other.example", "shop.example. IN SOA ns", "shop.example"),
        ("db.192.168.1", "@ SOA ns.a.", "1.168.192.in-addr.arpa"),
        ("1.168.192.rev", "@ SOA ns.a.", "1.168.192.in-addr.arpa"),
    ],
)
def test_the_zone_of_a_loose_file(adopt, name, start, zone):
    end = ")" if "(" in start else ""
    made = adopt({name: f"{start} root 1 60 60 60 60 {end}\n  NS ns.a.\n", "README": "An SOA record"})
    assert list(made.checks) == [("bind", f"{zone} SOA")]


def test_a_loose_file_that_cannot_be_served_is_left_out_and_named(adopt):
    made = adopt({"db.a.example": ZONE, "db.b.example": HEAD + "www A nonsense\n", "data": ZONE})
    assert made.builds["bind"]["behavior"] == "a.example file ./theirs/db.a.example\n"
    assert "theirs/db.b.example:5:7: " in made.said and "the zone of theirs/data is unknown" in made.said


def test_a_config_that_cannot_be_read_is_a_located_error(adopt, tmp_path):
    made = adopt({"named.conf": 'include "/etc/bind/more";', "more": "\nzone a {\n"})
    assert made.failure.startswith("theirs/more:2:8: error: this '{' is never closed")
    assert not (tmp_path / "lab.yml").exists()


def test_an_agents_code_is_not_taken_for_the_config_that_it_holds(adopt, cli, tmp_path):
    for name, text in {
        "top.sls": "base: {'*': [bind]}",
        "bind/init.sls": "",
        "bind/named.conf": "{{",
    }.items():
        (tmp_path / "code" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "code" / name).write_text(text)
    assert "for a Salt" in cli("init", "--from", "code")[1]
