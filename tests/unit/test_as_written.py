"""What a build does with the user's zone files, serials and configs, so that a server can judge them."""

import json

import pytest

from dnsb import cli
from dnsb.builder import build_lab
from dnsb.core.options import Options
from dnsb.core.problems import LabError
from tests.unit.dns_labs import content, lab_text, records

ZONE = "$TTL 60\n@ SOA ns admin 5 1 1 1 1\n@ NS ns\nns A 192.0.2.53\n"
BIND = {"volumes": ["./bind:/etc/bind"]}
UNBOUND = {"image": "unbound", "volumes": ["./unbound.conf:/etc/unbound/unbound.conf"]}


def judged(compiled):
    spec = compiled.containers["ns"]
    return {zone.name: spec.files[zone.file].data.decode() for zone in spec.judged}


def test_only_a_whole_file_is_judged_as_it_is(compile_text):
    rules = "a.test file whole\nb.test file part\nb.test master w A 192.0.2.1\nc.test file empty"
    files = {"whole": f"\ufeff{ZONE}", "part": "x A 192.0.2.2\n", "empty": ""}
    assert judged(compile_text(lab_text(ns=rules), files)) == {"a.test.": f"\ufeff{ZONE}", "c.test.": ""}


def test_a_file_of_another_zone_is_judged(compile_text):
    text = f"$ORIGIN b.test.\n{ZONE}"
    assert judged(compile_text(lab_text(ns="a.test file db"), {"db": text})) == {"a.test.": text}


def test_name_servers_from_rules_complete_a_file(compile_text):
    soa = "@ 60 SOA ns admin 5 1 1 1 1\n"
    compiled = compile_text(lab_text(ns="a.test file db\na.test master @ NS ns"), {"db": soa})
    lines = judged(compiled)["a.test."].splitlines()
    assert [line.split()[-2] for line in lines[2:]] == ["NS", "A"]
    assert lines[0] == soa.strip()


def test_a_part_that_clashes_with_a_rule_is_judged_as_served(compile_text):
    compiled = compile_text(lab_text(ns="a.test file db\na.test master w TXT x"), {"db": "w CNAME x.\n"})
    assert [(zone.file, zone.alone) for zone in compiled.containers["ns"].judged] == [
        ("/usr/local/etc/zones/db.a.test", False)
    ]


def test_includes_come_along_and_only_their_paths_change(compile_text):
    files = {
        "z/primary/db": f'{ZONE}$include "common/a b" sub ; mail\n$INCLUDE gone\n',
        "z/common/a b": "$INCLUDE /etc/bind/last\n",
        "z/common/last": "w A 192.0.2.1\n",
    }
    spec = compile_text(lab_text(ns="a.test verbatim z/primary/db"), files).containers["ns"]
    folder = "/usr/local/etc/dnsb/written/db.a.test.d"
    paths = ("/usr/local/etc/zones/db.a.test", f"{folder}/1.zone", f"{folder}/2.zone")
    assert [spec.files[path].data.decode() for path in paths] == [
        f'{ZONE}$include "{folder}/1.zone" sub ; mail\n$INCLUDE gone\n',
        f"$INCLUDE {folder}/2.zone\n",
        "w A 192.0.2.1\n",
    ]


@pytest.fixture
def build(write_lab):
    """Gives the warnings of each build, and the services that it would recreate."""
    hashes = {}

    def run(zone, rule="file", **keys):
        text = lab_text(ns={"behavior": f"a.test {rule} db", **keys}, copy="a.test secondary ns")
        compiled = build_lab(write_lab(text, {"db": zone}), Options(force=True)).compiled
        now = {name: spec.config_hash for name, spec in compiled.containers.items()}
        changed = [name for name in hashes if hashes[name] != now[name]]
        hashes.update(now)
        return [warning.message.partition(", so")[0] for warning in compiled.warnings], changed

    return run


@pytest.mark.parametrize("rule", ["file", "verbatim"])
def test_a_serial_that_did_not_rise_is_a_warning_until_it_does(build, rule):
    edited, forgotten = f"{ZONE}w A 192.0.2.1\n", "a.test has changed, but its serial is still 5"
    assert build(ZONE, rule) == ([], [])
    assert build(edited, rule) == ([forgotten], ["ns"])
    assert build(edited, rule) == ([forgotten], [])
    assert build(ZONE, rule) == ([], ["ns"])
    assert build(edited.replace(" 5 ", " 6 "), rule) == ([], [])
    assert build(edited, rule) == (["the serial of a.test fell from 6 to 5"], ["ns"])


def test_secondaries_get_what_only_dnsb_has_changed(build):
    build(ZONE)
    assert build(ZONE, dnssec=True) == ([], ["ns", "copy"])


def test_a_zone_that_takes_updates_needs_no_higher_serial(build):
    build(ZONE, updates=True)
    assert build(f"{ZONE}w A 192.0.2.1\n", updates=True) == ([], [])


def test_the_zones_of_a_config_are_listed_by_view(compile_text):
    config = """options { directory "/etc/bind"; };
    view a { zone "X.test" { type master; file "db"; }; zone "f.test" { type forward; }; };
    view b { zone "x.test" { in-view a; }; zone "s.test" { type slave; masters { 192.0.2.1; }; }; };"""
    text = lab_text({"isolated": True}, ns={**BIND, "behavior": "r.test master w A 192.0.2.1"})
    zones = compile_text(text, {"bind/named.conf": config, "bind/db": ZONE}).containers["ns"].zones
    ours = "/usr/local/etc/zones/db.r.test"
    assert [(zone.view, zone.name, zone.kind, zone.file, zone.own_serial) for zone in zones] == [
        ("a", "x.test.", "primary", "/etc/bind/db", True),
        ("a", "f.test.", "forward", "", True),
        ("b", "x.test.", "primary", "/etc/bind/db", True),
        ("b", "s.test.", "secondary", "", True),
        ("a", "r.test.", "primary", ours, False),
        ("b", "r.test.", "primary", ours, False),
    ]


def test_a_serial_that_knot_raises_is_not_the_users(compile_text):
    config = (
        "zone:\n  - domain: a.test\n    file: /db\n"
        "  - domain: b.test\n    file: /db\n    zonefile-load: difference-no-serial\n"
    )
    text = lab_text(ns={"image": "knot", "volumes": ["./knot.conf:/etc/knot/knot.conf", "./db:/db"]})
    zones = compile_text(text, {"knot.conf": config, "db": ZONE}).containers["ns"].zones
    assert {zone.name: zone.own_serial for zone in zones} == {"a.test.": True, "b.test.": False}


def test_a_fragments_zone_is_checked_as_strictly_as_in_production(compile_text):
    server = {"behavior": "r.test master w A 192.0.2.1", "extra_conf": 'zone a { type master; file "/db"; };'}
    options, zones = content(compile_text(lab_text(ns=server)), "ns", "named.conf").split("\n};", 1)
    assert ("check-names" in options, zones.count("check-names ignore")) == (False, 1)


@pytest.mark.parametrize(
    ("listed", "is_added"),
    [("own;", False), ("far;", True), ("!own; any;", True), ("{ far; 10/8; };", False), ("loop;", True)],
)
def test_listen_on_is_read_as_named_reads_it(compile_text, listed, is_added):
    acls = "acl own { 10.88.0.0/24; }; acl far { 192.0.2.53; }; acl loop { loop; };"
    files = {"bind/named.conf": f"{acls} options {{ listen-on {{ {listed} }}; }};"}
    assert (
        "10.88.0.3" in content(compile_text(lab_text(ns=BIND), files), "ns", "dnsb/options.conf")
    ) == is_added


def test_a_retired_option_needs_leave(compile_text):
    files = {"bind/named.conf": "options {\n dnssec-enable yes;\n};"}
    with pytest.raises(LabError, match=r"named\.conf:2:2: error: .* retired option 'dnssec-enable'"):
        compile_text(lab_text(ns=BIND), files)
    spec = compile_text(lab_text(ns={**BIND, "allow": "retired-options"}), files).containers["ns"]
    assert [(change.pos.line, change.new) for change in spec.changes if "dnssec-enable" in change.old] == [
        (2, "")
    ]


def test_explain_lists_every_line_that_differs(write_lab, capsys):
    config = "server:\n  interface: 192.0.2.53\n  private-address: 10.0.0.0/8\n  hide-version: yes\n"
    path = write_lab(lab_text(root=". master w A 192.0.2.1", rec=UNBOUND), {"unbound.conf": config})
    assert cli.main(["explain", str(path), "--json"]) == 0
    changes = json.loads(capsys.readouterr().out)["changes"]
    assert [(change["line"], change["old"]) for change in changes if change["file"]] == [
        (2, "interface: 192.0.2.53")
    ]
    assert all(change["why"] for change in changes)
    served = build_lab(path, Options()).compiled.containers["rec"].files["/etc/unbound/unbound.conf"].data
    added = {line.strip() for line in served.decode().splitlines() if line not in config and "#" not in line}
    assert 'private-domain: "ns-root."' in added
    assert [line for line in added if not any(line in change["new"] for change in changes)] == []
    assert cli.main(["explain", str(path)]) == 0
    assert "unbound.conf:2: removes `interface: 192.0.2.53`" in capsys.readouterr().out


def test_a_dname_at_the_top_has_its_server_in_the_zone_above(compile_text):
    compiled = compile_text(lab_text(root=". master old.test NS ns", ns="old.test master @ DNAME new.test."))
    assert records(compiled, "ns", "old.test", "NS") == records(compiled, "root", "root", "NS")[1:]
    assert "ns-ns. 3600 A 10.88.0.4" in records(compiled, "root", "root", "A")
    assert not compiled.warnings
