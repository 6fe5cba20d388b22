# A Puppet server and three agents. The classifier gives each node a role and an environment.
#
#   dnsb test lab.yml
#   dnsb puppet catalog lab.yml web-1 --fact rack=b7
#   dnsb puppet diff lab.yml web-1 --from production --to staging
name: puppet
inet: 10.84.0.0/24
isolated: true

images:
  # Debian's module packages land on the server's module path.
  server: {ref: puppet, util: [puppet-module-puppetlabs-inifile]}
  # With no package_cache, a package that the manifests want is put into the image.
  webhost: {ref: puppet, util: [nginx-light]}

builds:
  puppet:
    image: server
    ref: std:server
    puppet:
      code:
        production: environments/production
        staging: environments/staging
      modules: modules
      classifier:
        canary: {classes: [role::web], environment: staging}
        "web-*": [role::web]
        "*": []

  web:
    image: webhost
    ref: std:agent
    count: 2
    puppet:
      facts: {rack: "a${index}"}

  canary:
    image: webhost
    ref: std:agent

checks:
  - {converge: "*"}
  - {classes: [role::web, profile::base, profile::web], node: canary, environment: staging}
  - {order: ["Package[nginx-light]", "File[/etc/nginx/conf.d/site.conf]", "Service[nginx]"], node: web-1}
  - name: a node's own Hiera data comes first
    catalog: "Class[Profile::Web]"
    node: web-2
    params: {greeting: Hello from the second node}
  - {run: "curl -s web-1:8080", node: canary, contains: Hello from production}
  - {run: "curl -s canary:8081", node: web-1, contains: Hello from staging}
  - {run: cat /etc/site.ini, node: web-2, contains: rack = a2}
