# A Salt master and a small fleet, in two environments. A classifier gives each minion its role.
#
#   dnsb salt top lab.yml web-1      what it gets, and from where
#   dnsb salt order lab.yml web-1    in what order, and why
#   dnsb converge lab.yml            apply it; then edit a template, and converge again
name: salt-fleet
inet: 10.83.1.0/24
isolated: true

images:
  # With no package_cache, the packages that the states need go into the image.
  salt-nginx: {ref: salt, util: [nginx]}

builds:
  salt:
    image: salt
    ref: std:master
    salt:
      states:
        base: ./states/base
        dev: [./states/dev, ./states/base] # a file in dev hides the one in base
      pillar: ./pillar
      classifier: ./classify.sh
      config: {state_top_saltenv: base} # Salt's own settings; this one reads only base's top.sls

  web:
    image: salt-nginx
    ref: std:minion
    count: 2

  preview:
    image: salt-nginx
    ref: std:minion

  db:
    image: salt
    ref: std:minion
    salt:
      id: db-main
      grains: {role: database}

checks:
  - {classes: [common, nginx], node: web-1, environment: base}
  - {classes: [nginx], node: preview, environment: dev}
  - {classes: [common, database], node: db}
  - {order: [nginx-package, nginx-site, nginx-service], node: web-1}
  - {converge: "*"}
  - {run: "curl -s http://localhost/", node: "web-*", contains: Welcome to the shop}
  - {run: "curl -s http://localhost/", node: preview, contains: Preview of the shop}
  - {run: "cat /etc/shop-db.conf", node: db, contains: max_connections = 50}
