# A signed hierarchy. dnsb makes the keys, puts each DS record into the parent zone, and gives the
# recursor the root's key to trust. One zone is unsigned, and one is broken on purpose.
#
#   dnsb dig lab.yml www.example.com --via recursor
name: dnssec
inet: 10.82.2.0/24
isolated: true

builds:
  root:
    image: bind
    ref: std:auth
    dnssec: true
    behavior: . master com NS tld

  tld:
    image: knot
    ref: std:auth
    dnssec: {algorithm: rsa, nsec3: true}
    behavior: |
      com master example  NS good
      com master expired  NS stale
      com master unsigned NS plain

  good:
    image: nsd
    ref: std:auth
    dnssec: {algorithm: ed25519}
    behavior: example.com master www A 192.0.2.1

  stale:
    image: bind
    ref: std:auth
    dnssec: {fault: expired}   # or wrong-ds, missing-ds, missing-rrsig
    behavior: expired.com master www A 192.0.2.2

  plain:
    image: bind
    ref: std:auth
    behavior: unsigned.com master www A 192.0.2.3

  recursor:
    image: unbound
    ref: std:recursor
    behavior: . hint root

checks:
  - {dns: www.example.com A, via: recursor, expect: [192.0.2.1], secure: true}
  - name: a denial is proven too
    dns: nothing.com A
    via: recursor
    rcode: NXDOMAIN
    secure: true
  - {dns: www.unsigned.com A, via: recursor, expect: [192.0.2.3], secure: false}
  - name: expired signatures are refused
    dns: www.expired.com A
    via: recursor
    rcode: SERVFAIL
