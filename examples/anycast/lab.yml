# One address, served in two places. Each client gets the nearer server, until that fails.
#
#   dnsb up lab.yml
#   dnsb exec lab.yml desk dig +short site.cdn.test TXT
#   dnsb link lab.yml ns-e --loss 100%       then ask again
name: anycast
inet: 10.82.9.0/24

subnets:
  office: 192.168.1.0/24
  east: 198.51.100.0/24
  west: 203.0.113.0/24

builds:
  # The office is one router away from the east, and two from the west.
  gw: {image: router, subnets: [office, east], nat: office}
  core: {image: router, subnets: [east, west]}

  ns-e: {image: nsd, subnets: east, anycast: 192.0.2.53, behavior: cdn.test master site TXT east}
  ns-w: {image: knot, subnets: west, anycast: 192.0.2.53, behavior: cdn.test master site TXT west}

  desk: {image: client, subnets: office, address: 192.168.1.20, resolver: 192.0.2.53}
  visitor: {image: client, subnets: west}

checks:
  - {name: the office gets the east, dns: site.cdn.test TXT, via: 192.0.2.53, from: desk, expect: east}
  - {name: the west gets its own, dns: site.cdn.test TXT, via: 192.0.2.53, from: visitor, expect: west}
  - {name: NAT hides the office, run: ping -c 1 -W 1 desk, node: visitor, exit: 1}

  - {link: ns-e, loss: 100%}
  - {name: the west takes over, dns: site.cdn.test TXT, via: 192.0.2.53, from: desk, expect: west}

  - {link: ns-e, clear: true}
  - {name: the east comes back, dns: site.cdn.test TXT, via: 192.0.2.53, from: desk, expect: east}
