"""`dnsb init --from`, apart from what each software makes of a folder."""

import pytest
import yaml

from dnsb import images
from dnsb.interfaces.proposal import Existing, Proposal
from dnsb.pipeline import compile_lab


@pytest.fixture
def offer(tmp_path, monkeypatch):
    (tmp_path / "Their Code").mkdir()
    monkeypatch.chdir(tmp_path)

    def offer_(lab, **said):
        proposal = Proposal(Existing(tmp_path, tmp_path), "a thing")
        proposal.settings = lab
        vars(proposal).update(said)
        monkeypatch.setattr(images.software("client"), "propose", lambda existing: proposal)

    return offer_


def test_it_writes_one_file_and_says_what_it_did(offer, cli, tmp_path):
    odd = {"a, b": "${shell} $<x> no: #", "word": "no", "number": "010", "list": [1, True, None]}
    lab = {"vars": odd, "builds": {"a": {"image": "client", "files": {"/x": odd["a, b"]}}}}
    offer(lab, found=["this"], guessed=["that"], missing=["x;\nget it"])

    status, out, _ = cli("init", "--from", "Their Code")

    assert (status, sorted(path.name for path in tmp_path.rglob("*"))) == (0, ["Their Code", "lab.yml"])
    assert out.startswith("wrote lab.yml, for a thing\n  found:   this\n  guessed: that\n  missing: x;")
    compiled = compile_lab(tmp_path / "lab.yml")
    assert (compiled.lab.name, compiled.lab.isolated, compiled.warnings) == ("their-code", True, [])
    assert compiled.containers["a"].files["/x"].data.decode() == odd["a, b"]
    assert yaml.safe_load((tmp_path / "lab.yml").read_text())["vars"] | {"a, b": ""} == odd | {"a, b": ""}


@pytest.mark.parametrize("count", [1, 8, 40])
def test_it_keeps_to_twenty_lines(offer, cli, tmp_path, count):
    long = {"image": "client", "vars": {f"key{n}": "x" * 30 for n in range(5)}}
    builds = {f"n{n}": long for n in range(count)}
    offer({"builds": builds})
    cli("init", "--from", "Their Code")
    text = (tmp_path / "lab.yml").read_text()
    assert len([line for line in text.splitlines() if not line.startswith("#")]) <= 20
    assert yaml.safe_load(text)["builds"] == builds


def test_it_overwrites_nothing(offer, cli, tmp_path):
    offer({})
    (tmp_path / "lab.yml").symlink_to("gone")
    status, _, said = cli("init", "--from", "Their Code")
    assert (status, "'lab.yml' exists already" in said, (tmp_path / "gone").exists()) == (1, True, False)


def test_an_unknown_folder_is_an_error(offer, cli, tmp_path):
    (tmp_path / "Their Code/notes.txt").touch()
    status, _, said = cli("init", "--from", "Their Code")
    assert (status, "'Their Code' holds no code that dnsb recognises" in said) == (1, True)
    assert not (tmp_path / "lab.yml").exists()


def test_a_flag_that_would_do_nothing_is_refused(offer, cli):
    offer({})
    assert "with no test suites" in cli("init", "--from", "Their Code", "--suite", "x")[2]
    assert cli("init", "--suite", "x")[0] == cli("init", "salt", "--from", ".")[0] == 2


def with_variants(tmp_path, variants):
    proposal = Proposal(Existing(tmp_path, tmp_path), "a thing")
    given = proposal.add_variants(variants)
    proposal.add_service("a", proposal.add_image("host", "salt", given["salt"]), vars=given["data"])
    return proposal


def test_only_what_differs_between_variants_is_a_variable(tmp_path):
    rows = {"a": {"salt": "3006", "data": [1], "os": "x"}, "b": {"salt": "3006", "data": [True], "os": "x"}}
    lab = with_variants(tmp_path, rows).lab
    assert lab["matrix"] == [{"name": "a", "data": [[1]]}, {"name": "b", "data": [[True]]}]
    assert (lab["images"]["host"]["ref"], lab["builds"]["a"]["vars"]) == ("salt:3006", "${vars.data}")
    assert "matrix" not in with_variants(tmp_path, {"a": rows["a"]}).lab


def test_a_long_variant_is_written_once_and_its_text_stays_text(offer, cli, tmp_path):
    data = {f"key{n}": "${shell} " + "x" * 30 for n in range(5)}
    rows = {f"a{n}": {"salt": f"300{n}", "data": data} for n in (6, 7)} | {"b": {"salt": "3006", "data": {}}}
    offer(with_variants(tmp_path, rows).lab)
    cli("init", "--from", "Their Code")
    text = (tmp_path / "lab.yml").read_text()
    assert (text.count("$${shell}"), '{ref: "salt:${vars.salt}"}' in text) == (5, True)
    first, second, _ = yaml.safe_load(text)["matrix"]
    assert second == first | {"name": "a7", "salt": "3007"}


@pytest.mark.parametrize(
    ("names", "written"),
    [(["a", "a-13"], "a*"), (["a"], "a"), (["a-13", "b"], ["a-13", "b"]), (["a", "a-13", "b"], None)],
)
def test_a_check_names_its_variants_unless_all_run_it(tmp_path, names, written):
    proposal = with_variants(tmp_path, {name: {"salt": "3006", "data": {}} for name in ("a", "a-13", "b")})
    proposal.add_check(run="true", variant=names)
    assert proposal.lab["checks"][0].get("variant") == written
