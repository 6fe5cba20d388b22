"""Writes the sites that benchmarks/compile.py measures: a control repository and a state tree, with 50 roles.

python -m benchmarks.compile_site FOLDER [--roles 50]

Puppet's roles use Debian's modules, which `apt-get download` brings.
"""

import argparse
import shutil
import subprocess
from itertools import combinations, cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

PLATFORMS = ["debian-12", "debian-11", "ubuntu-22.04", "rocky-8"]
MODULES = [
    *(f"puppetlabs-{name}" for name in ("stdlib", "concat", "apt", "ntp", "apache", "haproxy", "inifile")),
    *(f"puppetlabs-{name}" for name in ("xinetd", "rsync", "mysql")),
]
PROFILES = {
    "time": "include ntp",
    "web": """class { 'apache': default_vhost => false }
  apache::vhost { $trusted['certname']: port => 80, docroot => '/srv/www' }""",
    "balancer": """include haproxy
  haproxy::listen { 'site': collect_exported => false, ipaddress => '0.0.0.0', ports => '8080' }""",
    "mirror": """include rsync::server
  rsync::server::module { 'files': path => '/srv/files' }""",
    "database": "include mysql::server",
    "people": """lookup('people').each |$name| {
    user { $name: ensure => present, managehome => true }
    file { "/home/${name}/.forward": content => "${name}@example.test\\n", owner => $name }
  }""",
    "app": """['port', 'workers', 'log'].each |$key| {
    ini_setting { $key: path => '/etc/app.ini', section => 'app', setting => $key, value => $facts['role'] }
  }""",
}
BASE = """class profile::base (String $greeting) {
  file { '/etc/motd': content => epp('profile/motd.epp', { greeting => $greeting }) }
  file { '/etc/issue.net': source => 'puppet:///modules/profile/issue' }
  package { ['curl', 'less']: ensure => installed }
}
"""
SERVICES = ("time", "web", "balancer", "mirror", "database", "cache", "mail")
SALT_MAP = """{% import_yaml 'NAME/defaults.yaml' as defaults %}
{% set by_family = salt['grains.filter_by']({
  'Debian': {'package': 'NAME-server', 'folder': '/etc/NAME'},
  'RedHat': {'package': 'NAMEd', 'folder': '/etc/NAMEd'}}, merge=defaults) %}
{% set settings = salt['pillar.get']('NAME', by_family, merge=True) %}
"""
SALT_STATE = """{% from 'NAME/map.jinja' import settings %}
NAME-package:
  pkg.installed: [name: {{ settings.package }}]
NAME-config:
  file.managed:
    - name: {{ settings.folder }}/NAME.conf
    - source: salt://NAME/files/NAME.conf.j2
    - template: jinja
    - context: {settings: {{ settings | json }}}
    - require: [pkg: NAME-package]
{% for site in settings.sites %}
{{ settings.folder }}/{{ site }}.conf:
  file.managed:
    - contents: "name {{ site }}.{{ grains['domain'] }}"
    - watch_in: [service: NAME-service]
{% endfor %}
NAME-service:
  service.running:
    - name: {{ settings.package }}
    - watch: [file: NAME-config]
"""
SALT_BASE = """/etc/motd:
  file.managed: [contents: "{{ pillar['greeting'] }} to {{ grains['id'] }}"]
{% for name in pillar['people'] %}
{{ name }}: user.present
{% endfor %}
"""
PEOPLE = ["deploy", "backup-job", "monitor"]


def roles_of(parts, count):
    """Each has one to three of the parts."""
    mixes = [mix for size in (1, 2, 3) for mix in combinations(parts, size)]
    return {f"r{number:03}": mix for number, mix in enumerate(islice(cycle(mixes), count))}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False)
        (folder / name).write_text(text)


def commit(folder):
    (folder / ".gitignore").write_text("output\n")
    who = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@lab.test"]
    for words in (["init", "--initial-branch=main"], ["add", "--all"], ["commit", "--message=site"]):
        subprocess.run(["git", *who, *words], cwd=folder, check=True, capture_output=True)


def download_modules(target):
    with TemporaryDirectory() as folder:
        packages = [f"puppet-module-{name}" for name in MODULES]
        subprocess.run(["apt-get", "download", *packages], cwd=folder, check=True, capture_output=True)
        for package in Path(folder).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)
        for module in Path(folder, "usr/share/puppet/modules.available").iterdir():
            shutil.copytree(module, target / module.name.partition("-")[2], ignore_dangling_symlinks=True)


def puppet_site(folder, count=50):
    roles = roles_of(PROFILES, count)
    files = {
        "environment.conf": "modulepath = site:modules:$basemodulepath\n",
        "manifests/site.pp": "node default { include \"role::${facts['role']}\" }\n",
        "hiera.yaml": {"version": 5, "hierarchy": [{"name": "all", "path": "common.yaml"}]},
        "data/common.yaml": {"profile::base::greeting": "Welcome", "people": PEOPLE},
        "site/profile/manifests/base.pp": BASE,
        "site/profile/templates/motd.epp": "<%= $greeting %> to <%= $trusted['certname'] %>\n",
        "site/profile/files/issue": "Authorised use only\n",
    }
    for name, body in PROFILES.items():
        files[f"site/profile/manifests/{name}.pp"] = f"class profile::{name} {{\n  {body}\n}}\n"
    for name, mix in roles.items():
        included = ", ".join(f"profile::{part}" for part in ("base", *mix))
        files[f"site/role/manifests/{name}.pp"] = f"class role::{name} {{ include {included} }}\n"
    nodes = {f"{name}.example.test": {"facts": {"role": name}} for name in roles}
    server = {"code": "./code", "platforms": PLATFORMS, "nodes": nodes}
    builds = {"puppet": {"image": "puppet:7", "ref": "std:server", "puppet": server}}
    write(folder / "code", files)
    download_modules(folder / "code/modules")
    write(folder, {"lab.yml": _lab("puppet", "10.91.201.0/24", builds)})
    commit(folder)
    return list(roles)


def salt_site(folder, count=50):
    roles = roles_of(SERVICES, count)
    top = {f"role:{name}": [{"match": "grain"}, *mix] for name, mix in roles.items()}
    files = {
        "states/top.sls": {"base": {"*": ["base"], **top}},
        "states/base.sls": SALT_BASE,
        "pillar/top.sls": {"base": {"*": ["common"]}},
        "pillar/common.sls": {"greeting": "Welcome", "people": PEOPLE, "web": {"port": 8080}},
    }
    for name in SERVICES:
        files[f"states/{name}/init.sls"] = SALT_STATE.replace("NAME", name)
        files[f"states/{name}/map.jinja"] = SALT_MAP.replace("NAME", name)
        files[f"states/{name}/defaults.yaml"] = {"port": 80, "sites": [f"site{n}" for n in range(8)]}
        lines = "{% for key, value in settings | dictsort %}{{ key }} = {{ value }}\n{% endfor %}"
        files[f"states/{name}/files/{name}.conf.j2"] = lines
    nodes = {f"{name}.example.test": {"grains": {"role": name}} for name in roles}
    master = {"states": "./states", "pillar": "./pillar", "platforms": PLATFORMS, "nodes": nodes}
    builds = {"salt": {"image": "salt", "ref": "std:master", "salt": master}}
    write(folder, files | {"lab.yml": _lab("salt", "10.91.202.0/24", builds)})
    commit(folder)
    return list(roles)


def _lab(tool, inet, builds):
    return {"name": f"bench-compile-{tool}", "inet": inet, "isolated": True, "builds": builds}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--roles", type=int, default=50)
    args = parser.parse_args()
    puppet_site(args.folder / "puppet", args.roles)
    salt_site(args.folder / "salt", args.roles)


if __name__ == "__main__":
    main()
