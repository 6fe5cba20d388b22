# Four recursors and a forwarder in front of one hierarchy, to compare how they behave.
#
#   dnsb dig lab.yml www.shop.test --via knot-resolver
#   dnsb capture lab.yml root -o root.pcap     see what each of them asks the root
name: resolvers
inet: 10.82.3.0/24
isolated: true

builds:
  root:
    image: nsd
    ref: std:auth
    dnssec: true
    behavior: . master shop.test NS shop

  shop:
    image: pdns
    ref: std:auth
    dnssec: true
    behavior: shop.test file shop.test.zone

  # Only the word after `image` differs.
  bind:          {image: bind,          ref: std:recursor, behavior: . hint root}
  unbound:       {image: unbound,       ref: std:recursor, behavior: . hint root}
  powerdns:      {image: pdns_recursor, ref: std:recursor, behavior: . hint root}
  knot-resolver: {image: knot_resolver, ref: std:recursor, behavior: . hint root}

  dnsmasq:
    image: dnsmasq
    ref: std:forwarder
    behavior: . forward bind, unbound

checks:
  - {dns: www.shop.test A, via: bind, expect: [192.0.2.80], secure: true}
  - {dns: www.shop.test A, via: unbound, expect: [192.0.2.80], secure: true}
  - {dns: www.shop.test A, via: powerdns, expect: [192.0.2.80], secure: true}
  - {dns: www.shop.test A, via: knot-resolver, expect: [192.0.2.80], secure: true}
  - {dns: www.shop.test A, via: dnsmasq, expect: [192.0.2.80], secure: true}
  - {dns: any.users.shop.test A, via: knot-resolver, expect: [192.0.2.90]}
