"""The volume sources that a build makes itself: `key:/` and `temp:/`."""

import dns.zone
import pytest

from dnsb import shipped
from tests.unit.dns_labs import content, lab_text, records
from tests.unit.test_dnssec import ds_of, hierarchy, load


def mounting(*volumes, **more):
    return {"image": "bind", "behavior": ". hint root", "volumes": list(volumes), **more}


def test_the_roots_key_and_all_ds_records(compile_text):
    rec = mounting("key:/root.key:/k/root", "key:/all.ds:/k/all", "key:/ns/a.test.ds:/k/one")
    compiled = compile_text(hierarchy(rec=rec))
    root, child = load(compiled, "root", "root"), load(compiled)

    def given(name, owner, kind):
        text = "$TTL 0\n" + content(compiled, "rec", f"_mounts/k/{name}")
        return list(
            dns.zone.from_text(text, ".", relativize=False, check_origin=False).find_rdataset(owner, kind)
        )

    assert given("root", ".", "DNSKEY") == [
        key for key in root.find_rdataset(".", "DNSKEY") if key.flags == 257
    ]
    assert given("all", ".", "DS") == [ds_of(root)]
    assert given("all", "a.test.", "DS") == given("one", "a.test.", "DS") == [ds_of(child)]


def other_keys(context):
    return {"other/name": context.lab.name}


def test_another_maker_of_keys(compile_text, monkeypatch):
    monkeypatch.setattr(shipped, "KEY_FILES", {r"other/.*": f"{__name__}:other_keys", **shipped.KEY_FILES})
    compiled = compile_text(hierarchy(rec=mounting("key:/other/name:/k/name")))
    assert content(compiled, "rec", "_mounts/k/name") == compiled.lab.name


@pytest.mark.parametrize("phase", ["setup", "modify"])
def test_a_file_and_a_folder_from_a_script(compile_text, phase):
    script = 'fs.write_text("temp:/a/run", "#!/bin/sh\\n"); fs.write_bytes("temp://a/b/c", b"\\xff")'
    box = {"behavior": "a.test master www A 192.0.2.1", "volumes": ["temp:/a:/k/all", "temp:/a/run:/k/one"]}
    files = compile_text(lab_text({"auto": {phase: script}}, box=box)).output.files
    assert files["box/contents/_mounts/k/all/b/c"].data == b"\xff"
    assert files["box/contents/_mounts/k/one"] == files["box/contents/_mounts/k/all/run"]
    assert files["box/contents/_mounts/k/one"].mode == 0o755


def test_a_file_from_the_hook_of_a_later_service(compile_text):
    hook = 'fs.write_text("temp:/seen", zone.fqdn)'
    root = {"dnssec": {"hooks": {"post": hook}}, "behavior": ". master www A 192.0.2.1"}
    compiled = compile_text(lab_text(rec=mounting("temp:/seen:/k/seen"), root=root))
    assert content(compiled, "rec", "_mounts/k/seen") == "."


def test_a_variable_reads_what_a_script_wrote(compile_text):
    top = {"auto": {"setup": 'fs.write_text("temp:/ip.txt", "192.0.2.7")'}}
    rule = "a.test master www A ${read.temp:/ip.txt}, ${read.temp:/none::192.0.2.8}"
    found = records(compile_text(lab_text(top, ns=rule)), "ns", "a.test")
    assert found == ["www.a.test. 3600 A 192.0.2.7", "www.a.test. 3600 A 192.0.2.8"]
