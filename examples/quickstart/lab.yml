# A private DNS hierarchy, and a Salt master with two minions that use it.
name: quickstart
inet: 10.80.10.0/24
isolated: true

builds:
  recursor: {image: unbound, ref: std:recursor, behavior: . hint root}
  root:     {image: bind, ref: std:auth, behavior: . master com NS tld}
  tld:      {image: bind, ref: std:auth, behavior: com master example NS sld}
  sld:      {image: bind, ref: std:auth, behavior: example.com master www A 192.0.2.80}

  salt:
    image: salt
    ref: std:master
    salt: {states: ./states}
  web:
    image: salt
    ref: std:minion
    count: 2
    resolver: recursor

checks:
  - {dns: www.example.com A, via: recursor, expect: [192.0.2.80]}
  - {converge: "web-*"}
  - {run: getent hosts www.example.com, node: "web-*", contains: 192.0.2.80}
