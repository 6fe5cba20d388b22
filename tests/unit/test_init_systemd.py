"""`init --from` grants systemd's rights only to the nodes whose code needs them, and says so."""

import subprocess
from textwrap import dedent

import pytest
import yaml

from dnsb.pipeline import compile_lab


@pytest.fixture
def granted(tmp_path, monkeypatch, cli):
    """By node: the reason that is given, in the output and in the lab file alike."""
    monkeypatch.chdir(tmp_path)

    def init(files, folder):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(dedent(text).lstrip("\n"))
        status, said, failure = cli("init", "--from", folder)
        assert status == 0, failure
        text, start = (tmp_path / "lab.yml").read_text(), "# Granted: 'systemd: true' to "
        lines = [line.removeprefix(start) for line in text.splitlines() if line.startswith(start)]
        reasons = dict(line.split(", as ") for line in lines)
        assert all(line in said for line in lines)
        assert ("SYS_ADMIN" in said) == ("SYS_ADMIN" in text) == bool(reasons)
        assert {name for name, keys in yaml.safe_load(text)["builds"].items() if "systemd" in keys} == set(
            reasons
        )
        compile_lab(tmp_path / "lab.yml")
        return reasons

    return init


@pytest.mark.parametrize(
    ("sls", "need"),
    [
        ("/etc/motd:\n  file.managed:\n    - contents: hello", None),
        ("# systemctl\n{# service.running\n#}\na: test.nop  # /etc/systemd/system", None),
        ("nginx:\n  pkg.installed: []\n  service.running:\n    - enable: true", None),
        ("web:\n  service:\n    - running\n    - name: nginx\nb:\n  cmd.run:\n    - name: ls", None),
        ("a:\n  service.dead: []\nb:\n  test.nop:\n    - watch_in:\n      - service: a", None),
        ("{% if grains.init == 'systemd' %}\na: test.nop\n{% endif %}", None),
        ("/etc/hosts:\n  file.append:\n    - text: a", None),
        ("{#\n#}\nshop:\n  service.running", "4 manages the service shop"),
        ("nginx:\n  service.running:\n    - name: shop", "2 manages the service shop"),
        ("nginx:\n  service.running:\n    - name: {{ map.service }}", "2 manages a service"),
        ("nginx:\n  service.running:\n    - names:\n      - shop", "2 manages a service"),
        ("nginx:\n  test.nop\n{{ name }}:\n  service.running", "4 manages a service"),
        ("shop:\r\n  service:\r\n    - enable: true\r\n    - running\r\n", "2 manages the service shop"),
        ("shop:\n  service: [running]", "2 manages the service shop"),
        ("shop: {service.running: []}", "1 manages a service"),
        ("#!pyobjects\nService.running('shop')", "2 manages a service"),
        ("a:\n  cmd.run:\n    - name: systemctl daemon-reload", "3 calls a tool of systemd's"),
        ("/etc/systemd/system/a.timer: file.managed", "1 writes a unit"),
        ("net.ipv4.ip_forward:\n  sysctl.present:\n    - value: 1", "2 sets a sysctl"),
        ("/etc/hosts:\n  file.managed: []", "1 replaces a file that Docker mounts"),
    ],
)
def test_a_formula(granted, sls, need):
    reasons = granted(
        {"a-formula/a/init.sls": sls, "a-formula/a/unused.sls": "b: service.running"}, "a-formula"
    )
    assert reasons == ({"host": f"a-formula/a/init.sls:{need}"} if need else {})


def test_a_formulas_dependency_counts(granted):
    files = {"a-formula/a/init.sls": "include: [b]", "b-formula/b/init.sls": "b:\n  service.running"}
    assert granted(files, "a-formula") == {"host": "b-formula/b/init.sls:2 manages the service b"}


def test_in_a_tree_only_the_minions_that_need_it_get_it(granted):
    files = {
        "salt/top.sls": "base: {'*': [motd], web: [web], db: [db]}",
        "salt/motd.sls": "/etc/motd:\n  file.managed",
        "salt/web.sls": "a:\n  test.nop",
        "salt/db.sls": "shop:\n  service.running",
    }
    assert granted(files, "salt") == {"db": "salt/db.sls:2 manages the service shop"}


SERVICE = "class shop::service {\n  service { $name: ensure => running }\n}"


@pytest.mark.parametrize(
    ("body", "need"),
    [
        ("file { '/etc/motd': } # systemctl", None),
        ("service { 'nginx': ensure => running }", None),
        ("include stdlib\n$service = 'a'\nif $service { notice(Service['a']) }", None),
        ("/* a\n*/ service { 'shop': }", "init.pp:3 manages the service shop"),
        ("service { 'nginx': name => 'shop' }", "init.pp:2 manages a service"),
        ("service { 'nginx': provider => systemd }", "init.pp:2 asks for systemd"),
        ("ensure_resource('service', 'a', {})", "init.pp:2 manages a service"),
        ("exec { '/bin/systemctl daemon-reload': }", "init.pp:2 calls a tool of systemd's"),
        ("contain shop::service", "service.pp:2 manages a service"),
        ("class { '::shop::service': }", "service.pp:2 manages a service"),
        ('include "${module_name}::service"', "service.pp:2 manages a service"),
        ('include "shop::${part}"', "service.pp:2 manages a service"),
        ("include ntp", "init.pp:2 uses ntp, whose module manages services"),
    ],
)
def test_a_module(granted, body, need):
    files = {"shop/manifests/init.pp": f"class shop {{\n{body}\n}}", "shop/manifests/service.pp": SERVICE}
    assert granted(files, "shop") == ({"node": f"shop/manifests/{need}"} if need else {})


def test_a_modules_dependency_counts(granted):
    files = {
        "shop/manifests/init.pp": "class shop { other::daemon { 'a': } }",
        "other/manifests/daemon.pp": "define other::daemon ($a = {}) {\n  service { 'b': }\n}",
    }
    assert granted(files, "shop") == {"node": "other/manifests/daemon.pp:2 manages the service b"}


@pytest.mark.parametrize(
    "site",
    [
        "node 'web' { include role::web }\nnode 'db' { include role::db }",
        "node default { include \"role::${trusted['extensions']['pp_role']}\" }",
        "node default { }",
    ],
)
def test_in_a_control_repository_only_the_nodes_that_need_it_get_it(granted, site):
    files = {
        "control/environment.conf": "modulepath = site",
        "control/manifests/site.pp": site,
        "control/site/role/manifests/web.pp": "class role::web { file { '/etc/motd': } }",
        "control/site/role/manifests/db.pp": "class role::db { include shop::service }",
        "control/site/shop/manifests/service.pp": SERVICE,
    }
    assert granted(files, "control") == {"db": "control/site/shop/manifests/service.pp:2 manages a service"}


def test_a_class_that_hiera_lists_counts(granted):
    files = {
        "control/environment.conf": "modulepath = site",
        "control/manifests/site.pp": "lookup('classes').include",
        "control/data/common.yaml": "classes:\n  - shop::service",
        "control/site/shop/manifests/service.pp": SERVICE,
    }
    assert granted(files, "control") == {"node": "control/site/shop/manifests/service.pp:2 manages a service"}


@pytest.mark.parametrize(
    "source", ["git: '../shop', tag: 'v1'", "type: 'tarball', source: '../shop/a.tar.gz'"]
)
def test_a_local_source_of_the_puppetfile_is_read_at_its_revision(granted, tmp_path, source):
    (tmp_path / "shop/manifests").mkdir(parents=True)
    (tmp_path / "shop/manifests/service.pp").write_text(SERVICE)
    commit = "git -c user.name=a -c user.email=a@a.test commit -qm a"
    script = f"git init -q; git add .; {commit}; git tag v1; git archive --prefix=a/ -o a.tar.gz v1"
    subprocess.run(
        ["sh", "-ec", f"{script}; git rm -qr manifests; {commit}"], cwd=tmp_path / "shop", check=True
    )
    files = {
        "control/Puppetfile": f"mod 'shop', {source}",
        "control/manifests/site.pp": "include shop::service",
    }
    assert granted(files, "control")["node"].endswith("/manifests/service.pp:2 manages a service")
