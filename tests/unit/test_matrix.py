"""A lab's variants: what each is built from, where it runs, and how a test reports on them."""

import json
from ipaddress import IPv4Network
from xml.etree import ElementTree

import pytest

from dnsb.builder import outputs
from dnsb.core.options import Options
from dnsb.core.problems import LabError
from dnsb.core.values import to_plain
from dnsb.runner.variants import _claims
from dnsb.runtime.base import Result

INET = IPv4Network("10.129.9.0/24")
PC = 'inet: 10.129.9.0/24\nbuilds: {pc: {image: client, files: {/a: "${vars.a}"}}}\n'


@pytest.mark.parametrize(
    ("matrix", "names"),
    [
        ("{a: [1, 2], b: ['debian:12', x]}", ["1-debian-12", "1-x", "2-debian-12", "2-x"]),
        ("{a: [1], b: {c: d}}", ["1"]),
        ("{a: [{x: 1}, {x: 2}]}", ["a1", "a2"]),
        ("[{name: one, a: [1]}, {name: two, a: [1, 2], b: [[3, 4]]}]", ["one", "two-1", "two-2"]),
    ],
)
def test_names(write_lab, cli, matrix, names):
    status, out, _ = cli("test", write_lab(f"matrix: {matrix}\n{PC}"), "--list", "--json")
    assert (status, json.loads(out)) == (0, names)


def test_list_takes_a_glob(write_lab, cli):
    assert (
        cli("test", write_lab(f"matrix: {{a: [x1, y, x2]}}\n{PC}"), "--list", "--variant=x*")[1] == "x1\nx2\n"
    )


def test_a_lab_with_no_matrix_still_gives_a_ci_system_one_job(write_lab, cli):
    lab = write_lab(f"vars: {{a: 1}}\n{PC}")
    [name] = json.loads(cli("test", lab, "--list", "--json")[1])
    assert name == "default"
    assert cli("build", lab, "--variant", name)[0] == 0
    assert list(outputs(lab, Options(variant=name)))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("matrix: {}", "lab.yml:1:1: error: 'matrix' is empty"),
        ("matrix: a", "'matrix' must be a mapping or a list"),
        ("matrix: {a: []}", "lab.yml:1:10: error: 'a' in the matrix has no values"),
        ("matrix: {a: }", "'a' in the matrix has no values"),
        ("matrix: [{a: 1}]", "lab.yml:1:10: error: each entry of 'matrix' needs one 'name'"),
        ("matrix: [{name: é, a: 1}]", "a variant gets no name"),
        ("matrix: {a: [x.y, X-y]}", "two variants would both be named 'x.y'"),
        ("matrix: {a: [one]}\nchecks: [{run: x, node: pc, variant: onee}]", "did you mean 'one'?"),
        ("matrix: {a: [one]}\nchecks: [{run: x, node: pc, variant: []}]", "would never run"),
        ("vars: {a: 1}\nchecks: [{run: x, node: pc, variant: a}]", "the lab has no 'matrix'"),
        ("matrix: {a: [1]}\ninclude: more.yml", "more.yml:1:1: error: the lab has a 'matrix' already"),
        ("matrix: {a: [1]}\nvars: [a]", "'vars' must be a mapping"),
    ],
)
def test_mistakes(write_lab, cli, text, said):
    status, _, err = cli("validate", write_lab(f"{text}\n{PC}", {"more.yml": "matrix: {b: [1]}"}))
    assert status == 1
    assert said in err


def test_a_value_that_nothing_reads_is_mentioned(compile_text):
    [warning] = compile_text(f"matrix: {{a: [1], b: [1, 2]}}\n{PC}").warnings
    assert warning.message == "nothing reads 'b' of the matrix"


def test_values_override_vars_choose_includes_and_may_be_structures_or_nothing(compile_text):
    text = """
        matrix:
          - {name: a, part: one, env: {A: "${name}"}, user: null}
          - {name: b, part: two}
        vars: {env: [B=1], user: bin}
        include: ${vars.part}.yml
        builds: {pc: {image: client, environment: "${vars.env}", user: "${vars.user}"}}
        checks: [{run: a, node: pc, variant: a}, {run: "${vars.name}", node: pc}]
    """
    files = {"one.yml": "domain: one.test", "two.yml": "domain: two.test"}
    labs = [compile_text(text, files, variant=name).lab for name in (None, "b")]
    assert [(lab.domain, lab.services["pc"].compose.environment) for lab in labs] == [
        ("one.test", {"A": "pc"}),
        ("two.test", {"B": "1"}),
    ]
    assert [lab.services["pc"].compose.user for lab in labs] == [None, "bin"]
    assert [[check["run"] for check in to_plain(list(lab.checks))] for lab in labs] == [["a", "a"], ["b"]]


def test_an_included_file_may_hold_the_matrix(compile_text):
    lab = compile_text(f"include: more.yml\n{PC}", {"more.yml": "matrix: {a: [x, y]}"}, variant="y").lab
    assert lab.services["pc"].files["/a"] == "y"


def test_a_variant_that_is_not_there_is_an_error(compile_text):
    with pytest.raises(LabError, match="no variant matches 'z'"):
        compile_text(f"matrix: {{a: [x]}}\n{PC}", variant="z")
    with pytest.raises(LabError, match="the lab has no 'matrix'"):
        compile_text(f"vars: {{a: x}}\n{PC}", variant="z")


def test_variants_share_nothing_that_would_keep_them_from_running_together(compile_text):
    built = [compile_text(f"name: shop\nmatrix: {{a: [x, y, z]}}\n{PC}", variant=name) for name in "xyz"]
    assert [one.lab.name for one in built] == ["shop", "shop-y", "shop-z"]
    assert built[0].lab.inet == INET
    assert all(one.lab.inet.subnet_of(INET.supernet(new_prefix=16)) for one in built)
    claims = [_claims(one.blueprint) for one in built]
    assert len(set().union(*claims)) == sum(map(len, claims))


@pytest.mark.parametrize(
    "keys",
    [
        "address: 10.129.9.9",
        "environment: {ALLOW: '10.129.9.*'}",
        "volumes: ['./acl:/acl']",
        "volumes: ['./zone:/z']",
    ],
)
def test_a_lab_that_names_its_addresses_keeps_them_in_every_variant(compile_text, keys):
    files = {"acl": "allow 10.129.9.0/24;", "zone": "$ORIGIN 9.129.10.in-addr.arpa."}
    text = "matrix: {a: [x, y]}\n" + PC.replace("client,", f"client, {keys},")
    assert compile_text(text, files, variant="y").lab.inet == INET


def test_a_variant_keeps_its_network_when_the_matrix_grows(write_lab, cli, tmp_path):
    networks = []
    for values in ("[x, y]", "[x, w, y]"):
        assert cli("build", write_lab(f"matrix: {{a: {values}}}\n{PC}"), "--variant=y")[0] == 0
        [state] = tmp_path.glob("output/*-y/.dnsb/state.json")
        networks.append(json.loads(state.read_text())["sections"]["variant"]["network"])
    assert networks[0] == networks[1] != str(INET)


def test_one_output_folder_is_built_again_for_another_variant(write_lab, cli, tmp_path):
    lab = write_lab(f"matrix: {{a: [x, y]}}\n{PC}")
    for flags, value in (([], "x"), (["--variant=y"], "y"), ([], "x")):
        assert cli("build", lab, "-o", "out", *flags)[0] == 0
        assert [path.read_text() for path in tmp_path.glob("out/pc/**/a")] == [value]


@pytest.fixture
def three(write_lab, fleet):
    """One variant passes, one fails, and one does not build."""
    fleet.runtime.programs["pc"] = lambda argv: Result(argv[-1] == "bad", "", "")
    return write_lab("""
        matrix: [{name: good, on: pc}, {name: bad, on: pc}, {name: typo, on: px}]
        builds: {pc: {image: client}}
        checks: [{run: "${vars.name}", node: "${vars.on}"}]
    """)


def test_every_report_has_every_variant(three, cli, tmp_path):
    status, out, _ = cli("test", three, "--jobs=1", "--json", "--junit=r.xml", "--html=r.html")
    report = json.loads(out)
    assert (status, report["ok"]) == (1, False)
    assert [(check["variant"], check["ok"]) for check in report["checks"]] == [
        ("good", True),
        ("bad", False),
        ("typo", False),
    ]
    assert [variant["status"] for variant in report["variants"]] == ["passed", "failed", "not run"]
    assert [suite.get("name") for suite in ElementTree.parse("r.xml").getroot()] == ["good", "bad", "typo"]
    assert "bad: run bad on pc" in (tmp_path / "r.html").read_text()


def test_a_variant_that_is_not_run_is_no_pass(three, cli):
    status, out, _ = cli("test", three, "--jobs=1", "--variant=[gt]*")
    assert (status, out.splitlines()[-1]) == (1, "of 2 variants, 1 not run")
    assert "no service matches 'px'" in out.splitlines()[-2]
    assert cli("test", three, "--variant=good")[0] == 0
