"""A module whose result draws on all that Puppet could remember, and the steps that edit each part."""

from dnsb.images.agents.run import run_agent
from tests.live.helpers import container_id, edit

OWN = "production/modules/own"
FILES = {
    "production/hiera.yaml": "version: 5\nhierarchy: [{name: all, path: all.yaml}]\n",
    "production/data/all.yaml": "own::word: hiera-0\n",
    f"{OWN}/manifests/init.pp": """
        class own (String $word) {
          $words = ['manifest-0', $word, $facts['own'], $facts['outer'], own::word(), old_word(),
                    $facts['tool']]
          file { '/tmp/seen': content => epp('own/seen.epp', {'words' => $words}) }
          mark { '/tmp/mark': word => 'plain' }
          if $facts['tool'] { mark { '/tmp/late': word => 'plain', provider => late } }
        }
    """,
    f"{OWN}/templates/seen.epp": "template-0 <%= $words.join(' ') %>\n",
    f"{OWN}/facts.d/outer.txt": "outer=external-0\n",
    f"{OWN}/lib/facter/own.rb": """
        Facter.add(:own) { setcode { 'fact-0' } }
        Facter.add(:tool) { setcode { Facter::Core::Execution.execute('tool', on_fail: nil) } }
    """,
    f"{OWN}/lib/puppet/functions/own/word.rb": """
        require_relative '../../../puppet_x/own'
        Puppet::Functions.create_function(:'own::word') do
          def word; "function-0 #{PuppetX::OWN}"; end
        end
    """,
    f"{OWN}/lib/puppet/parser/functions/old_word.rb": """
        Puppet::Parser::Functions.newfunction(:old_word, type: :rvalue) { |_| 'legacy-0' }
    """,
    f"{OWN}/lib/puppet_x/own.rb": "module PuppetX; OWN = 'library-0'; end\n",
    f"{OWN}/lib/puppet/type/mark.rb": """
        Puppet::Type.newtype(:mark) do
          newparam(:name, namevar: true)
          newproperty(:word) { munge { |word| "#{word} type-0" } }
        end
    """,
    f"{OWN}/lib/puppet/provider/mark/file.rb": """
        Puppet::Type.type(:mark).provide(:file) do
          defaultfor kernel: 'Linux'
          def mine; " provider-0\\n"; end
          def word; File.exist?(name) && File.read(name).end_with?(mine) && File.read(name).chomp(mine); end
          def word=(word); File.write(name, word + mine); end
        end
    """,
    f"{OWN}/lib/puppet/provider/mark/late.rb": """
        Puppet::Type.type(:mark).provide(:late, parent: :file) do
          commands tool: 'tool'
          def mine; require 'lab_extra'; " #{LAB_EXTRA}\\n"; end
        end
    """,
}
EDITS = {
    "manifest": f"{OWN}/manifests/init.pp",
    "template": f"{OWN}/templates/seen.epp",
    "hiera": "production/data/all.yaml",
    "fact": f"{OWN}/lib/facter/own.rb",
    "external": f"{OWN}/facts.d/outer.txt",
    "function": f"{OWN}/lib/puppet/functions/own/word.rb",
    "legacy": f"{OWN}/lib/puppet/parser/functions/old_word.rb",
    "library": f"{OWN}/lib/puppet_x/own.rb",
    "type": f"{OWN}/lib/puppet/type/mark.rb",
    "provider": f"{OWN}/lib/puppet/provider/mark/file.rb",
}
RELOADED = ("library", "type", "provider")


def converge(lab, node):
    run = run_agent(lab.running, lab.running.lab.services[node])
    assert run.ok, run.detail
    return run


def seen(lab, node):
    return lab.run(node, "cat /tmp/seen /tmp/mark /tmp/late").stdout.split()


def assert_fresh_run_agrees(lab, node):
    done = lab.run(node, "puppet agent -t")
    assert done.code == 0, done.output


def processes(lab, node):
    worker = lab.run(node, ["pgrep", "--full", "warm.rb"]).stdout.split()
    assert len(worker) == 1
    return worker, container_id(lab, "puppet"), lab.run("puppet", "pgrep java").stdout


def assert_edit_is_seen(lab, node, part):
    before = processes(lab, node)
    edit(lab.path.parent / EDITS[part], f"{part}-0", f"{part}-1")
    assert lab.update().reloaded == (["puppet"] if part in RELOADED else [])
    assert converge(lab, node).changed == 1
    assert f"{part}-1" in seen(lab, node)
    assert processes(lab, node) == before
