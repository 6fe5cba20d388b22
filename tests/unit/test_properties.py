"""What must hold for any lab, any edit and any text."""

import json
import shutil
import tempfile
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from dnsb.core.problems import LabError
from dnsb.pipeline import compile_lab
from tests.unit.projects import build, restore, save, seeded, snapshot

INET = IPv4Network("10.85.0.0/27")
NAMES = st.sampled_from("abcdefgh")
# Pieces that mean something to YAML, Compose, a shell, a zone file or dnsb's variables.
PIECES = [
    *"$${}<>:.-#'\"\\ \t\n\r*&!%@`|,[]=~/;()",
    "${",
    "$<",
    "$$",
    ": ",
    " #",
    "---",
    "\x85",
    "\u2028",
    "\ufeff",
]
WORDS = [
    "no",
    "null",
    "true",
    "010",
    "1e3",
    "0x1f",
    "1_0",
    "1.20",
    "53:53",
    "2001-01-01",
    "a",
    "HOME",
    "é",
    "名",
]
TEXT = st.lists(st.sampled_from(PIECES + WORDS) | st.characters(codec="utf-8"), max_size=8).map("".join)


def fresh(tmp_path):
    return Path(tempfile.mkdtemp(dir=tmp_path))


def compose_of(files):
    return yaml.safe_load(files["docker-compose.yml"].data)


def as_compose_reads(text):
    """Compose fills in its own variables, so no `$` may stand alone."""
    assert "$" not in text.replace("$$", "")
    return text.replace("$$", "$")


def compiled_or_refused(lab):
    try:
        return compile_lab(lab)
    except LabError as failure:
        assert all(problem.pos for problem in failure.problems), failure
        return None


ADDRESSING = st.one_of(
    st.just({}),
    st.just({}),
    st.integers(2, 12).map(lambda host: {"address": str(INET[host])}),
    st.integers(0, 3).map(lambda count: {"count": count}),
    st.sampled_from([{"address": ""}, {"address": "192.0.2.1"}, {"network_mode": "none"}]),
)


@seeded(30)
@given(st.lists(st.dictionaries(NAMES, ADDRESSING, min_size=2), min_size=2, max_size=5))
def test_addresses_never_collide_and_survive_edits(tmp_path, versions):
    folder, before = fresh(tmp_path), {}
    for version in versions:
        builds = {name: {"image": "debian:12", **keys} for name, keys in version.items()}
        static = [keys["address"] for keys in version.values() if keys.get("address")]
        try:
            project = build(save(folder / "lab.yml", inet=str(INET), builds=builds)).project
        except LabError as failure:
            empty = all(keys.get("count") == 0 for keys in version.values())
            assert empty or len(set(static)) < len(static) or "too small" in str(failure)
            continue
        compose = yaml.safe_load((project / "docker-compose.yml").read_bytes())
        networks = {
            name: entry.get("networks", {}).get("app_net") for name, entry in compose["services"].items()
        }
        now = {name: network["ipv4_address"] for name, network in networks.items() if network}
        pool = IPv4Network(compose["networks"]["app_net"]["ipam"]["config"][0].get("ip_range", "0.0.0.0/32"))
        assert len(set(now.values())) == len(now)
        for name, address in now.items():
            assert INET[1] < IPv4Address(address) < INET[-1] and IPv4Address(address) not in pool
            asked = version.get(name, {}).get("address", "")
            if asked.startswith("10."):
                assert address == asked
            elif name in before and before[name] not in static:
                assert address == before[name]
        before = now


PATHS = st.sampled_from(["x", "x/y", "x/y/z", "w"])
SERVICE = st.one_of(
    st.dictionaries(PATHS.map("/{}".format), st.sampled_from(["", "1", "#!2"]), max_size=2).map(
        lambda files: {"image": "client", "files": files}
    ),
    st.just({"image": "debian:12", "volumes": ["./data:/x"]}),
    st.builds(
        lambda image, zone, host, signed: {
            "image": image,
            "ref": "std:auth",
            "behavior": f"{zone} master www A 192.0.2.{host}",
            "dnssec": signed,
        },
        st.sampled_from(["bind", "unbound"]),
        st.sampled_from(["test", "lab"]),
        st.integers(1, 2),
        st.booleans(),
    ),
)
EDIT = st.one_of(
    st.tuples(st.just("service"), st.sampled_from("abc"), SERVICE),
    st.tuples(st.just("service"), st.sampled_from("abc"), st.none() | SERVICE),
    st.tuples(st.just("data"), PATHS, st.sampled_from(["1", "2", None])),
    st.tuples(st.just("damage"), st.integers(0, 99), st.sampled_from([b"edited", None])),
)


def put(folder, name, text):
    """Makes `name` the one thing in the folder: a file, or for None a folder."""
    shutil.rmtree(folder, ignore_errors=True)
    (folder / name).parent.mkdir(parents=True)
    (folder / name).mkdir() if text is None else (folder / name).write_text(text)


@seeded(20)
@given(st.lists(EDIT, min_size=4, max_size=8))
def test_after_any_edits_the_output_equals_a_build_from_nothing(tmp_path, edits):
    folder = fresh(tmp_path)
    lab, project, other = folder / "lab.yml", folder / "output/demo", folder / "other"
    builds = {"d": {"image": "debian:12", "volumes": ["./data:/x"]}}
    put(folder / "data", "x", "0")
    build(save(lab, builds=builds))
    for kind, which, value in edits:
        if kind == "service":
            builds = {name: keys for name, keys in {**builds, which: value}.items() if keys}
        elif kind == "data":
            put(folder / "data", which, value)
        else:
            files = sorted(name for name, (data, _) in snapshot(project).items() if data is not None)
            path = project / files[which % len(files)]
            path.write_bytes(value) if value else path.unlink()
        before = snapshot(project)
        try:
            build(save(lab, builds=builds))
        except LabError:
            assert snapshot(project) == before
            continue
        state = snapshot(project, state=True)
        restore(other, {name: state[name] for name in (".dnsb", ".dnsb/state.json", ".dnsb/state.copy.json")})
        build(lab, output=other, force=True)
        assert snapshot(project) == snapshot(other)


@seeded(120)
@given(TEXT)
def test_text_reaches_a_file_and_compose_as_it_is(tmp_path, monkeypatch, text):
    in_file = text.replace("${", "$${").replace("$<", "$$<")
    monkeypatch.setenv("LAB_TEXT", text.replace("\0", ""))
    ways = {"own": text.replace("$", "$$"), "var": "${vars.text}", "env": "$<env.LAB_TEXT>"}
    service = {
        "image": "debian:12",
        "environment": ways,
        "command": ["echo", *ways.values()],
        "files": {f"/{way}": f"={value}" for way, value in {**ways, "own": in_file}.items()},
    }
    compiled = compiled_or_refused(save(tmp_path / "lab.yml", vars={"text": in_file}, builds={"a": service}))
    assert (compiled is None) == ("\0" in text)
    if compiled:
        files = compiled.output.files
        entry = compose_of(files)["services"]["a"]
        assert [*map(as_compose_reads, [*entry["environment"].values(), *entry["command"][1:]])] == [text] * 6
        assert [files[f"a/contents/_mounts/{way}"].data for way in ways] == [f"={text}".encode()] * 3


@seeded(100)
@given(TEXT.filter(lambda text: "$" not in text), st.sampled_from(["lab", "service", "path", "key"]))
@example("..", "lab")
@example("..", "service")
@example("docker-compose.yml", "service")
@example("../../../x", "path")
def test_a_name_is_kept_or_refused_and_leads_no_write_astray(tmp_path, text, place):
    folder = fresh(tmp_path)
    names = {"lab": "demo", "service": "a", "path": "f", "key": "K", place: text}
    service = {
        "image": "debian:12",
        "files": {f"/{names['path']}": "text"},
        "environment": {names["key"]: "v"},
    }
    lab = save(folder / "lab.yml", name=names["lab"], builds={names["service"]: service})
    if compiled := compiled_or_refused(lab):
        project = build(lab).project
        assert project.parent == folder / "output" and project.name == names["lab"]
        assert all(path.is_relative_to(project) for path in (folder / "output").rglob("*"))
        entry = compose_of(compiled.output.files)["services"][names["service"]]
        assert entry["container_name"] == f"{names['lab']}-{names['service']}"
        assert entry["environment"] == {names["key"]: "v"}
        source, target, _ = entry["volumes"][0].split(":")
        assert Path(target) == Path("/", names["path"].lstrip("/"))
        assert (project / source).resolve().is_relative_to(project.resolve())
        assert (project / source).read_text() == "text"


VARIABLE_PIECES = [
    *[
        "${",
        "${",
        "$<",
        "}",
        "}",
        ">",
        "$",
        "$$",
        ":",
        "::",
        ".",
        "-",
        ":-",
        " ",
        "\n",
        "/",
        "0",
        "é",
        "X",
        "{",
    ],
    *[
        "name",
        "ip",
        "rip",
        "index",
        "image",
        "image.",
        "version",
        "project.",
        "inet",
        "services.",
        "s.",
        "a",
        "a.",
    ],
    *[
        "vars",
        "vars.",
        "v",
        "w",
        "list",
        "env.",
        "read.",
        "lab.yml",
        "required",
        "origin",
        "user",
        "volumes",
        "~",
    ],
]
VARIABLE_TEXT = st.lists(st.sampled_from(VARIABLE_PIECES), max_size=12).map("".join)
KEYS = ["user", "image", "address", "ref", "count", "resolver", "volumes", "files", "environment"]


@seeded(200)
@given(VARIABLE_TEXT, VARIABLE_TEXT, st.sampled_from([*KEYS, "name", "inet", "include", "domain"]))
def test_any_variable_is_filled_in_or_refused_at_its_place(tmp_path, text, other, key):
    text = f"${{{text}}}" if len(other) % 2 else text
    value = {"volumes": [text], "files": {f"/{text}": text}, "environment": [text]}.get(key, text)
    doc = {"vars": {"v": other, "w": "v", "list": ["A=1"]}, "builds": {"a": {"image": "debian:12"}}}
    (doc["builds"]["a"] if key in KEYS else doc)[key] = value
    compiled = compiled_or_refused(save(tmp_path / "lab.yml", **doc))
    if compiled:
        as_compose_reads(json.dumps(compose_of(compiled.output.files)["services"]["a"]))
