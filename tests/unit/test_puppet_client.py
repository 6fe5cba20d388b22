"""The parts of the Puppet client that need no server."""

import json
from pathlib import Path
from urllib.parse import parse_qs, unquote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dnsb.core.difference import difference
from dnsb.core.problems import LabError, Problems, Source
from dnsb.images.puppet import catalog, facts
from dnsb.images.puppet.client import CatalogQuery, catalog_form
from dnsb.images.puppet.code import Code
from dnsb.images.puppet.errors import explain


@given(st.text())
def test_any_fact_survives_the_servers_two_unescapings(text):
    sent = facts.document("web", {"motto": text})
    assert json.loads(unquote_plus(parse_qs(catalog_form(sent, CatalogQuery()))["facts"][0])) == sent


def test_the_form_has_what_the_query_asks_for():
    query = CatalogQuery("next", "production", static=True, checksum_types=["md5", "sha256"], job_id="7")
    form = {key: value for key, [value] in parse_qs(catalog_form(None, query)).items()}
    assert len(form.pop("transaction_uuid")) == 36
    assert form == {
        "environment": "next",
        "configured_environment": "production",
        "static_catalog": "true",
        "checksum_type": "md5.sha256",
        "job_id": "7",
        "job_uuid": "7",
    }


def test_a_plain_mapping_becomes_a_document_and_odd_names_only_warn():
    problems = Problems()
    parsed = facts.parse(Source("f.json", '{"name": "x",\n "OS": 1}'), "web", problems)
    assert (parsed["name"], parsed["values"]) == ("web", {"name": "x", "OS": 1})
    assert parsed["timestamp"] < parsed["expiration"]
    assert [(problem.severity, str(problem.pos)) for problem in problems] == [("warning", "f.json:2:2")]
    assert facts.parse(Source("f.json", json.dumps(parsed)), "web", Problems()) == parsed


@pytest.mark.parametrize(
    "text", ["", '{"a": NaN}', "[" * 100_000, '{"values": []}', '{"a": ' + "1" * 5000 + "}"]
)
def test_bad_facts_are_an_error(text):
    with pytest.raises(LabError):
        facts.parse(Source("f.json", text), "web", Problems())


def test_an_overlay_keeps_text_as_text_and_leaves_the_original():
    original = facts.document("web", {"os": {"major": "12", "name": "Debian"}, "cpus": 2, "a.b": 1})
    pairs = {"os.major": "13", "cpus": "8", "a.b": "true", "zip": "010", "new.list": "[1]", "text": '"5"'}
    assert facts.overlay(original, pairs.items())["values"] == {
        "os": {"major": "13", "name": "Debian"},
        "cpus": 8,
        "a.b": True,
        "zip": "010",
        "new": {"list": [1]},
        "text": "5",
    }
    assert original["values"]["os"]["major"] == "12"
    with pytest.raises(LabError, match="'cpus' is not a mapping"):
        facts.overlay(original, [("cpus.count", "1")])


def test_an_error_points_at_its_last_place_and_names_others_by_the_users_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = Code({"production": Path.cwd() / "env"}, {"web": Path.cwd() / "site/web"})
    problem = explain(
        "Server Error: Evaluation Error: Error while evaluating a Resource Statement, Duplicate declaration: "
        "File[/a] is already declared at (file: /etc/puppet/code/environments/production/manifests/site.pp, "
        "line: 1); cannot redeclare (file: /etc/puppet/code/modules/web/manifests/init.pp, line: 2) "
        "(file: /etc/puppet/code/modules/web/manifests/init.pp, line: 2, column: 3) on node web",
        code,
    )
    assert problem.render() == (
        "site/web/manifests/init.pp:2:3: error: Duplicate declaration: File[/a] is already declared at "
        "(env/manifests/site.pp:1); cannot redeclare (site/web/manifests/init.pp:2)"
    )


def resource(kind, title, secret=(), **parameters):
    return {"type": kind, "title": title, "parameters": parameters, "sensitive_parameters": secret}


def test_a_difference_sees_sources_by_checksum_and_hides_secrets():
    def contents(password, checksum, *more):
        entry = {"type": "file", "relative_path": None, "checksum": {"value": checksum}}
        resources = [resource("File", "/a"), resource("User", "u", ["password"], password=password), *more]
        return catalog.contents({"resources": resources, "metadata": {"/a": entry}})

    assert not any(difference(contents("x", "1"), contents("x", "1")).values())
    found = difference(contents("x", "1"), contents("y", "2", resource("Notify", "n")))
    assert json.loads(json.dumps(found, default=str)) == {
        "added": ["Notify[n]"],
        "removed": [],
        "changed": {
            "File[/a]": {"checksum of source": {"from": "1", "to": "2"}},
            "User[u]": {"password": {"from": "(sensitive)", "to": "(sensitive)"}},
        },
    }


def test_relationships_follow_aliases_and_point_at_what_comes_later():
    resources = [
        resource("File", "conf", path="/etc/a", notify="Service[a]"),
        resource("Service", "a", require=["File[/etc/a]"]),
    ]
    assert list(catalog.relationships({"resources": resources, "edges": []})) == [
        ("File[conf]", "Service[a]", "notify"),
        ("File[conf]", "Service[a]", "require"),
    ]
