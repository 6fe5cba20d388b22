"""What a lab's output is behind a proxy, and what its build contexts hold of a URL's secrets."""

import json

import pytest
import yaml

from dnsb.core.problems import LabError

URL = "http://alice:Pa55word@proxy.test:3128"
LAB = "isolated: true\ndomain: lab.test\npackage_cache: true\nbuilds:\n  pc: {image: client%s}\n"


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def write(**default):
        (tmp_path / "config.json").write_text(json.dumps({"proxies": {"default": default}}))
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))

    return write


def services(compiled):
    return yaml.safe_load(compiled.output.files["docker-compose.yml"].data)["services"]


def builds(compiled):
    return {entry["image"]: entry["build"] for entry in services(compiled).values() if "build" in entry}


def contexts(compiled):
    return b"".join(file.data for name, file in compiled.output.files.items() if name.startswith("_images/"))


def fetcher(compiled):
    return json.loads(compiled.containers["package-cache"].files["/etc/package-cache/fetcher.json"].data)


def test_a_proxy_reaches_builds_and_the_cache_and_changes_no_image_or_node(compile_text, monkeypatch):
    before = compile_text(LAB % "")
    monkeypatch.setenv("HTTP_PROXY", URL.removeprefix("http://"))
    monkeypatch.setenv("no_proxy", ".corp.test")
    after = compile_text(LAB % "")
    assert (contexts(after), services(after)["pc"]) == (contexts(before), services(before)["pc"])
    for build in builds(after).values():
        assert (build["args"]["http_proxy"], build["args"]["NO_PROXY"]) == (URL, ".corp.test")
    assert fetcher(after)["proxies"] == {"http": URL} and ".corp.test" in fetcher(after)["direct"]


def test_config_json_comes_before_the_environment_and_the_lab_before_both(
    compile_text, configure, monkeypatch
):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:3128")
    configure(httpProxy=URL)
    assert fetcher(compile_text(LAB % ""))["proxies"] == {"http": URL}
    own = LAB % "" + "  package-cache: {environment: {http_proxy: '%s'}}\n"
    assert fetcher(compile_text(own % "http://own.test:80"))["proxies"] == {"http": "http://own.test:80"}
    assert fetcher(compile_text(own % ""))["proxies"] == {}


def test_a_proxy_on_the_loopback_is_reached_on_the_host(compile_text, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://a:b@localhost:3128")
    compiled = compile_text(LAB % "")
    assert {build["network"] for build in builds(compiled).values()} == {"host"}
    assert fetcher(compiled)["proxies"] == {"http": "http://a:b@host.docker.internal:3128"}
    assert services(compiled)["package-cache"]["extra_hosts"] == ["host.docker.internal:host-gateway"]


def test_a_bad_proxy_is_an_error_that_shows_no_password(compile_text, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://alice:Pa55/word@proxy.test")
    with pytest.raises(LabError, match="https_proxy in the environment is not the address") as failure:
        compile_text(LAB % "")
    assert "Pa55" not in str(failure.value)


def test_the_cache_says_that_it_cannot_use_socks(compile_text, monkeypatch):
    monkeypatch.setenv("all_proxy", "socks5h://proxy.test:1080")
    assert "cannot use a socks5h:// proxy" in compile_text(LAB % "").warnings[0].message


@pytest.mark.parametrize("text", ["", "[]", '{"proxies": 1}', '{"proxies": {"default": null}}', "{}"])
def test_a_config_json_without_a_proxy_changes_nothing(compile_text, configure, tmp_path, text):
    configure()
    (tmp_path / "config.json").write_text(text)
    assert "environment" not in services(compile_text(LAB % ""))["pc"]


@pytest.mark.parametrize(
    "keys", [", environment: {HTTP_PROXY: own}", ", env_file: a.env", ", isolated: false, env_file: [a.env]"]
)
def test_a_services_own_proxy_stands(compile_text, configure, keys):
    configure(httpProxy=URL, httpsProxy=URL)
    variables = services(compile_text(LAB % keys, {"a.env": 'HTTP_PROXY="own"\n'}))["pc"]["environment"]
    assert variables.get("HTTP_PROXY") == (None if "env_file" in keys else "own")
    assert (variables["http_proxy"], variables["https_proxy"]) == ("own", "")


def test_a_service_with_a_way_out_keeps_the_proxy_for_all_but_the_lab(compile_text, configure):
    configure(httpProxy=URL, noProxy="corp.test")
    lab = (
        LAB % ", isolated: false, resolver: ns"
        + "  ns: {image: bind, behavior: shop.test master www A 192.0.2.1}"
    )
    compiled = compile_text(lab)
    variables = services(compiled)["pc"]["environment"]
    assert list(variables) == ["no_proxy", "NO_PROXY"]
    inside = {"corp.test", "localhost", "ns", "lab.test", "shop.test", compiled.lab.services["ns"].rip}
    assert inside < set(variables["no_proxy"].split(","))


@pytest.mark.parametrize(
    "image",
    [
        "{ref: client, mirror: {apt: 'u:%s@m.test'}}",
        "{ref: client, mirror: {apt: 'https://%s@m.test/debian', ca_bundle: lab.pem}}",
        "{ref: salt, mirror: {pip: 'https://__token__:%s@m.test/simple'}}",
        "{ref: salt, pip: ['a @ git+https://u:%s@m.test/a.git@v1', b]}",
        '{ref: salt, pip: ["a @ https://u:it\'s%s@m.test/a.whl"]}',
        "{ref: 'bind:9.18.1', source: 'https://u:%s@m.test/a.tar.xz'}",
        "{ref: client, util: ['https://u:%s@m.test/a.deb']}",
    ],
)
def test_a_login_is_in_no_build_context_and_another_rebuilds_nothing(compile_text, image):
    lab = f"images: {{own: {image}}}\nbuilds: {{a: {{image: own, link: {{delay: 1ms}}}}}}"
    first, second = (compile_text(lab % token, {"lab.pem": "a"}) for token in ("T0ken-1", "T0ken-2"))
    assert b"T0ken" not in contexts(first) and b"m.test" in contexts(first)
    assert list(builds(first)) == list(builds(second))
    assert "T0ken-1" in builds(first)[first.containers["a"].image]["args"]["FTP_PROXY"]


@pytest.mark.parametrize(
    "url",
    [
        "https://m.test/a.tar?key=${env.KEY}",
        "https://m.test/${env.KEY}/a.tar",
        "${env.URL}",
        "https://m.test/${vars.token}/a.tar",
    ],
)
def test_nor_is_a_token_in_a_query_or_a_path_which_may_name_another_file(compile_text, monkeypatch, url):
    def build(token):
        monkeypatch.setenv("KEY", token)
        monkeypatch.setenv("URL", f"https://m.test/{token}/a.tar")
        return compile_text(
            f"vars: {{token: {token}-2}}\n"
            f"images: {{own: {{ref: 'bind:9.18.1', source: '{url}'}}}}\nbuilds: {{a: {{image: own}}}}"
        )

    assert b"T0ken" not in contexts(build("the-T0ken-1"))
    assert list(builds(build("the-T0ken-1"))) != list(builds(build("the-T0ken-2")))


def test_a_node_gets_the_mirrors_login_only_if_no_cache_logs_in_for_it(compile_text):
    path, mirror = "/etc/apt/auth.conf.d/dnsb.conf", "mirror: {apt: 'u:p%40ss@m.test:81/a'}\n"
    assert path not in compile_text(mirror + LAB % "").containers["pc"].files
    login = compile_text(mirror + "builds: {pc: {image: client}}").containers["pc"].files[path]
    assert login.data == b"machine http://m.test:81/a/ login u password p@ss\n"


def test_a_login_for_an_https_mirror_never_goes_over_http(compile_text, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "lab.yml"))
    compiled = compile_text("mirror: {apt: 'https://u:p@m.test'}\nbuilds: {pc: {image: client}}")
    assert (
        b"http://m.test"
        not in compiled.output.files[next(n for n in compiled.output.files if "Dockerfile" in n)].data
    )
