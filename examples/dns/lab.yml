# A private DNS hierarchy: the root, com and example.com, with a recursor and a forwarder in front.
#
#   dnsb test lab.yml                          start it, run the checks, stop it
#   dnsb dig lab.yml www.example.com --trace   follow a name down from the root
name: dns
inet: 10.82.1.0/24
isolated: true

builds:
  root:
    image: bind
    ref: std:auth
    behavior: . master com NS tld   # naming a service adds the glue

  tld:
    image: bind
    ref: std:auth
    behavior: com master example NS primary, secondary

  primary:
    image: bind
    ref: std:auth
    behavior: |
      example.com master www   A     192.0.2.80
      example.com master www   AAAA  2001:db8::80
      example.com master shop  CNAME www
      example.com master mail  A     300 192.0.2.25   # a TTL goes before the data
      example.com master @     MX    10 mail
      example.com master @     TXT   "v=spf1 mx -all"
      example.com master desk  A     client           # that service's address

  secondary:
    image: unbound
    ref: std:auth
    behavior: example.com secondary primary

  recursor:
    image: unbound
    ref: std:recursor
    behavior: . hint root

  forwarder:
    image: bind
    ref: std:forwarder
    behavior: . forward recursor

  client:
    image: client
    resolver: forwarder

checks:
  - {dns: www.example.com A, via: recursor, expect: [192.0.2.80]}
  - {dns: example.com MX, via: forwarder, expect: [10 mail.example.com.]}
  - {dns: nothing.example.com A, via: recursor, rcode: NXDOMAIN}
  - name: the secondary has its copy
    dns: mail.example.com A
    via: secondary
    expect: [192.0.2.25]
  - {run: getent ahostsv4 shop.example.com, node: client, contains: 192.0.2.80}
