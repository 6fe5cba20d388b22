"""Random zones on the real servers: dnsb builds what BIND loads, and each serves what dnsb builds."""

import json
import os
import re
import subprocess
from random import Random
from typing import NamedTuple

import pytest

from dnsb.core.problems import LabError
from dnsb.pipeline import compile_lab
from tests.live import random_zones
from tests.live.dns_matrix import AUTHORITIES
from tests.live.helpers import open_lab

# Each is a shell command that fails unless the server would load the file $file as the zone $zone.
CHECKERS = {
    "bind": "named-compilezone -k ignore -i none -n ignore -s full -o $file.bind $zone $file",
    "nsd": "nsd-checkzone $zone $file",
    "knot": r"""printf 'server:\n rundir: /tmp\ndatabase:\n storage: /tmp\n' >/tmp/conf
        printf 'zone:\n - domain: %s\n   file: %s\n' $zone $PWD/$file >>/tmp/conf
        knotc -c /tmp/conf zone-check""",
    "unbound": r"""printf 'server:\n chroot: ""\nauth-zone:\n name: %s\n zonefile: %s\n' \
        $zone $PWD/$file >/tmp/conf; unbound-checkconf /tmp/conf""",
}
TITLES = {"bind": "BIND", "unbound": "Unbound", "nsd": "NSD", "knot": "Knot", "pdns": "PowerDNS"}
SERIES = {"12": {}, "13": {"bind": "9.20", "unbound": "1.26", "nsd": "4.12", "knot": "3.4", "pdns": "4.9"}}


class Case(NamedTuple):
    zone: str
    text: str
    # What dnsb said, and the servers that it gave the zone without naming a limit of theirs.
    said: str
    promised: list
    built: bool

    def __str__(self):
        return ascii(re.split(r"192\.0\.2\.53\r?\n", self.text)[-1].strip())[:150]


class Trial:
    """Each zone lies in `source/`, and as dnsb writes it for a server, in that server's folder."""

    def __init__(self, folder, series, seed, rounds):
        self.folder = folder
        self.images = {
            name: f"{name}:{SERIES[series][name]}" if SERIES[series] else name for name in AUTHORITIES
        }
        for name in ("source", *AUTHORITIES):
            (folder / name).mkdir()
        texts = random_zones.zones(Random(seed), rounds)
        self.cases = [
            self._build(f"z{n}.test", text.replace("Z.Test", f"Z{n}.Test")) for n, text in enumerate(texts)
        ]
        lab = open_lab(self.lab({name: [] for name in AUTHORITIES}))
        lab.runtime.build(lab.blueprint.wanted)
        self.tags = {name: unit.image for name, unit in lab.specs.items()}

    def lab(self, zones):
        builds = {
            name: {
                "image": self.images[name],
                # The files are in BIND's dialect. What counts here is the form in which dnsb serves them.
                "allow": "refused-zones",
                "behavior": "".join(f"{z} file {self.folder}/source/{z}\n" for z in own),
            }
            for name, own in zones.items()
        }
        path = self.folder / "lab.yml"
        path.write_text(
            json.dumps({"name": "zones", "inet": "10.82.30.0/24", "isolated": True, "builds": builds})
        )
        return path

    def _build(self, zone, text):
        (self.folder / "source" / zone).write_text(text, errors="surrogateescape")
        try:
            lab = compile_lab(self.lab(dict.fromkeys(AUTHORITIES, (zone,))))
        except LabError as failure:
            return Case(zone, text, failure.problems[-1].message, [], False)
        for name in AUTHORITIES:
            (self.folder / name / zone).write_bytes(lab.output.files[f"{name}/contents/zones/db.{zone}"].data)
        said = " ".join(f"{problem.message} {problem.hint}" for problem in lab.warnings)
        limits = " ".join(re.findall(r"(?:\w+, )*\w+(?: and \w+)? (?:refuses?|cannot serve)", said))
        return Case(zone, text, said, [name for name in AUTHORITIES if TITLES[name] not in limits], True)

    def refusals(self, software, folder):
        """What the server's checker says of each file that it refuses."""
        check = f"said=$({{ {CHECKERS[software]}; }} 2>&1) || echo $zone $said"
        script = f"set -- *.test; set -f; for file; do zone=$file; {check}; done"
        mount = ["-v", f"{self.folder / folder}:/zones:z", "-w", "/zones", "--user", str(os.getuid())]
        argv = ["docker", "run", "--rm", "--network=none", *mount, self.tags[software], "sh", "-c", script]
        done = subprocess.run(argv, capture_output=True, text=True, errors="replace", check=True)
        return {line.split()[0]: line[-200:] for line in done.stdout.splitlines()}

    def compiled(self, folder, case):
        path = self.folder / folder / f"{case.zone}.bind"
        return sorted(" ".join(line.split()) for line in path.read_text().splitlines() if line[0] != ";")


@pytest.fixture(
    scope="module",
    params=[
        ("12", 1, 1),
        *(pytest.param((series, 2, 3), marks=pytest.mark.full) for series in SERIES),
    ],
    ids=str,
)
def trial(request, tmp_path_factory):
    series, seed, rounds = request.param
    factor = int(os.environ.get("DNSB_FUZZ", "0"))
    return Trial(tmp_path_factory.mktemp("zones"), series, None if factor else seed, rounds * max(factor, 1))


def test_what_bind_loads_is_built_with_the_same_records_and_case(trial):
    refused, ours = trial.refusals("bind", "source"), trial.refusals("bind", "bind")
    loaded = [case for case in trial.cases if case.zone not in refused]
    wrong = [f"{case}: {case.said}" for case in loaded if not case.built or case.zone in ours]
    for case in (case for case in loaded if case.built and case.zone not in ours):
        if odd := set(trial.compiled("source", case)) ^ set(trial.compiled("bind", case)):
            wrong.append(f"{case}: {sorted(odd)[:4]}"[:500])
    assert not wrong, "\n".join(wrong)
    assert len(trial.cases) > len(loaded) > len(trial.cases) / 2


@pytest.mark.parametrize("software", CHECKERS)
def test_a_servers_checker_accepts_what_it_was_promised(trial, software):
    refused = trial.refusals(software, software)
    promised = [case for case in trial.cases if software in case.promised]
    wrong = [f"{case}: {refused[case.zone]}" for case in promised if case.zone in refused]
    assert not wrong, "\n".join(wrong)
    assert len(promised) > len(trial.cases) / 2


def questions(trial, case):
    """(name, type) of each set that the zone answers for itself."""
    lines = [line.split() for line in (trial.folder / "bind" / case.zone).read_text().lower().splitlines()]
    ends = [
        words[0]
        for words in lines
        if words[3] == "dname" or (words[3] == "ns" and words[0] != f"{case.zone}.")
    ]
    asked = {
        (words[0], words[3]) for words in lines if not any(f".{words[0]}".endswith(f".{end}") for end in ends)
    }
    asked |= {(words[0], words[3]) for words in lines if words[3] == "dname" and ends == [words[0]]}
    asked -= {(name, kind) for name, kind in asked if kind != "cname" and (name, "cname") in asked}
    # The head is the same in all, and a server gives these as it sees fit.
    return sorted(
        (name, kind)
        for name, kind in asked
        if kind not in ("a", "ns", "rrsig", "nsec", "nsec3", "nsec3param") or "pool" in name
    )[:6]


def answers(lab, software, asked):
    """The data that the server gives, in hex and without regard to the case of names."""
    script = "".join(f"@127.0.0.1 -q {name} -t {kind}\n" for name, kind in asked)
    options = ["+tcp", "+norecurse", "+tries=1", "+unknownformat", "+nosplit", "+noall", "+answer"]
    said = lab.exec(software, ["dig", *options, "-f", "-"], stdin=script.encode()).stdout
    found = {}
    for name, _, _, kind, *data in (line.split() for line in said.splitlines() if "CLASS1" in line):
        found.setdefault((name.lower(), kind), set()).add(bytes.fromhex("".join(data[2:])).lower())
    return found


def test_each_server_serves_what_it_was_promised(trial, dnsb_lab):
    zones = {name: [case.zone for case in trial.cases if name in case.promised] for name in AUTHORITIES}
    path = trial.lab(zones)
    # One zone that fails to load must not hide what the others do.
    lab = json.loads(path.read_text())
    for service in lab["builds"].values():
        service["healthcheck"] = {"test": "dig @127.0.0.1 z0.test SOA | grep -q 'ANSWER: 1'"}
    path.write_text(json.dumps(lab))
    running = dnsb_lab(path).running
    asked = {case.zone: questions(trial, case) for case in trial.cases if case.built}
    given = {
        name: answers(running, name, [q for zone in zones[name] for q in asked[zone]]) for name in AUTHORITIES
    }
    running.down()
    wrong = []
    for case in trial.cases:
        own = {
            name: {key: data for key, data in given[name].items() if f".{key[0]}".endswith(f".{case.zone}.")}
            for name in case.promised
        }
        # The SOA is always asked for, and BIND's answers were compared with the file.
        reference = own.get("bind") or max(own.values(), key=len, default={})
        for name, found in own.items():
            if found != reference or len(found) < len(asked[case.zone]):
                odd = [found.get(key) for key in {*found, *reference} if found.get(key) != reference.get(key)]
                wrong.append(f"{name}: {case}: gave {odd}"[:250])
    assert not wrong, "\n".join(sorted(wrong))
