"""A lab in DNSB's ways: git sources, its shipped files, and images from a registry."""

import socket
import subprocess

import pytest

from tests.live.helpers import edit, eventually, run_dnsb
from tests.live.test_dns_variants import fetch_tarball
from tests.repositories import Origin

LAB = """\
name: from-dnsb
inet: 10.123.1.0/24
isolated: true
compat: DNSB
include:
  - {repository}#labs/client.yml?ref=main
  - resource:/includes/sld.yml
  - resource:/includes/std-auth.yml
images:
  recursor: {{ref: unbound}}
builds:
  recursor:
    volumes:
      - resource:/configs/unbound_recursor_base.conf:/usr/local/etc/unbound/unbound.conf
      - ./identity.conf#server:/usr/local/etc/unbound/identity.conf
  root: {{image: "pdns_auth"}}
  pdns: {{image: pdns_recursor, ref: "std:recursor", behavior: . hint root}}
  kresd: {{image: knot_resolver, ref: "std:recursor", behavior: . hint root}}
  client:
    volumes:
      - {repository}#site?ref=main:/site
      - file:note:/note
    files:
      where: ${{network}} ${{srv.net.r}}
"""
CLIENT = "builds: {client: {image: client, resolver: recursor}}"


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    """A repository that `git daemon` serves on this host's loopback address."""
    top = tmp_path_factory.mktemp("git")
    made = Origin(top / "assets.git")
    made.commit({"labs/client.yml": CLIENT, "site/hello": "#!/bin/sh\necho one\n"})
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    made.url = f"git://127.0.0.1:{port}/assets.git"
    program = f"{made.git('--exec-path')}/git-daemon"
    argv = [program, "--export-all", "--listen=127.0.0.1", f"--port={port}", f"--base-path={top}"]
    with subprocess.Popen(argv) as made.daemon, pytest.MonkeyPatch.context() as patch:
        # Only for this daemon. A source on any other host needs https, which stays forbidden.
        patch.setenv("GIT_ALLOW_PROTOCOL", "file:git")
        patch.setenv("XDG_CACHE_HOME", str(top / "cache"))
        try:
            eventually(
                lambda: subprocess.run(["git", "ls-remote", made.url], capture_output=True).returncode, 0
            )
            yield made
        finally:
            made.daemon.terminate()


@pytest.fixture(scope="module")
def lab(start_lab, origin):
    return start_lab(
        LAB.format(repository=origin.url), {"note": "local", "identity.conf": "identity: mine\n"}
    )


def test_std_auth_has_two_services_and_names_them_all(lab):
    assert lab.run("client", "cat /usr/local/etc/where /note").stdout == "10.123.1.0/24 10.123.1.3local"
    for name, address in (("net", "10.123.1.3"), ("servers", "10.123.1.4"), ("recursor", "10.123.1.5")):
        assert lab.run("client", f"dig +short {name}.servers.net").stdout == f"{address}\n"


def test_an_overridden_entry_swaps_the_resolver(lab):
    assert lab.run("recursor", "dig @127.0.0.1 +short version.bind CH TXT").stdout.startswith('"unbound')
    assert lab.dig("www.example.com", via="recursor").values == ["1.2.3.4"]


def test_a_fragment_is_added_to_a_shipped_base_config(lab):
    assert lab.run("recursor", "dig @127.0.0.1 +short id.server CH TXT").stdout == '"mine"\n'


def test_exec_without_a_command_is_a_shell(lab):
    assert run_dnsb("exec", lab.path, "client", stdin="echo ${BASH##*/}", check=True).stdout == "bash\n"


def test_registry_images_are_known_by_their_names(lab):
    api = lab.running.runtime.api
    tags = {
        "pdns": ("image: pdns_recursor", "dnsb-test/pdns-recursor-48:4.8"),
        "kresd": ("image: knot_resolver", "dnsb-test/knot-resolver:v5.6.0"),
    }
    try:
        for service, (written, tag) in tags.items():
            api.tag(lab.running.specs[service].image, *tag.split(":"))
            edit(lab.path, written, f'image: "{tag}", pull_policy: never')
        lab.update()
        for service, (_, tag) in tags.items():
            assert lab.running.specs[service].image == tag
            assert lab.dig("mail.example.com", via=service).values == ["1.2.3.5"]
    finally:
        for written, tag in tags.values():
            edit(lab.path, f'image: "{tag}", pull_policy: never', written)
        lab.update()
        for _, tag in tags.values():
            api.remove_image(tag)


def test_a_git_volume_is_pinned_and_an_unreachable_one_is_an_error(lab, origin):
    origin.commit({"site/hello": "#!/bin/sh\necho two\n"})
    run_dnsb("up", lab.path, "--force", check=True)
    assert lab.run("client", "/site/hello").stdout == "one\n"

    lock = lab.path.with_name("lab.yml.lock")
    lock.unlink()
    lab.update()
    assert lab.run("client", "/site/hello").stdout == "two\n"

    origin.daemon.terminate()
    origin.daemon.wait()
    run_dnsb("build", lab.path, "--force", check=True)
    lock.unlink()
    failed = run_dnsb("build", lab.path)
    assert failed.returncode == 1
    assert f"lab.yml:6:5: error: cannot fetch {origin.url}" in failed.stderr


@pytest.mark.full
def test_a_prefix_or_a_url_chooses_the_installer(start_lab):
    listed = subprocess.run(["apt-get", "download", "--print-uris", "hello"], capture_output=True, text=True)
    url = listed.stdout.split("'")[1]
    lab = start_lab(f"""
        name: from-dnsb-tools
        inet: 10.123.2.0/24
        isolated: true
        mirror: {{apt: auto}}
        images:
          tools: {{ref: client, util: [pip-dnslib, "{url}"]}}
        builds:
          a: {{image: tools}}
    """)
    assert lab.run("a", "python3 -c 'import dnslib; print(dnslib.__file__)'").stdout.startswith("/usr/local/")
    assert lab.run("a", "hello").stdout == "Hello, world!\n"


@pytest.mark.full
@pytest.mark.timeout(3600)
def test_a_compiled_recursor_resolves(start_lab, tmp_path):
    tarball, version = fetch_tarball(tmp_path, "pdns-recursor", "bookworm")
    lab = start_lab(f"""
        name: from-dnsb-compiled
        inet: 10.123.3.0/24
        isolated: true
        include: resource:/includes/sld.yml
        images:
          recursor: {{ref: "pdns_recursor:{version}", source: "{tarball}"}}
    """)
    assert lab.run("recursor", "command -v pdns_recursor").stdout == "/opt/pdns/sbin/pdns_recursor\n"
    assert lab.dig("www.example.com", via="recursor").values == ["1.2.3.4"]
