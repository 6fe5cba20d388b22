"""DNSB's ways to write a lab."""

import pytest

from dnsb import LabError
from dnsb.builder import build_lab
from dnsb.console import printing
from dnsb.core.paths import RESOURCES
from tests.unit.dns_labs import content, records
from tests.unit.projects import compose_in
from tests.unit.test_images import dockerfile

SLD = "resource:/includes/sld.yml"
STD_AUTH = "resource:/includes/std-auth.yml"


def one_image(entry, top=""):
    return f"{top}\nimages: {{x: {entry}}}\nbuilds: {{a: {{image: x}}}}"


def test_file_is_a_local_path_everywhere(compile_text, tmp_path):
    text = f"""
        include: file:more.yml
        builds:
          a:
            image: client
            volumes: ["file:motd:/copied", "file://{tmp_path}/motd:/whole:ro", "file:/named"]
            mounts: ["file:./motd:/mounted"]
            files: {{/read: "${{read.file:{tmp_path}/motd}} ${{read ./gone::${{read motd}}}}"}}
    """
    files = {"motd": "hello", "more.yml": "builds: {b: {image: 'file:./tool'}}", "tool/Dockerfile": "FROM b"}
    compiled = compile_text(text, files)
    assert content(compiled, "a", "_mounts/copied") == "hello"
    assert content(compiled, "a", "_mounts/read") == "hello hello"
    volumes = compose_in(compiled)["services"]["a"]["volumes"]
    assert {f"{tmp_path}/motd:/whole:ro", "../../motd:/mounted", "file:/named"} <= set(volumes)
    assert dockerfile(compiled, "b") == "FROM b"


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("./a.conf?name=trusted#acl:/etc/x.conf:ro", "./a.conf:/etc/x.conf?name=trusted#acl:ro"),
        ("file:a.conf#logging:/etc/x.conf", "./a.conf:/etc/x.conf#logging"),
        ("./b#real:/etc/x.conf", "./b#real:/etc/x.conf"),
    ],
)
def test_a_section_after_the_source_is_the_targets(compile_text, written, meant):
    lab = compile_text(
        f"builds: {{a: {{image: client, volumes: ['{written}']}}}}", {"a.conf": "", "b#real": ""}
    ).lab
    assert lab.services["a"].config["volumes"] == [meant]


def test_a_relative_file_starts_where_dnsbs_images_do(compile_text):
    compiled = compile_text(
        "isolated: false\nbuilds: {a: {image: client, files: {a.txt: one, ./keys/b: two}}}"
    )
    assert set(compiled.containers["a"].files) == {"/usr/local/etc/a.txt", "/usr/local/etc/keys/b"}


@pytest.mark.parametrize(
    ("name", "plain", "compat"),
    [
        *((f"{prefix}-dnslib", "dnslib:pip", "dnslib:pip") for prefix in ("pip", "pip3", "py", "py3")),
        ("dnslib==0.9.24:pip3", "dnslib==0.9.24:pip", "dnslib==0.9.24:pip"),
        ("python3-dnslib", "python3-dnslib", "dnslib:pip"),
        *((name, name, name) for name in ("python3-dev", "py-cpuinfo", "python3-yaml:apt", "ruby-json:apt")),
    ],
)
def test_a_prefix_chooses_the_installer(compile_text, name, plain, compat):
    for top, expected in (("", plain), ("compat: DNSB", compat)):
        compiled = compile_text(one_image(f"{{ref: client, util: ['{name}']}}", top))
        assert compiled.lab.services["a"].image.util == (expected,)


@pytest.mark.parametrize(
    ("name", "installer"),
    [("node-ws", "npm"), ("ruby-json", "gem"), ("rust-all", "cargo"), ("golang-go", "go")],
)
def test_a_languages_prefix_is_debians_but_under_compat(compile_text, name, installer):
    entry = f"{{ref: client, util: [{name}]}}"
    assert compile_text(one_image(entry)).lab.services["a"].image.util == (name,)
    with pytest.raises(
        LabError, match=f"lab.yml:2:34: error: dnsb does not install packages with {installer}"
    ):
        compile_text(one_image(entry, "compat: DNSB"))


def test_each_installer_gets_its_own_packages(compile_text):
    text = dockerfile(
        compile_text(one_image("{ref: client, util: [py-six, 'jq:apt', 'https://files.invalid/a.deb']}"))
    )
    assert "curl -fsSL -o /tmp/dnsb-3.deb https://files.invalid/a.deb " in text
    assert "--no-install-recommends tcpdump jq /tmp/dnsb-3.deb " in text
    assert "pip install --no-cache-dir six " in text


def test_compat_gives_an_exact_version_the_tools_of_dnsbs_image(compile_text):
    text = dockerfile(compile_text(one_image("{ref: 'python:3.12.0'}", "compat: DNSB")))
    assert text.startswith("FROM python:3.12-slim\n")
    assert " tcpdump " in text
    assert "pip install --no-cache-dir dnslib scapy " in text
    assert text.endswith("\nWORKDIR /usr/local/etc\n")
    series = [dockerfile(compile_text(one_image("{ref: bind}", top))) for top in ("", "compat: DNSB")]
    assert series[0] == series[1]


def test_automatic_and_npm_mirrors_change_nothing(compile_text):
    mirrors = [
        "",
        "mirror: {apt: auto, pip_index: auto, npm_registry: 'https://npm.invalid', registry: auto}",
    ]
    assert len({dockerfile(compile_text(one_image("{ref: python}", top))) for top in mirrors}) == 1


@pytest.mark.parametrize(
    ("ref", "plain", "compat"),
    [
        ("bind:9.9.5", "ubuntu:14.04", "ubuntu:14.04"),
        ("bind:9.11.4", "ubuntu:16.04", "ubuntu:16.04"),
        ("bind:9.11.26", "debian:12", "ubuntu:18.04"),
        ("bind:9.11.27", "debian:12", "ubuntu:20.04"),
        ("bind:9.14.0", "debian:12", "ubuntu:18.04"),
        ("bind:9.18.0", "debian:12", "debian:12"),
        ("unbound:1.8.3", "ubuntu:16.04", "ubuntu:16.04"),
        ("unbound:1.13.1", "debian:12", "ubuntu:18.04"),
        ("pdns_recursor:4.4.8", "ubuntu:20.04", "ubuntu:20.04"),
        ("pdns_recursor:4.9.1", "debian:12", "debian:12"),
    ],
)
def test_an_old_release_is_compiled_on_a_base_of_its_time(compile_text, ref, plain, compat):
    for top, base in (("", plain), ("compat: DNSB", compat)):
        assert f"FROM {base} AS build" in dockerfile(compile_text(one_image(f"{{ref: '{ref}'}}", top)))


def test_a_compiled_bind_gets_what_its_release_needs(compile_text):
    old, new = (dockerfile(compile_text(one_image(f"{{ref: 'bind:{v}'}}"))) for v in ("9.11.4", "9.18.0"))
    assert "bind-9.11.4.tar.gz" in old
    assert "libuv1" not in old
    assert "libnghttp2-dev" in new
    assert "--disable-doh" not in new


@pytest.mark.parametrize(
    ("image", "software"),
    [
        ("internetsystemsconsortium/bind9:9.18", "bind"),
        ("labs/isc-bind", "bind"),
        ("labs/named:9", "bind"),
        ("labs/unnamed", None),
        ("mvance/unbound:1.19.0", "unbound"),
        ("powerdns/pdns-recursor-50", "pdns_recursor"),
        ("dnsdev/powerdns_recursor", "pdns_recursor"),
        ("powerdns/pdns-auth-48", "pdns"),
        ("cznic/knot:3.3", "knot"),
        ("cznic/knot-resolver:v5.7.4", "knot_resolver"),
        ("labs/knotresolver:5", "knot_resolver"),
        ("labs/kresd:5.6", "knot_resolver"),
        ("cznic/knot-resolver:6", None),
    ],
)
def test_a_registry_images_name_gives_its_software(compile_text, image, software):
    assert compile_text(f"builds: {{a: {{image: '{image}'}}}}").lab.services["a"].image.software == software


def test_pdns_auth_is_pdns(compile_text):
    compiled = compile_text("""
        images: {one: {ref: "pdns_auth:4.9"}, two: {software: pdns_auth}}
        builds:
          a: {image: one}
          b: {image: two}
          c: {image: "pdns_auth:4.9"}
          d: {image: pdns_auth}
          e: {ref: "pdns_auth:auth"}
    """)
    found = [(service.software, service.image.version) for service in compiled.lab.services.values()]
    assert found == [("pdns", version) for version in ("4.9", "4.7", "4.9", "4.7", "4.7")]


@pytest.mark.parametrize("top", ["", "compat: DNSB"])
@pytest.mark.parametrize("entry", ["{ref: unbound}", "{software: unbound}"])
def test_an_image_entry_of_sld_swaps_its_service(compile_text, top, entry):
    services = compile_text(f"""
        {top}
        include: {SLD}
        images: {{recursor: {entry}, bind: {{ref: "bind:9.20"}}}}
        builds: {{more: {{image: sld}}}}
    """).lab.services
    assert {name: (one.software, one.image.version) for name, one in services.items()} == {
        "recursor": ("unbound", "1.17"),
        **dict.fromkeys(("root", "tld", "sld", "more"), ("bind", "9.20")),
    }


def test_shipped_entries_leave_an_older_lab_as_it_was(compile_text):
    text = f"include: [{SLD}, {STD_AUTH}]\nbuilds: {{mine: {{image: root}}}}"
    compiled = compile_text(text, {"root/Dockerfile": "FROM mine"})
    assert {name: (one.ip[-1], one.config["image"]) for name, one in compiled.lab.services.items()} == {
        **{
            name: (str(n), "bind") for n, name in enumerate(("recursor", "root", "tld", "sld", "std-auth"), 3)
        },
        "mine": ("8", "root"),
    }
    assert dockerfile(compiled, "mine") == "FROM mine"


@pytest.mark.parametrize("top", ["compat: DNSB\ninclude: [", "include: [compat.yml, "])
def test_compat_gives_std_auth_dnsbs_services_and_addresses(compile_text, top):
    text = f"""{top}{SLD}, {STD_AUTH}]
images: {{def-auth: {{ref: nsd}}}}
builds:
  servers: {{behavior: "servers.net master extra A ${{srv.net.ip}}"}}
  client: {{image: client}}
"""
    compiled = compile_text(text, {"compat.yml": "compat: DNSB"})
    services = compiled.lab.services
    assert {name: one.ip for name, one in services.items()} == {
        name: f"10.88.0.{number}"
        for number, name in enumerate(("net", "servers", "recursor", "root", "tld", "sld", "client"), 3)
    }
    assert services["net"].software == services["servers"].software == "nsd"
    served = records(compiled, "servers", "servers.net", "A")
    assert {"extra.servers.net. 3600 A 10.88.0.3", "client.servers.net. 3600 A 10.88.0.9"} <= set(served)
    assert any(line.startswith("net. ") for line in records(compiled, "root", "root", "NS"))
    assert any(line.startswith("servers.net. ") for line in records(compiled, "net", "net", "NS"))


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("inet", "10.88.0.0/24"),
        ("network", "10.88.0.0/24"),
        ("proj.network", "10.88.0.0/24"),
        ("mirror.apt", "apt.invalid"),
        ("r", "10.88.0.3"),
        ("srv.r.rsrvip", "10.88.0.4"),
        ("img.stack", "bind"),
        ("reference", "std:auth"),
        ("caps.0", "SYS_TIME"),
        ("s.a.cap.0", "SYS_TIME"),
        ("vols.0", "data:/data"),
        ("srv.r.env.MODE", "fast"),
        ("inet:none", "none"),
    ],
)
def test_dnsbs_aliases_and_top_level_keys_are_variables(compile_text, path, value):
    compiled = compile_text(f"""
        mirror: {{apt: apt.invalid}}
        builds:
          a:
            image: bind
            ref: std:auth
            cap_add: [SYS_TIME]
            volumes: ["data:/data"]
            vars: {{x: "${{{path}}}"}}
          r: {{image: client, environment: {{MODE: fast}}}}
    """)
    assert compiled.lab.services["a"].config["vars"]["x"] == value


def test_the_settings_of_dnsbs_signer_are_dropped(compile_text):
    text = "util_mode: host\nutil_image: x\nutil_auto_install: false\nbuilds: {a: {image: client}}"
    assert compile_text(text).warnings == []


def test_plugins_named_in_the_environment_get_a_warning(compile_text, monkeypatch):
    monkeypatch.setenv("DNSB_PLUGINS", "mine:Plugin")
    (warning,) = compile_text("builds: {a: {image: client}}").warnings
    assert "DNSB_PLUGINS does nothing" in warning.message


def test_a_lab_without_services_builds(write_lab):
    built = build_lab(write_lab("builds: {}"))
    assert (built.project / "docker-compose.yml").exists()
    assert [warning.message for warning in built.warnings] == ["the lab has no services"]


def test_the_shipped_base_configs_hold_only_comments():
    marks = {"bind": "//", "recursor.conf": "//", "unbound": "#", "pdns": "#", "kresd": "--"}
    files = [path for path in (RESOURCES / "configs").rglob("*") if path.is_file()]
    assert len(files) == 9
    for path in files:
        (mark,) = [mark for start, mark in marks.items() if path.name.startswith(start)]
        assert all(line.startswith(mark) for line in path.read_text().splitlines())


def test_the_log_flags_stand_before_the_command(write_lab, cli, monkeypatch, tmp_path):
    monkeypatch.setattr(printing, "_LOGS", [])
    status, _, said = cli("-f", "run.log", "--log-levels=sub=DEBUG", "validate", write_lab("builds: {a: {}}"))
    assert status == 1
    assert "dnsb has no log levels" in said
    assert "'a' has no image" in said
    assert (tmp_path / "run.log").read_text() == said
