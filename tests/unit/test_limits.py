"""Input past a limit is refused clearly, by a process with a cap on its memory and processor time."""

import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from dnsb.core import limits

CAP_MIB = 1024
CAP_SECONDS = 10
WEB = "builds:\n  web:\n    image: client\n"


def sparse(name, size):
    Path(name).parent.mkdir(exist_ok=True)
    with open(name, "wb") as file:
        file.truncate(size)


def large_file():
    sparse("more.yml", limits.FILE_BYTES + 1)
    return "include: more.yml"


def large_copy():
    sparse("disk.img", limits.COPIED_BYTES + 1)
    return WEB + "    volumes: [./disk.img:/disk]"


def large_folder():
    for number in range(3):
        sparse(f"data/{number}", limits.COPIED_BYTES - 1)
    return WEB + "    volumes: [./data:/data]"


def many_files():
    # Links to one folder, which are quicker to make than the files that they stand for.
    for number in range(500):
        sparse(f"many/{number}", 0)
    os.mkdir("data")
    for number in range(limits.COPIED_FILES // 500 + 1):
        os.symlink("../many", f"data/{number}")
    return WEB + "    volumes: [./data:/data]"


def deep_includes():
    for number in range(limits.INCLUDE_DEPTH + 2):
        Path(f"{number}.yml").write_text(f"include: {number + 1}.yml")
    return "include: 0.yml"


def levels(count, line):
    return "".join(line.format(this=number + 1, last=number) for number in range(count))


def aliases(count):
    return "vars:\n  a0: &a0 [x]\n" + levels(count, "  a{this}: &a{this} [" + "*a{last}, " * 10 + "]\n")


def growing(count):
    return "vars:\n  v0: xxxxxxxxxx\n" + levels(count, "  v{this}: " + "${{vars.v{last}}}" * 10 + "\n")


# The limit, a lab that goes past it, and what the message says.
CASES = [
    ("FILE_BYTES", large_file, "larger than the limit of 64 MiB"),
    ("COPIED_BYTES", large_copy, "larger than the limit of 512 MiB"),
    ("COPIED_BYTES", large_folder, "limit of 512 MiB"),
    ("COPIED_FILES", many_files, "100,000 files"),
    ("NESTING", "vars: " + "[" * 1_000_000, "nested deeper than the limit of 64"),
    ("NESTING", "vars:\n  a0: &a0 x\n" + levels(99, "  a{this}: &a{this} [*a{last}]\n"), "limit of 64"),
    ("VALUES", aliases(12), "limit of 2,000,000 values"),
    ("VALUES", aliases(5) + WEB + "    count: 10000\n    x-a: *a5\ninet: 10.0.0.0/8", "2,000,000 values"),
    ("INCLUDE_DEPTH", deep_includes, "nested deeper than the limit of 32"),
    ("REF_DEPTH", "builds:\n" + levels(1100, "  s{last}: {{ref: s{this}}}\n") + "  s1100:", "limit of 64"),
    ("VARIANTS", "matrix:\n" + levels(40, "  v{this}: [a, b]\n"), "more variants than the limit of 256"),
    ("COUNT", WEB + "    count: 1000000000", "from 0 to 10000"),
    (
        "SERVICES",
        "builds:\n" + levels(999, "  s{this}x: {{image: client, count: 10000}}\n"),
        "50,000 services",
    ),
    (
        "GENERATED_RECORDS",
        "inet: 10.0.0.0/8\nbuilds: {ns: {image: bind, count: 800, behavior: a.test hosts}}",
        "limit of 1,000,000 records",
    ),
    ("VARIABLE_DEPTH", WEB + "    user: " + "${vars." * 5000 + "}" * 5000, "deeper than the limit of 10"),
    ("VARIABLE_CHARS", growing(9) + WEB + "    user: ${vars.v9}", "longer than the limit of 16 MiB"),
    ("FILLED_CHARS", growing(6) + WEB + "    count: 99\n    user: ${vars.v6}${index}", "limit of 256 MiB"),
    ("SCRIPT_SECONDS", "auto: {setup: 'while True: pass'}", "limit of 0.3 s"),
    ("SCRIPT_MIB", "auto: {setup: 'bytes(2**40)'}", "limit of 1024 MiB"),
]


def cap():
    resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS, CAP_SECONDS))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (CAP_MIB << 20, CAP_MIB << 20))


def refusal():
    command = [sys.executable, "-m", "dnsb", "lab.yml", "--script-seconds", "0.3"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)
    assert done.returncode == 1
    assert len(done.stderr) < 20_000
    assert not Path("output").exists()
    return done.stderr


def test_every_limit_has_a_case():
    assert {name for name in vars(limits) if name.isupper()} == {name for name, *_ in CASES}


def test_a_mistake_in_each_of_thousands_of_services_is_reported_quickly(write_lab):
    write_lab(
        "inet: 10.0.0.0/8\nbuilds:\n" + levels(2000, "  s{this}: {{image: client, resolver: t{this}}}\n")
    )
    said = refusal()
    assert "did you mean 's10'?" in said
    assert "stopped looking after 100 errors" in said


@pytest.mark.parametrize(("lab", "message"), [pytest.param(*case, id=name) for name, *case in CASES])
def test_past_a_limit(write_lab, lab, message):
    write_lab(lab() if callable(lab) else lab)
    assert re.search(rf"\.yml:\d+:\d+: error: .*{message}", refusal())
