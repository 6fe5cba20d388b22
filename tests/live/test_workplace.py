"""A lab behind a proxy, on private sources; and one whose engine cannot see its folder."""

import json
import os
import subprocess
from pathlib import Path
from secrets import token_hex

import pytest
import yaml

from tests.live import office as mock
from tests.live.helpers import DNSB, compose, run_dnsb

# A new name for the mirror, so that no layer comes from an earlier run.
MIRROR = f"mirror.{token_hex(4)}.mock.test"
LAB = f"""
name: office
inet: 10.125.1.0/24
isolated: true
domain: office.test
package_cache: true
package_sources: [http://named.mock.test/repo, https://tls.mock.test]
mirror: {{apt: "http://{mock.MIRROR_LOGIN}@{MIRROR}", pip: "http://{mock.INDEX_LOGIN}@index.mock.test/simple"}}
images:
  tool: {{ref: client, util: ["private:pip"]}}
builds:
  web:
    image: tool
    address: 10.125.1.10
    command: [python3, -m, http.server, "80"]
    healthcheck: {{test: [CMD, curl, -fsS, "http://localhost/"], interval: 1s}}
  pc: {{image: tool, environment: {{HTTPS_PROXY: "http://package-cache:3142"}}}}
"""
NO_PROXY = {name: "" for name in os.environ if name.lower().endswith("_proxy")}


def docker(*args) -> bytes:
    return subprocess.run(["docker", *args], capture_output=True, check=True).stdout


@pytest.fixture(scope="module")
def office():
    """On the host's side of Docker's bridge, where containers with a way out reach it."""
    gateway = json.loads(docker("network", "inspect", "bridge"))[0]["IPAM"]["Config"][0]["Gateway"]
    with mock.Office(gateway) as server:
        yield server


@pytest.fixture(scope="module")
def lab(place_lab, office, tmp_path_factory):
    """Built by dnsb; its images are built and it is started by plain Compose, with a proxy in config.json."""
    config = tmp_path_factory.mktemp("docker")
    (config / "cli-plugins").symlink_to(
        Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "cli-plugins")
    )
    proxies = {"default": {"httpProxy": office.url, "httpsProxy": office.url}}
    (config / "config.json").write_text(json.dumps({"proxies": proxies}))
    path = place_lab(LAB)
    project, volume = path.parent / "output/office", f"office-{token_hex(4)}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_CONFIG", str(config))
        patch.setenv("DNSB_PACKAGE_VOLUME", volume)
        run_dnsb(path, check=True)
        try:
            for builder in builders(path):
                compose(project, "build", builder)
            compose(project, "up", "-d")
            run_dnsb("up", path, check=True)
            yield path
        finally:
            compose(project, "down", "-v")
            subprocess.run(["docker", "rmi", *builders(path).values()], capture_output=True)


def builders(lab):
    services = yaml.safe_load((lab.parent / "output/office/docker-compose.yml").read_text())["services"]
    return {name: entry["image"] for name, entry in services.items() if "build" in entry}


def run(lab, service, command):
    done = compose(lab.parent / "output/office", "exec", "-T", service, "sh", "-c", command, check=False)
    return (done.stdout + done.stderr).strip()


def fetch(lab, url, options=""):
    return run(lab, "pc", f"curl -si -m9 -xpackage-cache:3142 {options} {url}")


def test_images_are_built_from_private_sources_and_hold_no_secret(lab, office):
    assert run(lab, "pc", "python3 -c 'import private; print(1)'") == "1"
    assert any(MIRROR in url for url in office.asked)
    contexts = [path for path in (lab.parent / "output/office/_images").rglob("*") if path.is_file()]
    # The archive has every layer, the config and the history.
    for data in (docker("save", *builders(lab).values()), *(path.read_bytes() for path in contexts)):
        assert [secret for secret in mock.SECRETS if secret in data] == []


def test_nodes_reach_each_other_and_never_see_the_proxy(lab, office):
    for host in ("web", "web.office.test", "10.125.1.10"):
        assert "Directory listing" in run(lab, "pc", f"curl -sS -m5 http://{host}/")
    assert docker("inspect", "--format={{.State.Health.Status}}", "office-web") == b"healthy\n"
    assert office.address not in run(lab, "pc", "env")
    assert run(lab, "pc", "printenv HTTPS_PROXY https_proxy").split() == ["http://package-cache:3142"] * 2


def test_the_cache_fetches_through_the_proxy_and_logs_in_for_its_nodes(lab, office):
    assert "Hello, world!" in run(lab, "pc", "apt-get update && apt-get install -y hello && hello")
    assert run(lab, "pc", "grep -rl Pa55word /etc") == ""
    assert fetch(lab, "http://tls.mock.test:443/a", "--proxytunnel").endswith("direct")
    assert "CONNECT tls.mock.test:443" in office.asked


def test_a_redirect_is_followed_only_to_a_host_that_the_lab_names(lab, office):
    assert fetch(lab, "http://named.mock.test/repo/near").endswith("named/repo/here")
    assert fetch(lab, "http://named.mock.test/repo/rooted").endswith("named/elsewhere/here")
    refusal = "403 Redirected to http://cdn.mock.test, which package_sources lacks"
    assert refusal in fetch(lab, "http://named.mock.test/repo/far")
    assert not any("cdn" in url for url in office.asked)


def test_a_proxy_of_the_environment_serves_too_and_rebuilds_nothing(lab, office, tmp_path):
    (tmp_path / "cli-plugins").symlink_to(Path(os.environ["DOCKER_CONFIG"], "cli-plugins"))
    (lab.parent / "own").mkdir()
    (lab.parent / "own/Dockerfile").write_text(
        f"FROM debian:12\nRUN /usr/lib/apt/apt-helper download-file http://own.{MIRROR}/built /tmp/note\n"
        'STOPSIGNAL SIGKILL\nCMD ["sleep", "infinity"]\n'
    )
    before = builders(lab)
    text = LAB.replace("tls.mock.test", "tls.mock.test, http://cdn.mock.test") + "  own: {image: ./own}\n"
    lab.write_text(text)
    with mock.Office(office.server_address[0]) as other:
        env = NO_PROXY | {"DOCKER_CONFIG": str(tmp_path), "HTTP_PROXY": other.url}
        done = run_dnsb("up", lab, env=env, check=True)
        assert (done.stdout + done.stderr).count("building the image") == 1
        assert before.items() < builders(lab).items()
        assert run(lab, "own", "cat /tmp/note") == "own/built"
        assert fetch(lab, "http://named.mock.test/repo/far").endswith("cdn/here")
        assert "http://cdn.mock.test/here" in other.asked


UNSEEN = """
name: unseen
inet: 10.125.2.0/24
isolated: true
builds:
  ns: {image: bind, ref: std:auth, behavior: shop.test master www A 192.0.2.80}
  pc: {image: client, mounts: ["./data:/near:ro", "FOLDER/data:/absolute:ro"]}
checks:
  - {run: cat /near/a /absolute/a, node: pc, matches: mine mine}
  - {dns: www.shop.test A, via: ns, expect: [192.0.2.80]}
"""


def test_a_lab_runs_where_the_engine_sees_another_folder_at_its_path(place_lab):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("a mount namespace takes root")
    lab = place_lab(UNSEEN.replace("FOLDER", "."), {"data/a": "other "})
    # What the engine sees there is a whole lab too, with other data.
    run_dnsb(lab, check=True)
    script = """
        mount -t tmpfs tmpfs "$PWD"; cd "$PWD"; printf %s "$TEXT" >lab.yml; trap '"$@" down lab.yml' EXIT
        mkdir data; printf 'mine ' >data/a; "$@" up lab.yml; "$@" test lab.yml
        sed -i s/2.81/2.82/ lab.yml; "$@" up lab.yml; "$@" test lab.yml
    """
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-ec", script, "sh", *DNSB],
        cwd=lab.parent,
        env=os.environ | {"TEXT": UNSEEN.replace("2.80", "2.81").replace("FOLDER", str(lab.parent))},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "reloaded ns" in done.stdout + done.stderr
    assert b"unseen" not in docker("volume", "ls")
