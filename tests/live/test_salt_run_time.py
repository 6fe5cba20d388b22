"""What a Salt run has that a compile lacks: libraries, addresses, and the settings of its daemons."""

import pytest

from tests.live.diff_lab import Checkout, pairs
from tests.live.test_salt_compile import IMAGES, compiled, copies, said

LAB = """\
    inet: 10.131.12.0/24
    isolated: true
    builds:
      salt:
        image: IMAGE
        ref: std:master
        files:
          /etc/salt/master.d/reactor.conf: "reactor: [site/ready: ['/srv/reactor/*.sls']]"
        volumes: ["./reactor:/srv/reactor", "./api.conf:/etc/salt/master.d/api.conf"]
        salt:
          states: ./states
          pillar: ./pillar
          pillar_sls: {written: {batch: 1}}
          config: {ext_pillar: [stack: /srv/lab/pillar/base/1/stack.cfg]}
          nodes:
            plain: {grains: {tier: gold, ipv4: [10.1.0.5, 203.0.113.7]}}
            plain-bonded: {grains: {ip4_interfaces: {lo: [127.0.0.1], bond0: [10.2.0.5]}}}
            late: {grains: {tier: gold}}
            state: {}
            function: {}
            windows: {platforms: windows-2022}
    """
MINION = """\
      web:
        image: salt
        ref: std:minion
        files: {/etc/salt/minion.d/mine.conf: "mine_interval: 60"}
        mounts: ["./beacons.conf:/etc/salt/minion.d/beacons.conf"]
        salt: {id: late-web, grains: {tier: gold}}
    """
FILES = {
    "api.conf": "worker_threads: 3\napi_password: PLANTED-one\n",
    "beacons.conf": "loop_interval: 1\n",
    "reactor/ready.sls": "a: {local.test.ping: [tgt: web]}\n",
    "pillar/top.sls": "base: {'*': [common], salt_master: [rollout, written]}\n",
    "pillar/common.sls": "{% import_yaml 'defaults.yaml' as defaults %}\nunused: {{ defaults.a }}\n",
    "pillar/defaults.yaml": "a: 1\n",
    "pillar/stack.cfg": "stacked.yml\n",
    "pillar/stacked.yml": "stacked: 1\n",
    "pillar/rollout.sls": "dsn: PLANTED-one\n",
    "states/top.sls": "base: {'*': [{{ grains.id.partition('-')[0] }}]}\n",
    "states/plain.sls": """\
        a:
          test.nop:
            - all: {{ salt['network.ip_addrs']() | json }}
            - inner: {{ salt['network.ip_addrs'](cidr='10.0.0.0/8')[0] }}
            - bonded: {{ salt['network.ip_addrs']('bond*') | json }}
            - within: {{ salt['network.in_subnet']('10.1.0.0/16') }}
            - host: {{ salt['network.get_hostname']() }}
        """,
    "states/late.sls": "a: {test.nop: [onlyif: [{fun: grains.equals, key: tier, value: gold}]]}\n",
    "states/state.sls": "a: test.nop\nb: cloudy.present\n",
    "states/function.sls": "a: {test.nop: [unless: [fun: rainy.falls]]}\n",
    "states/windows.sls": "a: {cron.present: []}\nb: {sysctl.present: [value: 1]}\n'D:\\a': file.absent\n",
    "states/_states/cloudy.py": "import no_cloud\n\ndef present(name):\n    pass\n",
    "states/_modules/rainy.py": "import no_rain\n\ndef falls():\n    pass\n",
    # With this, Salt's own `sysctl` state works on Windows.
    "states/_modules/sysctl.py": "def show():\n    return {}\n",
}


@pytest.fixture(scope="module", params=IMAGES)
def catalogs(request, place_lab):
    with copies(place_lab(LAB.replace("IMAGE", request.param), FILES, "test-salt-run-time")) as revision:
        return {label.partition("@")[0]: catalog for label, catalog in compiled(revision).items()}


def test_a_module_that_lacks_a_library_fails_only_the_nodes_that_use_it(catalogs):
    plain = catalogs["plain"]
    assert not plain.errors and not plain.faults
    assert [one.place.rpartition("/")[2] for one in plain.warnings] == ["rainy.py:1", "cloudy.py:1"]
    assert all("the image's 'pip'" in one.message for one in plain.warnings)
    for name, place, library in (
        ("state", "state.sls:2", "no_cloud"),
        ("function", "function.sls:1", "no_rain"),
    ):
        [fault] = catalogs[name].faults
        assert place in fault.place and library in fault.message and "the image's 'pip'" in fault.message


def test_addresses_come_from_the_grains(catalogs):
    assert [list(catalogs[name].resources["test.nop[a]"].values()) for name in ("plain", "plain-bonded")] == [
        [["10.1.0.5", "203.0.113.7"], "10.1.0.5", [], True, "plain"],
        [["10.2.0.5"], "10.2.0.5", ["10.2.0.5"], False, "plain-bonded"],
    ]


def test_windows_has_no_cron(catalogs):
    [fault] = catalogs["windows"].faults
    assert "'cron' is not for Windows" in said([fault])


def test_diff_names_what_only_a_run_or_the_master_reads(place_lab):
    checkout = Checkout(place_lab(LAB.replace("IMAGE", "salt"), FILES, "test-salt-run-time-diff"))
    for old, new in (("gold", "iron"), ("site/ready", "site/up"), ("batch: 1", "batch: 2")):
        checkout.edit("lab.yml", old, new)
    for name in ("pillar/defaults.yaml", "pillar/stacked.yml"):
        checkout.edit(name, "1", "2")
    for name in ("api.conf", "pillar/rollout.sls"):
        checkout.edit(name, "one", "two")
    checkout.edit("reactor/ready.sls", "web", "db")
    checkout.edit("pillar/top.sls", "salt_master", "other_master")

    found, printed = checkout.json("salt", "plain", "late")

    assert {name: set(node["changed"]) for name, node in found.items()} == {
        "plain@debian-12": set(),
        "late@debian-12": {"Grain[tier]"},
        "salt": {
            *("File[/etc/salt/master.d/reactor.conf]", "File[/etc/salt/master.d/api.conf]"),
            *("File[/srv/reactor/ready.sls]", "File[pillar/rollout.sls]", "File[pillar_sls.written]"),
            "File[pillar/top.sls]",
        },
    }
    assert pairs(found["late@debian-12"]["changed"]["Grain[tier]"]) == {"tier": ("gold", "iron")}
    assert "PLANTED" not in printed


@pytest.mark.full
def test_diff_names_the_settings_and_grains_of_a_real_minion(place_lab):
    text = LAB.replace("IMAGE", "salt").rstrip(" ") + MINION
    checkout = Checkout(place_lab(text, FILES, "test-salt-run-time-minion"))
    checkout.edit("lab.yml", "gold", "iron")
    checkout.edit("lab.yml", ": 60", ": 5")
    checkout.edit("beacons.conf", "1", "2")
    files = (f"File[/etc/salt/minion.d/{name}.conf]" for name in ("mine", "beacons"))
    assert set(checkout.json("web")[0]["web"]["changed"]) == {"Grain[tier]", *files}
