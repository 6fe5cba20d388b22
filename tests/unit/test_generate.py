import os
import subprocess
from unittest.mock import ANY

import pytest

from dnsb.targets.compose.generate.entries import patient, steady
from tests.unit.projects import compose_in


def entry(compiled, name="a"):
    return compose_in(compiled)["services"][name]


def mounted(compiled, path, name="a"):
    """The generated file that the service sees at `path`."""
    mounts = [volume.split(":")[:2] for volume in entry(compiled, name)["volumes"] if volume.startswith("./")]
    source, target = max((m for m in mounts if f"{path}/".startswith(f"{m[1]}/")), key=lambda m: len(m[1]))
    return compiled.output.files[source[2:] + path[len(target) :]]


def test_what_every_service_gets(compile_text):
    lab = compile_text("name: My.Lab\nbuilds: {a: {image: bind}, b: {image: client, cap_add: [NET_RAW]}}")
    a, b = entry(lab), entry(lab, "b")
    assert (a["container_name"], a["hostname"], a["cap_add"]) == ("My.Lab-a", "a", ["NET_ADMIN"])
    assert a["networks"] == {"app_net": {"ipv4_address": "10.88.0.3"}}
    assert "dig" in a["healthcheck"]["test"][1]
    assert b["cap_add"] == ["NET_RAW"]
    assert lab.output.files[".env"].data == b"COMPOSE_PROJECT_NAME=my-lab\n"
    assert lab.output.files[".gitignore"].data == b"*\n"


def test_files_and_their_modes(compile_text):
    lab = compile_text('builds: {a: {image: client, files: {/run.sh: "#!/bin/sh\\r\\n", /etc//motd: hi}}}')
    assert mounted(lab, "/run.sh")[:2] == (b"#!/bin/sh\n", 0o755)
    assert mounted(lab, "/etc/motd")[:2] == (b"hi", 0o644)


def test_relative_and_resource_sources_are_copied_with_their_modes(write_lab, compile_text):
    write_lab("", {"site/secret": "s", "site/.git/HEAD": "", "one.conf": "1"})
    os.chmod("site/secret", 0o600)
    os.mkdir("site/empty")
    volumes = "[./site:/srv, one.conf:/one, 'resource:/includes/base.yml:/base', './site:/data:rw']"
    lab = compile_text(f"builds: {{a: {{image: client, volumes: {volumes}}}}}")
    assert mounted(lab, "/srv/secret")[:2] == (b"s", 0o600)
    assert mounted(lab, "/one").data == b"1"
    assert b"images:" in mounted(lab, "/base").data
    assert "a/contents/_mounts/srv/empty/" in lab.output.files
    assert not any(".git/" in path for path in lab.output.files)
    assert {"./a/contents/_mounts/srv:/srv:ro,z", "./a/contents/_mounts/data:/data:rw,z"} < set(
        entry(lab)["volumes"]
    )


def test_other_volumes_pass_through(compile_text):
    lab = compile_text(
        """
        volumes: {kept: {external: yes}}
        isolated: false
        builds:
          a:
            image: client
            volumes:
              - /host:/a:ro
              - data:/b
              - kept:/c
              - ${origin}./as/written:/d
              - /anonymous
              - {type: bind, source: ./x, target: /e, read_only: yes}
            mounts: [./live:/f]
    """,
        {"x/a": ""},
    )
    assert entry(lab)["volumes"] == [
        "/host:/a:ro",
        "data:/b",
        "kept:/c",
        "./as/written:/d",
        "/anonymous",
        {"type": "bind", "source": "../../x", "target": "/e", "read_only": True},
        "../../live:/f",
    ]
    assert compose_in(lab)["volumes"] == {
        "data": {"labels": {"dnsb.lab": "demo"}},
        "kept": {"external": True},
    }
    assert not any(path.startswith("a/") for path in lab.output.files)


def test_a_mount_inside_a_read_only_folder_gets_a_mount_point(compile_text, tmp_path):
    volumes = f"['{tmp_path}/keys:/usr/local/etc/keys', 'logs:/usr/local/etc/logs']"
    lab = compile_text(f"builds: {{a: {{image: bind, volumes: {volumes}}}}}", {"keys": "k"})
    assert {"a/contents/keys", "a/contents/logs/"} < set(lab.output.files)


def test_the_users_file_replaces_a_generated_one(compile_text):
    lab = compile_text(
        "builds: {a: {image: bind, ref: std:recursor, files: {/usr/local/etc/root.hints: mine}}}"
    )
    assert mounted(lab, "/usr/local/etc/root.hints").data == b"mine"
    assert len(entry(lab)["volumes"]) == 1


def test_compose_keys_are_merged_with_the_generated_ones(compile_text):
    lab = compile_text("""
        x-note: {a: 1}
        networks: {back: {internal: yes}, app_net: {driver_opts: {mtu: 1400}}}
        configs: {c: {content: 1}}
        secrets: {s: {file: /s}}
        builds:
          a: {image: bind, networks: [back], labels: [mine=1], depends_on: [b, c], healthcheck: {retries: 9}}
          b: {image: client}
          c: {image: client, healthcheck: {test: "true"}}
    """)
    compose, a = compose_in(lab), entry(lab)
    assert a["networks"] == {"app_net": {"ipv4_address": "10.88.0.3"}, "back": {}}
    assert (a["labels"]["mine"], a["labels"]["dnsb.service"]) == ("1", "a")
    assert [a["depends_on"][name]["condition"] for name in "bc"] == ["service_started", "service_healthy"]
    assert (a["healthcheck"]["retries"], a["healthcheck"]["interval"]) == (9, "1s")
    assert compose["networks"]["back"] == {
        "internal": True,
        "labels": {"dnsb.lab": "demo", "dnsb.config": ANY},
    }
    assert {"ipam", "driver_opts"} < set(compose["networks"]["app_net"])
    assert (compose["x-note"], compose["configs"], compose["secrets"]) == (
        {"a": 1},
        {"c": {"content": "1"}},
        {"s": {"file": "/s"}},
    )


def test_start_order_has_no_cycle_and_skips_a_disabled_healthcheck(compile_text):
    lab = compile_text("""
        builds:
          recursor: {image: unbound, ref: "std:recursor", behavior: . hint root}
          root:
            image: bind
            behavior: . master a A 192.0.2.1
            resolver: recursor
            healthcheck: {disable: true}
    """)
    assert entry(lab, "recursor")["depends_on"]["root"] == {"condition": "service_started"}
    assert "recursor" not in entry(lab, "root")["depends_on"]


@pytest.mark.parametrize("form", [steady, lambda probe, marks: patient(probe, 0, marks)])
@pytest.mark.parametrize(
    ("probe", "ready_before", "passes"), [("true", 0, True), ("false", 0, False), ("false", 1, False)]
)
def test_the_healthcheck_reports_the_probe_and_rests_only_once_it_has_passed(
    tmp_path, form, probe, ready_before, passes
):
    mark = tmp_path / "mark-ready"
    if ready_before:
        mark.touch()
    script = f"sleep() {{ echo rested; }}; {form(probe, f'{tmp_path}/mark')}"
    result = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    assert (result.returncode == 0, mark.exists()) == (passes, passes)
    assert ("rested" in result.stdout) == ready_before


def test_only_the_first_probe_waits_for_the_server(tmp_path):
    probe = "echo >>tries; [ $(wc -l <tries) = 3 ]"
    argv = ["sh", "-c", f"sleep() {{ :; }}; {patient(probe, 60, 'mark')}"]
    assert [subprocess.run(argv, cwd=tmp_path).returncode for _ in range(2)] == [0, 1]
    assert (tmp_path / "tries").read_text() == "\n" * 4


def test_only_a_healthcheck_that_the_user_adjusts_has_a_start_period(compile_text):
    lab = compile_text("builds: {a: {image: bind}, b: {image: bind, healthcheck: {test: 'true'}}}")
    assert [entry(lab, name)["healthcheck"].get("start_period") for name in "ab"] == [None, "60s"]
