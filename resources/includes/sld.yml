# A small DNS hierarchy: a recursor, and servers for the root, com and example.com.
# Each has an image entry of its own name, so `images: {recursor: {ref: unbound}}` swaps the resolver.
include: resource:/includes/base.yml

images:
  recursor: {ref: bind}
  root: {ref: bind}
  tld: {ref: bind}
  sld: {ref: bind}

builds:
  recursor:
    image: recursor
    ref: std:recursor
    behavior: . hint root
  root:
    image: root
    ref: std:auth
    behavior: . master com NS tld
  tld:
    image: tld
    ref: std:auth
    behavior: com master example NS sld
  sld:
    image: sld
    ref: std:auth
    behavior: |
      example.com master www A 1.2.3.4
      example.com master mail A 1.2.3.5
