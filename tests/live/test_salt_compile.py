"""Salt's listed nodes: `dnsb compile`, `dnsb salt` and `dnsb diff`, with no container but one copy."""

import json
from contextlib import contextmanager

import pytest

from dnsb.core.options import Options
from dnsb.images.agents.listed import PLATFORMS, select_listed
from dnsb.images.salt import script
from dnsb.images.salt.compiler import SaltCompiler
from dnsb.images.salt.listed import compile_nodes
from dnsb.images.salt.platforms import named_grains
from dnsb.images.salt.settings import PYTHON, SERIES
from dnsb.workflow import Workflow
from tests.live.diff_lab import Checkout, pairs
from tests.live.helpers import run_dnsb
from tests.live.salt_compile_lab import FILES, MISTAKES, OTHER_MISTAKES, SOUND, lab_text

IMAGES = ["salt", *(pytest.param(f"salt:{series}", marks=pytest.mark.full) for series in SERIES[1:])]


@contextmanager
def copies(lab):
    with Workflow(lab, Options()).open().copies() as revision:
        yield revision


def compiled(revision, *globs, backwards=False, **options):
    nodes = select_listed(revision.lab, globs)[:: -1 if backwards else 1]
    server = revision.lab.services[nodes[0].server]
    catalogs = compile_nodes(revision, server, nodes, in_full=True, **options)
    return dict(zip((node.label for node in nodes), catalogs, strict=True))


@pytest.fixture(scope="module", params=IMAGES)
def site(request, place_lab):
    return place_lab(lab_text(request.param, 10), FILES, "test-salt-compile")


@pytest.fixture(scope="module")
def revision(site):
    with copies(site) as revision:
        yield revision


@pytest.fixture(scope="module")
def catalogs(revision):
    return compiled(revision)


def said(remarks):
    return "\n".join(map(str, remarks))


def test_each_mistake_fails_its_node_at_its_line(catalogs):
    expected = {name: (place, text) for name, (_, place, text) in MISTAKES.items()} | OTHER_MISTAKES
    wrong = {}
    for name, (place, text) in expected.items():
        catalog = catalogs[f"{name}@rocky-9"]
        remarks = [*catalog.errors, *catalog.faults]
        if not remarks or not all(place in one.place and text in one.message for one in remarks):
            wrong[name] = said(remarks)
        assert not any("line " in one.message or "/var/" in one.message for one in remarks), said(remarks)
    assert not wrong


def test_sound_code_passes_on_systems_that_the_container_is_not(catalogs):
    sound = {label: one for label, one in catalogs.items() if label.partition("@")[0] in SOUND}
    assert {label: said([*one.errors, *one.faults]) for label, one in sound.items()} == dict.fromkeys(
        sound, ""
    )
    windows, rocky = catalogs["systems@windows-2022"], catalogs["systems@rocky-9"]
    assert (windows.size, rocky.size, windows.warnings, rocky.warnings) == (8, 8, [], [])
    assert rocky.resources["pkgrepo.managed[epel]"] == {"baseurl": "https://repo.test/9"}
    assert rocky.classes == {"base": ["systems", "fine"]}
    assert catalogs["classified@rocky-9"].classes == {"base": ["fine"]}
    assert catalogs["late@debian-12"].resources["file.managed[/b]"]["contents"] == "x\n"


def test_the_trees_own_modules_take_part(catalogs):
    assert catalogs["own@debian-12"].resources == {"banner.written[util-own-Debian-quiet]": {"text": "space"}}


def test_code_that_asks_the_container_is_warned_of(catalogs):
    warnings = said(catalogs["curious@debian-12"].warnings)
    for text in (
        "curious.sls:1: cmd.run is answered by the container",
        "curious.sls:2: mine.get knows of no other minion",
        "curious.sls:3: the filter 'which' is answered",
        "_modules/site.py:14: Python's os.stat is answered",
        "curious.sls:5: old style",
        "the code has changed /etc/touched in the container",
    ):
        assert text in warnings
    assert "unless grains.present[tier] has run" in said(catalogs["late@debian-12"].warnings)
    assert catalogs["fine@debian-12"].warnings == catalogs["own@debian-12"].warnings == []


def test_nothing_leaks_from_one_compile_into_the_next(revision, catalogs):
    names = ("greedy", "systems", "own", "late", "jinja", "template", "cycle", "yaml")
    cold = compiled(revision, *names, cold=True)
    assert cold == compiled(revision, *names, backwards=True) == {label: catalogs[label] for label in cold}
    for platform, system in {"debian-12": "deb", "alma-9": "other", "fedora-43": "other"}.items():
        assert cold[f"greedy@{platform}"].resources["test.nop[a]"] == {
            "seen": [["greedy"], ["ann", "greedy"], ["127.0.0.1", "192.0.2.10", "greedy"], ["greedy"], 1],
            "os": system,
            "filtered": "x-greedy",
        }


def test_coverage_names_the_code_that_no_node_reached(revision, catalogs):
    code = SaltCompiler().code(revision, revision.lab.services["salt"])
    reached = {key for catalog in catalogs.values() for key in catalog.reached}
    missed = {code[key][:2] for key in code.keys() - reached}
    # A compile that is killed tells nothing.
    assert missed == {("SLS", "unused"), ("template", "lib/unused.j2"), ("SLS", "crashes")}
    assert {"states/top.sls", "states/lib/defaults.yaml", "pillar/common.sls"} <= reached


def test_questions_about_a_listed_node(site):
    def ask(question, *words):
        return json.loads(run_dnsb("salt", question, site, *words, "--json", check=True).stdout)

    order = [(step["id"], step["reason"].partition(":")[0]) for step in ask("order", "systems@windows-2022")]
    assert order[:2] == [("Web-Server", "definition"), ("site", "definition")]
    [value] = ask("pillar", "own", "people")["values"]
    assert (value["value"], value["origins"][0]["line"]) == (["ann"], 1)
    assert not Workflow(site, Options()).find().instances()


@pytest.mark.full
def test_the_other_questions(site):
    def ask(question, *words):
        return run_dnsb("salt", question, site, *words, "--json")

    assert json.loads(ask("top", "classified").stdout) == {"base": ["fine"]}
    assert list(json.loads(ask("highstate", "own").stdout)) == ["util-own-Debian-quiet"]
    assert [low["__id__"] for low in json.loads(ask("lowstate", "own", "fine").stdout)] == ["fine"]
    assert "W3SVC" in json.loads(ask("render", "systems@windows-2022", "systems").stdout)["text"]
    assert "cmd.run is answered by the container" in ask("lowstate", "curious").stderr
    for node, text in {"jinja": "jinja.sls:2:", "pillar": "broken.sls:2:", "classifier": "status 4"}.items():
        failed = ask("lowstate", node)
        assert failed.returncode == 1 and text in failed.stderr, failed.stderr


MASTERLESS = """\
    inet: 10.131.11.0/24
    isolated: true
    builds:
      solo:
        image: salt
        ref: std:masterless
        salt:
          states: ./states
          pillar: ./pillar
          top: {"web*": [web], "db*": [db], hang: [hang]}
          pillar_top: [site]
          grains: {rack: of-the-container}
          platforms: [./host.yml]
          nodes: {web.site.test: {grains: {num_cpus: 8}}, db: {}}
    """
TREE = {
    "host.yml": "local: {id: other, os: Arch, os_family: Arch, kernel: Linux, num_cpus: 1, mem_total: 512}\n",
    "pillar/site.sls": "port: 22\nflag: 0\nslot: a\nunused: 1\nschedule: {a: {days: 1}}\n",
    "states/web.sls": """\
        /tool: {file.managed: [source: 'salt://tool', mode: keep]}
        /appended: {file.append: [source: 'salt://port.conf']}
        /slot: {file.managed: [contents: '__slot__:salt:pillar.get(slot)']}
        /flag: {file.serialize: [dataset_pillar: flag]}
        echo: {cmd.run: [name: 'echo {{ "{{ pillar.port }}" }}', template: jinja]}
        /grains:
          file.managed:
            - contents: {{ [grains.host, grains.domain, grains.num_cpus, grains.mem_total] | join(' ') }}
            - user: {{ grains.get('rack', 'nobody') }}
        """,
    "states/db.sls": "a: {test.nop: [onlyif: [{fun: site.is_ready}]]}\n",
    "states/hang.sls": "a: test.nop\n{% do salt['test.sleep'](1000) %}\n",
    "states/tool": "echo\n",
    "states/port.conf": "Port {{ pillar.port }}\n",
    "states/rollout.sls": "{% from 'hosts.jinja' import hosts %}\nroll: {salt.state: [tgt: {{ hosts }}]}\n",
    "states/hosts.jinja": "{% set hosts = 'web*' %}\n",
    "states/_modules/site.py": "def is_ready():\n    return __pillar__['unused'] > 0\n",
    "states/_runners/tidy.py": "def run():\n    return 1\n",
    "states/README.md": "one\n",
}


@pytest.fixture(scope="module")
def committed(place_lab):
    return Checkout(place_lab(MASTERLESS, TREE, "test-salt-compile-diff"))


@pytest.fixture
def checkout(committed):
    yield committed
    committed.restore()


def test_diff_shows_what_a_run_reads_late(checkout):
    checkout.edit("lab.yml", "  solo:", "  solo: # Still the same.")
    checkout.edit("host.yml", "512", "1024")
    checkout.write(
        "pillar/site.sls",
        "port: 23\nflag: false\nslot: b\nunused: 2\nschedule: {a: {days: 2}}\n",
    )
    (checkout.folder / "states/tool").chmod(0o755)
    checkout.edit("states/hosts.jinja", "web*", "db*")
    checkout.edit("states/_modules/site.py", "0", "1")
    checkout.edit("states/_runners/tidy.py", "1", "2")
    checkout.edit("states/README.md", "one", "two")

    found, printed = checkout.json()

    web = {name: pairs(changes) for name, changes in found["web.site.test@host"]["changed"].items()}
    assert web.pop("Plugin[states/_modules/site.py]") and web.pop("Pillar[schedule]")
    assert web == {
        "file.managed[/tool]": {"kept mode": ("0644", "0755")},
        "file.append[/appended]": {"contents of salt://port.conf": ("Port 22\n", "Port 23\n")},
        "file.managed[/slot]": {"contents": ("a\n", "b\n")},
        "file.serialize[/flag]": {"dataset": (0, False)},
        "cmd.run[echo]": {"rendered name": ("echo 22", "echo 23")},
        "file.managed[/grains]": {"contents": ("web site.test 8 512\n", "web site.test 8 1024\n")},
    }
    # Its module may read any of the pillar.
    assert pairs(found["db@host"]["changed"]["Pillar[unused]"]) == {"unused": (1, 2)}
    assert {"File[states/hosts.jinja]", "Plugin[states/_runners/tidy.py]"} <= set(found["solo"]["changed"])
    assert "README" not in printed and "of-the-container" not in printed


def test_a_compile_that_hangs_fails_its_node(checkout, monkeypatch):
    checkout.edit("lab.yml", "db: {}", "db: {}, hang: {}")
    monkeypatch.setattr(script, "SECONDS", 3)
    with copies(checkout.lab) as revision:
        [error] = compiled(revision, "hang")["hang@host"].errors
    assert error.message == "the compile did not end in 3 seconds"


# As /etc/os-release has them: ID, NAME, VERSION and VERSION_CODENAME.
OS_RELEASES = {
    "debian": ("debian", "Debian GNU/Linux", "{release} ({name})", "{name}"),
    "ubuntu": ("ubuntu", "Ubuntu", "{release} LTS", "{name}"),
    "rocky": ("rocky", "Rocky Linux", "{release} ({name})", None),
    "alma": ("almalinux", "AlmaLinux", "{release} ({name})", None),
    "fedora": ("fedora", "Fedora Linux", "{release} (Container Image)", ""),
    "opensuse": ("opensuse-leap", "openSUSE Leap", "{release}", None),
}
LIKE = {
    "ubuntu": "debian",
    "rocky": "rhel centos fedora",
    "alma": "rhel centos fedora",
    "opensuse": "suse opensuse",
}
CORE = """
import json, salt.grains.core as core
from salt.modules import cmdmod
core.__salt__ = {"cmd.run": cmdmod._run_quiet, "cmd.run_all": cmdmod._run_all_quiet}
grains = core._linux_distribution_data()
print(json.dumps(grains | core._osrelease_data(grains["os"], grains["osfullname"], grains["osrelease"])))
"""


@pytest.mark.full
def test_the_platforms_have_the_grains_that_salt_derives(site):
    with copies(site) as revision:
        revision.exec("salt", ["rm", "/etc/debian_version", "/usr/bin/lsb_release"])
        for platform in (name for name in PLATFORMS if not name.startswith("windows")):
            ours, system = named_grains(platform), platform.partition("-")[0]
            release, name = ours["osrelease"], ours["oscodename"]
            fields = dict(
                zip(("ID", "NAME", "VERSION", "VERSION_CODENAME"), OS_RELEASES[system], strict=True)
            )
            fields |= {"VERSION_ID": release, "ID_LIKE": LIKE.get(system)}
            fields["PRETTY_NAME"] = f"{fields['NAME']} {fields['VERSION']}"
            fields["CPE_NAME"] = f"cpe:/o:opensuse:leap:{release}" if system == "opensuse" else None
            text = "".join(f'{key}="{value}"\n' for key, value in fields.items() if value is not None)
            stdin = text.format(release=release, name=name).encode()
            done = revision.exec(
                "salt", ["sh", "-c", 'cat > /etc/os-release; "$@"', "-", PYTHON, "-c", CORE], stdin=stdin
            )
            theirs = json.loads(done.stdout or pytest.fail(done.stderr))
            names = [key for key in theirs if key.startswith("os")]
            assert {key: ours[key] for key in names} == {key: theirs[key] for key in names}, platform
