"""Salt's listed nodes, as far as no Salt is needed: their grains, and the files of a tree."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from dnsb.core.problems import LabError
from dnsb.images.agents.listed import PLATFORMS, listed_nodes
from dnsb.images.host import in_place
from dnsb.images.salt.code import TreeFiles
from dnsb.images.salt.grains import file_grains
from dnsb.images.salt.platforms import named_grains
from dnsb.images.salt.settings import HOME
from tests.unit.test_git_sources import REPO, origin  # noqa: F401
from tests.unit.test_salt import PAIR

ARCH = {"os": "Arch", "os_family": "Arch", "kernel": "Linux"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps(ARCH)),
        ("a.json", json.dumps({"local": ARCH})),
        ("a.yaml", "web1:\n  os: Arch\n  os_family: Arch\n  kernel: Linux\n"),
    ],
)
def test_a_file_of_grains_is_plain_or_as_salt_prints_it(compile_text, name, text):
    compiled = compile_text(PAIR % (f"nodes: {{a: }}, platforms: [{name}]", ""), {name: text})
    [node], inputs = listed_nodes(compiled.lab), compiled.resolved.context.inputs
    assert any(path.name == name for path in inputs.paths()), "watch would not follow it"
    assert file_grains(node.file, inputs) == ARCH


@pytest.mark.parametrize(
    ("keys", "text", "message", "file"),
    [
        ("nodes: {a b: }", "", "'a b' cannot be a minion's id", "lab.yml"),
        ("nodes: {a: {grains: {id: b}}}", "", "Salt sets the grain 'id' itself", "lab.yml"),
        ("nodes: {a: {platforms: absent.yml}}", "", "no such file", "lab.yml"),
        ("nodes: {a: {platforms: a.yml}}", "os: [", "bad YAML", "a.yml"),
        ("nodes: {a: {platforms: a.yml}}", "- os", "holds no mapping of grains", "lab.yml"),
        ("nodes: {a: {platforms: a.yml}}", "os: Arch", "lacks the grain 'os_family'", "lab.yml"),
        ("nodes: {a: {platforms: a.yml}}", "{b: {os: A}, c: {os: B}}", "grains of 2 minions", "lab.yml"),
    ],
)
def test_a_mistake_fails_the_build(compile_text, keys, text, message, file):
    with pytest.raises(LabError) as failure:
        compile_text(PAIR % (keys, ""), {"a.yml": text})
    [problem] = failure.value.problems
    assert message in problem.message and problem.pos.source.name.endswith(file)


def test_a_minion_cannot_list_nodes(compile_text):
    with pytest.raises(LabError, match="a Salt minion has no use for 'nodes'"):
        compile_text(PAIR % ("", "nodes: {a: }"))


def test_each_platform_has_grains_of_its_own():
    fingers = {name: named_grains(name)["osfinger"] for name in PLATFORMS}
    assert len(set(fingers.values())) == len(PLATFORMS)
    assert [fingers[name] for name in ("ubuntu-24.04", "rocky-9", "opensuse-15", "windows-2022")] == [
        *("Ubuntu-24.04", "Rocky Linux-9", "Leap-15", "Windows-2022Server")
    ]


TREE = {
    "states/web/init.sls": "{% from 'web/map.jinja' import a %}",
    "states/web/map.jinja": "{% import_yaml tpldir ~ '/defaults.yaml' as a %}",
    "states/web/defaults.yaml": "a: 1",
    "states/web/site.conf": "{{ port }}",
    "states/web/key.pem": "hush",
    "states/react.sls": "{% from 'web/map.jinja' import a %}",
    "states/_states/banner.py": "",
    "states/_runners/tidy.py": "",
    **dict.fromkeys(("states/README.md", "states/test/a.sls", "states/.github/a.sls"), ""),
    **dict.fromkeys(("other-formula/FORMULA", "other-formula/other.sls", "pillar/site.sls"), ""),
}


def files_of(compiled):
    revision = SimpleNamespace(lab=compiled.lab, context=compiled.resolved.context)
    revision.container_files = lambda name: SimpleNamespace(files=in_place(compiled.containers[name].files))
    return TreeFiles(revision, compiled.lab.services["salt"])


@pytest.fixture
def code(compile_text):
    keys = (
        "states: [./states, ./other-formula], pillar: ./pillar, config: {reactor: [a: ['salt://react.sls']]}"
    )
    return files_of(compile_text(PAIR % (keys, ""), TREE))


def test_coverage_is_of_the_users_own_code_for_minions(code):
    assert {key: item[:2] for key, item in code.items().items()} == {
        "states/web/init.sls": ("SLS", "web"),
        "states/web/site.conf": ("template", "web/site.conf"),
        "pillar/site.sls": ("pillar SLS", "site"),
    }


def test_what_the_master_runs_counts_even_if_a_node_reads_it_too(code):
    names = ("init.sls", "map.jinja", "defaults.yaml", "site.conf")
    unreached = code.unreached(code.keys(f"{HOME}/states/base/1/web/{name}" for name in names))
    assert set(unreached) == {
        *("File[states/react.sls]", "File[states/web/map.jinja]", "File[states/web/defaults.yaml]"),
        *("File[states/web/key.pem]", "File[other-formula/other.sls]", "Plugin[states/_runners/tidy.py]"),
        "File[pillar/site.sls]",
    }
    assert "hush" not in repr(unreached)
    assert list(code.plugins) == ["Plugin[states/_states/banner.py]"]


def test_a_pin_differs_by_any_of_its_refs_and_by_its_commit(origin, compile_text):  # noqa: F811
    def pins(base, dev):
        keys = f"states: {{base: '{REPO}?ref={base}', dev: '{REPO}?ref={dev}'}}"
        return files_of(compile_text(PAIR % (keys, ""))).unreached(())

    origin.git("tag", "v1")
    origin.commit({"motd": "two"})
    origin.git("tag", "v2")
    origin.git("branch", "moving")
    first = pins("v1", "v1")
    assert list(first) == [f"Pin[{REPO}]"] and first == pins("v1", "v1")
    assert [pins(*refs)[f"Pin[{REPO}]"]["ref"] for refs in (("v1", "v2"), ("v2", "v1"))] == [
        "v1, v2",
        "v2, v1",
    ]

    before = pins("v1", "moving")
    origin.commit({"motd": "three"})
    origin.git("branch", "--force", "moving")
    assert pins("v1", "moving") == before
    Path("lab.yml.lock").unlink()
    assert pins("v1", "moving") != before
