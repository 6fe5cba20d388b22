"""What setup, modify, restrict and post scripts see and do."""

from pathlib import Path

import pytest

import dnsb
from dnsb.core.values import to_plain
from tests.unit.projects import compose_in


def test_include_setup_images_modify_and_restrict_in_one_lab(compile_text):
    lab = compile_text(
        """
        include:
          - resource:/includes/base.yml
          - ./custom.yml
        images:
          bind:
            ref: "bind:9.18.0"
          unbound:
            software: unbound
            version: "1.19.0"
            from: "debian:12"
        builds:
          recursor:
            image: bind
            ref: std:recursor
            behavior: . hint root
            address: 10.88.0.2
          root:
            image: unbound
            files:
              /note: server 127.0.0.1@53 ${services.recursor.image.version}
        auto:
          setup: |
            for i in range(3):
              config['builds'][f'service-{i}'] = {'image': 'client', 'cap_add': ['NET_RAW']}
          modify: |
            for svc_name, svc_config in config['builds'].items():
              svc_config['cap_add'] = ['NET_ADMIN']
          restrict: |
            errors = []
            for svc_name, svc_config in config['builds'].items():
              if not svc_config.get('image'):
                errors.append(f"Service {svc_name} missing image")
            result = "ERROR: " + "; ".join(errors) if errors else "PASS"
        """,
        {"custom.yml": "name: overridden\nbuilds: {root: {behavior: . master a A 192.0.2.1}}"},
    )
    services = lab.lab.services
    assert lab.lab.name == "demo"
    assert {name: service.ip[8:] for name, service in services.items()} == {
        "root": "3",
        "recursor": "2",
        "service-0": "4",
        "service-1": "5",
        "service-2": "6",
    }
    assert (services["root"].image.version, services["root"].image.base) == ("1.19.0", "debian:12")
    assert services["root"].config["files"]["/note"] == "server 127.0.0.1@53 9.18.0"
    assert all(compose_in(lab)["services"][name]["cap_add"] == ["NET_ADMIN"] for name in services)


def test_a_services_scripts_see_that_service_after_the_labs_scripts(compile_text):
    lab = compile_text("""
        auto:
          setup:
            - "config['builds']['a']['vars'] = {'order': ['lab']}"
            - {content: "config['builds']['a']['vars']['order'].append(str(service_name))", type: python}
        builds:
          a:
            image: client
            auto:
              setup: config['vars']['order'].append(service_name)
    """)
    assert lab.lab.doc["builds"]["a"]["vars"]["order"] == ["lab", "None", "a"]


def test_setup_may_write_the_whole_lab(write_lab):
    script = "config.update(name='made', inet='10.1.0.0/24'); config['builds']['a'] = {'image': 'client'}"
    write_lab("", {"bare.yml": f'auto: {{setup: "{script}"}}'})
    assert dnsb.build("bare.yml").name == "made"


def test_modify_sees_the_resolved_lab_and_inherited_scripts_run_for_each_service(compile_text):
    builds = compile_text("""
        builds:
          base:
            build: false
            image: client
            hostname: h-${name}
            auto:
              modify: |
                seen = f"{service_name} {config['address']} {config['hostname']} {'ref' in config}"
                config["labels"] = {"seen": seen}
          a: {ref: base, count: 2}
    """).lab.doc["builds"]
    assert [config["labels"]["seen"] for config in builds.values()] == [
        "a-1 10.88.0.3 h-a-1 False",
        "a-2 10.88.0.4 h-a-2 False",
    ]


def test_what_modify_adds_gets_an_address_and_a_place_in_the_topology(compile_text):
    lab = compile_text("""
        builds:
          a: {image: client, resolver: dns, command: "echo $${ip} ${ip}"}
        auto:
          modify: |
            builds = config["builds"]
            builds["copy"] = dict(builds["a"], command="echo ${ip}")
            builds["dns"] = {"image": "bind"}
    """)
    assert {name: service.ip for name, service in lab.lab.services.items()} == {
        "a": "10.88.0.3",
        "copy": "10.88.0.4",
        "dns": "10.88.0.5",
    }
    assert [(edge.kind, edge.source) for edge in lab.resolved.edges] == [
        ("resolver", "a"),
        ("resolver", "copy"),
    ]
    assert [lab.lab.doc["builds"][name]["command"] for name in ("a", "copy")] == [
        "echo ${ip} 10.88.0.3",
        "echo 10.88.0.4",
    ]


def test_variables_follow_an_address_that_modify_changes(compile_text):
    lab = compile_text("""
        builds:
          a: {image: client, command: "ping ${services.b.ip}"}
          b: {image: client}
        auto:
          modify: config["builds"]["b"]["address"] = "10.88.0.99"
    """)
    assert lab.lab.doc["builds"]["a"]["command"] == "ping 10.88.0.99"


def test_restrict_passes_on_true_and_cannot_change_the_lab(compile_text):
    lab = compile_text("""
        builds: {a: {image: client}}
        auto:
          restrict:
            - config["builds"].clear(); result = True
            - result = "PASS" if config["builds"] else "it was changed"
    """)
    assert list(to_plain(lab.lab.doc["builds"])) == ["a"]


def test_a_failing_restrict_writes_nothing(write_lab, tmp_path):
    lab = write_lab("builds: {a: {image: client}}\nauto: {restrict: \"result = 'no clients'\"}")
    with pytest.raises(dnsb.LabError, match="no clients"):
        dnsb.build(lab)
    assert list(tmp_path.iterdir()) == [lab]


def test_post_runs_after_writing_and_may_edit_a_generated_file(write_lab, cli):
    text = """
        builds: {a: {image: client, hostname: one}}
        auto:
          post: |
            path = f"{output_dir}/docker-compose.yml"
            fs.write_text(path, fs.read_text(path) + "# signed\\n")
    """
    compose = Path("output/demo/docker-compose.yml")
    lab = write_lab(text)
    assert cli("validate", lab)[0] == 0
    assert not compose.exists()
    assert cli(lab)[0] == 0
    assert "up to date" in cli("plan", lab)[1]
    assert "up to date" in cli(lab)[1]
    status, _, said = cli(write_lab(text.replace("one", "two")))
    assert (status, said) == (0, "")
    assert compose.read_text().count("# signed") == 1
    assert "hostname: two" in compose.read_text()


def test_a_failed_post_script_is_run_again(write_lab, cli):
    lab = write_lab("builds: {a: {image: client}}\nauto: {post: \"raise ValueError('late')\"}")
    for _ in range(2):
        status, _, said = cli(lab)
        assert status == 1
        assert "late" in said
