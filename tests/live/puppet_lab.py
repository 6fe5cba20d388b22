"""The code and the steps that the tests of Puppet 7 and 8 share."""

import json

from tests.live.helpers import compose, container_id, edit, eventually, run_dnsb

SITE = "production/manifests/site.pp"
DEMO = "production/modules/demo"
FILES = {
    SITE: """
        node 'one', 'two' { include demo }
        node /^guest/ { notify { 'facts': message => [$trusted['certname'], $facts['motto'], $facts['os']] } }
    """,
    # An isolated lab cannot download, so the agents make the package that they install.
    f"{DEMO}/manifests/init.pp": """
        class demo {
          service { 'ticker': ensure => running, subscribe => [Package['ticker'], File['/etc/ticker']] }
          file { '/etc/ticker': source => 'puppet:///modules/demo/ticker.conf', require => Package['ticker'] }
          package { 'ticker': provider => dpkg, source => '/tmp/ticker.deb', require => Exec['pack'] }
          exec { 'pack':
            command => 'chmod -R 755 /tmp/src && dpkg-deb -b /tmp/src /tmp/ticker.deb',
            creates => '/tmp/ticker.deb',
            path    => '/usr/bin',
            require => File['/tmp/src'],
          }
          file { '/tmp/src': source => 'puppet:///modules/demo/src', recurse => true }
          file { '/etc/motd': content => "first ${facts['motto']}" }
        }
    """,
    f"{DEMO}/files/ticker.conf": "interval = 1\n",
    f"{DEMO}/files/src/DEBIAN/control": """\
        Package: ticker
        Version: 1.0
        Architecture: all
        Maintainer: nobody <nobody@example.com>
        Description: a service that sleeps
    """,
    f"{DEMO}/files/src/etc/init.d/ticker": """\
        #!/bin/sh
        case $1 in
          start) start-stop-daemon -S -b -m -p /run/ticker.pid -x /bin/sleep -- 86400 ;;
          stop) start-stop-daemon -K -o -p /run/ticker.pid ;;
          restart) $0 stop && $0 start ;;
          status) start-stop-daemon -T -p /run/ticker.pid ;;
        esac
    """,
}
MOTTO = "a&b+c %41 é 名"


def ask(*args):
    return json.loads(run_dnsb(*args, "--json", check=True).stdout)


def assert_converges(lab):
    first = ask("converge", lab.path)
    assert {name: (run["ok"], run["changed"] >= 5) for name, run in first.items()} == {
        "one": (True, True),
        "two": (True, True),
    }
    for agent in first:
        state = "dpkg-query -Wf '${Status}\\n' ticker && cat /etc/ticker && service ticker status && echo up"
        assert lab.run(agent, state).stdout == "install ok installed\ninterval = 1\nup\n"
    assert ask("converge", lab.path) == {name: {"ok": True, "changed": 0, "failed": 0} for name in first}


def assert_converges_after_recreation(lab):
    before = container_id(lab, "puppet")
    compose(lab.running.project, "up", "-d", "--force-recreate", "--pull", "never")
    eventually(lambda: lab.run("one", "test -e /run/dnsb-ready -a ! -e /etc/ticker").code, 0)
    assert container_id(lab, "puppet") != before
    assert_converges(lab)


def assert_edit_needs_no_restart(lab):
    def server():
        return container_id(lab, "puppet"), lab.run("puppet", "pgrep java").stdout

    before = server()
    edit(lab.path.parent / DEMO / "manifests/init.pp", "first", "second")
    assert ask("converge", lab.path, "one") == {"one": {"ok": True, "changed": 1, "failed": 0}}
    assert lab.run("one", "cat /etc/motd").stdout == f"second {MOTTO}"
    assert server() == before
