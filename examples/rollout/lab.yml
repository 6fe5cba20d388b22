# An orchestration sets up a database, then the web server, which finds it in the mine. A reactor notes the end.
# Then the web server reboots, and loses its database for a while.
#
#   dnsb test lab.yml
name: rollout
inet: 10.83.3.0/24
isolated: true

builds:
  salt:
    image: salt
    ref: std:master
    salt:
      states: ./states
      pillar: ./pillar
      config:
        reactor:
          - shop/deployed: [salt://reactor/deployed.sls]

  db: {image: salt, ref: std:minion}
  web: {image: salt, ref: std:minion, systemd: true}

checks:
  - {orchestrate: orch.rollout, node: salt, pillar: {release: "2.1"}}
  - {run: cat /etc/shop.conf, node: web, contains: ["release = 2.1", "database = ${services.db.ip}"]}
  # A reactor works in the background.
  - {run: cat /var/log/deployed, node: db, contains: web has 2.1, wait: 20}

  - {reboot: web}
  - {run: systemctl is-active shop, node: web}

  - {link: web, cut: db}
  - {run: ping -c 1 -W 1 db, node: web, exit: 1}
  - {link: web, clear: true}
  - {run: ping -c 1 -W 1 db, node: web}
