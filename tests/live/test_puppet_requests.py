"""Tags, a manifest and lookups on an agent with a server."""

import pytest

from tests.live import puppet_requests

LAB = """
name: test-puppet-requests-{series}
inet: 10.127.1{series}.0/24
isolated: true
images:
  chosen: {{ref: "puppet:{series}"}}
builds:
  puppet: {{image: chosen, ref: std:server, puppet: {{code: code, classifier: {{"*": [demo::extra]}}}}}}
  web: {{image: chosen, ref: std:agent, puppet: {{facts: {{tier: gold}}}}}}
"""


@pytest.fixture(scope="module", params=["7", pytest.param("8", marks=pytest.mark.full)])
def lab(request, start_lab):
    lab = start_lab(LAB.format(series=request.param), puppet_requests.FILES)
    yield lab
    lab.running.down(volumes=True)


def test_tags_and_a_manifest(lab):
    puppet_requests.assert_tags(lab, "web")
    puppet_requests.assert_manifest(lab, "web")


def test_lookup(lab):
    puppet_requests.assert_lookup(lab, "web")
