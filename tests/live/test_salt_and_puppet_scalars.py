"""A value in a lab file means what Salt's or Puppet's own YAML reader makes of it."""

import json

import pytest
import yaml

from dnsb.core.problems import Problems, Source
from dnsb.core.yaml_writer import dump
from dnsb.images.puppet.options import puppet_data
from dnsb.images.salt.settings import salt_data
from dnsb.pipeline.load import parse
from tests.live.engines import run
from tests.live.helpers import open_lab

WORDS = """yes No ON off yEs y n true nULL 0 -0 +1 007 0644 -0644 08 0o7 0x1F 0b11 1_000 1,000 1__0 1.20 1. .5
    -.5 1e3
    1.0e+3 1.0e3 1_0.5 1.2.3 12:30 1:02:03 -1:30 12:30.5 25:70 53:53 10.0.0.1
    123456789012345678901234 'no' "1" """
TEXT = "".join(f"- {word}\n" for word in WORDS.split()) + "- {80: a, on: b, '81': c}\n"
# Each prints what it read as JSON, with the mapping as pairs, since its keys are not all text.
SALT = """
import json, sys, salt.utils.yaml
*values, last = salt.utils.yaml.safe_load(sys.stdin.read())
print(json.dumps([values, list(last.items())]))
"""
PUPPET = """
require 'puppet'
*values, last = Puppet::Util::Yaml.safe_load(STDIN.read)
puts JSON.generate([values, last.to_a])
"""


@pytest.mark.parametrize(
    ("service", "data", "reader"),
    [
        ("image: salt, ref: std:masterless", salt_data, ["/opt/salt/bin/python", "-c", SALT]),
        ("image: puppet, ref: std:agent", puppet_data, ["ruby", "-e", PUPPET]),
    ],
    ids=["salt", "puppet"],
)
def test_the_tool_reads_the_same_from_dnsbs_file_as_from_its_own(write_lab, service, data, reader):
    lab = open_lab(write_lab(f"builds: {{a: {{{service}}}, puppet: {{image: puppet, ref: std:server}}}}"))
    image, wanted = lab.specs["a"].image, lab.blueprint.wanted
    lab.runtime.build(wanted._replace(images={image: wanted.images[image]}))
    written = dump(data(parse(Source("", TEXT), Problems())))
    assert len(yaml.safe_load(written)) > 40

    theirs, ours = (
        json.loads(
            run("docker", "run", "--rm", "-i", "--network=none", "--entrypoint=", image, *reader, input=text)
        )
        for text in (TEXT, written)
    )

    assert [*map(repr, ours[0]), ours[1]] == [*map(repr, theirs[0]), theirs[1]]
