"""The rule `octodns`, and `init --from` on a repository of octoDNS."""

import pytest

from dnsb.core import routes
from dnsb.images.dns.zones import octodns

CONFIG = """
providers:
  config: {class: octodns.provider.yaml.YamlProvider, directory: ./zones, enforce_order: false}
  cloud: {class: no_such_module.Provider, token: env/NO_SUCH_TOKEN}
  other: {class: no_such_module.Provider}
processors:
  no-drafts: {class: octodns.processor.filter.NameRejectlistFilter, rejectlist: [draft]}
  lookups: {class: octodns.processor.spf.SpfDnsLookupProcessor}
zones:
  shop.example.: {sources: [config, other], processors: [no-drafts, lookups], targets: [cloud]}
  shop.test.: {alias: shop.example.}
  far.example.: {sources: [other], targets: [cloud]}
"""
SHOP = """\
www: {type: A, value: 192.0.2.80, ttl: 77}
draft: {type: A, value: 192.0.2.81}
elsewhere: {type: A, value: 192.0.2.82, octodns: {excluded: [cloud]}}
'': {type: ALIAS, value: cdn.example.}
edge: {type: Cloud/ALIAS, value: {name: x}}
mail: !include ../parts/mail.yaml
"""


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(routes, "host_routes", list)
    files = {
        "config/production.yaml": CONFIG,
        "zones/shop.example.yaml": SHOP,
        "parts/mail.yaml": "type: TXT\nvalue: " + "x" * 300,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def served(repository, zone):
    return " ".join(next(repository.glob(f"output/**/db.{zone}")).read_text().split())


def test_the_lab_has_what_octodns_would_create_and_follows_its_files(repository, cli):
    said = cli("init", "--from", ".")[1]
    assert "the provider 'cloud' (no_such_module.Provider) is neither loaded nor asked" in said
    for lack in (
        "the processor 'lookups'",
        "shop.example. lacks the records of 'other'",
        "far.example. is not",
    ):
        assert f"missing: {lack}" in said
    status, _, warnings = cli("build", "lab.yml")
    assert status == 0
    assert (
        "zones/shop.example.yaml:4:5: warning: only a provider can serve the ALIAS of shop.example"
        in warnings
    )
    assert "the Cloud/ALIAS of edge.shop.example" in warnings
    text = served(repository, "shop.example")
    assert "77 IN A 192.0.2.80" in text and f'"{"x" * 255}" "{"x" * 45}"' in text
    assert "draft" not in text and "elsewhere" not in text
    assert "192.0.2.80" in served(repository, "shop.test")
    (repository / "parts/mail.yaml").write_text("type: TXT\nvalue: edited\n")
    cli("build", "lab.yml")
    assert '"edited"' in served(repository, "shop.example")


@pytest.mark.parametrize(
    ("file", "old", "new", "place", "reason"),
    [
        ("zones/shop.example.yaml", "2.80", "2.800", "zones/shop.example.yaml:1:6", "invalid IPv4 address"),
        ("zones/shop.example.yaml", "ttl: 77}", "ttl: 77", "zones/shop.example.yaml:1:6", "expected ','"),
        (
            "config/production.yaml",
            "[config, other]",
            "[confg]",
            "config/production.yaml:1",
            "unknown source",
        ),
        ("config/production.yaml", "./zones", "/zones", "config/production.yaml:3", "within the repository"),
    ],
)
def test_what_octodns_rejects_is_a_located_error(repository, cli, file, old, new, place, reason):
    cli("init", "--from", ".")
    (repository / file).write_text((repository / file).read_text().replace(old, new))
    status, _, failure = cli("validate", "lab.yml")
    assert status == 1 and failure.startswith(place) and reason in failure


def test_without_octodns_the_error_says_what_to_install(repository, cli, monkeypatch):
    monkeypatch.setattr(octodns, "find_spec", lambda name: None)
    assert "pip install 'octodns" in cli("init", "--from", ".")[2]
