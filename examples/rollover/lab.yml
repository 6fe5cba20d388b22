# Two zones change their key-signing key, while a resolver keeps its cache. One waits out each TTL.
# The other changes its key and its DS at once, and fails until the old DS has left the cache.
#
#   dnsb test lab.yml
name: rollover
inet: 10.82.7.0/24
isolated: true

vars: {careful_ksk: old, careful_ds: old, hasty_ksk: old}

builds:
  root:
    image: nsd
    ref: std:auth
    dnssec: true
    behavior: |
      . master careful.test NS careful
      . master hasty.test   NS hasty

  careful:
    image: nsd
    ref: std:auth
    dnssec: {ksk: "${vars.careful_ksk}", ds: "${vars.careful_ds}", dnskey_ttl: 2, ds_ttl: 10}
    behavior: careful.test master www A 1 192.0.2.1     # a TTL of 1, so each check validates anew

  hasty:
    image: nsd
    ref: std:auth
    dnssec: {ksk: "${vars.hasty_ksk}", dnskey_ttl: 2, ds_ttl: 300}    # the DS follows the key
    behavior: hasty.test master www A 1 192.0.2.2

  resolver: {image: unbound, ref: std:recursor}

checks:
  # These fill the cache.
  - {dns: www.careful.test A, via: resolver, secure: true}
  - {dns: www.hasty.test A, via: resolver, secure: true}

  - {name: add the new key; the hasty zone swaps key and DS, rebuild: {careful_ksk: old new, hasty_ksk: new}}
  - {name: the old key sets leave the cache, sleep: 3}
  - {dns: www.careful.test A, via: resolver, secure: true}
  - {name: the hasty rollover fails, dns: www.hasty.test A, via: resolver, rcode: SERVFAIL}

  - {name: swap the DS, rebuild: {careful_ds: new}}
  - {dns: www.careful.test A, via: resolver, secure: true}
  - {name: the old DS leaves the cache, sleep: 11}
  - {dns: www.careful.test A, via: resolver, secure: true}

  - {name: remove the old key, rebuild: {careful_ksk: new}}
  - {sleep: 3}
  - {dns: www.careful.test A, via: resolver, secure: true}
