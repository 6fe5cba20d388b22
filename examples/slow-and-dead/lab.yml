# A zone with one slow and one dead name server, each over IPv4 and IPv6.
#
#   dnsb dig lab.yml www.shop.test --upstream     what the resolver tries, and when
#   dnsb link lab.yml dead --clear                brings the dead one back
name: slow-and-dead
inet: 10.82.5.0/24
inet6: fd00:82:5::/64
isolated: true

builds:
  root: {image: nsd, ref: std:auth, behavior: ". master shop.test NS slow, dead"}

  shop:
    build: false
    image: nsd
    behavior: |
      shop.test master @   NS slow, dead
      shop.test master www A  192.0.2.80
  slow: {ref: shop, link: {delay: 200ms}}
  dead: {ref: shop, link: {loss: 100%}}

  resolver: {image: bind, ref: std:recursor}

  pc: {image: client}

checks:
  - name: from an empty cache, the resolver finds the server that lives
    dns: www.shop.test A
    via: resolver
    flush: true
    expect: [192.0.2.80]
    max_queries: 12
  - name: the second time it asks nobody, over IPv6 too
    dns: www.shop.test A
    via: resolver
    ipv6: true
    expect: [192.0.2.80]
    max_queries: 0

  - name: the slow server takes 200 ms or more, by either address
    node: pc
    run: |
      for address in ${services.slow.ip} ${services.slow.ip6}; do
        dig @$address www.shop.test | awk '/Query time/ {ms = $4} END {exit ms < 195}' || exit
      done
  - name: the dead server is silent, by either address
    node: pc
    run: |
      for address in ${services.dead.ip} ${services.dead.ip6}; do
        dig +time=1 +tries=1 @$address www.shop.test | grep -q 'timed out' || exit
      done
