# Two sites that lose each other. The branch has a copy of the company's zone, so names still resolve
# there; but it no longer reaches the head office's web server, and misses a change to the zone.
#
#   dnsb up lab.yml
#   dnsb link lab.yml branch --cut hq       the partition
#   dnsb link lab.yml --clear               its end
name: sites
inet: 10.82.8.0/24

subnets:
  hq: 10.1.0.0/24
  branch: 10.2.0.0/24
  line: 192.0.2.0/30
  backup: 192.0.2.4/30

vars: {version: one}

builds:
  hq-gw: {image: router, subnets: [hq, line, backup]}
  branch-gw: {image: router, subnets: [branch, line, backup]}

  hq-ns:
    image: bind
    subnets: hq
    address: 10.1.0.53
    behavior: |
      corp.test master www     A   10.1.0.80
      corp.test master version TXT ${vars.version}
  www: {image: client, subnets: hq, address: 10.1.0.80}

  branch-ns:
    image: nsd
    subnets: branch
    address: 10.2.0.53
    behavior: corp.test secondary hq-ns
  desk: {image: client, subnets: branch, resolver: branch-ns}

checks:
  - name: the branch reaches the head office, through two routers
    node: desk
    run: ping -c 1 -W 1 www.corp.test
    contains: ttl=62

  - {link: branch-gw, cut: line}
  - name: without its line, it uses the backup
    node: desk
    run: ping -c 1 -W 1 www.corp.test

  - {link: branch, cut: hq}
  - name: in a partition, the branch still knows the name
    dns: www.corp.test A
    via: branch-ns
    from: desk
    expect: 10.1.0.80
  - name: but the server is out of reach
    node: desk
    run: ping -c 1 -W 1 www.corp.test
    exit: 1
  - {rebuild: {version: two}}
  - name: the head office has a new version of the zone
    dns: version.corp.test TXT
    via: hq-ns
    expect: two
  - name: which the branch does not get
    dns: version.corp.test TXT
    via: branch-ns
    expect: one

  - {link: branch, clear: true}
  - name: the sites find each other again
    dns: version.corp.test TXT
    via: hq-ns
    from: desk
    expect: two
