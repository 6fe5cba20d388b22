"""What `up` removes, reloads and starts, and why."""

import pytest

from dnsb.core.blueprint import Network, Pool, ProjectSpec
from dnsb.core.container import ContainerSpec
from dnsb.core.model import LAB_NETWORK, Interface, Service
from dnsb.runtime.base import EngineState, Instance
from dnsb.runtime.decide import decide

NET = Network(True, [Pool("10.0.0.0/24", "10.0.0.1")])


def service(address="10.0.0.3", **fields):
    return Service("a", interfaces=(Interface(LAB_NETWORK, address),), **fields)


SPEC = ContainerSpec(
    name="lab-a", config_hash="c1", data_hash="d1", has_healthcheck=True, reload=["reload"], service=service()
)
ONE = Instance("1", "lab-a", "a", "running", "healthy", None, 100, "c1", "d1", "10.0.0.3", ["net"])
EXITED = {"state": "exited", "health": None, "exit_code": 0}


def decided(specs=None, instances=(ONE,), network=NET, loaded=None, **found):
    wanted = ProjectSpec("lab", {"a": SPEC} if specs is None else specs, {"net": network})
    actions = decide(wanted, EngineState(instances, {"net": NET}, **found), loaded or {})
    return [f"{action.verb} {action.subject}: {action.reason}" for action in actions]


def replaced(reason):
    return [f"remove a: {reason}", f"start a: {reason}"]


CHANGED = "start a: its settings or files changed"
MOVES = "stop a: another service may need its address or ports"
SICK = "stop a: a start would leave it as unhealthy as it is"
CASES = {
    "nothing changed": ({}, {}, []),
    "still starting": ({}, {"health": "starting"}, []),
    "new data": ({"data_hash": "d2"}, {}, ["reload a: its data changed"]),
    "new data, no reload": (
        {"data_hash": "d2", "reload": ()},
        {},
        ["start a: its data changed, and it cannot reload"],
    ),
    "new data, not ready": (
        {"data_hash": "d2"},
        {"health": "starting"},
        ["start a: its data changed, and it cannot reload"],
    ),
    "new settings": ({"config_hash": "c2"}, {}, [CHANGED]),
    "a new address": ({"config_hash": "c2", "service": service("10.0.0.4")}, {}, [MOVES, CHANGED]),
    "published ports": ({"config_hash": "c2"}, {"ports": [("", 53, 53, "udp")]}, [MOVES, CHANGED]),
    "stopped": ({}, EXITED, ["start a: it is exited"]),
    "a finished job": ({"has_healthcheck": False}, EXITED, []),
    "a failed job": ({"has_healthcheck": False}, {**EXITED, "exit_code": 3}, ["start a: it is exited"]),
    "unhealthy": ({}, {"health": "unhealthy"}, [SICK, "start a: it is unhealthy"]),
    "restarting": ({}, {"state": "restarting", "health": None}, [SICK, "start a: it is restarting"]),
    "paused": (
        {"has_healthcheck": False},
        {"state": "paused", "health": None},
        ["resume a: it is paused", "start a: it is paused"],
    ),
    "paused, with a healthcheck": (
        {},
        {"state": "paused", "health": None},
        [
            "resume a: it is paused",
            "stop a: it would count as unhealthy until its next probe, which may be far off",
            "start a: it is paused",
        ],
    ),
    "moved": ({}, {"moved": True}, replaced("the output folder was moved")),
    "under a passing name": ({}, {"name": "3f_lab-a"}, replaced("its recreation was interrupted")),
    "named by the engine": ({"name": ""}, {"name": "lab-a-1"}, []),
}


@pytest.mark.parametrize(("spec", "instance", "expected"), CASES.values(), ids=CASES)
def test_one_service(spec, instance, expected):
    assert decided({"a": SPEC._replace(**spec)}, [ONE._replace(**instance)]) == expected


def test_services_come_and_go():
    assert decided({"b": SPEC}) == ["remove a: it is no longer in the lab", "start b: it has no container"]


def test_the_users_own_containers_stay():
    theirs = [
        ONE._replace(id="2", service="extra", config_hash=None),
        ONE._replace(id="3", name="x", one_off=True),
    ]
    assert decided(instances=[ONE, *theirs]) == []


def test_of_two_containers_the_older_goes():
    older = ONE._replace(id="0", created=50)
    (action,) = decide(ProjectSpec("lab", {"a": SPEC}, {}), EngineState([ONE, older]), {})
    assert (action.verb, action.instance) == ("remove", older)


def test_a_stale_container_is_replaced():
    assert decided(stale={"1": "its network was removed"}) == replaced("its network was removed")


@pytest.mark.parametrize(
    ("isolated", "instance", "reason"),
    [
        (False, {"networks": []}, "it was taken off the network net"),
        (False, {"addresses": ["10.0.0.9"]}, "it was given another address"),
        (True, {"networks": ["net", "bridge"]}, "it was put on the network bridge, and the lab is isolated"),
        (False, {"networks": ["net", "bridge"]}, None),
    ],
)
def test_attachments_that_were_changed(isolated, instance, reason):
    specs = {"a": SPEC._replace(networks=["net"], service=service(isolated=isolated))}
    one = ONE._replace(**{"addresses": ["10.0.0.3"], **instance})
    assert decided(specs, [one]) == (replaced(reason) if reason else [])


@pytest.mark.parametrize(
    ("network", "reason"),
    [
        (NET._replace(internal=False), "its isolation changed"),
        (NET._replace(pools=[Pool("10.1.0.0/24")]), "its addresses changed"),
        (NET._replace(pools=[Pool("10.0.0.0/24", "10.0.0.9")]), "its addresses changed"),
        (NET._replace(config="a range, or a driver's options"), "its settings changed"),
    ],
)
def test_a_network_goes_after_its_containers(network, reason):
    gone, back = replaced("its network is replaced")
    assert decided(network=network) == [gone, f"remove network net: {reason}", back]


def test_what_docker_chose_for_a_network_is_no_change():
    assert decided(network=Network(True, [])) == decided(network=Network(True, [Pool("10.0.0.0/24")])) == []


def test_what_a_container_has_loaded_counts_and_not_its_label():
    assert decided({"a": SPEC._replace(data_hash="d2")}, loaded={"1": "d2"}) == []
    assert decided(loaded={"1": "d2"}) == ["reload a: its data changed"]


def test_an_override_file_leaves_it_to_the_target():
    assert decided(overridden=True) == ["start a: an override file may change it"]


def test_profiles_and_scale():
    specs = {"a": SPEC._replace(profiles=["x"]), "b": SPEC._replace(service=service(starts=False))}
    assert decided(specs, []) == []
    assert (
        decided(specs, [], profiles=["x"])
        == decided(specs, [], profiles=["*"])
        == ["start a: it has no container"]
    )


def test_those_who_share_a_namespace_follow_their_host():
    specs = {
        "c": SPEC._replace(name="c", shares_with=["b"]),
        "b": SPEC._replace(name="b", shares_with=["a"]),
        "a": SPEC._replace(config_hash="c2"),
    }
    instances = [ONE, *(ONE._replace(id=name, name=name, service=name) for name in "bc")]
    b, c = (f"it shares a namespace with '{host}', which starts again" for host in "ab")
    assert decided(specs, instances) == [
        f"remove b: {b}",
        f"remove c: {c}",
        f"start c: {c}",
        f"start b: {b}",
        CHANGED,
    ]


def test_a_reset_takes_the_container_and_its_softwares_volumes_and_no_others():
    specs = {
        "a": SPEC._replace(disks=["a-data", "a-unmade"]),
        "b": SPEC._replace(name="lab-b", disks=["b-data"]),
    }
    other = ONE._replace(id="2", name="lab-b", service="b")
    found = EngineState([ONE, other], {"net": NET}, ["a-data", "b-data", "mine"])
    actions = decide(ProjectSpec("lab", specs, {"net": NET}), found, {}, fresh=["a"])
    assert [(action.verb, action.subject) for action in actions] == [
        ("remove", "a"),
        ("remove volume", "a-data"),
        ("start", "a"),
    ]
