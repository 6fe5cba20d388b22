"""dnsb's verdict on a Puppet run is never kinder than the agent's, nor harsher. All cases share one lab."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from dnsb.checks.steps import check_steps, run_steps
from dnsb.core.problems import LabError
from dnsb.images import agent_of
from dnsb.images.agents.run import run_agent
from tests.live.helpers import eventually, run_dnsb

LAB = """
name: test-puppet-verdicts-{series}
inet: 10.84.4{series}.0/24
isolated: true
images:
  chosen: {{ref: "puppet:{series}"}}
builds:
  puppet: {{image: chosen, ref: std:server, puppet: {{code: {{production: code, staging: staging}}}}}}
  one: {{image: chosen, ref: std:agent, systemd: true, puppet: {{facts: {{role: web}}}}}}
  two: {{image: chosen, ref: std:agent, puppet: {{environment: staging}}}}
"""
SITE = "code/manifests/site.pp"
OWN = "code/modules/own"
SOUND = "file { '/tmp/a': content => 'a' }\n"
FILES = {
    SITE: SOUND,
    "code/environment.conf": "environment_timeout = unlimited\n",
    f"{OWN}/lib/puppet/type/odd.rb": """
        Puppet::Type.newtype(:odd) do
          newparam(:name, namevar: true)
          def generate; self[:name] == 'generate' ? raise('cannot generate') : []; end
        end
    """,
    f"{OWN}/lib/puppet/provider/odd/one.rb": """
        Puppet::Type.type(:odd).provide(:one) do
          def self.prefetch(resources); raise 'cannot prefetch' if resources.key?('prefetch'); end
        end
    """,
    f"{OWN}/lib/puppet/functions/own/old.rb": """\
        Puppet::Functions.create_function(:'own::old') do
          def old; Puppet.deprecation_warning('own::old is deprecated', 'own::old'); end
        end
    """,
    "staging/manifests/site.pp": "warning('of staging')\nfile { '/tmp/tier': content => $facts['tier'] }",
    "staging/modules/site/lib/facter/tier.rb": "Facter.add(:tier) { setcode { 'front' } }\n",
}
RESTORE = "cp /etc/dnsb/puppet/puppet.conf /etc/puppet/puppet.conf; rm -f /var/cache/puppet/state/*.lock"
full = pytest.mark.full


@pytest.fixture(scope="module", params=["7", pytest.param("8", marks=full)])
def lab(request, start_lab):
    lab = start_lab(LAB.format(series=request.param), FILES)
    yield lab
    lab.running.down(volumes=True)


@pytest.fixture
def write(lab):
    """Changes files of the lab for one test. None removes one."""
    before = {}

    def put(path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            path.unlink()
        else:
            path.write_text(text)
            path.chmod(0o755 if text.startswith("#!") else 0o644)

    def write(files):
        for name, text in files.items():
            path = lab.path.parent / name
            before.setdefault(path, path.read_text() if path.exists() else None)
            put(path, text)
        lab.update()

    yield write
    for path, text in before.items():
        put(path, text)
    lab.update()
    lab.run("one", RESTORE)


@pytest.fixture
def warnings(lab, monkeypatch):
    """Each as its node, its message, and its place below the lab's folder."""
    seen = []
    monkeypatch.chdir(lab.path.parent)
    monkeypatch.setattr(type(lab.running), "warn", lambda _, *warning: seen.append(warning))
    return seen


def converge(lab, node="one"):
    return run_agent(lab.running, lab.running.lab.services[node])


def check(lab, write, *checks):
    text = (lab.path.read_text().partition("checks:")[0] + "checks:\n") + "".join(
        f"  - {c}\n" for c in checks
    )
    write({"lab.yml": text})
    return run_steps(check_steps(lab.running.lab), lab.running)


def configure(lab, setting, value):
    # Of two lines in a section, the first counts.
    assert not lab.run(
        "one", ["sed", "-i", f"/^.agent.$/a {setting} = {value}", "/etc/puppet/puppet.conf"]
    ).code


def test_looking_sees_the_facts_of_the_nodes_environment_and_leaves_no_trace(lab, write):
    write({"staging/manifests/more.pp": "exec { '/bin/touch /tmp/applied': noop => false }"})
    traces = "find /var/cache/puppet /var/lib/puppet /tmp /etc/puppet -type f | sort"
    before = lab.run("two", traces).stdout
    results = check(
        lab,
        write,
        "{catalog: 'File[/tmp/tier]', node: two, params: {content: front}}",
        "{order: ['Exec[/bin/touch /tmp/applied]', 'File[/tmp/tier]'], node: two}",
    )
    assert [result.ok for result in results] == [True, True], results
    assert lab.run("two", traces).stdout == before
    assert lab.run("puppet", "ls /var/lib/puppetserver/server_data/facts").stdout == ""


def test_sound_code_passes_with_no_warning(lab, warnings):
    run = converge(lab)
    assert (run.ok, run.total, run.skipped, warnings) == (True, 1, [], []), run.detail


def test_a_check_compiles_with_the_facts_of_now(lab, write):
    write({SITE: f"class web {{}} class db {{}} include $facts['role'] {SOUND}"})
    assert converge(lab).ok
    write({"lab.yml": lab.path.read_text().replace("role: web", "role: db")})
    (result,) = check(lab, write, "{classes: [web], node: one}")
    assert result.detail == "one: expected [web], got [db] in production"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({f"{OWN}/lib/facter/a.rb": "Facter.add(:a) { setcode { nil.lines } }"}, "resolving custom fact"),
        pytest.param({f"{OWN}/lib/facter/a.rb": "Facter.add(:a) {"}, f"{OWN}/lib/facter/a.rb", marks=full),
        ({f"{OWN}/facts.d/a.sh": "#!/bin/sh\nno-such-tool"}, f"{OWN}/facts.d/a.sh failed: "),
        pytest.param({f"{OWN}/facts.d/a.json": "{'a': 1"}, f"{OWN}/facts.d/a.json", marks=full),
        ({SITE: f"{SOUND}err('no port')"}, f"logged error ({SITE}:2): no port"),
    ],
)
def test_an_error_that_is_only_logged_fails_the_run_and_a_look(lab, write, warnings, files, expected):
    write(files)
    run = converge(lab)
    assert (run.ok, expected in run.detail) == (False, True), run.detail
    service = lab.running.lab.services["one"]
    for look in (agent_of(service).classes, agent_of(service).order):
        with pytest.raises(LabError) as raised:
            look(lab.running, service)
        assert expected in str(raised.value)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("odd { 'generate': }", "cannot generate"),
        ("odd { 'prefetch': }", "cannot prefetch"),
        ("notify { 'a': } ~> exec { '/bin/false': refreshonly => true }", "Failed to call refresh"),
        ("notify { 'a': } -> notify { 'b': } -> Notify['a']", "(Notify[a] => Notify[b] => Notify[a])"),
        pytest.param("file { 'relative': }", "must be fully qualified", marks=full),
        pytest.param("exec { '/bin/sh -c \"kill -9 $PPID\"': provider => shell }", "", marks=full),
    ],
)
def test_what_fails_the_agent_fails_the_run(lab, write, code, expected):
    write({SITE: code})
    run = converge(lab)
    assert (run.ok, expected in run.detail) == (False, True), run.detail


@pytest.mark.parametrize(
    ("setting", "value", "expected"),
    [
        ("postrun_command", "/bin/false", "Could not run command from postrun_command"),
        pytest.param("prerun_command", "/bin/false", "Could not run command from prerun_command", marks=full),
        ("noop", "true", "its settings say 'noop = true'"),
        pytest.param("pluginfactsource", "puppet:///none", "Failed to retrieve plugin", marks=full),
        pytest.param("report_port", "1", "Could not send report", marks=full),
        pytest.param("server", "puppet.corp.test", "add 'puppet.corp.test' to the 'aliases'", marks=full),
        pytest.param("[", "", "Could not parse /etc/puppet/puppet.conf", marks=full),
    ],
)
def test_a_setting_that_spoils_the_run_fails_it(lab, write, setting, value, expected):
    configure(lab, setting, value)
    run = converge(lab)
    assert (run.ok, expected in run.detail) == (False, True), run.detail


def test_a_disabled_agent_fails_whatever_its_last_report_says(lab, write):
    assert not lab.run("one", "puppet agent --disable 'for repairs'").code
    run = converge(lab)
    assert (run.ok, "for repairs" in run.detail) == (False, True), run.detail


def test_no_cache_hides_an_edit_and_no_report_is_needed(lab, write):
    configure(lab, "report", "false")
    configure(lab, "use_cached_catalog", "true")
    assert converge(lab).ok
    write({SITE: "fail('broken now')"})
    assert "broken now" in converge(lab).detail


def test_what_was_not_applied_is_named_and_is_no_change(lab, write, warnings):
    code = """\
        file { '/tmp/planned': content => 'a', noop => true }
        exec { 'nightly': command => '/bin/false', schedule => 'never' }
        exec { 'slow': command => '/bin/false', tag => 'slow' }
        file { '/tmp/loud': content => 'a', loglevel => crit }
        schedule { 'never': period => never }
    """
    write({SITE: code})
    configure(lab, "skip_tags", "slow")
    run = converge(lab)
    assert (run.ok, run.changed, run.total) == (True, 1, 2), run.detail
    assert run.skipped == [
        f"File[/tmp/planned] ({SITE}:1): it would change, but is set to 'noop'",
        f"Exec[nightly] ({SITE}:2): it is outside its schedule",
        f"Exec[slow] ({SITE}:3): the agent's 'skip_tags' leave it out",
    ]


def test_an_empty_catalog_gives_its_likely_cause(lab, write, warnings):
    write({SITE: None, "code/site.pp": SOUND})
    run = converge(lab)
    assert (run.ok, run.total) == (False, 0)
    assert run.detail.endswith("Puppet finds no manifest in code/manifests; move code/site.pp there")


def test_a_cycle_has_no_order(lab, write):
    write({SITE: "notify { 'a': } -> notify { 'b': } -> Notify['a']"})
    (result,) = check(lab, write, "{order: ['Notify[a]', 'Notify[b]'], node: one}")
    assert (result.ok, "dependency cycle" in result.detail) == (False, True)


def test_rich_data_compiles_for_a_check_and_shows_no_secret(lab, write):
    write({SITE: "file { '/tmp/a': content => Deferred('join', [[Sensitive('hunter2')]]) }"})
    said = run_dnsb("puppet", "catalog", lab.path, "guest", check=True)
    assert ("File[/tmp/a]" in said.stdout, "hunter2" in said.stdout, said.stderr.count("warning")) == (
        True,
        False,
        0,
    )


def test_each_node_gets_its_own_warnings_every_time(lab, write, warnings):
    write({SITE: f"{SOUND}warning('listen will go')\nown::old()\nnotify {{ 'a': loglevel => warning }}"})
    compiled = [("one", "listen will go", f"{SITE}:2"), ("one", "own::old is deprecated", f"{SITE}:3")]
    for _ in range(2):
        with ThreadPoolExecutor() as pool:
            assert all(run.ok for run in pool.map(lambda node: converge(lab, node), ("one", "two")))
        others = [("one", "a", ""), ("two", "of staging", "staging/manifests/site.pp:1")]
        assert sorted(warnings) == sorted([*compiled, *others])
        warnings.clear()
    check(lab, write, "{classes: [], node: one}")
    assert warnings == compiled
    said = run_dnsb("puppet", "catalog", "lab.yml", "guest", cwd=lab.path.parent, check=True)
    assert f"{SITE}:3" in said.stderr


def test_a_test_meets_no_type_that_another_environment_has_loaded(lab, write):
    write({SITE: "odd { 'a': }", "staging/manifests/more.pp": "odd { 'b': }"})
    # As in any Puppet server, the type now serves the environment that lacks it.
    assert converge(lab).ok
    assert check(lab, write, "{catalog: 'Odd[b]', node: two}")[0].ok
    done = run_dnsb("test", lab.path)
    assert (done.returncode, "Unknown resource type: 'odd'" in done.stdout) == (1, True), done.stdout


def test_an_interrupt_ends_the_run_and_its_commands(lab, write):
    write({SITE: "exec { '(sleep 987 &); sleep 986': provider => shell }"})
    service = lab.running.lab.services["one"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(converge, lab)
        eventually(lambda: lab.run("one", ["pgrep", "-fx", "sleep 986"]).code, 0)
        agent_of(service).interrupt(lab.running, service)
        assert not waiting.result(10).ok
    assert lab.run("one", ["pgrep", "-fx", "sleep 98."]).stdout == ""
    write({SITE: SOUND})
    assert converge(lab).ok


def test_a_unit_that_fails_shows_the_end_of_its_journal(lab, write):
    unit = "[Service]\\nType=oneshot\\nExecStart=/bin/sh -c 'seq 70; echo no port; sleep 0.3; exit 1'\\n"
    code = f"""
        file {{ '/etc/systemd/system/app.service': content => "{unit}" }}
        -> service {{ 'app': ensure => running }}
    """
    write({SITE: code})
    assert "no port" in converge(lab).detail


def test_the_paths_and_types_of_puppets_own_packages_work(lab, write):
    code = """
        file { '/opt/puppetlabs/facter/facts.d/a.txt': content => "site=east\\n" }
        file { '/etc/puppetlabs/facter/facts.d/b.txt': content => "rack=7\\n" }
        exec { '/bin/false': unless => '/opt/puppetlabs/puppet/bin/ruby /opt/puppetlabs/bin/facter -v' }
        package { 'json': provider => puppet_gem }
        file { '/tmp/place': content => "${facts['site']}${facts['rack']}" }
        @zone { 'a': } @zfs { 'a': } @scheduled_task { 'a': }
        yumrepo { 'site': baseurl => 'file:///srv/repo' }
    """
    write({SITE: code})
    for run in (converge(lab), converge(lab)):
        assert run.ok, run.detail
    assert lab.run("one", "cat /tmp/place").stdout == "east7"


def test_code_may_manage_name_resolution_and_the_agent_itself(lab, write):
    code = """
        file { '/etc/resolv.conf': content => "nameserver 127.0.0.53\\n" }
        file { '/etc/hosts': content => "127.0.0.1 localhost ${trusted['certname']}\\n" }
        exec { '/bin/echo "runinterval = 1h" >> /etc/puppet/puppet.conf':
          unless => '/bin/grep -q runinterval /etc/puppet/puppet.conf',
        }
        ~> service { 'puppet': ensure => running, enable => true }
    """
    write({SITE: code})
    (result,) = check(lab, write, "{converge: one}")
    assert result.ok, result.detail
    # The daemon makes no run of its own, which would be a second chance.
    last = lab.run("one", "cat /var/cache/puppet/public/last_run_summary.yaml").stdout
    assert not lab.run("one", "systemctl restart puppet").code
    time.sleep(6)
    assert lab.run("one", "cat /var/cache/puppet/public/last_run_summary.yaml").stdout == last != ""
    assert not lab.run("one", "systemctl disable --now puppet").code
