"""What spans servers: delegations, glue, hints, `hosts`, serials, edges and start order."""

import pytest
import yaml

from dnsb import images
from dnsb.builder import build_lab
from dnsb.core.options import Options
from dnsb.images.dns.servers.base import DnsServer
from tests.unit.dns_labs import content, lab_text, records, zone_text
from tests.unit.projects import compose_in

SERVERS = [name for name in images.names() if isinstance(images.software(name), DnsServer)]
RECURSORS = [name for name in SERVERS if "hint" in images.software(name).rules]
HIERARCHY = {
    "root": ". master com NS tld",
    "tld": "COM. master example NS one,two",
    "one": "example.com master www A 192.0.2.1",
    "two": "example.com secondary one",
    "rec": ". hint root\nexample.com stub one",
    "fwd": ". forward rec",
}


def test_parent_child_and_hints_agree(compile_text):
    compiled = compile_text(lab_text(**HIERARCHY))
    for service, zone in (("tld", "com"), ("one", "example.com")):
        assert {
            "example.com. 3600 IN NS ns-one.example.com.",
            "example.com. 3600 IN NS ns-two.example.com.",
            "ns-one.example.com. 3600 IN A 10.88.0.5",
            "ns-two.example.com. 3600 IN A 10.88.0.6",
        } <= set(zone_text(compiled, service, zone).splitlines())
    assert (
        content(compiled, "rec", "root.hints")
        == ". 3600000 IN NS ns-root.\nns-root. 3600000 IN A 10.88.0.3\n"
    )
    assert ". 3600 NS ns-root." in records(compiled, "root", "root", "NS")
    assert not list(compiled.warnings)


def test_edges_and_start_order(compile_text):
    compiled = compile_text(lab_text(**HIERARCHY))
    assert {edge[:4] for edge in compiled.resolved.edges} == {
        ("delegation", "root", "tld", "com"),
        ("delegation", "tld", "one", "example.com"),
        ("delegation", "tld", "two", "example.com"),
        ("transfer", "two", "one", "example.com"),
        ("hint", "rec", "root", "."),
        ("stub", "rec", "one", "example.com"),
        ("forward", "fwd", "rec", "."),
    }
    services = compose_in(compiled)["services"]
    waits = {name: set(services[name]["depends_on"]) & set(HIERARCHY) for name in HIERARCHY}
    assert (waits["root"], waits["two"], waits["rec"]) == (set(), {"one"}, {"root", "tld", "one", "two"})


def test_a_primary_that_the_parent_does_not_name_stays_hidden(compile_text):
    compiled = compile_text(lab_text(**{**HIERARCHY, "tld": "com master example NS two"}))
    assert records(compiled, "one", "example.com", "NS") == ["example.com. 3600 NS ns-two.example.com."]


def test_two_views_of_a_zone_stay_apart(compile_text):
    compiled = compile_text(lab_text(**HIERARCHY, inner="example.com master www A 192.0.2.2"))
    assert records(compiled, "inner", "example.com", "NS") == ["example.com. 3600 NS ns-inner.example.com."]
    for service, address in (("one", "192.0.2.1"), ("inner", "192.0.2.2")):
        found = [line for line in records(compiled, service, "example.com") if line.startswith("www.")]
        assert found == [f"www.example.com. 3600 A {address}"]


def test_a_zone_with_its_own_ns_still_knows_its_parents_name_for_it(compile_text):
    own = "example.com master @ NS ns1\nexample.com master ns1 A one"
    compiled = compile_text(lab_text(**{**HIERARCHY, "one": own}))
    assert records(compiled, "one", "example.com", "NS") == ["example.com. 3600 NS ns1.example.com."]
    assert "ns-one.example.com. 3600 A 10.88.0.5" in records(compiled, "one", "example.com", "A")


@pytest.mark.parametrize(
    ("inet", "zone"),
    [("10.1.2.0/24", "2.1.10"), ("10.1.2.0/27", "2.1.10"), ("10.1.0.0/20", "1.10"), ("10.0.0.0/8", "10")],
)
def test_hosts_names_every_service_both_ways(compile_text, inet, zone):
    builds = {"root": ". master x A 192.0.2.1", "ns": "lab.test hosts\nlab.test master root A 192.0.2.9"}
    compiled = compile_text(lab_text({"inet": inet}, **builds, loose={"image": "client", "address": ""}))
    address = compiled.lab.services["ns"].ip
    assert records(compiled, "ns", "lab.test") == [
        "root.lab.test. 3600 A 192.0.2.9",
        f"ns.lab.test. 3600 A {address}",
    ]
    pointer = ".".join(reversed(address.split(".")))
    assert f"{pointer}.in-addr.arpa. 3600 PTR ns.lab.test." in records(compiled, "ns", f"{zone}.in-addr.arpa")
    delegated = {line.split()[0] for line in records(compiled, "root", "root", "NS")}
    assert delegated == {".", "lab.test.", f"{zone}.in-addr.arpa."}


def test_records_give_the_address_outside_inet_and_configs_the_real_one(compile_text):
    far = {"address": "198.51.100.1", "behavior": "a.test master www A far"}
    compiled = compile_text(lab_text(far=far, rec="a.test stub far"))
    assert records(compiled, "far", "a.test") == ["www.a.test. 3600 A 198.51.100.1"]
    assert f"server-addresses {{ {compiled.lab.services['far'].rip}; }}" in content(
        compiled, "rec", "named.conf"
    )


@pytest.mark.parametrize("software", RECURSORS)
def test_a_recursor_without_hints_has_the_real_root_only_in_an_open_lab(compile_text, software):
    rec = {"image": software, "ref": "std:recursor"}
    assert "127.0.0.1" in content(compile_text(lab_text(rec=rec)), "rec", "root.hints")
    assert "ns-root." in content(compile_text(lab_text(rec=rec, root=". hosts")), "rec", "root.hints")
    assert "rec/contents/root.hints" not in compile_text(lab_text({"isolated": False}, rec=rec)).output.files


def test_a_serial_rises_only_when_its_zone_changes(write_lab):
    def serials(address, soa=""):
        rules = f"a.test master w A {address}\nb.test master w A 192.0.2.1\n{soa}"
        compiled = build_lab(write_lab(lab_text(ns=rules)), Options(force=True)).compiled
        return [int(zone_text(compiled, "ns", zone).split()[6]) for zone in ("a.test", "b.test")]

    assert [serials("192.0.2.1"), serials("192.0.2.1"), serials("192.0.2.2")] == [[1, 1], [1, 1], [2, 1]]
    assert serials("192.0.2.1") == [3, 1]
    given = "a.test master @ SOA ns hostmaster {} 1 1 1 1".format
    assert serials("192.0.2.1", given(100)) == [100, 1]
    assert serials("192.0.2.2", given(100)) == [100, 1]
    assert serials("192.0.2.3", given(7)) == [7, 1]
    assert serials("192.0.2.3") == [8, 1]


def test_zone_names_get_distinct_safe_file_names(compile_text):
    long = ".".join(["x" * 55] * 4)
    zones = (".", "root", "0/25.2.0.192.in-addr.arpa", f"{long}.a", f"{long}.b", "\u4f8b\u3048\u3002test")
    compiled = compile_text(lab_text(ns="\n".join(f"{zone} master w A 192.0.2.1" for zone in zones)))
    files = [path.removeprefix("ns/contents/zones/") for path in compiled.output.files if "/zones/db" in path]
    assert len(files) == len(zones)
    assert all("/" not in name and len(name) < 220 for name in files)
    assert "db.xn--r8jz45g.test" in files


def test_the_users_config_is_included_but_not_the_systems(compile_text):
    files = {"/x/a.conf": "", "/x/b.conf.options": "// recursion\nnotify no;", "/etc/resolv.conf": ""}
    compiled = compile_text(lab_text(ns={"files": files, "extra_conf": "acl mine { any; };"}))
    options, rest = content(compiled, "ns", "named.conf").split("\n};", 1)
    assert 'include "/x/b.conf.options";' in options
    assert "recursion no;" in options
    assert "notify explicit" not in options
    assert rest.split() == ["include", '"/x/a.conf";', "acl", "mine", "{", "any;", "};"]


@pytest.mark.parametrize("signed", [False, True])
def test_std_auth_serves_every_service(compile_text, signed):
    top = {"include": [f"resource:/includes/{name}.yml" for name in ("sld", "std-auth")]}
    compiled = compile_text(lab_text({**top, "vars": {"std": {"dnssec": signed}}}, web={"image": "client"}))
    assert f"web.servers.net. 3600 A {compiled.lab.services['web'].ip}" in records(
        compiled, "std-auth", "servers.net"
    )
    assert "servers.net. 3600 NS ns-std-auth.servers.net." in records(compiled, "root", "root", "NS")
    assert "www.example.com. 3600 A 1.2.3.4" in records(compiled, "sld", "example.com")
    zones = [file.data for path, file in compiled.output.files.items() if "/zones/db." in path]
    assert [b" RRSIG " in data for data in zones] == [signed] * 5
    assert not list(compiled.warnings)


@pytest.mark.parametrize("name", sorted({*images.names()} - {"package_cache", "router"}))
def test_every_software_keeps_the_contract(write_lab, name):
    """Each series and role builds, twice to the same bytes, and tells when it is ready."""
    software = images.software(name)
    roles = list(yaml.safe_load((software.templates / "roles.yml").read_text()) or ())
    assert software.releases
    for series in software.releases:
        keys = {"image": "it"} | ({"script": "def answer(query):\n  pass\n"} if name == "scripted" else {})
        builds = {role: {**keys, "ref": f"std:{role}"} for role in roles} or {"one": keys}
        path = write_lab(lab_text({"images": {"it": {"ref": f"{name}:{series}"}}}, **builds))
        first, second = (build_lab(path, Options(force=True)).compiled for _ in range(2))
        assert first.output.files == second.output.files
        recipes = [
            file.data.decode() for path, file in first.output.files.items() if path.endswith("Dockerfile")
        ]
        assert recipes
        assert all(
            f"FROM {software.releases[series]}" in recipe and "dnsb.image=" in recipe for recipe in recipes
        )
        for role in roles:
            container = first.containers[role]
            assert container.probe or role == "masterless"
            assert all(path.startswith("/") for path in container.files)
            assert container.reload or all(file.effect != "reload" for file in container.files.values())
