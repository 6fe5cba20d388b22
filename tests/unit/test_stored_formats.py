"""State as each release stored it. Never edit a format here: a new one gets a test of its own."""

import hashlib
import json

from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.unit.projects import NOW, build, kept, save

BUILDS = {
    "ns": {"image": "bind", "dnssec": {"algorithm": "ed25519"}, "behavior": "test master www A 192.0.2.1"},
    "salt": {"image": "salt", "ref": "std:master"},
    "web": {"image": "salt", "ref": "std:minion"},
    "puppet": {"image": "puppet", "ref": "std:server"},
    "db": {"image": "puppet", "ref": "std:agent"},
}


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def ed25519(seed):
    key = Ed25519PrivateKey.from_private_bytes(bytes([seed]) * 32)
    return [
        key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()).decode(),
        key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo).decode(),
    ]


def format_1():
    """A kept RSA key or certificate is only copied, so words stand in for them."""
    owners = ("salt-master/salt", "salt-minion/web", "puppet-ca", "puppet/puppet", "puppet/db")
    names = {"db": [], "dnsb-admin": [], "puppet": ["demo-puppet", "puppet"]}
    sections = {
        "addresses": {name: f"10.85.0.{90 - number}" for number, name in enumerate(BUILDS)},
        "keys": {
            "dnssec test. 15 ksk:ed25519": ed25519(1),
            "dnssec test. 15 zsk:ed25519": ed25519(2),
            **{
                f"{owner}:rsa-2048": [f"private {owner}\n", f"public {owner}\n"]
                for owner in (*owners, "puppet/dnsb-admin")
            },
        },
        "puppet": {
            "key": digest("public puppet-ca\n"),
            "ca": "the CA\n",
            "crl": "the CRL\n",
            "issued": {
                name: {"for": [digest(f"public puppet/{name}\n"), *more], "pem": f"certificate {name}\n"}
                for name, more in names.items()
            },
        },
        "revisions": {"ns": ["30bb93c9c855e31a", 7]},
        "serials": {"ns test.": ["d8a2d05e0359ff304619c06df04590ca", 1, 42]},
        "signed": {"test.": NOW - 86400},
    }
    return {"format": 1, "checksum": digest(json.dumps(sections, sort_keys=True)), "sections": sections}


def test_format_1_opens_whole(tmp_path):
    stored = format_1()
    project = tmp_path / "output/demo"
    (project / ".dnsb").mkdir(parents=True)
    (project / ".dnsb/state.json").write_text(json.dumps(stored))

    assert build(save(tmp_path / "lab.yml", builds=BUILDS)).warnings == []

    assert kept(project) == stored["sections"]
    expected = {
        "salt/contents/salt/keys/master/master.pem": "private salt-master/salt\n",
        "web/contents/salt/keys/minion/minion.pem": "private salt-minion/web\n",
        "db/contents/puppet/ssl/key.pem": "private puppet/db\n",
        "db/contents/puppet/ssl/cert.pem": "certificate db\n",
        "db/contents/puppet/ssl/ca.pem": "the CA\n",
        "puppet/contents/puppet/ssl/cert.pem": "certificate puppet\n",
        "puppet/contents/puppet/ssl/crl.pem": "the CRL\n",
    }
    assert {path: (project / path).read_text() for path in expected} == expected
    zone = (project / "ns/contents/zones/db.test").read_text()
    assert " hostmaster.test. 42 " in zone
    assert "ns-ns.test. 3600 IN A 10.85.0.90\n" in zone
    assert " DNSKEY 257 3 15 iojj3XQJ8ZX9UtstPLpdcspnCb8dlBIb" in zone
