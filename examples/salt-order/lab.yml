# A tour of the order in which Salt runs states. Each SLS in ./states shows one rule:
#
#   dnsb salt order lab.yml tour flags
#   dnsb salt order lab.yml tour requisites --graph requisites.dot
name: salt-order
inet: 10.83.2.0/24
isolated: true

images:
  salt-nginx: {ref: salt, util: [nginx]} # `ref: "salt:3007"` shows the series before

builds:
  salt:
    image: salt-nginx
    ref: std:master
    salt: {states: ./states}

  tour:
    image: salt-nginx
    ref: std:minion

  # The same states with definition order turned off.
  unordered:
    image: salt-nginx
    ref: std:masterless
    salt:
      states: ./states
      config: {state_auto_order: false}

checks:
  - name: definition order, includes, and the order flag
    node: tour
    order: [at-first, at-1, quo, bar, qux, baz, foo, zebra, apple, at-20000, at-minus-2, at-minus-1, at-last]
  - name: requisites beat definition order
    node: tour
    order: ["pkg:web", web-conf, "service:web", storage, schema, app, drain, upgrade]
  - name: without definition order, states are sorted by name
    node: unordered
    order: [apple, mango, zebra]
  - converge: unordered
