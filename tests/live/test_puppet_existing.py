"""`dnsb init --from` and `dnsb test` on a module and on a control repository, with real installs."""

import gzip
import io
import json
import os
import re
import subprocess
import tarfile
from base64 import b64encode
from datetime import datetime
from hashlib import md5, sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from textwrap import dedent
from threading import Thread

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import pkcs7

from tests.live.helpers import edit, run_dnsb

ABOUT = {"version": "1.0.0", "author": "acme", "license": "MIT", "source": "here", "dependencies": []}
MODULE = {
    "acme-cache/metadata.json": json.dumps(
        {**ABOUT, "name": "acme-cache", "dependencies": [{"name": "acme/ports"}]}
    ),
    "acme-cache/manifests/init.pp": """\
        class cache (String $options = '-m 16') {
          $port = ports::of('cache')
          package { 'memcached': }
          -> file { '/etc/memcached.conf': content => "-u memcache\\n-p ${port}\\n${options}\\n" }
          ~> service { 'memcached': ensure => running, enable => true }
        }
    """,
    "checkout/metadata.json": json.dumps({**ABOUT, "name": "acme-ports"}),
    "checkout/functions/of.pp": "function ports::of(String $name) { 11311 }",
}
REPOSITORY = {
    "control/environment.conf": "modulepath = site:modules\nconfig_version = scripts/version\n",
    "control/scripts/version": "#!/bin/sh\ngit rev-parse HEAD\n",
    "control/Puppetfile": """\
        mod 'beat', git: '../sources/beat', tag: 'v1'
        mod 'sitedata', git: '../sources/data', install_path: '', branch: :control_branch
    """,
    "control/hiera.yaml": """\
        version: 5
        hierarchy:
          - {name: installed, datadir: sitedata, path: common.yaml, data_hash: yaml_data}
          - name: roles
            path: "roles/%{trusted.extensions.pp_role}.eyaml"
            lookup_key: eyaml_lookup_key
            options:
              pkcs7_private_key: /etc/puppetlabs/puppet/eyaml/private_key.pkcs7.pem
              pkcs7_public_key: /etc/puppetlabs/puppet/eyaml/public_key.pkcs7.pem
    """,
    "control/site/role/files/a/private": "",
    "control/manifests/site.pp": """node default { include "role::${trusted['extensions']['pp_role']}" }""",
    "control/site/role/manifests/mail.pp": """\
        class role::mail (String $password, String $site = 'default') {
          include beat
          file { '/etc/site': content => "${site}\\n" }
          file { '/opt/a':
            source => 'puppet:///modules/role/a', recurse => true,
            source_permissions => use, owner => 0, group => 0,
          }
          file { '/etc/password': content => $password }
          cron { 'tick': command => '/bin/true', minute => 5 }
          host { 'db': ip => '10.0.0.9' }
        }
    """,
}
BEAT = """\
    class beat {
      package { 'tree': }
      file { '/etc/systemd/system/beat.service':
        content => "[Service]\\nExecStart=/bin/sleep 1d\\n[Install]\\nWantedBy=multi-user.target\\n",
      }
      ~> service { 'beat': ensure => running, enable => true }
    }
"""
GEM_FUNCTION = """\
    Puppet::Functions.create_function(:'role::word') do
      def word
        require 'word'
        WORD
      end
    end
"""


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(dedent(content).encode() if isinstance(content, str) else content)
        path.chmod(0o755 if path.read_bytes().startswith(b"#!") else 0o600)


def commit(folder, files, tag):
    write(folder, files)
    # The same commits in every run, so that the image is too.
    dates = {f"GIT_{who}_DATE": "2020-01-01T00:00:00Z" for who in ("AUTHOR", "COMMITTER")}
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", tag], ["tag", tag]):
        subprocess.run([*git, *step], cwd=folder, check=True, env={**os.environ, **dates})


def eyaml(secret):
    """The two key files, and the secret as eyaml writes it."""
    key = rsa.generate_private_key(65537, 2048)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "eyaml")])
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), 1, datetime(2020, 1, 1), datetime(2090, 1, 1)
    )
    certificate = builder.sign(key, hashes.SHA256())
    envelope = pkcs7.PKCS7EnvelopeBuilder().set_data(secret.encode()).add_recipient(certificate)
    sealed = envelope.encrypt(serialization.Encoding.DER, [pkcs7.PKCS7Options.Binary])
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    keys = {
        "keys/private_key.pkcs7.pem": key.private_bytes(
            pem, serialization.PrivateFormat.TraditionalOpenSSL, plain
        ),
        "keys/public_key.pkcs7.pem": certificate.public_bytes(pem),
    }
    return keys, f"ENC[PKCS7,{b64encode(sealed).decode()}]"


def tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def gem():
    spec = """\
        --- !ruby/object:Gem::Specification
        name: word
        version: !ruby/object:Gem::Version {version: "1.0"}
        platform: ruby
        summary: A word
        authors: [test]
        files: [lib/word.rb]
        require_paths: [lib]
        specification_version: 4
    """
    parts = {
        "metadata.gz": dedent(spec).encode(),
        "data.tar.gz": tar({"lib/word.rb": b"WORD = 'from a gem'"}),
    }
    return tar({name: gzip.compress(data, mtime=0) for name, data in parts.items()})


@pytest.fixture
def adopt():
    """Runs `init --from` in a folder, and returns a function that runs dnsb there."""
    folders = []

    def adopt(folder):
        run_dnsb("init", "--from", ".", cwd=folder, check=True)
        assert "isolated: true" in (folder / "lab.yml").read_text()
        folders.append(folder)
        return lambda command, *args, **keys: run_dnsb(command, "lab.yml", *args, cwd=folder, **keys)

    yield adopt
    for folder in folders:
        run_dnsb("down", "lab.yml", "-v", cwd=folder)


def test_a_module_converges_and_a_dying_daemon_gives_its_reason(tmp_path, adopt):
    write(tmp_path, MODULE)
    dnsb = adopt(tmp_path / "acme-cache")
    # memcached has an init script, so the code gets systemd only by the user's word.
    edit(tmp_path / "acme-cache/lab.yml", "    image: puppet", "    systemd: true\n    image: puppet")
    dnsb("test", "--keep", check=True)
    state = "systemctl is-enabled memcached puppet; systemctl is-active memcached puppet; ss -Hltn"
    said = dnsb("exec", "node", "--", "sh", "-c", state).stdout
    assert said.startswith("enabled\ndisabled\nactive\ninactive\n")
    assert ":11311" in said

    edit(tmp_path / "checkout/metadata.json", "acme-ports", "other-ports")
    done = dnsb("test")
    assert (done.returncode, "the module acme-ports is missing" in done.stdout) == (1, True)
    edit(tmp_path / "acme-cache/lab.yml", "classifier:", "stand_ins: ports, classifier:")

    edit(tmp_path / "acme-cache/manifests/init.pp", "-m 16", "--no-such-option")
    done = dnsb("test")
    assert done.returncode == 1
    assert "Service[memcached]" in done.stdout
    assert "(other-ports 1.0.0) stands in for acme-ports" in done.stdout + done.stderr
    assert "unrecognized option '--no-such-option'" in done.stdout


def test_a_control_repository_converges_with_r10k_eyaml_and_a_gem(tmp_path, adopt):
    keys, secret = eyaml("hunter2")
    write(
        tmp_path, {**REPOSITORY, **keys, "control/data/roles/mail.eyaml": f"role::mail::password: {secret}"}
    )
    commit(tmp_path / "sources/beat", {"manifests/init.pp": BEAT}, "v1")
    commit(tmp_path / "sources/beat", {"manifests/init.pp": "class beat { fail('too new') }"}, "v2")
    commit(tmp_path / "sources/data", {"common.yaml": "role::mail::site: installed"}, "v1")
    subprocess.run(["git", "branch", "production"], cwd=tmp_path / "sources/data", check=True)
    commit(tmp_path / "sources/data", {"common.yaml": "role::mail::site: of-another-branch"}, "v2")
    control = tmp_path / "control"
    (control / "site/role/files/a/link").symlink_to("/etc/hostname")
    dnsb = adopt(control)

    # The one thing that the code cannot tell.
    write(control, {"word-1.0.gem": gem(), "site/role/lib/puppet/functions/role/word.rb": GEM_FUNCTION})
    edit(
        control / "site/role/manifests/mail.pp",
        "content => $password",
        'content => "${password} ${role::word()}"',
    )
    with (control / "lab.yml").open("a") as lab:
        lab.write("images: {server: {ref: puppet, gems: [word-1.0.gem]}}\n")
    edit(control / "lab.yml", "image: puppet", "image: server")

    dnsb("test", "--keep", check=True)
    state = "systemctl is-active beat; cat /etc/password; echo; which tree; getent hosts db"
    said = dnsb("exec", "mail", "--", "sh", "-c", state).stdout
    assert said.split() == ["active", "hunter2", "from", "a", "gem", "/usr/bin/tree", "10.0.0.9", "db"]
    state = "cat /etc/site; readlink /opt/a/link; stat -c %a /opt/a/private"
    assert dnsb("exec", "mail", "--", "sh", "-c", state).stdout.split() == [
        "installed",
        "/etc/hostname",
        "600",
    ]


def test_puppet_itself_gives_each_role_to_a_listed_node(tmp_path, adopt):
    site = """\
        node 'db1' { include role::old }
        node /^db\\d$/ { include role::db }
        node /^mail/ { include role::relay }
        node default {
          case $trusted['extensions']['pp_role'] { 'front': { include role::web } default: {} }
        }
    """
    names = ("role::old", "role::db", "role::relay", "role::web", "role::mail", "profile::unused")
    files = {
        f"modules/{name.replace('::', '/manifests/')}.pp": f"class {name} {{ notify {{ '{name}': }} }}"
        for name in names
    }
    write(tmp_path / "test-puppet-roles", {**files, "manifests/site.pp": site})
    said = adopt(tmp_path / "test-puppet-roles")("compile", "--coverage", check=True).stdout
    assert re.findall(r"class (\S+)", said) == ["profile::unused"], said


class Forge(BaseHTTPRequestHandler):
    """As much of the Forge's API as `puppet module install` asks for."""

    def do_GET(self):
        releases = []
        for name, version, needs in (
            ("ports", "1.0.0", ["acme/base"]),
            ("ports", "2.0.0", []),
            ("base", "1.0.0", []),
        ):
            slug = f"acme-{name}-{version}"
            about = {**ABOUT, "name": f"acme-{name}", "version": version}
            about["dependencies"] = [{"name": need, "version_requirement": "1.x"} for need in needs]
            files = {
                "metadata.json": json.dumps(about),
                "functions/v.pp": f"function {name}::v() {{ '{version}' }}",
            }
            data = gzip.compress(
                tar({f"{slug}/{path}": text.encode() for path, text in files.items()}), mtime=0
            )
            if slug in self.path:
                return self.answer(data)
            if f"module=acme-{name}" in self.path:
                sums = {"file_md5": md5(data).hexdigest(), "file_sha256": sha256(data).hexdigest()}
                releases.append({"metadata": about, "file_uri": f"/v3/files/{slug}.tar.gz", **sums})
        return self.answer(json.dumps({"pagination": {"next": None}, "results": releases}).encode())

    def answer(self, data):
        self.send_response(200)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self.wfile.write(data)


@pytest.mark.full
def test_the_images_build_gets_a_modules_dependencies_from_a_forge(tmp_path, adopt, monkeypatch):
    monkeypatch.setenv("DNSB_BUILD_NETWORK", "host")
    needs = [{"name": "acme/ports", "version_requirement": ">= 1.0.0 < 2.0.0"}]
    files = {
        "metadata.json": json.dumps({**ABOUT, "name": "acme-shop", "dependencies": needs}),
        "manifests/init.pp": 'class shop { file { "/${ports::v()}-${base::v()}": content => "" } }',
    }
    write(tmp_path / "shop", files)
    dnsb = adopt(tmp_path / "shop")
    with ThreadingHTTPServer(("127.0.0.1", 0), Forge) as forge:
        Thread(target=forge.serve_forever, daemon=True).start()
        mirror = f"dependencies: {{forge: 'http://127.0.0.1:{forge.server_port}'}}"
        edit(tmp_path / "shop/lab.yml", "classifier:", f"{mirror}, classifier:")
        dnsb("up", check=True)
        forge.shutdown()
    dnsb("converge", check=True)
    dnsb("exec", "node", "--", "test", "-e", "/1.0.0-1.0.0", check=True)
