"""A script's paths, its `fs` on disk and in `temp:/`, and the modules that work through them."""

import pytest

from dnsb.builder import build_lab
from dnsb.core.options import Options
from tests.unit.dns_labs import lab_text, records
from tests.unit.test_sandbox import Runner

ZONE = "$ORIGIN a.test.\n$TTL 60\n@ SOA ns root 1 1 1 1 1\n@ NS ns\nns A 10.88.0.3\nwww A 192.0.2.1\n"


@pytest.fixture
def run(tmp_path):
    root = tmp_path / "lab"
    (root / "out/.dnsb").mkdir(parents=True)
    (root / "db").write_text(ZONE)
    (tmp_path / "outside").write_text(ZONE)
    runner = Runner(root)
    yield runner
    runner.sandbox.close()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ('(workdir / "a" / "b.txt").relative_to(workdir).parts', ["a", "b.txt"]),
        ('workdir + "/db" == workdir / "db" == Path(workdir, "db")', True),
        ('fs.read_text(DNSBPath(workdir) / "db") == fs.read_text(f"file://{workdir}/db") != ""', True),
        (
            '[Path("temp:/a").parent, Path("temp:/").parent, Path("x", "key:/y")]',
            ["temp:/", "temp:/", "key:/y"],
        ),
        (
            '[Path("a/b.c").with_suffix(".d").name, Path("db").is_file(), Path("out").is_dir()]',
            ["b.d", True, True],
        ),
        ('fs.stat("db").st_size', len(ZONE)),
        ('yaml.safe_dump([Path("a"), Zone("b")])', "- a\n- b.\n"),
        (
            '[(z := Zone("a.test")).fqdn, z.label, z.filename, z.parent, z.is_root]',
            ["a.test.", "a.test", "db.a.test", "test.", False],
        ),
        (
            '[(z := Zone("root")).FQDN, z.label, z.filename, z.parent, z / "com"]',
            [".", "root", "db.root", None, "com."],
        ),
        (
            '[Zone("a.root").parent.is_root, Zone("test").join("a"), Zone("a.test") == "a.test"]',
            [False, "a.test.", True],
        ),
        ('[Zone("test").is_parent_of("b.a.test"), Zone("test").is_subdomain_of("test")]', [True, False]),
    ],
)
def test_paths_and_zones(run, expression, expected):
    script = f"""
        import yaml
        from pathlib import Path
        from dnsbuilder import Zone
        from dnsbuilder.io import DNSBPath
        result = {expression}
    """
    assert run(script) == expected


@pytest.mark.parametrize("top", ['Path("temp:/t")', 'output_dir / "t"'])
def test_the_scratch_tree_and_the_output_behave_alike(run, top):
    script = f"""
        from pathlib import Path
        top = {top}
        fs.mkdir(top / "a/empty", parents=True, exist_ok=True)
        fs.write_bytes(top / "a/bin", b"\\xff")
        fs.append_bytes(top / "a/bin", b"\\0")
        with fs.open(top / "a/deep/x.txt", "w") as file:
            file.write("one\\n")
        fs.append_text(top / "a/deep/x.txt", "two\\n")
        fs.chmod(top / "a/bin", 0o755)
        fs.copytree(top / "a", top / "b")
        fs.copy("db", top / "b/db.txt")
        fs.rmtree(top / "a/deep")
        fs.remove(top / "a/bin")
        short = lambda paths: [path.relative_to(top) for path in paths]
        result = [
            short(fs.rglob(top, "*")),
            short(fs.glob(top / "b", "*.txt")),
            short(fs.listdir(top)),
            list(fs.read_bytes(top / "b/bin")),
            fs.stat(top / "b/bin").st_mode & 0o777,
            list((top / "b/deep/x.txt").open()),
        ]
    """
    assert run(script, run.root / "out") == [
        ["a", "a/empty", "b", "b/bin", "b/db.txt", "b/deep", "b/deep/x.txt", "b/empty"],
        ["b/db.txt"],
        ["a", "b"],
        [255, 0],
        0o755,
        ["one\n", "two\n"],
    ]


def test_dnspython_and_tempfile_work_through_fs(run):
    script = """
        import tempfile
        import dns.name, dns.rdata, dns.zone
        zone = dns.zone.from_file("db", "a.test")
        zone.find_rdataset("new", "MX", create=True).add(dns.rdata.from_text("IN", "MX", "10 mail.test."), 5)
        with tempfile.TemporaryDirectory() as folder:
            zone.to_file(folder / "copy")
            again = dns.zone.from_text(fs.read_text(folder / "copy"), dns.name.from_text("a.test"))
        line = again["new"].to_text(dns.name.from_text("new", None))
        result = [again == zone, line, folder, fs.exists(folder)]
    """
    assert run(script) == [True, "new 5 IN MX 10 mail.test.", "temp:/tmp/tmp1", False]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ('(workdir / "../outside").read_text()', "not among the lab's files"),
        ('fs.copy("../outside", "temp:/x")', "not among the lab's files"),
        ('dns.zone.from_file("../outside", "a.test")', "not among the lab's files"),
        ('dns.zone.from_text("$INCLUDE db", "a.test", allow_include=True)', "$INCLUDE"),
        ('dns.zone.from_file("db", "a.test").to_file(workdir / "db")', "only under output_dir"),
        ('fs.write_text("temp:/z", "@ 1 A x"); dns.zone.from_file("temp:/z", "a.test")', "temp:/z:1:"),
        ('fs.remove(workdir / "db")', "only under output_dir"),
        ('fs.chmod(workdir / "db", 0o777)', "only under output_dir"),
        ("fs.rmtree(output_dir)", "it holds .dnsb"),
        ('fs.mkdir(output_dir / ".dnsb/x")', "not in its .dnsb"),
        ('fs.listdir("key:/")', "only the DNSSEC hooks"),
        ('fs.write_text("temp:/f", ""); fs.write_text("temp:/f/g", "")', "'temp:/f' is a file"),
    ],
)
def test_what_is_refused(run, code, said):
    assert said in run.problem(f"import dns.zone\n{code}", output_dir=run.root / "out").message
    assert (run.root / "db").read_text() == ZONE
    assert (run.root / "out/.dnsb").is_dir()


def test_a_trusted_script_has_the_same_paths(tmp_path):
    run = Runner(tmp_path, trusted=True)
    script = "import pathlib, dnsbuilder.io\npathlib.Path(dnsbuilder.io.DNSBPath(workdir) / 'x').touch()"
    try:
        run(script)
    finally:
        run.sandbox.close()
    assert (tmp_path / "x").is_file()


@pytest.mark.parametrize(("top", "folder"), [({}, "."), ({"compat": "DNSB"}, "ns")])
def test_the_output_dir_of_a_services_script(write_lab, top, folder):
    ns = {
        "behavior": "a.test master www A 192.0.2.1",
        "auto": {"post": 'fs.write_text(output_dir / "x", "1")'},
    }
    path = write_lab(lab_text({"name": "lab", **top}, ns=ns))
    build_lab(path, Options())
    assert (path.parent / "output/lab" / folder / "x").read_text() == "1"


@pytest.mark.parametrize(("top", "host"), [({}, "old"), ({"compat": "DNSB"}, "new")])
def test_a_result_is_the_new_config_only_as_in_dnsb(compile_text, top, host):
    ns = {"hostname": "old", "auto": {"setup": 'result = {**config, "hostname": "new"}'}}
    assert compile_text(lab_text(top, ns=ns)).lab.services["ns"].config["hostname"] == host


@pytest.mark.parametrize("phase", ["setup", "modify"])
@pytest.mark.parametrize("arguments", ['"my zone"', 'workdir / "my zone", zone="a.test"'])
def test_zone_from_file(compile_text, phase, arguments):
    ns = {"behavior": "a.test master own A 192.0.2.2", "auto": {phase: f"zone_from_file({arguments})"}}
    found = records(compile_text(lab_text(ns=ns), {"my zone": ZONE}), "ns", "a.test", "A")
    assert {"www.a.test. 60 A 192.0.2.1", "own.a.test. 3600 A 192.0.2.2"} < set(found)
