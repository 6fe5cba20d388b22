import hashlib

import pytest

from dnsb import LabError
from tests.unit.projects import compose_in


def context(compiled, service="a"):
    """The files of the service's image build, and the builder's Compose entry."""
    services = compose_in(compiled)["services"]
    builder = next(
        entry
        for entry in services.values()
        if "build" in entry and entry["image"] == services[service]["image"]
    )
    folder = builder["build"]["context"].removeprefix("./") + "/"
    files = compiled.output.files
    return {
        path.removeprefix(folder): files[path].data.decode() for path in files if path.startswith(folder)
    }, builder


def dockerfile(compiled, service="a"):
    return context(compiled, service)[0]["Dockerfile"]


def test_a_series_takes_the_package_of_the_release_that_has_it(compile_text):
    lab = compile_text("""
        images: {new: {ref: "bind:9.20"}}
        builds: {a: {image: bind}, b: {image: new}, c: {image: "bind:9.20"}}
    """)
    assert "FROM debian:12\n" in dockerfile(lab, "a")
    assert "FROM debian:13\n" in dockerfile(lab, "b")
    assert "9[.]20" in dockerfile(lab, "b")
    assert dockerfile(lab, "c") == dockerfile(lab, "b")


def test_an_exact_version_is_compiled_from_the_makers_tarball(compile_text):
    text = dockerfile(compile_text("images: {x: {ref: 'bind:9.18.0'}}\nbuilds: {a: {image: x}}"))
    assert text.count("FROM ") >= 2
    assert "curl -fsSL -o /source.tar https://downloads.isc.org/isc/bind9/9.18.0/bind-9.18.0.tar.xz" in text


def test_source_replaces_the_tarball(compile_text):
    checksum = hashlib.sha256(b"tar").hexdigest()
    lab = compile_text(
        f"""
        images:
          local: {{ref: "bind:9.18.0", source: b.tar.xz, sha256: "{checksum}"}}
          remote: {{ref: "bind:9.18.0", source: {{url: "https://example.com/b.xz", sha256: "{checksum}"}}}}
        builds: {{a: {{image: local}}, b: {{image: remote}}}}
        """,
        {"b.tar.xz": "tar"},
    )
    assert context(lab)[0]["source.tar"] == "tar"
    assert "https://example.com/b.xz" in dockerfile(lab, "b")
    assert f"{checksum}  /source.tar" in dockerfile(lab, "b")


def test_an_entry_inherits_from_another(compile_text):
    lab = compile_text("""
        images:
          base: {software: client, version: "13", from: "example/base:1", util: [vim]}
          more: {ref: base, util: [less], dependency: [make]}
        builds: {a: {image: more}}
    """)
    image = lab.lab.services["a"].image
    assert (image.software, image.version, image.util, image.dependency) == (
        "client",
        "13",
        ("vim", "less"),
        ("make",),
    )
    assert "FROM example/base:1\n" in dockerfile(lab)
    assert "vim less" in dockerfile(lab)


def test_an_entry_then_a_software_then_a_folder_then_a_registry(compile_text):
    files = {f"{name}/Dockerfile": f"FROM {name}\n" for name in ("bind", "unbound", "app")}
    lab = compile_text(
        """
        images: {bind: {ref: client}}
        builds:
          entry: {image: bind}
          software: {image: unbound}
          folder: {image: app}
          file: {image: other/Dockerfile.dev}
          registry: {image: nginx}
          official: {image: "python:3.12"}
        """,
        {**files, "app/run.sh": "#!/bin/sh\n", "other/Dockerfile.dev": "FROM dev\n", "nginx/site.conf": ""},
    )
    services = compose_in(lab)["services"]
    assert services["entry"]["image"].startswith("dnsb/client:")
    assert services["software"]["image"].startswith("dnsb/unbound:")
    assert context(lab, "folder")[0] == {"Dockerfile": "FROM app\n", "run.sh": "#!/bin/sh\n"}
    assert context(lab, "file")[1]["build"]["dockerfile"] == "Dockerfile.dev"
    assert (services["registry"]["image"], services["official"]["image"]) == ("nginx", "python:3.12")
    assert "pull_policy" not in services["registry"]


def test_python_is_debians_where_the_series_matches(compile_text):
    lab = compile_text("""
        images: {old: {ref: "python:3.11"}, new: {ref: "python:3.12"}}
        builds: {a: {image: old}, b: {image: new}}
    """)
    assert "FROM debian:12\n" in dockerfile(lab, "a")
    assert "FROM python:3.12-slim\n" in dockerfile(lab, "b")
    assert "python3-pip" not in dockerfile(lab, "b")


def test_equal_images_are_built_once_and_tagged_by_content(compile_text):
    lab = compile_text("""
        images: {one: {ref: client}, two: {ref: "client:12"}, other: {ref: client, util: [vim]}}
        builds: {a: {image: one}, b: {image: two}, c: {image: other}}
    """)
    services = compose_in(lab)["services"]
    assert services["a"]["image"] == services["b"]["image"] != services["c"]["image"]
    assert sum("build" in entry for entry in services.values()) == 2
    assert context(lab)[1]["deploy"] == {"replicas": 0}


def test_a_services_mirror_beats_the_images_and_that_beats_the_labs(compile_text):
    lab = compile_text("""
        mirror: {apt_mirror: top.example, pip_index_url: "https://pip.example/simple"}
        images: {own: {ref: client, mirror: {apt: "http://image.example/debian/"}}}
        builds:
          a: {image: client}
          b: {image: own}
          c: {image: own, mirror: {apt: service.example, network: host}}
    """)
    for service, host in zip("abc", ("top", "image", "service"), strict=True):
        assert f"#http://{host}.example#" in dockerfile(lab, service)
        assert "PIP_INDEX_URL=https://pip.example/simple\n" in dockerfile(lab, service)
    assert [context(lab, name)[1]["build"].get("network") for name in "bc"] == [None, "host"]


def test_the_environment_sets_the_builds_trust_and_network(compile_text, monkeypatch):
    monkeypatch.setenv("DNSB_CA_BUNDLE", "ca.pem")
    monkeypatch.setenv("DNSB_BUILD_NETWORK", "host")
    text = "builds: {a: {image: client}}"
    with pytest.raises(LabError, match="DNSB_CA_BUNDLE names .*ca.pem', which is not a file"):
        compile_text(text)
    lab = compile_text(text, {"ca.pem": "certificates"})
    files, builder = context(lab)
    assert (files["ca-bundle.crt"], builder["build"]["network"]) == ("certificates", "host")
    assert "network_mode" not in compose_in(lab)["services"]["a"]


def test_a_registry_image_is_configured_only_if_the_lab_asks(compile_text):
    services = compose_in(
        compile_text("""
        builds:
          plain: {image: "example/bind9:9.18"}
          role: {image: "example/bind9:9.18", ref: "std:auth", behavior: a.test master www A 192.0.2.1}
    """)
    )["services"]
    assert "volumes" not in services["plain"]
    assert "/usr/local/etc/named.conf" in services["role"]["entrypoint"]
