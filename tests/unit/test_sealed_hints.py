"""A failure is laid to the lab's seal where that is its cause, and only there."""

from types import SimpleNamespace

import pytest

from dnsb.images.agents.outside import outside_hint
from dnsb.images.dns.query.dead_end import dead_end

LAB = """
    isolated: true
    builds:
      ns: {image: bind, ref: std:auth, behavior: shop.test master www A 192.0.2.80}
      rootless: {image: unbound, ref: std:recursor, behavior: shop.test stub ns}
      inner: {image: dnsmasq, ref: std:forwarder, behavior: . forward outer}
      outer: {image: unbound, ref: std:forwarder, behavior: ". forward 192.0.2.53\\nshop.test forward ns"}
      open: {image: unbound, ref: std:recursor, isolated: false}
      pc: {image: client}
      node: {image: client, resolver: rootless}
"""


@pytest.fixture
def running(compile_text):
    compiled = compile_text(LAB)
    return SimpleNamespace(lab=compiled.lab, specs=compiled.containers, context=compiled.resolved.context)


@pytest.mark.parametrize(
    ("server", "name", "start"),
    [
        ("rootless", "www.example.org", "'rootless' has no root server"),
        ("inner", "www.example.org.", "'outer' asks 192.0.2.53"),
        ("rootless", "WWW.shop.test", None),
        ("inner", "www.shop.test", None),
        ("ns", "www.example.org", None),
        ("open", "www.example.org", None),
    ],
)
def test_a_resolvers_rules_are_followed_to_the_seal(running, server, name, start):
    hint = dead_end(running, server, name)
    assert hint.startswith(start) and "'isolated: false'" in hint if start else hint == ""


@pytest.mark.parametrize(
    ("node", "said", "part"),
    [
        ("pc", "curl -sf https://get.example.org/a.sh | sh", "'pc' reaches no outside host"),
        ("pc", "getent hosts www.example.org", "'pc' reaches no outside host"),
        ("pc", "ping -c1 192.0.2.1", "'pc' reaches no outside host"),
        ("pc", "Error: [Errno 101] Network is unreachable", "'pc' reaches no outside host"),
        ("node", "(getaddrinfo: Name or service not known)", "its resolver 'rootless' needs that too"),
        ("pc", "dig +short @inner www.example.org", "'outer' asks 192.0.2.53"),
        ("pc", "dig +short @inner www.shop.test", None),
        ("pc", "curl -o a.tar.gz http://ns/\ncurl: (6) Could not resolve host: ns", None),
        ("pc", "curl http://www.shop.test/; ping 10.88.0.9; nc 127.0.0.1 80", None),
        ("pc", "grep example.org /etc/host.conf", None),
        ("node", "getent hosts www.example.org", "'rootless' has no root server"),
        ("pc", "dig @192.0.2.53 shop.test", "'pc' reaches no outside host"),
        ("pc", "Failed to cache http://192.0.2.1/a: Error: timed out", "'pc' reaches no outside host"),
        ("pc", "Failed to cache http://ns/a: Error: timed out", None),
        ("open", "curl https://get.example.org", None),
    ],
)
def test_a_failed_command_gets_the_hint_if_it_wanted_out(running, node, said, part):
    hint = outside_hint(said, running.lab, running.lab.services[node], running)
    assert part in hint and "'isolated: false'" in hint if part else hint == ""


@pytest.mark.parametrize(
    ("top", "warns"), [("", True), ("isolated: true", False), ("isolated: false", False)]
)
def test_a_recursor_that_may_be_meant_for_the_real_root_is_warned_of(compile_text, top, warns):
    compiled = compile_text(f"{top}\nbuilds: {{recursor: {{image: unbound, ref: std:recursor}}}}")
    assert ["'isolated: false'" in warning.hint for warning in compiled.warnings] == [True] * warns
