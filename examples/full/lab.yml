# DNS, Salt and Puppet in one lab. The signed domain lab.test names every host, the agents find their
# masters through the lab's own resolver, and one classifier table serves both systems.
#
#   dnsb test lab.yml
#   dnsb dig lab.yml puppet.lab.test --trace
#   dnsb salt top lab.yml web-salt
#   dnsb puppet catalog lab.yml web-puppet
name: full
inet: 10.84.1.0/24
isolated: true
domain: lab.test

builds:
  root:
    image: bind
    ref: std:auth
    dnssec: true
    behavior: . master lab.test NS ns

  ns:
    image: bind
    ref: std:auth
    dnssec: true
    behavior: |
      lab.test hosts
      lab.test master www CNAME web-salt

  resolver:
    image: unbound
    ref: std:recursor
    behavior: . hint root

  salt:
    image: salt
    ref: std:master
    salt:
      states: ./salt
      classifier: &roles # Each name is a Salt SLS and a Puppet class.
        "web-*": [common, web]
        "*": [common]

  puppet:
    image: puppet
    ref: std:server
    puppet:
      code: ./puppet
      classifier: *roles

  web-salt: {image: salt, ref: std:minion, resolver: resolver}
  db-salt: {ref: web-salt}
  web-puppet: {image: puppet, ref: std:agent, resolver: resolver}
  db-puppet: {ref: web-puppet}

checks:
  - {dns: salt.lab.test A, via: resolver, expect: ["${services.salt.ip}"], secure: true}
  - {dns: puppet.lab.test A, via: resolver, expect: ["${services.puppet.ip}"], secure: true}
  - name: the masters' names come from the lab's resolver, validated, and not from Docker
    run: "! grep -E '\\s(salt|puppet)\\.lab' /etc/hosts && dig salt.lab.test puppet.lab.test | grep -c 'flags:.* ad;'"
    node: "*-*"
    contains: "2"
  - {converge: "*"}
  - {classes: [common, web], node: "web-*"}
  - {classes: [common], node: "db-*"}
  - {run: cat /etc/motd, node: "*-*", matches: '\.lab\.test is managed by (Salt|Puppet)'}
  - {run: cat /srv/www/index.html, node: "web-*", contains: Welcome}
