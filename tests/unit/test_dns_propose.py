"""`dnsb init --from` for BIND's and Unbound's folders, and for zone files."""

from ipaddress import IPv4Network
from textwrap import dedent
from types import SimpleNamespace

import pytest
import yaml

from dnsb.core import routes
from dnsb.pipeline import compile_lab

HEAD = "$TTL 60\n@ SOA ns1 root 1 60 60 60 60\n@ NS ns1\nns1 A 192.0.2.53\n"
ZONE = HEAD + "www A 192.0.2.80\n"
SHOP = 'zone "shop.example" { type master; file "/etc/bind/db.shop"; };\n'
STRANGER, OUTSIDE = "203.0.113.77", "outside.example TXT"
QUIET = "options { recursion no; };\n"


@pytest.fixture
def adopt(tmp_path, monkeypatch, cli):
    """Writes files into `theirs`, and gives the lab that is proposed for them, which has to build."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(routes, "host_routes", list)

    def adopt(files, path="theirs", builds=True):
        for name, text in files.items():
            (tmp_path / "theirs" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "theirs" / name).write_text(dedent(text))
        status, said, failure = cli("init", "--from", path)
        if status:
            return SimpleNamespace(failure=failure)
        assert not builds or compile_lab(tmp_path / "lab.yml").lab.isolated
        lab = yaml.safe_load((tmp_path / "lab.yml").read_text())
        builds, checks, asked = lab["builds"], {}, {}
        for check in lab["checks"]:
            result = check.get("expect", check.get("rcode", check.get("additional")))
            checks.setdefault((check["via"], check["dns"]), result)
            client = builds[check["from"]]["address"] if "from" in check else "itself"
            asked[check["via"], check["dns"], str(client)] = result
        # `checks` has each question's first answer, and `asked` all, by the address of the client too.
        return SimpleNamespace(lab=lab, builds=builds, checks=checks, asked=asked, said=said)

    return adopt


def test_checks_ask_only_what_the_zone_answers(adopt):
    odd = "* A 192.0.2.9\nsub NS ns.sub\nns.sub AAAA ::9\nin.deep MX 1 a\nout.side. TXT x\n"
    deep = 'zone "deep.shop.example" { type master; file "/etc/bind/db.deep"; };'
    zone = HEAD + odd + 'www A 192.0.2.80\nwww A 192.0.2.81\nt TXT "${a} b"\n'
    made = adopt({"named.conf": QUIET + SHOP + deep, "db.shop": zone, "db.deep": HEAD})
    assert made.builds["bind"] == {
        "image": "bind",
        "subnets": "net1",
        "address": "192.0.2.53",
        "volumes": ["./theirs:/etc/bind"],
    }
    assert {question: data for (_, question), data in made.checks.items()} == {
        "shop.example SOA": None,
        "www.shop.example A": ["192.0.2.80", "192.0.2.81"],
        "t.shop.example TXT": ['"$${a} b"'],
        "deep.shop.example SOA": None,
        "ns1.deep.shop.example A": ["192.0.2.53"],
        "ns1.shop.example A": ["192.0.2.53"],
        "sub.shop.example NS": ["ns.sub.shop.example. AAAA ::9"],
        OUTSIDE: "REFUSED",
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
    # The stand-in has no key, so only the forwarder stays as written.
    assert service["behavior"] == "copy.example secondary stand-in-zones\n"
    assert made.builds["stand-in"]["address"] == "192.0.2.1"
    assert "copy.example file ./theirs/db.copy\n" in made.builds["stand-in-zones"]["behavior"]
    assert service["files"]["/etc/bind/xfer.key"].startswith('key "xfer" {')
    assert "/etc/bind/db.lost" not in service["files"]
    assert made.asked == {
        ("bind", "lost.example SOA", "192.168.7.77"): None,
        ("bind", OUTSIDE, "192.168.7.77"): ["stand-in"],
        ("bind", "www.copy.example A", "192.168.7.77"): ["192.0.2.80"],
        ("bind", "lost.example SOA", STRANGER): None,
        ("bind", "copy.example SOA", STRANGER): None,
        ("bind", OUTSIDE, STRANGER): "REFUSED",
    }
    assert service["address"] == "192.0.2.2" and "lab_access" not in service
    assert list(service["files"]) == ["/etc/bind/xfer.key"]
    words = {2: "192.0.2.1", 7: "192.0.2.3", 8: "db.lost", 9: "xfer"}
    for line, word in words.items():
        assert word in made.said.partition(f"missing: theirs/named.conf:{line}: ")[2].partition("\n")[0]


def test_options_that_bind_has_dropped_are_named_and_not_allowed(adopt, cli):
    conf = """\
        acl topology { any; };
        options { allow-query { topology; };
          dnssec-enable no; filter-aaaa { any; }; };
    """
    said = adopt({"named.conf": conf}, builds=False).said
    assert "named.conf:3: BIND no longer has dnssec-enable, filter-aaaa, so the lab fails" in said
    assert "retired option 'dnssec-enable'" in cli("validate", "lab.yml")[2]


def test_each_view_gets_a_client_or_is_named(adopt):
    view = 'view %s { match-clients { %s; }; zone "shop.example" { type master; file "%s"; }; };\n'
    views = [("office", "192.168/16", "in"), ("keyed", "key k", "in"), ("world", "any", "out")]
    inner = HEAD + "www A 10.0.0.1\nwiki A 10.0.0.2\n"
    made = adopt({"named.conf": QUIET + "".join(view % words for words in views), "in": inner, "out": ZONE})
    assert made.builds["client-office"]["address"] == "192.168.0.77"
    assert made.asked["bind", "www.shop.example A", "192.168.0.77"] == ["10.0.0.1"]
    assert made.asked["bind", "www.shop.example A", STRANGER] == ["192.0.2.80"]
    assert made.asked["bind", "wiki.shop.example A", STRANGER] == "NXDOMAIN"
    assert "named.conf:3: the view keyed goes unchecked" in made.said


def test_a_policy_gets_checks_and_spoils_none(adopt):
    conf = """
        options { response-policy { zone "rpz"; zone "off" policy disabled; }; };
        zone "rpz" { type master; file "db.rpz"; };
        zone "off" { type master; file "db.rpz"; };
    """
    rules = "www.shop.example CNAME .\n*.ads.example CNAME *.\nok.ads.example CNAME rpz-passthru.\n"
    made = adopt({"named.conf": conf + SHOP, "db.shop": ZONE, "db.rpz": HEAD + rules})
    assert made.checks["bind", "www.shop.example A"] == "NXDOMAIN"
    assert made.checks["bind", "any.ads.example A"] == []
    assert made.checks["bind", "ok.ads.example A"] == ["192.0.2.99"]
    assert ". master any.ads.example. A 192.0.2.99\n" in made.builds["stand-in"]["behavior"]
    assert "the policy zone off goes unchecked" in made.said


@pytest.mark.parametrize(
    ("items", "clients"),
    [
        ("10/8;", ["10.0.0.77"]),
        ("10.1.2.3; 172.16.0.0/30;", ["10.1.2.3", "172.16.0.2"]),
        ("!10.1/16; any;", [STRANGER]),
        ("! 192.0.2.1; localhost;", ["itself"]),
        ("localnets;", ["192.0.2.77"]),
        ("key k; none; ::/0;", []),
        ("ours;", ["10.1.0.77"]),
        ("!ours; 10.1.2.0/24; 10.2.0.0/16;", ["10.2.0.77"]),
        ("{ !10/8; 172.16/12; }; 10.1.2.3;", ["172.16.0.77", "10.1.2.3"]),
        ("!{ !ours; any; }; 10/8;", ["10.1.0.77"]),
    ],
)
def test_each_network_that_a_list_lets_in_gets_a_client(adopt, items, clients):
    conf = f"acl ours {{ ours; 10.1.0.0/16; }}; options {{ recursion no; allow-query {{ {items} }}; }};"
    made = adopt({"named.conf": conf + SHOP, "db.shop": ZONE})
    served = [
        client
        for (_, question, client), result in made.asked.items()
        if question == "shop.example SOA" and not result
    ]
    assert served == clients
    assert (made.asked["bind", "shop.example SOA", STRANGER] == "REFUSED") is (STRANGER not in clients)


def test_binds_lists_for_its_own_addresses_are_not_copied_and_choose_where_to_ask(adopt):
    conf = """
        options {
          listen-on { 192.0.2.2; 10.1.0.2; }; listen-on-v6 { 2001:db8::2; };
          allow-recursion { 10.1.0.0/27; }; allow-recursion-on { 10.1.0.2; };
        };
    """
    made = adopt({"named.conf": conf + SHOP, "db.shop": ZONE})
    assert "files" not in made.builds["bind"]
    assert made.builds["bind"]["address"] == ["192.0.2.2", "10.1.0.2", "2001:db8::2"]
    assert list(made.lab["subnets"].values())[:2] == [["192.0.2.0/24", "2001:db8::/64"], "10.1.0.0/27"]
    assert made.asked["10.1.0.2", OUTSIDE, "10.1.0.16"] == ["stand-in"]
    assert {via for via, _ in made.checks} == {"bind", "10.1.0.2", "2001:db8::2"}


@pytest.mark.parametrize("exemption", ["", "forwarders { };"])
def test_a_stub_zone_is_checked_unless_the_forwarders_take_it(adopt, exemption):
    stub = f'zone "corp.example" {{ type stub; primaries {{ 192.0.2.7; }}; {exemption} }};'
    made = adopt({"named.conf": "options { forwarders { 192.0.2.1; }; };" + stub})
    assert (("bind", "corp.example TXT") in made.checks) is bool(exemption)
    assert ("the stub zone corp.example goes unchecked" in made.said) is not bool(exemption)


def test_a_bind_for_the_loopback_alone_is_opened_and_that_is_told(adopt):
    made = adopt({"named.conf": "options { listen-on { 127.0.0.1; }; allow-query { 127.0.0.1; }; };"})
    assert made.builds["bind"]["lab_access"] and "'lab_access' lets all of the lab in" in made.said
    assert made.asked == {("bind", OUTSIDE, "itself"): ["stand-in"]}


@pytest.mark.parametrize("address", ["192.0.3.0", "192.0.2.255"])
def test_an_address_at_the_edge_of_the_usual_network_gets_a_wider_one(adopt, address):
    made = adopt({"nsd.conf": f"server:\n ip-address: {address}\n"})
    assert made.lab["subnets"]["net1"] == "192.0.2.0/23"


def test_an_address_on_several_machines_is_anycast(adopt):
    conf = (
        "server:\n ip-address: 192.0.2.%d\n ip-address: 192.0.2.53\nzone:\n name: a.example\n zonefile: z\n"
    )
    made = adopt({"a/nsd.conf": conf % 1, "b/nsd.conf": conf % 2, "a/z": ZONE, "b/z": ZONE})
    assert [made.builds[name]["anycast"] for name in "ab"] == ["192.0.2.53"] * 2
    assert made.lab["subnets"]["net1"] == "192.0.2.0/27"
    assert {("192.0.2.53", "a.example SOA", own) for own in ("192.0.2.1", "192.0.2.2")} <= {*made.asked}


def test_the_stand_in_delegates_a_public_zone_to_its_own_servers(adopt):
    inner = 'zone "corp.example" { type master; file "/etc/bind/db.shop"; allow-query { localhost; }; };'
    resolver = "server:\n interface: 10.1.0.2\n access-control: 10.1.0.0/24 allow\n"
    made = adopt({"ns/named.conf": QUIET + SHOP + inner, "ns/db.shop": ZONE, "res/unbound.conf": resolver})
    assert made.builds["res"]["behavior"] == ". hint stand-in\n"
    assert made.builds["stand-in"]["behavior"].splitlines()[1:] == [
        ". master shop.example. NS ns1.shop.example.",
        ". master ns1.shop.example. A 192.0.2.53",
    ]
    assert ("res", "www.shop.example A") in made.checks and "is not asked for corp.example" in made.said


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
    assert made.asked["unbound", OUTSIDE, STRANGER] == "REFUSED"
    assert (
        made.builds["unbound"]["extra_conf"]
        == "interface: 198.18.0.53@53\naccess-control: 198.18.0.53 allow\n"
    )
    assert "the lab has it listen at 198.18.0.53" in made.said and "it serves only the loopback" in made.said


@pytest.mark.parametrize(
    ("allowed", "glue", "address"),
    [
        ("192.0.2.7", "", "192.0.2.7"),
        ("192.0.2.7", "@ NS b\nb A 192.0.2.8\n", "192.0.2.8"),
        ("198.51.100.0/24", "", "198.51.100.53"),
    ],
)
def test_a_secondary_follows_the_machine_that_has_its_zone(adopt, allowed, glue, address):
    primary = f"options {{ recursion no; allow-transfer {{ {allowed}; }}; }};\n{SHOP}"
    copy = 'zone "shop.example" { type slave; masters { 192.0.2.1; }; };'
    made = adopt({"a/named.conf": primary, "a/db.shop": ZONE + glue, "b/named.conf": QUIET + copy})
    assert [made.builds[name]["address"] for name in "ab"] == ["192.0.2.1", address]
    assert "behavior" not in made.builds["b"] and list(made.builds["b"]["depends_on"]) == ["a"]
    assert f"guessed: b: it is at {address} in production" in made.said
    check = {"dns": "www.shop.example A", "via": "b", "from": "outsider", "expect": ["192.0.2.80"]}
    assert check | {"flags": ["aa"]} in made.lab["checks"]


def test_a_secondary_that_names_the_wrong_primary_gets_no_stand_in(adopt):
    primary = f"options {{ recursion no; listen-on {{ 192.0.2.1; }}; }};\n{SHOP}"
    copy = 'zone "shop.example" { type slave; masters { 192.0.2.11; }; };'
    made = adopt({"a/named.conf": primary, "a/db.shop": ZONE, "b/named.conf": QUIET + copy})
    assert "stand-in" not in str(made.builds) and ("b", "www.shop.example A") in made.checks
    assert "is at 192.0.2.1 and not at 192.0.2.11, so the transfer fails" in made.said


@pytest.mark.parametrize(
    ("software", "conf", "key"),
    [
        (
            "nsd",
            "include: keys.conf\nzone:\n name: a.example\n zonefile: z/%s\n notify: 192.0.2.1 k\n",
            'name: "k"',
        ),
        (
            "knot",
            "include: keys.conf\nacl:\n  - id: a\n    key: k\nzone:\n  - domain: a.example\n    file: z/%s\n",
            'id: "k"',
        ),
    ],
)
def test_nsd_and_knot(adopt, software, conf, key):
    made = adopt({f"{software}.conf": conf, "z/a.example": ZONE})
    assert made.builds[software]["image"] == software
    assert key in made.builds[software]["files"][f"/etc/{software}/keys.conf"]
    assert made.checks[software, "www.a.example A"] == ["192.0.2.80"]


@pytest.mark.parametrize(
    ("folder", "path"), [("", "theirs"), ("conf.d/", "theirs"), ("conf.d/", "theirs/conf.d")]
)
def test_unbounds_fragments_get_a_main_config(adopt, folder, path):
    parts = {f"{folder}a.conf": 'local-data: "nas.home. A 192.168.1.9"', f"{folder}b.conf": "forward-zone:\n"}
    made = adopt(parts, path)
    assert made.checks["unbound", "nas.home A"] == ["192.168.1.9"]
    assert "omitted" not in made.said


def test_every_config_that_is_not_used_is_named(adopt):
    others = ["old/named.conf", "pdns.conf", "k8s/Corefile", "dnsconfig.js", "dnsmasq.d/lan", "nsd.conf.j2"]
    files = {"named.conf": QUIET + SHOP, "db.shop": ZONE, "db.forgotten": ZONE, "more.conf": SHOP}
    said = adopt(files | dict.fromkeys(others, "")).said
    for name in (*others, "more.conf"):
        assert f"omitted: theirs/{name} is not used" in said
    assert "is told to load theirs/db.forgotten\n" in said


def test_so_is_one_that_is_all_there_is(adopt):
    assert "theirs/Corefile is not used: it is a config of CoreDNS" in adopt({"Corefile": ". {}"}).failure


TEACHING_LAB = {
    "ns/etc/bind/named.conf": SHOP + 'zone "." { type master; file "/etc/bind/db.root"; };',
    "ns/etc/bind/db.shop": ZONE,
    "ns/etc/bind/db.root": HEAD + "shop.example. NS ns1\n",
    "ns.startup": "ip address add 10.7.7.1/8 dev eth0\nip -6 addr add 2001:db8::1/48 dev eth0\n",
    "res/etc/unbound/unbound.conf": "server:\n interface: 0.0.0.0\n access-control: 0.0.0.0/0 allow\n",
    "res.startup": "/sbin/ifconfig eth0 20.0.0.9 netmask 255.255.255.248 up\nifconfig lo 127.0.0.1\n",
}


def test_machines_keep_their_addresses_and_networks(adopt):
    made = adopt(TEACHING_LAB)
    assert list(made.lab["subnets"].values())[:2] == [["10.0.0.0/8", "2001:db8::/48"], "20.0.0.8/29"]
    assert not IPv4Network(made.lab["inet"]).overlaps(IPv4Network("10.0.0.0/8"))
    assert [made.builds[name]["address"] for name in ("res", "ns")] == [
        "20.0.0.9",
        ["10.7.7.1", "2001:db8::1"],
    ]
    assert "behavior" not in made.builds["res"] and ("res", "www.shop.example A") in made.checks


@pytest.mark.parametrize("line", ["interface: 20.0.0.10", "interface: 127.0.0.1"])
def test_a_machine_that_does_not_listen_at_its_address_is_not_repaired(adopt, line):
    conf = f"server:\n {line}\n access-control: 0.0.0.0/0 allow\n"
    made = adopt(TEACHING_LAB | {"res/etc/unbound/unbound.conf": conf})
    assert made.builds["res"]["address"] == "20.0.0.9" and "extra_conf" not in made.builds["res"]
    assert "res: it is at 20.0.0.9 and does not listen there, so the test fails" in made.said
    assert ("res", "www.shop.example A") in made.checks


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


def test_no_loose_zone_is_left_out(adopt):
    files = {
        "db.a.example": ZONE + "$INCLUDE parts/hosts.db\n",
        "parts/hosts.db": "ftp A 192.0.2.21\n",
        "db.b.example": HEAD + "www A nonsense\n",
        "c.example.zone": "www A 192.0.2.1\n",
        "d.example.zone": "# no comment\n" + ZONE,
        "x/y/z/db.a.example": ZONE,
    }
    made = adopt(files)
    rules = {
        name: [line.split()[:2] for line in one["behavior"].splitlines()] for name, one in made.builds.items()
    }
    assert sorted(rules["bind"]) == [[f"{letter}.example", "verbatim"] for letter in "abcd"]
    assert rules["bind-2"] == [["a.example", "verbatim"]]
    assert "theirs/db.b.example:5:7: " in made.said


def test_a_loose_file_whose_zone_is_unknown_fails_the_lab(adopt, cli):
    made = adopt({"db.a.example": ZONE, "data": ZONE}, builds=False)
    assert "the zone of theirs/data is unknown" in made.said
    assert "? verbatim ./theirs/data" in cli("validate", "lab.yml")[2]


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


def test_the_members_of_a_catalog_are_asked_of_its_consumer(adopt):
    producer = """\
        zone:
          - domain: cat.invalid
            catalog-role: generate
          - domain: a.example
            catalog-role: member
            catalog-zone: cat.invalid.
    """
    consumer = """
        options { recursion no; catalog-zones { zone "cat.invalid" default-primaries { 192.0.2.1; }; }; };
        zone "cat.invalid" { type secondary; primaries { 192.0.2.1; }; };
    """
    made = adopt({"p/knot.conf": producer, "p/a.example.zone": ZONE, "c/named.conf": consumer})
    assert [question for via, question in made.checks if via == "c"] == [
        "cat.invalid SOA",
        "www.a.example A",
        OUTSIDE,
    ]
