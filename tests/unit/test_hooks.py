"""DNSSEC hooks that work on files, and what they are told."""

import json

import pytest

from tests.unit.dns_labs import content, lab_text, records
from tests.unit.test_dnssec import NOW, ds_of, hierarchy, load, signed_sets

FILE = 'f"temp:/services/{service_name}/zones/{zone.filename}"'
DS = '"key:/ns/a.test.ds"'


def hooked(**hooks):
    return {"enable": True, "hooks": hooks}


def test_pre_edits_what_is_signed_and_post_what_is_served(compile_text):
    pre = f'fs.append_text({FILE} + ".unsigned", f"{{zone / \'new\'}} 60 IN A 192.0.2.2")'
    post = f'fs.append_text({FILE}, "late.a.test. 60 IN A 192.0.2.3")'
    compiled = compile_text(hierarchy(hooked(pre=pre, post=post)), now=NOW)
    assert {"new.a.test. 60 A 192.0.2.2", "late.a.test. 60 A 192.0.2.3"} < {
        *records(compiled, "ns", "a.test")
    }
    signed = signed_sets(load(compiled))
    assert (("new.a.test.", "A") in signed, ("late.a.test.", "A") in signed) == (True, False)


def test_the_file_and_the_text_follow_each_other(compile_text):
    pre = [
        'zone_text += "one 60 TXT 1\\n"',
        f'p = {FILE} + ".unsigned"; fs.write_text(p, fs.read_text(p).replace("one 60", "two 60"))',
        'zone_text = zone_text.replace("two 60", "three 60")',
    ]
    assert records(compile_text(hierarchy(hooked(pre=pre))), "ns", "a.test", "TXT") == [
        'three.a.test. 60 TXT "1"'
    ]


def test_a_hook_may_edit_another_zone(compile_text):
    pre = 'fs.append_text("temp:/services/ns/zones/db.a.test.unsigned", "far 60 TXT 1")'
    compiled = compile_text(hierarchy(root=hooked(pre=pre)), now=NOW)
    assert ("far.a.test.", "TXT") in signed_sets(load(compiled))


def test_mid_adds_a_ds_that_the_parent_signs(compile_text):
    spare = f"7 13 2 {'ab' * 32}"
    compiled = compile_text(hierarchy(hooked(mid=f'fs.append_text({DS}, "a.test. IN DS {spare}")')), now=NOW)
    root = load(compiled, "root", "root")
    assert {str(ds) for ds in root.find_rdataset("a.test.", "DS")} == {spare, str(ds_of(load(compiled)))}
    assert ("a.test.", "DS") in signed_sets(root)


@pytest.mark.parametrize("mid", [f"fs.remove({DS})", f'fs.write_text({DS}, "")'])
def test_mid_makes_a_delegation_insecure(compile_text, mid):
    compiled = compile_text(hierarchy(hooked(mid=mid)))
    assert not records(compiled, "root", "root", "DS")
    assert not any(" DS" in line for line in records(compiled, "root", "root", "NSEC"))


def test_mid_edits_the_anchor_of_a_topmost_zone(compile_text):
    mid = f'fs.write_text("key:/root/root.ds", ". IN DS 7 13 2 {"AB" * 32}")'
    config = content(compile_text(hierarchy(root=hooked(mid=mid))), "rec", "unbound/unbound.conf")
    assert [line.strip() for line in config.splitlines() if "trust-anchor:" in line] == [
        f'trust-anchor: ". DS 7 13 2 {"AB" * 32}"'
    ]


@pytest.mark.parametrize("algorithm", ["ecdsa", "ed25519", "rsa", "14"])
def test_the_key_files_are_fit_for_include(compile_text, algorithm):
    endings = [f"{job}.{part}" for job in ("ksk", "zsk") for part in ("key", "private")]
    rec = {"volumes": [f"key:/ns/a.test.{ending}:/k/{ending}" for ending in endings]}
    first = compile_text(hierarchy({"algorithm": algorithm}, rec=rec))
    files = {f"keys/{ending}": content(first, "rec", f"_mounts/k/{ending}") for ending in endings}
    second = compile_text(hierarchy({"include": "keys"}), files, now=NOW)
    assert not second.warnings
    assert ds_of(load(second)) == ds_of(load(first))
    assert ("x.y.a.test.", "A") in signed_sets(load(second))


@pytest.mark.parametrize(("top", "text"), [({}, "a.test"), ({"compat": "DNSB"}, "a.test.")])
def test_what_a_hook_is_told(compile_text, top, text):
    mid = (
        "import json\n"
        "graph = {name: [e['zone'].label, e['service'], e['parent'], e['children']]"
        " for name, e in zone_graph.items()}\n"
        "facts = [zone, zone.fqdn, zone.parent, config['hostname'], graph, fs.listdir('key:/ns')]\n"
        "fs.write_text('temp:/told', json.dumps(facts))"
    )
    ns = {"dnssec": hooked(mid=mid), "behavior": "a.test master www A 192.0.2.1", "hostname": "mine"}
    root = {"dnssec": True, "behavior": ". master a.test NS ns", "volumes": ["temp:/told:/told"]}
    told = json.loads(content(compile_text(lab_text(top, root=root, ns=ns)), "root", "_mounts/told"))
    assert told == [
        *(text, "a.test.", "test.", "mine"),
        {".": ["root", "root", None, ["a.test."]], "a.test.": ["a.test", "ns", ".", []]},
        [f"key:/ns/a.test.{end}" for end in ("ds", "ksk.key", "ksk.private", "zsk.key", "zsk.private")],
    ]
