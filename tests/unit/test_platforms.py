"""Which base images dnsb makes an image on, and that a platform is all that another family takes."""

import re

import pytest

from dnsb import LabError
from dnsb.images import platforms
from dnsb.images.platforms.debian import Debian
from dnsb.images.platforms.releases import default_release, nearest_release, release_named


def lab(base):
    return f"images: {{mine: {{ref: client, from: '{base}'}}}}\nbuilds: {{a: {{image: mine}}}}"


def dockerfile(compiled):
    return compiled.containers["a"].recipe.files["Dockerfile"].data.decode()


@pytest.mark.parametrize(
    "base",
    [
        *(
            "rockylinux:9",
            "rockylinux/rockylinux:9-minimal",
            "almalinux",
            "alpine:3.20",
            "python:3.12-alpine3.20",
        ),
        *(
            "quay.io/centos/centos:stream9",
            "registry.example.com:5000/ubi9/ubi",
            "opensuse/leap:15",
            "fedora:41",
        ),
    ],
)
def test_a_base_of_another_family_is_an_error_at_its_line(compile_text, base):
    with pytest.raises(LabError, match=f"lab.yml:1:36: error: dnsb cannot make an image on '{base}'"):
        compile_text(lab(base))


@pytest.mark.parametrize(
    "base",
    [
        "debian:13",
        "ubuntu:24.04",
        "python:3.12-slim",
        "corp/base:1",
        "alpine.example.com/base",
        "rocky/debian:12",
    ],
)
def test_any_other_is_taken_for_debians(compile_text, base):
    assert dockerfile(compile_text(lab(base))).startswith(f"FROM {base}\n")


def test_a_new_platform_serves_its_bases_alone(compile_text, monkeypatch):
    class Rocky(Debian):
        update, tidy = "dnf makecache", "dnf clean all"

        def serves(self, base):
            return base.startswith("rockylinux:")

        def add(self, packages):
            return f"dnf install -y {' '.join(packages)}"

    monkeypatch.setattr(platforms, "PLATFORMS", [Rocky(), *platforms.PLATFORMS])
    rocky = dockerfile(compile_text(lab("rockylinux:9").replace("image: mine", "image: mine, systemd: true")))
    assert "dnf install -y cron dbus" in rocky and "apt-get" not in rocky
    assert "dnf" not in dockerfile(compile_text(lab("debian:13")))


@pytest.mark.parametrize(
    ("name", "release", "nearest"),
    [
        ("debian-11-3006-py3", "debian:11", "debian:12"),
        ("saltimages/salt-master-py3:debian-12", "debian:12", "debian:12"),
        ("debian13-64", "debian:13", "debian:13"),
        ("debian-3006-py3", "debian", "debian:12"),
        ("Debian Forky", "debian:14", "debian:13"),
        ("bookworm", "debian:12", "debian:12"),
        ("ubuntu-2004-3003-py3", "ubuntu:20.04", "ubuntu:22.04"),
        ("ubuntu2404-64", "ubuntu:24.04", "ubuntu:24.04"),
        ("ubuntu/jammy64", "ubuntu:22.04", "ubuntu:22.04"),
        ("litmusimage/ubuntu:24.04", "ubuntu:24.04", "ubuntu:24.04"),
        ("rockylinux-9", None, None),
    ],
)
def test_a_platforms_name_gives_its_release(name, release, nearest):
    assert (release_named(name), release and nearest_release(release)) == (release, nearest)


@pytest.mark.parametrize(
    ("named", "release"),
    [(["debian:11", "debian:13"], "13"), (["debian:13", "debian:12"], "12"), (["ubuntu:24.04"], "12")],
)
def test_the_default_release_is_a_debian_that_the_code_names(named, release):
    assert default_release(named) == f"debian:{release}"


def host(compile_text, ref, base):
    return compile_text(
        f"""
        package_cache: true
        mirror: {{apt: "http://mirror.test"}}
        images: {{mine: {{ref: "{ref}", from: "{base}"}}}}
        builds: {{a: {{image: mine, systemd: true}}}}
        """
    )


@pytest.mark.parametrize("base", ["ubuntu:22.04", "ubuntu:24.04", "registry.test/buildpack-deps:jammy"])
@pytest.mark.parametrize("series", ["3006", "3008"])
def test_salt_on_ubuntu(compile_text, base, series):
    """Only the generated files: the tests have no Ubuntu image."""
    compiled = host(compile_text, f"salt:{series}", base)
    text, is_older = dockerfile(compiled), "24.04" not in base
    assert text.startswith(f"FROM {base}\n")
    assert f"salt=={series}.*" in text
    assert "timers.target.wants/motd-news.timer" in text
    assert ("python3-distutils" in text, "systemd-resolved.service" in text) == (is_older, is_older)
    (rule,) = re.findall(r"'s#(https\?.*)#http://mirror.test#'", text)
    for url in ("http://archive.ubuntu.com/ubuntu/", "http://security.ubuntu.com/ubuntu/"):
        assert re.sub(rule, "http://mirror.test", url) == "http://mirror.test/ubuntu/"
    cache = compiled.containers["package-cache"].files["/etc/package-cache/acng.conf"].data.decode()
    assert "http://mirror.test/ubuntu/ ;" in cache


def test_puppet_on_ubuntu_is_the_series_that_it_packages(compile_text):
    assert "--no-install-recommends puppet-agent " in dockerfile(
        host(compile_text, "puppet:8", "ubuntu:24.04")
    )
    with pytest.raises(LabError, match=r"'ubuntu:24.04' packages puppet 8, not 7(.|\n)*write puppet:8"):
        host(compile_text, "puppet", "ubuntu:24.04")
    with pytest.raises(LabError, match=r"lab.yml:\d+:\d+: error: 'ubuntu:22.04' packages puppet 5.5, not 8"):
        host(compile_text, "puppet:8", "ubuntu:22.04")
