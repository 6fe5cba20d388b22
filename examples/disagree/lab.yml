# Resolvers that disagree. A script stands in front of a real server, and bends some of its replies.
#
#   dnsb compare lab.yml --queries questions.txt
#   dnsb dig lab.yml old.shop.test --via unbound --upstream
name: disagree
inet: 10.82.4.0/24
isolated: true

builds:
  root: {image: nsd, ref: std:auth, behavior: . master shop.test NS bent}

  bent: {image: scripted, script: bent.py}

  shop:
    image: nsd
    ref: std:auth
    behavior: |
      shop.test master www  A 192.0.2.80
      shop.test master big  A 192.0.2.81
      shop.test master old  A 192.0.2.82
      shop.test master bank A 192.0.2.83

  bind:          {image: bind,          ref: std:recursor}
  unbound:       {image: unbound,       ref: std:recursor}
  powerdns:      {image: pdns_recursor, ref: std:recursor}
  knot-resolver: {image: knot_resolver, ref: std:recursor}

checks:
  - name: all agree on an ordinary name
    dns: www.shop.test A
    via: [bind, unbound, powerdns, knot-resolver]
    expect: [192.0.2.80]
  - name: all go on over TCP
    dns: big.shop.test A
    via: [bind, unbound, powerdns, knot-resolver]
    expect: [192.0.2.81]

  # An address under the code NXDOMAIN: each resolver makes something else of it.
  - {dns: ghost.shop.test A, via: bind, rcode: SERVFAIL}
  - {dns: ghost.shop.test A, via: [unbound, knot-resolver], rcode: NXDOMAIN}
  - {dns: ghost.shop.test A, via: powerdns, expect: [192.0.2.66]}

  # Only one of them is lied to.
  - {dns: bank.shop.test A, via: powerdns, expect: [192.0.2.66]}
  - {dns: bank.shop.test A, via: [bind, unbound, knot-resolver], expect: [192.0.2.83]}
