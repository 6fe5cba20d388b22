"""Times `dnsb compile` and `dnsb diff` on 50 roles and 4 platforms, beside the tools that they replace.

python -m benchmarks.compile [--tool puppet|salt] [--rounds 3]

The sites are those of benchmarks/compile_site.py. Each of dnsb's times is that of the whole command, with the
lab down and its images built. The other tools run in containers that are up already. Nothing else may run.
"""

import argparse
import json
import statistics
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from benchmarks.compile_site import PLATFORMS, puppet_site, salt_site, write
from dnsb import testing
from tests.live.helpers import edit, run_dnsb

# The roles on which a bare run is timed.
SAMPLE = slice(None, None, 10)
RIVALS = ["ruby-rspec-puppet", "octocatalog-diff", "git", "ruby-rugged"]
SPEC = """
# rspec-puppet keeps Facter from loading this later.
require 'hocon/config_factory'
require 'json'
require 'rspec-puppet'
RSpec.configure do |config|
  config.environmentpath = '/tmp/environments'
  config.module_path = '/site/code/site:/site/code/modules:/usr/share/puppet/vendor_modules'
  config.manifest = '/site/code/manifests/site.pp'
  config.hiera_config = '/site/code/hiera.yaml'
end
JSON.parse(File.read('/site/facts/all.json')).each do |platform, facts|
  ROLES.each do |role|
    describe "#{role}.example.test", type: :host do
      let(:facts) { facts.merge('role' => role) }
      it(platform) { is_expected.to compile.with_all_deps }
    end
  end
end
"""


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def median(action, rounds):
    return statistics.median(timed(action) for _ in range(rounds))


def succeed(lab, node, command, codes=(0,)):
    done = lab.run(node, command, timeout=3600)
    if done.code not in codes:
        sys.exit(f"{command} failed:\n{done.output[-3000:]}")
    return done.stdout


@contextmanager
def with_services(folder, services, **more):
    """The site's lab, with real nodes."""
    lab = yaml.safe_load((folder / "lab.yml").read_text())
    lab |= {"name": f"{lab['name']}-real", "builds": lab["builds"] | services, **more}
    write(folder, {"real.yml": lab})
    with testing.started(folder / "real.yml") as started:
        yield started


def compile_time(folder, rounds):
    results = json.loads(run_dnsb("compile", folder / "lab.yml", "--json", check=True).stdout)
    sizes = [result["resources"] for result in results]
    seconds = median(lambda: run_dnsb("compile", folder / "lab.yml", check=True), rounds)
    print(f"dnsb compile: {len(sizes)} compiles of {min(sizes)} to {max(sizes)} resources in {seconds:.1f} s")
    return seconds, len(sizes)


def judge(what, ratio, goal):
    print(f"{what}: {ratio:.3f} (at most {goal}){'' if ratio <= goal else '  MISSED'}", flush=True)
    return ratio <= goal


def growth(site, folder, seconds):
    site(folder, 500)
    run_dnsb("build", folder / "lab.yml", check=True)
    many = timed(lambda: run_dnsb("compile", folder / "lab.yml", check=True))
    return judge(f"ten times the nodes, {many:.1f} s", many / seconds, 11)


def salt(folder, rounds):
    roles = salt_site(folder / "site")
    seconds, count = compile_time(folder / "site", rounds)
    with with_services(folder / "site", {"node": {"image": "salt", "ref": "std:minion"}}) as lab:

        def bare(role):
            succeed(lab, "node", f"echo 'role: {role}' > /etc/salt/grains")
            return median(lambda: succeed(lab, "node", "salt-call state.show_lowstate"), rounds)

        one = statistics.mean(map(bare, roles[SAMPLE]))
    return [
        judge(f"one compile against salt-call's {one:.2f} s", seconds / count / one, 0.1),
        growth(salt_site, folder / "large", seconds),
    ]


def facts_for_rivals(site, roles):
    """The very facts that dnsb compiles with."""

    def facts(platform):
        node = f"{roles[0]}.example.test@{platform}"
        return json.loads(run_dnsb("puppet", "facts", site / "lab.yml", node, "--json", check=True).stdout)

    by_platform = {platform: facts(platform)["values"] for platform in PLATFORMS}
    files = {"all.json": json.dumps(by_platform), "roles_spec.rb": f"ROLES = {json.dumps(roles)}{SPEC}"}
    for role in roles:
        own = json.dumps(by_platform[PLATFORMS[0]] | {"role": role})
        files[f"{role}.json"] = own.replace(roles[0], role)
    write(site / "facts", files)


def octocatalog_diff(lab, roles):
    """It compiles both sides at once, so it too uses two cores."""
    succeed(lab, "rivals", "cp -R /site/code /tmp/old && cp -R /site/code /tmp/new")
    succeed(lab, "rivals", "sed -i s/Welcome/Hello/ /tmp/new/data/common.yaml")
    command = (
        "octocatalog-diff --puppet-binary /usr/bin/puppet --bootstrapped-from-dir /tmp/old "
        "--bootstrapped-to-dir /tmp/new --hostname {0}.example.test --fact-file /site/facts/{0}.json"
    )

    def diff(role):
        assert "Hello" in succeed(lab, "rivals", command.format(role), codes=(2,))

    return timed(lambda: list(map(diff, roles)))


def puppet(folder, rounds):
    site = folder / "site"
    roles = puppet_site(site)
    seconds, count = compile_time(site, rounds)
    edit(site / "code/data/common.yaml", "Welcome", "Hello")
    words = ("diff", site / "lab.yml", f"*@{PLATFORMS[0]}", "--against", "main")
    assert f"{len(roles)} of {len(roles)} nodes differ" in run_dnsb(*words, check=True).stdout
    diff = median(lambda: run_dnsb(*words, check=True), rounds)
    edit(site / "code/data/common.yaml", "Hello", "Welcome")
    facts_for_rivals(site, roles)
    services = {
        "node": {"image": "puppet:7", "ref": "std:agent"},
        "rivals": {"image": "rivals", "volumes": ["./code:/site/code", "./facts:/site/facts"]},
    }
    images = {"rivals": {"software": "puppet", "version": "7", "dependency": RIVALS}}
    with with_services(site, services, images=images) as lab:

        def bare(role):
            command = f"FACTER_role={role} puppet agent -t --noop"
            succeed(lab, "node", command, codes=(0, 2, 4, 6))
            return median(lambda: succeed(lab, "node", command, codes=(0, 2, 4, 6)), rounds)

        one = statistics.mean(map(bare, roles[SAMPLE]))
        rspec = timed(lambda: succeed(lab, "rivals", "rspec /site/facts/roles_spec.rb"))
        octocatalog = octocatalog_diff(lab, roles)
    return [
        judge(f"one compile against the agent's {one:.2f} s", seconds / count / one, 0.05),
        judge(f"all against rspec-puppet's {rspec:.1f} s", seconds / rspec, 0.33),
        judge(f"diff, {diff:.1f} s, against octocatalog-diff's {octocatalog:.1f} s", diff / octocatalog, 0.1),
        growth(puppet_site, folder / "large", seconds),
    ]


def main():
    tools = {"puppet": puppet, "salt": salt}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tool", choices=tools)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    met = []
    for name in [args.tool] if args.tool else tools:
        print(f"== {name}", flush=True)
        with TemporaryDirectory() as folder:
            met += tools[name](Path(folder), args.rounds)
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
