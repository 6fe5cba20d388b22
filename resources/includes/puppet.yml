# A Puppet server named 'puppet', and a template for its agents:
#
#   include: resource:/includes/puppet.yml
#   builds:
#     puppet: {puppet: {code: ./production}}
#     web: {ref: agent, count: 2}
builds:
  puppet: {image: puppet, ref: "std:server"}
  agent: {image: puppet, ref: "std:agent", build: false}
