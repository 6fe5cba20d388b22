"""The step `rebuild`. The example `rollover` runs it on real servers."""

import pytest

from dnsb.workflow import Workflow
from tests.unit.fake_runtime import FakeRuntime

LAB = """\
name: ${vars.lab}
vars: {lab: lab, address: 192.0.2.1, conf: ""}
builds:
  ns: {image: nsd, behavior: ". master www A ${vars.address}"}
  rec: {image: unbound, behavior: . hint ns, extra_conf: "${vars.conf}"}
checks:
  - {run: "true", node: ns}
  - """


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ("{rebuild: {adress: 1}}", "did you mean 'address'?"),
        ("{rebuild: {}}", "changes nothing"),
        ("{rebuild: {address: }}", "rebuild.address"),
        ("{rebuild: {address: 1}, wait: 5}", "takes no 'wait'"),
    ],
)
def test_mistakes_are_found_by_the_build(write_lab, cli, step, said):
    status, _, err = cli("validate", write_lab(LAB + step))
    assert (status, "lab.yml:8:" in err, said in err) == (1, True, True)


@pytest.mark.parametrize(
    ("values", "ok", "said"),
    [
        ("address: 192.0.2.2", True, "reloaded ns"),
        ("address: 192.0.2.1", False, "change no service"),
        ("lab: other", False, "makes it another lab"),
        ("address: nonsense", False, "no service named 'nonsense'"),
        ("conf: 'server: verbosity: 2'", False, "'rec' was recreated and lost its cache"),
    ],
)
def test_the_lab_is_as_written_afterwards(write_lab, tmp_path, values, ok, said):
    workflow = Workflow(write_lab(f"{LAB}{{rebuild: {{{values}}}}}"), connect=FakeRuntime().connect)

    result = workflow.test(keep=True)[-1]

    assert (result.ok, said in result.detail) == (ok, True)
    assert "A 192.0.2.1\n" in (tmp_path / "output/lab/ns/contents/zones/db.root").read_text()
    assert not any(workflow.up().changes)
