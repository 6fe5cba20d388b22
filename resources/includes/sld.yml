# A small DNS hierarchy: a recursor, and servers for the root, com and example.com.
include: resource:/includes/base.yml

builds:
  recursor:
    image: bind
    ref: std:recursor
    behavior: . hint root
  root:
    image: bind
    ref: std:auth
    behavior: . master com NS tld
  tld:
    image: bind
    ref: std:auth
    behavior: com master example NS sld
  sld:
    image: bind
    ref: std:auth
    behavior: |
      example.com master www A 1.2.3.4
      example.com master mail A 1.2.3.5
