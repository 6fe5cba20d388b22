"""`dnsb test` gives each of 40 zone files the verdict of the server's own checker, run apart here."""

from __future__ import annotations

import json
import re
from xml.etree import ElementTree

import pytest

from dnsb.core.files import File, archive_of
from dnsb.core.options import Options
from dnsb.core.problems import LabError
from dnsb.core.yaml_writer import dump
from dnsb.pipeline import compile_lab
from tests.live.helpers import open_lab, run_dnsb
from tests.live.zone_samples import INCLUDED, ZONES

FILES = {f"{name}.test": text.encode() for name, text in ZONES.items()}
FILES |= {name: text.encode() for name, text in INCLUDED.items()}
# Each judges the zone $z. named applies these checks to a primary, and knotd those of `knotc zone-check`.
CHECKERS = {
    "bind": "named-checkzone -k fail -i local $z $z",
    "nsd": "nsd-checkzone $z $z",
    "knot": "printf 'zone:\\n  - domain: %s\\n    file: %s\\n' $z $PWD/$z >conf && knotc -c conf zone-check",
}
SERIES = {"12": {}, "13": {"bind": ":9.20", "nsd": ":4.12", "knot": ":3.4"}}
RULES = ("verbatim", "file")


def _builds(path, name):
    """Under `file`, the build reads the zone, and itself fails for a mistake of syntax."""
    server = {"image": "bind", "behavior": f"{name}.test file {name}.test"}
    path.write_text(dump({"name": "alone", "inet": "10.134.0.0/24", "builds": {"ns": server}}))
    try:
        compile_lab(path, Options())
    except LabError as failure:
        assert failure.problems[0].pos.source.path.name == f"{name}.test"
        return False
    return True


@pytest.fixture(scope="module", params=["12", pytest.param("13", marks=pytest.mark.full)])
def tested(request, place_lab, tmp_path_factory):
    """The lab, its failures by service and zone, its JUnit report, and the zones that `file` cannot build."""
    folder = tmp_path_factory.mktemp("alone")
    for name, data in FILES.items():
        (folder / name).write_bytes(data)
    unbuilt = {name for name in ZONES if not _builds(folder / "lab.yml", name)}
    builds = {
        f"{server}-{rule}": {
            "image": server + SERIES[request.param].get(server, ""),
            "behavior": "\n".join(
                f"{name}.test {rule} {name}.test"
                for name in ZONES
                if rule == "verbatim" or name not in unbuilt
            ),
        }
        for server in CHECKERS
        for rule in RULES
    }
    checks = [{"dns": "pc.nested.test", "via": list(builds), "expect": ["192.0.2.9"], "wait": 0}]
    lab = {"inet": f"10.134.{request.param}.0/24", "isolated": True, "builds": builds, "checks": checks}
    path = place_lab(dump(lab), FILES, f"zone-agreement-{request.param}")
    done = run_dnsb("test", "lab.yml", "--keep", "--json", "--junit", "junit.xml", cwd=path.parent)
    assert done.returncode == 1, done.stderr
    *refused, own = json.loads(done.stdout)["checks"]
    assert own["ok"], own
    failures = {
        re.fullmatch(r"'(\S+)' loads the zone (\S+)\.test", result["name"]).groups(): result
        for result in refused
    }
    return open_lab(path), failures, ElementTree.parse(path.parent / "junit.xml"), unbuilt


@pytest.mark.parametrize("server", CHECKERS)
def test_the_verdicts_are_the_checkers(tested, server):
    lab, failures, _, unbuilt = tested
    loop = f"for z in *.test; do {{ {CHECKERS[server]}; }} >&2 || echo ${{z%.test}}; done"
    files = archive_of({name: File(data) for name, data in FILES.items()})
    script = f"mkdir -p /etc/bind && cd /etc/bind && tar -x && {loop}"
    expected = set(lab.exec(f"{server}-file", ["sh", "-c", script], stdin=files).stdout.split())
    assert len(ZONES) == 40
    assert 10 < len(expected) < 25

    def refused(rule):
        return {zone for service, zone in failures if service == f"{server}-{rule}"}

    assert refused("verbatim") == expected
    assert refused("file") | unbuilt == expected


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("server", "zone", "start", "reason"),
    [
        ("bind", "underscore-host", "underscore-host.test:5", "check-names"),
        ("bind", "broken-include", "broken.inc:2", "syntax error"),
        ("bind", "no-address", "no-address.test:3", "has no address records"),
        ("bind", "byte-order-mark", "byte-order-mark.test:1", "starts with a byte order mark"),
        ("nsd", "out-of-zone", "out-of-zone.test:5", "out of zone"),
        ("nsd", "long-txt", "long-txt.test:5", "(?i)text|string"),
        ("knot", "cname-and-data", "cname-and-data.test:6", "beside CNAME"),
        ("knot", "generate", "generate.test:5", "invalid directive"),
    ],
)
def test_the_reason_is_the_servers_at_the_users_line(tested, server, rule, zone, start, reason):
    _, failures, junit, _ = tested
    result = failures[f"{server}-{rule}", zone]
    assert not result["ok"]
    assert result["detail"].startswith(f"{start}: ")
    assert re.search(reason, result["detail"])
    (case,) = (case for case in junit.iter("testcase") if case.get("name") == result["name"])
    assert (f"{case.get('file')}:{case.get('line')}", case.find("failure").text) == (start, result["detail"])
