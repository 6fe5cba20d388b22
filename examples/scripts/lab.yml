# Includes and scripts: a shipped hierarchy, plus one name server for each line of customers.csv.
name: scripts
inet: 10.80.11.0/24
isolated: true

include:
  - lib/policy.yml
  - resource:/includes/sld.yml

vars:
  owner: the hosting team

builds:
  customer:
    build: false
    image: bind
    ref: std:auth
    behavior: |
      ${vars.zone} master www A ${vars.web}
      ${vars.zone} master @ TXT "run by ${vars.owner} at ${ip}"
  desk:
    image: client
    resolver: recursor
    volumes: [./site:/srv/site]

auto:
  setup: |
    import csv

    for row in csv.DictReader(fs.read_text("customers.csv").splitlines()):
        name = row["name"]
        config["builds"][name] = {"ref": "customer", "vars": {"zone": f"{name}.com", "web": row["web"]}}
        config["builds"]["tld"]["behavior"] += f"\ncom master {name} NS {name}"
  post: |
    lines = [f"{service['address']} {name}\n" for name, service in config["builds"].items()]
    fs.write_text(f"{output_dir}/hosts.txt", "".join(lines))

checks:
  - {dns: www.example.com A, via: recursor, expect: [1.2.3.4]}
  - {dns: www.alpha.com A, via: recursor, expect: [192.0.2.10]}
  - {run: dig +short beta.com TXT, node: desk, contains: run by the hosting team}
  - {run: cat /srv/site/welcome.txt, node: desk, contains: help desk}
