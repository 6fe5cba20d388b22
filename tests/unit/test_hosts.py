"""What `package_cache` and `systemd` put into the output, and the hints that lead to them."""

import pytest

from dnsb.images.agents.hints import with_hints
from tests.unit.projects import compose_in

NODES = "builds: {pc: {image: client}, ns: {image: bind}, other: {image: 'nginx:1.27'}}\n"
CACHED = f"isolated: true\npackage_cache: true\n{NODES}"
APT = "/etc/apt/apt.conf.d/01dnsb"


def text(compiled, service, path):
    return compiled.containers[service].files[path].data.decode()


def remaps(compiled):
    settings = text(compiled, "package-cache", "/etc/package-cache/acng.conf")
    return [line.split()[1] for line in settings.splitlines() if line.startswith("Remap-")]


def test_only_the_cache_has_a_way_out(compile_text):
    compose = compose_in(compile_text(CACHED))
    outside = [name for name, network in compose["networks"].items() if not network.get("internal")]
    on_it = [name for name, entry in compose["services"].items() if outside[0] in entry.get("networks", ())]
    assert (outside, on_it) == (["dnsb_way_out"], ["package-cache"])
    cache = compose["services"]["package-cache"]
    assert (cache["cap_drop"], cache["cap_add"], cache["sysctls"]) == (
        ["ALL"],
        [],
        {"net.ipv4.ip_forward": "0"},
    )


def test_offline_nothing_has(compile_text):
    compiled = compile_text(
        CACHED.replace("cache: true", "cache: offline") + "package_sources: https://a.test\n"
    )
    assert list(compose_in(compiled)["networks"]) == ["app_net"]
    assert "PassThroughPattern: ^()$" in text(compiled, "package-cache", "/etc/package-cache/acng.conf")
    assert 'Check-Valid-Until "false"' in text(compiled, "pc", APT)


def test_the_cache_moves_no_address_and_every_node_waits_for_it(compile_text):
    before, compiled = compile_text(NODES).lab, compile_text(CACHED)
    for name, service in before.services.items():
        assert compiled.lab.services[name].rip == service.rip
        assert "package-cache" in compiled.containers[name].after
        assert 'Proxy::deb.debian.org "http://10.88.0.6:3142"' in text(compiled, name, APT)


def test_a_glob_passes_over_the_cache(compile_text):
    lab = compile_text(CACHED).lab
    assert [service.name for service in lab.select(["p*"])] == ["pc"]
    assert [service.name for service in lab.select(["package-cache"])] == ["package-cache"]


def test_a_mirror_takes_the_place_of_debians_hosts(compile_text):
    lab = """
        package_cache: yes
        mirror: {apt: m.test}
        package_sources: [http://b.test/x/]
        builds: {a: {image: client}}
    """
    assert remaps(compile_text(lab)) == [
        "http://b.test/x/",
        "http://m.test/debian/",
        "http://m.test/debian-security/",
    ]


def test_the_shared_volume_is_not_the_labs(compile_text):
    compiled = compile_text(CACHED)
    assert compose_in(compiled)["volumes"]["dnsb-package-cache"]["name"] == "dnsb-package-cache"
    assert compiled.output.wanted.volumes == []


@pytest.mark.parametrize(
    ("isolated", "keys", "options"),
    [
        ("true", "", ["timeout:1", "attempts:2"]),
        ("false", "", None),
        ("true", ", dns: [10.0.0.2]", None),
        ("true", ", dns_opt: [rotate]", ["rotate"]),
        ("true", ", resolver: b", None),
    ],
)
def test_an_isolated_node_soon_gives_up_on_an_outside_name(compile_text, isolated, keys, options):
    builds = f"{{a: {{image: salt, ref: std:masterless{keys}}}, b: {{image: unbound, ref: std:recursor}}}}"
    services = compose_in(compile_text(f"isolated: {isolated}\nbuilds: {builds}"))["services"]
    assert (services["a"].get("dns_opt"), services["b"].get("dns_opt")) == (options, None)


def test_systemd_takes_two_capabilities_unless_the_engine_gives_cgroups(compile_text):
    lab = """
        builds:
          a: {image: client, systemd: true, environment: [A=b], cap_add: [NET_RAW], privileged: false}
          b: {image: client, systemd: true, security_opt: [writable-cgroups=true]}
    """
    a, b = (compose_in(compile_text(lab))["services"][name] for name in "ab")
    assert (a["cap_add"], b["cap_add"]) == (["SYS_ADMIN", "SYS_PTRACE", "NET_RAW"], ["NET_ADMIN"])
    assert b["security_opt"] == ["writable-cgroups=true"]
    assert a["environment"] == {"container": "docker", "A": "b"}
    assert "init" not in a


def test_a_servers_command_becomes_a_unit(compile_text):
    compiled = compile_text("builds: {a: {image: bind}, b: {image: bind, systemd: true}}")
    words = " ".join(f'"{word}"' for word in compiled.containers["a"].command)
    assert f"ExecStart={words}\n" in text(
        compiled, "b", "/usr/local/share/dnsb/files/usr/lib/systemd/system/bind.service"
    )
    assert compiled.containers["a"].recipe != compiled.containers["b"].recipe


@pytest.mark.parametrize(
    ("keys", "mounted"),
    [
        ("", False),
        ("entrypoint: [sleep, '9']", True),
        ("user: nobody", True),
        ("read_only: true", True),
        ("volumes: ['./mine:/etc/resolv.conf']", False),
        ("volumes: ['./mine:/etc/resolv.conf:ro']", True),
    ],
)
def test_a_file_is_copied_into_place_only_where_the_start_script_can_do_it(compile_text, keys, mounted):
    lab = f"""
        domain: lab.test
        builds:
          dns: {{image: bind}}
          solo: {{image: salt, ref: std:masterless, resolver: dns, {keys}}}
    """
    volumes = compose_in(compile_text(lab, {"mine": "nameserver 10.88.0.3\n"}))["services"]["solo"]["volumes"]
    assert any(":/etc/resolv.conf:" in volume for volume in volumes) == mounted


def test_a_client_that_ends_is_still_a_job(compile_text):
    lab = "package_cache: true\nbuilds: {job: {image: client, command: 'true', files: {/etc/hosts: ''}}}"
    assert not {"healthcheck", "entrypoint"} & set(compose_in(compile_text(lab))["services"]["job"])


@pytest.mark.parametrize(
    ("cache", "systemd", "said", "hint"),
    [
        (
            "false",
            "false",
            "E: Unable to locate package x\nService[x] failed",
            "'package_cache: true' at the top",
        ),
        ("offline", "true", "503 Unable to download in offline mode", "run once with 'package_cache: true'"),
        ("true", "true", "dnsb: apt.a.test is outside this isolated lab", "refused apt.a.test"),
        (
            "true",
            "true",
            "E: Failed to fetch http://a.test/b/Release  403  Forbidden",
            "refused http://a.test/b",
        ),
        ("true", "false", 'sysctl: permission denied on key "net.core.somaxconn"', "'systemd: true'"),
        ("true", "true", "Failed to start tmp.mount: Unit tmp.mount is masked.", "dnsb masks tmp.mount"),
        ("true", "true", "Unit nginx.service is masked.", None),
        ("true", "true", "swapon: /swap: swapon failed: Operation not permitted", "swap belongs"),
        ("true", "false", "mount: /mnt: permission denied.", "'systemd: true'"),
        ("true", "true", "/usr/bin/env: ‘bash\\r’: No such file or directory", "CRLF"),
        ("true", "true", "sh: 1: /a: not found", None),
        ("true", "true", "curl: (6) Could not resolve host: a.test", "reaches no outside host"),
        (
            "true",
            "false",
            "x (service.running in SLS x): The named service x is not available",
            "'systemd: true'",
        ),
        ("true", "false", "Device or resource busy - (/etc/hosts20, /etc/hosts)", "with 'systemd: true'"),
        ("true", "true", "sysctl: permission denied on key vm.swappiness", "the host's kernel"),
        ("true", "true", "sh: cannot create /sys/kernel/mm/a: Read-only file system", "the host's kernel"),
        ("true", "true", "Failed at step SETSCHEDULER spawning /a: Operation not permitted", "'cap_add'"),
        ("true", "true", "Failed at step EXEC spawning /a: Permission denied", None),
        ("true", "true", "E: Unable to locate package x", None),
        ("true", "true", "Service[x] failed: systemctl start x", None),
        ("true", "false", "File[/a] failed\nskipped: Service[x]", None),
    ],
)
def test_a_hint_names_what_the_lab_lacks(compile_text, cache, systemd, said, hint):
    lab = compile_text(
        f"isolated: true\npackage_cache: {cache}\nbuilds: {{a: {{image: client, systemd: {systemd}}}}}"
    ).lab
    added = with_hints(said, lab, lab.services["a"]).removeprefix(said).splitlines()[1:]
    assert [hint in line for line in added] == ([True] if hint else [])
