"""Outside packages: working, broken, changed, and at odds with each other."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from tests.live.helpers import run_dnsb

SOFTWARE = """
    from pathlib import Path
    from dnsb.api import Container, File, Software

    class Toy(Software):
        name = "toy"
        templates = Path(__file__).parent

        def recipe(self, image, roles, context):
            return {"Dockerfile": File(b"FROM debian:12")}

        def render(self, service, context, placed):
            return Container({"/word": File(b"one")})

    IT = Toy()
"""
CHECK = """
    from dnsb import schema
    from dnsb.api import NODE, CheckKind

    class Toy(CheckKind):
        name = "toy"
        keys = {"toy": schema.integer(), "node": NODE, "run": schema.text()}

    IT = Toy()
"""
COMMAND = """
    from dnsb.api import Command, lab_arguments

    def run(args, session):
        print(*session.open().lab.services)
        return 7

    IT = Command(lab_arguments, run, "list the toys")
"""
PLAIN = "builds: {a: {image: client}}\n"
USES = {
    "software": ("builds: {a: {image: toy}}", "lab.yml:1:21"),
    "checks": (PLAIN + "checks: [{toy: 1}]", "lab.yml:2:11"),
}
BROKEN = {
    "import missing_module": "failed to load from toys:IT: ModuleNotFoundError",
    "def (": "failed to load from toys:IT: SyntaxError",
    "raise SystemExit(1)": "failed to load from toys:IT: SystemExit",
    "IT = 3": "is not an instance of",
}


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site"


@pytest.fixture
def install(site):
    def write(group, code, name="toy", package="toys"):
        (site / package).mkdir(parents=True, exist_ok=True)
        (site / package / "__init__.py").write_text(dedent(code))
        info = site / f"{package}-1.0.dist-info"
        info.mkdir(exist_ok=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[dnsb.{group}]\n{name} = {package}:IT\n")

    return write


@pytest.fixture
def dnsb(site):
    return lambda *args: run_dnsb(*args, env={"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"})


def test_a_command(install, dnsb, write_lab):
    install("commands", COMMAND)
    done = dnsb("toy", write_lab(PLAIN))
    assert (done.returncode, done.stdout, done.stderr) == (7, "a\n", "")
    assert "\n  toy         list the toys\n" in dnsb("--help").stdout
    assert "_shtab_dnsb_toy_" in dnsb("completion", "bash").stdout
    assert "did you mean 'toy'?" in dnsb("toyy").stderr


def test_a_kind_of_check_is_validated_and_known_to_editors(install, dnsb, write_lab):
    install("checks", CHECK)
    assert (
        dnsb("validate", write_lab(PLAIN + "checks: [{toy: 1, run: x}, {run: x, node: a}]")).returncode == 0
    )
    said = dnsb("validate", write_lab(PLAIN + "checks: [{toy: x}, {toy: 1, node: b}]")).stderr
    assert "lab.yml:2:16: error: 'checks[0].toy' must be a whole number" in said
    assert "lab.yml:2:35: error: no service matches 'b'" in said
    assert '"toy"' in dnsb("schema").stdout


@pytest.mark.parametrize("code", BROKEN)
@pytest.mark.parametrize("group", USES)
def test_a_broken_plugin_stops_only_the_labs_that_use_it(install, dnsb, write_lab, group, code):
    install(group, code)
    text, place = USES[group]
    done = dnsb(write_lab(text))
    assert done.returncode == 1 and done.stderr.startswith(f"{place}: error: the ")
    assert done.stderr.count(f"'toy' of the package toys {BROKEN[code]}") == 1

    # A registry's image and an unknown key each make dnsb ask every software.
    done = dnsb(write_lab("builds: {a: {image: 'some/image', tier: gold, user: '${tier}'}}"))
    assert done.returncode == 0 and f"'toy' of the package toys {BROKEN[code]}" in done.stderr
    assert sorted(dnsb("lab.yml").stderr.splitlines()) == sorted(done.stderr.splitlines()), "skipped or not"


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("images: {mine: {ref: 'toy:1'}}\nbuilds: {a: {image: mine}}", "1:23"),
        ("builds: {a: {ref: 'toy:x'}}", "1:20"),
    ],
)
def test_every_way_to_name_a_broken_software_is_located(install, dnsb, write_lab, text, place):
    install("software", "1 / 0")
    assert dnsb(write_lab(text)).stderr.startswith(
        f"lab.yml:{place}: error: the software 'toy' of the package"
    )


def test_a_broken_command_fails_only_when_it_is_typed(install, dnsb, write_lab):
    install("commands", "1 / 0")
    done = dnsb("toy")
    assert done.returncode == 1 and done.stderr.startswith(
        "error: the command 'toy' of the package toys failed to"
    )
    assert [dnsb(*args).returncode for args in (["--help"], ["completion"], [write_lab(PLAIN)])] == [0, 0, 0]
    findings = json.loads(dnsb("doctor", "--json").stdout)["findings"]
    assert ("plugins", "warning") in [(found["name"], found["status"]) for found in findings]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('File(b"one")', "1 / 0", "failed: ZeroDivisionError"),
        ("return Container", "Container", "failed: TypeError('render must return a Container')"),
        ('name = "toy"', 'name = "other"', "must have 'toy' as its name"),
    ],
)
def test_a_mistake_in_a_software_names_its_package(install, dnsb, write_lab, old, new, said):
    install("software", SOFTWARE.replace(old, new))
    done = dnsb(write_lab(USES["software"][0]))
    assert done.stderr.startswith(f"lab.yml:1:21: error: the software 'toy' of the package toys {said}")


def test_two_packages_that_claim_one_name(install, dnsb, write_lab):
    install("software", SOFTWARE)
    install("software", SOFTWARE, package="rival")
    message = "the packages rival and toys each offer the software 'toy'"
    assert dnsb(write_lab(USES["software"][0])).stderr.startswith(f"lab.yml:1:21: error: {message}")
    done = dnsb(write_lab(PLAIN))
    assert done.returncode == 0 and done.stderr.startswith(f"warning: {message}")


@pytest.mark.parametrize(
    ("group", "name"), [("software", "client"), ("checks", "run"), ("commands", "build")]
)
def test_a_shipped_name_stays_dnsbs(install, dnsb, write_lab, group, name):
    install(group, "IT = None", name)
    done = dnsb("build", write_lab(PLAIN + "checks: [{run: x, node: a}]"))
    assert done.returncode == 0
    assert f"'{name}' of the package toys is not used, since dnsb has its own of that name" in done.stderr


def test_installing_changing_or_removing_a_plugin_ends_a_skipped_build(install, dnsb, write_lab, site):
    lab = write_lab(PLAIN + "auto: {setup: print('compiled')}")

    def compiles():
        first, second = ("compiled" in dnsb(lab).stderr for _ in range(2))
        return first and not second

    assert compiles()
    install("commands", COMMAND)
    assert compiles()
    (site / "toys/helper.py").write_text("")
    assert compiles()
    shutil.rmtree(site)
    assert compiles()


def test_a_plugin_in_an_archive_is_found(install, write_lab, site):
    install("commands", COMMAND)
    archive = shutil.make_archive("plugins", "zip", site)
    assert run_dnsb("toy", write_lab(PLAIN), env={"PYTHONPATH": archive}).stdout == "a\n"


def test_the_public_names_have_types(tmp_path):
    """Checked from outside the checkout, where only `py.typed` makes them count."""
    code = "import dnsb\nfrom dnsb.api import Run\nreveal_type(dnsb.validate('x'))\nRun(ok='yes')"
    environment = {"PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "-c", code],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert 'Revealed type is "list[str]"' in done.stdout.replace("builtins.", "")
    assert 'Argument "ok" to "Run" has incompatible type' in done.stdout
