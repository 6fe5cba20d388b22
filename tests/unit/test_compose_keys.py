"""Compose keys that bear on the lab: isolation, addresses, names, waits and paths."""

import pytest
import yaml

from dnsb import LabError, validate
from dnsb.targets.compose.generate.keys import SERVICE_KEYS
from tests.unit.dns_labs import content, records
from tests.unit.projects import build, compose_in


def test_every_network_of_an_isolated_lab_is_internal(compile_text):
    compose = compose_in(
        compile_text("""
        isolated: true
        networks: {side: , app_net: {internal: !reset }, lan: {driver: macvlan}}
        builds:
          a: {image: client, networks: [side, lan]}
          b: {image: client, networks: !reset }
        """)
    )
    internal = {name: network["internal"] for name, network in compose["networks"].items()}
    assert internal == dict.fromkeys(["app_net", "side", "lan", "default"], True)


def test_a_service_that_asks_gets_a_way_out_and_no_other_does(compile_text):
    lab = compile_text("""
        isolated: true
        networks: {theirs: {external: true}}
        builds:
          out: {image: unbound, ref: std:recursor, isolated: false, ports: ["5300:53"]}
          kept: {image: unbound, ref: std:recursor}
          guest: {image: client, isolated: no, networks: [theirs]}
          host: {image: client, isolated: false, network_mode: host}
    """)
    compose = compose_in(lab)
    joined = {name: list(compose["services"][name].get("networks", ())) for name in lab.lab.services}
    assert joined == {
        "out": ["app_net", "dnsb_way_out"],
        "kept": ["app_net"],
        "guest": ["app_net", "theirs"],
        "host": [],
    }
    assert [name for name, network in compose["networks"].items() if network.get("internal")] == ["app_net"]
    assert "root-hints" in content(lab, "kept", "unbound/unbound.conf")
    assert "root-hints" not in content(lab, "out", "unbound/unbound.conf")
    assert lab.warnings == []


@pytest.mark.parametrize(
    "keys",
    [
        "networks: {app_net: {ipv4_address: 10.88.0.77}}",
        "compose: {networks: {app_net: {ipv4_address: '10.88.0.${vars.n}'}}}",
        "address: 10.88.0.77, networks: {app_net: {ipv4_address: 10.88.0.77}}",
        "address: 10.88.0.77, networks: !override [app_net]",
        "networks: {app_net: {ipv4_address: 10.88.0.77}}, auto: {modify: pass}",
    ],
)
def test_a_service_has_one_address(compile_text, keys):
    lab = compile_text(f"""
        vars: {{n: 77}}
        builds:
          web: {{image: client, {keys}, environment: {{ME: "${{ip}}"}}}}
          ns: {{image: bind, behavior: a.test master www A web}}
    """)
    web = compose_in(lab)["services"]["web"]
    assert web["networks"]["app_net"]["ipv4_address"] == web["environment"]["ME"] == "10.88.0.77"
    assert records(lab, "ns", "a.test") == ["www.a.test. 3600 A 10.88.0.77"]


def test_a_service_that_leaves_the_labs_network_has_no_address_there(compile_text):
    lab = compile_text("networks: {side: }\nbuilds: {a: {image: client, networks: !override [side]}}")
    entry = compose_in(lab)["services"]["a"]
    assert (lab.lab.services["a"].ip, entry["networks"], entry["hostname"]) == (None, {"side": {}}, "a")


def test_names_under_compose_are_the_labs_too(compile_text):
    lab = compile_text("""
        builds:
          ns: {image: bind, behavior: lab.test hosts}
          a: {image: client, compose: {hostname: www.lab.test, container_name: mine}}
    """)
    assert "www.lab.test. 3600 A 10.88.0.4" in records(lab, "ns", "lab.test")
    assert lab.lab.container(lab.lab.services["a"]) == lab.output.wanted.containers["a"].name == "mine"


def test_a_resolver_reaches_a_service_that_shares_a_network(compile_text):
    lab = compile_text("""
        builds:
          ns: {image: bind}
          a: {image: client}
          b: {image: client, network_mode: "service:a", resolver: ns}
    """)
    assert "dns" not in compose_in(lab)["services"]["b"]
    assert content(lab, "b", "_mounts/etc/resolv.conf") == "nameserver 10.88.0.3\n"


@pytest.mark.parametrize("keys", ["profiles: [later]", "scale: 0", "network_mode: 'service:pc'"])
def test_no_wait_is_added_that_compose_would_refuse(compile_text, keys):
    lab = compile_text(f"""
        builds:
          ns: {{image: bind, behavior: test master www A 192.0.2.1, {keys}}}
          pc: {{image: unbound, ref: std:recursor}}
    """)
    assert "ns" not in compose_in(lab)["services"]["pc"]["depends_on"]


@pytest.mark.parametrize("inet", ["100.64.0.0/10", "100.127.255.0/24"])
def test_the_shared_address_space_is_private(compile_text, inet):
    assert str(compile_text(f"inet: {inet}\nbuilds: {{a: {{image: client}}}}").lab.inet) == inet


def test_a_merge_drops_no_check_and_nothing_that_a_list_repeats(compile_text):
    files = {
        "one.yml": "include: both.yml\nchecks: [{run: same, node: a}]\nvars: {list: [1, 1, 2]}",
        "two.yml": "include: both.yml",
        "both.yml": "checks: [{run: shared, node: a}]",
    }
    text = """
        include: [one.yml, two.yml]
        builds: {a: {image: client}}
        vars: {list: [2, 3, 3]}
        checks: [&same {run: same, node: a}, {run: other, node: a}, *same]
    """
    doc = compile_text(text, files).lab.doc
    assert [check["run"] for check in doc["checks"]] == ["shared", "same", "same", "other", "same"]
    assert doc["vars"]["list"] == list("11233")


PATHS = """
    isolated: false
    include: parts/more.yml
    secrets: {token: {file: token.txt}}
    configs: {banner: {file: ./token.txt}, inline: {content: one}}
    volumes: {data: {driver_opts: {type: none, o: bind, device: ./parts}}}
    builds:
      a:
        image: client
        env_file: [app.env, {path: ./none.env, required: false}]
        label_file: ./app.env
        security_opt: ["seccomp=./app.env", "seccomp:unconfined"]
        extends: {file: parts/base.yml, service: base}
        develop: {watch: [{path: ./parts, action: rebuild}]}
        mounts: [./parts:/parts, ../../app.env:/old]
        compose: {volumes: [.:/lab, "cache:/cache"], build: {context: parts, dockerfile: Own}}
      b: {image: client, secrets: [token], configs: [{source: inline, target: /inline}]}
"""
BESIDE = {
    "app.env": "A=1\n",
    "token.txt": "one",
    "parts/app.env": "A=2\n",
    "parts/more.yml": "builds: {c: {image: client, env_file: app.env}}",
    "parts/base.yml": "services: {base: {environment: {B: 1}}}",
}


def test_every_relative_path_starts_at_the_file_that_names_it(compile_text, tmp_path):
    lab = compile_text(PATHS, BESIDE)
    compose = compose_in(lab)
    a = compose["services"]["a"]

    def copy(path):
        return lab.output.files[path.removeprefix("./")].data

    assert copy(a["env_file"][0]) == copy(a["label_file"]) == b"A=1\n"
    assert copy(compose["services"]["c"]["env_file"]) == b"A=2\n"
    assert copy(compose["secrets"]["token"]["file"]) == copy(compose["configs"]["banner"]["file"]) == b"one"
    assert a["security_opt"] == [f"seccomp={a['label_file']}", "seccomp:unconfined"]
    assert a["env_file"][1] == {"path": "../../none.env", "required": False}
    assert a["extends"]["file"] == "../../parts/base.yml"
    assert a["develop"]["watch"][0]["path"] == a["build"]["context"] == "../../parts"
    assert a["volumes"] == ["../../parts:/parts", "../../app.env:/old", "../..:/lab", "cache:/cache"]
    assert compose["volumes"]["data"]["driver_opts"]["device"] == str(tmp_path / "parts")
    assert "cache" in compose["volumes"]
    assert lab.warnings == []


@pytest.mark.parametrize(
    ("name", "old", "new", "changed"),
    [
        ("parts/app.env", "2", "3", ["c"]),
        ("token.txt", "one", "two", ["b"]),
        ("parts/base.yml", "1", "2", ["a"]),
        ("lab.yml", "content: one", "content: two", ["b"]),
    ],
)
def test_an_edit_of_what_compose_reads_changes_its_service(write_lab, tmp_path, name, old, new, changed):
    lab = write_lab(PATHS, BESIDE)
    build(lab)
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
    assert build(lab).plan.changed == changed


def test_a_path_that_was_written_from_another_output_folder_still_leads_there(compile_text, tmp_path):
    lab = compile_text(
        "isolated: false\nbuilds: {a: {image: client, mounts: [../data:/data]}}",
        {"data/a": ""},
        output=tmp_path / "out",
    )
    assert compose_in(lab)["services"]["a"]["volumes"] == ["../data:/data"]


def test_a_path_that_a_post_script_writes_stays_in_the_output(compile_text):
    lab = compile_text("""
        isolated: false
        auto: {post: "fs.write_text('made.env', 'A=1')"}
        builds: {a: {image: client, env_file: made.env, mounts: [./a/contents:/own]}}
    """)
    entry = compose_in(lab)["services"]["a"]
    assert (entry["env_file"], entry["volumes"]) == ("made.env", ["./a/contents:/own"])


@pytest.mark.parametrize(
    "value", ["word", "''", "!reset ", "[[a], {b: c}, ~]", "{a: [b]}", "[{source: [a]}]"]
)
def test_no_value_of_any_key_is_an_internal_error(write_lab, value):
    refused = 0
    for key in (*SERVICE_KEYS, "volumes", "build"):
        for keys in (f"{key}: {value}", f"networks: [default], compose: {{{key}: {value}}}"):
            try:
                validate(write_lab(f"isolated: true\nbuilds: {{a: {{image: client, {keys}}}}}"))
            except LabError as failure:
                refused += 1
                assert all(problem.pos for problem in failure.problems), (keys, str(failure))
    assert refused or value == "!reset "


@pytest.mark.parametrize(
    "keys",
    [
        "command: [named, -g]",
        "cap_add: [SYS_TIME]",
        "user: bind",
        "environment: {A: b}",
        "hostname: mine, container_name: my-ns",
        "networks: {app_net: {aliases: [dns]}}, ports: ['127.0.0.1:5300:53/udp']",
        "profiles: [extra], healthcheck: {disable: true}",
    ],
)
def test_a_key_means_the_same_beside_dnsbs_as_under_compose(compile_text, keys):
    def output(written):
        compiled = compile_text(
            f"builds: {{ns: {{image: bind, behavior: a.test master www A 192.0.2.1, {written}}}}}"
        )
        return compiled.output.files, compiled.containers["ns"]._replace(service=None)

    assert output(keys) == output(f"compose: {{{keys}}}")


@pytest.mark.parametrize(
    "keys",
    [
        "",
        "container_name: !reset ",
        "healthcheck: !reset ",
        "healthcheck: {test: [NONE]}",
        "healthcheck: {interval: 5s}",
        "compose: {image: other, container_name: mine}",
        "compose: {volumes: !override ['/srv:/srv:ro']}",
        "compose: {volumes: ['/srv:/usr/local/etc']}",
        "networks: [side]",
        "networks: !override [side]",
        "network_mode: 'service:pc'",
        "depends_on: {pc: {condition: service_completed_successfully}}",
        "link: {delay: 5ms}, ports: ['5300:53'], profiles: [extra]",
    ],
)
def test_each_spec_says_what_its_entry_asks_for(compile_text, keys):
    compiled = compile_text(
        f"networks: {{side: {{}}}}\nbuilds: {{pc: {{image: client}}, ns: {{image: bind, {keys}}}}}"
    )
    entries = yaml.safe_load(compiled.output.files["docker-compose.yml"].data)["services"]
    for name, spec in compiled.containers.items():
        entry = entries[name]
        waits = {other: how["condition"] for other, how in entry["depends_on"].items()}
        sources = [volume.partition(":")[0] for volume in entry.get("volumes", ())]
        assert (spec.name, spec.image) == (entry.get("container_name", ""), entry["image"])
        assert spec.has_healthcheck == (entry.get("healthcheck", {}).get("test", ["NONE"]) != ["NONE"])
        assert list(spec.networks) == [f"demo_{network}" for network in entry.get("networks", ())]
        assert [mount.path for mount in (*spec.project_mounts, *spec.user_mounts)] == sources
        assert spec.waits == {other: how for other, how in waits.items() if other in compiled.containers}
        assert (len(spec.ports), list(spec.profiles)) == (
            len(entry.get("ports", ())),
            entry.get("profiles", []),
        )
        assert [f"service:{other}" for other in spec.shares_with] == [
            *filter(None, [entry.get("network_mode")])
        ]


def test_a_volume_under_compose_is_seen_as_a_mount(compile_text, tmp_path):
    (tmp_path / "bind").mkdir()
    (tmp_path / "bind/named.conf").write_text("options {};")
    compiled = compile_text("builds: {ns: {image: bind, compose: {volumes: ['./bind:/etc/bind']}}}")
    assert "'/etc/bind/named.conf' is mounted without being copied" in compiled.warnings[0].message


def test_a_change_to_a_top_level_volume_changes_the_services_that_mount_it(compile_text):
    lab = "builds: {a: {image: client, volumes: ['data:/data']}, b: {image: client}}\nvolumes: {data: %s}"
    before, after = (compile_text(lab % volume).containers for volume in ("", "{name: other}"))
    assert [before[name].config_hash == after[name].config_hash for name in "ab"] == [False, True]
